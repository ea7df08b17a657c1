import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import same_policy

import pomdp_learn as pl


@pytest.mark.parametrize(
    ("name", "continuing", "steps", "least", "states"),
    [
        ("shuttle", False, 2000, 8.05, 7),
        ("tiger", True, 8000, 1.04, 2),
        ("load-unload", True, 4000, 0.245, 10),
        ("t-maze-5", False, 10_000, 3.09, 12),
        ("heaven-hell", False, 60_000, 0.55, 20),
    ],
)
def test_it_finds_the_states_and_a_good_controller(name, continuing, steps, least, states):
    run = pl.learn(name, continuing=continuing, steps=steps)
    assert run.value >= least
    assert abs(run.details["hidden_states"] - states) <= states // 5
    assert run.policy.nodes <= 15
    assert run.memoryless.value < run.estimate.interval[0]


def test_the_interval_narrows():
    short, long = (pl.learn("shuttle", steps=steps).estimate for steps in (600, 6000))
    assert long.margin < 0.5 * short.margin


def test_noisy_rewards():
    rng = np.random.default_rng(0)
    run = pl.learn(
        gymnasium.wrappers.TransformReward(pl.make("shuttle"), lambda r: r + rng.normal()),
        steps=5000,
    )
    assert run.estimate.value == pytest.approx(8.127, abs=0.5)
    assert pl.evaluate(run.policy, "shuttle").value > 7.9


def test_rewards_can_be_a_cue_unless_they_will_be_hidden():
    """The paying arm seldom changes, and only the reward shows which it is."""
    model = pl.Model.build(
        states=["l", "r"],
        actions=["l", "r"],
        observations=["x"],
        transitions=[[[0.95, 0.05], [0.05, 0.95]]] * 2,
        emissions=np.ones((2, 2, 1)),
        rewards=np.eye(2),
    )
    seeing, blind = (
        pl.learn(model, pl.Latent(rewards_visible=visible), continuing=True, steps=2000)
        for visible in (True, False)
    )
    assert (seeing.value, blind.value) == pytest.approx((0.95, 0.5))
    assert blind.policy.reward_classes == 1


def test_a_reward_that_depends_on_one_exact_lag():
    rng, steps = np.random.default_rng(0), 6000
    seen, taken = rng.integers(2, size=(2, steps))
    log = {"observation": seen, "action": taken, "reward": 1 * (taken == np.roll(seen, 3))}
    assert pl.fit(log, continuing=True).value > 0.9


def test_the_oracle_is_asked_by_price_and_within_budget():
    cheap, dear, capped = (
        pl.learn("shuttle", steps=400, oracle="planner", **terms)
        for terms in ({}, {"query_cost": 1000}, {"query_budget": 5})
    )
    assert cheap.value > 7.9
    assert dear.queries == 0 < capped.queries == 5 < cheap.queries <= 60


def test_it_can_stop_when_learning_levels_off():
    run = pl.learn("shuttle", steps=100_000, stop_when_level=True)
    assert run.details["levelled_off_at"] < run.steps < 20_000
    assert run.value > 8.05


def test_a_node_limit_and_its_cost():
    run = pl.learn("tiger", pl.Latent(max_nodes=3), steps=3000)
    assert run.policy.nodes <= 3
    assert run.details["value_lost_by_controller"] > 5


@pytest.mark.parametrize(("name", "delay"), [("shuttle", 1), ("t-maze-2", 0.95)])
def test_the_exported_model_promises_what_the_run_did(name, delay):
    run = pl.learn(name, steps=3000, out="run")
    assert pl.solve("run/model.pomdp", time=1).lower == pytest.approx(
        delay * run.estimate.value, rel=0.02
    )


def test_threads_do_not_change_the_result():
    one, two = (pl.learn("tiger", pl.Latent(threads=threads), steps=6000) for threads in (1, 2))
    assert same_policy(one.policy, two.policy)


def test_too_little_data_is_said():
    class Noise(gymnasium.Env):
        action_space, observation_space = spaces.Discrete(2), spaces.Discrete(50_000)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return int(self.np_random.integers(50_000)), self.np_random.random(), False, False, {}

    run = pl.learn(Noise(), steps=150)
    assert run.value is None
    assert "too little data" in run.warnings[0]


def matching_game(signs, ends):
    """Each step shows a random sign, and pays for repeating it."""
    return pl.Model.build(
        states=[f"s{i}" for i in range(signs)],
        actions=[f"a{i}" for i in range(signs)],
        observations=[f"o{i}" for i in range(signs)],
        transitions=np.full((signs,) * 3, 1 / signs),
        emissions=[np.eye(signs)] * signs,
        first_observations=np.eye(signs),
        rewards=np.eye(signs),
        ends=ends,
    )


@pytest.mark.parametrize("signs", [2, 4])
def test_states_that_only_their_own_observation_tells_apart_are_kept(signs):
    model = matching_game(signs, ends=True)
    for run in (pl.learn(model, steps=1000), pl.fit(pl.simulate(model, steps=1000))):
        assert run.details["hidden_states"] == signs
        assert pl.evaluate(run.policy, model).value == pytest.approx(1)


@pytest.mark.parametrize("discount", [0.95, 1])
def test_the_estimate_counts_a_time_limit(discount):
    run = pl.learn(matching_game(2, ends=False), max_steps=5, discount=discount, steps=1000)
    assert run.value == pytest.approx(sum(discount**t for t in range(5)))
    assert run.estimate.value == pytest.approx(run.value, rel=0.01)


def test_an_endless_undiscounted_return_gets_no_estimate():
    assert (
        pl.learn(matching_game(2, ends=False), max_steps=10**6, discount=1, steps=300).estimate
        is None
    )


def test_a_stream_that_terminates_or_fails_keeps_what_was_learned():
    class Faulty(gymnasium.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            return super().step(action) if self.steps < 900 else self.fault()

    for fault, message in (
        (lambda: (0, 0, True, False, {}), "terminated"),
        (lambda: 1 / 0, "ZeroDivision"),
    ):
        env = Faulty(pl.make("shuttle", continuing=True))
        env.fault = fault
        with pytest.raises(pl.StoppedError, match=message) as stop:
            pl.learn(env, steps=2000)
        assert pl.evaluate(stop.value.run.policy, "shuttle").value > 1.5
