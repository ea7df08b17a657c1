import json
import time
from dataclasses import replace

import numpy as np
import pytest
from support import dense_tables, model_from, same_policy

import pomdp_learn as pl
from pomdp_learn.core.deadline import Deadline
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.planning.beliefs import CompactDynamics
from pomdp_learn.planning.lower_bound import LowerBound
from pomdp_learn.planning.memoryless import best_memoryless
from pomdp_learn.planning.simple_bounds import informed_bound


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
        solution = pl.solve(public_data / "corpus" / name, time=None, gap=1e-3, rounds=20)
        slack = 1e-5 * abs(known["upper"])
        assert solution.lower <= known["upper"] + slack, name
        assert solution.upper >= known["lower"] - slack, name
        if known["status"] == "converged":
            assert solution.lower >= known["lower"] - 1e-3, name


def tiger_paying(scale=1.0, offset=0.0, continuing=True):
    model = pl.make("tiger", continuing).model
    paid = scale * model.outcomes.reward + offset
    return replace(model, outcomes=model.outcomes._replace(reward=paid))


@pytest.mark.parametrize("options", [{}, {"method": "pbvi"}, {"horizon": 6}], ids=str)
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-6, 0), (1e-60, 0), (1e15, 0), (1, -1e9), (3, 7e5)]
)
def test_the_rewards_scale_and_offset_change_nothing(scale, offset, options):
    plain, moved = (
        pl.solve(model, time=None, rounds=400, **options)
        for model in (tiger_paying(), tiger_paying(scale, offset))
    )
    added = offset * (1 - 0.95 ** options.get("horizon", np.inf)) / 0.05
    bounds = (np.array([moved.lower, moved.upper]) - added) / scale
    assert bounds == pytest.approx([plain.lower, plain.upper], abs=1e-4)
    at_start = moved.policy.vectors[:2].mean(axis=0).max()
    assert (at_start - added) / scale == pytest.approx(plain.lower, abs=1e-4)


def test_where_episodes_end_the_scale_changes_nothing_and_an_offset_does():
    tiny, shifted = (pl.solve(tiger_paying(*change, False)) for change in ((1e-6, 0), (1, 100)))
    assert tiny.lower == pytest.approx(3.770e-6, rel=1e-3)
    assert shifted.lower == pytest.approx(99 / 0.05, abs=0.01)  # it listens for ever


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1, 1e7), (1, -1e7)])
def test_the_bounds_that_learners_use_are_as_free_of_them(scale, offset):
    dynamics = tiger_paying(scale, offset).dynamics()
    guide = informed_bound(CompactDynamics.of(dynamics), 20, 1e7)
    lower = LowerBound(dynamics, guide, 20, stream(0))
    lower.run_trials(1e7)
    found = (np.array([lower.start_value(), guide[:, 0].mean()]) - 20 * offset) / scale
    assert found == pytest.approx([19.371, 87.179], abs=0.01)


def test_a_huge_penalty_does_not_widen_the_default_gap():
    tables = dense_tables(0, actions=3)
    tables["rewards"][2] = -1e7
    solution = pl.solve(model_from(tables, discount=0.5))
    assert 0 <= solution.upper - solution.lower < 1e-4


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_given_gap_is_in_the_rewards_own_units(scale):
    gaps = []
    pl.solve(tiger_paying(scale), gap=0.5, progress=lambda _, low, high: gaps.append(high - low))
    assert gaps[-1] <= 0.5 < min(gaps[:-1], default=1)


@pytest.mark.parametrize("options", [{}, {"method": "pbvi"}, {"horizon": 150}], ids=str)
def test_the_time_limit_counts_set_up_long_trials_and_pruning(options):
    model = model_from(dense_tables(0, states=40, actions=4, observations=4), discount=0.9999)
    pl.solve("tiger", time=None, rounds=11, method=options.get("method", "search"))  # compiles
    began = time.process_time()  # which, unlike the wall clock, a busy machine cannot inflate
    solution = pl.solve(model, time=0.4, gap=0, threads=1, **options)
    assert time.process_time() - began < 0.6
    assert solution.lower < solution.upper


def test_pruning_that_is_cut_short_keeps_the_plan():
    dynamics = tiger_paying().dynamics()
    lower = LowerBound(
        dynamics, informed_bound(CompactDynamics.of(dynamics), 20, 1e7), 20, stream(0)
    )
    lower.run_trials(1e7)
    lower.depth = 1  # so that the one walk before the deadline meets only the start
    assert set(lower.useful_vectors(10**9, deadline=Deadline.after(0))[1]) == {0, 1, 2}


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
