"""Learning from rows of sensor readings: online, from logs, among clutter, and at scale.

SEEDS sets how many seeds each figure has, and ONLY=ward,bearing picks problems. The part `peer`
runs in the peers' environment: see docs/benchmarks.md.
"""

import multiprocessing
import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pyarrow as pa
import pyarrow.csv
import sensor_worlds as worlds
from common import FIRST_SEED, header, interval_of, load_kernels, main, over_seeds, row, timed

import pomdp_learn as pl
from pomdp_learn.policies.encoder import Encoder

SEEDS = int(os.environ.get("SEEDS", 10))
# Each problem's random value, reference value and target.
SENSORS = {
    "noisy_doors": (-20, 4.5, 4.3),
    "cluttered_doors": (-20, 4.5, 4.2),
    "bearing": (-2.16, 1.57, 1.5),
    "ward": (-0.12, 0.57, 0.54),
    "turbofan": (None, 0.71, 0.67),
}
# Each environment's budget and target.
CONTROL = {
    "PositionOnlyCartPoleEasy": (30_000, 0.95),
    "CartPole-v1": (50_000, 400),
    "MountainCar-v0": (50_000, -150),
    "Umbrella": (10_000, 0.95),
}
LEARNER = pl.Latent(threads=1)


def chosen(names):
    return [name for name in names if name in os.environ.get("ONLY", name).split(",")]


def sensor_problem(name, clutter=0):
    """An environment to learn in, one to be judged in, and whether they are continuing."""
    if name == "turbofan":
        return worlds.Turbofan(range(1, 41)), worlds.Turbofan(range(41, 61)), True
    world = getattr(worlds, name)()
    world = replace(world, clutter=world.clutter + clutter)
    return worlds.Env(world), worlds.Env(world), world.continuing


def passive(name, env):
    """A policy that mostly takes the first action, and otherwise any."""
    actions, share = env.action_space.n, 0.06 if name == "turbofan" else 0.25
    chances = np.full(actions, share / actions) + (1 - share) * (np.arange(actions) == 0)
    log = pl.simulate(env, steps=1)
    blind = Encoder.blind(log.columns)
    uniform = pl.Controller.uniform(log.actions, blind.symbols, encoder=blind)
    return replace(uniform, choices=chances[None])


def true_value(policy, env, continuing, seed=0, steps=20_000):
    aim = {"continuing": continuing, "discount": 0.95}
    return pl.evaluate(policy, env, steps=steps, seed=10**6 + seed, **aim)


def learned(name, source, steps, seed, clutter=0):
    """A run, online or on a log, with its CPU seconds and its policy's true value."""
    env, judged_in, continuing = sensor_problem(name, clutter)
    load_kernels()
    if source == "online":
        work = partial(pl.learn, env, steps=steps)
    else:
        log = pl.simulate(env, passive(name, env), steps=steps, continuing=continuing, seed=seed)
        work = partial(pl.fit, log)
    run, seconds = timed(work, learner=LEARNER, continuing=continuing, seed=seed)
    return run, seconds, true_value(run.policy, judged_in, continuing, seed)


def figures(seed, name, source, clutter=0):
    steps = 10_000 if (name, source) == ("turbofan", "log") else 20_000
    run, seconds, value = learned(name, source, steps, seed, clutter)
    encoder = run.policy.encoder
    return value.value, seconds, len(encoder.used), len(encoder.symbols)


def readings():
    header("problem", "from", "reference", "target", "mean", "worst", "CPU s", "columns", "symbols")
    for name in chosen(SENSORS):
        for source in ("online", "log"):
            found = over_seeds(figures, SEEDS, name, source)
            value, *costs = found.mean(axis=0)
            row(name, source, *SENSORS[name][1:], value, found[:, 0].min(), *costs)


def clutter():
    """The loss from 100 more irrelevant columns, as a share of the way from random to reference."""
    header("problem", "from", "plain", "100 more columns", "share lost", "CPU s", "columns")
    for name in chosen(["noisy_doors", "bearing", "ward"]):
        random, reference, _ = SENSORS[name]
        for source in ("online", "log"):
            plain, wide = (over_seeds(figures, SEEDS, name, source, n).mean(0) for n in (0, 100))
            lost = (plain[0] - wide[0]) / (reference - random)
            row(name, source, plain[0], wide[0], f"{lost:.1%}", *wide[1:3])


def control_problem(name):
    if name == "PositionOnlyCartPoleEasy":
        from popgym.envs import PositionOnlyCartPoleEasy

        return PositionOnlyCartPoleEasy()
    return worlds.Umbrella() if name == "Umbrella" else gymnasium.make(name)


def controlled(seed, name):
    load_kernels()
    run, seconds = timed(
        pl.learn, control_problem(name), LEARNER, steps=CONTROL[name][0], seed=seed
    )
    episodes = 20_000 if name == "Umbrella" else 100
    value = pl.evaluate(run.policy, control_problem(name), discount=1, episodes=episodes, seed=99)
    return value.value, seconds, len(run.policy.encoder.symbols)


def control():
    header("environment", "steps", "target", "mean", "worst", "CPU s", "symbols")
    for name in chosen(CONTROL):
        found = over_seeds(controlled, SEEDS, name)
        value, *costs = found.mean(axis=0)
        row(name, *CONTROL[name], value, found[:, 0].min(), *costs)


def vouched(seed, name, steps, logger):
    """Whether there is an interval, it covers, "better" is said, and that is false."""
    run, _, truth = learned(name, "log", steps, seed)
    low, high = interval_of(run)
    better = run.verdict == "better"
    covers = low - truth.margin <= truth.value <= high + truth.margin
    return bool(run.estimate), covers, better, better and truth.value <= logger


