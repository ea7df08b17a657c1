"""Time and memory, each case in a process of its own. Run it on a quiet machine."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import header, main, public_file, row, task
from pyarrow import csv as arrow_csv

import pomdp_learn as pl
from pomdp_learn.kernels.jit import running_seconds

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
PROGRAM = """
import time, pomdp_learn as pl
{setup}
began = time.process_time()
{job}
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time() - began, int(peak.split()[1]) // 1024)
"""


def measure(title, job, setup="pl.make"):
    command = [sys.executable, "-c", PROGRAM.format(setup=setup, job=job)]
    seconds, megabytes = subprocess.check_output(command, text=True).split()
    row(title, f"{float(seconds):.2f}", int(megabytes))


def learners():
    header("job", "CPU s", "peak MB")
    for learner, continuing, unit, sizes in [
        ("dual-rpr", False, "episodes", [3000]),
        ("homing-tree", True, "steps", [2_000_000, 20_000_000]),
        ("latent", True, "steps", [10_000, 100_000, 1_000_000]),
    ]:
        call = f"pl.learn('shuttle', {learner!r}, continuing={continuing}, {unit}={{}})"
        for size in sizes:
            measure(f"{learner} on shuttle, {size:,} {unit}", call.format(size), call.format(300))
    call = "pl.learn('shuttle', pl.HomingTree(max_horizon=4), continuing=True, steps={})"
    for size in (2_000_000, 20_000_000):
        measure(f"homing-tree kept to t = 4, {size:,} steps", call.format(size), call.format(300))


def files():
    header("job", "CPU s", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        log, model = Path(folder, "log.csv"), Path(folder, "ring.pomdp")
        for rows in (10**6, 10**7):
            pl.write_log(pl.simulate("tiger", steps=rows), log)
            measure(f"read a CSV of {rows:,} rows", f"pl.read_log({str(log)!r})")
        measure(
            "read rock_sample_5_6.v1 (1.5 MB)",
            f"pl.read_pomdp({str(public_file('corpus/rock_sample_5_6.v1.pomdp'))!r})",
        )
        for states in (20_000, 200_000):
            lines = (
                f"T: * : {s} : {(s + 1) % states} 1.0\nO: * : {s} : {s % 9} 1.0\nR: 0 : {s} : * : "
                "* 1.5\n"
                for s in range(states)
            )
            model.write_text(f"states: {states}\nactions: 4\nobservations: 9\n" + "".join(lines))
            measure(
                f"read a .pomdp of {model.stat().st_size / 1e6:.1f} MB",
                f"pl.read_pomdp({str(model)!r})",
            )


def tables():
    header("job", "CPU s", "peak MB")
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        log, run, out = (str(Path(folder, name)) for name in ("log.csv", "run", "advice.csv"))
        for rows, columns in ((10**5, 50), (10**5, 500), (10**6, 50)):
            readings = {f"sensor{at}": rng.normal(size=rows).round(6) for at in range(columns)}
            outcomes = {"action": rng.integers(2, size=rows), "reward": rng.integers(5, size=rows)}
            arrow_csv.write_csv(pa.table(readings | outcomes), log)
            measure(
                f"read a CSV of {rows:,} rows and {columns} sensors",
                f"pl.read_log({log!r}, columns={{'observation': 'sensor*'}})",
            )
        pl.fit(pl.simulate("maintenance", steps=4000), out=run)
        past = pl.simulate("maintenance", steps=10**6, continuing=True)
        rows = np.arange(10**6)
        is_last = rows % 10 == 9
        table = {
            "episode": rows // 10,
            "step": rows % 10,
            "observation": np.array(past.observations.names)[past.steps["observation"]],
            "action": pa.array(np.array(past.actions.names)[past.steps["action"]], mask=is_last),
            "reward": pa.array(past.steps["reward"].copy(), mask=is_last),
        }
        arrow_csv.write_csv(pa.table(table), log)
        for name in ("advise", "decode"):
            job = f"pl.{name}({run!r}, {log!r}, out={out!r})"
            measure(f"{name}, 100,000 open episodes of 10 rows", job)


def report():
    header("run", "CPU s for its report", "kB")
    hallway = public_file("corpus/hallway.original.pomdp")
    for title, job in [
        ("fit, 4,000 rows", f"pl.fit({str(EXAMPLES / 'maintenance.csv')!r})"),
        ("fit, 1,000,000 rows", "pl.fit(pl.simulate('shuttle', steps=10**6))"),
        ("learn hallway, 15,000 steps", f"pl.learn({str(hallway)!r}, steps=15_000)"),
        ("learn Taxi, 20,000 steps", "pl.learn('Taxi-v4', steps=20_000)"),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            setup, drawing = f"run = {job}; run.summary()", f"pl.explain(run, {str(page)!r})"
            command = [sys.executable, "-c", PROGRAM.format(setup=setup, job=drawing)]
            seconds = subprocess.check_output(command, text=True).split()[0]
            row(title, f"{float(seconds):.2f}", page.stat().st_size // 1000)


def budgets():
    """Wall time for `learn(seconds=)`, with a run folder."""
    header("problem", "seconds", "taken", "steps", "estimate", "concluded in time")
    for name in ("tiger", "hallway", "Taxi-v4", "CartPole-v1"):
        for seconds in (5, 20):
            with tempfile.TemporaryDirectory() as folder:
                env, began = task(name), running_seconds()
                run = pl.learn(env, seconds=seconds, out=folder)
                taken = running_seconds() - began
            in_time = not any("time ran out" in note for note in run.warnings)
            value = run.estimate and run.estimate.value
            row(name, seconds, f"{taken:.1f}", run.steps, value, "yes" if in_time else "no")


def agent():
    header("learner", "median microseconds for act and observe")
    env = pl.make("shuttle", continuing=True)
    for learner in ("latent", "dual-rpr", "homing-tree"):
        live, times = (
            pl.Agent(learner, actions=env.action_space, observations=env.observation_space),
            [],
        )
        live.start(env.reset(seed=0)[0])
        for _ in range(30_000):
            began = time.perf_counter()
            action = live.act()
            acted = time.perf_counter()
            outcome = env.step(action)[:2]
            stepped = time.perf_counter()
            live.observe(*outcome)
            times.append(acted - began + time.perf_counter() - stepped)
        row(learner, round(1e6 * sorted(times)[len(times) // 2]))


def wall_seconds(command, folder, **environment):
    began = time.perf_counter()
    arguments = [sys.executable, "-m", "pomdp_learn", *command.split()]
    subprocess.run(
        arguments, cwd=folder, env=os.environ | environment, check=True, capture_output=True
    )
    return round(time.perf_counter() - began, 1)


def start():
    header("command", "first run, s", "later, s")
    for command in (
        "info tiger",
        "learn shuttle --learner dual-rpr --episodes 10",
        "learn shuttle --steps 1000",
    ):
        with tempfile.TemporaryDirectory() as folder:
            # An installed package has its bytecode, so a checkout must be free to write it.
            settings = {"NUMBA_CACHE_DIR": folder, "PYTHONDONTWRITEBYTECODE": ""}
            first, *later = (wall_seconds(command, folder, **settings) for _ in range(4))
            row(command, first, np.median(later))


def studies():
    header("figure-2", "wall s")
    for jobs in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            row(
                f"12 seeds, {jobs} workers",
                wall_seconds(f"reproduce figure-2 --seeds 12 --jobs {jobs}", folder),
            )
    header("job", "CPU s", "peak MB")
    for seeds in (100, 1000):
        study = {"problems": ["tiger"], "learners": ["rpr"], "episodes": 4, "seeds": seeds}
        measure(f"a study of {seeds:,} seeds", f"pl.compare({study}, jobs=1)")


if __name__ == "__main__":
    main(learners, files, tables, report, budgets, agent, start, studies)
