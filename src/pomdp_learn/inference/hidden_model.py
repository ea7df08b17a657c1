"""The learned hidden-state model, as users, the planner and the estimates meet it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.core.display import Displayed
from pomdp_learn.core.limits import BELIEF_ENTRIES, check_limit
from pomdp_learn.core.validation import check_range, require
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.clock import with_clock
from pomdp_learn.data.experience import Log, renumbered
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.inference.naming import state_names
from pomdp_learn.inference.sequences import OPENING, Sequences
from pomdp_learn.models.dynamics import Availability, Dynamics
from pomdp_learn.models.model import Model
from pomdp_learn.models.moves import Moves
from pomdp_learn.policies.task import Task

Beliefs: TypeAlias = Array | sparse.csr_array
"""[step, state], sparse where the states are many."""

SHARPER = 100
"""Counts times this all but silence the priors."""

RULED_OUT = 1e-6


def novelty(visits: Array) -> Array:
    """From 1 for what was never tried, to nearly 0 after ten tries."""
    return 1 / (1 + visits) ** 2


def likeliest(beliefs: Beliefs) -> Array:
    """[step]: the first of its likeliest states. SciPy's own `argmax` loops in Python."""
    if isinstance(beliefs, np.ndarray):
        return beliefs.argmax(axis=1)
    held, states = beliefs.tocoo(), np.zeros(beliefs.shape[0], np.int64)
    step, state = held.coords
    order = np.lexsort((state, -held.data, step))
    best = order[run_starts(step[order])]
    states[step[best]] = state[best]
    return states


