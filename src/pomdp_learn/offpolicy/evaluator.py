"""One log's cross-fitted models, which serve any number of policies."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.data.columns import ObservationTable
from pomdp_learn.data.experience import joined
from pomdp_learn.data.seen import Seen
from pomdp_learn.data.summaries import Summaries
from pomdp_learn.offpolicy.checks import knew_more
from pomdp_learn.offpolicy.dataset import FOLDS, LEAST_GROUPS, LEAST_STEPS, Dataset
from pomdp_learn.offpolicy.effect import Excursion, Nuisances
from pomdp_learn.offpolicy.forest_simulator import ForestSimulator
from pomdp_learn.offpolicy.history_model import Histories, HistoryModel, nuisances_of
from pomdp_learn.offpolicy.importance import measured
from pomdp_learn.offpolicy.judges import ForestJudge, Judge
from pomdp_learn.offpolicy.simulation import MOST_UNSUPPORTED, Simulator
from pomdp_learn.policies.task import Task

_MOST_CELLS, _MOST_ROWS = 10_000_000, 50_000  # that a fold's model is fitted to


class Evaluator:
    """Each step is predicted by the models of the other fold, and each fold's models judge the
    policies that were made without it.

    `others` gives more kinds of model than the forest, as simulators [fold, kind]. It is called
    only if they are needed.
    """

    def __init__(
        self, data: Dataset, others: Callable[[], Sequence[Sequence[Simulator]]] = tuple
    ) -> None:
        self.data, self._others = data, others

    @cached_property
    def behaviour(self) -> Estimate:
        """What the log earned."""
        data = self.data
        return measured(data.steps, data.task, "logged", data.span, data.group)

    @property
    def is_known(self) -> bool:
        """Whether the behaviour's probabilities are logged, or can be estimated from the log."""
        return self.data.task.complete or not self.data.estimated

    @cached_property
    def nuisances(self) -> Nuisances:
        data, found = self.data, nuisances_of(self.data, self._models, 1 - self.data.fold)
        for levels in self._models[0].summaries.levels.T if data.estimated else ():
            errors = data.returns - found.returns[np.arange(len(data.steps)), data.steps["action"]]
            found.returns[:] += _among_peers(data, levels[data.steps["observation"]], errors)[
                :, None
            ]
        return found

    def excursion(self, probabilities: Array) -> Excursion:
        return Excursion.of(self.data, probabilities, self.nuisances)

    @cached_property
    def judges(self) -> list[Judge]:
        """The models that may forecast. None weighs its steps, so none may where the operator knew
        more. A one-step log needs none, and episodes that folds cut across cannot be simulated."""
        data = self.data
        if (
            data.is_one_step
            or self.knew_more
            or (data.splits_episodes and not data.task.continuing)
        ):
            return []
        forest = [ForestSimulator(self._models[fold], data.fold == fold) for fold in FOLDS]
        others = (Judge(kind, self._models) for kind in zip(*self._others(), strict=False))
        return [ForestJudge(forest, self._models), *others]

    @cached_property
    def knew_more(self) -> bool:
        return knew_more(self.data, self._models, self.nuisances)

    def constants(self, among: Array | bool = True) -> list[int]:
        """The actions that have support nearly everywhere, by their effect `among` [step]."""
        data, (returns, behaviour, supported) = self.data, self.nuisances
        taken, weights = data.steps["action"], data.weights * among
        usable = supported & data.allowed if data.allowed.size else supported
        errors = data.returns - returns[np.arange(len(taken)), taken]
        effects = np.bincount(taken, weights * errors / behaviour, returns.shape[1])
        effects += weights @ ((returns - data.returns[:, None]) * usable)
        order = np.argsort(-effects, kind="stable")
        return order[
            (weights @ supported >= (1 - MOST_UNSUPPORTED) * weights.sum())[order]
        ].tolist()

    @cached_property
    def _models(self) -> list[HistoryModel]:
        """[fold]"""
        data, rng = self.data, np.random.default_rng([self.data.task.seed, 3])
        table = data.seen.table or ObservationTable.of_labels(data.task.observations)
        summaries = Summaries.of(table, data.steps, len(data.task.actions), data.task.continuing)
        most = len(FOLDS) * min(_MOST_CELLS // summaries.width, _MOST_ROWS)
        index = np.flatnonzero(sampled := rng.permutation(len(data.steps)) < most)
        every = Histories(
            index,
            summaries.at(data.steps, sampled),
            summaries.levels[data.steps["observation"][index]],
        )
        parts = [Histories(*(part[data.fold[index] == fold] for part in every)) for fold in FOLDS]
        return [HistoryModel.fit(data, summaries, parts[k], parts[1 - k], rng) for k in FOLDS]


def _among_peers(data: Dataset, levels: Array, errors: Array) -> Array:
    """[step]: the mean of the `errors` in the other groups of its fold that have its level.

    With few rows of a label, the other fold's models of its outcomes and of its actions err
    together, which biases the effect. These rows' noise is independent of both.
    """
    peers, own = grouped(levels, data.fold)[0], grouped(levels, data.group)[0]
    totals, counts = (
        np.bincount(peers, part)[peers] - np.bincount(own, part)[own] for part in (errors, None)
    )
    return totals / np.maximum(counts, 1)


def with_probabilities(steps: Array, seen: Seen, task: Task) -> Array:
    """A copy of the steps with an estimate for each probability that was not logged."""
    data, steps = Dataset.of(steps, seen, task), joined(steps)
    if len(steps) < LEAST_STEPS or data.groups < LEAST_GROUPS:
        shares = np.bincount(steps["action"])[steps["action"]] / len(steps)
        np.copyto(steps["probability"], shares, where=np.isnan(steps["probability"]))
    else:
        steps["probability"] = Evaluator(data).nuisances.behaviour
    return steps