def fooled(seed, steps):
    """On 200 columns of noise, where no policy beats another: any column kept, and "better"."""
    rng = np.random.default_rng([seed, steps])
    log = {f"x{index}": rng.normal(size=steps) for index in range(200)}
    for index in range(100):
        log[f"x{index}"] = np.convolve(log[f"x{index}"], np.ones(25), "same")
    log |= {"action": rng.integers(2, size=steps), "reward": rng.normal(size=steps)}
    options = {"columns": {"observation": "x*"}, "continuing": True, "complete": True}
    run = pl.fit(pa.table(log), LEARNER, seed=seed, **options)
    return bool(run.policy.encoder.used), run.verdict == "better"


def flattered(seed, columns, effect, rows):
    """On one-step decisions whose columns are each barely significant: the true value, the errors
    of the estimate and of the same without cross-fitting, and whether the interval covers."""
    rng = np.random.default_rng([seed, rows])
    readings, action = rng.normal(size=(2 * rows, columns)), rng.integers(2, size=rows)
    stakes, names = effect * readings.sum(axis=1), [f"x{index}" for index in range(columns)]
    log = dict(zip(names, readings[:rows].T, strict=True)) | {"action": action}
    log["reward"] = (action - 0.5) * stakes[:rows] + rng.normal(size=rows)
    run = pl.fit(log, LEARNER, columns={"observation": "x*"}, one_step=True, seed=seed)
    actor = run.policy.actor()
    value = np.mean([int(actor.reset(new)) - 0.5 for new in readings[rows:]] * stakes[rows:])
    error, (low, high) = run.value - value, run.interval
    return value, error, error + run.held_out.optimism, low <= value <= high


def leak():
    header("columns", "rows", "value", "bias", "without cross-fitting", "covered")
    for columns, effect, rows in (30, 0.2, 2000), (30, 0.25, 2000), (6, 0.45, 500):
        found = over_seeds(flattered, 4 * SEEDS, columns, effect, rows)
        row(columns, rows, *found.mean(axis=0)[:3], f"{found[:, 3].sum():.0f}/{len(found)}")


def trust():
    header("problem", "rows", "interval covers", 'false "better"')
    for name in chosen(["cluttered_doors", "bearing", "ward"]):
        env, _, continuing = sensor_problem(name)
        logger = true_value(passive(name, env), env, continuing, steps=100_000).value
        for steps in (500, 2000, 8000):
            given, covers, better, false = over_seeds(vouched, SEEDS, name, steps, logger).sum(0)
            row(name, steps, f"{covers:.0f}/{given:.0f}", f"{false:.0f}/{better:.0f}")
    header("rows of 200 noise columns", "any column kept", '"better"')
    for steps in (300, 1000, 5000):
        row(steps, *(f"{count:.0f}/{SEEDS}" for count in over_seeds(fooled, SEEDS, steps).sum(0)))


def write_long_log(path, rows, columns):
    """A passive log of `bearing`, in streams of 1,000 rows, with columns of noise added."""
    env, rng = sensor_problem("bearing")[0], np.random.default_rng(FIRST_SEED)
    log = pl.simulate(env, passive("bearing", env), steps=rows, continuing=True, seed=FIRST_SEED)
    own = log.table.cells[log.steps["observation"]].T
    readings = [*own, *rng.normal(size=(columns - len(own), rows))]
    table = {f"x{at}": pa.array(x.round(5), from_pandas=True) for at, x in enumerate(readings)}
    table |= {name: log.steps[name].copy() for name in ("action", "reward")}
    pyarrow.csv.write_csv(pa.table(table | {"episode": np.arange(rows) // 1000}), path)


def fit_file(path):
    """A fit's CPU seconds, peak memory, number of columns used, and estimate."""
    load_kernels()
    run, seconds = timed(pl.fit, path, LEARNER, columns={"observation": "x*"}, continuing=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return seconds, peak, len(run.policy.encoder.used), run.estimate.value


def apart(function, *arguments):
    """Call it in a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def scale():
    """Reading the CSV file is included."""
    header("rows", "columns", "CPU s", "peak GB", "columns used", "estimate")
    for rows, columns in ((100_000, 50), (100_000, 200), (250_000, 50), (1_000_000, 50)):
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "log.csv"))
            apart(write_long_log, path, rows, columns)
            row(rows, columns, *apart(fit_file, path))


def raced(seed, name):
    """RecurrentPPO is given the readings already standardised, and we are not."""
    import recurrent_ppo

    make = partial(worlds.Env, getattr(worlds, name)(), units=False)
    value, seconds = figures(seed, name, "online")[:2]
    return [(20_000, seconds, value), *recurrent_ppo.curve(make, 0.95, seed, [20_000, 400_000], 12)]


def peer():
    header("problem", "learner", "steps", "CPU s", "value")
    for name in chosen(["cluttered_doors", "ward"]):
        means = over_seeds(raced, min(SEEDS, 3), name).mean(axis=0)
        for learner, mean in zip(("Latent", "RecurrentPPO", "RecurrentPPO"), means, strict=True):
            row(name, learner, int(mean[0]), *mean[1:])


def references():
    """The random and reference values above, measured afresh."""
    header("problem", "random", "reference")
    for name in chosen(list(SENSORS)[:-1]):
        world, rng = getattr(worlds, name)(), np.random.default_rng(FIRST_SEED)
        random = worlds.value(lambda *_, r=rng, w=world: r.integers(len(w.transitions)), world)
        row(name, random, worlds.value(worlds.Reference(world), world))


if __name__ == "__main__":
    main(readings, clutter, control, trust, leak, scale, references, peer)
