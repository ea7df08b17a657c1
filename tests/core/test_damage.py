"""Edited files must be refused or carry on. Kernels check no bounds, so loading has to."""

import copy
import json
import os
import random
import re
import runpy
import shutil
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import pomdp_learn as pl
from pomdp_learn.core import archive
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import conformed
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.planning.tabular import action_values
from pomdp_learn.policies.count_based import CountBasedPolicy
from pomdp_learn.running.snapshots import restore_generator
from pomdp_learn.workflows.agent import Agent

TOOL = runpy.run_path(str(ROOT / "tools/store_examples.py"))
STORED = ROOT / "tests/stored/version-1"
FILES = {
    **dict.fromkeys(TOOL["POLICIES"], "policy"),
    **dict.fromkeys(TOOL["AGENTS"], "agent"),
    **dict.fromkeys([*TOOL["CHECKPOINTS"], "learn-advised/checkpoint.npz"], "checkpoint"),
    "live/live.npz": "live agent",
}
LATENT_FILES = "agent.npz", "latent.npz", "live/live.npz"
EDITS = os.environ.get("POMDP_LEARN_EDITS")  # how many to try on each file, or "all"
MISSING = object()

each_file = pytest.mark.parametrize("name", FILES)


def unpacked(name):
    """The header and the arrays of a stored example, once saved again by this release."""
    return taken_apart(FILES[name], archive.load(STORED / name, FILES[name]))


def taken_apart(kind, content):
    archive.save("current.npz", kind, content)
    with np.load("current.npz") as file:
        arrays = dict(file)
    return json.loads(arrays.pop("header").tobytes()), arrays


def pack(path, header, arrays):
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def places(value, path=()):
    """The path to each value in a header. A long list stands for itself by its two ends."""
    yield path, value
    if isinstance(value, dict) and "array" not in value:
        for key, item in value.items():
            yield from places(item, (*path, key))
    elif isinstance(value, list):
        for index in range(len(value)) if len(value) < 9 else (0, len(value) - 1):
            yield from places(value[index], (*path, index))


