"""One policy against another, by the same log."""

from functools import cached_property

from pomdp_learn.core.estimate import ERRORS_IN_MARGIN, Estimate
from pomdp_learn.offpolicy.assessment import Assessment, verdict_from
from pomdp_learn.offpolicy.effect import Score


class Contrast:
    """The `first` less the `second`. The evidence is the difference of their effects, step by
    step, and the gain is that of their forecasts."""

    def __init__(self, first: Assessment, second: Assessment) -> None:
        self.first, self.second = first, second

    @cached_property
    def effect(self) -> Score:
        return self.first.effect - self.second.effect

    @property
    def evidence(self) -> Estimate:
        """The effect, less what either's own log may have added to it."""
        found = self.first.debiased(self.effect.estimate("excursion effect, paired"))
        return self.second.debiased(found.negated()).negated()

    @cached_property
    def is_shown(self) -> bool:
        return self.effect.shifted(-self.first.doubt).z > ERRORS_IN_MARGIN

    @cached_property
    def gain(self) -> Estimate | None:
        first, second = self.first, self.second
        if first.value is None or second.value is None:
            return None
        if first.evaluator.data.is_one_step:
            parts = [self.effect.estimate("doubly robust, paired")]
        elif self._forecasts:
            parts = self._forecasts
        else:
            return first.value.less(second.value)
        value = first.value.value - second.value.value
        low, high = Estimate.exact(value).covering(*parts).interval
        return Estimate(value, (low - first.doubt, high + second.doubt), parts[0].method)

    @property
    def verdict(self) -> str:
        """Both may lie far from the behaviour policy, where the steeper slope need not lead to the
        greater value. So the gain has to agree."""
        first, second = self.first, self.second
        if not (first.has_effect and second.has_effect):
            return "not shown"
        low, high = self.gain.interval if self.gain else (0, 0)
        return verdict_from(
            self.effect.value * self.is_shown,
            high < 0 and self.effect.shifted(second.doubt).z < -ERRORS_IN_MARGIN,
            self._forecasts if self.gain else [],
            first.evaluator.is_known and low > 0,
        )

    @cached_property
    def _forecasts(self) -> list[Estimate]:
        """Those of the judges that vote on both. Only a difference that the log itself shows has
        checked them, so only then are their errors taken to cancel."""
        theirs = {vote.name: vote for vote in self.second.votes}
        pairs = [(vote, theirs[vote.name]) for vote in self.first.votes if vote.name in theirs]
        if abs(self.effect.z) < ERRORS_IN_MARGIN:
            return [one.value.less(other.value) for one, other in pairs]
        return [one.less(other) for one, other in pairs]
