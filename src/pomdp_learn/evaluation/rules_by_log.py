"""Users' own rules on a log, alone or beside another policy."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pomdp_learn.core.estimate import Estimate
from pomdp_learn.data.experience import Log
from pomdp_learn.evaluation.by_log import optimism_on, review_for, with_remarks
from pomdp_learn.evaluation.comparison import Comparison
from pomdp_learn.evaluation.copying.copy import Copy
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.own_rules import OwnRule
from pomdp_learn.trust.judge import Appraisal
from pomdp_learn.trust.log_evaluation import LogEvaluation
from pomdp_learn.trust.review import Review

MOST_DISAGREEMENT = 0.05


class _Judged:
    """One rule's `evaluation`. `slack` is how far below and above its copy a function may be."""

    def __init__(
        self, review: Review, policy: Policy, given: Policy, copy: Copy | None, log: Log
    ) -> None:
        """`policy` is the one that was `given`, in the review's symbols."""
        optimism = optimism_on(log, given)
        self.appraisal: Appraisal | None = None
        if review.judge:
            self.appraisal = review.judge.appraise(policy).flattered_by(optimism)
        found, self.slack = review.evaluation(policy, self.appraisal, optimism), (0.0, 0.0)
        found = self._for_function(found, review, copy) if copy else found
        self.evaluation = with_remarks(found, given, log)

    def _for_function(self, found: LogEvaluation, review: Review, copy: Copy) -> LogEvaluation:
        """Each step at which a function departs from its copy may turn out as any step has."""
        withheld = replace(found, estimate=None, gain=None, model_based=None, doubly_robust=None)
        if not (review.judge and self.appraisal):
            return withheld  # there is no model in which to check the copy
        share = copy.disagreement(self.appraisal.rollout, review.judge)
        if not share:
            return found
        below, above = share * self.appraisal.lifetime * self.appraisal.critic.stakes
        self.slack = float(below), float(above)
        note = f"the function's copy as a controller acts otherwise at {share:.2%} of steps, so "
        if share > MOST_DISAGREEMENT:
            found = withheld
            note += "it gets no value; write it with thresholds on single columns, or as a dict"
        else:
            note += "the intervals are wider"
        values = {
            name: review.judge.bounded(_widened(value, *self.slack))
            for name in ("estimate", "model_based", "importance_sampling", "doubly_robust")
            if (value := getattr(found, name))
        }
        gain = found.gain and _widened(found.gain, *self.slack)
        return replace(found, gain=gain, warnings=(note, *found.warnings), **values)  # type: ignore[arg-type]


def evaluate_rules_on_log(
    rules: Sequence[Policy | OwnRule], log: Log, discount: float, continuing: bool, seed: int
) -> LogEvaluation | Comparison:
    """One rule's evaluation, or the comparison of two, by the same models of the log."""
    copies = [Copy.of(rule, log, seed) if isinstance(rule, OwnRule) else None for rule in rules]
    given = [copy.controller if copy else rule for rule, copy in zip(rules, copies, strict=True)]
    policies = [policy for policy in given if isinstance(policy, Policy)]

    def judged(part: slice) -> tuple[Review, list[_Judged]]:
        review, recoded = review_for(policies[part], log, discount, continuing, seed)
        return review, [
            _Judged(review, own, policy, copy, log)
            for own, policy, copy in zip(recoded, policies[part], copies[part], strict=True)
        ]

    if len(rules) == 1:
        return judged(slice(1))[1][0].evaluation
    if any(copy and copy.unsettled > MOST_DISAGREEMENT for copy in copies):
        # The distinctions of a failed copy would thin the log out for the other rule too.
        one, other = (judged(slice(at, at + 1))[1][0].evaluation for at in range(2))
        return Comparison(one, other, None)
    review, (first, second) = judged(slice(2))
    return Comparison(first.evaluation, second.evaluation, _gain(review, first, second))


def _gain(review: Review, first: _Judged, second: _Judged) -> Estimate | None:
    one, other = first.evaluation.estimate, second.evaluation.estimate
    if one is None or other is None:
        return None
    are_modelled = first.evaluation.model_based and second.evaluation.model_based
    if are_modelled and first.appraisal and second.appraisal:
        gain = review.advantage(first.appraisal, second.appraisal)
        return _widened(_widened(gain, *first.slack), *reversed(second.slack))
    # Importance sampling gave one of the values, so their errors are taken as independent.
    below = np.hypot(one.value - one.interval[0], other.interval[1] - other.value)
    above = np.hypot(one.interval[1] - one.value, other.value - other.interval[0])
    gain = replace(Estimate.exact(one.value - other.value), method="unpaired")
    return _widened(gain, float(below), float(above))


def _widened(estimate: Estimate, below: float, above: float) -> Estimate:
    low, high = estimate.interval
    return replace(estimate, interval=(low - below, high + above))
