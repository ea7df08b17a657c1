"""Other models that the same experience would have allowed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.em import affordable_passes, full_passes, run_em
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.reshaping import split
from pomdp_learn.inference.search import GROWTH
from pomdp_learn.inference.sequences import Sequences

_MEMBERS = 16
_LEAST_TO_ADD = 2
_UPDATES = 60
_SHARPER = 100


class Member(NamedTuple):
    """A model refitted with `weights[block]` on the data. If `richer`, it has more states."""

    model: HiddenModel
    weights: Array
    richer: bool


def ensemble_of(model: HiddenModel, data: Sequences, rng: np.random.Generator) -> list[Member]:
    """Refits to Bayesian-bootstrap resamples (Rubin, "The Bayesian bootstrap").

    The search merges situations that the data cannot tell apart, and resampling one structure
    would never show what that hides. So every other member has its busiest states split in two.
    Nor would it show what smoothing does, so the members have little.
    """
    members, passes = [], affordable_passes(model.counts, data)
    for number in range(_MEMBERS):
        weights = rng.exponential(size=data.block[-1] + 1)
        counts, weighted, richer = model.counts, data.weighted(weights[data.block]), number % 2 == 1
        if richer:
            while counts.states < model.counts.states + _LEAST_TO_ADD:
                busiest = np.argsort(-counts.occupancy, kind="stable")[:GROWTH]
                counts = run_em(split(counts, busiest, rng), weighted, rng, _UPDATES)
        refitted = replace(model, counts=full_passes(counts, weighted, passes).scaled(_SHARPER))
        members.append(Member(refitted, weights, richer))
    return members
