"""Files and folders that each format version's own release wrote, by tools/store_examples.py."""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
from support import ROOT, drive

import pomdp_learn as pl
from pomdp_learn.learners.registry import METHODS, method_named
from pomdp_learn.workflows.folder import RunFolder
from pomdp_learn.workflows.live import LiveAgent

TOOL = runpy.run_path(str(ROOT / "tools/store_examples.py"))
VERSIONS = sorted((ROOT / "tests/stored").glob("version-*"))


def read_json(path):
    return json.loads(Path(path).read_text())


def each(*groups):
    """Every version's example of each of these names."""
    paths = [version / name for version in VERSIONS for group in groups for name in group]
    return pytest.mark.parametrize(
        "example", paths, ids=lambda path: f"{path.parent.name}/{path.name}"
    )


def recorded(example):
    return read_json(example.parent / "facts.json")[example.name]


def check_keys_remain(old, new):
    assert old.keys() <= new.keys()
    for key, value in old.items():
        if isinstance(value, dict) and isinstance(new[key], dict):
            check_keys_remain(value, new[key])


@each(TOOL["POLICIES"], TOOL["AGENTS"], TOOL["CHECKPOINTS"], TOOL["RUN_FOLDERS"], ["fit"])
def test_it_opens_with_all_its_steps_and_its_policy(example):
    found, expected = TOOL["facts_of"](example), recorded(example)
    if example.name in ("agent.npz", "latent.npz"):
        # These hold beliefs, which rule out any step after a door has been opened.
        for facts in (found, expected):
            episodes = re.findall(r"\d \d \d \d", facts["actions"])
            facts["actions"] = [re.sub(r"([12]).*", r"\1", episode) for episode in episodes]
    assert found == expected


@each(TOOL["POLICIES"])
def test_a_policy_keeps_its_value(example):
    assert pl.evaluate(pl.load(example), "tiger").value == pytest.approx(3.770, abs=1e-3)


@each(TOOL["AGENTS"])
def test_an_agent_carries_on_and_saves_again(example):
    agent, env = pl.Agent.load(example), pl.make("tiger")
    awaiting = agent.state.action is not None
    if awaiting:
        agent.observe(0, -1.0)
    agent.start(env.reset(seed=0)[0], restart=True)
    drive(agent, env, 100)
    agent.save("again.npz")
    assert pl.Agent.load("again.npz").result().steps == recorded(example)["steps"] + awaiting + 100


@pytest.mark.parametrize("version", VERSIONS[1:], ids=lambda path: path.name)
def test_an_agent_on_rows_with_masks_carries_on(version):
    example = version / "agent-rows.npz"
    assert TOOL["facts_of"](example) == recorded(example)
    TOOL["wander"](agent := pl.Agent.load(example), 150)
    assert agent.result().steps == recorded(example)["steps"] + 150


@each(TOOL["CHECKPOINTS"])
def test_a_checkpoint_carries_on_twice(example):
    Path("run").mkdir()
    shutil.copy(example, "run/checkpoint.npz")
    before = recorded(example)["steps"]
    assert pl.resume("run", steps=before + 200).steps == before + 200
    assert TOOL["facts_of"](Path("run"))["steps"] == before + 200


@each(TOOL["RUN_FOLDERS"])
def test_a_run_folder_carries_on_with_its_curve_oracle_and_result_keys(example):
    shutil.copytree(example, "run")
    old = read_json(example / "result.json")
    run = pl.resume("run", steps=2 * old["steps"])
    assert run.steps == 2 * old["steps"]
    assert run.queries > old["queries"] or not old["queries"]
    assert run.curve[0]["steps"] < old["steps"]
    check_keys_remain(old, read_json(min(Path("run").glob("result*.json"))))  # result-2.json if any


@each(TOOL["RUN_FOLDERS"], ["fit"])
def test_a_folders_settings_still_name_a_learner(example):
    settings = read_json(example / "settings.json")
    names = list(settings)
    own = {name: settings[name] for name in names[names.index("learner") + 1 :]}
    assert isinstance(method_named(settings["learner"], own), METHODS[settings["learner"]])


@each(["learn", "fit"])
def test_a_folders_learned_model_still_reads(example):
    assert pl.read_pomdp(example / "model.pomdp").actions.names == pl.load(example).actions.names


@each(["live"])
def test_a_live_folder_replays_its_journal_and_carries_on(example):
    shutil.copytree(example, "live")
    assert Path("live/journal.jsonl").read_text().count("\n") == 10
    with RunFolder("live") as folder:
        live = LiveAgent.resumed(folder)
        assert live.agent.steps == recorded(example)["steps"]
        for _ in range(100):
            assert live.answer('{"op": "observe", "observation": "loud", "reward": 1}')["ok"]
        assert live.answer('{"op": "result"}')["steps"] == recorded(example)["steps"] + 100


@each(["study"])
def test_a_half_finished_study_does_only_the_rest(example):
    shutil.copytree(example, "study")
    done = {path: path.read_bytes() for path in Path("study/out/study-runs").iterdir()}
    shares = []
    found = pl.compare("study/study.toml", out="study/out", jobs=1, progress=shares.append)
    assert [row["runs"] for row in found.summary] == [2, 2]
    assert [share for share in shares if share != 0.5] == [0.75, 1]
    assert all(path.read_bytes() == content for path, content in done.items())
