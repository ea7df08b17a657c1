"""What a policy is worth by experience alone, and how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.data.contexts import Contexts
from pomdp_learn.data.experience import episode_starts
from pomdp_learn.inference.ensemble import ensemble_of
from pomdp_learn.inference.hidden_model import HiddenModel, novelty
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.planning.distilling import best_value
from pomdp_learn.planning.horizons import LONG_DISCOUNTS
from pomdp_learn.planning.rollouts import Rollout, roll_out
from pomdp_learn.policies.policy import Policy
from pomdp_learn.trust.corrections import Discrepancy, corrected
from pomdp_learn.trust.critic import Critic
from pomdp_learn.trust.importance import AMPLE, EpisodeWeights, Windows

LEAST_STEPS = 100
LEAST_SAMPLES = 5
LONG_WINDOW = 8
MOST_UNTRIED = 0.1
_WIDENING, _WIDENING_STEPS = 1.2, 400
_SIMULATED_STEPS = 20_000
UNSEEN_EVENTS = 2.3  # -ln(0.1): so many can be expected, and none seen, one time in ten


@dataclass(frozen=True, eq=False)
class Appraisal:
    """A policy's `value` in the model, and `samples[member]` in the ensemble.

    `uses[context * actions + action, state]` is its discounted number of steps in each cell, by its
    `rollout` in the model. `gaps` are the model's errors on the steps that took its last action,
    and on those that have `followed` it for longer, and `influence[gap, block]` is each block's
    part in them. `optimism` has been taken off the values.
    """

    policy: Policy
    value: float
    samples: Array
    uses: sparse.csr_array
    rollout: Rollout
    critic: Critic
    gaps: Array
    influence: Array
    followed: Windows
    optimism: float = 0.0

    @property
    def lifetime(self) -> float:
        return float(self.uses.sum())

    @property
    def choices(self) -> Array:
        """[context, action]: its uses, in any state."""
        return self.uses.sum(axis=1).reshape(-1, len(self.policy.actions))

    def beyond(self, other: "Appraisal") -> sparse.csr_array:
        """The uses that it makes, and the other does not."""
        return (self.uses - other.uses).maximum(0)

    def flattered_by(self, optimism: float) -> "Appraisal":
        more = optimism - self.optimism
        return replace(
            self, value=self.value - more, samples=self.samples - more, optimism=optimism
        )


class Judge:
    """Values policies in a hidden model, its ensemble, and the steps that they were fitted to.

    Experience is counted in cells of a context, an action and a state. A context is what was
    observed, so an action tried in one situation never counts for another that the model merged
    with it.
    """

    def __init__(
        self,
        model: HiddenModel,
        data: Sequences,
        steps: Array,
        horizon: int | None,
        contexts: Contexts,
        rng: np.random.Generator,
    ) -> None:
        """`steps` need their probabilities, and `horizon` is the episodes' time limit, if any."""
        self.model, self.steps, self.horizon, self.contexts = model, steps, horizon, contexts
        self.task, self.members = model.task, ensemble_of(model, data, steps, rng)
        self.block = data.by_step(data.block)
        self._pair = contexts.locate(steps) * len(self.task.actions) + steps["action"]
        self._beliefs = model.beliefs(steps)
        by_pair = sparse.csr_array(
            (np.ones(len(steps), np.float32), (self._pair, np.arange(len(steps)))),
            (len(contexts) * len(self.task.actions), len(steps)),
        )
        self._visits = by_pair @ self._beliefs

    def appraise(self, policy: Policy) -> Appraisal:
        rollout, actions = self._roll_out(policy), len(self.task.actions)
        taken = rollout.steps["action"]
        cells = self.contexts.locate(rollout.steps) * actions + taken, rollout.states
        uses = sparse.csr_array((rollout.weights, cells), self._visits.shape)
        by_state = np.bincount(
            rollout.states * actions + taken, rollout.weights, self.model.size * actions
        )
        critic = Critic(
            self.model, by_state.reshape(-1, actions), self._beliefs, self.steps, self.horizon
        )
        followed = Windows(self.steps, policy.chances_along(self.steps, self.task.masks))
        # Steps that follow the policy are weighed so that each action in each context counts as
        # it would for the policy. If the model is right, their errors have a mean of 0.
        gaps, influence = [], []
        for weights in followed.last_alone, followed.weights:
            totals = np.bincount(self._pair, weights)[self._pair] + 1e-300
            weights = weights * uses.sum(axis=1)[self._pair] / totals
            gaps.append(weights @ critic.errors)
            influence.append(
                np.bincount(self.block, weights * (critic.errors - gaps[-1] / uses.sum()))
            )
        # Every member is simulated with the same random numbers, so their common noise cancels.
        value = self.value_in(policy, self.model, LEAST_SAMPLES * _SIMULATED_STEPS)
        samples = np.array([self.value_in(policy, member.model) for member in self.members])
        samples += value - self.value_in(policy, self.model)
        return Appraisal(
            policy,
            value,
            samples,
            uses,
            rollout,
            critic,
            np.array(gaps),
            np.array(influence),
            followed,
        )

    def value_in(self, policy: Policy, model: HiddenModel, steps: int = _SIMULATED_STEPS) -> float:
        dynamics = model.dynamics(policy.reward_edges)._replace(discount=self._discount)
        return best_value(policy, dynamics, self.task.continuing, steps, 0, self.horizon)

    def modelled(self, found: Appraisal) -> Estimate:
        """The value by the models alone."""
        method = f"learned model, over {self.horizon} steps" if self.horizon else "learned model"
        return self.bounded(self._spread(found.value, found.samples, found.uses, found, method))

    def estimate(self, found: Appraisal, more: Sequence[Discrepancy] = ()) -> Estimate:
        """The value, corrected by measurements, whether or not there is an `objection` to it."""
        checks = [*_checks(found.gaps, found.influence, found), *more]
        if not self.task.continuing and (weights := self._weights(found)).effective_size >= AMPLE:
            checks.append(Discrepancy.between(self.doubly_robust(found, weights), found.value))
        return self.bounded(corrected(self.modelled(found), checks))

    def difference(self, found: Appraisal, other: Appraisal) -> Estimate:
        """A policy's value less that of one which the experience followed.

        What they share cancels, so this is known better than either value.
        """
        value, samples = found.value - other.value, found.samples - other.samples
        estimate = self._spread(value, samples, found.beyond(other), found, "learned model, paired")
        checks = _checks(found.gaps - other.gaps, found.influence - other.influence, found)
        return corrected(estimate, checks)

    def objection(self, found: Appraisal, window: int = 2) -> str | None:
        """Why the experience cannot vouch for a policy, if it cannot.

        Some of it must have followed the policy for `window` steps in a row.
        """
        if len(self.steps) < LEAST_STEPS:
            return f"there are only {len(self.steps)} steps"
        rewards, episodes = self.steps["reward"], len(episode_starts(self.steps))
        if self.task.offline and not self.task.continuing and episodes < LEAST_SAMPLES:
            return f"there are only {episodes} episodes; is the log continuing?"
        ends = self.steps["terminated"].any() or self.steps["next_observation"].min() < 0
        if np.ptp(rewards) == 0 and (self.task.continuing or not (ends and rewards[0])):
            return "every reward so far has been the same"
        if self.untried(found.uses) > MOST_UNTRIED * found.lifetime:
            return "the policy relies on actions that were hardly tried"
        if self._settles(found):
            return "the policy would settle where the experience only passed through"
        if found.followed.count(window) < LEAST_SAMPLES:
            return "the policy's actions were hardly ever taken in a row"
        if (
            self._discount > LONG_DISCOUNTS[-1]
            and not self.horizon
            and found.lifetime > self.steps["time"].max() + 1
        ):
            return "the policy was not seen to end its episodes, which matters at this discount"
        return None

    def untried(self, uses: sparse.csr_array) -> float:
        """How many of these steps are in cells that the experience hardly has."""
        return float(uses.data @ novelty(self._visits_at(uses)))

    def _visits_at(self, uses: sparse.csr_array) -> Array:
        return np.ravel(self._visits[tuple(uses.tocoo().coords)]) if uses.nnz else np.zeros(0)

    def most_optimism(self, found: Appraisal) -> float:
        """The most that choosing a policy can flatter it: two errors for each of its choices."""
        error = np.hypot(found.samples.std(ddof=1), np.linalg.norm(found.influence[0]))
        pair, state = found.uses.tocoo().coords
        choices = np.bincount(grouped(pair // len(self.task.actions), state)[0], found.uses.data)
        return float(2 * error * choices.sum() / np.linalg.norm(choices))

    def luck(self, found: Appraisal, chances: Array) -> Array:
        """[step]: what the model's error there adds to a policy's value, if it acts by
        `chances[step, action]` instead, and reaches each context as often as before."""
        steps, context = self.steps, self._pair // len(self.task.actions)
        reach = found.choices.sum(axis=1)[context] / np.bincount(context)[context]
        change = (chances - found.followed.chances)[np.arange(len(steps)), steps["action"]]
        return reach * change / steps["probability"] * found.critic.errors

    def doubly_robust(self, found: Appraisal, weights: EpisodeWeights | None = None) -> Estimate:
        """The model's value, plus its errors on the steps that follow the policy."""
        if self.task.continuing:
            errors = found.followed.estimate(found.critic.errors, "doubly robust")
            return errors.shifted(found.value)
        values, differences = found.critic.temporal_differences(found.followed.chances)
        starts = values[episode_starts(self.steps)] - found.optimism
        return (weights or self._weights(found)).estimate(differences, "doubly robust", starts)

    def bounded(self, estimate: Estimate) -> Estimate:
        """The estimate, kept to what the rewards that were seen make possible."""
        least, most = self._possible
        low, value, high = np.clip(
            [estimate.interval[0], estimate.value, estimate.interval[1]], least, most
        ).tolist()
        return Estimate(value, (low, high), estimate.method)

    @cached_property
    def _possible(self) -> tuple[float, float]:
        steps, lifetimes = self.steps, [1.0]
        if not self.task.continuing and (steps["time"].any() or not steps["terminated"].all()):
            longest = (
                (self._discount ** np.arange(self.horizon)).sum()
                if self.horizon
                else 1 / (1 - self._discount)
            )
            lifetimes = (
                [1.0, longest] if steps["terminated"].any() or not self.horizon else [longest]
            )
        totals = np.outer([steps["reward"].min(), steps["reward"].max()], lifetimes)
        # What only an end has paid comes at most once.
        going, ending = (steps["reward"][steps["terminated"] == ends] for ends in (False, True))
        least = going.min(initial=0) * max(lifetimes) + ending.min(initial=0)
        most = going.max(initial=0) * max(lifetimes) + ending.max(initial=0)
        return max(totals.min(), least), min(totals.max(), most)

    @property
    def _discount(self) -> float:
        """Just under 1 keeps an undiscounted value finite where no time limit does."""
        return self.task.discount if self.horizon else min(self.task.discount, 1 - 1e-6)

    def _settles(self, found: Appraisal) -> bool:
        """Whether it spends most of its time at an observation that was rare, and never stayed at.

        Each step there may be supported, but not what comes of staying, such as further wear.
        """
        shares = (
            np.bincount(found.rollout.steps["observation"], found.rollout.weights) / found.lifetime
        )
        steps, usual = self.steps, int(shares.argmax())
        there = steps["observation"] == usual
        weights = (
            np.ones(len(steps)) if self.task.continuing else self.task.discount ** steps["time"]
        )
        is_rare = weights @ there < MOST_UNTRIED * shares[usual] * weights.sum()
        return bool(
            shares[usual] > 1 / 2 and is_rare and found.followed.count(LONG_WINDOW, there) < AMPLE
        )

    def _roll_out(self, policy: Policy) -> Rollout:
        edges = np.union1d(policy.reward_edges, self.contexts.edges)
        dynamics = self.model.dynamics(edges)._replace(discount=self._discount)
        return roll_out(
            policy, dynamics, self.task.continuing, _SIMULATED_STEPS, 0, self.horizon, edges
        )

    def _weights(self, found: Appraisal) -> EpisodeWeights:
        return EpisodeWeights(self.steps, found.followed.chances, self.task.discount)

    def _spread(
        self, value: float, samples: Array, uses: sparse.csr_array, found: Appraisal, method: str
    ) -> Estimate:
        """The ensemble's interval, widened for what no refit can show.

        A cell visited n times may hide a surprise of chance 2.3 / (1 + n), independently of the
        others, while the errors in hardly tried cells may all point one way. And the less data
        there is, the more structure the search must have missed.
        """
        # One member whose chain happens to be closed would otherwise set the whole width.
        samples = np.clip(samples, *np.sort(samples)[[1, -2]])
        margin = Estimate.around(0, float(samples.std(ddof=1)), len(samples), method).margin
        margin *= _WIDENING + _WIDENING_STEPS / len(self.steps)
        unseen = np.linalg.norm(
            uses.data * np.minimum(UNSEEN_EVENTS / (1 + self._visits_at(uses)), 1)
        )
        doubt = max(unseen, self.untried(uses))
        below, above = np.hypot(margin, doubt * found.critic.stakes).tolist()
        # The members are only part of the way to a model with no smoothing and all its states.
        low, high = sorted([value, 2 * float(samples.mean()) - value])
        return Estimate(value, (low - below, high + above), method)


def _checks(gaps: Array, influence: Array, found: Appraisal) -> list[Discrepancy]:
    """The errors of the gaps also allow for one surprise that no step happened to show."""
    sizes = np.array([found.followed.count(1), found.followed.effective_size])
    unseen = np.ptp(found.critic.errors) * found.lifetime / (1 + sizes)
    errors = np.hypot(np.linalg.norm(influence, axis=1), unseen)
    return list(map(Discrepancy, gaps.tolist(), errors.tolist()))
