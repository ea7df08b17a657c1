"""Planning for a problem given by name, file, model or environment."""

from typing import Any

from pomdp_learn.planning import solver
from pomdp_learn.running.environment import Problem, model_of


def solve(problem: Problem, *, continuing: bool = False, **options: Any) -> solver.Solution:
    """Plan in a problem's known model. `continuing` takes its form that never ends.

    The options are `time`, `gap`, `horizon`, `discount`, `observe_rewards`, `method`, `threads`,
    `rounds`, `seed` and `progress`, as `pomdp_learn.planning.solver.solve` describes.
    """
    return solver.solve(model_of(problem, continuing), **options)
