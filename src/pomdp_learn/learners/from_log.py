"""From a log to a policy and its evidence, for any families."""

from collections.abc import Sequence
from dataclasses import replace

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.learners.base import Conclusion
from pomdp_learn.learners.family import Family, Fitted
from pomdp_learn.offpolicy.dataset import FOLDS, Dataset
from pomdp_learn.offpolicy.evaluator import Evaluator
from pomdp_learn.offpolicy.improvement import CLONE, Candidate, choose
from pomdp_learn.offpolicy.simulation import Simulator


def from_log(
    data: Dataset, families: Sequence[Family], finals: Sequence[Fitted] = ()
) -> Conclusion:
    """Fit each family to each fold and to the whole, evaluate, choose, and hand over.

    `finals` are the families' fits to the whole, if a learner has them already.
    """
    finals = finals or [family.final_fit(data) for family in families]
    parts = [] if data.too_thin else data.parts
    by_fold = [[family.fit(part) for family in families] for part in parts]

    def simulators() -> list[list[Simulator]]:
        return [
            [found for fitted in by_fold[fold] for found in fitted.simulators(parts[1 - fold])]
            for fold in FOLDS
        ]

    for family, final, *others in zip(families, finals, *by_fold, strict=True):
        if not final.policies or any(final.policies.keys() - one.policies.keys() for one in others):
            raise PomdpError(f"{family.name} must give policies, with the same names for each fold")

    # Each fold's steps judge the policy that the other fold made.
    owners = {
        Candidate(name, policy, tuple(fits[at].policies[name] for fits in by_fold[::-1])): final
        for at, final in enumerate(finals)
        for name, policy in final.policies.items()
    }
    with_constants = all(family.cautious for family in families)
    best, evaluation = choose(Evaluator(data, simulators), list(owners), with_constants)
    found = owners.get(best, finals[0]).conclusion(best.policy, evaluation)
    details = found.details | {"copies_logger": best.name == CLONE}
    return replace(found, details=details, held_out=evaluation)
