"""How often a log's intervals cover the truth for users' own functions, and for their differences.

python own_rules.py
"""

import warnings

import numpy as np
from common import header, over_seeds, row

import pomdp_learn as pl

SEEDS = 10


def after_defects(count):
    def rule(history):
        latest = [moment.observation for moment in history[-count:]]
        return "service" if latest == ["defect"] * count else "run"

    return rule


def every(count):
    return lambda history: "run" if len(history) % count else "service"


def lead_of(margin):
    def rule(history):
        heard = [moment.observation for moment in history[1:]]
        lead = heard.count("tiger-left") - heard.count("tiger-right")
        return "listen" if abs(lead) < margin else "open-right" if lead > 0 else "open-left"

    return rule


def shaking(level, steps):
    def rule(history):
        readings = [moment.observation["vibration"] or 0 for moment in history[-steps:]]
        is_due = sum(readings) > level * steps and history[-1].action != "service"
        return "service" if is_due else "run"

    return rule


# The problem, the logger with its share of random actions, and the two rules.
CASES = {
    "maintenance, random": ("maintenance", None, 0, after_defects(2), every(7)),
    "maintenance, good": ("maintenance", after_defects(1), 0.1, after_defects(1), every(5)),
    "tiger, good": ("tiger", lead_of(2), 0.2, lead_of(3), lead_of(1)),
    "pump, good": ("pump", shaking(3.2, 1), 0.15, shaking(2.8, 1), shaking(2.5, 3)),
}


def trial(seed, name, truths):
    """For each value and their difference: whether it was given, covered, and its width."""
    problem, logger, explore, first, second = CASES[name]
    log = pl.simulate(problem, logger, explore=explore, steps=5000, seed=seed)
    found = pl.evaluate(first, log=log, against=second, seed=seed)
    estimates = found.policy.estimate, found.against.estimate, found.gain
    return [
        (1, one.interval[0] <= truth <= one.interval[1], 2 * one.margin) if one else (0, 0, 0)
        for one, truth in zip(estimates, truths, strict=True)
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", pl.PomdpWarning)
    header("log", "estimate", "true", "given", "covered", "width")
    for name, (problem, _, _, first, second) in CASES.items():
        real = pl.evaluate(first, problem, against=second, steps=60_000)
        truths = real.value, real.against.value, real.gain.value
        totals = over_seeds(trial, SEEDS, name, truths).sum(axis=0)
        for what, truth, (given, covered, width) in zip(
            ("first", "second", "difference"), truths, totals, strict=True
        ):
            row(name, what, truth, int(given), int(covered), width / given if given else np.nan)
