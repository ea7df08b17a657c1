"""Importance weights against the mixture of all the behaviours so far.

This is the balance heuristic of Veach and Guibas, "Optimally combining sampling techniques for
Monte Carlo rendering". An episode that any behaviour was likely to make gets a modest weight,
however unlikely it was under its own.
"""

from dataclasses import dataclass, field

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import check_count
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.data.experience import episode_starts, running_totals
from pomdp_learn.learners.histories import Histories
from pomdp_learn.learners.rpr.messages import forward
from pomdp_learn.learners.rpr.parameters import Parameters


@storable("rpr-mixture")
@dataclass(eq=False)
class Mixture:
    """Each behaviour k is its parameters, its `switch[region]`, and its number of episodes n_k.

    `log_totals[step]` is ln sum_k n_k p_k(the episode's actions up to that step).
    """

    behaviours: list[tuple[Parameters, Array, int]] = field(default_factory=list)
    log_totals: Array = field(default_factory=lambda: np.zeros(0))

    def check(self, sizes: tuple[int, int, int], steps: Array) -> None:
        """Refuse a stored mixture that does not fit `sizes` (see `Parameters`) and `steps`."""
        for theta, switch, episodes in self.behaviours:
            theta.check("a past behaviour", sizes, 0, 1 + 1e-9)
            check_array("a past behaviour's switch", switch, np.float64, sizes[:1], 0, 1)
            check_count("a past behaviour's episodes", episodes, 1, UNLIMITED)
        check_array("log_totals", self.log_totals, np.float64, (None,), high=np.log(UNLIMITED))
        covered = len(self.log_totals)
        require(
            covered in (*episode_starts(steps).tolist(), len(steps)),
            "the mixture must cover whole episodes",
        )

    def add(self, theta: Parameters, switch: Array, steps: Array) -> None:
        """Add the behaviour that made those of `steps` that are new."""
        new = steps[len(self.log_totals) :]
        newest = theta, switch, len(episode_starts(new))
        earlier = np.r_[self.log_totals, _log_total(self.behaviours, new)]
        self.log_totals = np.logaddexp(earlier, _log_total([newest], steps))
        self.behaviours.append(newest)

    def log_weights(self) -> Array:
        """[step]: -ln p(the actions up to that step), under the mixture."""
        return np.log(sum(count for *_, count in self.behaviours)) - self.log_totals


def _log_total(behaviours: list[tuple[Parameters, Array, int]], steps: Array) -> Array:
    histories, total = Histories(), np.full(len(steps), -np.inf)
    history = histories.insert(steps["time"] == 0, steps["observation"], steps["action"])
    for theta, switch, count in behaviours:
        messages = forward(theta, histories.links, np.full(len(histories), -np.inf))
        exploring = (messages.beliefs[:, : len(switch)] @ switch)[history]
        probabilities = (1 - exploring) * messages.action_probabilities[history, steps["action"]]
        probabilities += exploring / theta.choices.shape[1] + 1e-300
        total = np.logaddexp(total, np.log(count) + running_totals(np.log(probabilities), steps))
    return total
