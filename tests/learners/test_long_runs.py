"""Homing at long horizons: the folded tree, the search among controllers, and small results."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from support import covers, random_controller_tables

import pomdp_learn as pl
from pomdp_learn.learners.homing.cycle import Homing
from pomdp_learn.learners.homing.folding import FoldedTree
from pomdp_learn.learners.homing.minimising import merged_nodes, minimised
from pomdp_learn.learners.homing.plans import HOMING_NODE, Plan, build_runs
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.homing import Strategy
from pomdp_learn.policies.task import Task

TIGER = pl.make("tiger", continuing=True)
TASK = Task(TIGER.model.actions, TIGER.model.observations, continuing=True)


@pytest.mark.parametrize(
    ("name", "method", "least"),
    [
        ("shuttle", pl.HomingTree(), 1.75),
        ("cheese", pl.HomingTree(), 0.16),
        ("load-unload", pl.HomingSearch(), 0.22),
    ],
)
def test_the_horizon_doubles_and_the_reward_nears_the_best(name, method, least):
    run = pl.learn(name, method, continuing=True, steps=520_000)
    phases, kinds = run.details["phases"], ("explore", "exploit", "homing")
    assert run.value > least
    assert abs(run.estimate.value - run.value) < np.ptp(run.estimate.interval)
    assert [phase["horizon"] for phase in phases[:4]] == [64, 128, 256, 512]
    steps = np.array([[phase[f"{kind}_steps"] for kind in kinds] for phase in phases])
    assert run.details["survey_steps"] + steps.sum() == 520_000
    homing_shares = steps[:, 2] / steps.sum(axis=1)
    assert homing_shares[-1] < homing_shares[0] / 2
    assert run.policy.nodes < 3 * run.details["homing_time"] + 20


def test_a_huge_offset_changes_only_the_values():
    def estimate(offset):
        env = gymnasium.wrappers.TransformReward(pl.make("shuttle", True), lambda r: r + offset)
        found = pl.learn(env, pl.HomingSearch(), continuing=True, steps=4000).estimate
        return np.array(found.interval) - offset

    assert estimate(1e9) == pytest.approx(estimate(0), abs=1e-3)


def test_the_search_tries_actions_that_a_users_homing_never_takes():
    env = pl.make("load-unload", continuing=True)
    blind = pl.Controller.uniform(env.model.actions, env.model.observations)
    method = pl.HomingSearch(homing=replace(blind, choices=np.eye(2)[:1]))
    assert pl.learn(env, method, steps=200_000).value > 0.2


def test_a_resumed_run_that_ends_while_exploring_says_so():
    pl.learn(TIGER, pl.HomingTree(), steps=4000, out="run")
    assert "still exploring" in pl.resume("run", steps=4500).warnings[-1]


def test_a_max_horizon_above_ten_caps_the_folded_tree():
    run = pl.learn("shuttle", pl.HomingTree(max_horizon=40), continuing=True, steps=60_000)
    assert run.details["horizon"] == 40
    assert not run.warnings


def test_the_interval_from_homed_runs_covers_nine_times_in_ten():
    """An interval that covers 60% of the time would pass once in 20."""
    env = pl.make("shuttle", continuing=True)
    runs = [pl.learn(env, pl.HomingSearch(), steps=4000, seed=seed) for seed in range(20)]
    assert sum(covers(run.estimate, run.value) for run in runs) >= 16


def test_induction_on_the_folded_tree_matches_the_known_best():
    """Listening twice and then opening a door earns 2.72 in all, from the start."""
    steps, edges = pl.simulate(TIGER, steps=300_000, continuing=True).steps, np.array([-50.0, 0])
    tree = FoldedTree.of(steps, 3, edges)
    opened = tree.contexts.after_one(np.array([1]), np.array([0]))[0]
    best = tree.first_values(3)[opened] + 3 * steps["reward"].mean()
    assert best.argmax() == 0
    assert 2.72 - 2 < best.max() < 2.72 + 0.5  # it is cautious by a standard error at each step


def test_a_run_lasts_its_horizon_on_average():
    """Listening costs 1, and the one step of homing opens a door, for 45."""
    listening = Plan(np.zeros((2, 1), np.int64), np.zeros(1, np.int64), np.zeros((1, 1), np.int64))
    homing = Homing(Strategy.of(["open-left"], TASK.actions, TASK.observations), 1, 1)
    controller, owners = build_runs(TASK, [listening], 100, np.zeros(0), homing)
    assert owners.tolist() == [0, HOMING_NODE]
    assert pl.evaluate(controller, TIGER).value == pytest.approx((-100 - 45) / 101)


@pytest.mark.parametrize("seed", range(3))
def test_minimising_removes_twins_and_strays_and_keeps_the_value(seed):
    rng, (_, choices, _) = np.random.default_rng(seed), random_controller_tables(seed, 4, actions=3)
    origin, onward = np.r_[np.arange(4), np.arange(4), 0], rng.integers(4, size=(4, 3, 2))
    onward[:, 0, 0] = (np.arange(4) + 1) % 4
    node, action, seen = np.indices((9, 3, 2)).reshape(3, -1)
    target = onward[origin[node], action, seen] + 4 * rng.integers(2, size=len(node))
    target[node == 8] = 8
    moves = build_moves(27, (node * 3 + action, seen, target, 1.0), (27, OTHER, 0, 1.0))
    large = replace(TASK.random_policy(), moves=moves, choices=choices[origin])
    small = minimised(large, np.zeros(9, bool))
    assert small.nodes == 4
    assert pl.evaluate(small, TIGER).value == pytest.approx(pl.evaluate(large, TIGER).value)


def test_the_plain_tree_comes_minimised():
    """Of the 21 histories in its three steps, the best policy tells six apart."""
    method = pl.HomingTree(max_horizon=3, homing=["open-left"])
    assert pl.learn(TIGER, method, steps=100_000).policy.nodes <= 1 + 6 + 2


def test_nodes_merge_only_where_the_edges_in_use_allow():
    """A loop of wait, wait, go, twice over. The second arc is never used."""
    actions, onward = np.array([0, 0, 1] * 2), (np.arange(6) + 1) % 6
    used = np.tile([True, False], (6, 1))
    group, successors = merged_nodes(actions, np.c_[onward, [5, 4, 3, 2, 1, 0]], used)
    assert group.tolist() == [0, 1, 2] * 2
    assert successors[:3, 0].tolist() == [1, 2, 0]
