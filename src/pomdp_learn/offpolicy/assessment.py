"""What one log says of one policy: its effect, its value, and the verdict. See docs/trust.md."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import ERRORS_IN_MARGIN, Estimate
from pomdp_learn.offpolicy.bounds import within_reach
from pomdp_learn.offpolicy.checks import CLEAR, cuts_short, persistence
from pomdp_learn.offpolicy.dataset import FOLDS
from pomdp_learn.offpolicy.effect import Excursion, Score
from pomdp_learn.offpolicy.evaluator import Evaluator
from pomdp_learn.offpolicy.importance import EpisodeWeights, Windows, weights_for
from pomdp_learn.offpolicy.judges import Forecast, consensus
from pomdp_learn.offpolicy.simulation import MOST_UNSUPPORTED, SPENT
from pomdp_learn.policies.playing import Player

_FALSE_CLAIMS = 0.05
_LEAST_KEPT = 0.2  # a good policy keeps at least this share of its effect as a gain


@dataclass(frozen=True, eq=False)
class Assessment:
    """Of the policy that `player` plays.

    If this log made it, `held_out` [fold] plays what the same learner makes without each fold, and
    it is one of so many `candidates`. A log that may have made it overrates it by up to the
    `selection_bias`, and by just that if it `is_own_log`.
    """

    evaluator: Evaluator
    player: Player
    held_out: Sequence[Player] = ()
    candidates: int = 1
    selection_bias: float = 0.0
    is_own_log: bool = False

    @cached_property
    def verdict(self) -> str:
        if not self.has_effect:
            return "not shown"
        earned, votes = self.evaluator.behaviour, self.votes if self.value else []
        return verdict_from(
            self.effect.value * self.is_shown,
            max(self.effect.z, self.own_effect.z) < -ERRORS_IN_MARGIN and not self.is_cut_short,
            [vote.value.less(earned) for vote in votes],
            self.evaluator.is_known and self.value is not None,
            [vote.itself.less(earned) for vote in votes],
        )

    @cached_property
    def effect(self) -> Score:
        """The cross-fitted effect. A log that made a policy can only overrate it, so this is no
        more than its own, which is less where it was cut down to a few nodes."""
        return self._crossed.shifted(min(self.own_effect.value - self._crossed.value, 0))

    def debiased(self, found: Estimate) -> Estimate:
        """An estimate from the policy's effect, less what its own log may have added to that."""
        (low, high), sure = found.interval, self.selection_bias * self.is_own_log
        return replace(found, value=found.value - sure, interval=(low - self.selection_bias, high))

    @cached_property
    def is_shown(self) -> bool:
        """Whether the effect is above 0, allowing for the candidates (Bonferroni). Two folds agree
        by luck in either direction, which doubles their number."""
        least = -ndtri(_FALSE_CLAIMS / self.candidates / (2 if self.held_out else 1))
        return self.effect.shifted(-self.doubt).z > least and self.own_effect.z > ERRORS_IN_MARGIN

    @cached_property
    def value(self) -> Estimate | None:
        """None where the log lacks the policy's steps, or what came of them."""
        data, behaviour = self.evaluator.data, self.evaluator.behaviour
        if self.unsupported > MOST_UNSUPPORTED or self.is_cut_short:
            return None
        found = self._by_effect.less(behaviour.negated())
        if data.is_one_step:
            earned = Score.of(data, data.steps["reward"])
            found = (earned + self.effect).estimate("doubly robust")
            found = found.covering((earned + self.own_effect).estimate(""))
            found = replace(found, value=self.debiased(found).value)
        elif self.forecast:  # an effect that may be 0 is too faint to have checked the models
            is_faint = abs(self.effect.z) < ERRORS_IN_MARGIN
            found = self.forecast.covering(found) if is_faint else self.forecast
        else:  # a slope is no bound where several choices pay only together
            found = found.covering(Estimate.exact(self.sampled.value))
        low, high = found.interval
        return within_reach(replace(found, interval=(low - self.doubt, high)), data)

    @cached_property
    def gain(self) -> Estimate | None:
        """The value less the behaviour policy's. On a one-step log it is paired."""
        if self.value is None:
            return None
        gain = self.value.less(self.evaluator.behaviour)
        if not self.evaluator.data.is_one_step:
            return gain
        low, high = self._by_effect.interval
        return replace(gain, interval=(min(low - self.doubt, gain.value), max(high, gain.value)))

    @cached_property
    def weights(self) -> EpisodeWeights | Windows:
        data = self.evaluator.data
        return weights_for(data.steps, self.own.ratios, data.task, data.group)

    @cached_property
    def sampled(self) -> Estimate:
        data = self.evaluator.data
        return self.weights.estimate(data.steps["reward"], "importance sampling", data.span)

    @cached_property
    def forecast(self) -> Estimate | None:
        data = self.evaluator.data
        is_cut = data.horizon and data.task.discount**data.horizon > SPENT
        method = f"forecast over {data.horizon} steps" if is_cut else "forecast"
        return consensus(self.votes, method) if self.votes else None

    @cached_property
    def forecasts(self) -> list[Forecast]:
        judges = self.evaluator.judges if self.has_effect else []
        players = self.player, self.held_out or [self.player] * len(FOLDS)
        return [found for judge in judges for found in judge.forecasts(*players, self._crossed)]

    @cached_property
    def votes(self) -> list[Forecast]:
        return [forecast for forecast in self.forecasts if forecast.votes]

    @cached_property
    def probabilities(self) -> Array:
        """[step, action]: how the policy would have acted along the log."""
        data = self.evaluator.data
        return self.player.along(data.steps, data.allowed)

    @cached_property
    def own(self) -> Excursion:
        """That of the policy itself, which a log that made it overrates."""
        return self.evaluator.excursion(self.probabilities)

    @cached_property
    def own_effect(self) -> Score:
        return self.own.effect(self.evaluator.data)

    @property
    def has_effect(self) -> bool:
        """Whether the log tried nearly all that the policy would have done along it."""
        return self._unsupported_in_log <= MOST_UNSUPPORTED

    @cached_property
    def unsupported(self) -> float:
        """The share of its steps that the log lacks: along the log, or where it would lead."""
        if not self.forecasts:
            return self._unsupported_in_log
        evaluator, forest = self.evaluator, self.evaluator.judges[0]
        rollouts = (forest.rollout(fold, self.player) for fold in FOLDS)
        return max(
            self._unsupported_in_log,
            min(forecast.unsupported for forecast in self.forecasts),
            min(persistence(rollout, evaluator.nuisances.behaviour) for rollout in rollouts),
        )

    @cached_property
    def is_cut_short(self) -> bool:
        return cuts_short(self.evaluator.data, self.own.ratios)

    @property
    def doubt(self) -> float:
        """How much less it may earn than it seems to. A step with no support is taken to lose twice
        the rewards' standard deviation."""
        data = self.evaluator.data
        return float(
            self.selection_bias
            + self._unsupported_in_log * data.weights.sum() * 2 * data.steps["reward"].std()
        )

    @cached_property
    def _by_effect(self) -> Estimate:
        """The gain by the effect alone. Over many steps, that is a slope which may level off."""
        found = self.effect.estimate("from the effect").covering(self.own_effect.estimate(""))
        if self.evaluator.data.is_one_step:
            return found
        return replace(found, value=found.value / 2).covering(Estimate.exact(0))

    @cached_property
    def _crossed(self) -> Score:
        """At each step, the effect of a policy that was made without it. Each fold made the other's
        policy, so their errors agree as far as the two policies differ."""
        data, (first, second) = self.evaluator.data, self._by_fold
        found = first.where(data.fold == 0, second).effect(data)
        unstable = Score.of(data, first.scores - second.scores)
        return replace(found, slack=float(np.hypot(found.slack, unstable.spread / 2**0.5)))

    @cached_property
    def _by_fold(self) -> list[Excursion]:
        data = self.evaluator.data
        along = (player.along(data.steps, data.allowed) for player in self.held_out)
        return list(map(self.evaluator.excursion, along)) or [self.own] * 2

    @cached_property
    def _unsupported_in_log(self) -> float:
        """Its ratios have a mean of 1, less its choices that the behaviour policy never makes."""
        data = self.evaluator.data
        short = Score.of(data, 1 - self.own.ratios)
        lacking = max(data.weights @ self.own.unsupported, short.value - CLEAR * short.spread, 0)
        return float(lacking / data.weights.sum())


def verdict_from(
    lead: float,
    is_behind: bool,
    gains: Sequence[Estimate],
    is_sound: bool,
    in_sample: Sequence[Estimate] = (),
) -> str:
    """`lead` is the effect if that is shown, and otherwise 0. `gains` are the voting models'
    forecasts, and those that are `in_sample` can only count against. A log `is_sound` if it can
    be taken at its word."""
    foresees_loss = any(gain.value < 0 for gain in (*gains, *in_sample))
    all_lose = bool(gains) and all(gain.interval[1] < 0 for gain in (*gains, *in_sample))
    if all_lose or (is_behind and (foresees_loss or not gains)):
        return "worse"
    if lead:
        overshoots = any(
            gain.interval[0] < 0 and gain.value < _LEAST_KEPT * lead
            for gain in (*gains, *in_sample)
        )
        return "better" if is_sound and not overshoots else "promising"
    foresees_gain = any(gain.interval[0] > 0 for gain in gains)
    return "promising" if foresees_gain and not foresees_loss else "not shown"
