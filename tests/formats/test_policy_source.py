"""Exported source, beside our own actor on the same stream."""

import ctypes
import json
import math
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from exporting import actions_of, examples, stream_for

import pomdp_learn as pl
from pomdp_learn.cli.main import main

EXAMPLES = examples()
BY_HAND = {
    "rules by hand": {"defect and reward < 0": "fix", "reward > 1": "rest", "other": "run"},
    "rows by hand": {
        "vibration > 3.2 and site != north": "fix",
        "vibration - 2 * heat >= 0.1": {"rest": 0.5, "run": 0.5},
        "gear in {1, 4}": "rest",
        "other": "run",
    },
}
SEEDS = 0, 2**40 + 7
needs_compiler = pytest.mark.skipif(not shutil.which("gcc"), reason="there is no C compiler")
STRICT = "gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"


@pytest.fixture(params=[*EXAMPLES, *BY_HAND])
def policy(request):
    if request.param in EXAMPLES:
        return EXAMPLES[request.param]
    Path("rule.json").write_text(json.dumps({"rules": BY_HAND[request.param]}))
    return pl.load("rule.json")


def python_actor(policy):
    pl.save(policy, "pump.py")
    return runpy.run_path("pump.py")["Actor"]


class CActor:
    def __init__(self, policy, library, seed):
        self.policy, self.c, self.state = policy, library, ctypes.create_string_buffer(4096)
        library.pump_init(self.state, ctypes.c_uint64(seed))

    @staticmethod
    def compiled(policy):
        pl.save(policy, "pump.c")
        subprocess.run([*STRICT, "-shared", "-fPIC", "pump.c", "-o", "pump.so"], check=True)
        library = ctypes.CDLL(str(Path("pump.so").resolve()))
        library.pump_action_name.restype = ctypes.c_char_p
        return library

    def reset(self, seen, allowed=None):
        return self.named(
            self.c.pump_reset(self.state, self.coded(seen), allowed and bytes(allowed))
        )

    def step(self, seen, reward, allowed=None, taken=None):
        if taken is not None:
            self.c.pump_override(self.state, self.policy.actions.names.index(taken))
        given = self.coded(seen), ctypes.c_double(reward), allowed and bytes(allowed)
        return self.named(self.c.pump_step(self.state, *given))

    def named(self, action):
        if action < 0:
            return None
        assert self.c.pump_action_name(action) == self.text(self.policy.actions.names[action])
        return self.policy.actions.value(action)

    def coded(self, seen):
        if not self.policy.encoder:
            return self.c.pump_observation(self.text(seen))
        self.c.pump_label.restype = ctypes.c_double
        cells = [
            self.c.pump_label(at, self.text(cell)) if isinstance(cell, str) else cell
            for at, cell in enumerate(seen[name] for name in self.policy.encoder.used)
        ]
        return (ctypes.c_double * len(cells))(*(math.nan if x is None else x for x in cells))

    @staticmethod
    def text(name):
        return name.encode(errors="surrogatepass").replace(b"\0", b"\xc0\x80")


def test_python_acts_as_we_do(policy):
    exported, calls = python_actor(policy), stream_for(policy)
    ours = [actions_of(policy.actor(seed), calls) for seed in SEEDS]
    assert [actions_of(exported(seed), calls) for seed in SEEDS] == ours
    assert ours[0] != ours[1] or isinstance(policy, pl.BeliefPolicy)
    assert Path("pump.py").read_text().isascii()


@needs_compiler
def test_c_acts_as_we_do(policy):
    library, calls = CActor.compiled(policy), stream_for(policy)
    for seed in SEEDS:
        expected = actions_of(policy.actor(seed), calls)
        assert actions_of(CActor(policy, library, seed), calls) == expected


def test_python_needs_no_package_and_refuses_bad_calls():
    pl.save(EXAMPLES["numbered"], "pump.npz")
    main(["convert", "pump.npz", "pump.py"])
    subprocess.run([sys.executable, "-IS", "pump.py"], check=True)
    actor, ours = runpy.run_path("pump.py")["Actor"](), EXAMPLES["numbered"].actor()
    with pytest.raises(ValueError, match="call reset"):
        actor.step(0, 0)
    assert actor.reset(np.int64(1), {"go", 2}) == ours.reset(1, {"go", 2})
    for bad in (7, 0), (0, None), (0, math.nan), (0, 0, [1, 0]), (0, 0, [0] * 3), (0, 0, None, 9):
        with pytest.raises(ValueError):
            actor.step(*bad)
    assert [actor.step("low", 1) for _ in range(30)] == [ours.step("low", 1) for _ in range(30)]


def test_python_reads_rows_in_order_or_as_an_environment_gives_them():
    document = {
        "columns": {"speed": "number", "engine.heat": "number"},
        "places": {"speed": "motion_1"},
        "rules": {"speed > 1 and engine.heat > 2": "stop", "other": "go"},
    }
    Path("rule.json").write_text(json.dumps(document))
    actor = python_actor(pl.load("rule.json"))()
    nested = {"motion": np.array([0.0, 3.0]), "engine": {"heat": np.array([3.0])}}
    rows = [3, 3], np.array([3, 1]), nested, {"speed": 3, "engine.heat": None}
    assert [actor.reset(row) for row in rows] == ["stop", "go", "stop", "go"]
    with pytest.raises(ValueError, match="no column 'engine.heat'"):
        actor.reset({"speed": 3})


@needs_compiler
def test_c_serves_as_its_own_header_and_refuses_bad_calls():
    pl.save(EXAMPLES["numbered"], "my pump.c")
    Path("main.c").write_text(
        """#define MY_PUMP_HEADER_ONLY
        #include "my pump.c"
        #include <math.h>
        int main(void) {
            my_pump_state state;
            unsigned char none[MY_PUMP_ACTIONS] = {0}, last[] = {0, 0, 1};
            my_pump_init(&state, 0);
            return my_pump_step(&state, 0, 0, 0) != MY_PUMP_ERROR
                || my_pump_reset(&state, 2, 0) != MY_PUMP_ERROR
                || my_pump_reset(&state, 0, none) != MY_PUMP_ERROR
                || my_pump_reset(&state, MY_PUMP_OBSERVATION_HIGH, last) != MY_PUMP_ACTION_STOP
                || my_pump_step(&state, 0, NAN, 0) != MY_PUMP_ERROR
                || my_pump_override(&state, 3) != MY_PUMP_ERROR;
        }
        """
    )
    subprocess.run([*STRICT, "main.c", "my pump.c", "-o", "main"], check=True)
    subprocess.run(["./main"], check=True)


@needs_compiler
def test_a_c_files_name_does_not_clash_with_its_tables():
    pl.save(EXAMPLES["belief"], "vector.c")
    subprocess.run([*STRICT, "-fsyntax-only", "vector.c"], check=True)


def test_source_is_never_loaded():
    Path("pump.py").write_text("raise SystemExit")
    with pytest.raises(pl.PomdpError, match="never read or run"):
        pl.load("pump.py")
