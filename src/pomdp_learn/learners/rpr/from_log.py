"""The policy to hand over when an RPR was fitted to another policy's log."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pomdp_learn.core.errors import LimitError
from pomdp_learn.learners.base import Conclusion, Experience
from pomdp_learn.learners.cloning.clone import BehaviourClone
from pomdp_learn.learners.cloning.guarding import guarded
from pomdp_learn.learners.latent.judging import simulators_of
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.improvement import CLONE, Fitted, choose
from pomdp_learn.policies.policy import Controller, Policy


def from_log(policy: Controller, data: Dataset, fit: Callable[[Dataset], Controller]) -> Conclusion:
    """The policy, the same without its unsupported actions, or a clone of the behaviour policy:
    whichever has the best evidence. `fit` makes such a policy from any part of the `data`."""

    def fitted(part: Dataset) -> Fitted:
        return Fitted(_proposed(fit(part), part), partial(simulators_of, part))

    name, chosen, evaluation = choose(data, _proposed(policy, data), fitted)
    return Conclusion(
        chosen,
        evaluation.estimate,
        details={"copies_logger": name == CLONE},
        warnings=evaluation.warnings,
        held_out=evaluation,
        experience=Experience(data.steps, data.task.masks, data.horizon),
    )


def _proposed(policy: Controller, data: Dataset) -> dict[str, Policy]:
    clone, supported = BehaviourClone.of(data.steps, data.task), policy
    with suppress(LimitError):
        supported = guarded(policy, clone.guard)
    return {"guarded": supported, "unguarded": policy, **clone.policies}
