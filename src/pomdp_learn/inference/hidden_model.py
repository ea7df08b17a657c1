"""The learned hidden-state model, as users, the planner and the estimates meet it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.core.display import Displayed
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.clock import with_clock
from pomdp_learn.data.experience import Log, episode_starts
from pomdp_learn.data.symbols import symbols_of
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.inference.counts import Counts
from pomdp_learn.inference.em import affordable_passes, full_passes, probabilities
from pomdp_learn.inference.filtering import backward, forward
from pomdp_learn.inference.messages import PRIOR
from pomdp_learn.inference.naming import state_names
from pomdp_learn.inference.reshaping import recoded
from pomdp_learn.inference.sequences import (
    OPENING,
    Sequences,
    emission_codes,
    event_kinds,
    observed,
)
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import build_moves
from pomdp_learn.policies.task import Task

_LEAST_CHANCE = 1e-3


@storable("hidden-model")
@dataclass(frozen=True, eq=False, repr=False)
class HiddenModel(Displayed):
    """A hidden Markov model driven by actions. With state s, action a and next state s':

        P(event, s', observation | s, a) = transitions[event, s, s'] emissions[a, observation, s']

    An event is an action, the class of its reward, and whether the episode ends; `events` lists
    them. An episode begins in `initial`, and its first observation has the last row of
    `emissions`. An observation that only repeats its reward is part of the event.
    `reading` holds the options with which logs are read by default.
    """

    counts: Counts
    task: Task
    reading: dict[str, Any] = field(default_factory=dict)

    def validate(self) -> None:
        coding, last = self.counts.coding, len(self.task.observations) - 1
        require(coding.actions == len(self.task.actions), "it is for other actions")
        check_range("its observations", np.r_[coding.observations, coding.first], 0, last)
        check_array("implied", coding.implied, coding.implied.dtype, coding.ends.shape, -1, last)
        require((np.diff(coding.observations) > 0).all(), "its observations are out of order")
        require(self.reading.keys() <= read_log.__annotations__.keys(), "its reading is unknown")

    def __repr__(self) -> str:
        return f"<HiddenModel of {self.counts.states} states>"

    @cached_property
    def states(self) -> tuple[str, ...]:
        """The states' names, each from what marks it out."""
        return state_names(self.task, self.shown, self.rewards, self.visits, self.dynamics)

    @property
    def observations(self) -> tuple[str, ...]:
        """The names of the observations that `emissions` covers, which are those that occurred."""
        return tuple(self.task.observations.names[at] for at in self.counts.coding.observations)

    @property
    def events(self) -> list[tuple[str, float, bool]]:
        """Each event's action, mean reward, and whether it ends the episode."""
        coding = self.counts.coding
        listed = (
            part[OPENING + 1 :].tolist() for part in (coding.action, coding.reward, coding.ends)
        )
        names = self.task.actions.names
        return [(names[action], *rest) for action, *rest in zip(*listed, strict=True)]

    @property
    def initial(self) -> Array:
        """[state]. A stream opens only once, so it is taken to start wherever it has been."""
        if self.task.continuing:
            return (self.counts.occupancy + 1e-9) / (self.counts.occupancy + 1e-9).sum()
        return self._probabilities[0][OPENING, 0]

    @property
    def transitions(self) -> Array:
        """[event, state, next state]. One action's events sum to 1 for each state."""
        return self._probabilities[0][OPENING + 1 :]

    @property
    def emissions(self) -> Array:
        """[action, observation, state]: what a state shows when it is reached by that action."""
        return self._probabilities[1]

    @cached_property
    def rewards(self) -> Array:
        """[state, action]: the mean reward, shrunk toward the action's own while visits are few."""
        counts, coding = self.counts, self.counts.coding
        by_action = np.eye(coding.actions + 1)[coding.action, :-1]
        usual = (coding.share * coding.reward) @ by_action
        excess = coding.reward - by_action @ usual
        totals = (counts.transitions.sum(axis=2) * excess[:, None] + counts.residuals).T @ by_action
        return usual + totals / (counts.visits + PRIOR / (1 + counts.visits))

    @property
    def visits(self) -> Array:
        """[state, action]: how often each action was taken in each state."""
        return self.counts.visits

    @cached_property
    def shown(self) -> sparse.csr_array:
        """[state, observation]: how often each state was reached with each of the task's."""
        coding, shown = self.counts.coding, self.counts.emissions.sum(axis=0)
        implies = coding.implied >= 0
        arrivals = self.counts.transitions[implies].sum(axis=1)
        np.add.at(shown, np.searchsorted(coding.observations, coding.implied[implies]), arrivals)
        seen, state = np.nonzero(shown)
        cells, shape = (
            (state, coding.observations[seen]),
            (self.counts.states, len(self.task.observations)),
        )
        return sparse.csr_array((shown[seen, state], cells), shape)

    def decode(self, log: Any, **reading: Any) -> tuple[Array, Array]:
        """[row] each: the likeliest state by `smooth`, with its arguments, and its chance."""
        beliefs = self.smooth(log, **reading)
        return beliefs.argmax(axis=1), beliefs.max(axis=1)

    def filter(self, log: Any, **reading: Any) -> Array:
        """[row, state]: each row's belief, from what was known before its action.

        log: anything that `read_log` takes. The result follows the order of its own rows.
        reading: options for `read_log`, such as `columns`; by default those of the fitted log.
        """
        read = self._read(log, reading)
        return read.in_source_order(
            _filtered(self._tables_for(read.steps))[0][_before_actions(read.steps)]
        )

    def smooth(self, log: Any, **reading: Any) -> Array:
        """[row, state]: each row's belief, given its whole episode. See `filter`'s arguments."""
        read = self._read(log, reading)
        tables = self._tables_for(read.steps)
        beliefs, _ = _filtered(tables)
        backward(*tables, beliefs, *np.ones((2, self.counts.states)))
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        return read.in_source_order(beliefs[_before_actions(read.steps)])

    def score(self, log: Any, **reading: Any) -> float:
        """The mean log likelihood of a row's observation, reward class and end, given the actions.

        Arguments are as for `filter`.
        """
        steps = self._read(log, reading).steps
        return _filtered(self._tables_for(steps))[1] / len(steps)

    def beliefs(self, steps: Array) -> Array:
        """[step, state]: `filter` for step records, in single precision and passing over states
        that are all but ruled out."""
        return _filtered(self._tables_for(steps), np.float32, 1e-6)[0][_before_actions(steps)]

    def without(self, steps: Array, held: Array) -> "HiddenModel":
        """Refitted to coded `steps`, which may be a sample, less those where `held[step]`."""
        data = Sequences(steps, len(self.task.actions))
        data = data.weighted(np.insert(~held, episode_starts(steps), ~held[steps["time"] == 0]))
        counts = recoded(self.counts, data.coding)
        return replace(self, counts=full_passes(counts, data, affordable_passes(counts, data)))

    def dynamics(self, edges: Array) -> Dynamics:
        """The model as it is met by a policy that sorts rewards into classes at `edges`."""
        key = edges.tobytes()
        if key not in self._dynamics:
            self._dynamics[key] = self._joined(edges)
        return self._dynamics[key]

    @cached_property
    def pruned(self) -> tuple[Array, Array]:
        """`transitions`, openings included, and `emissions`, less the entries that only smooth.

        Whatever was seen to happen stays, however unlikely: it may be a catastrophe.
        """
        counts, (transitions, emissions) = self.counts, map(np.copy, self._probabilities)
        chances = transitions.sum(axis=2, keepdims=True)
        likeliest = transitions == transitions.max(axis=2, keepdims=True)
        seen = counts.transitions > PRIOR
        transitions[(transitions < _LEAST_CHANCE) & ~likeliest & ~seen] = 0
        # Each event keeps its chance: what is dropped goes to its likelier next states.
        transitions *= chances / transitions.sum(axis=2, keepdims=True)
        by_action = np.eye(counts.coding.actions + 1)[counts.coding.action]
        transitions /= (by_action @ (by_action.T @ transitions.sum(axis=2)))[..., None]
        unlikely = emissions < _LEAST_CHANCE * emissions.max(axis=1, keepdims=True)
        unseen = (counts.emissions.sum(axis=0) <= PRIOR) & (2 * emissions < 1 / emissions.shape[1])
        emissions[unlikely & (counts.emissions <= PRIOR) | unseen] = 0
        return transitions, emissions / emissions.sum(axis=1, keepdims=True)

    def emissions_by_event(self) -> tuple[Array, Array]:
        """Pruned emissions [table, observation, state], and the table that follows each event."""
        coding, emissions = self.counts.coding, self.pruned[1]
        implied, which = np.unique(coding.implied, return_inverse=True)
        certain = (implied[:, None] == coding.observations)[..., None] * np.ones(self.counts.states)
        tables = np.where(coding.implied < 0, coding.action, len(emissions) + which)
        return np.concatenate([emissions, certain]), tables

    def start(self) -> tuple[Array, Array]:
        """The first observations, and P(first observation, state)."""
        coding, (transitions, emissions) = self.counts.coding, self.pruned
        if self.task.continuing:
            shown, implies = self.counts.emissions.sum(axis=0), coding.implied >= 0
            arrivals = self.counts.transitions[implies].sum(axis=1)
            np.add.at(
                shown, np.searchsorted(coding.observations, coding.implied[implies]), arrivals
            )
            shown = np.where(shown > PRIOR, shown, 0) + 1e-9 * (shown == shown.max())
            # An observation that only ever came first says nothing of where the stream is.
            blind = np.setdiff1d(coding.first, coding.observations[shown.any(axis=1)])
            shown = np.vstack([shown, np.tile(shown.sum(axis=0), (len(blind), 1))])
            return np.r_[coding.observations, blind], shown / shown.sum()
        if len(coding.first) == 1:
            return coding.first, transitions[OPENING, :1]
        return coding.observations, emissions[-1] * transitions[OPENING, 0]

    @cached_property
    def _probabilities(self) -> tuple[Array, Array]:
        return probabilities(self.counts)

    @cached_property
    def _dynamics(self) -> dict[bytes, Dynamics]:
        return {}

    def _joined(self, edges: Array) -> Dynamics:
        """Pair each transition that does not end the episode with each observation after it."""
        coding, states = self.counts.coding, self.counts.states
        transitions, (emissions, table) = self.pruned[0], self.emissions_by_event()
        goes_on = np.r_[False, ~coding.ends[OPENING + 1 :]]
        event, state, after = np.nonzero(transitions * goes_on[:, None, None])
        shown = sparse.csr_array(emissions.transpose(0, 2, 1).reshape(-1, emissions.shape[1]))
        source = table[event] * states + after
        lengths = np.diff(shown.indptr)[source]
        picked = spans(shown.indptr[source], lengths)
        event, state, after = (np.repeat(part, lengths) for part in (event, state, after))
        symbol = symbols_of(coding.observations[shown.indices[picked]], coding.reward[event], edges)
        chance = transitions[event, state, after] * shown.data[picked]
        (first, start), start_row = self.start(), states * coding.actions
        moves = build_moves(
            start_row,
            (state * coding.actions + coding.action[event], symbol, after, chance),
            (start_row, first[:, None], np.arange(states), start),
        )
        return Dynamics(
            moves, self.rewards, planning_discount(self.task.discount, self.task.continuing)
        )

    def _read(self, log: Any, reading: dict[str, Any]) -> Log:
        read = read_log(log, **{"continuing": self.task.continuing, **self.reading, **reading})
        return read.relabelled(self.task.actions, self.task.observations)

    def _tables_for(self, steps: Array) -> tuple[Array, Array, Array, Array]:
        """The transitions, emissions, and each coded step's event and emission, for the kernels.

        An event or an observation that the model never met says nothing of the state. It has the
        chance of something seen once.
        """
        coding, states = self.counts.coding, self.counts.states
        steps, _ = with_clock(steps, self.task.discount, self.task.continuing)
        opens, novel = episode_starts(steps), 1 / (1 + self.counts.occupancy.sum())
        known = event_kinds(coding.action, coding.reward, coding.ends, coding.edges)
        kinds = event_kinds(steps["action"], steps["reward"], steps["terminated"], coding.edges)
        event = np.argsort(known)[np.searchsorted(np.sort(known), kinds)]
        event = np.where(known[event] == kinds, event, len(known) + steps["action"])
        by_action = np.eye(coding.actions + 1)[coding.action[OPENING + 1 :], :-1]
        transitions = np.concatenate(
            [
                np.broadcast_to(self.initial, (1, states, states)),
                self.transitions,
                novel * np.tensordot(by_action.T, self.transitions, 1),
            ]
        )
        seen = observed(steps, len(coding.first) > 1 or self.task.continuing)
        emission = emission_codes(coding, np.insert(steps["action"], opens, coding.actions), seen)
        emissions = np.vstack(
            [self.emissions.reshape(-1, states), np.outer([novel, 1], np.ones(states))]
        )
        event = np.insert(event, opens, OPENING)
        implied = np.r_[coding.implied, np.full(coding.actions, -1)][event]
        emission[(seen >= 0) & ((emission < 0) | (implied >= 0))] = -2
        emission[seen == implied] = -1
        return transitions, emissions, event, emission


def _filtered(
    tables: tuple[Array, Array, Array, Array], precision: type = np.float64, skip: float = 0.0
) -> tuple[Array, float]:
    beliefs: Array = np.zeros((len(tables[2]), tables[1].shape[1]), precision)
    return beliefs, forward(*tables, beliefs, skip)


def _before_actions(steps: Array) -> Array:
    """For each step, the coded step that comes just before it."""
    return np.arange(len(steps)) + np.cumsum(steps["time"] == 0) - 1
