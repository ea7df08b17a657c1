"""Homing strategies, which bring any belief close to one fixed belief.

See Even-Dar, Kakade and Mansour, "Reinforcement learning in POMDPs without resets", section 3.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.validation import check_range, require
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.symbols import NO_EDGES, symbols_of
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.policy import Controller

LONGEST_ESTIMATE = 256


@storable("homing-strategy")
@dataclass(frozen=True, eq=False)
class Strategy:
    """Makes choices by `controller`, from its start. With chance `stay`, a choice is the
    fictitious stay action, which takes no real step. `length` is a sequence's own length.
    """

    controller: Controller
    stay: float = 0.0
    length: int | None = None

    def validate(self) -> None:
        check_range("stay", self.stay, 0, 0.5)
        require(self.length in (None, self.controller.nodes), "a sequence has a node an action")

    @classmethod
    def of(
        cls, homing: Controller | Sequence[Any] | None, actions: Alphabet, observations: Alphabet
    ) -> "Strategy":
        """The random walk (for None), a sequence of actions, or a controller."""
        if homing is None:
            return cls(Controller.uniform(actions, observations), 1 / (len(actions) + 1))
        if isinstance(homing, Controller):
            return cls(homing.relabelled(actions, observations))
        taken = np.array([actions.index(action, "homing action") for action in homing])
        node = np.arange(len(taken))
        start_row = len(taken) * len(actions)
        cycle = (node * len(actions) + taken, OTHER, (node + 1) % len(taken), 1.0)
        controller = Controller(
            actions=actions,
            observations=observations,
            moves=build_moves(start_row, cycle, (start_row, OTHER, 0, 1.0)),
            reward_edges=NO_EDGES,
            choices=np.eye(len(actions))[taken],
        )
        return cls(controller, length=len(taken))

    def real_steps(self, choices: int) -> Array:
        """[k]: P(n `choices` take k real steps) = C(n, k) (1 - stay)^k stay^(n - k)."""
        real = np.arange(choices + 1)
        log_binomials = gammaln(choices + 1) - gammaln(real + 1) - gammaln(choices - real + 1)
        probabilities = np.exp(
            log_binomials + xlogy(real, 1 - self.stay) + xlogy(choices - real, self.stay)
        )
        probabilities[probabilities < 1e-12] = 0
        return probabilities / probabilities.sum()


def check_homing(homing: Any) -> None:
    is_sequence = isinstance(homing, list | tuple) and len(homing) > 0
    if not (homing is None or is_sequence or isinstance(homing, Controller)):
        raise PomdpError(f"homing must be a list of actions or a controller, not {homing!r}")


def estimate_homing_time(strategy: Strategy, steps: Array, edges: Array) -> int | None:
    """K_H from a stream made by the strategy, or None if it still remembers at the longest lag.

    This is the first number of choices after which what is seen hardly depends on what was
    seen before. Hidden states can differ by more than their observations show, so the bar is
    half of the 1/2 that defines K_H. With x the symbols, cut at reward `edges`, this is
    the least k with

        max over x, y of || P(. after k choices | x) - P(. after k choices | y) ||_1 <= 1/4 + noise
    """
    seen = symbols_of(steps["next_observation"], steps["reward"], edges)
    _, symbol, counts = np.unique(seen, return_inverse=True, return_counts=True)
    # Rare symbols are pooled, or their noise would pass for memory.
    _, symbol = np.unique(
        np.where(counts[symbol] >= 0.02 * len(steps), symbol, -1), return_inverse=True
    )
    symbols, longest = symbol.max() + 1, min(LONGEST_ESTIMATE, len(steps) // 10)
    common = np.bincount(symbol) >= 0.02 * len(steps)
    lagged, noise = [np.eye(symbols)], np.sqrt(symbols / np.bincount(symbol)[common].min()) / 2
    for choices in range(1, longest + 1):
        pairs = np.bincount(symbol[:-choices] * symbols + symbol[choices:], minlength=symbols**2)
        pairs = pairs.reshape(symbols, symbols)
        lagged.append(pairs / np.maximum(pairs.sum(axis=1, keepdims=True), 1))
        rows = np.tensordot(strategy.real_steps(choices), lagged, 1)[common]
        if np.abs(rows[:, None] - rows).sum(axis=2).max() <= 0.25 + noise:
            return choices
    return None
