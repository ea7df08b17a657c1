"""A validated, sparse POMDP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pomdp_learn.core import limits
from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.core.errors import PomdpError, check_number
from pomdp_learn.data.alphabet import Alphabet, unused_name
from pomdp_learn.data.symbols import NO_EDGES, symbols_of
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import build_moves

ROW_SUM_TOLERANCE = 0.002


@storable("outcomes")
class Outcomes(NamedTuple):
    """What can happen: row `state * actions + action` for a step, and a last row for the start."""

    offsets: Array
    next_state: Array
    observation: Array
    probability: Array
    reward: Array
    ends: Array


@storable("model")
@dataclass(frozen=True, eq=False)
class Model:
    """A POMDP with names and episode ends. Make one with `Model.build`.

    With `blind_start` nothing is seen before the first action, and the last observation is a
    placeholder for that moment. `discount` is None for a file that gives none.
    """

    states: Alphabet
    actions: Alphabet
    observations: Alphabet
    outcomes: Outcomes
    discount: float | None
    blind_start: bool

    @classmethod
    def build(
        cls,
        *,
        states: Sequence[str],
        actions: Sequence[str],
        observations: Sequence[str],
        transitions: Any,
        emissions: Any,
        rewards: Any,
        discount: float | None = 0.95,
        start: Any = None,
        ends: Any = False,
        first_observations: Any = None,
    ) -> "Model":
        """Check the tables and join them.

        `transitions` is [action, state, next state] and `emissions` is [action, next state,
        observation]; either may be a sparse matrix with its first two axes merged. `rewards` and
        `ends` are arrays over the leading axes of [action, state, next state, observation], or
        functions of those four index arrays. `start` defaults to uniform, and
        `first_observations` is [state, observation].
        """
        n_states, n_actions, n_observations = len(states), len(actions), len(observations)
        check_sizes(n_states, n_actions, n_observations)
        if discount is not None:
            check_number("discount", discount, 0, 1)
        blind = first_observations is None
        names = [*observations, *[unused_name("start", observations)] * blind]
        alphabets = [Alphabet.numbered(part) for part in (states, actions, names)]

        def pair(row: int) -> str:
            return f"action {actions[row // n_states]}, state {states[row % n_states]}"

        rows = n_actions * n_states
        moved = _distributions("T", transitions, (rows, n_states), pair)
        emitted = _distributions("O", emissions, (rows, n_observations), pair)
        start = np.full(n_states, 1 / n_states) if start is None else start
        begun = _distributions("start", start, (1, n_states), lambda _: "the belief")
        if blind:
            first = sparse.csr_array(
                (np.ones(n_states), (np.arange(n_states), np.full(n_states, n_observations)))
            )
        else:
            shape = n_states, n_observations
            first = _distributions(
                "first observation", first_observations, shape, states.__getitem__
            )

        by_state = np.arange(rows).reshape(n_actions, n_states).T.ravel()
        row, next_state, observation, probability = _join(moved[by_state], emitted, n_actions)
        indices = row % n_actions, row // n_actions, next_state, observation
        shape4 = n_actions, n_states, n_states, n_observations
        reward = _per_outcome("rewards", rewards, indices, shape4).astype(np.float64)
        if not (np.abs(reward) <= limits.LARGEST_REWARD).all():
            raise PomdpError("every reward must be a finite number (the limit is 1e20)")
        ended = _per_outcome("ends", ends, indices, shape4).astype(bool)

        _, start_state, first_observation, start_probability = _join(begun, first, 1)
        none = np.zeros(len(start_state), bool)
        outcomes = Outcomes(
            np.r_[np.searchsorted(row, np.arange(rows + 1)), len(row) + len(none)].astype(np.int64),
            np.r_[next_state, start_state].astype(np.int32),
            np.r_[observation, first_observation].astype(np.int32),
            np.r_[probability, start_probability],
            np.r_[reward, none],
            np.r_[ended, none],
        )
        return cls(alphabets[0], alphabets[1], alphabets[2], outcomes, discount, blind)

    @property
    def emitted_names(self) -> tuple[str, ...]:
        """The observations' names without the placeholder of a blind start."""
        return self.observations.names[: len(self.observations) - self.blind_start]

    @property
    def start(self) -> Array:
        begun = slice(self.outcomes.offsets[-2], None)
        state, chance = self.outcomes.next_state[begun], self.outcomes.probability[begun]
        return np.bincount(state, chance, len(self.states))

    def steps(self) -> tuple[Array, Array, Outcomes]:
        """The state, the action and the outcome of every possible step."""
        offsets = self.outcomes.offsets[:-1]
        row = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        state, action = np.divmod(row, len(self.actions))
        return state, action, Outcomes(offsets, *(part[: len(row)] for part in self.outcomes[1:]))

    def with_ends(self, ends: Any) -> "Model":
        """The same model with other episode ends: one flag for each step, or one for all."""
        flags = np.zeros_like(self.outcomes.ends)
        flags[: self.outcomes.offsets[-2]] = ends
        return replace(self, outcomes=self.outcomes._replace(ends=flags))

    def absorbing_states(self) -> Array:
        """Whether each state can never be left and never pays."""
        state, _, step = self.steps()
        alive = (step.next_state != state) | (step.reward != 0)
        return np.bincount(state, alive, len(self.states)) == 0

    def needed_discount(self, given: float | None = None) -> float:
        discount = self.discount if given is None else given
        if discount is None:
            raise PomdpError("the model has no discount, and this job needs one: give a discount")
        check_number("discount", discount, 0, 1)
        return float(discount)

    def dynamics(self, discount: float | None = None, reward_edges: Array = NO_EDGES) -> Dynamics:
        """The model for a policy that sorts rewards into classes at `reward_edges`."""
        state, action, step = self.steps()
        row, start_row = state * len(self.actions) + action, len(step.offsets) - 1
        symbol = symbols_of(step.observation, step.reward, reward_edges)
        _, first_state, first_observation, chance, *_ = (part[len(row) :] for part in self.outcomes)
        moves = build_moves(
            start_row,
            (row, symbol, step.next_state, step.probability * ~step.ends),
            (start_row, first_observation, first_state, chance),
        )
        rewards = np.bincount(row, step.probability * step.reward, start_row)
        return Dynamics(
            moves, rewards.reshape(len(self.states), -1), self.needed_discount(discount)
        )


