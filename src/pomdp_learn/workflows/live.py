"""An agent that answers JSON requests, and keeps every one that it has acknowledged."""

import inspect
import json
import os
from collections.abc import Callable
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.data.alphabet import plain
from pomdp_learn.workflows.agent import Agent
from pomdp_learn.workflows.folder import RunFolder

SNAPSHOT, _JOURNAL = "live.npz", "journal.jsonl"
_LEAST_BETWEEN_SNAPSHOTS = 1000


class LiveAgent:
    """A request that changes the agent is on disk, in the journal, before it is answered.

    The folder's snapshot holds the agent after `requests` of them, and the journal those since.
    """

    def __init__(self, agent: Agent, folder: RunFolder, requests: int = 0) -> None:
        self.agent, self._folder, self._requests = agent, folder, requests
        self._snapshot_at = requests
        self._changes: dict[str, Callable[..., None]] = {
            "start": self._start,
            "observe": self._observe,
            "advise": self._advise,
        }

    @classmethod
    def resumed(cls, folder: RunFolder) -> "LiveAgent":
        state, requests = archive.load(folder.path / SNAPSHOT, "live agent")
        live, journal = cls(Agent.from_state(state), folder, requests), folder.path / _JOURNAL
        # What follows the last newline was cut short, and so never acknowledged.
        lines = journal.read_bytes().split(b"\n")[:-1] if journal.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                count, request = json.loads(line)
                if count > live._requests:
                    live._apply(request)
                if count > live._requests:
                    raise ValueError("earlier requests are missing")
            except (ValueError, TypeError, LookupError) as error:
                raise PomdpError(
                    f"{journal}, line {number}: the journal is damaged ({error})"
                ) from None
        return live

    def snapshot(self) -> None:
        archive.save(self._folder.path / SNAPSHOT, "live agent", (self.agent.state, self._requests))
        archive.write_text(self._folder.path / _JOURNAL, "")
        self._snapshot_at = self._requests

    def answer(self, line: str | bytes) -> dict[str, Any]:
        """The reply to one line. A bad line gets an error, and changes nothing."""
        if self._requests - self._snapshot_at > max(_LEAST_BETWEEN_SNAPSHOTS, self._requests // 10):
            self.snapshot()
        before = self._requests
        try:
            request = json.loads(line)
            if not isinstance(request, dict):
                raise PomdpError("a request is one JSON object")
            if request.get("op") == "result":
                run = self.agent.result()
                self._folder.finish(run)
                return {"ok": True, **run.summary()}
            if request.get("op") != "status":
                self._apply(request)
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, PomdpError) else f"not JSON: {error}"
            return {"ok": False, "error": str(cause)}
        if self._requests > before:
            with (self._folder.path / _JOURNAL).open("ab") as journal:
                journal.write(json.dumps([self._requests, request]).encode() + b"\n")
                journal.flush()
                os.fsync(journal.fileno())
        state = self.agent.state
        action = (
            None if state.action is None else plain(state.session.task.actions.value(state.action))
        )
        return {
            "ok": True,
            "action": action,
            "wants_expert": state.wants_expert,
            "steps": self.agent.steps,
        }

    def _apply(self, request: dict[str, Any]) -> None:
        operation, fields = (
            request.get("op"),
            {key: value for key, value in request.items() if key != "op"},
        )
        if not isinstance(operation, str) or operation not in self._changes:
            raise unknown("op", operation, [*self._changes, "status", "result"])
        try:
            inspect.signature(self._changes[operation]).bind(**fields)
        except TypeError as error:
            raise PomdpError(f"{operation}: {error}") from None
        self._changes[operation](**fields)
        self._requests += 1

    def _start(self, observation: Any, restart: bool = False) -> None:
        self.agent.start(observation, restart is True)
        self.agent.act()

    def _observe(
        self, observation: Any, reward: Any, terminated: Any = False, truncated: Any = False
    ) -> None:
        self.agent.observe(observation, reward, terminated, truncated)
        if not (terminated or truncated):
            self.agent.act()

    def _advise(self, action: Any) -> None:
        self.agent.advise(action)
