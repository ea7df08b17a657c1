"""What a run's steps say of its policy and its model, kept small enough to store without them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.validation import check_array
from pomdp_learn.data.experience import cut_into_episodes
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.learners.base import Experience
from pomdp_learn.offpolicy.lacking import SUPPORT
from pomdp_learn.policies.policy import BeliefPolicy, Policy
from pomdp_learn.report.phrases import action_names, joined_words, observation_words
from pomdp_learn.report.timeline import Timeline
from pomdp_learn.report.usage import is_traceable, nodes_along, shares_symbols

_MOST_STEPS, _LEAST_STEPS = 100_000, 5_000
_WORK = 1e8  # steps times the entries of a table that each one reads
_STRETCHES, _LONGEST_STRETCH = 40, 500
_HELD_SHARE = 0.25
_LEAST_DEPARTURE = 0.1
_MOST_DEPARTURES = 10
_LEAST_GROUP, _GROUPS, _MOST_ACTIONS = 20, 5, 8


@storable("departure")
@dataclass(frozen=True)
class Departure:
    """In `steps` of the log that showed `situation`, the policy would take `action`. The log took
    it in `taken` of them, and its commonest other action there was `instead`."""

    situation: str
    action: str
    steps: int
    taken: int
    instead: str

    @property
    def evidence(self) -> str:
        """How well the log can speak for the action there, in a word."""
        if self.taken >= SUPPORT:
            return "strong" if self.taken >= 5 * SUPPORT else "fair"
        return "thin" if self.taken else "none"


@storable("reward-group")
@dataclass(frozen=True)
class RewardGroup:
    """Held-out steps of one action that had much the same forecast."""

    action: int
    name: str
    steps: int
    predicted: float
    earned: Estimate

    @property
    def is_met(self) -> bool:
        low, high = self.earned.interval
        slack = 0.02 * max(abs(self.predicted), high - low)
        return low - slack <= self.predicted <= high + slack


@storable("reward-check")
@dataclass(frozen=True)
class RewardCheck:
    """Forecasts of the rewards of `steps` that the model was refitted without.

    `error` is their root mean square error, and `plain_error` that of each action's mean reward.
    """

    steps: int
    error: float
    plain_error: float
    groups: tuple[RewardGroup, ...]


@storable("evidence")
@dataclass(frozen=True, eq=False)
class Evidence:
    """From `steps` steps, which are a sample of a long run's.

    `disagreement` is the share of a log's steps at which the policy is led to another action.
    `tries[node, action]` counts the actions that were taken while a controller was at each node.
    """

    steps: int
    horizon: int | None
    timeline: Timeline
    reward_check: RewardCheck | None
    departures: tuple[Departure, ...]
    disagreement: float
    tries: Array | None

    def validate(self) -> None:
        if self.tries is not None:
            check_array("tries", self.tries, np.float64, (None, None), 0)
        check_array("the horizon", np.array([self.horizon or 1]), np.int64, (1,), 1)

    @classmethod
    def of(
        cls, experience: Experience, policy: Policy, model: HiddenModel | None, is_log: bool
    ) -> "Evidence":
        rng = np.random.default_rng(0)
        steps = _sample(experience.steps, _affordable(policy, model), rng)
        check = _reward_check(model, steps, rng) if model else None
        if model and not shares_symbols(policy, model):
            timeline = Timeline.of(steps, None, model.task.random_policy(), model, is_log)
            return cls(len(steps), experience.horizon, timeline, check, (), 0.0, None)
        probabilities = policy.probabilities_along(steps, experience.masks)
        departures, disagreement = (
            _departures(policy, steps, probabilities) if is_log else ((), 0.0)
        )
        tries = None
        if is_log and is_traceable(policy):
            cells = np.ones(len(steps)), (steps["action"], np.arange(len(steps)))
            taken = sparse.csr_array(cells, (len(policy.actions), len(steps)))
            tries = (taken @ nodes_along(policy, steps)).T.toarray(order="C")
        timeline = Timeline.of(steps, probabilities, policy, model, is_log)
        return cls(len(steps), experience.horizon, timeline, check, departures, disagreement, tries)


def _affordable(policy: Policy, model: HiddenModel | None) -> int:
    """How many steps can be followed in a fraction of a second."""
    work = 50 * len(policy.actions) + (min(model.size, 64) ** 2 if model else 0)
    if isinstance(policy, BeliefPolicy):
        work += min(len(policy.vectors), 64) * len(policy.vector_actions) // 4
    elif policy.nodes and is_traceable(policy):
        work += policy.nodes * (20 if policy.moves.weight.min() == 1 else policy.nodes)
    return int(np.clip(_WORK / work, _LEAST_STEPS, _MOST_STEPS))


def _stretches(steps: Array, longest: int) -> Array:
    """[step]: the number of its episode, or of its part of one that is over `longest`."""
    return np.cumsum(steps["time"] % longest == 0) - 1


def _sample(steps: Array, most: int, rng: np.random.Generator) -> Array:
    """About `most` steps, in stretches from all over."""
    if len(steps) <= most:
        return steps
    stretch = _stretches(steps, _LONGEST_STRETCH)
    kept = (rng.permutation(stretch[-1] + 1) < (stretch[-1] + 1) * most / len(steps))[stretch]
    return cut_into_episodes(steps[kept])


def _departures(
    policy: Policy, steps: Array, probabilities: Array
) -> tuple[tuple[Departure, ...], float]:
    """The observations at which the policy takes an action clearly more often than the log did."""
    names, advised, taken = (
        action_names(policy.actions),
        probabilities.argmax(axis=1),
        steps["action"],
    )
    keys = steps["observation"].astype(np.int64) * len(names) + advised
    pairs, pair, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    observation, action = np.divmod(pairs, len(names))
    wanted = np.bincount(pair, probabilities.max(axis=1)) / sizes
    agreed = np.bincount(pair, taken == advised)
    excess = wanted - agreed / sizes
    noise = np.sqrt(np.maximum(wanted * (1 - wanted), 0) / sizes)
    departs = np.flatnonzero(excess > np.maximum(_LEAST_DEPARTURE, 3 * noise))
    # Where they are many, those with one action are pooled, but never the thin with the supported.
    pool = np.full(len(pairs), -1)
    is_few = len(departs) <= _MOST_DEPARTURES
    pool[departs] = departs if is_few else (2 * action + (agreed < SUPPORT))[departs]
    weights = np.bincount(pool[departs], (excess * sizes)[departs])
    found = []
    for own in np.argsort(-weights, kind="stable")[
        : min(np.count_nonzero(weights), _MOST_DEPARTURES)
    ]:
        members, there = pool == own, pool[pair] == own
        others = np.bincount(taken[there & (taken != advised)])
        words = observation_words(policy, observation[members])
        found.append(
            Departure(
                joined_words(words),
                names[action[members][0]],
                int(sizes[members].sum()),
                int(agreed[members].sum()),
                names[others.argmax()],
            )
        )
    return tuple(found), float(weights.sum() / len(steps))


def _reward_check(model: HiddenModel, steps: Array, rng: np.random.Generator) -> RewardCheck | None:
    stretch = _stretches(steps, int(np.clip(len(steps) // _STRETCHES, 1, _LONGEST_STRETCH)))
    held = (rng.permutation(stretch[-1] + 1) < _HELD_SHARE * (stretch[-1] + 1))[stretch]
    if min(held.sum(), (~held).sum()) < _LEAST_GROUP or np.ptp(steps["reward"]) == 0:
        return None
    refitted, actions = model.without(steps, held), len(model.task.actions)
    action, earned = steps["action"][held], steps["reward"][held]
    # Beliefs are in single precision, so what all states share is added apart from them.
    shared = refitted.rewards.mean()
    forecasts = refitted.beliefs(steps)[np.flatnonzero(held)] @ (refitted.rewards - shared)
    predicted = shared + forecasts[np.arange(len(action)), action]
    rest = steps[~held]
    totals = np.bincount(rest["action"], rest["reward"], actions) + 1e-9 * rest["reward"].mean()
    plain = totals / (np.bincount(rest["action"], minlength=actions) + 1e-9)
    groups = []
    for own in np.argsort(-np.bincount(action), kind="stable")[:_MOST_ACTIONS].tolist():
        at = np.flatnonzero(action == own)
        if len(at) < _LEAST_GROUP:
            break
        low, width = predicted[at].min(), max(np.ptp(predicted[at]), np.ptp(predicted) / 4)
        bins = np.minimum((predicted[at] - low) / (width + 1e-300) * _GROUPS, _GROUPS - 1)
        for members in (at[bins.astype(int) == index] for index in range(_GROUPS)):
            if len(members) >= _LEAST_GROUP:
                mean = Estimate.of_mean(earned[members], "held out")
                name, forecast = action_names(model.task.actions)[own], predicted[members].mean()
                groups.append(RewardGroup(own, name, len(members), float(forecast), mean))
    errors = (
        float(np.sqrt(np.mean((earned - guess) ** 2))) for guess in (predicted, plain[action])
    )
    return RewardCheck(len(action), next(errors), next(errors), tuple(groups))
