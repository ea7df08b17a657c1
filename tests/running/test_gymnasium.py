"""Our environments keep Gymnasium's contract, and we assume no more than it of others'."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from support import Counted, same_policy, uniform_policy

import pomdp_learn as pl
from pomdp_learn.cli.main import main
from pomdp_learn.evaluation.description import describe_problem
from pomdp_learn.workflows import trainer

TIGER = "pomdp_learn/Tiger-v0"
QUICK = pl.RPR(regions=2, iterations=2)


def listening(env, steps):
    """What is heard, until the episode is truncated."""
    heard = []
    while len(heard) < steps:
        observation, _, _, truncated, _ = env.step(0)
        heard.append(observation)
        if truncated:
            break
    return heard


@pytest.mark.parametrize(
    ("make", "length"),
    [
        (lambda: gymnasium.make(TIGER, render_mode=None), 251),
        (lambda: gymnasium.make(TIGER, max_episode_steps=400), 400),
        (lambda: gymnasium.make(TIGER, max_episode_steps=-1), 500),
        (lambda: gymnasium.make(TIGER, max_steps=400), 400),
        (lambda: gymnasium.make(TIGER, continuing=True), 500),
        (lambda: gymnasium.make(TIGER, continuing=True, max_episode_steps=251), 251),
        (lambda: gymnasium.make(gymnasium.make(TIGER, max_steps=400).spec), 400),
        (lambda: gymnasium.make_vec(TIGER, 1, max_episode_steps=400).envs[0], 400),
        (lambda: pl.make(TIGER, max_steps=400), 400),
        (lambda: pl.make(TIGER, continuing=True), 500),
        (lambda: pl.make(pl.make("tiger"), max_steps=400), 400),
    ],
)
def test_the_step_limit_is_the_one_asked_for(make, length):
    env = make()
    env.reset(seed=0)
    assert len(listening(env, 500)) == length


def test_a_limit_that_cannot_be_raised_is_named():
    with pytest.warns(pl.PomdpWarning, match="already truncates at 100"):
        pl.make(gymnasium.make("FrozenLake-v1"), max_steps=400)


@pytest.mark.parametrize("reset", [True, False])
def test_a_replaced_generator_decides_what_follows(reset):
    def heard(generator_seed, steps_before):
        env = gymnasium.make(TIGER)
        env.reset(seed=0)
        listening(env, steps_before)
        env.np_random = np.random.default_rng(generator_seed)
        if reset:
            env.reset()
        return listening(env, 60)

    assert heard(1, 0) == heard(1, 7) != heard(2, 0)


class Coin(gymnasium.Env):
    """Never ends, and counts how many of its kind are open."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Discrete(2)
    open_now = 0

    def __init__(self):
        Coin.open_now += 1

    def reset(self, *, seed=None, options=None):
        return 1, {}

    def step(self, action):
        return 1, float(action), False, False, {}

    def close(self):
        Coin.open_now -= 1


