"""Planning for a problem given by name, file, model or environment."""

from collections.abc import Callable

from pomdp_learn.planning import solver
from pomdp_learn.running.environment import Problem, model_of


def solve(
    problem: Problem,
    *,
    continuing: bool = False,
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
) -> solver.Solution:
    """Plan in a known model, until the first of `time`, `gap` and `rounds` is reached.

    Returns a `policy`, and `lower` and `upper` bounds on the optimal discounted value.

    problem: a built-in name, a .pomdp or POMDPX path, a Model, or an environment from `make`.
    continuing: take the problem's form that never ends.
    time: the most seconds to take, or None for no limit. Setting up and pruning the policy count;
        reading the model and compiling do not.
    gap: stop once `upper - lower` is at most this, in the rewards' own units. By default it is
        1/10,000 of the median distance between neighbouring levels of expected reward.
    horizon: plan for just this many steps.
    discount: from 0 to 1, in place of the model's. 1 needs a horizon.
    observe_rewards: let the policy act on the rewards that it gets, as well as the observations.
    method: "search", which improves both bounds, or "pbvi", which improves only the lower.
    threads: how many search at once. By default 2, or 1 on a single core.
    rounds: the most rounds. Each is a fixed amount of work, so with `time=None` the same seed
        and threads give the same result.
    seed: for the sampled trials.
    progress: called after each round with the seconds so far, `lower` and `upper`.
    """
    return solver.solve(
        model_of(problem, continuing),
        time=time,
        gap=gap,
        horizon=horizon,
        discount=discount,
        observe_rewards=observe_rewards,
        method=method,
        threads=threads,
        rounds=rounds,
        seed=seed,
        progress=progress,
    )
