"""The default learner's loop: refit the model as the data grows, replan, test, and explore."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import check_range, require
from pomdp_learn.data.clock import with_clock
from pomdp_learn.data.experience import episode_starts, joined, no_steps
from pomdp_learn.data.seen import Seen
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.data.validation import check_same_labels, check_seen, check_steps
from pomdp_learn.inference.counts import Counts
from pomdp_learn.inference.em import LEAST_BATCH, full_passes
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.search import Search
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.learners.base import Batch, Conclusion, Learner
from pomdp_learn.learners.latent.exploring import against_advice, exploring, reward_span, roaming
from pomdp_learn.learners.latent.from_log import from_log
from pomdp_learn.learners.latent.from_trials import from_trials
from pomdp_learn.learners.latent.planner import Planner
from pomdp_learn.learners.latent.refit import Refit
from pomdp_learn.learners.latent.trials import Trial, earned
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.policies.task import Task
from pomdp_learn.running.runner import Behaviour
from pomdp_learn.trust.improvement import prospect
from pomdp_learn.trust.judge import LEAST_STEPS
from pomdp_learn.trust.logger import with_probabilities

_GROWTH = 0.25
_TRIAL_SHARE = 0.25
_STEADY_REFITS = 6
_ROAMING_STEPS = 20_000
_WORK_A_STEP = 1500
_MOST_WORK = 3e8


@storable("latent-learner")
@dataclass(eq=False)
class LatentLearner(Learner):
    """`settings` is a Latent, and the first `logged` of the steps came from a log.

    `trials` holds the one that earned most, and the latest two. While one runs, the exploring
    behaviour is `queued`. `steady` counts the refits since the policy last clearly improved.
    """

    settings: Any
    task: Task
    incumbent: Policy
    steps: Array = field(default_factory=no_steps)
    counts: Counts | None = None
    turns: int = 0
    steady: int = 0
    steady_since: int = 0
    logged: int = 0
    trials: list[Trial] = field(default_factory=list)
    queued: Behaviour | None = None

    def validate(self) -> None:
        task, size = self.task, len(self.steps)
        require(hasattr(self.settings, "max_states"), "its settings are another learner's")
        check_steps("steps", self.steps, len(task.actions), len(task.observations))
        require(
            self.counts is None or self.counts.coding.actions == len(task.actions),
            "its model is for other actions",
        )
        check_range("its counters", [self.turns, self.steady, self.steady_since], 0, UNLIMITED)
        check_range("logged", self.logged, 0, size)
        check_same_labels(self.incumbent, task)
        for trial in self.trials:
            check_same_labels(trial.policy, task)
            check_range("a trial's start", trial.first, 0, size)
            check_range("a trial's length", trial.length, 1, 3 * size + LEAST_STEPS)
        if self.queued:
            require(self.trials, "a behaviour is queued behind no trial")
            check_same_labels(self.queued.policy, task)
        recorded = self.steps["probability"][self.logged :]
        require(not np.isnan(recorded).any(), "a step has no probability")

    def check_seen(self, seen: Seen) -> None:
        check_seen("steps", self.steps, seen)

    def first_batch(self) -> Batch:
        return Batch(Behaviour(self.incumbent, exploratory=True), LEAST_STEPS)

    def take_log(self, steps: Array, seen: Seen) -> Batch:
        self.logged = len(steps)
        if self.task.offline:  # there is no batch to choose, so the work can wait for `conclude`
            self.steps = steps
            return self.first_batch()
        return self.update(steps, seen)

    def update(self, steps: Array, seen: Seen) -> Batch:
        self.steps = joined(self.steps, steps)
        if self.queued:
            behaviour, self.queued = self.queued, None
            return Batch(
                behaviour, max(_batch_size(self.trials[-1].first) - len(steps), LEAST_STEPS)
            )
        refit = self._refit(1)
        answers, chance = self._answers(refit), refit.planner.value(self.task.random_policy()).value
        if self._leans_on_log:
            self.incumbent = from_log(refit).policy
        else:
            self._replan(refit.planner, answers, chance)
        size = _batch_size(len(self.steps))
        behaviour = self._wanderer(len(steps), chance, refit.planner.rng) or exploring(
            replace(refit.planner, work=refit.planner.work / 2),
            refit.steps,
            answers,
            self.settings.exploration,
            size / len(self.steps),
        )
        episode = 0 if self.task.continuing else len(self.steps) / len(episode_starts(self.steps))
        length = int(max(_TRIAL_SHARE * size, LEAST_STEPS, 3 * episode))
        if 2 * length > size and len(self.steps) > self.logged:  # a log's policy is always tried
            return Batch(behaviour, size)
        self._begin_trial(length)
        self.queued = behaviour
        return Batch(Behaviour(self.incumbent), length)

    def policy(self) -> Policy:
        return self.incumbent

    def levelled_off(self) -> bool:
        return self.steady >= _STEADY_REFITS

    def conclude(self, steps: Array, seen: Seen) -> Conclusion:
        self.steps = joined(self.steps, steps)
        if not len(self.steps):
            return Conclusion(
                self.incumbent, warnings=("there is no experience to learn from yet",)
            )
        refit = self._refit(2)
        refit.planner = replace(refit.planner, work=3 * refit.planner.work)
        if self.task.offline:
            return from_log(refit)
        if self._leans_on_log:
            conclusion = replace(from_log(refit), held_out=None)
        else:
            chance = refit.planner.value(self.task.random_policy()).value
            self._replan(refit.planner, self._answers(refit), chance)
            conclusion = from_trials(refit, self.incumbent, self.trials)
        conclusion.details["levelled_off_at"] = self.steady_since if self.levelled_off() else None
        return conclusion

    @property
    def _leans_on_log(self) -> bool:
        """While most of the experience is another policy's, a plan needs its support."""
        return 2 * self.logged > len(self.steps)

    def _refit(self, turns: int) -> Refit:
        rng, task = np.random.default_rng([self.task.seed, self.turns]), self.task
        if not task.offline:
            self.steps = with_probabilities(self.steps, task)
        steps, horizon = with_clock(self.steps, task.discount, task.continuing)
        data = Sequences(steps, len(task.actions))
        search = Search(data, self.settings.max_states, self.settings.threads)
        if self.counts is None and len(steps) > LEAST_STEPS:
            self.counts = search.converge(rng)
        else:
            self.counts = search.improve(self.counts, range(self.turns, self.turns + turns), rng)
        self.turns += turns
        edges = data.coding.edges if self.settings.rewards_visible else NO_EDGES
        work = min(_WORK_A_STEP * (LEAST_BATCH + len(steps)), _MOST_WORK)
        planner = Planner(HiddenModel(self.counts, task), edges, horizon, work, rng)
        return Refit(self.settings, planner, data, steps)

    def _answers(self, refit: Refit) -> Array:
        """[state, action]: how often the oracle gave each answer."""
        counts = refit.planner.model.counts
        if not self.steps["asked"].any():
            return np.zeros_like(counts.visits)
        asked = np.insert(self.steps["asked"], episode_starts(self.steps), False)
        return full_passes(counts, refit.data.weighted(asked), 1).visits

    def _replan(self, planner: Planner, answers: Array, chance: float) -> None:
        """Plan in the new model. The incumbent stays unless the new plan does as well there."""
        visits = planner.model.counts.visits
        challenger = planner.best(-reward_span(self.steps) * against_advice(answers, visits))
        new, old = planner.value(challenger), planner.value(self.incumbent)
        gain, margin = new.value - old.value, float(np.hypot(new.margin, old.margin))
        if gain >= -margin or not isinstance(self.incumbent, BeliefPolicy):
            self.incumbent = challenger
        lead = new.value - chance
        settled = gain <= margin and lead > 2 * margin and visits.mean() > LEAST_STEPS / 2
        self.steady = self.steady + 1 if settled else 0
        if self.steady == 1:
            self.steady_since = len(self.steps)

    def _begin_trial(self, length: int) -> None:
        earlier = sorted(self.trials[:-1], key=lambda trial: trial.assured(self.steps, self.task))
        self.trials = [
            *earlier[-1:],
            *self.trials[-1:],
            Trial(self.incumbent, len(self.steps), length),
        ]

    def _wanderer(self, length: int, chance: float, rng: np.random.Generator) -> Behaviour | None:
        """A behaviour that ignores the model, after a batch of `length` steps in which it failed.

        A wrong model can keep its own behaviour in a loop, where no data would ever correct it.
        """
        steps, batch = self.steps, self.steps[-length:]
        if not self.settings.exploration or batch["explored"].all() or batch["asked"].any():
            return None
        if len(steps) == self.logged:
            return None
        rewards = steps["reward"]
        barren = np.median(batch["reward"]) == rewards.max() and not steps["terminated"].any()
        if barren and (len(rewards) < _ROAMING_STEPS or np.ptp(rewards) == 0):
            return roaming(self.task, rng)
        ran = Trial(self.incumbent, len(steps) - length, length).own(steps, self.task)
        if (found := earned(ran, self.task, steps)) and prospect(found) <= chance:
            return Behaviour(self.task.random_policy(), exploratory=True)
        return None


def _batch_size(steps: int) -> int:
    """The steps from one refit to the next, a trial included."""
    return max(LEAST_STEPS, int(_GROWTH * steps))
