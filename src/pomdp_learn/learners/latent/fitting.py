"""EM for a fixed number of states, and the evidence that compares its results."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, xlogy

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.simd import aligned_zeros, padded
from pomdp_learn.learners.latent.fit import Fit
from pomdp_learn.learners.latent.inference import Tables, Workspace, expect, maximise
from pomdp_learn.learners.latent.sequences import Data

_NEGLIGIBLE_BELIEF = 1e-4
_OCCAM_WEIGHT = 0.6
_STEPWISE_RATE = 0.7
_NO_LOSSES, _NO_OCCUPANCY = np.zeros((0, 0), np.float32), np.zeros(0, np.float32)


def batch_size(fit: Fit) -> int:
    return max(2000, 30 * fit.states * fit.coding.actions)


def run_em(fit: Fit, data: Data, updates: int, rng: np.random.Generator) -> Fit:
    """Improve a fit. On long data each update takes in only a sample (stepwise EM)."""
    estimator = _Estimator(fit)
    batch = batch_size(fit)
    for done in range(updates):
        if data.size <= 1.5 * batch:
            estimator.full_pass(data)
            continue
        # The last quarter of the samples are averaged, to quieten their noise.
        rate = 1 / (1 / _STEPWISE_RATE + max(0, done - 0.75 * updates))
        pieces = data.sample(batch, rng)
        estimator.gather(data, pieces)
        estimator.counts *= 1 - rate
        estimator.counts += estimator.gathered * float(rate * data.size / np.diff(pieces).sum())
    return estimator.result()


def affordable_passes(fit: Fit, data: Data, least: int) -> int:
    return int(np.clip(2e6 / (data.size * (2 + fit.states)), least, 20))


def full_passes(fit: Fit, data: Data, passes: int) -> Fit:
    """Batch EM, with momentum on the counts' logarithms, since plain EM crawls near an optimum."""
    estimator, before = _Estimator(fit), None
    counts = estimator.counts[: -fit.residuals.size]
    for done in range(passes):
        estimator.full_pass(data)
        latest = counts + 1e-3
        if before is not None and done < passes - 1:
            counts *= np.clip(latest / before, 0.5, 2) ** np.float32(min(done / (done + 2), 0.85))
        before = latest
    return estimator.result()


def scored(fit: Fit, data: Data) -> Fit:
    """The fit after one more pass, with its score and the sharing that suits it best.

    The score is the log likelihood less part of the Occam factor in the evidence approximation
    of Cheeseman and Stutz, "Bayesian classification (AutoClass)". The whole factor is too
    strict, as it takes the hidden states to be known.
    """
    estimator = _Estimator(fit)
    likelihood = estimator.full_pass(data)
    fit, (moves, views, _) = estimator.result(), _unpacked(estimator.model, fit)
    marginals = fit.log_marginals()
    complete = xlogy(fit.moves, moves).sum() + xlogy(fit.views, views).sum()
    # Any renumbering of the states in use is as good, and shares in the evidence.
    in_use = np.count_nonzero(fit.occupancy >= 10) // fit.regimes
    occam = complete - marginals[fit.sharing] - gammaln(in_use + 1)
    score = float(likelihood - _OCCAM_WEIGHT * occam - fit.states)
    return replace(fit, score=score, sharing=max(marginals, key=marginals.__getitem__))


def probabilities(fit: Fit) -> tuple[Array, Array]:
    """A fit's `moves` and `views` as smoothed probabilities."""
    estimator = _Estimator(fit)
    estimator.maximise()
    return _unpacked(estimator.model, fit)[:2]


def merge_losses(fit: Fit, data: Data, rng: np.random.Generator) -> Array:
    """[state, state]: about how much log likelihood merging each pair would lose."""
    losses, pieces = np.zeros((fit.states, fit.states), np.float32), data.sample(12_000, rng)
    _Estimator(fit).gather(data, pieces, losses)
    return (losses + losses.T) * data.size / np.diff(pieces).sum()


