"""Merging the labels that act alike, where there are too few steps to keep each apart."""

from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.encoding.sample import Sample, numbered, standardised, totals_by, within
from pomdp_learn.policies.features import Groups

MOST_GROUPS = 64
_LEAST_STEPS = 25  # of a label that is not rare
_BEHAVIOUR_WEIGHT = 3  # of its choices, beside a target


def merged(sample: Sample, feature: Groups, count: int, context: Array) -> Groups:
    """The labels in `count` groups, by Ward's method on their mean targets in each `context`."""
    if feature.size <= count:
        return feature
    labels = feature.bins(sample.table)
    known = labels >= 0
    sizes = np.bincount(labels[known], minlength=feature.size)
    # Rare labels share a group: their means are mostly luck, which grouping would then reward.
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    groups = numbered(np.where((sizes >= _LEAST_STEPS) & (rank < MOST_GROUPS), rank, -1))
    targets = np.c_[sample.targets, _BEHAVIOUR_WEIGHT * standardised(sample.choices)]
    amounts = np.c_[np.ones(len(sample)), within(targets, context)][known]
    rows, width = groups.max() + 1, context.max() + 1
    slots = groups[labels[known]] * width + context[known]
    sums = totals_by(slots, amounts, rows * width).reshape(rows, width, -1)
    while len(sums) > count:
        first, second = _closest(sums)
        sums[first] += sums[second]
        sums = np.delete(sums, second, axis=0)
        groups = numbered(np.where(groups == second, first, groups))
    return replace(feature, groups=groups.astype(np.int32))


def _closest(sums: Array) -> tuple[int, int]:
    """The groups whose merging adds least error: n m / (n + m) |difference of means|^2, summed over
    the contexts. `sums` [group, context, 1 + target] has the count first."""
    n, means = sums[:, :, 0], sums[:, :, 1:] / np.maximum(sums[:, :, :1], 1)
    gaps = np.array([((mean - means) ** 2).sum(axis=2) for mean in means])
    costs = (n[:, None] * n / np.maximum(n[:, None] + n, 1) * gaps).sum(axis=2)
    costs[np.tril_indices(len(costs))] = np.inf
    return divmod(int(costs.argmin()), len(costs))
