"""The parameters of a regionalized policy representation (RPR), which the paper calls Theta.

An RPR is a stochastic controller, and its regions are the controller's nodes.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.validation import check_array


@storable("rpr-regions")
class Parameters(NamedTuple):
    """Probabilities or Dirichlet counts, in rows along the last axis.

    start: mu[first observation, region].
    choices: pi[region, action].
    transitions: W[action, observation, region, next region].
    """

    start: Array
    choices: Array
    transitions: Array

    def check(self, name: str, sizes: tuple[int, int, int], low: float, high: float) -> None:
        """Refuse stored tables that do not fit `sizes`: (regions, actions, observations)."""
        for table, shape in zip(self, table_shapes(*sizes), strict=True):
            check_array(name, table, np.float64, shape, low, high)


def table_shapes(regions: int, actions: int, observations: int) -> tuple[tuple[int, ...], ...]:
    return (observations, regions), (regions, actions), (actions, observations, regions, regions)
