"""Digests of what determines a run, which stay the same from one process to the next."""

import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from pomdp_learn.running.environment import Env
from pomdp_learn.running.wrapping import wrappers_of

_SCALARS = type(None), int, float, complex, str, bytes, range, np.generic, Enum, PurePath
_CONSTANTS = (*_SCALARS, tuple, frozenset)
_LIBRARIES = {"gymnasium", "pomdp_learn", *sys.stdlib_module_names} - {"__main__"}


class Fingerprint:
    """Follows data, and the code of an environment's own packages with the constants it names.

    `specs` gathers the Gymnasium registrations that were met, for workers that lack them.
    """

    def __init__(self) -> None:
        self.specs: dict[str, EnvSpec] = {}
        self._packages: set[str] = set()
        self._seen: dict[int, Any] = {}  # holding each object stops its id from being used again

    def of(self, value: Any) -> str:
        digest = hashlib.sha256()
        for part in self._parts(value):
            digest.update(part if isinstance(part, bytes) else ascii(part).encode() + b",")
        return digest.hexdigest()[:16]

    def of_environment(self, env: Env, spec: EnvSpec) -> str:
        classes = [type(layer) for layer in (*wrappers_of(env), env.unwrapped)]
        for kind in classes:
            for ancestor in kind.__mro__[:-1]:
                self._include(ancestor)
        return self.of((spec, classes, repr(env.action_space), repr(env.observation_space)))

    def _include(self, code: Any) -> None:
        if (package := _package_of(code)) not in _LIBRARIES:
            self._packages.add(package)

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, _SCALARS):
            yield value
            if isinstance(value, str) and value in gymnasium.registry:  # made by another's code
                yield self.of(gymnasium.registry[value])
        elif isinstance(value, np.ndarray):
            plain = self.of(value.tolist()) if value.dtype.hasobject else value.tobytes()
            yield from (value.dtype.str, value.shape, plain)
        elif isinstance(value, tuple):
            yield from map(self.of, value)
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.of, value))
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            yield from map(self.of, self._members(value))

    def _members(self, value: Any) -> Iterable[Any]:
        if isinstance(value, list):
            return value
        if isinstance(value, Mapping):
            return value.items()
        if isinstance(value, EnvSpec):
            return self._registration(value)
        if isinstance(value, functools.partial):
            self._include(value.func)
            return value.func, value.args, value.keywords
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, type | FunctionType):
            if _package_of(value) not in self._packages:
                return value.__module__, value.__qualname__
            return _class_members(value) if isinstance(value, type) else _function_members(value)
        if isinstance(value, gymnasium.Space):
            return [repr(value)]
        if dataclasses.is_dataclass(value):
            return type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))
        return type(value), _unwrapped(value) or getattr(value, "__dict__", None)

    def _registration(self, spec: EnvSpec) -> Iterable[Any]:
        creator: Any = spec.entry_point
        if isinstance(creator, str):
            with suppress(ImportError, AttributeError):  # an id may be named and never made
                creator = load_env_creator(creator)
        self._include(creator)
        # A worker cannot import the user's script, so it is sent the creator itself.
        in_script = _package_of(creator) == "__main__"
        self.specs[spec.id] = dataclasses.replace(spec, entry_point=creator) if in_script else spec
        return creator, spec.kwargs, spec.max_episode_steps, spec.additional_wrappers


def _package_of(code: Any) -> str:
    return (getattr(code, "__module__", None) or "__main__").partition(".")[0]


def _unwrapped(member: Any) -> Any:
    """The function behind a method, a property or a decorator, or else None."""
    found = (getattr(member, name, None) for name in ("__func__", "fget", "func", "__wrapped__"))
    return next((function for function in found if isinstance(function, FunctionType)), None)


def _class_members(kind: type) -> Iterable[Any]:
    members = {name: _unwrapped(member) or member for name, member in vars(kind).items()}
    methods = [member for member in members.values() if isinstance(member, FunctionType)]
    for bookkeeping in ("__module__", "__doc__", "__firstlineno__", "__parameters__"):
        members.pop(bookkeeping, None)
    return kind.__bases__, _settled(members, [method.__code__ for method in methods])


def _function_members(function: FunctionType) -> Iterable[Any]:
    code = function.__code__
    names = {name for block in _blocks(code) for name in block.co_names}
    named = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            named[name] = cell.cell_contents
    return code, function.__defaults__, function.__kwdefaults__, _settled(named, [code])


def _settled(named: dict[str, Any], code: list[CodeType]) -> list[tuple[str, Any]]:
    """The code and constants among `named`. Counters and caches change, and determine nothing."""
    assigned = {
        instruction.argval
        for block in (inner for outer in code for inner in _blocks(outer))
        for instruction in dis.get_instructions(block)
        if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
    }
    return [
        (name, named[name])
        for name in sorted(named.keys() - assigned)
        if isinstance(named[name], (*_CONSTANTS, type, FunctionType))
    ]


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _blocks(inner)
