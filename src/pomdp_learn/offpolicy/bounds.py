"""The values that a log's rewards make possible."""

import numpy as np

from pomdp_learn.core.estimate import Estimate
from pomdp_learn.offpolicy.dataset import Dataset


def within_reach(estimate: Estimate, data: Dataset) -> Estimate:
    """The estimate, less any part that the rewards seen cannot add up to, as a rate below 0."""
    least, most = _possible(data)
    low, value, high = np.clip(
        [estimate.interval[0], estimate.value, estimate.interval[1]], least, most
    ).tolist()
    return Estimate(value, (low, high), estimate.method) if low < high else estimate


def _possible(data: Dataset) -> tuple[float, float]:
    rewards, discount = data.steps["reward"], data.task.discount
    if data.task.continuing or data.is_one_step:
        return rewards.min(), rewards.max()
    longest = 1 / (1 - min(discount, 1 - 1e-12))
    if data.horizon:
        longest = (discount ** np.arange(data.horizon)).sum()
    shortest = longest if data.horizon and not data.ends.any() else 1
    totals = np.outer([rewards.min(), rewards.max()], [shortest, longest])
    # What only an end has paid comes at most once.
    going, ending = (rewards[data.steps["terminated"] == ends] for ends in (False, True))
    least = going.min(initial=0) * longest + ending.min(initial=0)
    most = going.max(initial=0) * longest + ending.max(initial=0)
    return max(totals.min(), least), min(totals.max(), most)
