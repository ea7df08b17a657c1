"""EM for a fixed number of states, and the evidence that compares its results."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln, xlogy

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.pacing import tick
from pomdp_learn.inference.counts import STEPS_A_STATE, Counts
from pomdp_learn.inference.messages import Tables, Workspace, expect, maximise
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.kernels.simd import aligned_zeros, padded

LEAST_BATCH = 2000
_BATCH_A_PAIR = 30  # steps for each state and action
_UPDATES = 40
STEPWISE_RATE = 0.7
_PASS_WORK, _LEAST_PASSES, _MOST_PASSES = 2e6, 3, 20
_NEGLIGIBLE = 1e-4
_MERGE_BATCHES = 6
OCCAM_WEIGHT = 0.6
_EASED_FROM, _EASED_A_STEP = 1500, 1 / 3
_NO_LOSSES, _NO_OCCUPANCY = np.zeros((0, 0), np.float32), np.zeros(0, np.float32)


def run_em(
    counts: Counts, data: Sequences, rng: np.random.Generator, updates: int | None = None
) -> Counts:
    """Improve a model. On long data each update takes in only a sample of it (stepwise EM):

        counts <- (1 - rate) counts + rate * (the sample's counts, scaled up to the whole)

    By default there are more `updates` the smaller a share of the data each one sees.
    """
    estimator, batch = _Estimator(counts), _batch_size(counts)
    if updates is None:
        updates = _UPDATES + min(
            _UPDATES * data.size // (batch * (2 + counts.states // 8)), 3 * _UPDATES
        )
    for done in range(updates):
        if data.size <= batch:
            estimator.full_pass(data)
            continue
        # The last samples are averaged, to quieten their noise.
        rate = 1 / (1 / STEPWISE_RATE + max(0, done - STEPWISE_RATE * updates))
        pieces = data.sample(batch, rng)
        estimator.gather(data, pieces)
        estimator.totals *= 1 - rate
        estimator.totals += estimator.gathered * float(rate * data.size / np.diff(pieces).sum())
    return estimator.result()


def affordable_passes(counts: Counts, data: Sequences) -> int:
    return int(np.clip(_PASS_WORK / (data.size * (2 + counts.states)), _LEAST_PASSES, _MOST_PASSES))


def full_passes(counts: Counts, data: Sequences, passes: int) -> Counts:
    """Batch EM, with momentum on the counts' logarithms, since plain EM crawls near an optimum."""
    estimator, before = _Estimator(counts), None
    totals = estimator.totals[: -counts.residuals.size]
    for done in range(passes):
        estimator.full_pass(data)
        latest = totals + _NEGLIGIBLE
        if before is not None and done < passes - 1:
            totals *= np.clip(latest / before, 1 / 2, 2) ** np.float32(done / (done + 2))
        before = latest
    return estimator.result()


def scored(counts: Counts, data: Sequences) -> Counts:
    """The model after one more pass, with its evidence and the sharing that suits it best.

    The evidence is the log likelihood less part of the Occam factor in the evidence approximation
    of Cheeseman and Stutz, "Bayesian classification (AutoClass)". The whole factor is too
    strict, as it takes the hidden states to be known.

    A model that is already large most likely lacks states, and a state that is half found has
    yet to earn its cost. So a large factor grows at half the rate, while the data is ample for it.
    Compare Ding, Tarokh and Yang, "Bridging AIC and BIC".
    """
    estimator = _Estimator(counts)
    likelihood = estimator.full_pass(data)
    counts, (transitions, emissions, _) = estimator.result(), _unpacked(estimator.model, counts)
    marginals = counts.log_marginals()
    complete = (
        xlogy(counts.transitions, transitions).sum() + xlogy(counts.emissions, emissions).sum()
    )
    # Any renumbering of the states in use is as good, and shares in the evidence.
    in_use = np.count_nonzero(counts.occupancy >= STEPS_A_STATE) // counts.regimes
    occam = complete - marginals[counts.sharing] - gammaln(in_use + 1)
    eased = max(min(occam, _EASED_A_STEP * data.size) - _EASED_FROM, 0)
    charge = OCCAM_WEIGHT * (occam - eased / 2)
    evidence = float(likelihood + counts.reward_evidence()[0].sum() - charge - counts.states)
    sharing = max(marginals, key=marginals.__getitem__)
    return replace(counts, evidence=evidence, sharing=sharing, excused=float(occam - charge))


def probabilities(counts: Counts) -> tuple[Array, Array]:
    """A model's `transitions` and `emissions` as smoothed probabilities."""
    estimator = _Estimator(counts)
    estimator.maximise()
    return _unpacked(estimator.model, counts)[:2]


def merge_losses(counts: Counts, data: Sequences, rng: np.random.Generator) -> Array:
    """[state, state]: about how much log likelihood merging each pair would lose."""
    losses, pieces = (
        np.zeros((counts.states, counts.states), np.float32),
        data.sample(_MERGE_BATCHES * LEAST_BATCH, rng),
    )
    _Estimator(counts).gather(data, pieces, losses)
    total = (losses + losses.T) * data.size / np.diff(pieces).sum()
    # Pooling two mean rewards loses n1 n2 / (n1 + n2) (m1 - m2)^2 / (2 variance).
    gains, variances = counts.reward_evidence()
    for event in np.flatnonzero(gains):
        sizes = counts.transitions[event].sum(axis=1) + 1e-9
        means = counts.residuals[event] / sizes
        pooled = 1 / np.add.outer(1 / sizes, 1 / sizes)
        total += pooled * np.subtract.outer(means, means) ** 2 / (2 * variances[event])
    return total


def _batch_size(counts: Counts) -> int:
    return max(LEAST_BATCH, _BATCH_A_PAIR * counts.states * counts.coding.actions)


class _Estimator:
    """A model in the kernels' layout. Counts are flat, so that they can be blended at once."""

    def __init__(self, counts: Counts) -> None:
        self._given = counts
        self.totals, self._count_tables = self._blank()
        self.gathered, self._gathered_tables = self._blank()
        self.model = self._blank()[1]
        _pack(counts.transitions, counts.emissions, self._count_tables)
        self._count_tables.residuals[:] = counts.residuals.ravel()
        self.work = Workspace.allocate(padded(counts.states))
        self._scratch = np.zeros((counts.coding.actions + 3, counts.states))

    def maximise(self) -> None:
        tables = self._count_tables
        if self._given.regimes > 1:
            tables = self._blank()[1]
            _pack(*self.result().tied(), tables)
        maximise(tables, self.model, self._given.coding, self._given.sharing, self._scratch)

    def expect(self, data: Sequences, pieces: Array, losses: Array = _NO_LOSSES) -> float:
        """Add the pieces' expected counts to `gathered`, and return their log likelihood."""
        tick()
        merging = len(losses) > 0
        occupancy = (
            (self._given.occupancy + _NEGLIGIBLE).astype(np.float32) if merging else _NO_OCCUPANCY
        )
        details = (
            self._given.states,
            0.0 if merging else _NEGLIGIBLE,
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
        self.totals[:], likelihood = 0, 0.0
        for pieces in data.whole:
            self.gathered[:] = 0
            likelihood += self.expect(data, pieces)
            self.totals += self.gathered
        return likelihood

    def result(self) -> Counts:
        transitions, emissions, residuals = _unpacked(self._count_tables, self._given)
        return replace(
            self._given,
            transitions=transitions,
            emissions=emissions,
            residuals=residuals,
            evidence=-np.inf,
        )

    def _blank(self) -> tuple[Array, Tables]:
        counts, width = self._given, padded(self._given.states)
        rows, emissions = counts.residuals.size, counts.emissions.size // counts.states + 1
        flat = aligned_zeros((rows + emissions) * width + rows)
        split, end = rows * width, (rows + emissions) * width
        return flat, Tables(
            flat[:split].reshape(rows, width), flat[split:end].reshape(emissions, width), flat[end:]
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
