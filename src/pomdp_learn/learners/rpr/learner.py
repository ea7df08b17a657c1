"""The RPR learners' loop: gather episodes, refit, and say how to explore next."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.archive import storable
from pomdp_learn.core.experience import episode_starts, joined, no_steps
from pomdp_learn.core.jit import Array
from pomdp_learn.core.moves import build_moves
from pomdp_learn.core.policy import Controller
from pomdp_learn.core.rewards import NO_EDGES
from pomdp_learn.learners.base import Batch, Conclusion, Learner, Task
from pomdp_learn.learners.rpr.auxiliary import exploring_chances, meta_rewards, updated_counts
from pomdp_learn.learners.rpr.episodes import Episodes
from pomdp_learn.learners.rpr.regions import Regions
from pomdp_learn.learners.rpr.variational import improve, lower_bound, normalised, under_normalised
from pomdp_learn.running.runner import Behaviour

import os, json
P = dict(noise=0.05, fresh=1, mode=0, margin=0.0, first=4, growth=8, fit=3) | json.loads(os.environ.get("P", "{}"))


@storable
@dataclass(eq=False)
class RegionLearner(Learner):
    settings: Any
    task: Task
    posterior: Regions
    switch_counts: Array
    steps: Array = field(default_factory=no_steps)
    updates: int = 0

    @classmethod
    def of(cls, settings: Any, task: Task) -> "RegionLearner":
        regions, actions, observations = settings.regions, len(task.actions), len(task.observations)
        shapes = (observations, regions), (regions, actions), (actions, observations, regions, regions)
        prior = Regions(*(np.full(shape, float(settings.prior)) for shape in shapes))
        switch = np.array([[1.0], [getattr(settings, "u1", 1.0)]]).repeat(regions, axis=1)
        return cls(settings, task, prior, switch)

    def first_batch(self) -> Batch:
        rate = self.settings.rate
        switch = exploring_chances(self.switch_counts) if rate is None else np.full(self.settings.regions, float(rate))
        behaviour = Behaviour(self.policy(), switch, asks=self.task.query_cost is not None)
        return Batch(behaviour, episodes=max(P["first"], len(episode_starts(self.steps)) // P["growth"]))

    def update(self, steps: Array) -> Batch:
        s = self.settings
        self.steps = joined(self.steps, steps)
        self.updates += 1
        rng = np.random.default_rng([self.task.seed, self.updates])
        episodes = Episodes(self.steps, len(self.task.actions), self.task.discount, s.importance)
        blank = self.of(s, self.task)
        prior = blank.posterior
        def noisy(c, share):
            mass = c.sum(-1, keepdims=True)
            noise = normalised(rng.gamma(P.get("shape", 0.5), size=c.shape))
            return (1 - share) * c + share * noise * mass
        def fit(post, n):
            for _ in range(n):
                post = improve(post, prior, episodes, s.cap)
            return post
        def score(post):
            return episodes.value(episodes.weigh(self._acting(post)))
        best = fit(Regions(*(noisy(c, P["noise"]) + P.get("add",1) * normalised(rng.gamma(0.5, size=c.shape)) for c in self.posterior)), s.iterations)
        if P["fresh"] and self.updates % P["fresh"] == 0:
            new = fit(Regions(*(noisy(np.full(c.shape, 100.0), w) for c, w in zip(prior, (0.9, 0.3, 0.9)))), P["fit"] * s.iterations)
            if score(new) > score(best) + P["margin"]:
                best = new
        self.posterior = best
        if s.rate is None:
            credits = meta_rewards(self.steps, s.goal, s.meta_reward)
            self.switch_counts = updated_counts(blank.switch_counts, under_normalised(best), episodes, credits, self.task.query_cost or 0, s.cap)
        return self.first_batch()

    def _acting(self, post):
        cut = self.settings.prior if P["mode"] == 0 else P["mode"]
        out = []
        for c in post:
            m = np.maximum(c - cut, 0)
            out.append(normalised(m + 1e-9 * c))
        return Regions(*out)

    def policy(self) -> Controller:
        start, choices, transitions = self._acting(self.posterior)
        regions, actions = choices.shape
        action, seen, region, after = np.indices(transitions.shape, sparse=True)
        first, begun = np.indices(start.shape, sparse=True)
        moves = build_moves(
            regions * actions,
            (region * actions + action, seen, after, transitions),
            (regions * actions, first, begun, start),
        )
        return Controller(moves=moves, choices=choices, reward_edges=NO_EDGES, **self.task.policy_fields)

    def conclude(self, steps: Array) -> Conclusion:
        if len(steps):
            self.update(steps)
        return Conclusion(self.policy())
