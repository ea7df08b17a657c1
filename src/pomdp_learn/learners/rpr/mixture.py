"""Importance weights against the mixture of all the behaviours so far.

This is the balance heuristic of Veach and Guibas, "Optimally combining sampling techniques for
Monte Carlo rendering". An episode that any behaviour was likely to make gets a modest weight,
however unlikely it was under its own.
"""

from dataclasses import dataclass, field

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import episode_starts, running_totals
from pomdp_learn.learners.histories import Histories
from pomdp_learn.learners.rpr.regions import Regions, forward


@storable("rpr-mixture")
@dataclass(eq=False)
class Mixture:
    """Each behaviour is its regions, its chances of exploring, and how many episodes it made.

    `log_totals` is, for each step, the log of the sum over episodes of their behaviour's chance
    of the actions up to that step.
    """

    behaviours: list[tuple[Regions, Array, int]] = field(default_factory=list)
    log_totals: Array = field(default_factory=lambda: np.zeros(0))

    def add(self, regions: Regions, switch: Array, steps: Array) -> None:
        """Add the behaviour that made those of `steps` that are new."""
        new = steps[len(self.log_totals) :]
        newest = regions, switch, len(episode_starts(new))
        earlier = np.r_[self.log_totals, _log_total(self.behaviours, new)]
        self.log_totals = np.logaddexp(earlier, _log_total([newest], steps))
        self.behaviours.append(newest)

    def surprise(self) -> Array:
        """Minus the log chance, under the mixture, of the actions up to each step."""
        return np.log(sum(count for *_, count in self.behaviours)) - self.log_totals


def _log_total(behaviours: list[tuple[Regions, Array, int]], steps: Array) -> Array:
    tree, total = Histories(), np.full(len(steps), -np.inf)
    places = tree.place(steps["time"] == 0, steps["observation"], steps["action"])
    for regions, switch, count in behaviours:
        messages = forward(regions, tree.links, np.full(len(tree), -np.inf))
        exploring = (messages.beliefs[:, : len(switch)] @ switch)[places]
        chances = (1 - exploring) * messages.next_actions[places, steps["action"]]
        chances += exploring / regions.choices.shape[1] + 1e-300
        total = np.logaddexp(total, np.log(count) + running_totals(np.log(chances), steps))
    return total
