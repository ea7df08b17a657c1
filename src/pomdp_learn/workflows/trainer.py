"""The loop that spends a run's budget, with its checkpoints and its learning curve."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import storable
from pomdp_learn.core.deadline import NEVER, Deadline
from pomdp_learn.core.errors import (
    PomdpError,
    PomdpWarning,
    StoppedError,
    check_count,
    check_number,
)
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.pacing import OutOfTime, paced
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
from pomdp_learn.workflows.timetable import Timetable
from pomdp_learn.workflows.watching import Callback, Progress, ProgressCallback

_STEPWISE_CHUNK = 2000
_TIMED_CHUNK = 20_000
_LEAST_SECONDS = 0.001
_WATCHING_SECONDS = 0.25
_CHECKPOINT_SECONDS = 1.0
_TRACKING_STEPS = 10_000
_LONG_EPISODE, _ENDLESS_EPISODE = 10_000, 100_000


@storable("job")
@dataclass(frozen=True)
class Job:
    """What a run was asked to do, and enough to find its environment and oracle again.

    In a checkpoint, `seconds` are those that were left.
    """

    steps: int | None
    episodes: int | None
    stop_when_level: bool
    track: bool
    name: str | None
    model: Model | None
    max_steps: int | None
    oracle: Policy | None
    env_arguments: dict[str, Any] | None = None
    seconds: float | None = None

    def validate(self) -> None:
        check_seconds(self.seconds)
        for name in ("steps", "episodes", "max_steps"):
            if (count := getattr(self, name)) is not None:
                check_count(name, count, 1, 2**63 - 1 if name == "max_steps" else math.inf)


def check_seconds(seconds: float | None) -> None:
    if seconds is not None:
        check_number("seconds", seconds, _LEAST_SECONDS)


@dataclass
class Trainer:
    """The bar last `showed` a share, at so many seconds into the run. It is bound for `spent`."""

    job: Job
    session: Session
    connection: Connection
    folder: RunFolder | None
    progress: ProgressCallback | None
    callback: Callback | None
    timetable: Timetable
    spent: float = 0.0
    showed: tuple[float, float] = 0.0, 0.0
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
            run = self._concluded(self._keep_moving)
            if self.folder:
                self.folder.finish(run)
            self._show(1.0)
        except BaseException as error:
            error.run = run or self._salvaged(error)  # type: ignore[attr-defined]
            if not isinstance(error, StoppedError):
                error.add_note("This exception's `run` holds what was learned.")
            raise
        return run

    def _concluded(self, on_tick: Callable[[], None] | None = None) -> Run:
        try:
            with paced(self.timetable.concluding, on_tick):
                found = self.session.conclude()
        except OutOfTime:
            found = self.session.as_tested(
                "the time ran out before a last refit, so the policy is an earlier one"
            )
        return self._result(*found)

    def _salvaged(self, error: BaseException) -> Run:
        """Ctrl-C does not wait for a last refit, and another failure may not allow one."""
        if isinstance(error, Exception):
            with suppress(Exception):
                return self._concluded()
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
        job, connection, timetable = self.job, self.connection, self.timetable
        most_steps, most_episodes = job.steps or UNLIMITED, job.episodes or UNLIMITED
        if job.seconds and not job.steps:
            most_steps = self.session.method.most_timed_steps
        chunk = _TIMED_CHUNK if job.seconds else CHUNK
        chunk = chunk if connection.compiled else _STEPWISE_CHUNK
        while (session := self.session).steps < most_steps and session.episodes < most_episodes:
            is_level = job.stop_when_level and session.learner.levelled_off()
            if is_level or timetable.learning.passed:
                break
            self.spent = max(session.steps / most_steps, session.episodes / most_episodes)
            if not self._goes_on():
                break
            stop_at_end = self._checkpoint_when_due() or session.task.continuing
            before = session.steps
            steps = min(chunk, most_steps - before, session.steps_due)
            episodes = (
                1 if stop_at_end else min(most_episodes - session.episodes, session.episodes_due)
            )
            until = Deadline.after(min(_WATCHING_SECONDS, timetable.learning.left))
            ended = connection.run(session.runner, steps, episodes, until if job.seconds else NEVER)
            if ended and session.task.continuing:
                last = session.runner.pending[-1]
                how = "terminated" if last["terminated"] else "truncated (by a time limit?)"
                last["terminated"], last["truncated"] = False, True
                raise PomdpError(f"the environment {how}, so it is not a continuing problem")
            self._check_episode_length()
            self.spent = max(session.steps / most_steps, session.episodes / most_episodes)
            if session.count(session.steps - before, ended) and not self._refits():
                break
        self.spent = 1.0
        self._checkpoint()

    def _refits(self) -> bool:
        """Learn from a whole batch, unless time is too short. Its steps then stay pending."""
        timetable = self.timetable
        if not timetable.refit_fits:
            return False
        with timetable.timing_refit():
            refitted = self.session.copy() if self.job.seconds else self.session
            try:
                with paced(timetable.learning, self._keep_moving):
                    refitted.refit()
            except OutOfTime:
                return False
            self.session = refitted
            if refitted.curve.point_is_due():
                refitted.curve.mark(self._tracked_value())
        return True

    def _goes_on(self) -> bool:
        """Tell the user how the run stands, and say whether they want more of it."""
        share = max(self.spent, self._share_of_time)
        self._show(share)
        answer = self.callback(Progress.of(share, self.session)) if self.callback else None
        return answer is None or bool(answer)

    def _keep_moving(self) -> None:
        """Steps come in a moment and their refit takes long, so the bar nears them meanwhile."""
        share, when = self.showed
        if self.timetable.deadline.elapsed > when + _WATCHING_SECONDS:
            rate = _WATCHING_SECONDS / (2 * _WATCHING_SECONDS + self.timetable.refit)
            nearer = share if self.job.seconds else share + rate * (self.spent - share)
            self._show(max(nearer, self._share_of_time))

    def _show(self, share: float) -> None:
        if self.progress:
            self.progress(share, self.session)
        self.showed = share, self.timetable.deadline.elapsed

    @property
    def _share_of_time(self) -> float:
        return min(self.timetable.deadline.elapsed / self.timetable.deadline.seconds, 1.0)

    def _check_episode_length(self) -> None:
        """A budget of episodes alone is never spent if they do not end."""
        length = self.session.runner.cursor[TIME]
        if (
            self.job.steps
            or self.job.seconds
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
        job, deadline = self.job, self.timetable.deadline
        if job.seconds:
            job = replace(job, seconds=max(deadline.left, job.seconds / 10, _LEAST_SECONDS))
        content = job, self.session, self.connection.snapshot()
        archive.save(self.folder.checkpoint, "checkpoint", content)
        ended = time.monotonic()
        self.next_checkpoint = ended + max(_CHECKPOINT_SECONDS, 10 * (ended - began))

    def _result(self, conclusion: Conclusion, curve: Curve) -> Run:
        run = Run.of(conclusion, curve, simulator_in(self.connection.env))
        if self.job.track and run.true_value and run.curve:
            run.curve[-1]["value"] = run.true_value.value
        return run
