"""What the benchmarks share: seeds, timing, tables and the command line."""

import argparse
import functools
import os
import time
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

import pomdp_learn as pl
from pomdp_learn.report.words import cell_text

FIRST_SEED = int(os.environ.get("FIRST_SEED", 0))
"""Published figures start from 0, and defaults are tuned on seeds from 100 up."""


def over_seeds(function, seeds, *arguments):
    """[seed, figure], on all cores."""
    return np.array(
        Parallel(-1)(
            delayed(function)(seed, *arguments) for seed in range(FIRST_SEED, FIRST_SEED + seeds)
        ),
        float,
    )


def timed(function, *arguments, **options):
    """The result, and the CPU seconds that it took."""
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def interval_of(run):
    """Both ends are NaN if the run gave no value, so that it covers nothing."""
    return run.estimate.interval if run.estimate else (np.nan, np.nan)


@functools.cache
def load_kernels():
    """So that a process's first run is timed like the rest."""
    pl.learn("Taxi-v4", steps=300)
    pl.learn("tiger", steps=300)


def public_file(name):
    if "POMDP_LEARN_DATA" not in os.environ:
        raise SystemExit(
            "set POMDP_LEARN_DATA to the folder of public files: see docs/benchmarks.md"
        )
    return Path(os.environ["POMDP_LEARN_DATA"], name)


def task(name, continuing=False):
    if name.startswith("hallway"):
        return pl.make(public_file(f"corpus/{name}.original.pomdp"), ends=["reward=1"])
    return pl.make(name, continuing)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    texts = (cell_text(cell.item() if isinstance(cell, np.generic) else cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def main(*parts):
    """Run the parts named on the command line, or all of them."""
    by_name = {part.__name__.replace("_", "-"): part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=", ".join(by_name))
    for name in parser.parse_args().parts or by_name:
        by_name[name]()
