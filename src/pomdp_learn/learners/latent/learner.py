"""The default learner's loop: refit the model as the data grows, replan, test, and explore."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import check_range, require
from pomdp_learn.data.clock import with_clock
from pomdp_learn.data.experience import joined, no_steps, reward_span
from pomdp_learn.data.seen import Seen
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.data.validation import check_groups, check_same_labels, check_seen, check_steps
from pomdp_learn.inference.clones.windows import visible
from pomdp_learn.inference.em import LEAST_BATCH
from pomdp_learn.inference.selection import Rivals, Selection
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.learners.base import Batch, Conclusion, Learner
from pomdp_learn.learners.from_log import from_log
from pomdp_learn.learners.latent.candidates import LatentFit
from pomdp_learn.learners.latent.exploring import against_advice, exploring, is_stuck
from pomdp_learn.learners.latent.from_trials import from_trials
from pomdp_learn.learners.latent.frontier import Frontier
from pomdp_learn.learners.latent.lateness import Lateness
from pomdp_learn.learners.latent.refit import Refit
from pomdp_learn.learners.latent.rehearsing import goal_is_far, quickest
from pomdp_learn.learners.latent.symbols import Symbols
from pomdp_learn.learners.latent.tabular_planner import planner_for
from pomdp_learn.learners.latent.trials import Trial, few_episodes
from pomdp_learn.offpolicy.dataset import LEAST_STEPS, Dataset
from pomdp_learn.planning.distilling import distil
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.policies.task import Task
from pomdp_learn.running.runner import Behaviour

_GROWTH = 0.25
_TRIAL_SHARE = 0.25
_KEPT_TRIALS = 3
_LEAST_EXPLORING = 40
_REHEARSALS = 100  # each is this share of the steps so far
_STEADY_REFITS = 6
_WORK_A_STEP = 1500
_MOST_WORK = 3e8


@storable("latent-learner")
@dataclass(eq=False)
class LatentLearner(Learner):
    """`settings` is a Latent, and the first `logged` of the steps came from a log, in any `groups`.

    From one refit to the next, which is `due` at that many steps, come a trial, then count-based
    explorers, then the behaviour that is `queued`. Explorers seek the `wanted` tries of each action
    at each observation, and the last set out when so many had been `tried`. `trials` holds the one
    that earned most, and the latest two. `steady` counts the refits since the policy last clearly
    improved.
    """

    settings: Any
    task: Task
    incumbent: Policy
    steps: Array = field(default_factory=no_steps)
    symbols: Symbols = field(default_factory=Symbols)
    rivals: Rivals = field(default_factory=Rivals)
    turns: int = 0
    steady: int = 0
    steady_since: int = 0
    logged: int = 0
    trials: list[Trial] = field(default_factory=list)
    queued: Behaviour | None = None
    due: int = 0
    wanted: int = 1
    tried: int = 0
    groups: Array | None = None

    def validate(self) -> None:
        task, size = self.task, len(self.steps)
        require(hasattr(self.settings, "max_states"), "its settings are another learner's")
        observations = UNLIMITED if task.columns else len(task.observations)
        check_steps("steps", self.steps, len(task.actions), observations)
        self.rivals.check(task)
        counters = self.turns, self.steady, self.steady_since, self.due, self.wanted, self.tried
        check_range("its counters", counters, 0, UNLIMITED)
        check_range("logged", self.logged, 0, size)
        check_groups(self.groups, self.logged)
        check_same_labels(self.incumbent, task)
        for trial in self.trials:
            check_same_labels(trial.policy, task)
            check_range("a trial's start", trial.first, 0, size)
            check_range("a trial's length", trial.length, 1, 3 * size + LEAST_STEPS)
        if self.queued:
            check_same_labels(self.queued.policy, task)
        recorded = self.steps["probability"][self.logged :]
        require(not np.isnan(recorded).any(), "a step has no probability")

    def check_seen(self, seen: Seen) -> None:
        check_seen("steps", self.steps, seen)
        self.symbols.check(seen)

    def first_batch(self) -> Batch:
        return Batch(Behaviour(self.incumbent, exploratory=True), LEAST_STEPS)

    def take_log(self, steps: Array, seen: Seen, groups: Array | None = None) -> Batch:
        self.logged, self.groups = len(steps), groups
        return self.update(steps, seen)

    def update(self, steps: Array, seen: Seen) -> Batch:
        self.steps = joined(self.steps, steps)
        if self.queued and len(self.steps) < self.due:
            self.symbols = self.symbols.extended(seen)
            return self._second_trial() or self._exploration(
                *self.symbols.coded(self.steps, seen, self.task)
            )
        self.queued, size = None, _batch_size(len(self.steps))
        left = self.logged + (self.task.steps or UNLIMITED) - len(self.steps)
        is_last = 2 * size > left
        refit = self._refit(seen, 1, is_last)
        planner, task = refit.planner, refit.planner.model.task
        answers, chance = _answers(refit), planner.value(task.random_policy()).value
        if self._leans_on_log:
            self.incumbent = self._from_log(refit).policy
        else:
            self._replan(refit, answers, chance)
        scale = self.settings.exploration
        has_acted = len(self.steps) > self.logged
        if scale and has_acted and is_stuck(self.steps, len(steps), self.task, chance):
            self.queued = Behaviour(self.task.random_policy(), exploratory=True)
        else:
            self.queued = exploring(planner, refit.steps, answers, scale, size / len(self.steps))
        self.due, self.tried, self.wanted = len(self.steps) + size, 0, planner.tries_wanted
        length = max(int(_TRIAL_SHARE * size), LEAST_STEPS, few_episodes(self.steps, task))
        # A log's policy is always tried, and so is one plan before the end, however long it takes.
        is_owed = is_last and not self.trials and LEAST_STEPS < length <= left
        is_owed |= len(self.steps) == self.logged
        if 2 * length > size and not is_owed:
            return self._exploration(refit.steps, task)
        self._begin_trial(length)
        self.due = max(self.due, len(self.steps) + length + LEAST_STEPS)
        return Batch(Behaviour(self.incumbent), length)

    def policy(self) -> Policy:
        return self.incumbent

    def copy(self) -> Self:
        """Fields are only ever replaced, so the two can share them."""
        return replace(self)

    def as_tested(self, steps: Array, seen: Seen) -> Conclusion:
        steps, task = joined(self.steps, steps), self.task
        tested = [(trial.policy, trial.earned(steps, task)) for trial in self.trials]
        policy, estimate = next((pair for pair in tested[::-1] if pair[1]), (self.incumbent, None))
        if self.settings.max_nodes and isinstance(policy, BeliefPolicy):
            return Conclusion(distil(policy, self.settings.max_nodes).controller)
        return Conclusion(policy, estimate)

    def levelled_off(self) -> bool:
        return self.steady >= _STEADY_REFITS

    def conclude(self, steps: Array, seen: Seen) -> Conclusion:
        self.steps = joined(self.steps, steps)
        if not len(self.steps):
            return Conclusion(
                self.incumbent, warnings=("there is no experience to learn from yet",)
            )
        # A trial speaks only for the encoder that it had, so that one stays.
        refit = self._refit(seen, 2, None if self.trials else True).thorough()
        planner = refit.planner
        if self._leans_on_log:
            conclusion = replace(self._from_log(refit), held_out=None)
        else:
            task = planner.model.task
            chance = planner.value(task.random_policy()).value
            self._replan(refit, _answers(refit), chance)
            conclusion = from_trials(refit, self.incumbent, self.trials)
        conclusion.details["levelled_off_at"] = self.steady_since if self.levelled_off() else None
        return conclusion

    @property
    def _leans_on_log(self) -> bool:
        """While most of the experience is another policy's, a plan needs its support."""
        return 2 * self.logged > len(self.steps)

    def _from_log(self, refit: Refit) -> Conclusion:
        data = Dataset.of(self.steps, refit.seen, replace(self.task, offline=True), self.groups)
        return from_log(data, [self.settings], [LatentFit.final(refit, data)])

    def _refit(self, seen: Seen, turns: int, relearn: bool | None) -> Refit:
        """The encoder is learned again if `relearn`, or if it is due and that is not None."""
        rng, rivals = np.random.default_rng([self.task.seed, self.turns]), self.rivals
        symbols = self.symbols.extended(seen)
        if relearn or (relearn is not None and symbols.are_stale(len(self.steps))):
            before, symbols = symbols, symbols.relearned(self.steps, seen, self.task, self.logged)
            if (overlap := symbols.overlap(before, self.steps)) is not None:
                rivals, turns = rivals.for_other_symbols(overlap), turns + 1
        steps, task = symbols.coded(self.steps, seen, self.task)
        steps, horizon = with_clock(steps, task.discount, task.continuing)
        data = Sequences(steps, len(task.actions))
        selection = Selection(data, steps, self.settings.max_states, self.settings.threads)
        if goal_is_far(steps, task) and len(task.observations) <= self.settings.max_states:
            rivals = Rivals(counted=visible(data))  # drift within cells would pass for memory
        elif not self.turns and len(steps) > LEAST_STEPS:
            rivals = selection.converge(rng)
        else:
            rivals = selection.improve(rivals, range(self.turns, self.turns + turns), rng)
        self.symbols, self.rivals, self.turns = symbols, rivals, self.turns + turns
        edges = data.coding.edges if self.settings.rewards_visible else NO_EDGES
        work = min(_WORK_A_STEP * (LEAST_BATCH + len(steps)), _MOST_WORK)
        tables = (self.settings.max_nodes or UNLIMITED) >= len(task.actions)
        model = rivals.model(task).with_masks(steps)
        caution, lateness = model.stickiness(steps), Lateness.of(steps)
        planner = planner_for(model)(model, edges, horizon, work, rng, tables, caution, lateness)
        return Refit(self.settings, self.task, planner, data, steps, self.steps, seen, symbols)

    def _exploration(self, steps: Array, task: Task) -> Batch:
        """Count-based exploration while it finds something new, then the queued behaviour."""
        left, may_seek = self.due - len(self.steps), self.task.query_cost is None
        may_seek &= self.settings.exploration > 0 and not self._leans_on_log
        if may_seek and goal_is_far(steps, task):
            size = max(len(steps) // _REHEARSALS, _LEAST_EXPLORING)
            plan = quickest(steps, task, explores=True)
            return Batch(Behaviour(plan, exploratory=True), min(size, left))
        frontier = Frontier.of(steps, task, self.wanted) if may_seek else None
        if frontier and frontier.tried > self.tried and 2 * frontier.distance < left:
            self.tried = frontier.tried
            length = max(_LEAST_EXPLORING, 2 * frontier.distance, len(self.steps) / LEAST_STEPS)
            return Batch(frontier.explorer(), int(min(length, left)))
        behaviour, self.queued = self.queued, None
        return Batch(behaviour, left)

    def _replan(self, refit: Refit, answers: Array, chance: float) -> None:
        """Plan in the new model. The incumbent stays unless the new plan does as well there."""
        planner, model = refit.planner, refit.planner.model
        doubt = reward_span(self.steps) * against_advice(answers, model.visits)
        if planner.tables and goal_is_far(refit.steps, model.task):
            challenger: Policy = quickest(refit.steps, model.task, explores=False)
        else:
            challenger = planner.best(-doubt - planner.distrust(self.steps))
        new, old = planner.value(challenger), planner.value(refit.in_symbols(self.incumbent))
        gain, margin = new.value - old.value, float(np.hypot(new.margin, old.margin))
        can_stay = self.incumbent.nodes is None and not planner.caution
        if gain >= -margin or not (can_stay and self.incumbent.encoder is challenger.encoder):
            self.incumbent = challenger
        is_known = model.visits.mean() * model.assurance > LEAST_STEPS / 2
        settled = gain <= margin and new.value - chance > 2 * margin and is_known
        settled = settled and Frontier.of(refit.steps, model.task).distance > len(self.steps)
        self.steady = self.steady + 1 if settled else 0
        if self.steady == 1:
            self.steady_since = len(self.steps)

    def _second_trial(self) -> Batch | None:
        """A much shorter trial that beats the latest may have been lucky, so it is run again."""
        if len(self.trials) < _KEPT_TRIALS:
            return None
        best, *later = self.trials
        length, latest = later[-1].length, later[-1].earned(self.steps, self.task)
        if not latest or 2 * best.length > length or length > self.due - len(self.steps):
            return None
        if best.assured(self.steps, self.task) <= latest.cautious:
            return None
        self.trials = [Trial(best.policy, len(self.steps), length), *later]
        return Batch(Behaviour(best.policy), length)

    def _begin_trial(self, length: int) -> None:
        earlier = sorted(self.trials[:-1], key=lambda trial: trial.assured(self.steps, self.task))
        self.trials = [
            *earlier[-1:],
            *self.trials[-1:],
            Trial(self.incumbent, len(self.steps), length),
        ]


def refit_to(settings: Any, data: Dataset) -> Refit:
    """A model of a log, found from nothing."""
    learner = LatentLearner(settings, data.task, data.task.random_policy(), data.steps)
    return learner._refit(data.seen, 2, True)


def _answers(refit: Refit) -> Array:
    """[state, action]: how often the oracle gave each answer."""
    model, asked = refit.planner.model, np.flatnonzero(refit.steps["asked"])
    if not len(asked):
        return np.zeros_like(model.visits)
    answered = refit.steps["action"][asked, None] == np.arange(len(model.task.actions))
    return model.beliefs(refit.steps)[asked].T @ (1.0 * answered)


def _batch_size(steps: int) -> int:
    """The steps from one refit to the next, a trial included."""
    return max(LEAST_STEPS, int(_GROWTH * steps))
