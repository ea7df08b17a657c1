"""A run's first steps, kept so that a replay can show whether its environment has changed.

A fingerprint of the code cannot see data files, or settings that are read while it runs.
"""

import hashlib
from typing import Any

import gymnasium
import numpy as np

from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.rows import layout_of
from pomdp_learn.running.environment import Env, interface_of
from pomdp_learn.running.interface import mask_reader

_TRACED_STEPS = 2000
_RESET = -1


class Tracer(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Notes the first calls, as action indices or _RESET, and a digest of the replies."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._actions, self._observations = interface_of(env, prefer_labels=True)
        self._allowed = mask_reader(env, self._actions)
        self._calls: list[int] = []
        self._replies = hashlib.sha256()

    def reset(self, **options: Any) -> Any:
        reply = self.env.reset(**options)
        self._note(_RESET, *reply)
        return reply

    def step(self, action: Any) -> Any:
        seen, reward, terminated, truncated, info = reply = self.env.step(action)
        self._note(self._actions.find(action), seen, info, reward, terminated, truncated)
        return reply

    def trace(self) -> dict[str, Any]:
        return {"calls": self._calls, "replies": self._replies.hexdigest()}

    def replay(self, calls: list[int], seed: int) -> str:
        """The digest of the replies to these calls, on a tracer that has had no others."""
        for count, call in enumerate(calls):
            if call == _RESET:
                self.reset(seed=None if count else seed)
                continue
            ended = any(self.step(self._actions.value(call))[2:4])
            if ended and calls[count + 1 : count + 2] != [_RESET]:
                break
        return self._replies.hexdigest()

    def _note(self, call: int, seen: Any, info: Any, *numbers: Any) -> None:
        if len(self._calls) < _TRACED_STEPS:
            self._calls.append(call)
            known = self._observations
            shown = known.find(seen) if isinstance(known, Alphabet) else layout_of(seen)
            reply = shown, *(np.asarray(n, float).tolist() for n in numbers)
            self._replies.update(repr(reply).encode())
            if not any(numbers[1:]) and (allowed := self._allowed(info)) is not None:
                self._replies.update(allowed.tobytes())
