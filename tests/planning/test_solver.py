import json

import numpy as np
import pytest
from support import dense_tables, model_from, same_policy

import pomdp_learn as pl
from pomdp_learn.planning.memoryless import best_memoryless


def by_enumeration(tables, belief, horizon, discount):
    if not horizon:
        return 0
    return max(
        belief @ rewards
        + discount
        * sum(
            by_enumeration(tables, belief @ moved * seen, horizon - 1, discount)
            for seen in emitted.T
        )
        for rewards, moved, emitted in zip(
            tables["rewards"], tables["transitions"], tables["emissions"], strict=True
        )
    )


@pytest.mark.parametrize("method", ["search", "pbvi"])
@pytest.mark.parametrize(("seed", "discount"), [(0, 1), (1, 1), (2, 0.9), (3, 0.5), (4, 0)])
def test_a_finite_horizon_matches_enumeration(seed, discount, method):
    tables = dense_tables(seed)
    tables["rewards"] -= 0.5
    best = by_enumeration(tables, tables["start"], 5, discount)
    model = model_from(tables, discount=discount)
    solution = pl.solve(
        model, horizon=5, gap=1e-7, method=method, time=None, rounds=200 if method == "pbvi" else 10
    )
    assert best - 1e-5 <= solution.lower <= best + 1e-9 <= solution.upper + 2e-9
    assert pl.evaluate(solution.policy, pl.make(model, max_steps=5)).value == pytest.approx(
        best, abs=1e-5
    )


@pytest.mark.parametrize("method", ["search", "pbvi"])
def test_tiger_has_its_published_value(method):
    solution = pl.solve("tiger", continuing=True, method=method)
    assert 19.3713684 - 1e-3 <= solution.lower <= 19.3713684 <= solution.upper


def test_bounds_agree_with_sarsop(public_data):
    for name, known in json.loads((public_data / "corpus/solver_values.json").read_text()).items():
        solution = pl.solve(public_data / "corpus" / name, time=None, rounds=20)
        slack = 1e-5 * abs(known["upper"])
        assert solution.lower <= known["upper"] + slack, name
        assert solution.upper >= known["lower"] - slack, name
        if known["status"] == "converged":
            assert solution.lower >= known["lower"] - 1e-3, name


def test_planning_by_rounds_can_be_repeated():
    one, other = (pl.solve("grid4x3", time=None, rounds=6, threads=2) for _ in range(2))
    assert same_policy(one.policy, other.policy)


def test_discount_one_needs_a_horizon():
    with pytest.raises(pl.PomdpError, match="horizon"):
        pl.solve("tiger", discount=1)


def test_tiger_distils_to_the_familiar_five_nodes():
    controller, _, faithful = pl.distil(pl.solve("tiger", continuing=True).policy)
    assert (controller.nodes, faithful) == (5, True)
    assert pl.evaluate(controller, pl.make("tiger", True), continuing=False).value == pytest.approx(
        19.3713684
    )


def test_a_node_limit_is_kept_and_its_loss_reported():
    controller, loss, faithful = pl.distil(pl.solve("tiger").policy, max_nodes=3)
    assert controller.nodes <= 3
    assert not faithful
    assert loss.value == pytest.approx(3.770 - pl.evaluate(controller, "tiger").value, abs=0.3)


def test_the_best_memoryless_policy_can_be_random():
    """Two states look alike, and each pays only for its own action, which swaps them."""
    swap = [[[0, 1], [0, 1]], [[1, 0], [1, 0]]]
    model = model_from({"transitions": swap, "emissions": np.ones((2, 2, 1)), "rewards": np.eye(2)})
    policy = best_memoryless(
        model.dynamics(), actions=model.actions, observations=model.observations
    )
    assert pl.evaluate(policy, model, continuing=True).value == pytest.approx(0.5, abs=1e-3)
