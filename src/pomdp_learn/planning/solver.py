"""Planning in a known model, with bounds on the optimal value at any time."""

import math
import os
import time as clock
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, check_choice, check_count, check_number
from pomdp_learn.data.symbols import NO_EDGES, choose_edges
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.model import Model
from pomdp_learn.models.moves import build_moves
from pomdp_learn.planning.beliefs import CompactDynamics
from pomdp_learn.planning.lower_bound import LowerBound
from pomdp_learn.planning.pbvi import PointBasedIteration
from pomdp_learn.planning.simple_bounds import informed_bound
from pomdp_learn.planning.upper_bound import UpperBound
from pomdp_learn.policies.policy import BeliefPolicy

METHODS = ("search", "pbvi")
_ROUND_WORK = 3e7
_UPPER_SHARE = 0.4


@dataclass(frozen=True)
class Solution:
    """The optimal value from the start lies between `lower` and `upper`."""

    policy: BeliefPolicy
    lower: float
    upper: float
    seconds: float


def solve(
    model: Model,
    *,
    time: float | None = 5.0,
    gap: float = 1e-3,
    horizon: int | None = None,
    discount: float | None = None,
    observe_rewards: bool = False,
    method: str = "search",
    threads: int | None = None,
    rounds: int | None = None,
    seed: int = 0,
    progress: Callable[[float, float, float], None] | None = None,
) -> Solution:
    """Plan until the bounds are within `gap`, or for `time` seconds, or for `rounds` rounds.

    A round is a fixed amount of work, so without `time` the result can be repeated. `horizon`
    plans for that many steps. With `observe_rewards` the policy may act on the rewards that it
    gets. `progress` is told the seconds, lower and upper after each round.
    """
    check_choice("method", method, METHODS)
    check_number("gap", gap, 0)
    check_count("seed", seed, 0)
    threads = min(os.cpu_count() or 1, 2) if threads is None else threads
    check_count("threads", threads, 1, 64)
    if time is not None:
        check_number("time", time, 0)
    if rounds is not None:
        check_count("rounds", rounds)
    edges = choose_edges(model.steps()[2].reward) if observe_rewards else NO_EDGES
    dynamics, lifetime = _bounded(model.dynamics(discount, edges), horizon)

    began = clock.perf_counter()
    guide = informed_bound(CompactDynamics.of(dynamics), lifetime, 4e8)
    workers = 1 if method == "pbvi" else threads
    bounds = [LowerBound(dynamics, guide, lifetime, stream(seed, i)) for i in range(workers)]
    lower, upper = bounds[0], UpperBound(bounds[0])
    pbvi = PointBasedIteration(lower) if method == "pbvi" else None
    done, converged = 0, False
    with ThreadPoolExecutor(workers) as pool:
        while not converged and done < (rounds or math.inf):
            if pbvi:
                converged = pbvi.improve(gap / lifetime / 10)
            else:
                _search_round(
                    bounds, upper, min(_ROUND_WORK, 1e6 * 1.5 ** min(done, 20)), gap, pool
                )
            if not done:  # the first round may have had to compile
                began = max(began, clock.perf_counter() - 0.5)
            done += 1
            low, high, seconds = (
                lower.start_value(),
                upper.start_value(),
                clock.perf_counter() - began,
            )
            if progress:
                progress(seconds, low, high)
            converged |= high - low <= gap or (time is not None and seconds >= time)
    values, actions = lower.useful_vectors(2000 + 30 * len(lower.values))
    labels = {"actions": model.actions, "observations": model.observations}
    policy = BeliefPolicy.of(
        dynamics, values, actions, reward_edges=edges, discount=dynamics.discount, **labels
    )
    return Solution(policy, low, max(low, high), clock.perf_counter() - began)


def _search_round(
    bounds: list[LowerBound], upper: UpperBound, work: float, gap: float, pool: ThreadPoolExecutor
) -> None:
    """Each thread improves its own vectors, the first also the upper bound; then they swap."""

    def improve(lower: LowerBound) -> tuple[Array, Array]:
        since, share = (
            lower.clock,
            min(_UPPER_SHARE * len(bounds), 0.9) if lower is bounds[0] else 0,
        )
        if share:
            upper.search(share * work, gap)
        lower.run_trials((1 - share) * work)
        return lower.born_since(since)

    found = list(pool.map(improve, bounds))
    for lower in bounds:
        for finder, vectors in zip(bounds, found, strict=True):
            if finder is not lower:
                lower.add(*vectors)


def _bounded(dynamics: Dynamics, horizon: int | None) -> tuple[Dynamics, float]:
    """The dynamics to plan in, and a bound on their discounted number of steps.

    For a finite horizon, the step number becomes part of the state.
    """
    lifetime = math.inf if dynamics.discount == 1 else 1 / (1 - dynamics.discount)
    if horizon is None:
        if lifetime == math.inf:
            raise PomdpError("at discount 1 the value may be infinite: give a horizon")
        return dynamics, lifetime
    check_count("horizon", horizon)
    moves, states = dynamics.moves, len(dynamics.rewards)
    entries = horizon * (len(moves.symbol) + moves.start_row)
    limits.check_limit("transitions over this horizon", entries, limits.TABLE_ENTRIES)
    limits.check_limit("states over this horizon", horizon * states, limits.STATES)
    row, symbol, target, weight = moves.row, *moves[1:]
    inner, step = row < moves.start_row, np.arange(horizon - 1)[:, None]
    timed = build_moves(
        horizon * moves.start_row,
        (
            row[inner] + step * moves.start_row,
            symbol[inner],
            target[inner] + (step + 1) * states,
            weight[inner],
        ),
        (horizon * moves.start_row, symbol[~inner], target[~inner], weight[~inner]),
    )
    rewards = np.tile(dynamics.rewards, (horizon, 1))
    return Dynamics(timed, rewards, dynamics.discount), min(lifetime, horizon)
