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
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.data.alphabet import Alphabet, unused_name
from pomdp_learn.data.symbols import NO_EDGES, symbols_of
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import build_moves

ROW_SUM_TOLERANCE = 0.002


@storable("outcomes")
class Outcomes(NamedTuple):
    """What can happen: row `state * actions + action` for a step, and a last row for the start.

    Row r is the outcomes from `offsets[r]` up to `offsets[r + 1]`, and the other arrays are
    [outcome]. `probability` is T(s' | s, a) O(o | a, s'), and `ends` whether the episode ends.
    """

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
        """A model from its tables. Rows within 0.002 of 1 are renormalised, and others refused.

        states, actions, observations: their names, in the order of the tables' indices.
        transitions: T[action, state, next state], or a sparse matrix with the first two axes
            merged.
        emissions: O[action, next state, observation], or a sparse matrix likewise.
        rewards: an array over the leading axes of [action, state, next state, observation], such
            as [action, state], or a function of those four index arrays.
        discount: from 0 to 1, or None to leave it to each job.
        start: [state], the first state's distribution. By default it is uniform.
        ends: whether a step ends the episode, in any form that `rewards` may have.
        first_observations: [state, observation], what is seen before the first action. By
            default nothing is, and an extra, last observation named "start" stands for that.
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

    def validate(self) -> None:
        states, actions, outcomes = len(self.states), len(self.actions), self.outcomes
        check_sizes(states, actions, len(self.emitted_names))
        for labels in (self.states, self.actions, self.observations):
            require(labels == Alphabet.numbered(labels.names), "its labels must be numbered")
        if self.discount is not None:
            check_number("discount", self.discount, 0, 1)
        offsets, largest = outcomes.offsets, limits.LARGEST_REWARD
        check_array("offsets", offsets, np.int64, (states * actions + 2,), low=0)
        require(offsets[0] == 0 and (np.diff(offsets) > 0).all(), "every row needs an outcome")
        for name, dtype, low, high in (
            ("next_state", np.int32, 0, states - 1),
            ("observation", np.int32, 0, len(self.observations) - 1),
            ("probability", np.float64, 0, 1),
            ("reward", np.float64, -largest, largest),
            ("ends", np.bool_, 0, 1),
        ):
            check_array(name, getattr(outcomes, name), dtype, (int(offsets[-1]),), low, high)
        sums = np.add.reduceat(outcomes.probability, offsets[:-1])
        require(np.allclose(sums, 1), "each row's probabilities must sum to 1")

    @property
    def emitted_names(self) -> tuple[str, ...]:
        """The observations' names without the placeholder of a blind start."""
        return self.observations.names[: len(self.observations) - self.blind_start]

    @property
    def start(self) -> Array:
        """[state]: the first state's distribution."""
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
        """The same model with other `ends`: one flag for each of `steps()`, or one for all."""
        flags = np.zeros_like(self.outcomes.ends)
        flags[: self.outcomes.offsets[-2]] = ends
        return replace(self, outcomes=self.outcomes._replace(ends=flags))

    def absorbing_states(self) -> Array:
        """[state]: whether it can never be left and never pays."""
        state, _, step = self.steps()
        alive = (step.next_state != state) | (step.reward != 0)
        return np.bincount(state, alive, len(self.states)) == 0

    def needed_discount(self, given: float | None = None) -> float:
        """The discount `given`, or else the model's own. It is an error to have neither."""
        discount = self.discount if given is None else given
        if discount is None:
            raise PomdpError("the model has no discount, and this job needs one: give a discount")
        check_number("discount", discount, 0, 1)
        return float(discount)

    def dynamics(self, discount: float | None = None, reward_edges: Array = NO_EDGES) -> Dynamics:
        """The model at `discount`, for a policy that classes rewards at `reward_edges`."""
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
    name: str, table: Any, shape: tuple[int, int], name_row: Callable[[int], str]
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
        raise PomdpError(f"{name} for {name_row(row[index])} holds {matrix.data[index]:g}")
    sums = np.bincount(row, matrix.data, shape[0])
    for index in np.flatnonzero(np.abs(sums - 1) > ROW_SUM_TOLERANCE)[:1]:
        raise PomdpError(f"{name} for {name_row(int(index))} sums to {sums[index]:g}, not 1")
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
