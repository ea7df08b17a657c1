"""What a known model says about homing in it. Learners never see these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.model import Model
from pomdp_learn.planning.beliefs import Beliefs, Children, CompactDynamics, expand
from pomdp_learn.planning.chains import closed_classes, long_run_distribution
from pomdp_learn.planning.values import joint_chain
from pomdp_learn.policies.homing import Strategy
from pomdp_learn.policies.policy import Controller

_MOST_PAIRS = 1000
_LONGEST_HOMING = 4096
_MOST_BELIEFS = 20_000


@dataclass(frozen=True)
class HomingDiagnostics:
    """What `diagnose` finds, with H_k[s] the belief reached by k choices from state s.

    connected: whether some actions lead from every state to every other.
    contraction: by k, epsilon(k) = max over s, s' of || H_k[s] - H_k[s'] ||_1.
    homing_time: K_H, the least k with epsilon(k) <= 1/2.
    belief: B_H[state], to which repeated homing leads.
    best_rewards: entry t - 1 is R*_t(B_H), the best mean reward over t steps from there.

    The last three are None or empty if the strategy never brings epsilon down to 1/2.
    """

    connected: bool
    contraction: dict[int, float]
    homing_time: int | None
    belief: Array | None
    best_rewards: list[float]


def disconnection(model: Model) -> tuple[str, bool] | None:
    """Two states that show the model is not connected, and whether that defeats homing.

    States that are merely left behind for good do not, unless all that remains is a dead end.
    """
    state, _, step = model.steps()
    size, names = len(model.states), model.states.names
    classes = closed_classes(
        sparse.csr_array((step.probability, (state, step.next_state)), (size, size))
    )
    if len(classes[0]) == size:
        return None
    outside = classes[1] if len(classes) > 1 else np.setdiff1d(np.arange(size), classes[0])
    cause = f"no actions lead from state {names[classes[0][0]]} to state {names[outside[0]]}"
    return cause, len(classes) > 1 or len(classes[0]) == 1


def diagnose(
    model: Model, homing: Controller | Sequence[Any] | None = None, horizons: int = 5
) -> HomingDiagnostics:
    """How fast a homing strategy makes a model forget its past, and what can then be earned.

    model: a `Model`, such as `make("tiger", continuing=True).model`. Episode ends are ignored.
    homing: a list of actions or a controller; by default the random walk with stay actions.
    horizons: the largest t for `best_rewards`, which stops early if the beliefs grow too many.
    """
    model = model.with_ends(False)
    after = HomingOperator(model, Strategy.of(homing, model.actions, model.observations))
    connected, contraction = disconnection(model) is None, {}

    def contracts(choices: int) -> bool:
        contraction[choices] = float(pdist(after(choices), "cityblock").max(initial=0))
        return contraction[choices] <= 0.5 + 1e-12

    high = 1
    while not contracts(high):
        if (high := 2 * high) > _LONGEST_HOMING:
            return HomingDiagnostics(connected, contraction, None, None, [])
    low = high // 2
    shown = list(contraction)[:-1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if contracts(middle) else (middle, high)
    for repeats in (2, 3):
        contracts(repeats * high)
    shown = [k for k in shown if k < high] + [high, 2 * high, 3 * high]
    belief = long_run_distribution(sparse.csr_array(after(high)), model.start)
    rewards = _best_rewards(model, belief, horizons)
    return HomingDiagnostics(connected, {k: contraction[k] for k in shown}, high, belief, rewards)


class HomingOperator:
    """Called with k, gives [state, state]: the belief reached by k choices from each state."""

    def __init__(self, model: Model, strategy: Strategy) -> None:
        states = len(model.states)
        limits.check_limit(
            "states times homing nodes", states * strategy.controller.nodes, _MOST_PAIRS
        )
        dynamics = model.dynamics(1.0, strategy.controller.reward_edges)
        chain = joint_chain(strategy.controller, dynamics.started_from(np.full(states, 1 / states)))
        self._step = (1 - strategy.stay) * chain.transitions.toarray() + strategy.stay * np.eye(
            len(chain.state)
        )
        self._states = np.eye(states)[chain.state]
        self._begun = self._states.T * chain.start * states

    def __call__(self, choices: int) -> Array:
        return self._begun @ np.linalg.matrix_power(self._step, choices) @ self._states


def run_value(controller: Controller, model: Model, belief: Array, horizon: int) -> float:
    """The exact mean reward over the `horizon` steps that follow homing, from `belief`.

    `controller` is one that a homing learner returned.
    """
    dynamics = model.with_ends(False).dynamics(1.0, controller.reward_edges).started_from(belief)
    at_root = replace(controller, moves=controller.moves.with_start(np.ones(1)))
    return joint_chain(at_root, dynamics).finite_value(1, horizon) / horizon


def _best_rewards(model: Model, belief: Array, horizons: int) -> list[float]:
    """R*_t by expanding every belief that can follow, with rewards observed."""
    values = np.unique(model.steps()[2].reward)
    dynamics: Dynamics = model.dynamics(1.0, (values[1:] + values[:-1]) / 2)
    compact, (states, actions) = CompactDynamics.of(dynamics), dynamics.rewards.shape
    children, levels, links = Children.allocate(compact), [belief[None]], []
    while (
        len(levels) < horizons
        and len(levels[-1]) * len(children.mass) * states < 1000 * _MOST_BELIEFS
    ):
        beliefs, found, cells, masses = Beliefs.of(levels[-1]), [], [], []
        for index in range(len(levels[-1])):
            count = expand(compact, beliefs, index, 0, actions, children)
            masses.append(children.mass[:count].copy())
            found.append(children.beliefs.dense(count, states) / masses[-1][:, None])
            cells.append(index * actions + children.action[:count])
        distinct, which = np.unique(np.concatenate(found).round(12), axis=0, return_inverse=True)
        levels.append(distinct)
        links.append((np.concatenate(cells), np.concatenate(masses), which.ravel()))
    best = []
    for horizon in range(1, len(levels) + 1):
        q = levels[horizon - 1] @ dynamics.rewards
        for level, (cell, mass, child) in reversed(
            list(zip(levels, links[: horizon - 1], strict=False))
        ):
            ahead = np.bincount(cell, mass * q.max(axis=1)[child], len(level) * actions)
            q = level @ dynamics.rewards + ahead.reshape(-1, actions)
        best.append(float(q.max()) / horizon)
    return best
