"""The runner: follows a behaviour, one step or many at a time, and keeps what happens."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import check_array, check_range, require
from pomdp_learn.data.experience import STEP, joined
from pomdp_learn.data.validation import check_seen, check_steps
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.policies.memory import SAMPLED, UNMASKED, Memory, begin, blank_memory, follow
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.recognising import Recogniser
from pomdp_learn.running import stepping
from pomdp_learn.running.growing import GrowingSeen
from pomdp_learn.running.stepping import (
    BETWEEN_EPISODES,
    FILLED,
    OBSERVATION,
    QUERIES_LEFT,
    TIME,
    Adviser,
    Driver,
    World,
)

CHUNK = 200_000
"""The most steps to take between looks at the keyboard and the progress bar."""

_HISTORY = 20_000
_REPLAYED = 500


@storable("behaviour")
@dataclass(frozen=True, eq=False)
class Behaviour:
    """A policy, and how to stray from it.

    `switch[node]` is the chance of exploring: by asking the oracle if `asks`, else at random.
    `temperature` is how freely a belief policy tries its second-best actions, and is multiplied by
    `impatience` at each step of an episode. If `exploratory`, the policy is only there to explore.
    """

    policy: Policy
    switch: Array = field(default_factory=lambda: np.zeros(0))
    asks: bool = False
    temperature: float = 0.0
    impatience: float = 1.0
    exploratory: bool = False

    def validate(self) -> None:
        nodes = len(self.policy.machine(recovers=False).table) if self.switch.size else 0
        check_array("switch", self.switch, np.float64, (nodes,), 0, 1)
        check_range("temperature and impatience", [self.temperature, self.impatience], low=0)


@storable("runner")
@dataclass(eq=False)
class Runner:
    """A behaviour's state, and the steps that the learner has yet to take.

    `cursor` is as in `Driver`. `steps` holds the current episode's past up to `taken`, then the
    pending steps up to FILLED, then perhaps a record that `choose` has begun. Their indices refer
    to what has been `met`, and `mask` is the index of the one that holds now.
    """

    behaviour: Behaviour
    memory: Memory
    cursor: Array
    rng: Array
    steps: Array
    met: GrowingSeen
    taken: int = 0
    mask: int = 0

    def __post_init__(self) -> None:
        self._symbols: dict[int, int] = {}
        self._recogniser: Recogniser | None = None
        self._prepare()

    def _prepare(self) -> None:
        behaviour = self.behaviour
        machine = behaviour.policy.machine(filtered=len(behaviour.switch) > 0)
        details = behaviour.switch, behaviour.asks, behaviour.temperature, behaviour.impatience
        self._driver = Driver(
            machine, self.memory, *details, behaviour.exploratory, self.cursor, self.rng
        )

    @classmethod
    def of(
        cls, behaviour: Behaviour, seed: int, queries: int = 0, met: GrowingSeen | None = None
    ) -> "Runner":
        """Without `met`, observations are the policy's own labels."""
        cursor = np.array([0, BETWEEN_EPISODES, 0, queries], np.int64)
        met = met or GrowingSeen.empty(len(behaviour.policy.actions), None)
        memory = _memory_for(behaviour)
        return cls(behaviour, memory, cursor, stream(seed, 0), np.zeros(64, STEP), met)

    def validate(self) -> None:
        machine, observations, seen = self._driver.machine, self._observations, self.met.seen()
        check_array("the masks", seen.masks, bool, (None, machine.actions))
        check_range("the mask", self.mask, 0, len(seen.masks) - 1)
        self.memory.check(machine)
        check_array("rng", self.rng, np.uint64, (1,))
        check_array("cursor", self.cursor, np.int64, (4,))
        check_array("steps", self.steps, STEP, (None,))
        time, filled = int(self.cursor[TIME]), int(self.cursor[FILLED])
        check_range("the observation", self.observation, 0, max(observations - 1, -self.in_episode))
        check_range("the queries left", self.cursor[QUERIES_LEFT], low=-UNLIMITED)
        check_range("the steps filled", filled, 0, len(self.steps))
        check_range("taken", self.taken, 0, filled)
        steps = self.steps[:filled]
        check_steps("steps", steps, machine.actions, observations, from_start=False)
        check_seen("steps", steps, seen)
        check_range("each next observation", steps["next_observation"], low=0)
        check_range("each probability", steps["probability"])
        check_range("each node", self.pending["node"], 0, len(machine.table) - 1)
        # Only the past of a very long episode can begin after time 0.
        times = np.r_[steps["time"], max(time, 0)]
        first = times[0] if self.taken >= _HISTORY else 0
        require(
            time >= BETWEEN_EPISODES
            and ((times == 0) | (times == np.r_[first, times[:-1] + 1])).all(),
            "the times of its steps must count up from 0",
        )

    def check_chosen(self, action: int) -> None:
        """Require a stored runner to hold the record that `choose` began for this action."""
        begun, policy = self.steps[self.cursor[FILLED] :][:1], self.behaviour.policy
        sizes = len(policy.actions), self._observations
        check_steps("the step under way", begun, *sizes, from_start=False)
        check_range("its probability", begun["probability"])
        check_range("its node", begun["node"], 0, len(self._driver.machine.table) - 1)
        expected = action, self.observation, int(self.cursor[TIME]), self.mask
        require(
            begun[["action", "observation", "time", "mask"]].tolist() == [expected],
            "the action that awaits its outcome is not the one recorded",
        )

    @property
    def _observations(self) -> int:
        """How many there are for a step's index to refer to."""
        return len(self.met.cells.rows if self.met.columns else self.behaviour.policy.observations)

    @property
    def allowed(self) -> Array:
        """[action]: whether each may be taken now."""
        return self.met.masks.rows[self.mask]

    @property
    def in_episode(self) -> bool:
        return bool(self.cursor[TIME] != BETWEEN_EPISODES)

    @property
    def observation(self) -> int:
        return int(self.cursor[OBSERVATION])

    @property
    def pending(self) -> Array:
        return self.steps[self.taken : self.cursor[FILLED]]

    @property
    def history(self) -> Array:
        """This episode's steps so far, or the latest of them in a very long one."""
        length = min(max(self.cursor[TIME], 0), self.cursor[FILLED], _HISTORY)
        return self.steps[self.cursor[FILLED] - length : self.cursor[FILLED]]

    def adopt(self, behaviour: Behaviour) -> None:
        """Change behaviour. In mid-episode a filter catches up; a sampled controller restarts."""
        if behaviour.policy.encoder is not self.behaviour.policy.encoder:
            self._symbols, self._recogniser = {}, None
        self.behaviour, self.memory = behaviour, _memory_for(behaviour)
        self._prepare()
        if self.in_episode:
            machine = self._driver.machine
            past = joined(self.history[-_REPLAYED:] if machine.kind != SAMPLED else self.steps[:0])
            if self.met.columns:
                for name in ("observation", "next_observation"):
                    past[name] = list(map(self._symbol, past[name].tolist()))
            first = int(past["observation"][0]) if len(past) else self._symbol(self.observation)
            begin(machine, self.memory, first, self.rng)
            unwanted = np.zeros((0, 0))
            follow(machine, self.memory, past, unwanted > 0, unwanted, unwanted, self.rng)

    def take(self) -> Array:
        """The steps since the last call."""
        new, history = joined(self.pending), self.history
        if self.cursor[FILLED] > 2 * len(history):  # moving the past each time would be slow
            self.steps[: len(history)] = history
            self.cursor[FILLED] = len(history)
        self.taken = int(self.cursor[FILLED])
        return new

    def forget_rows(self) -> None:
        """Free the rows met, for a caller that will look at no step's observation."""
        self.met.cells.keep(0)
        self._symbols = {}

    def trim(self) -> None:
        """Get ready to be saved: give back spare capacity, but keep any record under way."""
        self.steps = joined(self.steps[: self.cursor[FILLED] + 1])
        self.met.settle()

    def abandon_episode(self) -> None:
        """Mark the episode as cut short, for a system that has been restarted."""
        if self.in_episode and len(self.pending):
            self.pending["truncated"][-1] = not self.pending["terminated"][-1]
        self.cursor[TIME] = BETWEEN_EPISODES

    def copy(self) -> "Runner":
        """Another in the same state, which shares what has been `met`."""
        memory = Memory(*(array.copy() for array in self.memory))
        arrays = {"cursor": self.cursor.copy(), "rng": self.rng.copy(), "steps": joined(self.steps)}
        twin = replace(self, memory=memory, **arrays)  # type: ignore[arg-type]
        # The symbols found so far change hands, as the twin may meet rows that are then undone.
        twin._symbols, self._symbols = self._symbols, {}
        return twin

    def savepoint(self) -> Callable[[], None]:
        """A function that undoes the next step or change of episode."""
        small = [(array, array.copy()) for array in (self.cursor, self.rng, *self.memory)]
        rows = slice(max(self.cursor[FILLED] - 1, 0), self.cursor[FILLED] + 1)
        latest, mask, undo_met = self.steps[rows].copy(), self.mask, self.met.savepoint()

        def undo() -> None:
            self.steps[rows][: len(latest)] = latest
            for array, saved in small:
                array[:] = saved
            undo_met()
            self.mask, self._symbols = mask, {}

        return undo

    def start(self, observation: int, allowed: Array | None = None) -> None:
        """Open an episode. `allowed` [action] is for the first step, and None allows all."""
        stepping.open_episode(self._driver, observation, self._symbol(observation))
        self._allow(allowed)

    def choose(self) -> tuple[int, bool]:
        """The next action, and whether the oracle's is wanted in its place."""
        self._reserve(1)
        allowed = self.allowed if self.mask else UNMASKED
        return stepping.choose(self._driver, self.steps, self.mask, allowed)

    def take_answer(self, action: int) -> None:
        if not self.allowed[action]:
            name = self.behaviour.policy.actions.names[action]
            raise PomdpError(f"the expert chose the action {name!r}, which is not allowed here")
        stepping.take_answer(self._driver, self.steps, action)

    def record(
        self,
        observation: int,
        reward: float,
        terminated: Any,
        truncated: Any,
        allowed: Array | None = None,
    ) -> None:
        """Finish a step. `allowed` is for the next one."""
        ended = bool(terminated), bool(truncated and not terminated)
        symbol = self._symbol(observation)
        stepping.record(self._driver, self.steps, observation, symbol, reward, *ended)
        self._allow(allowed)

    def _allow(self, allowed: Array | None) -> None:
        self.mask = 0 if allowed is None else self.met.masks.index(allowed)

    def _symbol(self, observation: int) -> int:
        """What the policy is shown for an observation's index."""
        if self.met.columns is None:
            return observation
        if (symbol := self._symbols.get(observation)) is None:
            if self._recogniser is None:
                recogniser = self.behaviour.policy.recogniser
                self._sources, self._recogniser = recogniser.sources(self.met.columns), recogniser
            symbol = self._recogniser.symbol_of(self.met.written(observation, self._sources))
            self._symbols[observation] = symbol
        return symbol

    def run(self, world: World, steps: int, episodes: int, adviser: Adviser | None = None) -> int:
        """Step a simulator on the compiled path. Returns the number of episodes that ended."""
        self._reserve(steps)
        adviser = adviser or Adviser(False, self._driver.machine, self.memory, self.rng)
        return stepping.run_world(
            self._driver, adviser, world, self.steps, UNMASKED, steps, episodes
        )

    def _reserve(self, steps: int) -> None:
        filled = self.cursor[FILLED]
        if filled + steps > len(self.steps):
            self.steps = joined(self.steps[:filled], np.zeros(max(steps, filled), STEP))


def _memory_for(behaviour: Behaviour) -> Memory:
    return blank_memory(behaviour.policy.machine(filtered=len(behaviour.switch) > 0))
