"""What can be known of an environment's wrappers without running them."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers

from pomdp_learn.core.limits import UNLIMITED

# These only check calls or count steps, and a simulator does both for itself.
_SKIPPABLE = wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit
# These only watch.
_WATCHING = (
    gymnasium.Wrapper,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
)


def wrappers_of(env: Any) -> Iterator[Any]:
    """From the outermost inwards."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def keeps_meaning(wrapper: Any) -> bool:
    """Whether it is sure to pass on actions, observations, rewards and terminations untouched,
    and to mask no action.

    A subclass is as good as its parent only if it has the very same `step` and `reset`.
    """
    own = [getattr(method, "__func__", None) for method in (wrapper.step, wrapper.reset)]
    known = any(own == [kind.step, kind.reset] for kind in _SKIPPABLE + _WATCHING)
    return known and not hasattr(wrapper, "action_masks") and same_spaces(wrapper, wrapper.env)


def can_be_skipped(wrapper: Any) -> bool:
    return type(wrapper) in _SKIPPABLE


def same_spaces(env: Any, other: Any) -> bool:
    return (env.action_space, env.observation_space) == (
        other.action_space,
        other.observation_space,
    )


def time_limit_of(env: Any) -> int:
    """The shortest of its TimeLimit wrappers, or else UNLIMITED."""
    limited = (layer for layer in wrappers_of(env) if isinstance(layer, wrappers.TimeLimit))
    return min([UNLIMITED, *(int(layer._max_episode_steps) for layer in limited)])
