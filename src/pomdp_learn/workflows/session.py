"""A learner and a runner, kept in step. Simulated runs and live agents both go through this."""

import copy
import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from threadpoolctl import ThreadpoolController

from pomdp_learn.core.archive import storable
from pomdp_learn.core.errors import LimitError, PomdpError, PomdpWarning, check_count
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import check_range, require
from pomdp_learn.data.experience import Log
from pomdp_learn.data.validation import check_alphabet, check_same_labels
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.learners.base import Batch, Conclusion, Learner, Method, Task
from pomdp_learn.offpolicy.groups import groups_in
from pomdp_learn.running.growing import GrowingSeen
from pomdp_learn.running.runner import Behaviour, Runner
from pomdp_learn.workflows.curve import Curve


def one_blas_thread() -> Any:
    """The matrices here are small: more threads only spin, and change results' last digits."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def starting_log(log: Any, task: Task) -> Log | None:
    """A log to start from, in the task's numbering. What its reader noted is warned of."""
    if log is None:
        return None
    read = read_log(log, continuing=task.continuing, like=task)
    for note in read.remarks:
        warnings.warn(note, PomdpWarning, stacklevel=3)
    if task.columns is None:
        return read.relabelled(task.actions, task.observations)
    return read.with_actions(task.actions).in_columns(task.columns)


@storable("session")
@dataclass(eq=False)
class Session:
    """`curve` counts the batches that the learner has had; the runner holds the one under way."""

    method: Method
    learner: Learner
    runner: Runner
    curve: Curve
    steps_due: int = 0
    episodes_due: int = 0
    episodes: int = 0

    @classmethod
    def of(
        cls, method: Method, task: Task, query_budget: int | None = None, log: Log | None = None
    ) -> "Session":
        method.check(task.continuing, oracle=task.query_cost is not None, log=log is not None)
        if query_budget is not None:
            check_count("query_budget", query_budget, 0)
            if task.query_cost is None:
                raise PomdpError("a query budget needs an oracle")
        method.check_observed(task.observed)
        learner = method.learner(task)
        queries = UNLIMITED if query_budget is None else query_budget
        met = (
            GrowingSeen.of(log.seen) if log else GrowingSeen.empty(len(task.actions), task.columns)
        )
        runner = Runner.of(Behaviour(task.random_policy()), task.seed, queries, met)
        session = cls(method, learner, runner, Curve(task.discount, task.continuing))
        session._begin(learner.first_batch())
        if log is not None:
            groups, notes = groups_in(log)
            for note in notes:
                warnings.warn(note, PomdpWarning, stacklevel=3)
            session._begin(learner.take_log(log.steps, met.seen(), groups))
        return session

    def validate(self) -> None:
        task = self.task
        self.method.check(task.continuing, oracle=task.query_cost is not None)
        check_alphabet("actions", task.actions)
        check_alphabet("observations", task.observations)
        check_same_labels(self.runner.behaviour.policy, task)
        self.method.check_observed(task.observed)
        kinds = [
            [(column.name, column.labels is None) for column in columns or ()]
            for columns in (task.columns, self.runner.met.columns)
        ]
        require(kinds[0] == kinds[1] and not task.encoder, "its rows have other columns")
        self.learner.check_seen(self.runner.met.seen())
        check_range("the budget", task.steps or 0, low=0)
        check_range("episodes", self.episodes, 0, UNLIMITED)
        check_range("what is due", [self.steps_due, self.episodes_due], -UNLIMITED, UNLIMITED)
        # An agent saved after an interrupted refit has nothing due, and refits at its next step.
        self.steps_due, self.episodes_due = max(self.steps_due, 1), max(self.episodes_due, 1)

    @property
    def task(self) -> Task:
        return self.learner.task

    @property
    def steps(self) -> int:
        return self.curve.steps + len(self.runner.pending)

    @property
    def queries(self) -> int:
        return self.curve.queries + int(self.runner.pending["asked"].sum())

    def completes_batch(self, steps: int, episodes: int) -> bool:
        return steps >= self.steps_due or episodes >= self.episodes_due

    def count(self, steps: int, episodes: int) -> bool:
        """Note steps that the runner has taken, and say whether they complete the batch."""
        complete = self.completes_batch(steps, episodes)
        self.steps_due -= steps
        self.episodes_due -= episodes
        self.episodes += episodes
        return complete

    def refit(self) -> None:
        """Learn from the batch, and begin the next."""
        batch = self.runner.take()
        self.curve.add(batch)
        with one_blas_thread():
            self._begin(self.learner.update(batch, self.runner.met.seen()))

    def copy(self) -> "Session":
        """One to refit in place of this. The two share the rows met, which only ever grow."""
        curve = replace(self.curve, points=list(map(dict, self.curve.points)))
        return replace(self, learner=self.learner.copy(), runner=self.runner.copy(), curve=curve)

    def savepoint(self) -> Callable[[], None]:
        """A function that undoes the next step or change of episode, but not a refit."""
        undo_step, counts = (
            self.runner.savepoint(),
            (self.steps_due, self.episodes_due, self.episodes),
        )

        def undo() -> None:
            self.steps_due, self.episodes_due, self.episodes = counts
            undo_step()

        return undo

    def conclude(self) -> tuple[Conclusion, Curve]:
        """The result from all experience so far. The session can go on as if never asked."""
        learner, curve = self.learner.copy(), copy.deepcopy(self.curve)
        pending = self.runner.pending
        curve.add(pending)
        try:
            with one_blas_thread():
                return learner.conclude(pending, self.runner.met.seen()), curve
        except LimitError as error:
            return self.as_it_stands(str(error))

    def as_it_stands(self, note: str) -> tuple[Conclusion, Curve]:
        """Like `conclude`, but at once: the policy of the last refit, with `note` as a warning."""
        curve = copy.deepcopy(self.curve)
        curve.add(self.runner.pending)
        return Conclusion(self.learner.policy(), warnings=(note,)), curve

    def as_tested(self, note: str) -> tuple[Conclusion, Curve]:
        """Like `as_it_stands`, but for a policy whose value has been measured, if there is one."""
        found = self.learner.as_tested(self.runner.pending, self.runner.met.seen())
        return replace(found, warnings=(note,)), self.as_it_stands(note)[1]

    def _begin(self, batch: Batch) -> None:
        self.steps_due, self.episodes_due = int(batch.steps), int(batch.episodes)
        if batch.behaviour is not None:
            self.runner.adopt(batch.behaviour)
