import os
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pytest

import pomdp_learn as pl
from pomdp_learn.kernels import cache, simd
from pomdp_learn.kernels.jit import running_seconds
from pomdp_learn.kernels.simd import LANES

SETTINGS = "NUMBA_BOUNDSCHECK", "POMDP_LEARN_LANES"
FOLDERS = "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"
# The stray index is inside `whole`, so without a check it is harmless.
STRAY_INDEX = """
import numpy as np
import pomdp_learn as pl
from pomdp_learn.planning.backup import plan_values
from pomdp_learn.planning.beliefs import CompactDynamics

dynamics, whole = CompactDynamics.of(pl.make("tiger").model.dynamics()), np.zeros((2, 2))
try:
    plan_values(dynamics, whole[:1], np.ones(2, np.int64), 0, np.zeros(2))
except IndexError:
    print("caught")
"""
NO_HOME = """
import pwd

def no_such_user(uid):
    raise KeyError(uid)

pwd.getpwuid = no_such_user
from pomdp_learn.planning.backup import select
print(select.stats.cache_path)
"""


def python(code, without=SETTINGS, **variables):
    """What a fresh interpreter prints."""
    kept = {name: value for name, value in os.environ.items() if name not in without}
    kept["PYTHONPATH"] = str(Path(pl.__file__).parents[1])
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=kept | variables, text=True).strip()


def test_the_checked_mode_catches_a_stray_index_and_has_its_own_cache():
    assert python(STRAY_INDEX) == ""
    assert python(STRAY_INDEX, NUMBA_BOUNDSCHECK="1") == "caught"


@numba.njit(boundscheck=True)
def use_primitive(which, floats, table, whole_numbers, at):
    """Each case reaches `at` elements past what is allowed, in one argument."""
    if which == 0:
        simd.add_scaled(floats, at, floats, 0, 1.0)
    elif which == 1:
        simd.add_scaled(floats, 0, floats, -at, 1.0)
    elif which == 2:
        simd.multiply(floats, 0, floats, 0, floats, at)
    elif which == 3:
        simd.mix_rows(floats, 0, table, at, whole_numbers, floats, 0, 1)
    elif which == 4:
        simd.mix_rows(floats, 0, table, 0, whole_numbers[:1], floats, 0, 1 + at)
    elif which == 5:
        simd.mix_rows(floats, 0, table, 0, whole_numbers, floats[:1], 0, 1 + at)
    elif which == 6:
        simd.keep_larger(floats, whole_numbers[at:], 0, floats, 0)
    else:
        simd.dot_and_add(floats, table, at, floats, 1.0)


@pytest.mark.parametrize("which", range(8))
def test_vector_instructions_are_checked_too(which):
    floats, whole_numbers = np.zeros(LANES, np.float32), np.zeros(LANES, np.int32)
    use_primitive(which, floats, floats[None], whole_numbers, 0)
    with pytest.raises(IndexError):
        use_primitive(which, floats, floats[None], whole_numbers, 1)


PLAN = """
import hashlib
import pomdp_learn as pl

found = []
for problem in "grid4x3", "heaven-hell", "maintenance":
    solution = pl.solve(problem, gap=0, time=None, rounds=5, threads=2)
    vectors = hashlib.sha256(solution.policy.vectors).hexdigest()
    found += solution.lower, solution.upper, vectors
print(found)
"""


@pytest.mark.skipif(LANES == 16, reason="`make test-checked` runs this, at another vector width")
def test_the_plan_is_the_same_at_another_vector_width(capsys):
    exec(PLAN, {})
    assert capsys.readouterr().out.strip() == python(PLAN)


@pytest.mark.skipif(sys.platform != "linux", reason="the folders are Linux's")
@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "TMPDIR"])
def test_kernels_need_no_home_folder(variable, tmp_path):
    chosen = tmp_path / "chosen"
    chosen.mkdir()
    folder = Path(python(NO_HOME, FOLDERS, **{variable: str(chosen)}))
    assert folder.is_relative_to(chosen)
    assert folder.exists() == (variable != "TMPDIR")
    assert list(tmp_path.iterdir()) == [chosen]


@pytest.mark.parametrize(
    ("changed", "matters"), [("loop", True), ("near", True), ("far/away", True), ("page", False)]
)
def test_the_cache_follows_kernels_and_what_they_import(changed, matters, tmp_path):
    (tmp_path / "far").mkdir()
    sources = {
        "loop": "from pomdp_learn.near import LIMIT\n@kernel\ndef f(): ...",
        "near": "from pomdp_learn.far import away",
        "far/away": "LIMIT = 1",
        "page": "from pomdp_learn.loop import f",
    }
    for name, text in sources.items():
        (tmp_path / f"{name}.py").write_text(text)
    before = cache.fingerprint(tmp_path)
    (tmp_path / f"{changed}.py").write_text(sources[changed] + "\nOTHER = 2")
    assert (cache.fingerprint(tmp_path) != before) == matters


def test_the_cache_follows_numbas_version(tmp_path, monkeypatch):
    before = cache.fingerprint(tmp_path)
    monkeypatch.setattr(numba, "__version__", "0.0")
    assert cache.fingerprint(tmp_path) != before


def test_a_new_cache_folder_clears_stale_ones_and_nothing_else(tmp_path):
    root, hours_unused = tmp_path / "pomdp-learn", [1, 2, 3, 4, 5, 30, 1000, 1000]
    names = [f"{i:016x}-16" for i in range(7)] + ["notes"]
    for name, hours in zip(names, hours_unused, strict=True):
        (root / name / "inner").mkdir(parents=True)
        os.utime(root / name, (0, time.time() - 3600 * hours))
    code = "from pomdp_learn.kernels.cache import cache_folder; print(cache_folder().name)"
    new = python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert {folder.name for folder in root.iterdir()} == {new, *names[:5], "notes"}
    os.utime(root / new, (0, 0))
    python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert (root / new).stat().st_mtime > time.time() - 3600
    for folder in root.iterdir():
        os.utime(folder, (0, 0))
    cache.remove_stale(root)
    assert len(list(root.iterdir())) == 4 + 1


def test_the_running_clock_leaves_out_compiling():
    wall, running = time.perf_counter(), running_seconds()
    numba.njit(lambda x: x + 1)(1)
    compiling = time.perf_counter() - wall
    time.sleep(0.05)
    assert 0.05 <= running_seconds() - running < time.perf_counter() - wall - compiling / 2
