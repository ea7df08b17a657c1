"""The excursion effect: how fast the value rises as decisions are handed over to a policy.

See Boruvka, Almirall, Witkiewitz and Murphy, "Assessing time-varying causal effect moderation in
mobile health". With b the probability of the logged action a, G the return that followed, and Q a
prediction of G for each action, a step scores

    sum_a' pi(a') Q(a')  +  pi(a) / b (G - Q(a))  -  G

Its mean is right if b is, whatever Q is, and the other way round too if the log is complete.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.importance import by_groups, unseen_error


class Nuisances(NamedTuple):
    """What the score needs at each step, from models that did not see that step.

    returns: [step, action], the return that the behaviour policy would earn after each action.
    behaviour: [step], the probability of the logged action.
    supported: [step, action], false where the log has nothing like that action there.
    """

    returns: Array
    behaviour: Array
    supported: Array


@dataclass(frozen=True, eq=False)
class Score:
    """An estimate that is the sum of independent `totals` [group], each with its `share` of the
    data. `slack` is a further standard error, for what their spread cannot show."""

    totals: Array
    share: Array
    slack: float = 0.0

    @classmethod
    def of(cls, data: Dataset, amounts: Array, slack: float = 0.0) -> "Score":
        """The weighted total of `amounts` [step]."""
        share = np.bincount(
            data.group, data.weights if data.splits_episodes else data.steps["time"] == 0
        )
        return cls(np.bincount(data.group, data.weights * amounts), share / share.sum(), slack)

    @cached_property
    def value(self) -> float:
        return float(self.totals.sum())

    @property
    def spread(self) -> float:
        """The standard error by the groups alone."""
        return self._by_groups[0]

    @property
    def error(self) -> float:
        return float(np.hypot(self.spread, self.slack))

    @property
    def z(self) -> float:
        """The normal score with the same tail as Student's t has here."""
        t = self.value / (self.error + 1e-300)
        return float(np.copysign(ndtri(stdtr(self._by_groups[1] - 1, -abs(t)) + 1e-300), t))

    def estimate(self, method: str) -> Estimate:
        return Estimate.around(self.value, self.error, self._by_groups[1], method)

    def shifted(self, amount: float) -> "Score":
        return replace(self, totals=self.totals + amount * self.share)

    def __add__(self, other: "Score") -> "Score":
        return Score(
            self.totals + other.totals, self.share, float(np.hypot(self.slack, other.slack))
        )

    def __sub__(self, other: "Score") -> "Score":
        return self + replace(other, totals=-other.totals)

    @cached_property
    def _by_groups(self) -> tuple[float, int]:
        return by_groups(self.totals - self.share * self.value, self.share)


class Excursion(NamedTuple):
    """A policy's `scores` [step], its `ratios` [step] pi(a) / b, and the probability [step] that
    it gives to actions that are `unsupported`. The scores leave those choices to the log.
    `errors` [step] are the returns less their predictions."""

    scores: Array
    ratios: Array
    unsupported: Array
    errors: Array

    @classmethod
    def of(cls, data: Dataset, probabilities: Array, nuisances: Nuisances) -> "Excursion":
        """For a policy that acts by `probabilities` [step, action]."""
        taken, returns = (np.arange(len(data.steps)), data.steps["action"]), data.returns
        kept = probabilities * nuisances.supported
        ratios, total = kept[taken] / nuisances.behaviour, kept.sum(axis=1)
        expected = np.einsum("sa,sa->s", kept, nuisances.returns)
        errors = returns - nuisances.returns[taken]
        return cls(expected + ratios * errors - total * returns, ratios, 1 - total, errors)

    def where(self, own: Array, other: "Excursion") -> "Excursion":
        """This at the steps that are its `own`, and the other elsewhere."""
        return Excursion(*(np.where(own, *pair) for pair in zip(self, other, strict=True)))

    def effect(self, data: Dataset) -> Score:
        weights = data.weights
        slack = unseen_error(data.span * weights.sum(), weights * self.ratios)
        if data.estimated:  # the bias is the product of the two models' errors
            departs = weights * (self.ratios + self.unsupported - 1)
            typical = np.sqrt(np.average(self.errors**2, weights=abs(departs) + 1e-300))
            slack = np.hypot(slack, departs.sum() * typical)
        return Score.of(data, self.scores, float(slack))
