"""The default learner's loop: refit the model as the data grows, replan, and explore."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import joined, no_steps, time_limit
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.learners.base import Batch, Conclusion, Learner, Task
from pomdp_learn.learners.latent.acting import (
    Planner,
    against_advice,
    asking_chances,
    roaming_policy,
    untried,
)
from pomdp_learn.learners.latent.assessment import UNTRIED, Assessment, too_thin
from pomdp_learn.learners.latent.conversion import dynamics_of, pomdp_of
from pomdp_learn.learners.latent.fit import Fit
from pomdp_learn.learners.latent.fitting import beliefs_met, full_passes
from pomdp_learn.learners.latent.forecasts import Forecast, earnings, forecast_error, widened
from pomdp_learn.learners.latent.search import Search
from pomdp_learn.learners.latent.sequences import Data
from pomdp_learn.planning.distilling import distil
from pomdp_learn.planning.lower_bound import LowerBound
from pomdp_learn.planning.memoryless import best_memoryless
from pomdp_learn.planning.rollouts import value_in
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.running.runner import Behaviour

_LEAST_BATCH = 100
_GROWTH = 0.25
_CALM_REFITS = 6
_BOLDNESS = 0.7
_BLIND_ANSWERS = 200
_ROAMING_STEPS = 20_000


@storable("latent-learner")
@dataclass(eq=False)
class LatentLearner(Learner):
    """`settings` is a Latent. `chance` is the random policy's value in the model, and `calm`
    counts the refits since the policy last clearly improved.
    """

    settings: Any
    task: Task
    incumbent: Policy
    steps: Array = field(default_factory=no_steps)
    fit: Fit | None = None
    turns: int = 0
    chance: float = 0.0
    calm: int = 0
    calm_since: int = 0
    forecasts: list[Forecast] = field(default_factory=list)

    def first_batch(self) -> Batch:
        return Batch(Behaviour(self.incumbent, exploratory=True), _LEAST_BATCH)

    def update(self, steps: Array) -> Batch:
        self.steps = joined(self.steps, steps)
        data, fit, planner = self._refit(1)
        answers = self._answers(fit, data)
        bound = self._replan(fit, data, planner, answers, self._work)
        size = max(_LEAST_BATCH, int(_GROWTH * len(self.steps)))
        if wanderer := self._wanderer(steps):
            return Batch(Behaviour(wanderer, exploratory=True), size)
        behaviour = self._exploring(fit, planner, bound, answers, size)
        made = Forecast(behaviour, planner.dynamics.rewards, len(self.steps), size)
        self.forecasts = [*self.forecasts[-1:], made]
        return Batch(behaviour, size)

    def policy(self) -> Policy:
        return self.incumbent

    def levelled_off(self) -> bool:
        return self.calm >= _CALM_REFITS

    def conclude(self, steps: Array) -> Conclusion:
        self.steps = joined(self.steps, steps)
        if not len(self.steps):
            return Conclusion(
                self.incumbent, warnings=("there is no experience to learn from yet",)
            )
        data, fit, planner = self._refit(2)
        self._replan(fit, data, planner, self._answers(fit, data), 3 * self._work)
        details: dict[str, Any] = {"hidden_states": fit.states}
        if not self.task.offline:
            details["levelled_off_at"] = self.calm_since if self.levelled_off() else None
        policy, max_nodes = self.incumbent, self.settings.max_nodes
        if isinstance(policy, BeliefPolicy):
            distilled = distil(policy, max_nodes, only_if_faithful=max_nodes is None)
            if distilled.faithful or max_nodes is not None:
                policy = distilled.controller
                details["value_lost_by_controller"] = max(distilled.loss.value, 0.0)
        warnings = []
        if fit.states >= self.settings.max_states:
            warnings.append(f"the model reached max_states ({fit.states}), and may need more")
        estimate = memoryless = baseline = None
        if not (thin := too_thin(self.steps, data)):
            assessment = Assessment(
                fit, data, self.task, time_limit(self.steps, self.task.discount), planner.rng
            )
            blind = dynamics_of(fit, self.task, data.first_observations, NO_EDGES)
            estimate = assessment.estimate(policy)
            baseline = best_memoryless(blind, **self.task.policy_fields)
            memoryless = assessment.estimate(baseline)
            error = forecast_error(self.forecasts, self.steps, self.task)
            estimate, memoryless = widened(estimate, error), widened(memoryless, error)
        if estimate is None:
            warnings.append(thin or UNTRIED)
        model = pomdp_of(fit, self.task, data.first_observations, len(planner.reward_edges) > 0)
        return Conclusion(policy, estimate, memoryless, baseline, model, details, tuple(warnings))

    @property
    def _span(self) -> float:
        return float(np.ptp(np.r_[self.steps["reward"], 0])) or 1.0

    @property
    def _work(self) -> float:
        return 4e6 + 1500 * min(len(self.steps), 200_000)

    def _wanderer(self, batch: Array) -> Policy | None:
        """A policy that ignores the model, for the batch after one in which the model failed.

        A wrong model can keep its own behaviour in a loop, where no data would ever correct it.
        """
        if not self.settings.exploration or batch["explored"].all() or batch["asked"].any():
            return None
        rewards = self.steps["reward"]
        barren = rewards.max() <= 0 and not self.steps["terminated"].any()
        if barren and (len(rewards) < _ROAMING_STEPS or np.ptp(rewards) == 0):
            return roaming_policy(self.task)
        earned = earnings(batch, self.task, 10 if self.task.continuing else 3)
        failed = earned is not None and earned.interval[0] <= self.chance
        return self.task.random_policy() if failed else None

    def _refit(self, turns: int) -> tuple[Data, Fit, Planner]:
        rng = np.random.default_rng([self.task.seed, self.turns])
        data = Data(self.steps, len(self.task.actions))
        search = Search(data, self.settings.max_states, self.settings.threads)
        if self.fit is None and len(self.steps) > _LEAST_BATCH:
            self.fit = search.converge(rng)
        else:
            self.fit = search.improve(self.fit, range(self.turns, self.turns + turns), rng)
        self.turns += turns
        edges = data.coding.edges if self.settings.rewards_visible else NO_EDGES
        dynamics = dynamics_of(self.fit, self.task, data.first_observations, edges)
        return (
            data,
            self.fit,
            Planner(self.task, dynamics, edges, beliefs_met(self.fit, data, 150, rng), rng),
        )

    def _answers(self, fit: Fit, data: Data) -> Array:
        """[state, action]: how often the oracle gave each answer."""
        if not self.steps["asked"].any():
            return np.zeros_like(fit.tries)
        asked = np.insert(self.steps["asked"], np.flatnonzero(self.steps["time"] == 0), False)
        return full_passes(fit, data.weighted(asked), 1).tries

    def _replan(
        self, fit: Fit, data: Data, planner: Planner, answers: Array, work: float
    ) -> LowerBound:
        """Plan in the new model. The incumbent stays unless the new plan does as well there."""
        penalty = self._span * against_advice(answers, fit.tries)
        if self.task.offline and self.settings.cautious:
            penalty += self._span / (1 - planner.dynamics.discount) * untried(fit.tries) ** 2
            penalty += self._span * untried(fit.tries)
        bound = planner.plan(-penalty, work)
        challenger = planner.greedy(bound, 500 + int(work / 1e5))
        if self.task.offline:
            self.incumbent = challenger
            return bound

        horizon = time_limit(self.steps, self.task.discount)

        def worth(policy: Policy) -> tuple[float, float]:
            dynamics = planner.dynamics
            if not np.array_equal(policy.reward_edges, planner.reward_edges):
                dynamics = dynamics_of(fit, self.task, data.first_observations, policy.reward_edges)
            estimate = value_in(policy, dynamics, self.task.continuing, 5000, self.turns, horizon)
            return estimate.value, estimate.margin

        (new, margin), (old, old_margin), (self.chance, _) = map(
            worth, (challenger, self.incumbent, self.task.random_policy())
        )
        margin = float(np.hypot(margin, old_margin))
        if new >= old - margin or not isinstance(self.incumbent, BeliefPolicy):
            self.incumbent = challenger
        unchanged = new - old <= margin + 0.01 * min(abs(new), new - self.chance)
        settled = (
            unchanged and new - self.chance > 3 * margin and len(self.steps) > 50 * fit.tries.size
        )
        self.calm = self.calm + 1 if settled else 0
        if self.calm == 1:
            self.calm_since = len(self.steps)
        return bound

    def _exploring(
        self, fit: Fit, planner: Planner, bound: LowerBound, answers: Array, size: int
    ) -> Behaviour:
        """Optimism about what is little tried, and second-best actions at a falling cost."""
        rewards, actions = self.steps["reward"], len(self.task.actions)
        bonus = self._span * (1 / (1 + fit.tries) ** 2 - against_advice(answers, fit.tries))
        policy = planner.with_every_action(planner.plan(bonus, self._work / 2, warm=bound))
        # Each step gives up about the standard error of a mean reward with this much data.
        noise = max(rewards[len(rewards) // 2 :].std(), self._span / 12)
        regret = (
            _BOLDNESS * self.settings.exploration * noise * np.sqrt(fit.tries.size / len(rewards))
        )
        temperature, cost = float(regret / max(actions - 1, 1)), self.task.query_cost
        # Where the aim is to finish, late steps count for little, and a long episode is a stuck
        # one. Where an end is a failure, or never comes, they are ordinary operation.
        ended = self.steps["terminated"]
        to_finish = ended.any() and rewards[ended].mean() >= rewards.mean()
        impatience = 1 / max(planner.dynamics.discount, 0.9) if to_finish else 1.0
        if cost is None:
            return Behaviour(policy, temperature=temperature, impatience=impatience)
        if np.ptp(rewards) == 0:  # nothing says yet what is at stake, and the oracle may show it
            switch = np.full(fit.states, float(answers.sum() < _BLIND_ANSWERS))
        else:
            switch = asking_chances(
                bound.guide, fit.tries, answers, self._span, cost, size / len(rewards)
            )
        return Behaviour(policy, switch, True, temperature, impatience)
