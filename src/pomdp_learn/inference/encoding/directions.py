"""The few weighted sums of the chosen terms that say most about what happens next."""

from dataclasses import dataclass, replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.inference.encoding.axes import Axis
from pomdp_learn.inference.encoding.motion import is_smooth
from pomdp_learn.inference.encoding.rounding import roundest, to_digits
from pomdp_learn.inference.encoding.sample import Sample, curves, residuals, standardised
from pomdp_learn.inference.encoding.screening import Screen, Term, amounts_of, bounds, unit_scaled
from pomdp_learn.inference.encoding.significance import critical_score, z_scores
from pomdp_learn.policies.features import LabelScores, Reading, WeightedSum

MOST_DIRECTIONS = 4
_TELLING = 3.5  # the z score from which a target helps to set the weights
# The share of a sum's variance that may be lost by each way of making it easier to read.
_ONE_COLUMN_LOSS, _SHORTER_LOSS, _ROUNDING_LOSS = 0.05, 0.015, 0.002
# The share of what was explained that a closed sum must keep, and a sum without spreads.
_KEPT_SHARE, _PLAIN_SHARE = 0.9, 0.7
# What is worth more symbols, as a share of: what is known of that outcome, what is known of the
# best known one, and what is not known of a smooth reading's next value.
_NEW, _LEAST_SHARE, _CHANGE = 0.5, 0.05, 0.35


@dataclass(frozen=True, eq=False)
class Directions:
    """Sums with `weights` [term, direction] of `terms`, whose values are `design` [step, term].

    `chosen` has the screen's index of every term that was significant, gaps included.
    """

    sample: Sample
    chosen: list[int]
    terms: list[Term]
    design: Array
    weights: Array

    @classmethod
    def of(
        cls, sample: Sample, screen: Screen, targets: Array, most: int = MOST_DIRECTIONS
    ) -> "Directions":
        """Those that predict `targets` [step, target]."""
        return cls._fitted(sample, screen, screen.select(targets), targets, most)

    def closed(self, screen: Screen, targets: Array) -> "Directions":
        """Those that predict `targets`, and also these directions' values at the next step.

        The next values are a far less noisy guide than rewards, and they bring in what acts only
        through the dynamics, such as a velocity. But they favour whatever is slowest, so they may
        not cost the `targets` much.
        """
        sample, scores = self.sample, self.scores
        if not (scores.size and sample.onward.any()):
            return self
        following = sample.following(scores)
        # Where no step follows, the scores' own forecast stands in, as a jump to 0 would be noise.
        given, onward = sample.by_action(np.c_[np.ones(len(sample)), scores]), sample.onward
        slopes = np.linalg.lstsq(given[onward], following[onward])[0]
        following[~onward] = given[~onward] @ slopes
        ahead = standardised(np.c_[following, sample.by_action(following)])
        chosen = screen.select(np.c_[targets, ahead], self.chosen) or self.chosen
        found = self._fitted(self.sample, screen, chosen, np.c_[targets, ahead], MOST_DIRECTIONS)
        before, after = (_explained(targets, curves(one.scores)) for one in (self, found))
        matter = before > _LEAST_SHARE * before.max()
        return found if (after[matter] / before[matter]).mean() > _KEPT_SHARE else self

    @classmethod
    def _fitted(
        cls, sample: Sample, screen: Screen, chosen: list[int], targets: Array, most: int
    ) -> "Directions":
        terms = [screen.terms[index] for index in chosen if screen.terms[index].kind != "gap"]
        if not terms:
            return cls(sample, chosen, [], np.zeros((len(sample), 0)), np.zeros((0, 0)))
        design = _filled(np.array([amounts_of(sample, term) for term in terms]).T)[0]
        telling = targets[:, z_scores(design, targets).max(axis=0) > _TELLING]
        spreads = np.array([term.kind == "spread" for term in terms])
        return cls(sample, chosen, terms, design, _leading(sample, design, spreads, telling, most))

    @property
    def scores(self) -> Array:
        return self.design @ self.weights

    def axes(self) -> list[Axis]:
        """Axes that span nearly the same, each a single column or as short a sum as will do."""
        columns, count = sorted({term.column for term in self.terms}), self.weights.shape[1]
        if 1 < len(columns) <= count or self._is_a_state(columns):
            return [Axis.of_column(self.sample, column) for column in columns]
        gram, weights = self.design.T @ self.design / len(self.design), self.weights.copy()
        for index in reversed(range(count)):
            others = np.delete(weights, index, axis=1)
            weights[:, index] = _shortened(gram, weights[:, index], others, self.terms)
        axes = [self._axis(direction) for direction in weights.T]
        return list({axis.key: axis for axis in axes}.values())

    def _is_a_state(self, columns: list[int]) -> bool:
        """Whether `columns` are a few smooth ones, of which no single plain sum tells all."""
        curved = any(
            t.kind == "spread" and w.any() for t, w in zip(self.terms, self.weights, strict=True)
        )
        if len(columns) > MOST_DIRECTIONS or not (curved or self.weights.shape[1] > 1):
            return False
        amounts = np.hstack([Axis.of_column(self.sample, column).amounts() for column in columns])
        return bool(is_smooth(self.sample, amounts).all())

    def _axis(self, weights: Array) -> Axis:
        used = np.flatnonzero(weights)
        terms, sample = [self.terms[index] for index in used], self.sample
        if (
            len({term.column for term in terms}) == 1
            and terms[0].kind != "spread"
            or (len(terms) == 2 and terms[0].column == terms[1].column)
        ):
            return Axis.of_column(sample, terms[0].column)
        scales = [unit_scaled(amounts_of(sample, term))[1] for term in terms]
        order = np.argsort(-np.abs(weights[used]))
        slopes = (weights[used] / scales)[order]
        feature = _weighted_sum(sample, [terms[index] for index in order], slopes / slopes[0])
        return Axis(feature, feature.totals(sample.table))