@dataclass(frozen=True, eq=False, repr=False)
class HiddenModel(Displayed, ABC):
    """A hidden Markov model driven by actions. With state s, action a and next state s', it has

        P(event, s', observation | s, a)

    An event is an action, the class of its reward, and whether the episode ends. In a dense model
    any state may show any observation. In a cloned one each shows just one, so it can be large.

    `reading` holds the options with which logs are read by default, and `availability` the masks
    that were met in each state, if there were any.
    """

    counts: Any
    task: Task
    reading: dict[str, Any] = field(default_factory=dict)
    availability: Availability | None = None

    def __post_init__(self) -> None:
        if self.task.encoder:  # whose columns list no labels that go unused
            object.__setattr__(self, "task", replace(self.task, columns=self.task.encoder.columns))

    def validate(self) -> None:
        coding, last = self.counts.coding, len(self.task.observations) - 1
        require(coding.actions == len(self.task.actions), "it is for other actions")
        check_range("its observations", np.r_[coding.observations, coding.first], 0, last)
        require(self.reading.keys() <= read_log.__annotations__.keys(), "its reading is unknown")
        if self.availability:
            self.availability.check(self.size, coding.actions)

    def __repr__(self) -> str:
        return f"<HiddenModel of {self.size:,} states>"

    @property
    def size(self) -> int:
        """The number of states."""
        return int(self.counts.states)

    @cached_property
    def states(self) -> tuple[str, ...]:
        """The states' names, each from what marks it out."""
        return state_names(self.task, self.shown, self.rewards, self.visits, self.dynamics)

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
    @abstractmethod
    def initial(self) -> Array:
        """[state]. A stream opens only once, so it is taken to start wherever it has been."""

    @property
    @abstractmethod
    def rewards(self) -> Array:
        """[state, action]: the mean reward, shrunk toward the action's own while visits are few."""

    @property
    @abstractmethod
    def visits(self) -> Array:
        """[state, action]: how often each action was taken in each state."""

    @property
    @abstractmethod
    def shown(self) -> sparse.csr_array:
        """[state, observation]: how often each state was reached with each of the task's."""

    @property
    def is_visible(self) -> bool:
        """Whether the observation is the state."""
        return False

    def stickiness(self, steps: Array) -> float:
        """From 0 to 1: how far outcomes that the model takes for draws are known to stay put."""
        return 0.0

    @property
    def assurance(self) -> float:
        """How many visits each counts for, in deciding what is known."""
        return 1.0

    @property
    def known(self) -> Array:
        """[state, action]: the visits, times their assurance wherever that holds."""
        return self.visits

    @property
    def novelty(self) -> Array:
        """[state, action]: from 1 for what was never tried, to nearly 0 for what is known."""
        return novelty(self.known)

    def filter(self, log: Any, **reading: Any) -> Array:
        """[row, state]: each row's belief, from what was known before its action.

        log: anything that `read_log` takes. The result follows the order of its own rows.
        reading: options for `read_log`, such as `columns`; by default those of the fitted log.
        """
        read = self._read(log, reading)
        return read.in_source_order(_dense(self.along(read.steps, smooth=False)))

    def smooth(self, log: Any, **reading: Any) -> Array:
        """[row, state]: each row's belief, given its whole episode. See `filter`'s arguments."""
        read = self._read(log, reading)
        return read.in_source_order(_dense(self.along(read.steps, smooth=True)))

    def decode(self, log: Any, **reading: Any) -> tuple[Array, Array]:
        """[row] each: the likeliest state by `smooth`, and its chance. See `filter`'s arguments."""
        read = self._read(log, reading)
        beliefs = self.along(read.steps, smooth=True)
        states = likeliest(beliefs)
        probabilities = beliefs[np.arange(len(states)), states]
        return read.in_source_order(states), read.in_source_order(probabilities)

    def score(self, log: Any, **reading: Any) -> float:
        """The mean log likelihood of a row's observation, reward class and end, given the actions.

        Arguments are as for `filter`.
        """
        steps = self._read(log, reading).steps
        return self._passed(self._clocked(steps), False, 0.0)[1] / len(steps)

    def beliefs(self, steps: Array) -> Beliefs:
        """`filter` for step records, in single precision and passing over states that are all but
        ruled out."""
        return self._passed(self._clocked(steps), False, RULED_OUT)[0][before_actions(steps)]

    def likely_states(self, steps: Array) -> Beliefs:
        """`smooth` for step records, for drawing from."""
        return self.along(steps, smooth=True)

    def along(self, steps: Array, smooth: bool) -> Beliefs:
        """`filter`, or `smooth`, for step records."""
        return self._passed(self._clocked(steps), smooth, 0.0)[0][before_actions(steps)]

    def dynamics(self, edges: Array) -> Dynamics:
        """The model as it is met by a policy that sorts rewards into classes at `edges`."""
        key = edges.tobytes()
        if key not in self._dynamics:
            discount = planning_discount(self.task.discount, self.task.continuing)
            found = Dynamics(self._moves(edges), self.rewards, discount, self.availability)
            self._dynamics[key] = found
        return self._dynamics[key]

    def with_masks(self, steps: Array) -> Self:
        """The model, knowing which of its task's masks the `steps` met in each state."""
        if self.task.masks is None:
            return self
        found = Availability.of(self.beliefs(steps), steps["mask"], self.task.masks)
        return replace(self, availability=found)

    def without(self, steps: Array, held: Array) -> Self:
        """Refitted to coded `steps`, which may be a sample, less those where `held[step]`."""
        data = Sequences(steps, len(self.task.actions))
        opens = np.flatnonzero(steps["time"] == 0)
        return self.refitted(data.weighted(~np.insert(held, opens, held[opens])))

    @abstractmethod
    def refitted(self, data: Sequences) -> Self:
        """The same states, with parameters fitted to `data` and its weights."""

    @abstractmethod
    def as_pomdp(self, show_rewards: bool) -> Model | None:
        """The model as an ordinary POMDP, unless that would be too large."""

    @abstractmethod
    def _moves(self, edges: Array) -> Moves:
        """Those of its `dynamics`."""

    @abstractmethod
    def _passed(self, steps: Array, smooth: bool, skip: float) -> tuple[Beliefs, float]:
        """The beliefs after each coded step, and the log likelihood. States believed in at most
        `skip` may be passed over."""

    @cached_property
    def _dynamics(self) -> dict[bytes, Dynamics]:
        return {}

    def _read(self, log: Any, reading: dict[str, Any]) -> Log:
        usual = {"continuing": self.task.continuing, "like": self.task, **self.reading}
        read = read_log(log, **usual | reading)
        if self.task.encoder is None:
            symbols = read.observations.positions_in(self.task.observations)
            if not self.task.observations.open_ended or (symbols == UNKNOWN).all():
                return read.relabelled(self.task.actions, self.task.observations)
        else:
            symbols = self.task.random_policy().symbols_in(read.table)
        strange = np.where(symbols == UNKNOWN, len(self.task.observations), symbols)
        read = read.with_actions(self.task.actions)
        return replace(read, steps=renumbered(read.steps, strange))

    def _clocked(self, steps: Array) -> Array:
        return with_clock(steps, self.task.discount, self.task.continuing)[0]


def _dense(beliefs: Beliefs) -> Array:
    if isinstance(beliefs, np.ndarray):
        return beliefs
    what = "rows x states for a table of beliefs, which decode does not need"
    check_limit(what, math.prod(beliefs.shape), BELIEF_ENTRIES)
    return beliefs.toarray()


def before_actions(steps: Array) -> Array:
    """For each step, the coded step that comes just before it."""
    return np.arange(len(steps)) + np.cumsum(steps["time"] == 0) - 1
