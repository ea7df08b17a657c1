"""What every learner must do."""

import json
from types import SimpleNamespace

import pytest
from support import Counted, drive, same_policy, uniform_policy

import pomdp_learn as pl
from pomdp_learn.learners.base import Method
from pomdp_learn.learners.registry import METHODS

CASES = [
    (name, continuing)
    for name, method in METHODS.items()
    if issubclass(method, Method)
    for continuing in (False, True)
    if (method.continuing if continuing else method.episodic)
]
STEPS = {"latent": 701}

pytestmark = pytest.mark.parametrize(("name", "continuing"), CASES)


def test_both_paths_give_one_run_that_beats_chance(name, continuing):
    steps, counted = STEPS.get(name, 15_001), Counted(pl.make("shuttle", continuing))
    compiled, stepped = (
        pl.learn(env, name, steps=steps, seed=3)
        for env in (pl.make("shuttle", continuing), counted)
    )
    assert same_policy(compiled.policy, stepped.policy)
    assert compiled.curve == stepped.curve
    assert compiled.steps == counted.steps == steps
    assert counted.resets == 1 or not continuing
    assert (
        compiled.value
        > pl.evaluate(uniform_policy("shuttle"), "shuttle", continuing=continuing).value + 0.03
    )
    json.dumps(compiled.summary(), allow_nan=False)


@pytest.mark.parametrize("steps", [1, 7])
def test_a_tiny_budget_gives_a_policy_and_no_estimate(name, continuing, steps):
    run = pl.learn(pl.make("tiger", continuing), name, steps=steps, out="run")
    assert run.estimate is None
    assert same_policy(pl.load("run"), run.policy)


def test_an_interrupted_run_resumes_exactly(name, continuing, monkeypatch):
    monkeypatch.setattr("pomdp_learn.workflows.trainer._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("pomdp_learn.workflows.trainer.time", SimpleNamespace(monotonic=float))
    monkeypatch.setattr("pomdp_learn.workflows.trainer.CHUNK", 97)
    options = {"steps": STEPS.get(name, 6000), "continuing": continuing, "seed": 5, "track": True}
    if METHODS[name].takes_oracle:
        options["oracle"] = "planner"

    def interrupt(share, _):
        if share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pl.learn("shuttle", name, out="run", progress=interrupt, **options)
    began = []
    resumed = pl.resume("run", progress=lambda share, _: began.append(share))
    monkeypatch.undo()
    unbroken = pl.learn("shuttle", name, **options)
    assert 0 < began[0] < 0.7
    assert same_policy(resumed.policy, unbroken.policy)
    assert (resumed.summary(), resumed.curve) == (unbroken.summary(), unbroken.curve)


def test_an_agent_saved_in_mid_step_goes_on_alike(name, continuing):
    def started():
        env = pl.make("shuttle", continuing)
        agent = pl.Agent(
            name,
            actions=env.action_space,
            observations=env.observation_space,
            continuing=continuing,
        )
        drive(agent, env, STEPS.get(name, 3000), seed=0)
        return agent, env, agent.act()

    (agent, env, action), (saved, twin, _) = started(), started()
    saved.result()
    saved.save("agent.npz")
    futures = []
    for each, world in ((agent, env), (pl.Agent.load("agent.npz"), twin)):
        observation, reward, terminated, truncated, _ = world.step(action)
        each.observe(observation, reward, terminated, truncated)
        if terminated or truncated:
            each.start(world.reset()[0])
        futures.append(drive(each, world, 1000))
    assert futures[0] == futures[1]
