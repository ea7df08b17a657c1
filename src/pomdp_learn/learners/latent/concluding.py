"""Choosing the policy to hand over, and saying what it is worth."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.contexts import Contexts
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.export import as_pomdp
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.learners.base import Conclusion
from pomdp_learn.learners.latent.exploring import reward_span
from pomdp_learn.learners.latent.planner import Planner
from pomdp_learn.learners.latent.trials import Trial, at_random, earned
from pomdp_learn.planning.distilling import distil
from pomdp_learn.planning.extraction import Extraction
from pomdp_learn.planning.memoryless import best_memoryless
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.trust.bootstrapping import LENGTHS, CountedModel
from pomdp_learn.trust.corrections import Discrepancy
from pomdp_learn.trust.improvement import Proposal, optimism_of, prospect, safest
from pomdp_learn.trust.judge import LEAST_SAMPLES, LONG_WINDOW, Appraisal, Judge, novelty
from pomdp_learn.trust.logger import Logger
from pomdp_learn.trust.review import Review

_RICHER_PLANS = 1
_REPLANS, _CHEAP_STATES = 3, 12  # a small model is replanned more often
_AGREEMENT = 0.95


@dataclass
class Concluding:
    """The end of a run with these `settings`. `data` codes the `steps`, and `planner` has their model."""

    settings: Any
    planner: Planner
    data: Sequences
    steps: Array

    def __post_init__(self) -> None:
        self._task = self.planner.model.task
        self._losses: dict[Policy, float] = {}

    def from_log(self) -> Conclusion:
        """Of several plans and a copy of the logger, the one that the log can best vouch for."""
        planner, settings = self.planner, self.settings
        logger = Logger.of(self.steps, self._task, settings.rewards_visible)
        review = Review.by(
            planner.model, self.data, self.steps, planner.horizon, logger, planner.rng
        )
        judge = review.judge
        assert judge

        def plan(model: HiddenModel) -> BeliefPolicy:
            caution = settings.cautious * reward_span(self.steps) * novelty(model.counts.visits)
            with suppress(LimitError):
                return replace(planner, model=model).best(
                    -caution, logger.guard if settings.cautious else None
                )
            return replace(planner, model=model).best(-caution)

        def replan(model: HiddenModel) -> Policy:
            policy = plan(model)
            return Extraction(policy, policy.dynamics()).controller(0.0)

        def proposal(model: HiddenModel) -> Proposal:
            policy, others = (
                self._readable(plan(model)),
                [
                    member.model
                    for member in plain[: max(_REPLANS, _CHEAP_STATES // model.counts.states)]
                ],
            )
            return Proposal(
                policy, lambda: optimism_of(policy, judge.model, others, replan, judge.value_in)
            )

        plain = [member for member in judge.members if not member.richer]
        own, found = proposal(planner.model), None
        if settings.cautious:
            resamples = [member.weights[judge.block] for member in plain]
            proposals = [
                own,
                *[
                    proposal(member.model)
                    for member in [m for m in judge.members if m.richer][:_RICHER_PLANS]
                ],
                *(
                    CountedModel(self.steps, logger, length).proposal(resamples)
                    for length in LENGTHS
                ),
                *map(Proposal, logger.without_noise()),
            ]
            found = safest(review, proposals)
        if found is None or (
            settings.max_nodes and getattr(found.policy, "nodes", UNLIMITED) > settings.max_nodes
        ):
            found = judge.appraise(own.policy).flattered_by(own.optimism())
        evaluation = review.evaluation(found.policy, found)
        details = {"copies_logger": found is review.copy}
        return self._conclusion(
            judge,
            found.policy,
            evaluation.estimate,
            evaluation.warnings,
            details,
            held_out=evaluation,
        )

    def from_trials(self, plan: Policy, trials: list[Trial]) -> Conclusion:
        """The last `plan` if experience covers its route, and else the last that had a trial.

        A policy that is known to earn more takes its place: that of any trial, or the random one.
        """
        planner, task, steps = self.planner, self._task, self.steps
        judge = Judge(
            planner.model, self.data, steps, planner.horizon, Contexts.of(steps, 1, 1), planner.rng
        )
        trials = [trial for trial in trials if trial.earned(steps, task)]
        found = judge.appraise(self._readable(plan))
        objection = judge.objection(found, LONG_WINDOW if trials else 2)
        if objection and trials:
            policy, estimate = self._as_tested(judge, trials[-1])
        else:
            policy, estimate = found.policy, self._checked(judge, found, trials)
        is_known = not objection or (bool(trials) and np.ptp(steps["reward"]) > 0)
        bar = prospect(estimate) if is_known else estimate.interval[0]
        if (
            not trials and found.followed.count(2) < LEAST_SAMPLES
        ):  # its model is all that speaks for it
            bar = -np.inf
        best = max(trials, key=lambda trial: trial.assured(steps, task), default=None)
        if best and best.assured(steps, task) > bar:
            policy, estimate = self._as_tested(judge, best, is_picked=True)
            bar = best.assured(steps, task)
        warnings = [] if is_known else [f"too little data to estimate a value: {objection}"]
        chance = earned(at_random(steps, task), task, steps)
        chance = (
            judge.bounded(chance)
            if chance
            else judge.estimate(judge.appraise(task.random_policy()))
        )
        if (chance.value if objection else chance.interval[0]) >= bar:
            policy, estimate = task.random_policy(), chance
            warnings.append("no policy that was found is known to beat acting at random")
        if not is_known:
            return self._conclusion(judge, policy, None, warnings, {})
        return self._conclusion(judge, policy, estimate, warnings, {}, random=chance)

    def _checked(self, judge: Judge, found: Appraisal, trials: list[Trial]) -> Estimate:
        """The model's estimate, corrected by how far the model is from what the trials earned.

        Any lead over the last trial's policy is untested, so the interval reaches below that.
        """
        if not trials:
            return judge.estimate(found)
        trials = trials[-2:]  # any before those is kept for its luck
        modelled = [judge.value_in(trial.policy, judge.model) for trial in trials]
        earnings = filter(None, (trial.earned(self.steps, self._task) for trial in trials))
        gaps = list(map(Discrepancy.between, earnings, modelled))
        estimate = judge.estimate(found, [Discrepancy.pooled(gaps)])
        return judge.bounded(estimate.reaching_down(max(found.value - modelled[-1], 0)))

    def _as_tested(
        self, judge: Judge, trial: Trial, is_picked: bool = False
    ) -> tuple[Policy, Estimate]:
        """A trial's policy, as a controller if that acts alike, and the value that was measured."""
        policy, ran = self._readable(trial.policy), trial.own(self.steps, self._task)
        agreement = policy.chances_along(ran)[np.arange(len(ran)), ran["action"]].mean()
        if agreement < _AGREEMENT:  # it may only break ties otherwise, on a route that is covered
            found = judge.appraise(policy)
            if self.settings.max_nodes or not judge.objection(found, LONG_WINDOW):
                return policy, self._checked(judge, found, [trial])
            policy = trial.policy
        measured = trial.earned(self.steps, self._task)
        assert measured
        if is_picked:
            measured = measured.reaching_down(
                measured.value - trial.assured(self.steps, self._task)
            )
        return policy, judge.bounded(measured)

    def _readable(self, policy: Policy) -> Policy:
        """The policy as a controller, if that loses little or is what the settings ask for."""
        if isinstance(policy, BeliefPolicy):
            most = self.settings.max_nodes
            distilled = distil(policy, most, only_if_faithful=most is None)
            if distilled.faithful or most is not None:
                self._losses[distilled.controller] = max(distilled.loss.value, 0.0)
                return distilled.controller
        return policy

    def _conclusion(
        self,
        judge: Judge,
        policy: Policy,
        estimate: Estimate | None,
        warnings: Any,
        details: dict[str, Any],
        **more: Any,
    ) -> Conclusion:
        model, memoryless, baseline = judge.model, None, None
        details = {"hidden_states": model.counts.states, **details}
        if policy in self._losses:
            details["value_lost_by_controller"] = self._losses[policy]
        if model.counts.states >= self.settings.max_states:
            warnings = [
                *warnings,
                f"the model reached max_states ({model.counts.states}), and may need more",
            ]
        if estimate:
            blind = replace(self.planner, edges=NO_EDGES).dynamics
            baseline = best_memoryless(blind, **self._task.policy_fields)
            found = judge.appraise(baseline)
            memoryless = None if judge.objection(found) else judge.estimate(found)
        exported = as_pomdp(model, len(self.planner.edges) > 0)
        return Conclusion(
            policy,
            estimate,
            memoryless,
            baseline,
            exported,
            details,
            tuple(warnings),
            model,
            **more,
        )
