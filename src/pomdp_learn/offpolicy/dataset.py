"""Steps as the evaluator meets them: with their returns, their groups and their folds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.clock import with_clock
from pomdp_learn.data.columns import ObservationTable
from pomdp_learn.data.experience import episode_numbers, episode_starts, goes_on, joined
from pomdp_learn.data.seen import Seen
from pomdp_learn.kernels.jit import kernel
from pomdp_learn.offpolicy.importance import BLOCKS, span_of
from pomdp_learn.policies.playing import allowed_at
from pomdp_learn.policies.task import Task

FOLDS = 0, 1
LEAST_STEPS = 100
LEAST_GROUPS = 5


@dataclass(frozen=True, eq=False)
class Dataset:
    """`steps` index the rows and masks that were `seen`. A probability that was not logged stays
    NaN, so that no estimate can pass for one.

    `group` [step] numbers what was decided independently: episodes, blocks of a stream, or the
    user's own groups. `horizon` is the episodes' time limit, if they have one. In a stream, a
    step's return is summed over a `window`.
    """

    steps: Array
    seen: Seen
    task: Task
    group: Array
    horizon: int | None
    window: int

    @classmethod
    def of(cls, steps: Array, seen: Seen, task: Task, groups: Array | None = None) -> "Dataset":
        """`groups` has a number for each of the first steps, which those decided together share."""
        # A longer window sees later effects, and a shorter one has less noise.
        window = max(round(len(steps) ** 0.5 / 2), 1)
        block = max(2 * window, len(steps) // BLOCKS) if task.continuing else UNLIMITED
        group = np.cumsum(steps["time"] % block == 0)
        if groups is not None and _are_coarser(groups, group, episode_numbers(steps)):
            group[: len(groups)] = -1 - groups
        group = grouped(group)[0]
        situated = steps
        if seen.table is not None:  # rows hardly recur, so they cannot foretell an end
            (situated := joined(steps))["observation"] = 0
        return cls(steps, seen, task, group, with_clock(situated, 1, task.continuing)[1], window)

    @property
    def observed(self) -> Alphabet | ObservationTable:
        return self.task.observations if self.seen.table is None else self.seen.table

    @cached_property
    def allowed(self) -> Array:
        """[step, action], as a player takes it."""
        return allowed_at(self.seen.masks, self.steps["mask"])

    @cached_property
    def groups(self) -> int:
        return int(self.group.max()) + 1

    @cached_property
    def estimated(self) -> bool:
        """Whether the behaviour policy's probabilities have to be estimated."""
        return bool(np.isnan(self.steps["probability"]).any())

    @cached_property
    def is_one_step(self) -> bool:
        return not (self.task.continuing or self.steps["time"].any())

    @property
    def opens(self) -> Array:
        """[step]: whether a simulation may start there. A stream may be joined anywhere."""
        return (self.steps["time"] == 0) | self.task.continuing

    @cached_property
    def goes_on(self) -> Array:
        return goes_on(self.steps)

    @cached_property
    def splits_episodes(self) -> bool:
        return bool(np.diff(self.group)[self.goes_on[:-1]].any())

    @cached_property
    def ends(self) -> Array:
        """[step]: whether the episode terminated there, other than by its time limit."""
        return self.steps["terminated"] & (self.steps["time"] + 1 != self.horizon)

    @cached_property
    def censored(self) -> Array:
        """[step]: whether the record stops there, though the episode went on."""
        time = self.steps["time"]
        return ~self.goes_on & ~self.steps["terminated"] & (time < time.max())

    @cached_property
    def fold(self) -> Array:
        """[step]. Where groups cut across episodes, folds alternate in four long stretches of
        time, so that a learner still has histories."""
        if self.splits_episodes:
            # Groups that each lie within one episode are blocks of it, and already in order.
            are_blocks = len(grouped(self.group, episode_numbers(self.steps))[1]) == self.groups
            when = np.arange(len(self.steps)) if are_blocks else self.steps["time"]
            rank = np.argsort(np.argsort(np.bincount(self.group, when) / np.bincount(self.group)))
            return (rank * 4 // self.groups % 2)[self.group]
        return (np.random.default_rng(self.task.seed).permutation(self.groups) % 2)[self.group]

    @cached_property
    def parts(self) -> list["Dataset"]:
        """[fold]"""
        return [self.only(self.fold == fold) for fold in FOLDS]

    def only(self, wanted: Array) -> "Dataset":
        """The steps that are `wanted` [step]. Each unbroken stretch of them is an episode."""
        index = np.flatnonzero(wanted)
        steps = joined(self.steps[index])
        steps["truncated"] |= self.goes_on[index] & ~np.roll(wanted, -1)[index]
        begins, count = (steps["time"] == 0) | ~np.roll(wanted, 1)[index], np.arange(len(index))
        steps["time"] = count - np.maximum.accumulate(count * begins)
        group = grouped(self.group[index])[0]
        return replace(self, steps=steps, group=group)

    @cached_property
    def weights(self) -> Array:
        """[step]: its part in the value, which is `weights @ rewards`."""
        time = self.steps["time"]
        if self.task.continuing:
            return np.full(len(time), 1 / len(time))
        by_time = self.task.discount ** np.arange(time.max() + 1.0) / self._recorded[:-1]
        return by_time[time] / len(episode_starts(self.steps))

    @cached_property
    def returns(self) -> Array:
        """[step]: the discounted reward from there on. In a stream it is the reward above the
        average, over the `window`."""
        steps = self.steps
        if self.task.continuing:
            totals = np.r_[0, np.cumsum(steps["reward"] - steps["reward"].mean())]
            last = np.r_[episode_starts(steps)[1:], len(steps)][episode_numbers(steps)]
            return totals[np.minimum(np.arange(len(steps)) + self.window, last)] - totals[:-1]
        stays = (self._recorded[1:] / self._recorded[:-1])[steps["time"]]
        return self.summed_onward(steps["reward"], self.task.discount / stays)

    def summed_onward(self, amounts: Array, decay: Array | float) -> Array:
        """[step]: its amount, plus `decay` times the sum from its episode's next step."""
        totals = amounts.astype(float)
        _sum_onward(totals, decay * self.goes_on)
        return totals

    @cached_property
    def _recorded(self) -> Array:
        """[time]: the chance that an episode's record lasts so long (Kaplan and Meier)."""
        lost, kept = (np.bincount(self.steps["time"], at) for at in (self.censored, self.goes_on))
        return np.cumprod(np.r_[1, np.where(kept > 0, kept / (kept + lost + 1e-300), 1)])

    @cached_property
    def span(self) -> float:
        return span_of(self.steps["reward"])

    @cached_property
    def too_thin(self) -> str | None:
        """Why nothing can be said of any policy, if that is so."""
        rewards = self.steps["reward"]
        if len(rewards) < LEAST_STEPS:
            return f"there are only {len(rewards)} steps"
        if self.groups < LEAST_GROUPS and self.task.offline:
            if self.groups == len(episode_starts(self.steps)) and not self.task.continuing:
                return f"there are only {self.groups} episodes; is the log continuing?"
            return f"there are only {self.groups} groups"
        says_length = not self.task.continuing and rewards[0] and (self.horizon or self.ends.any())
        if np.ptp(rewards) == 0 and not says_length:
            return "every reward so far has been the same"
        return None


def _are_coarser(groups: Array, usual: Array, episodes: Array) -> bool:
    """Whether they join episodes, or are fewer than the `usual` ones. All three are [step]."""
    count, last = len(grouped(groups)[1]), len(groups) - 1
    return len(grouped(groups, episodes[: last + 1])[1]) > count or count < usual[last]


@kernel
def _sum_onward(totals: Array, decay: Array) -> None:
    for i in range(len(totals) - 2, -1, -1):
        totals[i] += decay[i] * totals[i + 1]