def unexplained(sample: Sample, outcomes: Array, amounts: Array, moving: Array) -> Array:
    """What curves of `amounts` leave of some targets, in units where a gain of 1 is worth symbols.

    Something more must say much about one of the standardised `outcomes` of which they say little,
    or about how those that are `moving` will change. Foretelling itself does not count: any slow
    column does that. All three are [step, k].
    """
    basis, ahead = sample.by_action(curves(amounts)), standardised(sample.following(moving))
    left, changes = residuals(outcomes, basis), residuals(ahead, basis * sample.onward[:, None])
    known = 1 - left.var(axis=0)
    least = np.maximum(_NEW * known, _LEAST_SHARE * known.max(initial=0))
    units = np.r_[least, _CHANGE * changes.var(axis=0)]
    return np.c_[left, changes] / np.sqrt(np.maximum(units, 1e-5))


def _leading(sample: Sample, design: Array, spreads: Array, targets: Array, most: int) -> Array:
    """[term, direction]: canonical directions, each for what curves of the earlier ones leave."""
    weights = np.zeros((design.shape[1], 0))
    while targets.size and weights.shape[1] < min(most, len(weights)):
        basis = curves(design @ weights)
        x, y = residuals(design, basis), residuals(targets, basis)
        y /= np.maximum(y.std(axis=0), 1e-4)
        direction = _canonical(x, y)
        if spreads.any() and not spreads.all():
            # Spreads often only bend a plain sum, which thresholds can do as well.
            plain = np.zeros(len(weights))
            plain[~spreads] = _canonical(x[:, ~spreads], y)
            bent = _explained(y, np.c_[basis, curves(design @ plain[:, None])])
            if bent.sum() > _PLAIN_SHARE * _explained(y, x @ direction[:, None]).sum():
                direction = plain
        score = standardised(x @ direction[:, None])
        if not score.size or (
            weights.size and not _adds(sample, design @ weights, score, len(weights))
        ):
            break
        weights = np.c_[weights, direction / (design @ direction).std()]
    return weights


def _adds(sample: Sample, earlier: Array, score: Array, terms: int) -> bool:
    """Whether a `score` [step, 1] is worth the symbols that it adds to the `earlier` ones."""
    errors = unexplained(sample, sample.targets, earlier, earlier)
    enough = errors[:, (score.T @ errors / len(score))[0] ** 2 > 1]
    bar = critical_score(terms * errors.shape[1])
    return bool(enough.size and z_scores(score, enough).max() > bar)


def _explained(targets: Array, basis: Array) -> Array:
    """[target]: the share of each of the standardised `targets` that a fit on `basis` explains."""
    return 1 - residuals(targets, basis).var(axis=0)


def _canonical(x: Array, y: Array) -> Array:
    """The weights on the columns of `x` whose sum is most correlated with a sum of `y`'s."""
    to_x, to_y = _whitening(x, 1e-6), _whitening(y, 0.02)
    return to_x @ np.linalg.svd(to_x.T @ (x.T @ y) @ to_y)[0][:, 0]


def _whitening(amounts: Array, ridge: float) -> Array:
    variances, vectors = np.linalg.eigh(amounts.T @ amounts / len(amounts))
    return vectors / np.sqrt(np.maximum(variances, 0) + ridge)


