"""The hidden model in which any state may show any observation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.data.experience import episode_starts
from pomdp_learn.data.symbols import symbols_of
from pomdp_learn.inference.counts import Counts
from pomdp_learn.inference.em import affordable_passes, full_passes, probabilities
from pomdp_learn.inference.export import from_tables
from pomdp_learn.inference.filtering import backward, forward
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.messages import PRIOR
from pomdp_learn.inference.reshaping import recoded
from pomdp_learn.inference.sequences import OPENING, Sequences, emission_codes, events_of, observed
from pomdp_learn.models.model import Model
from pomdp_learn.models.moves import Moves, build_moves

_LEAST_CHANCE = 1e-3


@storable("dense-model")
@dataclass(frozen=True, eq=False, repr=False)
class DenseModel(HiddenModel):
    """P(event, s', observation | s, a) = transitions[event, s, s'] emissions[a, observation, s']

    An episode begins in `initial`, and its first observation has the last row of `emissions`. An
    observation that only repeats its reward is part of the event.
    """

    counts: Counts

    def validate(self) -> None:
        super().validate()
        coding, last = self.counts.coding, len(self.task.observations) - 1
        check_array("implied", coding.implied, coding.implied.dtype, coding.ends.shape, -1, last)
        require((np.diff(coding.observations) > 0).all(), "its observations are out of order")

    @property
    def observations(self) -> tuple[str, ...]:
        """The names of the observations that `emissions` covers, which are those that occurred."""
        return tuple(self.task.observations.names[at] for at in self.counts.coding.observations)

    @property
    def initial(self) -> Array:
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
        counts, coding = self.counts, self.counts.coding
        by_action = np.eye(coding.actions + 1)[coding.action, :-1]
        usual = (coding.share * coding.reward) @ by_action
        excess = coding.reward - by_action @ usual
        totals = (counts.transitions.sum(axis=2) * excess[:, None] + counts.residuals).T @ by_action
        return usual + totals / (counts.visits + PRIOR / (1 + counts.visits))

    @property
    def visits(self) -> Array:
        return self.counts.visits

    @cached_property
    def shown(self) -> sparse.csr_array:
        coding, shown = self.counts.coding, self.counts.emissions.sum(axis=0)
        implies = coding.implied >= 0
        arrivals = self.counts.transitions[implies].sum(axis=1)
        np.add.at(shown, np.searchsorted(coding.observations, coding.implied[implies]), arrivals)
        seen, state = np.nonzero(shown)
        cells, shape = (
            (state, coding.observations[seen]),
            (self.size, len(self.task.observations)),
        )
        return sparse.csr_array((shown[seen, state], cells), shape)

    def refitted(self, data: Sequences) -> Self:
        counts = recoded(self.counts, data.coding)
        return replace(self, counts=full_passes(counts, data, affordable_passes(counts, data)))

    def as_pomdp(self, show_rewards: bool) -> Model:
        tables = self.counts.coding, self.pruned, self.start(), self.rewards
        return from_tables(*tables, self.task, show_rewards)

    @cached_property
    def pruned(self) -> tuple[Array, Array]:
        """`transitions`, openings included, and `emissions`, less the entries that only smooth.

        Whatever was seen to happen stays, however unlikely: it may be a catastrophe.
        """
        counts, (transitions, emissions) = self.counts, map(np.copy, self._probabilities)
        of_event = transitions.sum(axis=2, keepdims=True)
        likeliest = transitions == transitions.max(axis=2, keepdims=True)
        seen = counts.transitions > PRIOR
        transitions[(transitions < _LEAST_CHANCE) & ~likeliest & ~seen] = 0
        # Each event keeps its chance: what is dropped goes to its likelier next states.
        transitions *= of_event / transitions.sum(axis=2, keepdims=True)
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

    def _moves(self, edges: Array) -> Moves:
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
        return build_moves(
            start_row,
            (state * coding.actions + coding.action[event], symbol, after, chance),
            (start_row, first[:, None], np.arange(states), start),
        )

    def _passed(self, steps: Array, smooth: bool, skip: float) -> tuple[Array, float]:
        tables = self._tables_for(steps)
        beliefs: Array = np.zeros((len(tables[2]), self.size), np.float32 if skip else np.float64)
        likelihood = forward(*tables, beliefs, skip)
        if smooth:
            backward(*tables, beliefs, *np.ones((2, self.size)))
            beliefs /= beliefs.sum(axis=1, keepdims=True)
        return beliefs, likelihood

    def _tables_for(self, steps: Array) -> tuple[Array, Array, Array, Array]:
        """The transitions, emissions, and each coded step's event and emission, for the kernels.

        An event or an observation that the model never met says nothing of the state. It has the
        chance of something seen once.
        """
        coding, states = self.counts.coding, self.counts.states
        opens, novel = episode_starts(steps), 1 / (1 + self.counts.occupancy.sum())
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
        event = np.insert(events_of(coding, steps), opens, OPENING)
        implied = np.r_[coding.implied, np.full(coding.actions, -1)][event]
        emission[(seen >= 0) & ((emission < 0) | (implied >= 0))] = -2
        emission[seen == implied] = -1
        return transitions, emissions, event, emission


def likeliest_states(counts: Counts, data: Sequences) -> Array:
    """[coded step]: the state after it that the smoothed belief favours."""
    transitions, emissions = probabilities(counts)
    transitions[OPENING] = transitions[OPENING, 0]
    emissions = np.vstack([emissions.reshape(-1, counts.states), np.ones(counts.states)])
    found = []
    for begin, end in data.whole[:, 0]:
        event, emission = (part[begin:end].astype(np.int64) for part in data.coded[:2])
        tables = transitions, emissions, event, emission
        beliefs = np.zeros((end - begin, counts.states))
        forward(*tables, beliefs, 1e-6)
        backward(*tables, beliefs, *np.ones((2, counts.states)))
        found.append(beliefs.argmax(axis=1))
    return np.concatenate(found)