def wrong_values(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [-1, 0, value + 1, 2**40, 10**30, 0.5, float("nan"), float("inf"), "1", None]
    if isinstance(value, list):
        return [[], value[1:], value + value[-1:], value[::-1]]
    return [None, 3, "x", MISSING]


def wrong_arrays(array, rng):
    yield "shorter", array[:-1]
    yield "empty", array[:0]
    yield "longer", np.concatenate([array, array[-1:]])
    yield "reversed", array[::-1]
    yield "another axis", array[None]
    yield "transposed", array.T
    yield "big-endian", array.astype(array.dtype.newbyteorder(">"))
    yield "single precision", np.zeros(array.shape, np.float32)
    yield "zeros", np.zeros_like(array)
    for field in (array.dtype.names or [None]) if array.size else ():
        column = array[field] if field else array
        numbers = {"f": [np.nan, np.inf, -1, 0, 1e-300, 1e300], "i": [-2, -1, 0, 1, 7, 2**30]}
        for number in numbers.get(column.dtype.kind, [0, 1]):
            for at in {0, rng.randrange(column.size), column.size - 1}:
                edited = array.copy()
                (edited[field] if field else edited).flat[at] = number
                yield f"{field or 'entry'} {at} = {number}", edited


def edits(header, arrays, rng):
    """(a description, the path in the header, its new value, the arrays that change)."""
    for path, value in list(places(header))[1:]:
        where = "/".join(str(key) for key in path if key not in ("fields", "tuple"))
        for wrong in wrong_values(value):
            yield f"{where} = {str(wrong)[:30]}", path, wrong, {}
        if isinstance(value, dict) and "array" in value:
            for how, edited in wrong_arrays(arrays[value["array"]], rng):
                yield f"{where}: {how}", path, value, {value["array"]: edited}


def with_value(header, path, value):
    header = parent = copy.deepcopy(header)
    for key in path[:-1]:
        parent = parent[key]
    if value is MISSING:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return header


def carry_on(path, kind, steps):
    if kind == "policy":
        policy = pl.load(path)
        TOOL["actions_of"](policy)
        pl.evaluate(policy, "tiger")
    elif kind == "checkpoint":
        shutil.copy(path, "run/checkpoint.npz")
        pl.resume("run", steps=steps)
    else:
        content = archive.load(path, kind)
        agent = Agent.from_state(content if kind == "agent" else content[0])
        seen = agent.state.session.task.observations.values
        for step in range(20):
            if not agent.state.session.runner.in_episode:
                agent.start(seen[-1])
            if agent.state.action is None:
                agent.act()
            agent.observe(seen[step % 2], -1.0, truncated=step % 4 == 3)
        agent.result()


@each_file
def test_an_edited_file_is_refused_or_carries_on(name, monkeypatch):
    monkeypatch.setattr("pomdp_learn.workflows.folder.plot_run", lambda *_: None)  # it is slow
    Path("run").mkdir()
    header, arrays = unpacked(name)
    rng, kind = random.Random(0), FILES[name]
    steps = 3000 if "homing" in name else 520 if name in ("latent.npz", "dual-rpr.npz") else 160
    carry_on("current.npz", kind, steps)  # so that a refusal below is the edit's doing
    every = list(edits(header, arrays, rng))
    count = len(every) if EDITS == "all" else int(EDITS or (12 if name in LATENT_FILES else 40))
    failures = []
    for description, path, value, changed in rng.sample(every, min(count, len(every))):
        pack("edited.npz", with_value(header, path, value), arrays | changed)
        try:
            with warnings.catch_warnings(action="ignore"), suppress(pl.PomdpError):
                carry_on("edited.npz", kind, steps)
        except Exception as error:
            failures.append(f"{description}: {error!r}")
    assert not failures, "\n".join(failures)


def test_an_edited_race_of_homing_plans_is_refused_or_carries_on():
    agent = pl.Agent("homing-tree", actions=[0, 1], observations=["a", "b"])
    agent.start("a")
    while len(agent.state.session.learner.plans) < 2:
        agent.observe("ab"[agent.steps % 3 == 0], float(agent.act()))
    (header, arrays), rng = taken_apart("agent", agent.state), random.Random(0)
    parts = "rounds|plans|totals|owners|moments|cycle|phases"
    every = [edit for edit in edits(header, arrays, rng) if re.search(parts, edit[0])]
    for _, path, value, changed in every if EDITS == "all" else rng.sample(every, 40):
        pack("edited.npz", with_value(header, path, value), arrays | changed)
        with warnings.catch_warnings(action="ignore"), suppress(pl.PomdpError):
            carry_on("edited.npz", "agent", 0)


@pytest.fixture(scope="module")
def on_rows():
    """An agent with all that rows, masks and clones bring, and its hidden model."""
    agent = Agent.load(ROOT / "tests/stored/version-2/agent-rows.npz")
    model, session = agent.result().hidden_model, agent.state.session
    assert isinstance(model, ClonedModel)
    assert isinstance(session.runner.behaviour.policy, CountBasedPolicy)
    learner = session.learner
    learner.rivals = replace(learner.rivals, grown=learner.rivals.counted, grown_due=0)
    return {"agent": agent.state, "hidden model": model}


def carry_on_with_rows(path, kind):
    content = archive.load(path, kind)
    if kind == "agent":
        TOOL["wander"](agent := Agent.from_state(content), 5)
        agent.result().policy.actor().reset({"wing": "wing-0", "door": 1})
        return
    rows = {"wing": ["wing-0"] * 4, "door": [0, 1, 2, 1], "action": ["on", "on", "back", "on"]}
    content.smooth(rows | {"episode": [0] * 4, "reward": [0] * 4})
    content.as_pomdp(False)
    action_values(content.dynamics(NO_EDGES))


@pytest.mark.parametrize(("kind", "count"), [("agent", 12), ("hidden model", 40)])
def test_an_edited_scout_or_cloned_model_is_refused_or_carries_on(on_rows, kind, count):
    header, arrays = taken_apart(kind, on_rows[kind])
    carry_on_with_rows("current.npz", kind)
    rng, failures = random.Random(0), []
    parts = "grown|symbols/(?!enc)|novelty|memory|counts|availability|wanted|tried|due"
    every = [edit for edit in edits(header, arrays, rng) if re.search(parts, edit[0])]
    count = len(every) if EDITS == "all" else int(EDITS or count)
    for description, path, value, changed in rng.sample(every, min(count, len(every))):
        pack("edited.npz", with_value(header, path, value), arrays | changed)
        try:
            with warnings.catch_warnings(action="ignore"), suppress(pl.PomdpError):
                carry_on_with_rows("edited.npz", kind)
        except Exception as error:
            failures.append(f"{description}: {error!r}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("kind", ["agent", "hidden model"])
def test_no_index_of_a_cloned_model_or_a_mask_can_be_made_huge_or_negative(on_rows, kind):
    (header, arrays), tried = taken_apart(kind, on_rows[kind]), set()
    for path, value in places(header):
        if path and path[-1] in ("source", "event", "target", "drawn", "of_row"):
            tried.add(path[-1])
            for number in (-2, 2**30):
                array = arrays[value["array"]].copy()
                array.flat[0] = number
                pack("edited.npz", header, arrays | {value["array"]: array})
                with pytest.raises(pl.PomdpError, match="damaged"):
                    archive.load("edited.npz", kind)
    assert len(tried) >= 4


@each_file
def test_no_index_can_be_made_huge_or_negative(name):
    """Whether a kernel survives a stray index is luck, so here refusal is required."""
    header, arrays = unpacked(name)
    Path("run").mkdir()
    indices = "offsets target symbol size nodes cursor links vector_actions next_state observation"
    tried = 0
    for path, value in places(header):
        if isinstance(value, dict) and "array" in value:
            array = arrays[value["array"]].copy()
            is_index = path[-1] in indices.split() or path[-2:] in (("world", 0), ("adviser", 1))
            if not array.size or not (is_index or array.dtype.names):
                continue
            for number in (-2, 2**30):
                (array["action"] if array.dtype.names else array).flat[0] = number
                pack("edited.npz", header, arrays | {value["array"]: array})
                tried += 1
                with pytest.raises(pl.PomdpError, match="damaged"):
                    carry_on("edited.npz", FILES[name], 1000)
    assert tried >= 6


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (pl.DualRPR(regions=2, iterations=5), {"query_cost": 1, "query_budget": 2}),
        (pl.RPR(regions=2, update="single-episode"), {"continuing": 0, "discount": 1}),
        (pl.HomingTree(homing_time=2), {}),
        (pl.HomingSearch(schedule="theory", homing=[1]), {"seed": 2**80}),
    ],
)
def test_no_state_that_an_agent_can_reach_is_refused(method, options, monkeypatch):
    monkeypatch.setattr("pomdp_learn.running.runner._HISTORY", 5)
    rng = random.Random(0)
    agent = pl.Agent(method, actions=[0, 1], observations=["a", "b"], **options)

    def now_and_then_reloaded():
        if rng.random() > (0.1 if method.episodic else 0.005):
            return agent
        agent.save("agent.npz")
        return pl.Agent.load("agent.npz")

    for _ in range(60 if method.episodic else 3000):
        if not agent.state.session.runner.in_episode or rng.random() < 0.02:
            agent.start("a", restart=True)
        agent.act()
        if "query_cost" in options and rng.random() < 0.3:
            agent.advise(1)
        agent = now_and_then_reloaded()
        ends = method.episodic and rng.random() < 0.3
        agent.observe(rng.choice("ab"), rng.choice([-1, 2]), terminated=ends)
        agent = now_and_then_reloaded()
    assert agent.result().steps == (60 if method.episodic else 3000)


