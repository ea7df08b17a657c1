"""Joins a runner to an environment and an oracle."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.validation import check_array
from pomdp_learn.data.symbols import finite_reward
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.policies.memory import UNMASKED, act, begin, blank_memory, remember
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.environment import Env, ModelEnv, alphabets_of, bare_simulator
from pomdp_learn.running.oracles import History
from pomdp_learn.running.runner import Runner
from pomdp_learn.running.snapshots import check_snapshot, restore_generator
from pomdp_learn.running.stepping import Adviser


class Connection:
    """Runs compiled where it can, and step by step otherwise. The environment is seeded once."""

    def __init__(
        self, env: Env, seed: int, oracle: Policy | Callable[[History], Any] | None = None
    ) -> None:
        self._simulator = bare_simulator(env)
        self.env, self._seed, self._seeded = self._simulator or env, int(seed), False
        self.actions, self.observations = alphabets_of(env)
        self._ask = oracle if callable(oracle) else None
        self._adviser = None
        if isinstance(oracle, Policy):
            machine = oracle.relabelled(self.actions, self.observations).machine(filtered=True)
            self._adviser = Adviser(True, machine, blank_memory(machine), stream(seed, 1))

    @property
    def compiled(self) -> bool:
        return self._simulator is not None and self._ask is None

    @property
    def can_pause_in_episode(self) -> bool:
        return self._simulator is not None

    def run(self, runner: Runner, steps: int, episodes: int) -> int:
        """Step until either count is reached, and return the number of episodes that ended."""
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
                if ended == episodes:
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
        seen, _ = self.env.reset() if self._seeded else self.env.reset(seed=self._seed)
        self._seeded = True
        observation = self._observed(seen)
        runner.start(observation)
        if adviser := self._adviser:
            begin(adviser.machine, adviser.memory, observation, adviser.rng)

    def _step(self, runner: Runner) -> None:
        adviser = self._adviser
        action, wants_answer = runner.choose()
        if wants_answer and adviser:
            action = act(adviser.machine, adviser.memory, UNMASKED, adviser.rng)
            runner.take_answer(action)
        elif wants_answer and self._ask:
            history = History(runner.history, runner.observation, self.actions, self.observations)
            action = self.actions.index(self._ask(history), "action from the oracle")
            runner.take_answer(action)
        seen, paid, terminated, truncated, _ = self.env.step(self.actions.value(action))
        observation, reward = self._observed(seen), finite_reward(paid)
        runner.record(observation, reward, terminated, truncated)
        if adviser:
            remember(adviser.machine, adviser.memory, action, observation, reward, adviser.rng)

    def _observed(self, seen: Any) -> int:
        index = self.observations.find(seen)
        if index < 0:
            raise PomdpError(f"the environment gave the observation {seen!r}, outside its space")
        return index
