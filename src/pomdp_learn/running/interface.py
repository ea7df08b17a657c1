"""What an environment takes and shows: its actions, its observations and its masks."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Observed
from pomdp_learn.data.masks import allowed_actions, not_empty
from pomdp_learn.running.spaces import actions_of, observed_in, renamed
from pomdp_learn.running.wrapping import wrappers_of


class Named(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Carries a user's names. They hold under any wrapper that keeps the space which they name."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, action_names=action_names, observation_names=observation_names
        )
        gymnasium.Wrapper.__init__(self, env)
        self.named_actions: Alphabet | None = None
        self.named_observed: Observed | None = None
        if action_names is not None:
            self.named_actions = renamed(actions_of(env.action_space), action_names, "action")
        if observation_names is not None:
            observed = observed_in(env.observation_space)
            self.named_observed = renamed(observed, observation_names, "observation")


def named_interface(env: Any, prefer_labels: bool) -> tuple[Alphabet, Observed]:
    """What the spaces hold, under the outermost names that still apply."""
    actions = actions_of(env.action_space)
    observed = observed_in(env.observation_space, prefer_labels)
    for layer in reversed([layer for layer in wrappers_of(env) if isinstance(layer, Named)]):
        if layer.action_space == env.action_space:
            actions = layer.named_actions or actions
        same_kind = type(layer.named_observed) is type(observed)
        if same_kind and _same(layer.observation_space, env.observation_space):
            observed = layer.named_observed or observed
    return actions, observed


def _same(one: Any, other: Any) -> bool:
    return one is other or one == other


def mask_reader(env: Any, actions: Alphabet) -> Callable[[Any], Array | None]:
    """A function from the latest `info` to the actions that are allowed, or None if all are.

    Where there are both `info["action_mask"]` and `env.action_masks()`, both are obeyed.
    """
    owner = next(
        (layer for layer in (*wrappers_of(env), env.unwrapped) if hasattr(layer, "action_masks")),
        None,
    )

    def read(info: Any) -> Array | None:
        given = info.get("action_mask") if info else None
        allowed = None if given is None else allowed_actions(given, actions)
        if owner is not None:
            own = owner.action_masks() if callable(owner.action_masks) else owner.action_masks
            if own is not None:
                also = allowed_actions(own, actions)
                return also if allowed is None else not_empty(also & allowed)
        return allowed

    return read
