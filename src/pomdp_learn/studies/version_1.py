"""How release 0.1.0 named a study's results.

None of this follows the present release, whose learners may have other settings and defaults.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from pomdp_learn.models.model import Model

_RPR = {"regions": 10, "prior": 0.1, "rate": 0.1, "update": "refit", "cap": 30.0, "iterations": 50}
_HOMING = {
    "max_horizon": None,
    "schedule": "practical",
    "homing": None,
    "homing_time": None,
    "repeats": None,
}
_LATENT = {
    "max_states": 520,
    "max_nodes": None,
    "rewards_visible": True,
    "exploration": 1.0,
    "cautious": True,
    "threads": 2,
}
_LEARNERS: dict[str, tuple[str, dict[str, Any]]] = {
    "latent": ("Latent", _LATENT),
    "rpr": ("RPR", _RPR),
    "dual-rpr": ("DualRPR", _RPR | {"rate": None, "u1": 2.0, "goal": None, "meta_reward": None}),
    "homing-search": ("HomingSearch", _HOMING),
    "homing-tree": ("HomingTree", _HOMING),
}


def version_1_key(
    learner: str, settings: Mapping[str, Any], options: Mapping[str, Any], problem: str | Model
) -> str:
    """`settings` are those that the study gives. `problem` is a file's model, or else a name."""
    title, defaults = _LEARNERS.get(learner, (learner, {}))
    fields = ", ".join(f"{name}={value!r}" for name, value in {**defaults, **settings}.items())
    identity = hashlib.sha256(f"({title}({fields}), {sorted(options.items())!r})".encode())
    for part in problem.outcomes if isinstance(problem, Model) else ():
        identity.update(part.tobytes())
    identity.update(repr(problem.discount if isinstance(problem, Model) else problem).encode())
    return identity.hexdigest()[:16]
