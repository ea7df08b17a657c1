import itertools

import gymnasium
import numpy as np
import pytest
from support import Counted, dense_tables, model_from

import pomdp_learn as pl
from pomdp_learn.evaluation.homing import run_value
from pomdp_learn.learners.homing.choosing import ByEnumeration, _policies
from pomdp_learn.learners.homing.tree import CountedTree, Rule


@pytest.mark.parametrize("seed", range(3))
def test_backward_induction_matches_trying_every_policy(seed):
    rng, runs = np.random.default_rng(seed), 3000
    actions, symbols = rng.integers(2, size=(2, runs, 3))
    rewards = rng.normal(size=(2, 2, 3))[actions, symbols, np.arange(3)] * (
        1 + np.roll(actions, 1, axis=1)
    )
    tree = CountedTree.empty(2)
    tree.add(symbols, actions, rewards)

    def worth(policy, kept, seen):
        """From the raw runs that match, for a policy that maps symbols so far to an action."""
        t, kept = len(seen), kept & (actions[:, len(seen)] == policy[seen])
        branches = (
            [(kept & (symbols[:, t + 1] == s), (*seen, s)) for s in range(2)] if t < 2 else []
        )
        return rewards[kept, t].mean() + sum(
            on.sum() / kept.sum() * worth(policy, on, path) for on, path in branches
        )

    paths = [path for t in range(3) for path in itertools.product(range(2), repeat=t)]
    policies = (
        dict(zip(paths, choice, strict=True)) for choice in itertools.product(range(2), repeat=7)
    )
    values = sorted(worth(policy, np.ones(runs, bool), ()) for policy in policies)
    assert tree.backward_induction(3).q[0].max() == pytest.approx(values[-1])
    assert sorted(_policies(tree, 3)[1]) == pytest.approx(values)
    assert (
        ByEnumeration().exploration_policy(tree, 3, True)[0].argmax()
        == tree.backward_induction(3).q[0].argmax()
    )


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("tiger", pl.HomingTree(max_horizon=3)),
        ("shuttle", pl.HomingTree(max_horizon=4)),
        ("shuttle", pl.HomingSearch(max_horizon=2)),
    ],
)
def test_it_finds_the_best_policy_and_earns_its_exact_value(name, method):
    env, horizon = pl.make(name, continuing=True), method.max_horizon
    run, known = pl.learn(env, method, steps=2_000_000), pl.diagnose(env.model)
    assert run_value(run.policy, env.model, known.belief, horizon) == pytest.approx(
        known.best_rewards[horizon - 1], abs=0.03
    )
    assert run.true_value.method == "exact"
    assert abs(run.estimate.value - run.value) < np.ptp(run.estimate.interval)
    phases, kinds = run.details["phases"], ("explore", "exploit", "homing")
    assert [phase["horizon"] for phase in phases] == list(range(1, horizon + 1))
    assert (
        run.details["survey_steps"] + sum(p[f"{k}_steps"] for p in phases for k in kinds)
        == 2_000_000
    )
    earned = run.details["survey_reward"] + sum(p[f"{k}_reward"] for p in phases for k in kinds)
    assert earned == pytest.approx(run.lifetime_reward * 2_000_000)


def test_a_users_sequence_or_controller_does_the_homing():
    """One door opened at random costs 45, and three steps of the best policy earn 2.72."""
    tiger = pl.make("tiger", continuing=True)
    listed = pl.learn(tiger, pl.HomingTree(max_horizon=3, homing=["open-left"]), steps=100_000)
    assert listed.value == pytest.approx((2.72 - 45) / 4)
    own = pl.distil(pl.solve(tiger, observe_rewards=True).policy).controller
    assert (
        pl.learn(
            tiger, pl.HomingTree(max_horizon=3, homing=own, homing_time=3), steps=100_000
        ).value
        > -5
    )


def test_the_theory_schedule_states_its_cost(caplog):
    caplog.set_level("INFO", "pomdp_learn")
    run = pl.learn("tiger", pl.HomingSearch(schedule="theory"), continuing=True, steps=5000)
    assert "Phase 1 will explore for" in caplog.text
    assert "alone takes" in run.warnings[0]


def test_in_theory_a_rare_history_earns_the_least_reward_and_a_small_sample_counts():
    """L = 2 x 2 and epsilon = 1/4, so a history needs a 64th of the runs."""

    def worth(runs):
        """The second action pays 9 next, if the rare symbol came, which it did in 4 runs."""
        symbols, actions = np.zeros((2, runs, 2), int)
        symbols[:4, 1], actions[:4, 1], rewards = 1, 1, np.full((runs, 2), 5.0)
        rewards[:4, 1], rewards[:, 0] = 9, 1
        tree = CountedTree.empty(2)
        tree.add(symbols, actions, rewards)
        return tree.backward_induction(2, Rule.of_theory(tree, 2, 2, least=1)).q[0, 0]

    assert worth(200) == pytest.approx(1 + (4 * 9 + 196 * 5) / 200)
    assert worth(300) == pytest.approx(1 + (4 * 1 + 296 * 5) / 300)


def test_a_disconnected_model_is_refused():
    model = model_from(dense_tables(0), transitions=np.tile(np.eye(3), (2, 1, 1)))
    with pytest.raises(pl.PomdpError, match="disconnected: no actions lead from state"):
        pl.learn(model, pl.HomingTree(), continuing=True)


def test_an_environment_that_ends_stops_the_run_and_keeps_the_policy():
    env = Counted(gymnasium.wrappers.TimeLimit(pl.make("tiger", continuing=True), 30_000))
    with pytest.raises(pl.StoppedError, match="truncated.*step 30,000") as stop:
        pl.learn(env, pl.HomingTree(), steps=100_000)
    assert env.resets == 1
    assert stop.value.run.details["horizon"] >= 2


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("shuttle", pl.HomingSearch(max_horizon=3), "policies"),
        ("cheese", pl.HomingTree(max_horizon=10), "cannot fit"),
    ],
)
def test_a_horizon_that_cannot_fit_is_named_and_a_shorter_one_kept(name, method, message):
    run = pl.learn(name, method, continuing=True, steps=300_000)
    assert message in run.warnings[0]
    assert 2 <= run.details["horizon"] < method.max_horizon
    assert run.value > -0.12
