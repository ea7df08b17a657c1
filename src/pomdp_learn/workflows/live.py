"""An agent that answers JSON requests, and keeps every one that it has acknowledged."""

import inspect
import json
import warnings
from collections.abc import Callable
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.errors import PomdpError, PomdpWarning, explained, unknown
from pomdp_learn.data.alphabet import plain
from pomdp_learn.workflows.agent import Agent
from pomdp_learn.workflows.folder import SNAPSHOT, RunFolder
from pomdp_learn.workflows.journal import Journal

_LEAST_BETWEEN_SNAPSHOTS = 1000


class LiveAgent:
    """A request that changes the agent is on disk, in the journal, before it is answered.

    The folder's snapshot holds the agent after `requests` of them, and the journal those since.
    """

    def __init__(self, agent: Agent, folder: RunFolder, requests: int = 0) -> None:
        self.agent, self._folder, self._requests = agent, folder, requests
        self._journal = Journal(folder.path / "journal.jsonl")
        self._snapshot_tried_at = requests
        self._changes: dict[str, Callable[..., None]] = {
            "start": self._start,
            "observe": self._observe,
            "advise": self._advise,
        }

    @classmethod
    def resumed(cls, folder: RunFolder) -> "LiveAgent":
        state, requests = archive.load(folder.path / SNAPSHOT, "live agent")
        live = cls(Agent.from_state(state), folder, requests)
        learned, guessed = state.session.curve.steps, 0
        for number, line in enumerate(live._journal.lines(), 1):
            try:
                live._replay(*(entry := json.loads(line)))
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise PomdpError(
                    f"{live._journal.path}, line {number}: the journal is damaged ({error})"
                ) from None
            guessed += len(entry) == 2 and live.agent.state.session.curve.steps > learned
        if guessed:
            warnings.warn(
                f"release 0.1.0 did not journal its actions. The last {guessed:,} follow a refit, "
                "so they may differ from those that were really taken",
                PomdpWarning,
                stacklevel=2,
            )
        return live

    def snapshot(self) -> None:
        """Save the agent, and only then empty the journal."""
        self.agent.state.session.runner.trim()
        archive.remove_partials(self._folder.path / SNAPSHOT)
        archive.save(self._folder.path / SNAPSHOT, "live agent", (self.agent.state, self._requests))
        self._journal.clear()

    def try_snapshot(self) -> None:
        """A snapshot only shortens a restart, so the agent can serve without one."""
        self._snapshot_tried_at = self._requests
        try:
            self.snapshot()
        except (OSError, MemoryError) as error:
            warnings.warn(
                f"no snapshot was saved ({explained(error)}). The journal keeps every step, but "
                "a restart will take longer",
                PomdpWarning,
                stacklevel=2,
            )

    def answer(self, line: str | bytes) -> dict[str, Any]:
        """The reply to one line. A request that fails, for whatever reason, changes nothing."""
        since = self._requests - self._snapshot_tried_at
        if since > max(_LEAST_BETWEEN_SNAPSHOTS, self._requests // 10):
            self.try_snapshot()
        try:
            request = _parsed(line)
            if request.get("op") == "result":
                return self._result()
            if request.get("op") != "status":
                with self.agent.all_or_nothing():
                    self._apply(request)
                    self._journal.append([self._requests + 1, request, self.agent.decision()])
                self._requests += 1
        except Exception as error:  # the caller is told, and the agent goes on serving
            return {"ok": False, "error": explained(error)}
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

    def _result(self) -> dict[str, Any]:
        run = self.agent.result()
        reply = {"ok": True, **run.summary()}
        json.dumps(reply, allow_nan=False)  # a reply that cannot be sent must fail here
        self._folder.finish(run)
        return reply

    def _replay(self, count: int, request: dict[str, Any], decision: Any = None) -> None:
        """Redo a request. Release 0.1.0 did not note the decision that followed it."""
        if count <= self._requests:
            return
        if count > self._requests + 1:
            raise ValueError("earlier requests are missing")
        self._apply(request)
        if decision is not None:
            self.agent.restore_decision(**decision)
        self._requests = count

    def _apply(self, request: dict[str, Any]) -> None:
        fields = dict(request)
        operation = fields.pop("op", None)
        if not isinstance(operation, str) or operation not in self._changes:
            raise unknown("op", operation, [*self._changes, "status", "result"])
        try:
            inspect.signature(self._changes[operation]).bind(**fields)
        except TypeError as error:
            raise PomdpError(f"{operation}: {error}") from None
        self._changes[operation](**fields)

    def _start(self, observation: Any, restart: bool = False, allowed: Any = None) -> None:
        self.agent.start(observation, restart is True, allowed)
        self.agent.act()

    def _observe(
        self,
        observation: Any,
        reward: Any,
        terminated: Any = False,
        truncated: Any = False,
        allowed: Any = None,
    ) -> None:
        self.agent.observe(observation, reward, terminated, truncated, allowed)
        if not (terminated or truncated):
            self.agent.act()

    def _advise(self, action: Any) -> None:
        self.agent.advise(action)


def _parsed(line: str | bytes) -> dict[str, Any]:
    try:
        request = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise PomdpError(f"not JSON: {error}") from None
    if not isinstance(request, dict):
        raise PomdpError("a request is one JSON object")
    return request
