"""The outcome of a refit, and how any policy from it is handed over."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.pacing import at_most
from pomdp_learn.data.seen import Seen
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.learners.base import Conclusion, Experience
from pomdp_learn.learners.latent.planner import Planner
from pomdp_learn.learners.latent.symbols import Symbols
from pomdp_learn.planning.distilling import distil
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.policies.translating import commonest, translated
from pomdp_learn.trust.judge import Judge

_MOST_TO_DISTIL = 100
_STEPS_TO_SHOW = 50_000


@dataclass
class Refit:
    """`settings` is a Latent. `data` codes the `steps`, and `planner` holds their model. They are
    the `raw` steps, with `symbols` in place of any rows that were `seen`.

    `losses` notes what each controller lost by being made readable.
    """

    settings: Any
    planner: Planner
    data: Sequences
    steps: Array
    raw: Array
    seen: Seen
    symbols: Symbols
    losses: dict[Policy, float] = field(default_factory=dict)

    def in_symbols(self, policy: Policy) -> Policy:
        """A policy of an earlier encoder, as nearly as the present symbols can express it."""
        task, table = self.planner.model.task, self.seen.table
        if table is None or policy.encoder is task.encoder:
            return policy
        own = commonest(self.symbols.of_row, policy.symbols_in(table), len(task.observations))
        return translated(policy, own, task)

    def readable(self, policy: Policy) -> Policy:
        """The policy as a controller, if that loses little or is what the settings ask for."""
        model, most = self.planner.model, self.settings.max_nodes
        if not isinstance(policy, BeliefPolicy):
            return policy
        is_large = isinstance(model, ClonedModel) and len(policy.vectors) > _MOST_TO_DISTIL
        if most is None and (is_large or model.availability):  # a mask needs second choices
            return policy
        distilled = None
        with nullcontext() if most else at_most(1 / 3):
            distilled = distil(policy, most, only_if_faithful=most is None)
        if not (distilled and (distilled.faithful or most)):
            return policy
        self.losses[distilled.controller] = max(distilled.loss.value, 0.0)
        return distilled.controller

    def conclusion(
        self, judge: Judge, policy: Policy, estimate: Estimate | None, warnings: Sequence[str]
    ) -> Conclusion:
        """The policy, with the model and the best that can be done without memory."""
        model, states = judge.model, judge.model.size
        details: dict[str, Any] = {"hidden_states": states}
        if policy in self.losses:
            details["value_lost_by_controller"] = self.losses[policy]
        if states >= self.settings.max_states:
            warnings = [*warnings, f"the model reached max_states ({states}), and may need more"]
        memoryless = baseline = None
        if estimate and model.is_visible and not self._shows_memory(policy):
            memoryless, baseline = estimate, policy
        elif estimate:
            with at_most(1 / 2):
                if plain := self.planner.memoryless(self.steps):
                    found = judge.appraise(plain)
                    baseline = found.policy
                    memoryless = None if judge.objection(found) else judge.estimate(found)
        exported = model.as_pomdp(len(self.planner.edges) > 0)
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

    def _shows_memory(self, policy: Policy) -> bool:
        """Whether it would have acted in different ways at one observation with one mask."""
        steps = self.steps[:_STEPS_TO_SHOW]
        chances = self.in_symbols(policy).chances_along(steps, self.planner.model.task.masks)
        situation, first = grouped(steps["observation"], steps["mask"])
        return not np.allclose(chances, chances[first[situation]])
