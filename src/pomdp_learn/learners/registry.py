"""The learners by name. One may learn by acting, as a `Method`, or from a log, as a `Family`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.learners.base import Method
from pomdp_learn.learners.family import Family
from pomdp_learn.learners.homing.settings import HomingSearch, HomingTree
from pomdp_learn.learners.latent.settings import Latent
from pomdp_learn.learners.rpr.settings import RPR, DualRPR

METHODS: dict[str, Any] = {
    method.name: method for method in (Latent, DualRPR, RPR, HomingSearch, HomingTree)
}


def method_named(name: str, settings: Mapping[str, Any]) -> Any:
    if not isinstance(name, str) or name not in METHODS:
        raise unknown("learner", name, METHODS)
    known = [field.name for field in dataclasses.fields(METHODS[name])]
    for key in settings:
        if key not in known:
            raise unknown(f"{name} setting", key, known)
    return METHODS[name](**settings)


def as_method(learner: Method | str | None) -> Method:
    if not isinstance(found := _settings(learner), Method):
        raise PomdpError(f"{found.name} learns only from a log: use fit")
    return found


def as_family(learner: Method | Family | str | None, continuing: bool) -> Family:
    if isinstance(found := _settings(learner), Method):
        found.check(continuing, log=True)
    if not isinstance(found, Family):
        raise PomdpError(f"{found.name} learns only by acting: use learn")
    return found


def _settings(learner: Method | Family | str | None) -> Method | Family:
    if learner is None or isinstance(learner, str):
        return method_named(learner or Latent.name, {})
    if not isinstance(learner, Method | Family):
        raise PomdpError(f"expected a learner such as Latent() or its name, not {learner!r}")
    return learner


def settings_of(method: Any) -> dict[str, Any]:
    """A learner's name and settings, for people."""
    fields = dataclasses.fields(method)
    return {"learner": method.name, **{field.name: getattr(method, field.name) for field in fields}}