def _shortened(gram: Array, direction: Array, others: Array, terms: list[Term]) -> Array:
    """Weights on few terms that add to the `others` nearly all that `direction` does."""
    shared = gram @ others
    gram = gram - shared @ np.linalg.pinv(others.T @ shared) @ shared.T
    aim, every = gram @ direction, range(len(terms))

    def fit(kept: list[int]) -> Array:
        weights = np.zeros(len(terms))
        weights[kept] = np.linalg.solve(
            gram[np.ix_(kept, kept)] + 1e-9 * np.eye(len(kept)), aim[kept]
        )
        return weights

    def loss(kept: list[int]) -> float:
        return float(1 - fit(kept) @ aim / (direction @ aim))

    alone = [[i for i in every if terms[i].column == term.column] for term in terms]
    if loss(kept := min(alone, key=loss)) > _ONE_COLUMN_LOSS:
        kept = []
        while len(kept) < len(terms) and (not kept or loss(kept) > _SHORTER_LOSS):
            kept = min(([*kept, i] for i in every if i not in kept), key=loss)
    while len(kept) > 1:
        shorter = min(([i for i in kept if i != out] for out in kept), key=loss)
        if loss(shorter) > max(_SHORTER_LOSS, loss(kept) + _SHORTER_LOSS / 3):
            break
        kept = shorter
    return fit(kept)


def _filled(amounts: Array) -> tuple[Array, Array]:
    """`amounts` [step, term] standardised, with each gap predicted from the rest of its row.

    Also returns the slopes [term, term] of each on the others. This is EM for a normal
    distribution, leaving out the covariance between two gaps in one row.
    """
    gaps = np.isnan(amounts)
    design = np.array([unit_scaled(column)[0] for column in amounts.T]).T
    holes = [(i, np.flatnonzero(gap)) for i, gap in enumerate(gaps.T) if gap.any()]
    unknown = gaps.mean(axis=0)
    for _ in range(8 if holes else 1):
        precision = np.linalg.inv(design.T @ design / len(design) + np.diag(unknown + 1e-6))
        slopes = np.eye(len(precision)) - precision / precision.diagonal()[:, None]
        for i, rows in holes:
            design[rows, i] = design[rows] @ slopes[i]
        unknown = gaps.mean(axis=0) / precision.diagonal()
    return design - design.mean(axis=0), slopes


def _weighted_sum(sample: Sample, terms: list[Term], slopes: Array) -> WeightedSum:
    """The sum of `terms` with these `slopes`, to as few digits as keep it nearly the same."""
    amounts = np.array([amounts_of(sample, term) for term in terms]).T
    scales, design = np.array([unit_scaled(column)[1] for column in amounts.T]), _filled(amounts)[0]
    sizes = slopes * scales / scales[0]
    for digits in range(2, 10):
        short = np.array([to_digits(slope, digits) for slope in slopes])
        error = design @ (short * scales / scales[0] - sizes)
        if error.var() <= _ROUNDING_LOSS * (design @ sizes).var():
            break
    parts, weights, scored = list[Reading | LabelScores](), list[float](), set[int]()
    for term, slope in zip(terms, short.tolist(), strict=True):
        column = sample.table.columns[term.column]
        if column.labels is None:
            low, centre, high = bounds(sample.ordered[term.column])
            parts.append(Reading(column.name, low, high, centre if term.kind == "spread" else None))
            weights.append(slope)
        elif term.column not in scored:
            scored.add(term.column)
            scores = {t.label: s for t, s in zip(terms, short, strict=True) if t[:2] == term[:2]}
            met = np.unique(sample.ordered[term.column]).astype(int).tolist()
            names, values = zip(
                *((column.labels.names[i], column.labels.values[i]) for i in met), strict=True
            )
            parts.append(
                LabelScores(
                    column.name,
                    Alphabet(names, values),
                    np.array([scores.get(i, 0.0) for i in met]),
                )
            )
            weights.append(1.0)
    return _with_filling(sample, tuple(parts), np.array(weights))


def _with_filling(
    sample: Sample, parts: tuple[Reading | LabelScores, ...], weights: Array
) -> WeightedSum:
    amounts = np.array([part.amounts(sample.table) for part in parts]).T
    scales = np.array([unit_scaled(column)[1] for column in amounts.T])
    fill = _filled(amounts)[1] * scales[:, None] / scales
    means = np.nanmean(amounts, axis=0)
    feature = WeightedSum("score", parts, weights, 0.0, means, fill, np.zeros(0))
    # An offset that is large beside the sum's spread would make every threshold long.
    centre, spread = means @ weights, unit_scaled(feature.totals(sample.table))[1]
    offset = -roundest(centre - spread, centre + spread) if abs(centre) > 5 * spread else 0.0
    return replace(feature, offset=offset)
