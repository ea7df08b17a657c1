"""Our planner beside SARSOP, one thread each: python planner.py PATH/TO/pomdpsol"""

import re
import resource
import subprocess
import sys
import tempfile

from common import header, public_file, row, timed
from joblib import Parallel, delayed

import pomdp_learn as pl

HARD = "hallway.original", "hallway2.original", "tag_avoid", "mit", "cit", "aloha-10max"
SMALL = (
    "tiger.95",
    "shuttle.95",
    "cheese.95",
    "4x3.95",
    "network",
    "loadunload",
    "paint",
    "heavenhell",
    "1d",
    "voicemail",
)


def ours(path, seconds):
    pl.solve("tiger", threads=1)
    solution, used = timed(pl.solve, pl.read_pomdp(path), time=seconds, threads=1)
    return solution.lower, solution.upper, used


def sarsop(program, path, seconds):
    """The bounds in its last line of progress, and its CPU seconds, loading included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    with tempfile.TemporaryDirectory() as folder:
        command = [program, str(path.resolve()), "--timeout", str(seconds)]
        output = subprocess.check_output(command, cwd=folder, text=True)
    lower, upper = re.findall(r"^ *[\d.]+ +\d+ +\d+ +(\S+) +(\S+) ", output, re.MULTILINE)[-1]
    return (
        float(lower),
        float(upper),
        resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before,
    )


def both(program, name, seconds):
    path = public_file(f"corpus/{name}.pomdp")
    (low, high, used), (peer_low, peer_high, peer_used) = (
        ours(path, seconds),
        sarsop(program, path, seconds),
    )
    bounds = (
        f"{bound:.7g}" if name in SMALL else f"{bound:.5g}"
        for bound in (low, peer_low, high, peer_high)
    )
    return name, seconds, *bounds, f"{used:.1f}", f"{peer_used:.1f}"


if __name__ == "__main__":
    header(
        "model",
        "limit, s",
        "our lower",
        "SARSOP's",
        "our upper",
        "SARSOP's",
        "our CPU s",
        "SARSOP's",
    )
    cases = [(name, seconds) for name in HARD for seconds in (5, 30)] + [
        (name, 1) for name in SMALL
    ]
    for cells in Parallel(2, return_as="generator")(
        delayed(both)(sys.argv[1], *case) for case in cases
    ):
        row(*cells)
