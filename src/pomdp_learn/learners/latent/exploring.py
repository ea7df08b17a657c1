"""Behaviours that gather what the model lacks."""

import numpy as np
from scipy.special import ndtr

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import DEFAULT_DISCOUNT
from pomdp_learn.data.experience import reward_span
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.learners.latent.planner import Planner
from pomdp_learn.learners.latent.trials import earned, few_episodes, own_steps
from pomdp_learn.policies.task import Task
from pomdp_learn.running.runner import Behaviour

_TEMPERATURE = 0.8
_LEAST_NOISE = 1 / 12  # of the rewards' range
_ANSWERS_A_STATE = 4
_BLIND_ANSWERS = 200


def exploring(
    planner: Planner, steps: Array, answers: Array, scale: float, growth: float
) -> Behaviour:
    """Optimism about what is little tried, and second-best actions at a falling cost.

    `answers[state, action]` counts the oracle's, and the batch is `growth` times the data so far.
    """
    task, visits = planner.model.task, planner.model.visits
    rewards, span = steps["reward"], reward_span(steps)
    bonus = optimism(planner.model) - against_advice(answers, visits)
    policy = planner.with_every_action(span * bonus)
    # Each step gives up about the standard error of a mean reward with this much data.
    noise = max(rewards[len(rewards) // 2 :].std(), _LEAST_NOISE * span)
    regret = _TEMPERATURE * scale * noise * np.sqrt(visits.size / len(rewards))
    temperature = float(regret / max(len(task.actions) - 1, 1))
    heating = impatience(steps, planner.dynamics.discount)
    if task.query_cost is None:
        return Behaviour(policy, temperature=temperature, impatience=heating)
    if np.ptp(rewards) == 0:  # nothing says yet what is at stake, and the oracle may show it
        switch = np.full(len(visits), float(answers.sum() < _BLIND_ANSWERS))
    else:
        wanted = answers_wanted(planner.action_values(), visits, span, task.query_cost)
        switch = np.clip((wanted - answers.sum(axis=1)) / (growth * visits.sum(axis=1) + 1), 0, 1)
    return Behaviour(policy, switch, True, temperature, heating)


def optimism(model: HiddenModel) -> Array:
    """[state, action]: the bonus for what is little known and allowed, as a share of the span."""
    return model.novelty * (model.availability.shares if model.availability else 1)


def impatience(steps: Array, discount: float) -> float:
    """What the temperature is multiplied by at each step of an episode.

    Where the aim is to finish, late steps count for little, and a long episode is a stuck one.
    Where an end is a failure, or never comes, they are ordinary operation.
    """
    ended, rewards = steps["terminated"], steps["reward"]
    to_finish = ended.any() and rewards[ended].mean() >= rewards.mean()
    return 1 / max(discount, DEFAULT_DISCOUNT) if to_finish else 1.0


def is_stuck(steps: Array, length: int, task: Task, chance: float) -> bool:
    """Whether the model's behaviour earned no more in the last `length` steps than `chance`, which
    is what it expects of acting at random.

    A wrong model can keep its own behaviour in a loop, where no data would ever correct it.
    """
    batch = steps[-length:]
    if batch["explored"].all() or batch["asked"].any():
        return False
    recent = steps[-max(length, few_episodes(steps, task)) :]
    found = earned(own_steps(recent, task), task, steps)
    return found is not None and found.cautious <= chance


def against_advice(answers: Array, visits: Array) -> Array:
    """[state, action], from 0 to 1/2: how far the oracle speaks against a little-tried action.

    With n answers in the state, of which k were this action, and v visits to the action:

        (n - k) / (n + 1) * (1 - k / n) / (2 sqrt(1 + v))
    """
    asked = answers.sum(axis=1, keepdims=True)
    against = (asked - answers) / (asked + 1) * (1 - answers / (asked + 1e-9))
    return against / np.sqrt(1 + visits) / 2


def answers_wanted(worth: Array, visits: Array, span: float, cost: float) -> Array:
    """[state]: how many of the oracle's answers are worth their `cost`.

    An action is g below the best, with error e = span sqrt(1 / (1 + v) + 1 / (1 + v_best)) after
    v visits. The expected regret of passing it over is e (pdf(g / e) - g / e * cdf(-g / e)). The
    k-th answer may save the largest such regret on as many visits again as the state has had,
    divided by (1 + k)^2, and answers are bought until that falls to the cost.
    """
    best = worth.argmax(axis=1, keepdims=True)
    variances = 1 / (1 + visits)
    errors = span * np.sqrt(variances + np.take_along_axis(variances, best, 1))
    z = (worth.max(axis=1, keepdims=True) - worth) / errors
    regrets = errors * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
    np.put_along_axis(regrets, best, 0, 1)
    savings = regrets.max(axis=1) * visits.sum(axis=1)
    return np.minimum(np.sqrt(savings / (cost + 1e-300)) - 1, _ANSWERS_A_STATE)