def test_two_fields_cannot_share_an_array():
    header, arrays = unpacked("agent-rpr.npz")
    memory = header["content"]["fields"]["session"]["fields"]["runner"]["fields"]["memory"]
    memory["fields"]["touched"] = memory["fields"]["nodes"]
    pack("edited.npz", header, arrays)
    with pytest.raises(pl.PomdpError, match="edited.npz.*damaged"):
        pl.Agent.load("edited.npz")


def test_a_file_must_hold_what_its_kind_says():
    archive.save("agent.npz", "agent", pl.load(STORED / "controller.npz"))
    with pytest.raises(pl.PomdpError, match="agent.npz.*wrong type"):
        pl.Agent.load("agent.npz")


def test_a_generator_cannot_be_sent_past_its_buffer():
    generator = np.random.Generator(np.random.MT19937(0))
    state = generator.bit_generator.state
    restore_generator(generator, state)
    state["state"]["pos"] = 2**30
    with pytest.raises(pl.PomdpError, match="position"):
        restore_generator(generator, state)


@pytest.mark.parametrize(
    ("value", "annotation", "expected"),
    [
        (1, float, 1.0),
        (1, bool, True),
        (None, bool | None, None),
        ([(1, 2)], list[tuple[int, float]], [(1, 2.0)]),
        ({"a": (1, 2)}, dict[str, tuple[float, ...]], {"a": (1.0, 2.0)}),
    ],
)
def test_a_field_takes_its_annotated_type(value, annotation, expected):
    assert repr(conformed("field", value, annotation)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [(True, int), (1.0, int), (np.nan, float), ([0], Array), ((1,), tuple[int, int]), ([], bool)],
)
def test_a_field_of_another_type_is_refused(value, annotation):
    with pytest.raises(pl.PomdpError, match="field is of the wrong type"):
        conformed("field", value, annotation)
