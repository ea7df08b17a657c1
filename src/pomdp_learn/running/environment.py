"""Models as Gymnasium environments, and finding a problem from its name."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from pomdp_learn.core import limits
from pomdp_learn.core.errors import PomdpError, check_count, unknown
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.formats.pomdp_reader import read_pomdp
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.models.model import Model
from pomdp_learn.problems.catalogue import BUILT_INS, built_in, is_built_in
from pomdp_learn.running.spaces import alphabet_of
from pomdp_learn.running.stepping import World, reset_world, step_world

Env = gymnasium.Env[Any, Any]
Problem = str | os.PathLike[str] | Model | Env


def step_limit(discount: float | None) -> int:
    """The usual 251 steps, or more where later rewards would still carry weight."""
    if discount is None or not 0.95 < discount < 1:
        return 251
    return max(251, math.ceil(math.log(1e-4) / math.log(discount)))


class ModelEnv(gymnasium.Env[Any, Any]):
    """A simulator of a model. With `continuing` it never ends or truncates an episode."""

    metadata = {"render_modes": []}

    def __init__(
        self, model: Model, continuing: bool = False, max_steps: int | None = None
    ) -> None:
        if max_steps is not None:
            check_count("max_steps", max_steps)
        self.model = model.with_ends(False) if continuing and model.outcomes.ends.any() else model
        self.continuing = continuing
        self.action_space = spaces.Discrete(len(model.actions))
        self.observation_space = spaces.Discrete(len(model.observations))
        limit = limits.UNLIMITED if continuing else int(max_steps or step_limit(model.discount))
        position = np.zeros(2, np.int64)
        self.world = World(self.model.outcomes, len(model.actions), limit, position, stream(0))
        self._seeded = self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._seeded:
            self.world.rng[:] = stream(int(self.np_random.integers(2**62)))
        self._seeded = self._running = True
        return reset_world(self.world), {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise PomdpError("call reset before step, and again after an episode ends")
        index = self.model.actions.index(action, "action")
        observation, reward, terminated, truncated = step_world(self.world, index)
        self._running = not (terminated or truncated)
        return observation, reward, terminated, truncated, {}


def make(
    problem: Problem,
    continuing: bool = False,
    *,
    ends: Sequence[str] = (),
    max_steps: int | None = None,
) -> Env:
    """The environment for a built-in name, a .pomdp path, a Model or a Gymnasium id.

    `ends` adds episode ends to a .pomdp file (see `read_pomdp`), and `max_steps` truncates.
    """
    name = os.fspath(problem) if isinstance(problem, str | os.PathLike) else None
    is_file = name is not None and names_file(name)
    if ends and (continuing or not is_file):
        raise PomdpError("episode ends can be named only for a .pomdp file that is not continuing")
    if continuing and max_steps is not None:
        raise PomdpError("a continuing problem has no episodes for max_steps to truncate")
    if isinstance(problem, Model):
        return ModelEnv(problem, continuing, max_steps)
    if name is None:
        if not isinstance(problem, gymnasium.Env):
            raise PomdpError(
                f"expected a Gymnasium environment or a problem's name, not {problem!r}"
            )
        return problem if max_steps is None else wrappers.TimeLimit(problem, max_steps)
    if is_file or is_built_in(name):
        model = read_pomdp(name, ends) if is_file else built_in(name, continuing)
        return ModelEnv(model, continuing, max_steps)
    if name.startswith("pomdp_learn/") and continuing:
        return gymnasium.make(name, continuing=True)
    try:
        return gymnasium.make(name, max_episode_steps=-1 if continuing else max_steps)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        cause = str(error) if "Did you mean" in str(error) or "-v" in name else ""
        raise PomdpError(f"{unknown('problem', name, BUILT_INS)}. {cause}".strip()) from None
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise PomdpError(f"cannot make {name!r}: {error}") from None


def names_file(name: str) -> bool:
    return not is_built_in(name) and (
        name.lower().endswith((".pomdp", ".pomdpx")) or Path(name).is_file()
    )


def simulator_in(env: Env) -> ModelEnv | None:
    """The model's simulator, unless a wrapper may change what it does."""
    while type(env) in (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker):
        env = env.env  # type: ignore[attr-defined]
    return env if type(env) is ModelEnv else None


def model_beneath(env: Env) -> Model | None:
    """The model under any wrappers that leave its spaces alone."""
    inner = env.unwrapped
    same = (env.action_space, env.observation_space) == (
        inner.action_space,
        inner.observation_space,
    )
    return inner.model if same and isinstance(inner, ModelEnv) else None


def model_of(problem: Problem, continuing: bool = False, ends: Sequence[str] = ()) -> Model:
    simulator = simulator_in(make(problem, continuing, ends=ends))
    if simulator is None:
        raise PomdpError(f"this needs a known model, a built-in or a .pomdp file, not {problem}")
    return simulator.model


def alphabets_of(env: Env) -> tuple[Alphabet, Alphabet]:
    if model := model_beneath(env):
        return model.actions, model.observations
    return (
        alphabet_of(env.action_space, "actions", limits.ACTIONS),
        alphabet_of(env.observation_space, "observations", limits.OBSERVATIONS),
    )


def is_continuing(env: Env) -> bool:
    return isinstance(env.unwrapped, ModelEnv) and env.unwrapped.continuing


def discount_of(env: Env) -> float | None:
    return env.unwrapped.model.discount if isinstance(env.unwrapped, ModelEnv) else None
