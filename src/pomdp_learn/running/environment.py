"""Models as Gymnasium environments, and finding a problem from its name."""

import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from pomdp_learn.core import limits
from pomdp_learn.core.errors import PomdpError, PomdpWarning, check_count, explained, unknown
from pomdp_learn.core.limits import USUAL_STEP_LIMIT
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Observed
from pomdp_learn.formats.pomdp_reader import read_pomdp
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.models.model import Model
from pomdp_learn.problems.catalogue import BUILT_INS, SENSOR_PROBLEMS, built_in, is_built_in
from pomdp_learn.problems.pump import Pump
from pomdp_learn.running.interface import Named, named_interface
from pomdp_learn.running.spaces import actions_of
from pomdp_learn.running.stepping import World, reset_world, step_world
from pomdp_learn.running.wrapping import (
    can_be_skipped,
    keeps_meaning,
    same_spaces,
    time_limit_of,
    wrappers_of,
)

Env = gymnasium.Env[Any, Any]
Problem = str | os.PathLike[str] | Model | Env
_OWN_IDS = "pomdp_learn/"


def step_limit(discount: float | None) -> int:
    """The usual 251 steps, or more where later rewards would still carry weight."""
    if discount is None or not 0.95 < discount < 1:
        return USUAL_STEP_LIMIT
    return max(USUAL_STEP_LIMIT, math.ceil(math.log(1e-4) / math.log(discount)))


