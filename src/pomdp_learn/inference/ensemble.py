"""Other models that the same experience would have allowed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.pacing import at_most
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.models.dynamics import Availability

_MEMBERS, _LEAST_MEMBERS = 16, 8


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
    masks = model.availability
    beliefs = model.beliefs(steps) if masks and masks.drawn.shape[1] > 1 else None

    def member(number: int) -> Member:
        weights = rng.exponential(size=data.block[-1] + 1)
        refit = model.resampled(data.weighted(weights[data.block]), number % 2 == 1, rng)
        richer = refit.size > model.size
        if masks and (richer or beliefs is not None):  # masks that vary are a sample too
            own = refit.beliefs(steps) if richer else beliefs
            drawn = Availability.of(
                own, steps["mask"], masks.masks, data.by_step(weights[data.block])
            )
            refit = replace(refit, availability=drawn)
        return Member(refit, weights, richer)

    members = list(map(member, range(_LEAST_MEMBERS)))
    with at_most(1 / 4):
        for number in range(_LEAST_MEMBERS, _MEMBERS):
            members.append(member(number))
    return members
