"""From a log that was read to the dataset that is learned from or judged by."""

from typing import Any

from pomdp_learn.core.errors import check_choice
from pomdp_learn.data.experience import Log
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.groups import groups_in
from pomdp_learn.policies.task import Task


def dataset_of(log: Log, complete: bool, **aim: Any) -> tuple[Dataset, tuple[str, ...]]:
    """The dataset, and all that its user should be told of the log. `aim` is for its task."""
    check_choice("complete", complete, (True, False))
    observed = log.columns or log.observations
    task = Task.of(log.actions, observed, offline=True, complete=complete, **aim)
    groups, notes = groups_in(log)
    return Dataset.of(log.steps, log.seen, task, groups), (*log.remarks, *notes)
