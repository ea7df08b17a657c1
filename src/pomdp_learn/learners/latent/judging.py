"""The default learner's hidden model, as a judge of policies that were made in other ways."""

from pomdp_learn.core.errors import LimitError
from pomdp_learn.learners.latent.learner import refit_to
from pomdp_learn.learners.latent.settings import Latent
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.simulation import Simulator


def simulators_of(data: Dataset, other: Dataset) -> list[Simulator]:
    """One that is fitted to the `data` and tested on the `other`, or none past a limit."""
    try:
        return [refit_to(Latent(), data).judge(data, other)]
    except LimitError:
        return []
