"""A run folder never loses a user's file, or an earlier run before the next is safe."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT, Counted, same_policy

import pomdp_learn as pl
from pomdp_learn.workflows.folder import RunFolder
from pomdp_learn.workflows.live import LiveAgent

STORED = ROOT / "tests/stored/version-1"
QUICK = pl.RPR(regions=2, iterations=2)
RESULTS = "model.pomdp", "settings.json", "result.json", "curve.csv", "curve.png"


@pytest.fixture(autouse=True)
def quick_plots(monkeypatch):
    monkeypatch.setattr(
        "pomdp_learn.workflows.folder.plot_run", lambda *given: given[-1].write(b"a plot")
    )


def learn(**options):
    return pl.learn("tiger", QUICK, **({"steps": 20, "out": "run"} | options))


def contents(folder="run"):
    files = (path for path in Path(folder).iterdir() if path.is_file() and path.name != ".lock")
    return {path.name: path.read_bytes() for path in files}


def put(*names):
    Path("run").mkdir(exist_ok=True)
    for name in names:
        Path("run", name).write_text(f"my {name}")
    return {name: f"my {name}".encode() for name in names}


def test_a_folder_is_not_shared():
    with RunFolder("run"), pytest.raises(pl.PomdpError, match="in use"):
        learn()


@pytest.mark.parametrize(
    ("name", "overwrite", "message"),
    [
        (".thesis.pdf.partial", False, "not empty"),
        ("policy.npz", True, "would be replaced"),
        ("checkpoint.npz", True, "would be replaced"),
        (".lock", True, "another program's"),
    ],
)
def test_a_refused_run_leaves_the_folder_as_it_was(name, overwrite, message):
    put(name)
    with pytest.raises(pl.PomdpError, match=message):
        learn(overwrite=overwrite)
    assert {path.name: path.read_text() for path in Path("run").iterdir()} == {name: f"my {name}"}


def test_files_with_our_names_are_kept_and_ours_go_beside_them():
    mine = put(*RESULTS, "journal.jsonl", "live.npz", ".thesis.pdf.partial")
    with pytest.warns(pl.PomdpWarning, match="is yours"):
        learn(overwrite=True)
        learn(overwrite=True, steps=30)
        pl.resume("run", steps=40)
    assert contents().items() >= mine.items()
    assert json.loads(Path("run/result-2.json").read_text())["steps"] == 40
    assert not Path("run/result-3.json").exists()


def test_a_run_does_not_replace_its_own_input():
    Path("run").mkdir()
    pl.convert("tiger", "run/model.pomdp")
    mine = contents()
    with pytest.warns(pl.PomdpWarning, match="model-2.pomdp"):
        pl.learn("run/model.pomdp", steps=20, out="run", overwrite=True)
    assert contents().items() >= mine.items()
    with pytest.raises(pl.PomdpError, match="reads run/model-2.pomdp"):
        pl.learn("run/model-2.pomdp", steps=20, out="run", overwrite=True)


def test_overwriting_removes_the_old_run_but_not_what_the_user_edited():
    learn()
    mine = put("curve.csv")
    Path("run/.checkpoint.npz.0123abcd.partial").write_text("left by a kill")
    pl.fit(pl.simulate("tiger", steps=60), QUICK, holdout=0, out="run", overwrite=True)
    assert contents().keys() == {
        "policy.npz",
        "result.json",
        "settings.json",
        "curve.csv",
        "report.html",
        "findings.npz",
    }
    assert contents().items() >= mine.items()


def test_a_disk_that_fills_at_any_moment_leaves_one_whole_run(monkeypatch):
    def fsync(_):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    learn(out="old")
    learn(out="new", steps=30)
    old, new, seen = contents("old"), contents("new"), []
    for syncs in range(100):
        shutil.copytree("old", folder := f"run-{syncs}")
        room = iter(range(syncs))
        with monkeypatch.context() as patch:
            patch.setattr("os.fsync", fsync)
            try:
                learn(out=folder, steps=30, overwrite=True)
                break
            except OSError:
                seen.append(contents(folder) == old)
        assert seen[-1] or contents(folder)["result.json"] == new["result.json"]
        steps = pl.resume(folder).steps
        assert contents(folder)["settings.json"] == (old if steps == 20 else new)["settings.json"]
    assert seen[0] and not seen[-1]


def test_an_interrupted_or_failed_run_does_not_replace_the_earlier_one():
    def interrupt(share, _):
        if share > 0.5:
            raise KeyboardInterrupt

    learn()
    old, broken = contents(), Counted(pl.make("tiger"))
    broken.step = lambda _: 1 / 0
    with pytest.raises(pl.StoppedError, match="earlier run has not been replaced"):
        pl.learn(broken, QUICK, out="run", overwrite=True)
    with pytest.raises(KeyboardInterrupt):
        learn(steps=60, overwrite=True, progress=interrupt)
    assert contents() == old
    assert pl.resume("run").steps == 60
    assert same_policy(pl.load("run"), learn(steps=60, out=None).policy)


def test_no_other_command_takes_a_live_agents_folder():
    with RunFolder("run") as folder:
        served = LiveAgent(pl.Agent(QUICK, actions=[0], observations=[0]), folder)
        served.snapshot()
        served.answer('{"op": "start", "observation": 0}')
    kept = contents()
    with pytest.raises(pl.PomdpError, match="live agent's record"):
        learn(overwrite=True)
    with pytest.raises(pl.PomdpError, match="live agent's record"):
        pl.fit(pl.simulate("tiger", steps=60), out="run", overwrite=True)
    assert contents() == kept


@pytest.mark.parametrize("stored", ["learn", "fit"])
def test_a_run_with_no_record_is_never_replaced(stored):
    shutil.copytree(STORED / stored, "run")
    kept = contents()
    with pytest.raises(pl.PomdpError):
        pl.resume("run", steps=-1)
    with pytest.raises(pl.PomdpError, match="policy.npz is not as a run here wrote it"):
        learn(overwrite=True)
    assert contents() == kept and pl.load_run("run").policy.actions


@pytest.mark.filterwarnings("ignore:.*is yours")
@pytest.mark.parametrize("name", RESULTS)
def test_a_users_file_in_a_version_1_folder_is_kept(name):
    shutil.copytree(STORED / "learn-advised", "run", copy_function=shutil.copy)
    mine = put(name)
    assert pl.resume("run", steps=105).steps == 105
    assert contents().items() >= mine.items()


@pytest.mark.filterwarnings("ignore:.*is yours")
def test_a_resumed_version_1_folder_gives_its_new_policy():
    shutil.copytree(STORED / "learn", "run")
    old, run = pl.load("run"), pl.resume("run", steps=1500)
    assert same_policy(pl.load("run"), run.policy) and not same_policy(old, run.policy)


def test_a_forked_child_does_not_keep_a_dead_runs_lock():
    code = """
