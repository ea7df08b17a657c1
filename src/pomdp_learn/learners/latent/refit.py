"""The outcome of a refit, and how any policy from it is handed over."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.export import as_pomdp
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.learners.base import Conclusion, Experience
from pomdp_learn.learners.latent.planner import Planner
from pomdp_learn.planning.distilling import distil
from pomdp_learn.planning.memoryless import best_memoryless
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.trust.judge import Judge


@dataclass
class Refit:
    """`settings` is a Latent. `data` codes the `steps`, and `planner` holds their model.

    `losses` notes what each controller lost by being made readable.
    """

    settings: Any
    planner: Planner
    data: Sequences
    steps: Array
    losses: dict[Policy, float] = field(default_factory=dict)

    def readable(self, policy: Policy) -> Policy:
        """The policy as a controller, if that loses little or is what the settings ask for."""
        if isinstance(policy, BeliefPolicy):
            most = self.settings.max_nodes
            distilled = distil(policy, most, only_if_faithful=most is None)
            if distilled.faithful or most is not None:
                self.losses[distilled.controller] = max(distilled.loss.value, 0.0)
                return distilled.controller
        return policy

    def conclusion(
        self, judge: Judge, policy: Policy, estimate: Estimate | None, warnings: Sequence[str]
    ) -> Conclusion:
        """The policy, with the model and the best that can be done without memory."""
        model, states = judge.model, judge.model.counts.states
        details: dict[str, Any] = {"hidden_states": states}
        if policy in self.losses:
            details["value_lost_by_controller"] = self.losses[policy]
        if states >= self.settings.max_states:
            warnings = [*warnings, f"the model reached max_states ({states}), and may need more"]
        memoryless = baseline = None
        if estimate:
            blind = replace(self.planner, edges=NO_EDGES).dynamics
            baseline = best_memoryless(blind, **model.task.policy_fields)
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
            experience=Experience(self.steps, model.task.masks, judge.horizon),
        )