def test_environments_that_we_make_are_closed_and_the_callers_is_not(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Coin-v0", Coin, max_episode_steps=3)
    monkeypatch.setitem(gymnasium.registry, "Coin-v0", spec)
    monkeypatch.setattr(Coin, "open_now", 0)
    monkeypatch.setattr("pomdp_learn.workflows.folder.plot_run", lambda *_: None)
    policy = pl.learn("Coin-v0", QUICK, steps=9, out="run").policy
    pl.resume("run", steps=12)
    pl.evaluate(policy, "Coin-v0", steps=100)
    pl.simulate("Coin-v0", steps=5)
    describe_problem("Coin-v0")
    main(["simulate", "Coin-v0", "--steps", "5", "--out", "log.csv"])
    main(["evaluate", "run", "Coin-v0", "--steps", "100"])
    for refused in (lambda: pl.solve("Coin-v0"), lambda: pl.learn("Coin-v0", oracle="planner")):
        with pytest.raises(pl.PomdpError, match="known model"):
            refused()
    assert Coin.open_now == 0
    pl.learn(Coin(), QUICK, steps=9, max_steps=3)
    assert Coin.open_now == 1


@pytest.mark.filterwarnings("error")
def test_a_space_that_fills_its_type_does_not_overflow():
    space = spaces.Discrete(255, start=1)
    space.n, space.start = np.uint8(255), np.uint8(1)  # as `dtype` makes them, where there is one
    agent = pl.Agent(QUICK, actions=[0], observations=space)
    agent.start(np.uint8(255))
    assert agent.policy.observations.values == tuple(range(1, 256))


def test_a_wrapper_that_may_change_the_meaning_gets_no_planner_and_no_exact_value():
    swapped = wrappers.TransformObservation(pl.make("tiger"), [1, 0, 2].__getitem__, None)
    with pytest.raises(pl.PomdpError, match="wrapper TransformObservation"):
        pl.learn(swapped, QUICK, oracle="planner")
    found = pl.evaluate(pl.solve("tiger").policy, swapped, steps=1000)
    assert found.method == "simulated" and found.value < -50


def test_a_wrapper_of_rewards_keeps_the_names():
    env = wrappers.TransformReward(pl.make("shuttle", continuing=True), lambda reward: reward + 100)
    run = pl.learn(env, steps=50)
    assert run.true_value is None
    assert run.policy.observations == env.unwrapped.model.observations
    assert run.policy.actions == env.unwrapped.model.actions
    assert pl.evaluate(run.policy, env, steps=500).value > 95


def test_wrappers_that_keep_the_meaning_get_both():
    policy = uniform_policy("shuttle")
    watched = wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(pl.make("shuttle"), 5))
    short = pl.evaluate(policy, watched)
    assert short == pl.evaluate(policy, pl.make("shuttle", max_steps=5))
    assert short.method == "exact" and short != pl.evaluate(policy, "shuttle")
    run = pl.learn(watched, pl.RPR(regions=2, rate=1), episodes=4, oracle="planner")
    assert run.queries == run.steps == sum(watched.length_queue)
    assert run.true_value.method == "exact"


def test_an_undiscounted_value_needs_no_step_limit_if_episodes_end():
    env = gymnasium.make(TIGER, max_episode_steps=-1)
    found = pl.evaluate(uniform_policy("tiger"), env, discount=1)
    assert found.value == pytest.approx(-45.5, abs=1)


def test_a_wrapped_simulator_resumes_exactly(monkeypatch):
    monkeypatch.setattr("pomdp_learn.workflows.folder.plot_run", lambda *_: None)
    pl.learn(Counted(pl.make("tiger")), QUICK, episodes=8, out="run")
    resumed = pl.resume("run", Counted(pl.make("tiger")), episodes=20)
    assert same_policy(resumed.policy, pl.learn("tiger", QUICK, episodes=20).policy)


def test_an_episode_that_never_ends_stops_a_budget_of_episodes(monkeypatch):
    monkeypatch.setattr(trainer, "_LONG_EPISODE", 1000)
    monkeypatch.setattr(trainer, "_ENDLESS_EPISODE", 3000)
    with (
        pytest.warns(pl.PomdpWarning, match="not ended in 2,000 steps"),
        pytest.raises(pl.StoppedError, match="not ended in 4,000 steps"),
    ):
        pl.learn(Coin(), QUICK, episodes=1)
    assert pl.learn(Coin(), QUICK, episodes=1, max_steps=4001).steps == 4001


@pytest.mark.parametrize("kind", [KeyboardInterrupt, OSError, RuntimeError])
def test_whatever_stops_a_run_carries_what_was_learned(kind):
    def stop(share, session):
        if share > 0.5:
            held.append((session.steps, session.learner.policy()))
            raise kind

    held = []
    with pytest.raises(kind) as stopped:
        pl.learn("tiger", QUICK, steps=100, progress=stop)
    assert stopped.type is kind
    assert stopped.value.run.steps == held[0][0]
    assert same_policy(stopped.value.run.policy, held[0][1])
