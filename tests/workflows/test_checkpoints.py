import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from support import same_policy

import pomdp_learn as pl
from pomdp_learn.core import archive


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_killed_process_resumes_to_the_unbroken_result(stop, status):
    unbroken = pl.learn("cheese", steps=20_000)
    command = [
        sys.executable,
        "-m",
        "pomdp_learn",
        "learn",
        "cheese",
        "--steps",
        "20000",
        "--out",
        "run",
    ]
    # A background job ignores Ctrl-C, and its children would too; they do not inherit a handler.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process, checkpoint = subprocess.Popen(command), Path("run/checkpoint.npz")
    signal.signal(signal.SIGINT, before)
    while process.poll() is None and not (
        checkpoint.exists() and checkpoint.stat().st_size > 40_000
    ):
        time.sleep(0.01)
    process.send_signal(stop)
    assert process.wait() == status
    assert same_policy(pl.resume("run").policy, unbroken.policy)


def test_a_full_disk_loses_nothing(monkeypatch):
    def fill_the_disk(share, _):
        if share > 0.5:
            monkeypatch.setattr("os.fsync", no_space)

    def no_space(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as monkeypatch, pytest.raises(OSError, match="No space.*checkpoint"):
        pl.learn("tiger", steps=500, out="run", progress=fill_the_disk)
    assert same_policy(pl.resume("run").policy, pl.learn("tiger", steps=500).policy)


def test_a_finished_run_can_be_extended_even_in_a_foreign_environment():
    pl.learn("FrozenLake-v1", "dual-rpr", episodes=30, out="run")
    assert (
        pl.resume("run", episodes=60).steps
        == pl.learn("FrozenLake-v1", "dual-rpr", episodes=60).steps
    )


def edit_job(folder, **changes):
    job, *rest = archive.load(f"{folder}/checkpoint.npz", "checkpoint")
    archive.save(f"{folder}/checkpoint.npz", "checkpoint", (replace(job, **changes), *rest))


def test_a_module_that_a_checkpoint_names_is_imported_only_when_given_again(monkeypatch):
    Path("own_lake.py").write_text("open('imported', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    pl.learn("FrozenLake-v1", "dual-rpr", episodes=2, out="run")
    edit_job("run", name="own_lake:FrozenLake-v1")
    with pytest.raises(pl.PomdpError, match=r"own_lake:FrozenLake-v1.*give the problem again"):
        pl.resume("run", episodes=3)
    assert not Path("imported").exists()
    assert pl.resume("run", "own_lake:FrozenLake-v1", episodes=3).episodes == 3
    assert Path("imported").exists()


@pytest.mark.parametrize("episodes", [None, 5])
def test_a_stored_budget_that_could_never_be_spent_is_refused(episodes):
    pl.learn("tiger", "homing-search", continuing=True, steps=20, out="run", track=False)
    edit_job("run", steps=None, episodes=episodes)
    with pytest.raises(pl.PomdpError, match="budget is damaged"):
        pl.resume("run")
    assert pl.resume("run", steps=30).steps == 30


def test_a_truncated_checkpoint_is_named():
    pl.learn("tiger", steps=5, out="run")
    path = Path("run/checkpoint.npz")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(pl.PomdpError, match="checkpoint.npz.*damaged"):
        pl.resume("run")
