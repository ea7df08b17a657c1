import functools

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import covers, decisions, dense_tables, first_actions, model_from, visible_model

import pomdp_learn as pl


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_small_gain_is_seen_among_many_large_rewards(noise):
    rng = np.random.default_rng(1)
    seen, action = rng.integers(18, size=6000), rng.integers(2, size=6000)
    run = pl.fit(
        decisions(
            seen, action, 25 * (seen // 2) + (action == seen % 2) + noise * rng.normal(size=6000)
        ),
        complete=True,
    )
    assert first_actions(run.policy, range(18)) == [0, 1] * 9
    assert run.verdict == "better"


@pytest.mark.parametrize("sign", [-1, 1])
def test_outliers_hide_no_gain(sign):
    rng = np.random.default_rng(2)
    seen, action = rng.integers(3, size=(2, 9000))
    outliers = sign * (rng.random(9000) < 0.003) * rng.uniform(20, 100, 9000)
    run = pl.fit(decisions(seen, action, (seen == action) + rng.normal(0, 0.2, 9000) + outliers))
    assert first_actions(run.policy, range(3)) == [0, 1, 2]


def test_rare_clicks_are_learned_from():
    rng, rate = np.random.default_rng(0), np.array([[0.01, 0.03], [0.035, 0.015]])
    who, action = rng.integers(2, size=(2, 30_000))
    run = pl.fit(decisions(who, action, rng.random(30_000) < rate[who, action]))
    assert first_actions(run.policy, [0, 1]) == [1, 0]
    assert run.value == pytest.approx(0.0325, abs=0.004)


def test_no_clicks_is_not_a_rate_of_zero_and_no_rate_is_below_it():
    action = np.arange(600) % 2
    clicks = np.isin(np.arange(600), [0, 100, 200])
    never = pl.fit(decisions(0 * action, action, action)).policy
    low, high = pl.evaluate(never, log=decisions(0 * action, action, clicks)).interval
    assert low == 0
    assert 2 / 300 < high < 0.02


def test_a_rare_catastrophe_is_avoided():
    transitions = [[[0.999, 0.001], [1, 0]], [[1, 0], [1, 0]]]
    run = pl.learn(
        visible_model(transitions, [[2, -5000], [1, -5000]]), continuing=True, steps=30_000
    )
    assert run.value == pytest.approx(1)


@settings(max_examples=3)
@given(st.sampled_from([1e-5, 3, 1e6]), st.sampled_from([-50, 7, 1e5]))
def test_in_a_stream_the_rewards_scale_and_offset_change_only_the_values(scale, offset):
    def outcome(scale, offset):
        plain = pl.make("cheese", continuing=True)
        env = gymnasium.wrappers.TransformReward(plain, lambda reward: (reward + offset) * scale)
        run = pl.learn(env, steps=1200)
        found = run.lifetime_reward, run.estimate.value, *run.estimate.interval
        return np.array(found) / scale - offset

    found, plain = outcome(scale, offset), outcome(1, 0)
    assert found[:2] == pytest.approx(plain[:2], abs=0.02)
    assert found[2:] == pytest.approx(plain[2:], abs=0.08)  # rounding can break ties otherwise


@settings(max_examples=3)
@given(st.sampled_from([1e-5, 1e6]), st.permutations("abc"), st.permutations("xyz"))
def test_a_fit_does_not_depend_on_labels_or_units(scale, actions, observations):
    steps = pl.simulate("tiger", steps=6000, seed=1).steps

    def outcome(scale, actions, observations):
        log = {
            "episode": np.cumsum(steps["time"] == 0),
            "observation": np.take(observations, steps["observation"]),
            "action": np.take(actions, steps["action"]),
            "reward": scale * steps["reward"],
        }
        run, left = pl.fit(log, complete=True), observations[0]
        actor = run.policy.actor()
        taken = [actor.reset(observations[2]), actor.step(left, -scale)]
        return run.verdict, [actions.index(action) for action in taken], run.value / scale

    *found, value = outcome(scale, actions, observations)
    assert found == ["better", [0, 0]]
    assert value == pytest.approx(plain_tiger_value(), abs=1)


@functools.cache
def plain_tiger_value():
    return pl.fit(pl.simulate("tiger", steps=6000, seed=1)).value


@pytest.mark.parametrize("discount", [0.9, 1])
def test_episodes_of_one_length_are_valued_over_that_length(discount):
    seen, action = np.random.default_rng(0).integers(2, size=(2, 2400))
    log = {
        "episode": np.arange(2400) // 12,
        "observation": seen,
        "action": action,
        "reward": 2 * action - 3,
    }
    run, best = pl.fit(log, discount=discount), -sum(discount**t for t in range(12))
    assert run.value == pytest.approx(best, abs=0.05)
    for estimate in (run.estimate, run.held_out.importance_sampling, run.held_out.doubly_robust):
        assert 3 * best - 1e-9 <= estimate.interval[0] <= estimate.interval[1] <= best + 1e-9


def test_an_environment_that_always_terminates_at_one_step_has_a_clock():
    class Shift(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(9)

        def reset(self, *, seed=None, options=None):
            self.left = 30
            return 0, {}

        def step(self, action):
            self.left -= 1
            return 0, -2.0, not self.left, False, {}

    found = pl.learn(Shift(), steps=2000, discount=1).estimate
    assert found.value == pytest.approx(-60)
    assert 0 < found.margin < 6  # another reward could yet be met


@pytest.mark.parametrize(("limit", "best"), [(4, 4), (30, 54)])
def test_an_investment_is_made_only_if_there_is_time_for_it_to_pay(limit, best):
    model = visible_model([np.eye(2), [[0, 1], [0, 1]]], [[1, 2], [-4, -4]])
    assert pl.learn(pl.make(model, max_steps=limit), steps=2000, discount=1).value == pytest.approx(
        best
    )


def test_a_policy_counts_its_steps_to_cash_in_at_the_last():
    """Selling the machine pays 5, and it earns 1 a step until then."""
    model = visible_model([np.eye(2), [[0, 1], [0, 1]]], [[1, 0], [5, 0]])
    run = pl.learn(pl.make(model, max_steps=6), steps=2500, discount=1)
    assert run.value == pytest.approx(10)
    assert covers(run.estimate, 10)


def test_a_stream_is_planned_over_as_long_as_a_repair_takes_to_pay():
    model = visible_model([[[0.9975, 0.0025], [0, 1]], [[1, 0], [1, 0]]], [[2, 1], [-150, -150]])
    assert pl.learn(model, continuing=True, steps=12_000).value == pytest.approx(1.62, abs=0.01)


def test_the_interval_covers_nine_times_in_ten_without_being_vast():
    """An interval that covers 70% of the time would pass 3 times in 100."""
    covered, widths = 0, []
    for seed in range(60):
        tables = dense_tables(seed)
        env = pl.make(model_from(tables | {"rewards": tables["rewards"].round()}), continuing=True)
        run = (
            pl.learn(env, steps=220, seed=seed)
            if seed % 2
            else pl.fit(pl.simulate(env, steps=220, seed=seed), continuing=True)
        )
        truth = pl.evaluate(run.policy, env, steps=20_000).value
        covered += bool(run.estimate) and covers(run.estimate, truth)
        widths.append(2 * run.estimate.margin if run.estimate else 1)
    assert covered >= 49
    assert np.mean(widths) < 0.45


def test_a_prize_that_ends_the_episode_is_not_expected_twice():
    rng = np.random.default_rng(0)
    lengths = rng.geometric(0.1, 12)
    episode = np.repeat(np.arange(12), lengths)
    won, action = np.r_[np.diff(episode) > 0, True], rng.integers(2, size=len(episode))
    columns = {"episode": episode, "observation": 0 * action, "action": action}
    run = pl.fit({**columns, "reward": 1.0 * won, "terminated": won}, discount=1)
    assert 0 <= run.estimate.interval[0] < run.estimate.interval[1] <= 1
