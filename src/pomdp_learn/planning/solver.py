"""Planning in a known model, with bounds on the optimal value at any time."""

import math
import os
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.deadline import Deadline
from pomdp_learn.core.errors import PomdpError, check_choice, check_count, check_number
from pomdp_learn.data.symbols import NO_EDGES, choose_edges
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.model import Model
from pomdp_learn.planning.beliefs import CompactDynamics
from pomdp_learn.planning.lower_bound import LEAST_GAIN, LowerBound
from pomdp_learn.planning.pbvi import PointBasedIteration
from pomdp_learn.planning.reward_scale import RewardScale
from pomdp_learn.planning.simple_bounds import informed_bound
from pomdp_learn.planning.upper_bound import UpperBound
from pomdp_learn.policies.policy import BeliefPolicy

METHODS = ("search", "pbvi")
_DEFAULT_GAP = 1e-4  # in the unit of RewardScale
_INFORMED_WORK = 4e8
_FIRST_ROUND_WORK, _ROUND_WORK = 1e6, 3e7
_UPPER_SHARE = 0.4
# Shares of the time that is left when each stage begins.
_SET_UP_TIME, _SEARCH_TIME, _PRUNING_TIME = 0.25, 0.92, 0.5
_POLL_SECONDS = 0.01

Result = TypeVar("Result")


@dataclass(frozen=True)
class Solution:
    """The optimal value from the start lies between `lower` and `upper`.

    `seconds` is the time taken, as the time limit counts it.
    """

    policy: BeliefPolicy
    lower: float
    upper: float
    seconds: float


def solve(
    model: Model,
    *,
    time: float | None = 5.0,
    gap: float | None = None,
    horizon: int | None = None,
    discount: float | None = None,
    observe_rewards: bool = False,
    method: str = "search",
    threads: int | None = None,
    rounds: int | None = None,
    seed: int = 0,
    progress: Callable[[float, float, float], None] | None = None,
) -> Solution:
    """Plan in a model. `pomdp_learn.solve` describes the arguments."""
    check_choice("method", method, METHODS)
    check_count("seed", seed, 0)
    threads = min(os.cpu_count() or 1, 2) if threads is None else threads
    check_count("threads", threads, 1, 64)
    for name, number in (("time", time), ("gap", gap)):
        if number is not None:
            check_number(name, number, 0)
    if rounds is not None:
        check_count("rounds", rounds)

    deadline = Deadline.after(time)
    edges = choose_edges(model.steps()[2].reward) if observe_rewards else NO_EDGES
    dynamics = model.dynamics(discount, edges)
    scale = RewardScale.of(dynamics)
    dynamics, lifetime = _bounded(dynamics, horizon)
    # Checking the policy's tables at the end takes about as long as building them has.
    deadline = deadline._replace(seconds=deadline.seconds - deadline.elapsed)
    steps_left = _discounted_steps(dynamics, horizon)
    standard = scale.standardised(dynamics)
    gap = _DEFAULT_GAP if gap is None else gap / scale.unit
    guide = informed_bound(
        CompactDynamics.of(standard), lifetime, _INFORMED_WORK, deadline.share(_SET_UP_TIME)
    )
    lower = LowerBound(standard, guide, lifetime, stream(seed, 0), deadline.share(_SET_UP_TIME))
    lower.least_gain = LEAST_GAIN
    upper = UpperBound(lower)

    search_ends = deadline.share(_SEARCH_TIME)
    if method == "pbvi":
        planning = _pbvi_rounds(lower, gap / lifetime / 10, search_ends)
    else:
        twins = [lower.fork(stream(seed, thread)) for thread in range(1, threads)]
        planning = _search_rounds([lower, *twins], upper, gap, search_ends)
    with closing(planning):
        for _ in islice(planning, rounds):
            least, most = lower.start_value(), upper.start_value()
            low, high = scale.restored(np.array([least, max(least, most)]), steps_left[0]).tolist()
            if progress:
                progress(deadline.elapsed, low, high)
            if most - least <= gap or search_ends.passed:
                break

    tried = 2000 + 30 * len(lower.values)
    values, actions = lower.useful_vectors(tried, deadline=deadline.share(_PRUNING_TIME))
    policy = BeliefPolicy.of(
        dynamics,
        scale.restored(values, steps_left),
        actions,
        actions=model.actions,
        observations=model.observations,
        reward_edges=edges,
        discount=dynamics.discount,
    )
    return Solution(policy, low, high, deadline.elapsed)


def _search_rounds(
    bounds: list[LowerBound], upper: UpperBound, gap: float, deadline: Deadline
) -> Generator[None, None, None]:
    """In a round each thread improves its own vectors, the first also `upper`; then they swap."""

    def improve(lower: LowerBound, work: float) -> tuple[Array, Array]:
        since = lower.clock
        share = min(_UPPER_SHARE * len(bounds), 0.9) if lower is bounds[0] else 0
        if share:
            upper.search(share * work, gap)
        lower.run_trials((1 - share) * work)
        return lower.created_since(since)

    work = _FIRST_ROUND_WORK
    with ThreadPoolExecutor(len(bounds)) as pool:
        while True:
            found = _results([pool.submit(improve, own, work) for own in bounds], bounds, deadline)
            for lower in bounds:
                for finder, vectors in zip(bounds, found, strict=True):
                    if finder is not lower:
                        lower.add(*vectors)
            yield
            work = min(1.5 * work, _ROUND_WORK)


def _pbvi_rounds(
    lower: LowerBound, tolerance: float, deadline: Deadline
) -> Generator[None, None, None]:
    """A round is one sweep, and the last is the one that gains no more than `tolerance`."""
    pbvi, settled = PointBasedIteration(lower), False
    with ThreadPoolExecutor(1) as pool:
        while not settled:
            [settled] = _results([pool.submit(pbvi.improve, tolerance)], [lower], deadline)
            yield


def _results(
    jobs: list[Future[Result]], bounds: list[LowerBound], deadline: Deadline
) -> list[Result]:
    """Wait for the jobs, and stop the bounds that they work on at the deadline, or on Ctrl-C."""
    try:
        while wait(jobs, _POLL_SECONDS).not_done and not deadline.passed:
            pass
    finally:
        if not all(job.done() for job in jobs):
            for lower in bounds:
                lower.stop()
    return [job.result() for job in jobs]


def _bounded(dynamics: Dynamics, horizon: int | None) -> tuple[Dynamics, float]:
    """The dynamics to plan in, and a bound on their discounted number of steps."""
    lifetime = math.inf if dynamics.discount == 1 else 1 / (1 - dynamics.discount)
    if horizon is None:
        if lifetime == math.inf:
            raise PomdpError("at discount 1 the value may be infinite: give a horizon")
        return dynamics, lifetime
    check_count("horizon", horizon)
    return dynamics.with_clock(horizon), min(lifetime, horizon)


def _discounted_steps(dynamics: Dynamics, horizon: int | None) -> Array:
    """[state] of bounded dynamics: the sum of discount^t over the steps left, if none ends."""
    states = len(dynamics.rewards)
    if horizon is None:
        return np.full(states, 1 / (1 - dynamics.discount))
    return np.repeat(np.cumsum(dynamics.discount ** np.arange(horizon))[::-1], states // horizon)
