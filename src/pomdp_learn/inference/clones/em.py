"""EM for a cloned model, whose table of transitions grows and shrinks as the data asks."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlogy

from pomdp_learn.core.arrays import Array, grouped, spans
from pomdp_learn.core.pacing import tick
from pomdp_learn.inference.clones.counts import Clones
from pomdp_learn.inference.clones.messages import Arcs, Gathered, Probabilities, Workspace, expect
from pomdp_learn.inference.em import LEAST_BATCH, OCCAM_WEIGHT, STEPWISE_RATE
from pomdp_learn.inference.messages import PRIOR
from pomdp_learn.inference.sequences import OPENING, CodedSteps, Sequences

_NEGLIGIBLE = 1e-3
_LEAST_COUNT = 0.05
_BATCH_A_PAIR = 10
_UPDATES = 12
_WORKSPACE = 4_000_000
_NONE = np.zeros(0)


class Estimator:
    """A model laid out for the kernel, on `coded` steps that show the observations `shown`.

    With n the counts, p the probabilities if the observation were the state, and k = PRIOR:

        P(event | s, action) = (n(s, event) + k p(event)) / (n(s, action) + k)
        P(s' | s, event) = (n(s, event, s') + k p(observation) spread(s')) / (n(s, event) + k)

    `count` and `residual` are the model's [entry], in the kernel's order. `seen_arcs` is the
    steps' `arcs_of`, if that is known already.
    """

    def __init__(
        self,
        clones: Clones,
        coded: CodedSteps,
        shown: Array,
        seen_arcs: tuple[Array, Array] | None = None,
    ) -> None:
        self.clones, self._coded, coding, shows = clones, coded, clones.coding, clones.shows
        # The arcs are those of the model and of the steps, as (seen, event, after).
        taken, example = seen_arcs or arcs_of(coded.event, shown)
        before = np.where(coded.event[example] == OPENING, -1, shown[example - 1])
        seen, event, after = (
            np.r_[own, new]
            for own, new in zip(
                (shows[clones.source], clones.event, shows[clones.target]),
                (before, coded.event[example], shown[example]),
                strict=True,
            )
        )
        arc, first = grouped(seen, event, after)
        seen, event, after, entries = seen[first], event[first], after[first], len(clones.count)
        self._arc, arc = arc[entries:].astype(np.int32)[taken], arc[:entries]
        source, target = np.searchsorted(shows, seen), np.searchsorted(shows, after)
        sources = np.searchsorted(shows, seen, "right") - source
        targets = np.searchsorted(shows, after, "right") - target
        self.arcs = Arcs(source, sources, target, targets, np.cumsum(sources) - sources)

        # Each arc has a row for each clone at its source, which holds that clone's entries.
        row = self.arcs.row[arc] + clones.source - source[arc]
        self._order = order = np.argsort(row, kind="stable")
        self._row, self._target, self.count = row[order], clones.target[order], clones.count[order]
        self._offsets = np.searchsorted(self._row, np.arange(sources.sum() + 1)).astype(np.uint64)
        self._clone = (self._target - target[arc[order]]).astype(np.uint32)
        self.residual = clones.residual[order]

        # The priors, and the rows that share each of the three totals in the formulas.
        counts, action = np.bincount(arc, clones.count, len(seen)), coding.action[event]
        common = np.bincount(after + 1, counts + 1)[after + 1] / (counts + 1).sum()
        own_event, own_action = _totals(counts, seen, event), _totals(counts, seen, action)
        of_event = (own_event + PRIOR * coding.share[event]) / (own_action + PRIOR)
        of_next = (counts + PRIOR * np.where(after < 0, 1, common)) / (
            _totals(counts, seen, event, after < 0) + PRIOR
        )
        state, of_row = spans(source, sources), np.repeat(np.arange(len(seen)), sources)
        self._priors = PRIOR * of_event[of_row], PRIOR * of_next[of_row]
        self._groups = [
            grouped(state, key[of_row])[0] for key in (action, event, 2 * event + (after < 0))
        ]
        self._block = grouped(shows)[0]
        self._widest = int(np.bincount(self._block).max())

    def probabilities(self) -> Probabilities:
        rows = np.bincount(self._row, self.count, len(self._offsets) - 1)
        by_action, by_event, going_on = (np.bincount(group, rows)[group] for group in self._groups)
        scale = (by_event + self._priors[0]) / (by_action + PRIOR) / (going_on + PRIOR)
        occupancy = np.bincount(self._target, self.count, len(self._block)) + 1
        spread = occupancy / np.bincount(self._block, occupancy)[self._block]
        chance, floor = self.count * scale[self._row], scale * self._priors[1]
        whole = chance + floor[self._row] * spread[self._target]
        return Probabilities(self._offsets, self._clone, chance, whole, floor, spread)

    @property
    def longest_piece(self) -> int:
        return max(_WORKSPACE // self._widest, LEAST_BATCH)

    def gather(
        self, pieces: Array, negligible: float = _NEGLIGIBLE, **wanted: Array
    ) -> tuple[float, Gathered, Array]:
        """The pieces' log likelihood, their expected counts, and the last one's beliefs."""
        tick()
        blank = {
            "counts": np.zeros(len(self.count)),
            "residual": np.zeros(len(self.count)),
            "missing": np.zeros((0, 3)),
            "losses": _NONE,
            "loss_row": np.zeros(0, np.int64),
        }
        out, longest = Gathered(**blank | wanted), int(np.diff(pieces).max())
        model = self.probabilities()
        sizes = len(model.spread) + longest * self._widest, longest, self._widest, self._widest
        work, steps = Workspace(*map(np.empty, sizes)), (self._coded.weight, self._coded.residual)
        negligible = min(negligible, 1 / (2 * self._widest))
        work.beliefs[: len(model.spread)] = model.spread
        found = expect(self.arcs, model, self._arc, *steps, pieces, negligible, work, out)
        return found, out, work.beliefs[len(model.spread) :]

    def beliefs(self, pieces: Array, smooth: bool, least: float) -> tuple[sparse.csr_array, float]:
        """[coded step, state] after each step, without probabilities of at most `least`, and the
        log likelihood."""
        parts, likelihood = [], 0.0
        for piece in pieces:
            found, _, beliefs = self.gather(
                piece[None], least, **{} if smooth else {"counts": _NONE}
            )
            arc = self._arc[slice(*piece)]
            sizes = self.arcs.targets[arc]
            layout = spans(self.arcs.target[arc], sizes), np.r_[0, np.cumsum(sizes)]
            held = beliefs[: sizes.sum()]
            part = sparse.csr_array((held * (held > least), *layout), (len(arc), len(self._block)))
            part.eliminate_zeros()
            parts.append(part)
            likelihood += found
        return sparse.csr_array(sparse.vstack(parts)), likelihood

    def result(self) -> Clones:
        back = np.argsort(self._order)
        return replace(
            self.clones, count=self.count[back], residual=self.residual[back], evidence=-np.inf
        )

    def complete_likelihood(self, counts: Array) -> float:
        return float(xlogy(counts, self.probabilities().whole).sum())


def arcs_of(event: Array, shown: Array) -> tuple[Array, Array]:
    """[coded step]: a number for its arc; and [arc]: a step that takes it."""
    return grouped(np.where(event == OPENING, -1, np.roll(shown, 1)), event, shown)


def _totals(counts: Array, *keys: Array) -> Array:
    group = grouped(*keys)[0]
    return np.bincount(group, counts)[group]


class Fitting:
    """EM on one body of data."""

    def __init__(self, data: Sequences) -> None:
        self.data, self._arcs = data, arcs_of(data.coded.event, data.shown)

    def estimator(self, clones: Clones) -> Estimator:
        return Estimator(clones, self.data.coded, self.data.shown, self._arcs)

    def improved(self, clones: Clones, rng: np.random.Generator, updates: int = _UPDATES) -> Clones:
        """After stepwise EM, as for the dense model."""
        data, estimator = self.data, self.estimator(clones)
        batch = max(LEAST_BATCH, _BATCH_A_PAIR * clones.states * clones.coding.actions)
        for _ in range(updates):
            pieces = data.sample(batch, rng) if data.size > batch else data.pieces(LEAST_BATCH)
            rate = STEPWISE_RATE if data.size > batch else 1
            counts = estimator.gather(pieces)[1].counts * (data.size / np.diff(pieces).sum())
            estimator.count += rate * (counts - estimator.count)
        return estimator.result()

    def counted(self, clones: Clones) -> Clones:
        """After a full pass."""
        estimator = self.estimator(clones)
        _, out, _ = estimator.gather(self.data.pieces(estimator.longest_piece))
        estimator.count, estimator.residual = out.counts, out.residual
        return estimator.result()

    def refreshed(self, clones: Clones) -> Clones:
        """After a full pass, which adds the transitions that steps need and drops the idle."""
        data, estimator = self.data, self.estimator(clones)
        _, out, _ = estimator.gather(
            data.pieces(estimator.longest_piece), missing=np.zeros((data.size, 3))
        )
        estimator.count, estimator.residual = out.counts, out.residual
        clones = estimator.result()
        clones = clones.without(clones.count < _LEAST_COUNT)
        new = np.flatnonzero(out.missing[:, 2] > _LEAST_COUNT)
        source, target, chance = out.missing[new].T
        transitions = (
            np.r_[clones.source, source.astype(np.int64)],
            np.r_[clones.event, data.coded.event[new]],
            np.r_[clones.target, target.astype(np.int64)],
        )
        amounts = (
            np.r_[clones.count, chance],
            np.r_[clones.residual, chance * data.coded.residual[new]],
        )
        return Clones.of(clones.coding, clones.shows, transitions, *amounts, clones.certain)

    def scored(self, clones: Clones) -> Clones:
        """The model after a pass, with its evidence, which is Cheeseman and Stutz's."""
        estimator = self.estimator(self.refreshed(clones))
        likelihood, out, _ = estimator.gather(self.data.pieces(estimator.longest_piece))
        complete = estimator.complete_likelihood(out.counts)
        estimator.count, estimator.residual = out.counts, out.residual
        clones = estimator.result()
        # Any renumbering of an observation's clones is as good, and shares in the evidence.
        orders = gammaln(np.bincount(clones.shows + 1, clones.occupancy > 1) + 1).sum()
        occam = complete - clones.log_marginal() - orders
        evidence = likelihood + clones.reward_gain() - OCCAM_WEIGHT * occam - clones.states
        return replace(clones, evidence=float(evidence), excused=float((1 - OCCAM_WEIGHT) * occam))

    def merge_losses(self, clones: Clones, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Each pair of fellow clones, and about how much log likelihood merging it would lose."""
        first, last = (
            np.searchsorted(clones.shows, clones.shows, side) for side in ("left", "right")
        )
        sizes = last - first
        row, data = np.cumsum(sizes) - sizes, self.data
        batch = max(LEAST_BATCH, 3 * _BATCH_A_PAIR * clones.states * clones.coding.actions)
        pieces = data.sample(batch, rng) if data.size > batch else data.pieces(LEAST_BATCH)
        _, out, _ = self.estimator(clones).gather(
            pieces, 0.0, losses=np.zeros(sizes.sum()), loss_row=row
        )
        one, other = np.repeat(np.arange(len(sizes)), sizes), spans(first, sizes)
        losses = out.losses + out.losses[row[other] + one - first[one]]
        is_pair = one < other
        return one[is_pair], other[is_pair], losses[is_pair] * data.size / np.diff(pieces).sum()
