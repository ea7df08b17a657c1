"""The RPR learners' loop: gather episodes, refit, and say how to explore next."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import check_count
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import LARGEST_REWARD, UNLIMITED
from pomdp_learn.core.pacing import at_most
from pomdp_learn.core.validation import LARGEST, check_array, check_range, require
from pomdp_learn.data.experience import episode_returns, episode_starts, joined, no_steps
from pomdp_learn.data.seen import Seen
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.data.validation import check_groups, check_steps
from pomdp_learn.learners.base import Batch, Conclusion, Learner, Task
from pomdp_learn.learners.from_log import from_log
from pomdp_learn.learners.rpr.auxiliary import (
    exploration_probabilities,
    lemma_terms,
    meta_rewards,
    updated_switch_counts,
)
from pomdp_learn.learners.rpr.candidates import RPRFit
from pomdp_learn.learners.rpr.episodes import Episodes
from pomdp_learn.learners.rpr.mixture import Mixture
from pomdp_learn.learners.rpr.parameters import Parameters, table_shapes
from pomdp_learn.learners.rpr.refit import after_trial, challenger, jittered, refit
from pomdp_learn.learners.rpr.variational import (
    lower_bound,
    normalised,
    posterior_mode,
    under_normalised,
    variational_update,
)
from pomdp_learn.models.moves import build_moves
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.evaluator import with_probabilities
from pomdp_learn.policies.policy import Controller
from pomdp_learn.running.runner import Behaviour

_FIRST_EPISODES = 4
_GROWTH = 1 / 6
_TRIAL_SHARE = 1 / 3
_NEGLIGIBLE_RATIO = 3e-3
_SETTLED = 0.01  # of a count
_LEAST_CHANCE = 1e-6  # the runner forgets far smaller ones, which the mixture would not
_LONG_DATA = 20_000
_REFITS_TO_A_LOG = 6
_LEAST_COUNT = 1e-4  # below any that the least prior allows


@storable("rpr-learner")
@dataclass(eq=False)
class RPRLearner(Learner):
    """`settings` is an RPR or a DualRPR, and `posterior` holds Dirichlet counts.

    `switch_counts` is the auxiliary policy's Beta counts, [exploit or explore, region]. The first
    `logged` of the steps came from a log, in any `groups`, and their probabilities may have been
    `estimated`. `updates` counts the random generators used so far.
    `on_trial` holds the probabilities of a challenger, while that runs in the policy's place.
    Challengers have been `tried` for so many episodes. The printed update keeps no steps,
    only the `reward_range` of those so far and 0.
    """

    settings: Any
    task: Task
    posterior: Parameters
    switch_counts: Array
    steps: Array = field(default_factory=no_steps)
    mixture: Mixture = field(default_factory=Mixture)
    logged: int = 0
    updates: int = 0
    on_trial: Parameters | None = None
    tried: int = 0
    reward_range: tuple[float, float] = (0.0, 0.0)
    groups: Array | None = None
    estimated: bool = False

    @classmethod
    def of(cls, settings: Any, task: Task) -> "RPRLearner":
        return cls(settings, task, _prior(settings, task), _switch_prior(settings))

    def validate(self) -> None:
        require(hasattr(self.settings, "regions"), "its settings are another learner's")
        self.settings.check(self.task.continuing)
        sizes = regions, actions, observations = _sizes(self.settings, self.task)
        self.posterior.check("posterior", sizes, _LEAST_COUNT, LARGEST)
        if self.on_trial:
            self.on_trial.check("the challenger", sizes, 0, 1 + 1e-9)
        check_array("switch_counts", self.switch_counts, np.float64, (2, regions), _LEAST_COUNT)
        check_steps("steps", self.steps, actions, observations)
        require(not np.isnan(self.steps["probability"]).any(), "a step has no probability")
        check_count("logged", self.logged, 0, len(self.steps) or UNLIMITED)
        check_groups(self.groups, self.logged)
        check_count("updates", self.updates, 0)
        check_count("tried", self.tried, 0)
        check_range("reward_range", self.reward_range, -LARGEST_REWARD, LARGEST_REWARD)
        self.mixture.check(sizes, self.steps[self.logged :])

    def first_batch(self) -> Batch:
        theta, switch = self._behaviour()
        asks = self.task.query_cost is not None
        behaviour = Behaviour(self._controller(theta), switch, asks)
        if self.settings.update == "single-episode":
            return Batch(behaviour, episodes=1)
        share = _GROWTH * (_TRIAL_SHARE if self.on_trial else 1)
        episodes = max(_FIRST_EPISODES, int(len(episode_starts(self.steps)) * share))
        return Batch(behaviour, episodes=episodes)

    def update(self, steps: Array, seen: Seen) -> Batch:
        is_due = not self.on_trial and self._may_start_afresh
        self._learn(steps, seen)
        # A trial would hardly count without the mixture, and it is a way of exploring.
        if self.mixture.behaviours and self.settings.rate != 0 and is_due:
            with at_most(1 / 2):
                theta, prior = self._acting_parameters(), _prior(self.settings, self.task)
                rounds = self.settings.iterations
                rng = np.random.default_rng([self.task.seed, self.updates, 1])
                self.on_trial = challenger(theta, prior, self._capped(), rounds, rng)
        return self.first_batch()

    def take_log(self, steps: Array, seen: Seen, groups: Array | None = None) -> Batch:
        self.logged, self.groups = len(steps), groups
        self.estimated = bool(np.isnan(steps["probability"]).any())
        steps = with_probabilities(steps, seen, self.task) if self.estimated else steps
        batch = self.update(steps, seen)
        if self.task.offline:  # `_details` needs the log, whatever the update keeps
            self.steps = steps
        return batch

    def policy(self) -> Controller:
        return self._controller(self._acting_parameters())

    def _controller(self, theta: Parameters) -> Controller:
        start, choices, transitions = theta
        regions, actions = choices.shape
        action, seen, region, after = np.indices(transitions.shape).reshape(4, -1)
        first, begun = np.indices(start.shape).reshape(2, -1)
        moves = build_moves(
            regions * actions,
            (region * actions + action, seen, after, transitions.ravel()),
            (regions * actions, first, begun, start.ravel()),
        )
        return Controller(
            moves=moves, choices=choices, reward_edges=NO_EDGES, **self.task.policy_fields
        )

    def conclude(self, steps: Array, seen: Seen) -> Conclusion:
        if len(steps):
            self._learn(steps, seen)
        if not 0 < len(self.steps) < 2 * self.logged:
            return Conclusion(self.policy(), self._recent_return(), details=self._details())
        # While most of the experience is another policy's, this one needs its support.
        steps = joined(self.steps)
        steps["probability"][: self.logged * self.estimated] = np.nan
        data = Dataset.of(steps, seen, replace(self.task, offline=True), self.groups)
        return replace(from_log(data, [self.settings], [self.fitted(data)]), held_out=None)

    def fitted(self, data: Dataset) -> RPRFit:
        """The candidates, for `data` that it has learned from."""
        return RPRFit.of(self.policy(), data, self._details)

    def _details(self) -> dict[str, Any]:
        details: dict[str, Any] = {"challenger_episodes": self.tried} if self.tried else {}
        if len(self.steps):
            episodes, theta = self._episodes(self.steps), self._acting_parameters()
            bound = lower_bound(self.posterior, _prior(self.settings, self.task), episodes)
            details["lower_bound"] = bound if np.isfinite(bound) else None
            details["effective_episodes"] = episodes.effective_episodes(theta)
            if self.task.discount < 1 and not self.task.offline:
                details |= lemma_terms(theta, self._switch(), episodes)
        return details

    def as_tested(self, steps: Array, seen: Seen) -> Conclusion:
        return Conclusion(self.policy(), self._recent_return())

    def _learn(self, steps: Array, seen: Seen) -> None:
        require(len(steps) and steps["time"][0] == 0, "an RPR learns only from whole episodes")
        if self.settings.update == "single-episode":
            for episode in np.split(steps, episode_starts(steps)[1:]):
                self._update_as_printed(episode)
            return
        self.steps = joined(self.steps, steps)
        if len(seen.masks) > 1:  # the mixture cannot say what masks did to its behaviours
            self.mixture = Mixture()
        elif self.task.query_cost is None and len(self.steps) > self.logged:
            self.mixture.add(*self._behaviour(), self.steps[self.logged :])
        episodes, prior = self._capped(), _prior(self.settings, self.task)
        if self.on_trial:
            self.posterior = after_trial(self.posterior, self.on_trial, steps, prior, episodes)
            self.on_trial, self.tried = None, self.tried + len(episode_starts(steps))
        else:
            self._refit(episodes, prior)
        # Eq. 7 divides its credit by the value. So must eq. 8, or the units of reward would matter.
        value = episodes.discounted(np.abs(self.steps["reward"])).sum() / episodes.count
        cost = (self.task.query_cost or 0.0) / value if value > 1e-290 else 0.0
        self._update_switch(_switch_prior(self.settings), episodes, self.steps, cost)

    @property
    def _may_start_afresh(self) -> bool:
        """Fresh starts take most of the time, so long data gets one at every third refit."""
        return len(self.steps) < _LONG_DATA or self.updates % 3 == 0

    def _refit(self, episodes: Episodes, prior: Parameters) -> None:
        only_log, rounds = len(self.steps) == self.logged, self.settings.iterations
        for _ in range(_REFITS_TO_A_LOG if only_log else 1):
            fresh, rng = only_log or self._may_start_afresh, self._next_generator()
            self.posterior = refit(self.posterior, prior, episodes, rounds, fresh, rng)

    def _behaviour(self) -> tuple[Parameters, Array]:
        """The probabilities that are run, and the chance of exploring in each of their regions.

        A challenger's regions are its own, so it explores as often as the policy does on average.
        """
        switch, theta = self._switch(), self.on_trial or self._acting_parameters()
        if self.on_trial:
            switch = np.full(len(switch), np.average(switch, weights=self.switch_counts[0]))
        return Parameters(*(normalised(table + _LEAST_CHANCE) for table in theta)), switch

    def _capped(self) -> Episodes:
        return self._episodes(self.steps, self.settings.cap, _NEGLIGIBLE_RATIO)

    def _update_as_printed(self, episode: Array) -> None:
        """The paper's online update: Theorem 2.4 on one episode, from the last posterior.

        The theorem is for rewards that are never negative. So all are raised by the worst loss, and
        so are those of the absorbing state, or it would pay never to finish.
        """
        rewards, discount = np.r_[episode["reward"], self.reward_range], self.task.discount
        self.reward_range = (least := float(rewards.min())), float(rewards.max())
        raised, after_end = joined(episode), discount / (1 - discount) if discount < 1 else 0
        raised["reward"] -= least * (1 + after_end * episode["terminated"])
        episodes, prior, rng = self._episodes(raised), self.posterior, self._next_generator()
        if self.updates == 1:
            self.posterior = jittered(prior, rng)
        for _ in range(self.settings.iterations):
            before = self.posterior
            self.posterior = variational_update(before, prior, episodes, episodes.rewards)
            if np.abs(self.posterior.choices - before.choices).max() < _SETTLED:
                break
        self._update_switch(self.switch_counts, episodes, episode, self.task.query_cost or 0.0)

    def _update_switch(self, prior: Array, episodes: Episodes, steps: Array, cost: float) -> None:
        """`steps` are those of the `episodes`, with their rewards as they were paid."""
        if self.settings.rate is None:
            goal, most = self.settings.goal, self.reward_range[1]
            goal = most if goal is None and most > 0 else goal
            credits = meta_rewards(steps, goal, self.settings.meta_reward)
            theta = under_normalised(self.posterior)
            self.switch_counts = updated_switch_counts(prior, theta, episodes, credits, cost)

    def _switch(self) -> Array:
        if self.settings.rate is None:
            return exploration_probabilities(self.switch_counts)
        return np.full(self.settings.regions, float(self.settings.rate))

    def _recent_return(self) -> Estimate | None:
        """The empirical value overrates a policy that was fitted to it; what it earns does not."""
        returns = episode_returns(self.steps[self.logged :], self.task.discount)[:-1]
        recent = returns[len(returns) - int(_GROWTH * len(returns)) :]
        return (
            Estimate.of_mean(recent, "latest episodes, exploring too")
            if len(recent) >= 10
            else None
        )

    def _acting_parameters(self) -> Parameters:
        return posterior_mode(self.posterior, _prior(self.settings, self.task))

    def _episodes(self, steps: Array, cap: float | None = None, negligible: float = 0) -> Episodes:
        log_weights = self.mixture.log_weights() if self.mixture.behaviours else None
        return Episodes(
            steps, len(self.task.actions), self.task.discount, cap, negligible, log_weights
        )

    def _next_generator(self) -> np.random.Generator:
        self.updates += 1
        return np.random.default_rng([self.task.seed, self.updates])


def _sizes(settings: Any, task: Task) -> tuple[int, int, int]:
    return settings.regions, len(task.actions), len(task.observations)


def _prior(settings: Any, task: Task) -> Parameters:
    shapes = table_shapes(*_sizes(settings, task))
    return Parameters(*(np.full(shape, float(settings.prior)) for shape in shapes))


def _switch_prior(settings: Any) -> Array:
    return np.array([[1.0], [getattr(settings, "u1", 1.0)]]).repeat(settings.regions, axis=1)
