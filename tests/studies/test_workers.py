"""Workers get what they need from the user's script, and may die or be left behind."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import pomdp_learn as pl
from pomdp_learn.studies import cluster

SCRIPT = """
import json, os, pathlib, sys, time
import gymnasium, pomdp_learn as pl

class Lever(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        if sys.argv[1] == "hang":
            pathlib.Path(f"{os.getpid()}.pid").touch()
            time.sleep(600)
        if seed == 1:
            os._exit(3)
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {}

gymnasium.register("Inner-v0", "__main__:Lever")
gymnasium.register("Lever-v0", lambda: gymnasium.make("Inner-v0"))
study = {"problems": ["Lever-v0"], "learners": ["rpr"], "episodes": 3, "seeds": 4}
found = pl.compare(study, jobs=2)
print(json.dumps([found.summary[0]["runs"], found.failures]))
"""


def script(mode):
    Path("script.py").write_text(SCRIPT.replace("sys.argv[1]", repr(mode)))
    return [sys.executable, "script.py"]


def test_a_scripts_own_environment_runs_on_workers_and_a_fatal_seed_fails_alone():
    runs, failures = json.loads(subprocess.check_output(script("die")))
    assert runs == 3
    assert failures == [f"rpr on Lever-v0, seed 1: {cluster.KILLED}"]


def test_the_command_outlives_a_fatal_seed_with_one_job():
    module = SCRIPT.partition("study = ")[0].replace("sys.argv[1]", "'die'")
    Path("lever.py").write_text(module.replace("__main__", "lever"))
    study = 'problems = ["lever:Inner-v0"]\nlearners = ["rpr"]\nepisodes = 3\nseeds = [1, 2]'
    Path("study.toml").write_text(study)
    command = [sys.executable, "-m", "pomdp_learn", "compare", "study.toml", "--jobs=1", "--json"]
    found = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    assert found["summary"][0]["runs"] == 1
    assert found["failures"] == [f"rpr on lever:Inner-v0, seed 1: {cluster.KILLED}"]


def test_workers_end_when_their_parent_is_killed():
    def alive():
        return [child for child in children if child.is_running() and child.status() != "zombie"]

    with subprocess.Popen(script("hang"), stderr=subprocess.DEVNULL) as parent:
        while parent.poll() is None and len(list(Path().glob("*.pid"))) < 2:
            time.sleep(0.05)
        children = psutil.Process(parent.pid).children()
        parent.kill()
    deadline = time.monotonic() + 20
    while alive() and time.monotonic() < deadline:
        time.sleep(0.05)
    left = alive()
    for child in left:
        child.kill()
    assert len(children) >= 2 and not left


def test_losing_the_last_dask_worker_ends_the_study_and_keeps_its_results(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(cluster, "_LOST_WORKER_SECONDS", 1)
    study = {"problems": ["tiger"], "learners": ["rpr"], "episodes": 3, "seeds": 20}
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as dask,
        pytest.raises(pl.PomdpError, match="no workers for 1 seconds"),
    ):
        pl.compare(
            study, out="study", scheduler=dask.scheduler_address, progress=lambda _: dask.scale(0)
        )
    assert 0 < len(list(Path("study/study-runs").iterdir())) < 20
