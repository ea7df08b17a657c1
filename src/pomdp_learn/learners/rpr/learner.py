"""The RPR learners' loop: gather episodes, refit, and say how to explore next."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import check_count
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import LARGEST, check_array, require
from pomdp_learn.data.experience import episode_returns, episode_starts, joined, no_steps
from pomdp_learn.data.seen import Seen
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.data.validation import check_steps
from pomdp_learn.learners.base import Batch, Conclusion, Learner, Task
from pomdp_learn.learners.rpr.auxiliary import (
    exploration_probabilities,
    lemma_terms,
    meta_rewards,
    updated_switch_counts,
)
from pomdp_learn.learners.rpr.episodes import Episodes
from pomdp_learn.learners.rpr.mixture import Mixture
from pomdp_learn.learners.rpr.parameters import Parameters, table_shapes
from pomdp_learn.learners.rpr.refit import jittered, refit
from pomdp_learn.learners.rpr.variational import (
    lower_bound,
    posterior_mode,
    under_normalised,
    variational_update,
)
from pomdp_learn.learners.rpr.vouching import vouched
from pomdp_learn.models.moves import build_moves
from pomdp_learn.policies.policy import Controller
from pomdp_learn.running.runner import Behaviour
from pomdp_learn.trust.logger import with_probabilities

_FIRST_EPISODES = 4
_GROWTH = 1 / 6
_NEGLIGIBLE_RATIO = 3e-3
_LONG_DATA = 20_000
_REFITS_TO_A_LOG = 6
_LEAST_COUNT = 1e-4  # below any that the least prior allows


@storable("rpr-learner")
@dataclass(eq=False)
class RPRLearner(Learner):
    """`settings` is an RPR or a DualRPR, and `posterior` holds Dirichlet counts.

    `switch_counts` is the auxiliary policy's Beta counts, [exploit or explore, region]. The first
    `logged` of the steps came from a log. `updates` counts the random generators used so far.
    """

    settings: Any
    task: Task
    posterior: Parameters
    switch_counts: Array
    steps: Array = field(default_factory=no_steps)
    mixture: Mixture = field(default_factory=Mixture)
    logged: int = 0
    updates: int = 0

    @classmethod
    def of(cls, settings: Any, task: Task) -> "RPRLearner":
        return cls(settings, task, _prior(settings, task), _switch_prior(settings))

    def validate(self) -> None:
        require(hasattr(self.settings, "regions"), "its settings are another learner's")
        self.settings.check(self.task.continuing)
        sizes = regions, actions, observations = _sizes(self.settings, self.task)
        self.posterior.check("posterior", sizes, _LEAST_COUNT, LARGEST)
        check_array("switch_counts", self.switch_counts, np.float64, (2, regions), _LEAST_COUNT)
        check_steps("steps", self.steps, actions, observations)
        require(not np.isnan(self.steps["probability"]).any(), "a step has no probability")
        check_count("logged", self.logged, 0, len(self.steps) or UNLIMITED)
        check_count("updates", self.updates, 0)
        self.mixture.check(sizes, self.steps[self.logged :])

    def first_batch(self) -> Batch:
        behaviour = Behaviour(self.policy(), self._switch(), asks=self.task.query_cost is not None)
        if self.settings.update == "single-episode":
            return Batch(behaviour, episodes=1)
        episodes = max(_FIRST_EPISODES, int(len(episode_starts(self.steps)) * _GROWTH))
        return Batch(behaviour, episodes=episodes)

    def update(self, steps: Array, seen: Seen) -> Batch:
        require(len(steps) and steps["time"][0] == 0, "an RPR learns only from whole episodes")
        steps = with_probabilities(steps, self.task)
        if self.settings.update == "single-episode":
            for episode in np.split(steps, episode_starts(steps)[1:]):
                self._update_as_printed(episode)
        else:
            self.steps = joined(self.steps, steps)
            if len(seen.masks) > 1:  # the mixture cannot say what masks did to its behaviours
                self.mixture = Mixture()
            elif self.task.query_cost is None and len(self.steps) > self.logged:
                self.mixture.add(
                    self._acting_parameters(), self._switch(), self.steps[self.logged :]
                )
            self._refit()
        return self.first_batch()

    def take_log(self, steps: Array, seen: Seen) -> Batch:
        self.logged = len(steps)
        batch = self.update(steps, seen)
        if self.task.offline:  # `conclude` needs the log as it was, whatever the update keeps
            self.steps = steps
        return batch

    def policy(self) -> Controller:
        start, choices, transitions = self._acting_parameters()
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
            self.update(steps, seen)
        details: dict[str, Any] = {}
        if len(self.steps):
            episodes, theta = (
                self._episodes(with_probabilities(self.steps, self.task)),
                self._acting_parameters(),
            )
            bound = lower_bound(self.posterior, _prior(self.settings, self.task), episodes)
            details["lower_bound"] = bound if np.isfinite(bound) else None
            details["effective_episodes"] = episodes.effective_episodes(theta)
            if self.task.discount < 1 and not self.task.offline:
                details |= lemma_terms(theta, self._switch(), episodes)
        if not 0 < len(self.steps) < 2 * self.logged:
            return Conclusion(self.policy(), self._recent_return(), details=details)
        # While most of the experience is another policy's, this one needs its support.
        found = vouched(partial(self._fitted_to, seen), self.policy(), self.steps, self.task)
        held_out = found.held_out if self.task.offline else None
        return replace(found, details=details | found.details, held_out=held_out)

    def as_tested(self, steps: Array, seen: Seen) -> Conclusion:
        return Conclusion(self.policy(), self._recent_return())

    def _fitted_to(self, seen: Seen, log: Array) -> Controller:
        learner = RPRLearner.of(self.settings, self.task)
        learner.take_log(log, seen)
        return learner.policy()

    def _refit(self) -> None:
        episodes = self._episodes(self.steps, self.settings.cap, _NEGLIGIBLE_RATIO)
        prior, rounds = _prior(self.settings, self.task), self.settings.iterations
        only_log = len(self.steps) == self.logged
        for _ in range(_REFITS_TO_A_LOG if only_log else 1):
            # Fresh starts take most of the time, so long data gets one at every third refit.
            fresh = only_log or len(self.steps) < _LONG_DATA or self.updates % 3 == 0
            self.posterior = refit(
                self.posterior, prior, episodes, rounds, fresh, self._next_generator()
            )
        self._update_switch(_switch_prior(self.settings), episodes)

    def _update_as_printed(self, episode: Array) -> None:
        """The paper's online update: Theorem 2.4 on one episode, from the last posterior."""
        episodes, prior, rng = self._episodes(episode), self.posterior, self._next_generator()
        if self.updates == 1:
            self.posterior = jittered(prior, rng)
        for _ in range(max(self.settings.iterations // 5, 1)):
            self.posterior = variational_update(self.posterior, prior, episodes, episodes.rewards)
        self._update_switch(self.switch_counts, episodes)

    def _update_switch(self, prior: Array, episodes: Episodes) -> None:
        if self.settings.rate is None:
            credits = meta_rewards(episodes.steps, self.settings.goal, self.settings.meta_reward)
            theta, cost = under_normalised(self.posterior), self.task.query_cost or 0.0
            self.switch_counts = updated_switch_counts(prior, theta, episodes, credits, cost)

    def _switch(self) -> Array:
        if self.settings.rate is None:
            return exploration_probabilities(self.switch_counts)
        return np.full(self.settings.regions, float(self.settings.rate))

    def _recent_return(self) -> Estimate | None:
        """The empirical value flatters a policy that was fitted to it; what it earns does not."""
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
