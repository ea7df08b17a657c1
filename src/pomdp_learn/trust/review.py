"""Comparing a policy with the one that made a log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import fdtrc

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.data.clock import with_clock
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.selection import Selection
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task
from pomdp_learn.trust.corrections import ERRORS_IN_MARGIN, Discrepancy
from pomdp_learn.trust.importance import AMPLE, EpisodeWeights, Windows, measured
from pomdp_learn.trust.judge import LEAST_SAMPLES, LONG_WINDOW, MOST_UNTRIED, Appraisal, Judge
from pomdp_learn.trust.log_evaluation import LogEvaluation
from pomdp_learn.trust.logger import SUPPORT, Logger, has_probabilities


@dataclass(eq=False)
class Review:
    """A log, with models of its logger and of its world. `steps` have their probabilities, which
    were `estimated` or logged. There is no `judge` if a hidden model was `refused`."""

    task: Task
    steps: Array
    logger: Logger
    estimated: bool
    judge: Judge | None
    refused: str = ""

    @classmethod
    def of(cls, steps: Array, task: Task, needed_edges: Array = NO_EDGES) -> "Review":
        """Fit everything. `needed_edges` are those of the policies that will be judged."""
        steps, horizon = with_clock(steps, task.discount, task.continuing)
        logger, rng = Logger.of(steps, task), np.random.default_rng([task.seed, 1])
        data = Sequences(steps, len(task.actions), needed_edges)
        try:
            model = Selection(data, steps).converge(rng).model(task).with_masks(steps)
        except LimitError as error:
            filled = logger.with_probabilities(steps)
            return cls(task, filled, logger, not has_probabilities(steps), None, str(error))
        return cls.by(model, data, steps, horizon, logger, rng)

    @classmethod
    def by(
        cls,
        model: HiddenModel,
        data: Sequences,
        steps: Array,
        horizon: int | None,
        logger: Logger,
        rng: np.random.Generator,
    ) -> "Review":
        """The review by models that have been fitted already."""
        filled = logger.with_probabilities(steps)
        judge = Judge(model, data, filled, horizon, logger.contexts, rng)
        return cls(model.task, filled, logger, not has_probabilities(steps), judge)

    @cached_property
    def copy(self) -> Appraisal:
        """That of the logger's copy, which cannot clearly earn more than the logger did."""
        assert self.judge
        found = self.judge.appraise(self.logger.controller)
        excess = Discrepancy.between(measured(self.steps, self.task, ""), found.value)
        return found.flattered_by(max(-excess.gap, 0) * excess.credence(1))

    def ventures(self, found: Appraisal) -> bool:
        """Whether a policy often goes where the logger's copy does not, and the log hardly has.

        One hardly tried step an episode is enough for a plan to have built on a flaw in the model.
        """
        assert self.judge
        untried = self.judge.untried(found.beyond(self.copy))
        return max(untried, self._straying(found)) > MOST_UNTRIED

    def _straying(self, found: Appraisal) -> float:
        rollout = found.rollout
        return (
            float(rollout.weights @ self.logger.strays(rollout.steps, LONG_WINDOW)) / found.lifetime
        )

    def evaluation(
        self, policy: Policy, found: Appraisal | None, optimism: float = 0.0
    ) -> LogEvaluation:
        """`found` is the judge's appraisal. This log flatters the policy by `optimism`, or by as
        much as the appraisal already allows for."""
        optimism = max(optimism, found.optimism if found else 0)
        task, steps, judge = self.task, self.steps, self.judge
        chances = found.followed.chances if found else policy.chances_along(steps, task.masks)
        weights = (
            Windows(steps, chances)
            if task.continuing
            else EpisodeWeights(steps, chances, task.discount)
        )
        sampled = weights.estimate(steps["reward"], "importance sampling").shifted(-optimism)
        own, objection = measured(steps, task, "logged"), self.refused
        estimate = gain = modelled = robust = None
        lacking: tuple[str, ...] = ()
        actions_matter = True
        if judge and found:
            found = found.flattered_by(optimism)
            objection, lacking = judge.objection(found) or "", self._lacking(found)
            robust, sampled, own = map(judge.bounded, (judge.doubly_robust(found), sampled, own))
            if not objection:
                estimate = judge.bounded(self._doubted(judge.estimate(found), found))
                gain, modelled = self._doubted(self._gain(found), found), judge.modelled(found)
                actions_matter = gain.interval[0] > 0 or self._actions_matter(found)
        is_sound = not (self.estimated or task.continuing) and np.ptp(steps["reward"]) > 0
        if estimate is None and is_sound and weights.effective_size >= AMPLE:
            estimate = robust or sampled
            margin = float(np.hypot(estimate.margin, own.margin))
            gain = Estimate(0, (-margin, margin), estimate.method).shifted(
                estimate.value - own.value
            )
        warnings = self._warnings(weights, "" if estimate else objection)
        return LogEvaluation(
            estimate,
            gain,
            modelled,
            sampled,
            robust,
            own,
            weights.effective_size,
            lacking,
            actions_matter,
            optimism,
            warnings,
        )

    def _gain(self, found: Appraisal) -> Estimate:
        """The gain over the copy, less what the logger gains over its copy by knowing more.

        The logger's value there is what it earned, less the model's errors, which are luck.
        """
        assert self.judge
        paired, steps = self.judge.difference(found, self.copy), self.steps.copy()
        steps["reward"] -= self.copy.critic.errors
        if self.task.continuing:  # short streams need not be typical of the long run
            steps["reward"] = self.copy.value + self.copy.optimism + self.copy.critic.advantages
        else:  # how episodes happened to start is luck too, and is shared
            starts = self.copy.critic.values[steps["time"] == 0]
            steps["reward"][steps["time"] == 0] -= starts - starts.mean()
        logged = measured(steps, self.task, "")
        lead = logged.value - self.copy.value
        (low, high), value = paired.interval, paired.value - lead
        below, above = np.hypot([paired.value - low, high - paired.value], logged.margin).tolist()
        # A lead below 0 is chance, or a copy's luck, and proves nothing of a policy.
        low = min(value, paired.value) - below
        return Estimate(min(value, high), (low, max(value + above, low)), paired.method)

    def advantage(self, found: Appraisal, other: Appraisal) -> Estimate:
        """One policy's value less another's. The log followed neither, so each is doubted."""
        assert self.judge
        one, back = self.judge.difference(found, other), self.judge.difference(other, found)
        ends = *one.interval, *back.negated().interval
        gain = Estimate((one.value - back.value) / 2, (min(ends), max(ends)), one.method)
        return self._doubted(self._doubted(gain, found).negated(), other).negated()

    def confounding(self, found: Appraisal) -> float:
        """What a policy may lose in steps where the logger knew better, and no model can tell.

        The ratios of its chances to the logger's have a mean of 1 in each context, less the share
        of its actions that the logger would not have taken there. Those may turn out as badly as
        any step. Steps that stray may cost two standard deviations of the reward.
        """
        steps, at = self.steps, self.logger.contexts.locate(self.steps)
        ratios = (
            found.followed.chances[np.arange(len(steps)), steps["action"]] / steps["probability"]
        )
        size, total, squares = (
            np.bincount(at, ratios**power, len(found.choices)) for power in range(3)
        )
        means = (total + 1) / (size + 1)
        errors = np.sqrt(np.maximum(squares - total * means, 0) + 1) / (size + 1)
        missing = np.maximum(1 - means - ERRORS_IN_MARGIN * errors, 0) @ found.choices.sum(axis=1)
        straying = max(self._straying(found) - self._straying(self.copy), 0) * found.lifetime
        return max(missing * found.critic.stakes[0], 2 * steps["reward"].std() * straying)

    def _doubted(self, estimate: Estimate, found: Appraisal) -> Estimate:
        """With room below for confounding, for memory of the logger's that was not found, and for
        as much optimism again, since that is only roughly known."""
        unexplained = self.estimated * self.logger.unexplained(self.steps) * found.lifetime
        losses = self.confounding(found), 2 * self.steps["reward"].std() * unexplained
        return estimate.reaching_down(float(np.hypot(max(losses), found.optimism)))

    def _actions_matter(self, found: Appraisal) -> bool:
        assert self.judge
        if _rewards_depend_on_actions(self.steps, len(self.task.actions)):
            return True
        chance = self.judge.appraise(self.task.random_policy())
        if self.judge.objection(chance) or len(self.task.actions) == 1:
            return True
        gains = (self.judge.difference(other, chance).interval for other in (found, self.copy))
        return any(low > 0 or high < 0 for low, high in gains)

    def _lacking(self, found: Appraisal) -> tuple[str, ...]:
        """The actions without support, in the contexts where the policy spends most time."""
        counts, task = self.logger.counts, self.task
        uses = found.choices
        interest = (counts < SUPPORT) * (uses + 1e-6 * uses.sum(axis=1, keepdims=True))
        phrases = []
        for context in np.argsort(-interest.max(axis=1), kind="stable")[:LEAST_SAMPLES]:
            order = np.argsort(-interest[context], kind="stable")[:LEAST_SAMPLES]
            listed = [
                f"{task.actions.names[action]} ({counts[context, action]:.0f} steps)"
                for action in order[interest[context, order] > 0]
            ]
            history = self.logger.contexts.words(context, task.actions, task.observations)
            if listed:
                phrases.append(
                    f"{', '.join(listed)} after {', then '.join(history) or 'a new observation'}"
                )
        return tuple(phrases)

    def _warnings(self, weights: EpisodeWeights | Windows, objection: str) -> tuple[str, ...]:
        notes = [f"the log is too thin to judge the policy: {objection}"] if objection else []
        if self.estimated:
            notes.append(
                "the log has no probabilities, so they were estimated from its recent history"
            )
        if weights.effective_size < AMPLE:
            notes.append(
                f"the log seldom acts as the policy would (effective sample size "
                f"{weights.effective_size:.0f}), so importance sampling and the doubly robust "
                "estimate say little"
            )
        if isinstance(weights, Windows):
            notes.append(
                f"in a stream, importance sampling corrects only for the last "
                f"{weights.window} actions"
            )
        return tuple(notes)


def _rewards_depend_on_actions(steps: Array, actions: int) -> bool:
    """By an analysis of variance within each observation, which needs no model."""
    rewards, seen = steps["reward"] - steps["reward"].mean(), steps["observation"].astype(np.int64)
    squares, means = [], []
    for keys in seen, seen * actions + steps["action"]:
        _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        squares.append(((rewards - (np.bincount(group, rewards) / sizes)[group]) ** 2).sum())
        means.append(len(sizes))
    more, left = means[1] - means[0], len(steps) - means[1]
    if not (more and left):
        return False
    ratio = (squares[0] - squares[1]) / more / (squares[1] / left + 1e-300)
    return bool(fdtrc(more, left, ratio) < 0.01)