def check_sizes(states: int, actions: int, observations: int) -> None:
    limits.check_limit("states", states, limits.STATES)
    limits.check_limit("actions", actions, limits.ACTIONS)
    limits.check_limit("observations", observations, limits.OBSERVATIONS)
    limits.check_limit("state-action pairs", states * actions, limits.STATE_ACTION_PAIRS)
    if min(states, actions, observations) < 1:
        raise PomdpError("a model needs at least one state, one action and one observation")


def _distributions(
    name: str, table: Any, shape: tuple[int, int], describe: Callable[[int], str]
) -> sparse.csr_array:
    """A table as sparse rows that sum to exactly 1."""
    if not sparse.issparse(table):
        table = np.atleast_1d(np.asarray(table, np.float64))
        table = table.reshape(-1, table.shape[-1])
    if table.shape != shape:
        raise PomdpError(f"{name} needs {shape[0]} rows of {shape[1]}, not shape {table.shape}")
    matrix = sparse.csr_array(table, dtype=np.float64, copy=True)
    matrix.eliminate_zeros()
    row = np.repeat(np.arange(shape[0]), np.diff(matrix.indptr))
    for index in np.flatnonzero(~(matrix.data > 0))[:1]:
        raise PomdpError(f"{name} for {describe(row[index])} holds {matrix.data[index]:g}")
    sums = np.bincount(row, matrix.data, shape[0])
    for index in np.flatnonzero(np.abs(sums - 1) > ROW_SUM_TOLERANCE)[:1]:
        raise PomdpError(f"{name} for {describe(int(index))} sums to {sums[index]:g}, not 1")
    matrix.data /= sums[row]
    return matrix


def _join(moved: sparse.csr_array, emitted: sparse.csr_array, actions: int) -> list[Array]:
    """Pair each transition with each observation that may follow it."""
    row = np.repeat(np.arange(moved.shape[0]), np.diff(moved.indptr))
    source = row % actions * moved.shape[1] + moved.indices
    lengths = np.diff(emitted.indptr).astype(np.int64)[source]
    limits.check_limit("(state, action, outcome) entries", lengths.sum(), limits.TABLE_ENTRIES)
    picked = spans(emitted.indptr[source], lengths)
    return [
        np.repeat(row.astype(np.int32), lengths),
        np.repeat(moved.indices, lengths),
        emitted.indices[picked],
        np.repeat(moved.data, lengths) * emitted.data[picked],
    ]


def _per_outcome(
    name: str, table: Any, indices: tuple[Array, ...], shape: tuple[int, ...]
) -> Array:
    if callable(table):
        return np.broadcast_to(table(*indices), indices[0].shape)
    table = np.asarray(table)
    if table.shape != shape[: table.ndim]:
        raise PomdpError(f"{name} has shape {table.shape}, which does not begin {shape}")
    return np.broadcast_to(table[indices[: table.ndim]], indices[0].shape)
