"""The loop that spends a run's budget, with its checkpoints and its learning curve."""

import math
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import storable
from pomdp_learn.core.errors import PomdpError, PomdpWarning, StoppedError, check_count
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.evaluation.by_model import evaluate_on_problem
from pomdp_learn.learners.base import Conclusion
from pomdp_learn.models.model import Model
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.connection import Connection
from pomdp_learn.running.environment import simulator_in, step_limit_of
from pomdp_learn.running.runner import CHUNK
from pomdp_learn.running.stepping import TIME
from pomdp_learn.workflows.curve import Curve
from pomdp_learn.workflows.folder import RunFolder
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.session import Session
from pomdp_learn.workflows.watching import Callback, Progress, ProgressCallback

_STEPWISE_CHUNK = 2000
_CHECKPOINT_SECONDS = 1.0
_TRACKING_STEPS = 10_000
_LONG_EPISODE, _ENDLESS_EPISODE = 10_000, 100_000


@storable("job")
@dataclass(frozen=True)
class Job:
    """What a run was asked to do, and enough to find its environment and oracle again."""

    steps: int | None
    episodes: int | None
    stop_when_level: bool
    track: bool
    name: str | None
    model: Model | None
    max_steps: int | None
    oracle: Policy | None
    env_arguments: dict[str, Any] | None = None

    def validate(self) -> None:
        for name in ("steps", "episodes", "max_steps"):
            if (count := getattr(self, name)) is not None:
                check_count(name, count, 1, 2**63 - 1 if name == "max_steps" else math.inf)


@dataclass
class Trainer:
    job: Job
    session: Session
    connection: Connection
    folder: RunFolder | None
    progress: ProgressCallback | None
    callback: Callback | None = None
    next_checkpoint: float = 0.0
    warned_of_length: bool = False

    def train(self) -> Run:
        """Spend the budget. Whatever is raised on the way has a `run`, with what was learned."""
        run = None
        try:
            try:
                self._spend_budget()
            except PomdpError as error:
                run = self._salvaged(error)
                raise self._stopped(error, run) from error
            run = self._result(*self.session.conclude())
            if self.folder:
                self.folder.finish(run)
        except BaseException as error:
            error.run = run or self._salvaged(error)  # type: ignore[attr-defined]
            if not isinstance(error, StoppedError):
                error.add_note("This exception's `run` holds what was learned.")
            raise
        return run

    def _salvaged(self, error: BaseException) -> Run:
        """Ctrl-C does not wait for a last refit, and another failure may not allow one."""
        if isinstance(error, Exception):
            with suppress(Exception):
                return self._result(*self.session.conclude())
        note = f"the run was stopped by {type(error).__name__}; the policy is the last refit's"
        return Run.of(*self.session.as_it_stands(note), simulator_in(self.connection.env))

    def _stopped(self, error: PomdpError, run: Run) -> StoppedError:
        where = ""
        if self.folder and self.folder.replacing:  # a failed run must not cost a good one
            self.folder.stage(run)
            where = f" in {self.folder.staging}. The earlier run has not been replaced"
        elif self.folder:
            self.folder.finish(run)
            where = f" in {self.folder.path}"
        return StoppedError(
            f"{error}. The run stopped at step {run.steps:,}, and what it learned is kept{where}"
        )

    def _spend_budget(self) -> None:
        job, session, connection = self.job, self.session, self.connection
        most_steps, most_episodes = job.steps or UNLIMITED, job.episodes or UNLIMITED
        chunk = CHUNK if connection.compiled else _STEPWISE_CHUNK
        while session.steps < most_steps and session.episodes < most_episodes:
            if job.stop_when_level and session.learner.levelled_off():
                break
            if not self._goes_on(max(session.steps / most_steps, session.episodes / most_episodes)):
                break
            stop_at_end = self._checkpoint_when_due() or session.task.continuing
            before = session.steps
            steps = min(chunk, most_steps - before, session.steps_due)
            episodes = (
                1 if stop_at_end else min(most_episodes - session.episodes, session.episodes_due)
            )
            ended = connection.run(session.runner, steps, episodes)
            if ended and session.task.continuing:
                last = session.runner.pending[-1]
                how = "terminated" if last["terminated"] else "truncated (by a time limit?)"
                last["terminated"], last["truncated"] = False, True
                raise PomdpError(f"the environment {how}, so it is not a continuing problem")
            self._check_episode_length()
            if session.count(session.steps - before, ended) and session.curve.point_is_due():
                session.curve.mark(self._tracked_value())
        if self.progress:
            self.progress(1.0, session)
        self._checkpoint()

    def _goes_on(self, share: float) -> bool:
        """Tell the user how the run stands, and say whether they want more of it."""
        if self.progress:
            self.progress(share, self.session)
        answer = self.callback(Progress.of(share, self.session)) if self.callback else None
        return answer is None or bool(answer)

    def _check_episode_length(self) -> None:
        """A budget of episodes alone is never spent if they do not end."""
        length = self.session.runner.cursor[TIME]
        if (
            self.job.steps
            or length < _LONG_EPISODE
            or step_limit_of(self.connection.env) < UNLIMITED
        ):
            return
        message = (
            f"the budget is in episodes, and one has not ended in {length:,} steps: give steps, "
            "or max_steps to truncate episodes"
        )
        if length >= _ENDLESS_EPISODE:
            raise PomdpError(message)
        if not self.warned_of_length:
            self.warned_of_length = True
            warnings.warn(message, PomdpWarning, stacklevel=5)

    def _tracked_value(self) -> float | None:
        simulator, task = simulator_in(self.connection.env), self.session.task
        if not (self.job.track and simulator):
            return None
        policy = self.session.learner.policy()
        return evaluate_on_problem(
            policy,
            simulator,
            continuing=task.continuing,
            discount=task.discount,
            steps=_TRACKING_STEPS,
        ).value

    def _checkpoint_when_due(self) -> bool:
        """Returns whether one awaits the episode's end, from where it can be resumed exactly."""
        if not self.folder or time.monotonic() < self.next_checkpoint:
            return False
        exact = self.connection.can_pause_in_episode or not self.session.runner.in_episode
        can_wait = not self.session.task.continuing and time.monotonic() < self.next_checkpoint + 30
        if exact or not can_wait:
            self._checkpoint()
        return can_wait and not exact

    def _checkpoint(self) -> None:
        if not self.folder:
            return
        began = time.monotonic()
        self.session.runner.trim()
        content = self.job, self.session, self.connection.snapshot()
        archive.save(self.folder.checkpoint, "checkpoint", content)
        ended = time.monotonic()
        self.next_checkpoint = ended + max(_CHECKPOINT_SECONDS, 10 * (ended - began))

    def _result(self, conclusion: Conclusion, curve: Curve) -> Run:
        run = Run.of(conclusion, curve, simulator_in(self.connection.env))
        if self.job.track and run.true_value and run.curve:
            run.curve[-1]["value"] = run.true_value.value
        return run
