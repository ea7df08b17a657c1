"""What users of Gymnasium and Stable-Baselines3 expect of a run."""

import json

import gymnasium
import numpy as np
import pytest
from row_support import Pump
from support import Counted, same_policy

import pomdp_learn as pl
from pomdp_learn.cli.main import main
from pomdp_learn.policies.task import Task
from pomdp_learn.running.environment import interface_of
from pomdp_learn.studies.design import read_study

QUICK = pl.RPR(regions=2, iterations=2)


@pytest.fixture(autouse=True)
def only_the_policy(monkeypatch):
    def finish(folder, run):
        run.policy.save(folder.path / "policy.npz")

    monkeypatch.setattr("pomdp_learn.workflows.folder.RunFolder.finish", finish)


def test_make_passes_arguments_on_and_names_a_bad_one():
    assert pl.make("FrozenLake-v1", map_name="8x8").observation_space.n == 64
    assert pl.make("FrozenLake-v1", max_episode_steps=7).spec.max_episode_steps == 7
    for problem, arguments, complaint in (
        ("FrozenLake-v1", {"slipery": False}, "slipery"),
        ("FrozenLake-v1", {"map_name": "9x9"}, "9x9"),
        ("tiger", {"doors": 3}, "takes no argument 'doors'"),
        ("pomdp_learn/Tiger-v0", {"problem": "os:Thing-v0"}, "takes no argument 'problem'"),
    ):
        with pytest.raises(pl.PomdpError, match=complaint):
            pl.make(problem, env_arguments=arguments)


def test_arguments_and_names_reach_every_command_and_are_kept_for_resume(capsys):
    def run(command):
        main([*command.split(), "--json"])
        return json.loads(capsys.readouterr().out)

    lake = 'FrozenLake-v1 --env desc=["SG"] --env is_slippery=false --action-names w,s,e,n'
    assert run(f"info {lake}")["observations"] == 2
    run(f"learn {lake} --learner rpr --set regions=2 --set iterations=2 --steps 30 --out run")
    assert run("learn --resume run --steps 60")["steps"] == 60
    assert pl.load("run").actions.names == ("w", "s", "e", "n")
    assert run(f"evaluate run {lake} --episodes 5 --discount 1")["value"] == 1
    run(f"simulate {lake} --policy run --steps 20 --out log.csv")
    assert "e" in pl.read_log("log.csv").actions.names


def test_a_checkpoint_alone_cannot_pass_on_what_may_name_a_module(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Inner-v0", lambda inner: pl.make("FrozenLake-v1"))
    monkeypatch.setitem(gymnasium.registry, "Inner-v0", spec)
    pl.learn("Inner-v0", QUICK, steps=9, env_arguments={"inner": "mine:Lake-v0"}, out="run")
    with pytest.raises(pl.PomdpError, match="give the problem again"):
        pl.resume("run", steps=12)
    assert pl.resume("run", "Inner-v0", steps=12).steps == 12


def test_a_study_keeps_runs_with_other_arguments_apart():
    problems = [{"name": "FrozenLake-v1", "env": {"map_name": size}} for size in ("4x4", "8x8")]
    small, large = read_study({"problems": problems, "learners": ["rpr"], "steps": 9}).arms
    assert large.problem_label == "FrozenLake-v1 map_name=8x8"
    assert small.key != large.key and small.version_1_key != large.version_1_key
    with large.environment() as env:
        assert env.observation_space.n == 64


def test_evaluate_runs_exactly_the_episodes_asked_for():
    env = Counted(Pump())
    policy = Task.of(*interface_of(env)).random_policy()
    found = pl.evaluate(policy, env, episodes=7, discount=1, seed=3)
    assert (env.resets, env.steps) == (7, 35)
    rewards = pl.simulate(Pump(), steps=35, seed=3).steps["reward"]
    assert found.value == pytest.approx(np.sum(rewards) / 7)
    with pytest.raises(pl.PomdpError, match="only in place of steps"):
        pl.evaluate(policy, env, episodes=7, steps=100)


def test_a_callback_stops_a_run_which_is_returned_and_can_be_resumed():
    def enough(progress):
        told.append(progress)
        return None if progress.steps < 20 else np.False_

    told = []
    run = pl.learn("tiger", QUICK, steps=100, callback=enough, out="run")
    assert 20 <= run.steps == told[-1].steps < 100 and told[-1].share == run.steps / 100
    assert told[0].reward is None and told[-1].reward is not None
    assert same_policy(pl.resume("run").policy, pl.learn("tiger", QUICK, steps=100).policy)


def test_progress_draws_a_bar(capsys):
    pl.learn("tiger", QUICK, steps=30, progress=True)
    printed = capsys.readouterr()
    assert "30 steps" in printed.err and not printed.out
