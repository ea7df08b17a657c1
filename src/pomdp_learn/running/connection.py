"""Joins a runner to an environment and an oracle."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pomdp_learn.core.deadline import NEVER, Deadline
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.validation import check_array
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Observed
from pomdp_learn.data.rows import as_columns
from pomdp_learn.data.symbols import finite_reward
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.policies.memory import UNMASKED, act, begin, blank_memory, remember
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.environment import Env, ModelEnv, bare_simulator, interface_of
from pomdp_learn.running.growing import GrowingSeen
from pomdp_learn.running.interface import mask_reader
from pomdp_learn.running.oracles import History, ShownRows
from pomdp_learn.running.runner import Behaviour, Runner
from pomdp_learn.running.snapshots import check_snapshot, restore_generator
from pomdp_learn.running.stepping import Adviser


def interface_for(policy: Policy, env: Env) -> tuple[Alphabet, Observed]:
    """An environment's actions, and its observations as labels or rows, as `policy` takes them."""
    actions, observed = interface_of(env, prefer_labels=policy.encoder is None)
    return actions, as_columns(observed) if policy.encoder else observed


class Connection:
    """Runs compiled where it can, and step by step otherwise. The environment is seeded once.

    `interface` is the actions and what is observed, as `interface_of` gives them.
    """

    def __init__(
        self,
        env: Env,
        interface: tuple[Alphabet, Observed],
        seed: int,
        oracle: Policy | Callable[[History], Any] | None = None,
    ) -> None:
        self.actions, self.observed = interface
        self._simulator = bare_simulator(env) if isinstance(self.observed, Alphabet) else None
        self.env, self._seed, self._seeded = self._simulator or env, int(seed), False
        self._allowed = mask_reader(self.env, self.actions)
        self._ask = oracle if callable(oracle) else None
        self._shown = None if isinstance(self.observed, Alphabet) else ShownRows(self.observed)
        self._adviser, self._advisers_recogniser = None, None
        if isinstance(oracle, Policy):
            labels = oracle.encoder is None and not self._shown
            oracle = oracle.for_problem(
                self.actions, self.observed if labels else interface_for(oracle, env)[1]
            )
            machine = oracle.machine(filtered=True)
            self._adviser = Adviser(True, machine, blank_memory(machine), stream(seed, 1))
            if not labels:
                self._advisers_recogniser = oracle.recogniser

    @classmethod
    def running(cls, behaviour: Behaviour, env: Env, seed: int) -> tuple["Connection", Runner]:
        """A connection and a runner for a fixed behaviour, whose policy is fitted to `env`."""
        actions, observed = interface_for(behaviour.policy, env)
        behaviour = replace(behaviour, policy=behaviour.policy.for_problem(actions, observed))
        met = GrowingSeen.empty(len(actions), None if isinstance(observed, Alphabet) else observed)
        return cls(env, (actions, observed), seed), Runner.of(behaviour, seed, met=met)

    @property
    def compiled(self) -> bool:
        return self._simulator is not None and not (self._ask or self._advisers_recogniser)

    @property
    def can_pause_in_episode(self) -> bool:
        return self._simulator is not None

    def run(self, runner: Runner, steps: int, episodes: int, deadline: Deadline = NEVER) -> int:
        """Step until either count is reached, and return the number of episodes that ended.

        Step by step, it also stops once the `deadline` has passed.
        """
        if self._simulator and self.compiled:
            if not self._seeded:
                self._reset(runner)
            return runner.run(self._simulator.world, steps, episodes, self._adviser)
        ended = 0
        try:
            for _ in range(steps):
                if not runner.in_episode:
                    self._reset(runner)
                self._step(runner)
                ended += not runner.in_episode
                if ended == episodes or deadline.passed:
                    break
        except PomdpError:
            raise
        except Exception as error:  # the user's code failed, and what was learned can be kept
            culprit = "the environment or the oracle" if self._ask else "the environment"
            raise PomdpError(f"{culprit} failed with {type(error).__name__}: {error}") from error
        return ended

    def snapshot(self) -> dict[str, Any]:
        """What `restore` needs. Of a foreign environment, only its generator can be kept."""
        state: dict[str, Any] = {}
        if self._adviser:
            state["adviser"] = [*self._adviser.memory, self._adviser.rng]
        if self._seeded and self._simulator:
            state["world"] = [self._simulator.world.position, self._simulator.world.rng]
        elif self._seeded and isinstance(self.env.np_random, np.random.Generator):
            state["generator"] = self.env.np_random.bit_generator.state
            if isinstance(inner := self.env.unwrapped, ModelEnv):
                state["stream"] = inner.world.rng
        return state

    def restore(self, state: dict[str, Any], runner: Runner) -> None:
        check_snapshot(state, self._adviser, self._simulator.world if self._simulator else None)
        pairs: list[Any] = []
        if self._adviser and "adviser" in state:
            pairs += zip([*self._adviser.memory, self._adviser.rng], state["adviser"], strict=True)
        if self._simulator and "world" in state:
            self.env.reset(seed=self._seed)
            world = self._simulator.world
            pairs += zip([world.position, world.rng], state["world"], strict=True)
        else:
            runner.abandon_episode()
        if "generator" in state:
            self.env.reset(seed=self._seed)
            restore_generator(self.env.np_random, state["generator"])
        if "stream" in state and isinstance(inner := self.env.unwrapped, ModelEnv):
            check_array("the checkpoint's stream", state["stream"], np.uint64, (1,))
            pairs.append((inner.world.rng, state["stream"]))
        self._seeded = "world" in state or "generator" in state
        for array, saved in pairs:
            array[:] = saved

    def _reset(self, runner: Runner) -> None:
        seen, info = self.env.reset() if self._seeded else self.env.reset(seed=self._seed)
        self._seeded = True
        allowed, observation = self._allowed(info), self._index(runner, seen)
        runner.start(observation, allowed)
        if adviser := self._adviser:
            symbol = self._advisers_symbol(seen, observation)
            begin(adviser.machine, adviser.memory, symbol, adviser.rng)

    def _step(self, runner: Runner) -> None:
        adviser = self._adviser
        action, wants_answer = runner.choose()
        if wants_answer and adviser:
            allowed = runner.allowed if runner.mask else UNMASKED
            action = act(adviser.machine, adviser.memory, allowed, adviser.rng)
            runner.take_answer(action)
        elif wants_answer and self._ask:
            shown: Any = self._shown or self.observed
            history = History(
                runner.history, runner.observation, self.actions, shown, runner.allowed
            )
            action = self.actions.index(self._ask(history), "action from the oracle")
            runner.take_answer(action)
        seen, paid, terminated, truncated, info = self.env.step(self.actions.value(action))
        reward = finite_reward(paid)
        next_allowed = None if terminated or truncated else self._allowed(info)
        observation = self._index(runner, seen)
        runner.record(observation, reward, terminated, truncated, next_allowed)
        if adviser:
            symbol = self._advisers_symbol(seen, observation)
            remember(adviser.machine, adviser.memory, action, symbol, reward, adviser.rng)

    def _advisers_symbol(self, seen: Any, index: int) -> int:
        return self._advisers_recogniser.recognise(seen)[0] if self._advisers_recogniser else index

    def _index(self, runner: Runner, seen: Any) -> int:
        if isinstance(self.observed, Alphabet):
            index = self.observed.find(seen)
            if index < 0:
                raise PomdpError(
                    f"the environment gave the observation {seen!r}, outside its space"
                )
            return index
        try:
            index = runner.met.row_index(seen)
        except PomdpError as error:
            raise PomdpError(f"the environment gave a bad observation: {error}") from None
        if self._ask and self._shown:
            self._shown.keep(index, seen)
        return index