import os, sys
from filelock import FileLock
lock = FileLock("run/.lock")
lock.acquire()
if os.fork() == 0:
    print(flush=True)
    sys.stdin.read()
os._exit(0)
"""
    Path("run").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        process.wait()
        assert learn().steps == 20


@pytest.mark.filterwarnings("ignore:.*is yours")
def test_a_result_under_a_spare_name_goes_once_a_newer_one_has_the_usual_name():
    Path("run").mkdir()
    Path("run/result.json").write_text("mine")
    Path("run/result-3.json").write_text("mine too")
    pl.learn("tiger", "dual-rpr", steps=5, out="run", overwrite=True, track=False)
    assert Path("run/result-2.json").exists()
    Path("run/result.json").unlink()
    pl.resume("run", steps=9)
    assert {path.name for path in Path("run").glob("result*")} == {"result.json", "result-3.json"}


def test_a_resumed_run_with_no_model_does_not_keep_the_earlier_one():
    run = pl.learn("tiger", steps=100, out="run", track=False)
    assert Path("run/model.pomdp").exists() and pl.load_run("run").hidden_model
    with RunFolder.for_resuming("run") as folder:
        folder.finish(replace(run, model=None, hidden_model=None))
    assert not Path("run/model.pomdp").exists() and pl.load_run("run").hidden_model is None
    assert Path("run/settings.json").exists() and Path("run/checkpoint.npz").exists()
