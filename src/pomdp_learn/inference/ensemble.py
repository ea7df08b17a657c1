"""Other models that the same experience would have allowed."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.sequences import Sequences

_MEMBERS = 16


class Member(NamedTuple):
    """A model refitted with `weights[block]` on the data. If `richer`, it has more states."""

    model: HiddenModel
    weights: Array
    richer: bool


def ensemble_of(
    model: HiddenModel, data: Sequences, steps: Array, rng: np.random.Generator
) -> list[Member]:
    """Refits to Bayesian-bootstrap resamples (Rubin, "The Bayesian bootstrap").

    The search merges situations that the data cannot tell apart, and resampling one structure
    would never show what that hides. So every other member has its busiest states split in two.
    Nor would it show what smoothing does, so the members have little.
    """
    members = []
    for number in range(_MEMBERS):
        weights = rng.exponential(size=data.block[-1] + 1)
        member = model.resampled(data.weighted(weights[data.block]), number % 2 == 1, rng)
        richer = member.size > model.size
        members.append(Member(member.with_masks(steps) if richer else member, weights, richer))
    return members
