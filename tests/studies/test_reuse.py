"""Stored results serve exactly as long as what determined them is unchanged."""

import json
import shutil
from pathlib import Path

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec
from support import ROOT

import pomdp_learn as pl
from pomdp_learn.studies.design import read_study

STUDY = {
    "problems": ["Lever-v0"],
    "learners": [{"name": "rpr", "regions": 1, "iterations": 1}],
    "episodes": 4,
    "seeds": 2,
}
SOURCE = """
import os, pathlib, gymnasium
JACKPOT = 10

class Lever(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(2)
    pulls, fee = 0, 0

    def __init__(self, bonus=0):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        Lever.pulls += 1
        if action == 99:  # what follows is never reached, so no replay can see it
            return 0, JACKPOT - self.fee + self.bonus + 7, True, False, {}
        return 0, float(pathlib.Path("pay").read_text()), True, False, {}
"""


@pytest.fixture(autouse=True)
def register(monkeypatch):
    def register(source=SOURCE, **options):
        names = {"__name__": "levers"}
        exec(source, names)
        spec = EnvSpec("Lever-v0", names["Lever"], **options)
        monkeypatch.setitem(gymnasium.registry, "Lever-v0", spec)

    monkeypatch.setattr("pomdp_learn.studies.comparing.plot_study", lambda *_: None)
    Path("pay").write_text("1")
    register()
    return register


def runs_done(study=STUDY, out="study"):
    shares = []
    assert not pl.compare(study, out=out, jobs=1, progress=shares.append).failures
    return len(shares)


def test_an_unchanged_environment_is_not_run_again(register):
    assert (runs_done(), runs_done()) == (2, 0)
    register("# moved down a line\n" + SOURCE)
    assert runs_done(STUDY | {"seeds": 3}) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"kwargs": {"bonus": 1}},
        {"max_episode_steps": 5},
        {"source": SOURCE.replace("+ 7", "+ 8")},
        {"source": SOURCE.replace("JACKPOT = 10", "JACKPOT = 11")},
        {"source": SOURCE.replace("fee = 0, 0", "fee = 0, 1")},
    ],
    ids=["arguments", "limit", "code", "constant", "attribute"],
)
def test_a_changed_environment_is_run_again(register, change):
    runs_done()
    register(**change)
    assert runs_done() == 2


def test_a_change_in_an_environments_data_shows_in_a_replay():
    runs_done()
    Path("pay").write_text("5")
    with pytest.warns(pl.PomdpWarning, match="Lever-v0 has changed"):
        assert pl.compare(STUDY, out="study", jobs=1).summary[0]["lifetime_reward"] == 5
    assert runs_done() == 0


def test_an_environment_that_ignores_its_seed_still_resumes(register):
    register(SOURCE.replace('pathlib.Path("pay").read_text()', "int.from_bytes(os.urandom(4))"))
    assert (runs_done(), runs_done()) == (2, 0)


def test_version_1_results_are_reused_until_the_environment_changes(register):
    runs_done()
    arm = read_study(STUDY).arms[0]
    for path in Path("study/study-runs").iterdir():
        path.rename(path.with_name(path.name.replace(arm.key, arm.version_1_key)))
    with pytest.warns(pl.PomdpWarning, match="reused unchecked"):
        assert runs_done() == 0
    register(kwargs={"bonus": 1})
    assert runs_done() == 2


def test_version_1_keys_are_those_that_it_made():
    problems, learners = ["tiger", "FrozenLake-v1"], [{"name": "dual-rpr", "u1": 20}]
    study = read_study({"problems": problems, "learners": learners, "episodes": 8})
    assert {arm.version_1_key for arm in study.arms} == {"6259da541a12795d", "d5d358529faa2477"}


def test_a_version_1_study_does_only_what_is_left():
    shutil.copytree(ROOT / "tests/stored/version-1/study", "old")
    assert runs_done("old/study.toml", "old/out") == 2


@pytest.mark.parametrize("recorded", [True, False])
def test_a_users_file_in_a_study_folder_is_kept(recorded):
    runs_done()
    if not recorded:  # as release 0.1.0 left it
        shutil.rmtree("study/.pomdp-learn")
    Path("study/results.csv").write_text("mine")
    with pytest.warns(pl.PomdpWarning, match="results.csv is yours"):
        runs_done(STUDY | {"seeds": 3})
    assert Path("study/results.csv").read_text() == "mine"
    assert len(Path("study/results-2.csv").read_text().splitlines()) == 4
    assert Path("study/summary-2.csv").exists() != recorded


def test_a_result_with_a_part_missing_or_of_the_wrong_type_is_named():
    runs_done()
    path = min(Path("study/study-runs").iterdir())
    whole = json.loads(path.read_text())
    edits = {"value": "high"}, {"seconds": []}, {"curve": 3}, {"curve": [{}]}, {"trace": {}}
    for damaged in ({"version": 1}, *(whole | edit for edit in edits)):
        path.write_text(json.dumps(damaged))
        with pytest.raises(pl.PomdpError, match=f"{path.name}: this result is damaged"):
            runs_done()


def test_a_users_copy_of_a_result_is_left_alone():
    runs_done()
    path = min(Path("study/study-runs").iterdir())
    copy = shutil.copy(path, path.with_stem(f"{path.stem} (copy)"))
    Path("pay").write_text("2")
    with pytest.warns(pl.PomdpWarning, match="has changed"):
        assert runs_done() == 2
    assert copy.exists()
