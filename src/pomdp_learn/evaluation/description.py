"""The facts about a problem that `info` prints."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pomdp_learn.core.errors import LimitError
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column
from pomdp_learn.models.model import Model
from pomdp_learn.planning.chains import discounted_values, long_run_distribution
from pomdp_learn.policies.policy import Controller
from pomdp_learn.running.environment import Problem, interface_of, opened, simulator_in
from pomdp_learn.running.spaces import listed_count


def describe_problem(
    problem: Problem,
    continuing: bool = False,
    ends: Sequence[str] = (),
    homing: Sequence[Any] | None = None,
    **making: Any,
) -> dict[str, Any]:
    """`making` is for `make`."""
    with opened(problem, continuing, ends=ends, **making) as env:
        (actions, observed), simulator = interface_of(env), simulator_in(env)
        space = env.observation_space
    if simulator is None:
        count = len(observed) if isinstance(observed, Alphabet) else listed_count(space)
        counts = {"states": None, "actions": len(actions), "observations": count}
        facts: dict[str, Any] = counts | {"discount": None, "random_value": None}
        if making.get("action_names"):
            facts["action_names"] = list(actions.names)
        if not isinstance(observed, Alphabet):
            facts |= _column_facts(observed)
        elif making.get("observation_names"):
            facts["observation_names"] = list(observed.names)
        return facts
    model = simulator.model
    state, _, step = model.steps()
    probabilities, size = step.probability / len(actions), len(model.states)
    chain = sparse.csr_array((probabilities * ~step.ends, (state, step.next_state)), (size, size))
    rewards, discount = np.bincount(state, probabilities * step.reward, size), model.discount
    found = {
        "states": size,
        "actions": len(actions),
        "observations": len(model.emitted_names),
        "discount": discount,
        "random_value": None
        if discount is None or discount == 1
        else float(model.start @ discounted_values(chain, rewards, discount)),
        "action_names": list(actions.names),
        "observation_names": list(model.emitted_names),
        "episodes_end": bool(step.ends.any()),
        "first_observation": not model.blind_start,
    }
    if continuing:
        found["random_average_reward"] = float(long_run_distribution(chain, model.start) @ rewards)
        found |= _homing_facts(model, homing)
    return found


def _column_facts(columns: tuple[Column, ...]) -> dict[str, Any]:
    return {
        "columns": len(columns),
        "number_columns": [column.name for column in columns if column.labels is None] or None,
        "label_columns": [column.name for column in columns if column.labels] or None,
    }


def _homing_facts(model: Model, homing: Sequence[Any] | Controller | None) -> dict[str, Any]:
    from pomdp_learn.evaluation.homing import diagnose, disconnection  # slow to import

    cut = disconnection(model)
    facts: dict[str, Any] = {"connected": cut is None, "disconnection": cut[0] if cut else None}
    try:
        found = diagnose(model, homing)
    except LimitError as error:
        return facts | {"homing_not_diagnosed": str(error)}
    return facts | {
        "contraction": found.contraction,
        "homing_time": found.homing_time,
        "homing_belief": None
        if found.belief is None
        else dict(zip(model.states.names, found.belief.tolist(), strict=True)),
        "best_reward_by_horizon": found.best_rewards or None,
    }
