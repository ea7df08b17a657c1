"""Trials: stretches in which a plan runs just as it would be handed over.

A planner seeks out its model's errors, and a model may miss structure. Resampling shows neither,
but what a plan earns when it runs shows both.
"""

import operator
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import ERRORS_IN_MARGIN, Estimate
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.experience import (
    cut_into_episodes,
    episode_numbers,
    episode_starts,
    episodes_ended,
)
from pomdp_learn.offpolicy.dataset import LEAST_STEPS
from pomdp_learn.offpolicy.importance import UNSEEN_EVENTS, measured, span_of
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task

_BEST_OF_MANY = 2  # margins: the best of many trials has had some luck


@storable("trial")
class Trial(NamedTuple):
    """`policy` ran for `length` steps, from step `first`."""

    policy: Policy
    first: int
    length: int

    def own(self, steps: Array, task: Task) -> Array:
        return own_steps(steps[self.first : self.first + self.length], task)

    def earned(self, steps: Array, task: Task) -> Estimate | None:
        """In a stream, a trial may fall within one spell of good luck, which it cannot show itself.

        So its error is at least the usual spread among all the stretches of its length.
        """
        ran = self.own(steps, task)
        found = earned(ran, task, steps)
        if not (found and task.continuing):
            return found
        means = steps["reward"][len(steps) % len(ran) :].reshape(-1, len(ran)).mean(axis=1)
        # Neighbours are compared, as the policy improves along the way. For normal noise their
        # median distance is about one standard deviation.
        spread = np.median(np.abs(np.diff(means))) if len(means) > 1 else 0
        margin = max(found.margin, ERRORS_IN_MARGIN * float(spread))
        return Estimate.within(found.value, margin, found.method)

    def assured(self, steps: Array, task: Task) -> float:
        """What it is worth at least, even if it was picked for having earned most."""
        found = self.earned(steps, task)
        return found.value - _BEST_OF_MANY * found.margin if found else -np.inf


def few_episodes(steps: Array, task: Task) -> int:
    """The steps in which two whole episodes can be expected, or 0 in a stream."""
    return 0 if task.continuing else int(3 * len(steps) / len(episode_starts(steps)))


def own_steps(batch: Array, task: Task) -> Array:
    """A batch's steps, less those of an episode that another behaviour began."""
    return cut_into_episodes(batch) if task.continuing else batch[episode_numbers(batch) >= 0]


def earned(ran: Array, task: Task, everything: Array) -> Estimate | None:
    """The value measured on the steps that `ran`, or None if they are too few to have an interval.

    It allows for rewards that they happened not to meet, as large as any in `everything`, and
    for ends as early.
    """
    if len(ran) < LEAST_STEPS // 2 or not (task.continuing or episodes_ended(ran) > 1):
        return None
    found = measured(ran, task, "measured", span_of(everything["reward"]))
    ends = (part["time"][part["terminated"]].min(initial=UNLIMITED) for part in (everything, ran))
    if operator.lt(*ends) and found.value > 0:  # an early end would forfeit the whole return
        return found.reaching_down(found.value * UNSEEN_EVENTS / (2 + episodes_ended(ran)))
    return found


def at_random(steps: Array, task: Task) -> Array:
    """The episodes, or the stream's steps, in which all actions were equally likely.

    Only long stretches count. An explorer acts so while all is new to it, which is more often true
    of a whole episode if that ends soon.
    """
    choices = len(task.actions) if task.masks is None else task.masks.sum(axis=1)[steps["mask"]]
    even = np.isclose(steps["probability"], 1 / choices) & steps["explored"]
    stretch = np.cumsum(~even)
    even &= np.bincount(stretch, even)[stretch] >= LEAST_STEPS
    if not task.continuing:
        episode = episode_numbers(steps)
        even = (np.bincount(episode, ~even) == 0)[episode]
    return cut_into_episodes(steps[even])
