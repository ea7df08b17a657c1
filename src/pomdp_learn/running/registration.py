"""The built-in problems as Gymnasium ids. Nothing heavy is imported until one is made."""

import warnings
from typing import Any

import gymnasium
from gymnasium.envs.registration import WrapperSpec

from pomdp_learn.core.errors import PomdpWarning
from pomdp_learn.core.limits import UNLIMITED, USUAL_STEP_LIMIT

_PROBLEMS = {
    "Shuttle": "shuttle",
    "Tiger": "tiger",
    "Cheese": "cheese",
    "Grid4x3": "grid4x3",
    "LoadUnload": "load-unload",
    "HeavenHell": "heaven-hell",
    "TMaze": "t-maze",
    "Maintenance": "maintenance",
    "Pump": "pump",
}


class _RegisteredLimit(int):
    """Tells the registration's step limit from an equal one that the caller asked for."""


def register_built_ins() -> None:
    """The step limit is the registration's, so that `max_episode_steps` can raise or lift it."""
    for title, name in _PROBLEMS.items():
        gymnasium.register(
            f"pomdp_learn/{title}-v0",
            f"{__name__}:built_in_env",
            max_episode_steps=_RegisteredLimit(USUAL_STEP_LIMIT),
            additional_wrappers=(WrapperSpec("RespectArguments", f"{__name__}:as_asked", {}),),
            kwargs={"problem": name},
            disable_env_checker=name == "pump",  # which takes a missing reading for a fault
        )


def built_in_env(
    problem: str,
    continuing: bool = False,
    max_steps: int | None = None,
    render_mode: str | None = None,
) -> gymnasium.Env[Any, Any]:
    """The entry point. It has no step limit of its own unless `max_steps` gives one."""
    from pomdp_learn.running.environment import make

    if render_mode is not None:
        message = f"{problem} draws nothing, so render_mode={render_mode!r} is ignored"
        warnings.warn(message, PomdpWarning, stacklevel=3)
    unlimited = max_steps is None and not continuing
    return make(problem, continuing, max_steps=UNLIMITED if unlimited else max_steps)


def as_asked(env: Any) -> gymnasium.Env[Any, Any]:
    """Take off the registration's limit where `continuing` or `max_steps` has said otherwise."""
    asked = env.unwrapped.spec.kwargs
    overruled = asked.get("continuing") or asked.get("max_steps") is not None
    registered = isinstance(getattr(env, "_max_episode_steps", None), _RegisteredLimit)
    return env.env if overruled and registered else env