class ModelEnv(gymnasium.Env[Any, Any]):
    """A simulator of a model. With `continuing` it never ends or truncates an episode.

    Its compiled random stream is seeded from `np_random`, and again whenever that is replaced.
    """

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
        self._seeded_from: np.random.Generator | None = None
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._follow_np_random()
        self._running = True
        return reset_world(self.world), {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise PomdpError("call reset before step, and again after an episode ends")
        index = self.model.actions.index(action, "action")
        self._follow_np_random()
        observation, reward, terminated, truncated = step_world(self.world, index)
        self._running = not (terminated or truncated)
        return observation, reward, terminated, truncated, {}

    def render(self) -> None:
        """There is nothing to draw."""

    def _follow_np_random(self) -> None:
        if self.np_random is not self._seeded_from:
            self._seeded_from = self.np_random
            self.world.rng[:] = stream(int(self.np_random.integers(2**62)))


def make(
    problem: Problem,
    continuing: bool = False,
    *,
    ends: Sequence[str] = (),
    max_steps: int | None = None,
    action_names: Sequence[str] | None = None,
    observation_names: Sequence[str] | None = None,
    env_arguments: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> Env:
    """A problem as a Gymnasium environment. Close it when you have done with it.

    problem: a built-in name, a model file, a Model, a Gymnasium id, or an environment.
    continuing: take the form that never ends, and lift the time limit of a registered id.
    ends: where a model file's episodes end, as for `read_pomdp`.
    max_steps: truncate episodes at this length, in place of the problem's own limit.
    action_names: a name for each action, in order.
    observation_names: a name for each column, or for each observation of a Discrete space.
    env_arguments: as `arguments`, in a dict. This can also hold one with a name from above.
    arguments: for the constructor of a Gymnasium id, such as `is_slippery=False`.
    """
    env = _made(problem, continuing, ends, max_steps, {**(env_arguments or {}), **arguments})
    if action_names is None and observation_names is None:
        return env
    with ExitStack() as refused:
        if not isinstance(problem, gymnasium.Env):
            refused.callback(env.close)
        if isinstance(env.unwrapped, ModelEnv) and same_spaces(env, env.unwrapped):
            raise PomdpError("a built-in problem or a model has names of its own")
        named = Named(env, action_names, observation_names)
        refused.pop_all()
    return named


def _made(
    problem: Problem,
    continuing: bool,
    ends: Sequence[str],
    max_steps: int | None,
    arguments: dict[str, Any],
) -> Env:
    name = os.fspath(problem) if isinstance(problem, str | os.PathLike) else None
    is_file = name is not None and names_file(name)
    if arguments and (name is None or is_file or is_built_in(name) or name.startswith(_OWN_IDS)):
        raise PomdpError(
            f"this problem takes no argument {next(iter(arguments))!r}: arguments are for the id "
            "of another package's Gymnasium environment"
        )
    if ends and (continuing or not is_file):
        raise PomdpError("episode ends can be named only for a model file that is not continuing")
    if continuing and max_steps is not None:
        raise PomdpError("a continuing problem has no episodes for max_steps to truncate")
    if max_steps is not None:
        check_count("max_steps", max_steps)
        max_steps = min(int(max_steps), limits.UNLIMITED)
    if isinstance(problem, Model):
        return ModelEnv(problem, continuing, max_steps)
    if name is None:
        if not isinstance(problem, gymnasium.Env):
            raise PomdpError(
                f"expected a Gymnasium environment or a problem's name, not {problem!r}"
            )
        return problem if max_steps is None else _limited(problem, max_steps)
    if name in SENSOR_PROBLEMS:
        env: Env = SENSOR_PROBLEMS[name](continuing)
        endless = continuing or max_steps == limits.UNLIMITED
        return env if endless else wrappers.TimeLimit(env, max_steps or USUAL_STEP_LIMIT)
    if is_file or is_built_in(name):
        model = read_pomdp(name, ends) if is_file else built_in(name, continuing)
        return ModelEnv(model, continuing, max_steps)
    if name.startswith(_OWN_IDS) and continuing:
        arguments = {"continuing": True}
    elif continuing or max_steps is not None:
        arguments = arguments | {"max_episode_steps": -1 if continuing else max_steps}
    try:
        return gymnasium.make(name, **arguments)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        cause = str(error) if "Did you mean" in str(error) or "-v" in name else ""
        names = [*BUILT_INS, *SENSOR_PROBLEMS]
        raise PomdpError(f"{unknown('problem', name, names)}. {cause}".strip()) from None
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise PomdpError(f"cannot make {name!r}: {error}") from None
    except Exception as error:  # a constructor may refuse an argument in any way
        if arguments.keys() <= {"max_episode_steps"}:
            raise
        raise PomdpError(f"cannot make {name!r} with these arguments: {explained(error)}") from None


@contextmanager
def opened(problem: Problem, continuing: bool = False, **options: Any) -> Iterator[Env]:
    """As `make`, but the environment is closed afterwards, unless it was the caller's own."""
    env = make(problem, continuing, **options)
    try:
        yield env
    finally:
        if not isinstance(problem, gymnasium.Env):
            env.close()


def _limited(env: Env, max_steps: int) -> Env:
    if (simulator := bare_simulator(env)) and not is_continuing(env):
        return ModelEnv(simulator.model, max_steps=max_steps)
    if (inner := step_limit_of(env)) < max_steps:
        warnings.warn(
            f"the environment already truncates at {inner:,} steps, which max_steps cannot "
            "raise from outside: make it with the longer limit",
            PomdpWarning,
            stacklevel=3,
        )
    return wrappers.TimeLimit(env, max_steps)


def names_file(name: str) -> bool:
    return not is_built_in(name) and (
        name.lower().endswith((".pomdp", ".pomdpx")) or Path(name).is_file()
    )


def simulator_in(env: Env) -> ModelEnv | None:
    """A simulator that is sure to behave as `env` does, time limits included, if there is one."""
    inner = env.unwrapped
    if type(inner) is not ModelEnv or not all(map(keeps_meaning, wrappers_of(env))):
        return None
    limit = step_limit_of(env)
    return inner if limit == inner.world.max_steps else ModelEnv(inner.model, max_steps=limit)


def bare_simulator(env: Env) -> ModelEnv | None:
    """The same, but only if it can be stepped in place of `env`: no wrapper needs the steps."""
    return simulator_in(env) if all(map(can_be_skipped, wrappers_of(env))) else None


def step_limit_of(env: Env) -> int:
    """The length at which episodes are known to be truncated, or else UNLIMITED."""
    inner = env.unwrapped
    own = inner.world.max_steps if isinstance(inner, ModelEnv) else limits.UNLIMITED
    return min(own, time_limit_of(env))


def model_of(
    problem: Problem, continuing: bool = False, ends: Sequence[str] = (), **making: Any
) -> Model:
    """The model that a problem is sure to follow. `making` is for `make`."""
    with opened(problem, continuing, ends=ends, **making) as env:
        if simulator := simulator_in(env):
            return simulator.model
        if isinstance(env.unwrapped, Pump):
            raise PomdpError("this needs a known model, and pump is only a simulator of readings")
        changing = [layer for layer in wrappers_of(env) if not keeps_meaning(layer)]
        if changing and isinstance(env.unwrapped, ModelEnv):
            raise PomdpError(
                f"this needs a known model, and the wrapper {type(changing[0]).__name__} may "
                "change what the one beneath it means"
            )
    raise PomdpError(f"this needs a known model, a built-in or a model file, not {problem}")


def interface_of(env: Env, prefer_labels: bool = False) -> tuple[Alphabet, Observed]:
    """The actions, and the observations as labels or columns (see `observed_in`).

    They have a model's names wherever wrappers keep its spaces.
    """
    inner = env.unwrapped
    if isinstance(inner, ModelEnv) and same_spaces(env, inner):
        return inner.model.actions, inner.model.observations
    actions, observed = named_interface(env, prefer_labels)
    if isinstance(inner, Pump) and actions == actions_of(inner.action_space):
        actions = inner.actions
    return actions, observed


def is_continuing(env: Env) -> bool:
    return isinstance(env.unwrapped, ModelEnv | Pump) and env.unwrapped.continuing


def discount_of(env: Env) -> float | None:
    return env.unwrapped.model.discount if isinstance(env.unwrapped, ModelEnv) else None
