"""How much a log flatters a policy by having chosen its columns, their weights and their cuts.

Resamples of the hidden model keep the encoder, so they cannot show this. Instead the encoder is
learned again without each fold of the log. A policy that sees through such an encoder does better
on the steps that made it than on the fold, by as much as it is flattered.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import renumbered
from pomdp_learn.inference.encoding.learning import learn_encoder
from pomdp_learn.inference.encoding.sample import MOST_CELLS
from pomdp_learn.learners.latent.refit import Refit
from pomdp_learn.policies.translating import commonest
from pomdp_learn.trust.judge import Appraisal, Judge

_MOST_FOLDS = 10
_USUAL_COLUMNS = 50  # fewer save an encoder little time


@dataclass(frozen=True)
class CrossFit:
    """The folds of a `refit`, whose policies the `judge` appraises."""

    refit: Refit
    judge: Judge

    def optimism(self, found: Appraisal) -> float:
        """With luck[step] what the policy gains by the model's errors when it sees through a fold's
        encoder instead of its own, the mean over folds of

            sum of luck outside the fold / share outside - sum of luck within / share within

        Its own encoder saw both parts, so taking its luck off cancels noise and adds no bias.
        """
        excess = []
        for within, symbols in self._folds:
            misread = renumbered(self.refit.raw, symbols)
            chances = found.policy.chances_along(misread, self.judge.task.masks)
            luck = self.judge.luck(found, chances)
            excess.append(len(luck) * (luck[~within].mean() - luck[within].mean()))
        return max(float(np.mean(excess)), 0.0) if excess else 0.0

    @cached_property
    def _folds(self) -> list[tuple[Array, Array]]:
        """Each fold's mask [step], and the present symbol [row] that its encoder stands for.

        Small folds change the encoder least. A long log is hardly flattered, and gets few.
        """
        refit, table, folds = self.refit, self.refit.seen.table, []
        if table is None:
            return []
        own, task = np.maximum(refit.symbols.of_row, 0), replace(self.judge.task, offline=True)
        cells = len(refit.raw) * max(len(table.columns), _USUAL_COLUMNS)
        count = int(np.clip(MOST_CELLS // cells, 2, _MOST_FOLDS))
        for fold in range(count):
            within = self.judge.block % count == fold
            if 0 < within.mean() < 1:
                other = learn_encoder(refit.raw[~within], table, task).encode(table)
                likest = commonest(other, own, other.max() + 1)
                folds.append((within, np.where(other < 0, own, likest[other])))
        return folds
