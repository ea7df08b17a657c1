"""EM for a fixed number of states, and the evidence that compares its results."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, xlogy

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.counts import Counts
from pomdp_learn.inference.messages import Tables, Workspace, expect, maximise
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.kernels.simd import aligned_zeros, padded

_NEGLIGIBLE_BELIEF = 1e-4
_OCCAM_WEIGHT = 0.6
_STEPWISE_RATE = 0.7
_NO_LOSSES, _NO_OCCUPANCY = np.zeros((0, 0), np.float32), np.zeros(0, np.float32)


def batch_size(fit: Counts) -> int:
    return max(2000, 30 * fit.states * fit.coding.actions)


def run_em(fit: Counts, data: Sequences, updates: int, rng: np.random.Generator) -> Counts:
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


def affordable_passes(fit: Counts, data: Sequences) -> int:
    return int(np.clip(2e6 / (data.size * (2 + fit.states)), 3, 20))


def full_passes(fit: Counts, data: Sequences, passes: int) -> Counts:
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


def scored(fit: Counts, data: Sequences) -> Counts:
    """The fit after one more pass, with its evidence and the sharing that suits it best.

    The evidence is the log likelihood less part of the Occam factor in the evidence approximation
    of Cheeseman and Stutz, "Bayesian classification (AutoClass)". The whole factor is too
    strict, as it takes the hidden states to be known.
    """
    estimator = _Estimator(fit)
    likelihood = estimator.full_pass(data)
    fit, (transitions, emissions, _) = estimator.result(), _unpacked(estimator.model, fit)
    marginals = fit.log_marginals()
    complete = xlogy(fit.transitions, transitions).sum() + xlogy(fit.emissions, emissions).sum()
    # Any renumbering of the states in use is as good, and shares in the evidence.
    in_use = np.count_nonzero(fit.occupancy >= 10) // fit.regimes
    occam = complete - marginals[fit.sharing] - gammaln(in_use + 1)
    evidence = float(
        likelihood + fit.reward_evidence()[0].sum() - _OCCAM_WEIGHT * occam - fit.states
    )
    return replace(fit, evidence=evidence, sharing=max(marginals, key=marginals.__getitem__))


def probabilities(fit: Counts) -> tuple[Array, Array]:
    """A fit's `transitions` and `emissions` as smoothed probabilities."""
    estimator = _Estimator(fit)
    estimator.maximise()
    return _unpacked(estimator.model, fit)[:2]


def merge_losses(fit: Counts, data: Sequences, rng: np.random.Generator) -> Array:
    """[state, state]: about how much log likelihood merging each pair would lose."""
    losses, pieces = np.zeros((fit.states, fit.states), np.float32), data.sample(12_000, rng)
    _Estimator(fit).gather(data, pieces, losses)
    total = (losses + losses.T) * data.size / np.diff(pieces).sum()
    # Pooling two mean rewards loses n1 n2 / (n1 + n2) (m1 - m2)^2 / (2 variance).
    gains, variances = fit.reward_evidence()
    for event in np.flatnonzero(gains):
        sizes = fit.transitions[event].sum(axis=1) + 1e-9
        means = fit.residuals[event] / sizes
        pooled = 1 / np.add.outer(1 / sizes, 1 / sizes)
        total += pooled * np.subtract.outer(means, means) ** 2 / (2 * variances[event])
    return total


class _Estimator:
    """A fit in the kernels' layout. Counts are flat, so that they can be blended at once."""

    def __init__(self, fit: Counts) -> None:
        self._fit = fit
        self.counts, self._count_tables = self._blank()
        self.gathered, self._gathered_tables = self._blank()
        self.model = self._blank()[1]
        _pack(fit.transitions, fit.emissions, self._count_tables)
        self._count_tables.residuals[:] = fit.residuals.ravel()
        self.work = Workspace.allocate(padded(fit.states))
        self._room = np.zeros((fit.coding.actions + 3, fit.states))

    def maximise(self) -> None:
        counts = self._count_tables
        if self._fit.regimes > 1:
            counts = self._blank()[1]
            _pack(*self.result().tied_counts(), counts)
        maximise(counts, self.model, self._fit.coding, self._fit.sharing, self._room)

    def expect(self, data: Sequences, pieces: Array, losses: Array = _NO_LOSSES) -> float:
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
        return expect(self.model, self._gathered_tables, data.coded, pieces, *details)

    def gather(self, data: Sequences, pieces: Array, losses: Array = _NO_LOSSES) -> None:
        self.maximise()
        self.gathered[:] = 0
        self.expect(data, pieces, losses)

    def full_pass(self, data: Sequences) -> float:
        self.maximise()
        self.counts[:], likelihood = 0, 0.0
        for pieces in data.whole:
            self.gathered[:] = 0
            likelihood += self.expect(data, pieces)
            self.counts += self.gathered
        return likelihood

    def result(self) -> Counts:
        transitions, emissions, residuals = _unpacked(self._count_tables, self._fit)
        return replace(
            self._fit,
            transitions=transitions,
            emissions=emissions,
            residuals=residuals,
            evidence=-np.inf,
        )

    def _blank(self) -> tuple[Array, Tables]:
        fit, width = self._fit, padded(self._fit.states)
        rows, emissions = fit.residuals.size, fit.emissions.size // fit.states + 1
        flat = aligned_zeros((rows + emissions) * width + rows)
        transitions, shown, residuals = np.split(flat, [rows * width, (rows + emissions) * width])
        return flat, Tables(
            transitions.reshape(rows, width), shown.reshape(emissions, width), residuals
        )


def _pack(transitions: Array, emissions: Array, tables: Tables) -> None:
    states = transitions.shape[1]
    tables.transitions[:, :states] = transitions.reshape(-1, states)
    tables.emissions[:-1, :states] = emissions.reshape(-1, states)


def _unpacked(tables: Tables, like: Counts) -> tuple[Array, Array, Array]:
    return (
        tables.transitions[:, : like.states].reshape(like.transitions.shape).astype(np.float64),
        tables.emissions[:-1, : like.states].reshape(like.emissions.shape).astype(np.float64),
        tables.residuals.reshape(like.residuals.shape).astype(np.float64),
    )
