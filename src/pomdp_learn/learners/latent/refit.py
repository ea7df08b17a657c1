"""The outcome of a refit, and how any policy from it is handed over."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.pacing import at_most
from pomdp_learn.data.seen import Seen
from pomdp_learn.inference.sampling import states_around
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.learners.base import Conclusion, Experience
from pomdp_learn.learners.latent.planner import Planner
from pomdp_learn.learners.latent.symbols import Symbols
from pomdp_learn.offpolicy.bounds import within_reach
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.simulation import MOST_UNSUPPORTED, Rollout, simulate
from pomdp_learn.offpolicy.state_simulator import StateSimulator
from pomdp_learn.planning.distilling import distil
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.policies.task import Task
from pomdp_learn.policies.translating import commonest, translated

_STEPS_TO_SHOW = 50_000


@dataclass
class Refit:
    """`settings` is a Latent. `data` codes the `steps`, and `planner` holds their model. They are
    the `task`'s `raw` steps, with `symbols` in place of any rows that were `seen`.

    `losses` notes what each controller lost by being made readable.
    """

    settings: Any
    task: Task
    planner: Planner
    data: Sequences
    steps: Array
    raw: Array
    seen: Seen
    symbols: Symbols
    losses: dict[Policy, float] = field(default_factory=dict)

    def thorough(self) -> "Refit":
        """With more planning, for a policy that is to be handed over."""
        return replace(
            self, planner=replace(self.planner, work=3 * self.planner.work, thorough=True)
        )

    def in_symbols(self, policy: Policy) -> Policy:
        """A policy of an earlier encoder, as nearly as the present symbols can express it."""
        task, table = self.planner.model.task, self.seen.table
        if table is None or policy.encoder is task.encoder:
            return policy
        own = commonest(self.symbols.of_row, policy.symbols_in(table), len(task.observations))
        return translated(policy, own, task)

    def readable(self, policy: Policy) -> Policy:
        """The policy as a controller, if that loses little or is what the settings ask for."""
        most = self.settings.max_nodes
        if not isinstance(policy, BeliefPolicy) or not (most or self.planner.can_distil(policy)):
            return policy
        distilled = None
        with nullcontext() if most else at_most(1 / 3):
            distilled = distil(policy, most, only_if_faithful=most is None)
        if not (distilled and (distilled.faithful or most)):
            return policy
        self.losses[distilled.controller] = max(distilled.loss.value, 0.0)
        return distilled.controller

    def simulator(self, data: Dataset, among: Array | None = None) -> StateSimulator:
        """The model as a simulator of `data`, which has the raw steps, or of some `among` them."""
        before, after = self._states
        if among is None:
            return StateSimulator(data, before, after)
        return StateSimulator(data.only(among), before[:, among], after[:, among])

    def judge(self, data: Dataset, other: Dataset) -> StateSimulator:
        """The `simulator`, knowing how well the model predicts the rewards of `other` steps."""
        model = self.planner.model
        steps = model.task.random_policy().coded(other.steps, other.seen)
        steps["observation"][steps["observation"] < 0] = len(model.task.observations)
        usual = self.steps["reward"].mean()  # beliefs are in single precision
        predicted = model.beliefs(steps) @ (model.rewards - usual)
        errors = steps["reward"] - usual - predicted[np.arange(len(steps)), steps["action"]]
        return StateSimulator(data, *self._states, float(np.mean(errors**2)))

    def forecast(self, data: Dataset, policy: Policy) -> Rollout:
        if policy not in self._forecasts:
            self._forecasts[policy] = simulate(self.simulator(data), policy.player(data.observed))
        return self._forecasts[policy]

    @cached_property
    def _forecasts(self) -> dict[Policy, Rollout]:
        return {}

    @cached_property
    def _states(self) -> tuple[Array, Array]:
        rng = np.random.default_rng([self.task.seed, 5])
        return states_around(self.planner.model, self.steps, rng)

    def conclusion(
        self, data: Dataset, policy: Policy, estimate: Estimate | None, warnings: Sequence[str]
    ) -> Conclusion:
        """The policy, with the model and the best that can be done without memory."""
        model, states = self.planner.model, self.planner.model.size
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
                    baseline, found = plain, self.forecast(data, plain)
                    if found.unsupported <= MOST_UNSUPPORTED:
                        # The estimate may be another model's, so only the difference carries over.
                        lost = self.forecast(data, policy).value.value - found.value.value
                        beside = replace(estimate.shifted(-lost), method=found.value.method)
                        memoryless = within_reach(beside.covering(found.value), data)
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
            experience=Experience(self.steps, model.task.masks, self.planner.horizon),
        )

    def _shows_memory(self, policy: Policy) -> bool:
        """Whether it would have acted in different ways at one observation with one mask."""
        steps = self.steps[:_STEPS_TO_SHOW]
        probabilities = self.in_symbols(policy).probabilities_along(
            steps, self.planner.model.task.masks
        )
        situation, first = grouped(steps["observation"], steps["mask"])
        return not np.allclose(probabilities, probabilities[first[situation]])
