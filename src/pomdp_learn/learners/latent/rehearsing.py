"""Finding a far goal among the cells of a grid, by replanning often.

Readings drift within a cell, so a counted model misjudges any route until it has been driven. A
plan that is remade only at each refit stays stuck for a whole batch, and random actions teach
little: a cell is crossed in several steps, and the model credits only the last.
"""

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.discounts import DEFAULT_DISCOUNT
from pomdp_learn.inference.hidden_model import novelty
from pomdp_learn.learners.latent.exploring import impatience
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.planning.tabular import action_values
from pomdp_learn.policies.context_controllers import lookup_table
from pomdp_learn.policies.features import Groups
from pomdp_learn.policies.policy import Controller
from pomdp_learn.policies.task import Task

_FAR = 2 / (1 - DEFAULT_DISCOUNT)
_DISCOUNT = 0.99


def goal_is_far(steps: Array, task: Task) -> bool:
    """Whether the symbols are a grid, no reward on the way gives a hint, and long episodes have
    either not finished, or finished late and been better for it."""
    features, ended = task.encoder.features if task.encoder else (), steps["terminated"]
    is_grid = sum(not isinstance(feature, Groups) for feature in features) > 1
    if task.continuing or task.offline or task.masks is not None or not is_grid:
        return False
    if steps["time"].max() < _FAR or np.ptp(steps["reward"][~ended]) > 0:
        return False
    if not ended.any():
        return True
    is_goal = impatience(steps, DEFAULT_DISCOUNT) > 1 and (steps["reward"][~ended] <= 0).all()
    return bool(is_goal and steps["time"][ended].min() > _FAR)


def quickest(steps: Array, task: Task, explores: bool) -> Controller:
    """The quickest way to an end in a counted model, which is hardly discounted.

    A pair that was tried n times has novelty 1 / (1 + n)^2. If the plan `explores`, that comes off
    its cost of 1, and an untried pair is as good as an end. If not, it is a chance of never ending.
    """
    size, actions = len(task.observations), len(task.actions)
    pair = steps["observation"] * np.int64(actions) + steps["action"]
    visits = np.bincount(pair, minlength=size * actions)
    onward = ~steps["terminated"] & (steps["next_observation"] >= 0)
    arc, first = grouped(pair[onward], steps["next_observation"][onward])
    row, target = pair[onward][first], steps["next_observation"][onward][first]
    arcs = row, OTHER, target, np.bincount(arc) / visits[row]
    moves = build_moves(size * actions, arcs, (size * actions, OTHER, 0, np.ones(1)))
    new = novelty(visits.reshape(size, actions))
    rewards = new - 1 if explores else -1 - new / (1 - _DISCOUNT)
    best = action_values(Dynamics(moves, rewards, _DISCOUNT)).argmax(axis=1)
    return lookup_table(np.arange(size), best, task)