def beliefs_met(fit: Fit, data: Data, count: int, rng: np.random.Generator) -> Array:
    """[belief, state] along a few short stretches of the data, in order."""
    estimator, found, held = _Estimator(fit), [], 0
    estimator.maximise()
    while held < count:
        begin = int(rng.integers(data.size))
        episode = np.searchsorted(data.openings, begin, side="right")
        begin = max(data.openings[episode - 1], begin - 50)
        end = min(np.r_[data.openings[episode : episode + 1], data.size][0], begin + 60)
        estimator.expect(data, np.array([[begin, end]]))
        views = estimator.model.views[data.sequences.shown[begin:end]]
        found.append((estimator.work.predicted[: end - begin] * views)[:, : fit.states])
        held += end - begin
    beliefs = np.concatenate(found).astype(np.float64) + 1e-300
    beliefs[beliefs < 1e-3 * beliefs.max(axis=1, keepdims=True)] = 0
    return beliefs / beliefs.sum(axis=1, keepdims=True)


class _Estimator:
    """A fit in the kernels' layout. Counts are flat, so that they can be blended at once."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self.counts, self._count_tables = self._blank()
        self.gathered, self._gathered_tables = self._blank()
        self.model = self._blank()[1]
        _pack(fit.moves, fit.views, self._count_tables)
        self._count_tables.residuals[:] = fit.residuals.ravel()
        self.work = Workspace.allocate(padded(fit.states))
        self._room = np.zeros((fit.coding.actions + 3, fit.states))

    def maximise(self) -> None:
        counts = self._count_tables
        if self._fit.regimes > 1:
            counts = self._blank()[1]
            _pack(*self.result().tied_counts(), counts)
        maximise(counts, self.model, self._fit.coding, self._fit.sharing, self._room)

    def expect(self, data: Data, pieces: Array, losses: Array = _NO_LOSSES) -> float:
        """Add the pieces' expected counts to `gathered`, and return their log likelihood."""
        merging = len(losses) > 0
        occupancy = (self._fit.occupancy + 1e-3).astype(np.float32) if merging else _NO_OCCUPANCY
        details = (
            self._fit.states,
            0.0 if merging else _NEGLIGIBLE_BELIEF,
            self.work,
            losses,
            occupancy,
        )
        return expect(self.model, self._gathered_tables, data.sequences, pieces, *details)

    def gather(self, data: Data, pieces: Array, losses: Array = _NO_LOSSES) -> None:
        self.maximise()
        self.gathered[:] = 0
        self.expect(data, pieces, losses)

    def full_pass(self, data: Data) -> float:
        self.maximise()
        self.counts[:], likelihood = 0, 0.0
        for pieces in data.whole:
            self.gathered[:] = 0
            likelihood += self.expect(data, pieces)
            self.counts += self.gathered
        return likelihood

    def result(self) -> Fit:
        moves, views, residuals = _unpacked(self._count_tables, self._fit)
        return replace(self._fit, moves=moves, views=views, residuals=residuals, score=-np.inf)

    def _blank(self) -> tuple[Array, Tables]:
        fit, width = self._fit, padded(self._fit.states)
        rows, views = fit.residuals.size, fit.views.size // fit.states + 1
        flat = aligned_zeros((rows + views) * width + rows)
        moves, shown, residuals = np.split(flat, [rows * width, (rows + views) * width])
        return flat, Tables(moves.reshape(rows, width), shown.reshape(views, width), residuals)


def _pack(moves: Array, views: Array, tables: Tables) -> None:
    states = moves.shape[1]
    tables.moves[:, :states] = moves.reshape(-1, states)
    tables.views[:-1, :states] = views.reshape(-1, states)


def _unpacked(tables: Tables, like: Fit) -> tuple[Array, Array, Array]:
    return (
        tables.moves[:, : like.states].reshape(like.moves.shape).astype(np.float64),
        tables.views[:-1, : like.states].reshape(like.views.shape).astype(np.float64),
        tables.residuals.reshape(like.residuals.shape).astype(np.float64),
    )
