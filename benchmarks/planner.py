"""Our planner beside SARSOP, one thread each: python planner.py PATH/TO/pomdpsol [MODEL...]"""

import re
import resource
import subprocess
import sys
import tempfile

from common import header, public_file, row, timed

import pomdp_learn as pl

FACTORED = ("RockSample_7_8",)
HARD = "hallway.original", "hallway2.original", "tag_avoid", "mit", "cit", "aloha-10max", *FACTORED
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
    """The bounds, and the CPU seconds for reading the model and for planning."""
    pl.solve("tiger", threads=1)
    model, reading = timed(pl.read_pomdp, path)
    solution, used = timed(pl.solve, model, time=seconds, threads=1)
    return solution.lower, solution.upper, reading, used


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
    path = public_file(
        f"corpus/pomdpx/{name}.pomdpx" if name in FACTORED else f"corpus/{name}.pomdp"
    )
    (low, high, reading, used), (peer_low, peer_high, peer_used) = (
        ours(path, seconds),
        sarsop(program, path, seconds),
    )
    bounds = (
        f"{bound:.7g}" if name in SMALL else f"{bound:.5g}"
        for bound in (low, peer_low, high, peer_high)
    )
    return name, seconds, *bounds, f"{reading:.1f}", f"{used:.1f}", f"{peer_used:.1f}"


if __name__ == "__main__":
    header(
        "model",
        "limit, s",
        "our lower",
        "SARSOP's",
        "our upper",
        "SARSOP's",
        "our reading, CPU s",
        "our planning",
        "SARSOP's",
    )
    cases = [(name, seconds) for name in HARD for seconds in (5, 30)] + [
        (name, 1) for name in SMALL
    ]
    program, *chosen = sys.argv[1:]
    for name, seconds in cases:  # one at a time, as our limit is on the wall clock
        if name in chosen or not chosen:
            row(*both(program, name, seconds))
