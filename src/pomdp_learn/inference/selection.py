"""Choosing among the kinds of hidden model by their evidence."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError
from pomdp_learn.core.limits import STATE_ACTION_PAIRS, check_limit
from pomdp_learn.core.pacing import at_most
from pomdp_learn.core.validation import check_range, require
from pomdp_learn.inference.clones.counts import Clones
from pomdp_learn.inference.clones.em import Fitting
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.inference.clones.search import challenged, shrunk
from pomdp_learn.inference.clones.windows import VIEWS, visible, windowed
from pomdp_learn.inference.counts import STEPS_A_STATE, Counts
from pomdp_learn.inference.dense_model import DenseModel, likeliest_states
from pomdp_learn.inference.em import LEAST_BATCH
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.inference.reshaping import with_other_symbols
from pomdp_learn.inference.search import (
    GROWTH,
    MOST_TURNS,
    PATIENCE,
    SEARCHING,
    THREADS,
    Search,
    has_gained,
)
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.policies.task import Task

MOST_STATES = 200_000
_MOST_EMISSIONS = 10_000  # for each state of a dense model
_MOST_GROWN = 20_000
_LARGE = 2 * GROWTH
_REST = 3
_PUZZLING = 0.1  # in entropy for each step
_CLOSE = 0.05  # in evidence for each step


def standing(counts: Counts | Clones) -> float:
    """The evidence by which kinds are compared. A small dense model keeps the benefit of the
    doubt. A large one is slow to fit and to plan in, so it has to be clearly the best."""
    if isinstance(counts, Clones):
        return counts.evidence - counts.excused
    if _is_large(counts):
        return counts.evidence - counts.excused - 2 * _CLOSE * counts.occupancy.sum()
    return counts.evidence


def _is_large(dense: Counts) -> bool:
    return max(dense.states, len(dense.coding.observations)) > _LARGE


@storable("rivals")
@dataclass(frozen=True, eq=False)
class Rivals:
    """The best model so far of each kind.

    dense: any state may show any observation.
    counted: the state is the observation, with the recent history in `VIEWS[view]` if that helps.
    grown: clones that EM has found.

    A kind that is far behind is dropped, and starts afresh at `dense_due` or `grown_due` coded
    steps. All the views are tried again at `views_due`.
    """

    dense: Counts | None = None
    counted: Clones | None = None
    grown: Clones | None = None
    view: int | None = None
    dense_due: int = 0
    grown_due: int = 0
    views_due: int = 0

    @property
    def best(self) -> Counts | Clones | None:
        return max(self._models, key=standing, default=None)

    @property
    def _models(self) -> list[Counts | Clones]:
        return [counts for counts in (self.dense, self.counted, self.grown) if counts]

    def check(self, task: Task) -> None:
        """Refuse stored models that are not for this task."""
        check_range("its view", self.view or 0, 0, len(VIEWS) - 1)
        for counts in self._models:
            require(counts.coding.actions == len(task.actions), "its model is for other actions")

    def for_other_symbols(self, overlap: sparse.csr_array) -> "Rivals":
        """A start for new symbols, which met the old ones as often as `overlap[new, old]`."""
        if self.dense is None or overlap.shape[0] > _LARGE**2:
            return Rivals()
        return Rivals(with_other_symbols(self.dense, overlap))

    def model(self, task: Task) -> HiddenModel:
        best = self.best
        assert best
        return DenseModel(best, task) if isinstance(best, Counts) else ClonedModel(best, task)


@dataclass(frozen=True)
class Selection:
    """The searches on one body of `steps`, which `data` codes."""

    data: Sequences
    steps: Array
    most_states: int = MOST_STATES
    threads: int = THREADS

    def converge(self, rng: np.random.Generator) -> Rivals:
        """Search from nothing, until no kind of model gains any more."""
        rivals = self._with_counted(Rivals())
        if self._fits_dense:
            beaten = rivals.counted.evidence - self._close if rivals.counted else -np.inf
            rivals = replace(rivals, dense=self._search.converge(rng, beaten))
        failures = 0
        with at_most(SEARCHING):
            for turn in range(MOST_TURNS):
                before = self._evidence(rivals)
                rivals = self._with_grown(replace(rivals, grown_due=0), range(turn, turn + 1), rng)
                gained = has_gained(self._evidence(rivals) - before, self.data)
                failures = 0 if gained else failures + 1
                if failures == PATIENCE - 1:
                    break
        return rivals

    def improve(self, rivals: Rivals, turns: range, rng: np.random.Generator) -> Rivals:
        """Bring the models up to date, and give each kind that is not resting its `turns`."""
        size, rivals = self.data.size, self._with_counted(rivals)
        if self._fits_dense and (size >= rivals.dense_due or not rivals.counted):
            rivals = replace(rivals, dense=self._search.improve(rivals.dense, turns, rng))
        else:
            rivals = replace(rivals, dense=None)
        rivals = self._with_grown(rivals, turns, rng)
        if rivals.dense and self._is_outdone(rivals.dense, self._evidence(rivals)):
            return replace(rivals, dense=None, dense_due=_REST * size)
        return rivals

    def _is_outdone(self, dense: Counts, best: float) -> bool:
        """A small model is cheap to keep, so it goes only once ample data has it well behind."""
        if _is_large(dense):
            return standing(dense) < best
        return standing(dense) < best - self._close and self.data.size > LEAST_BATCH

    @property
    def _search(self) -> Search:
        return Search(self.data, self.most_states, self.threads)

    @property
    def _close(self) -> float:
        return _CLOSE * self.data.size

    @property
    def _fits_dense(self) -> bool:
        coding = self.data.coding
        return (coding.actions + 1) * len(coding.observations) <= _MOST_EMISSIONS

    @property
    def _most(self) -> int:
        return min(self.most_states, STATE_ACTION_PAIRS // self.data.coding.actions)

    def _evidence(self, rivals: Rivals) -> float:
        return standing(rivals.best) if rivals.best else -np.inf

    def _with_counted(self, rivals: Rivals) -> Rivals:
        best, chosen, size = visible(self.data), None, self.data.size
        if best.states > self._most:
            if self._fits_dense:
                return replace(rivals, counted=None, grown=None)
            pairs = best.states * self.data.coding.actions
            check_limit("pairs of an observation and an action", pairs, STATE_ACTION_PAIRS)
            raise LimitError(f"there are {best.states:,} observations: raise max_states")
        leader = rivals.best
        is_served = isinstance(leader, Counts) and not _is_large(leader)
        is_due = size >= rivals.views_due
        if is_served and rivals.dense:  # history is worth a look only while rewards are a puzzle
            is_due &= rivals.dense.event_entropy() >= _PUZZLING
        for view in range(len(VIEWS)):
            if is_due or (view == rivals.view and not is_served):
                found = windowed(self.data, self.steps, VIEWS[view])
                if found and found.evidence > best.evidence and found.states <= self._most:
                    best, chosen = found, view
        views_due = 2 * size if is_due else rivals.views_due
        return replace(rivals, counted=best, view=chosen, views_due=views_due)

    def _with_grown(self, rivals: Rivals, turns: range, rng: np.random.Generator) -> Rivals:
        """Clones are grown unless a small dense model serves. A dense one can give them a start."""
        data, dense, grown = self.data, rivals.dense, rivals.grown
        most = min(self._most, _MOST_GROWN, data.size // STEPS_A_STATE)
        rivals = replace(rivals, grown=None)
        is_served = dense and rivals.best is dense and dense.states <= _LARGE
        if not rivals.counted or data.size < rivals.grown_due or (is_served and not grown):
            return rivals
        fitting = Fitting(data)
        starts = [plain := fitting.scored(visible(data))]
        if grown:
            starts.append(fitting.scored(fitting.refreshed(grown.recoded(data.coding, data.shown))))
        if dense and dense.states > _LARGE:
            converted = replace(Clones.counted(data, likeliest_states(dense, data)), certain=False)
            if converted.states <= most:
                starts.append(shrunk(fitting, fitting.improved(converted, rng), rng))
        best = max(starts, key=lambda clones: clones.evidence)
        with at_most(SEARCHING):
            for turn in range(turns.start, turns.start + MOST_TURNS):
                before, best = best, challenged(fitting, best, turn, most, rng)
                if turn + 1 >= turns.stop and best.evidence - before.evidence < self._close:
                    break
        if best.states == plain.states or standing(best) < self._evidence(rivals) - 2 * self._close:
            return replace(rivals, grown_due=2 * data.size)
        return replace(rivals, grown=best, grown_due=0)
