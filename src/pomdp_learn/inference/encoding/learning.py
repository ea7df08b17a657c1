"""From steps and their rows to an encoder. docs/sensors.md describes the method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.columns import ObservationTable
from pomdp_learn.inference.encoding.axes import Axis, amounts_of_all
from pomdp_learn.inference.encoding.directions import Directions, unexplained
from pomdp_learn.inference.encoding.discrete import Discrete, table_columns
from pomdp_learn.inference.encoding.layout import laid_out
from pomdp_learn.inference.encoding.motion import is_lawful, is_smooth, needs_memory, steered
from pomdp_learn.inference.encoding.sample import Sample, curves, numbered, residuals, standardised
from pomdp_learn.inference.encoding.screening import Screen
from pomdp_learn.inference.encoding.significance import Cells, critical_score, z_scores
from pomdp_learn.inference.encoding.splitting import split
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Feature, WeightedSum
from pomdp_learn.policies.task import Task

_LEAST_STEPS = 8
_MOST_AXES = 6
_GRID = 3  # up to this many steered columns take the place of their sums
_BEHAVIOUR_CUTS = 6
_IDLE_WEIGHT = 0.1  # of a steered column that predicts no target


def learn_encoder(
    steps: Array,
    table: ObservationTable,
    task: Task,
    logged: int = 0,
    earlier: Encoder | None = None,
) -> Encoder:
    """An encoder that keeps what helps to predict rewards, ends, or the columns that do.

    steps: whole stretches of experience, whose observations are rows of `table`.
    table: the rows. Those that no step shows play no part.
    task: unless it is offline, columns that the actions move are kept too, to explore by.
    logged: how many of the first steps another policy chose; all of them if the task is offline.
        The columns and thresholds that it acted on are kept, or it would seem to act at random.
    earlier: the encoder of the policy that has been acting, if any.
    """
    if len(steps) < _LEAST_STEPS:
        return Encoder.blind(table.columns)
    online = not task.offline
    sample = Sample.of(steps, table, logged if online else len(steps), online)
    discrete, shown = Discrete(sample), _shown(steps, table)
    columns = table_columns(sample, discrete, online)
    if columns is not None:
        return Encoder.of_distinct(shown, [table.names[column] for column in columns])
    screen = Screen.of(sample)
    axes = _predictive(sample, screen, discrete)
    if online:
        axes = _with_explorable(sample, screen, discrete, axes)
        axes += _still_telling(sample, axes, earlier.features if earlier else ())
    if sample.logged.any():
        axes += _acted_on(sample, screen, axes)
    return Encoder.of(laid_out(sample, axes, task), shown)


def _shown(steps: Array, table: ObservationTable) -> ObservationTable:
    shown = np.zeros(len(table) + 1, bool)
    shown[steps["observation"]] = shown[steps["next_observation"]] = True
    return table if shown[:UNKNOWN].all() else table.take(shown[:UNKNOWN])


def _predictive(sample: Sample, screen: Screen, discrete: Discrete) -> list[Axis]:
    """Weighted sums that predict what happens next, then whatever they miss."""
    found = Directions.of(sample, screen, sample.targets)
    for _ in range(3):
        count, found = found.weights.shape[1], found.closed(screen, sample.targets)
        if found.weights.shape[1] <= count:
            break
    axes = found.axes()
    amounts = amounts_of_all(sample, axes)
    outcomes = standardised(np.c_[sample.outcomes, sample.returns])
    errors = unexplained(sample, outcomes, amounts, amounts[:, is_smooth(sample, amounts)])
    axes += _missed(sample, screen, discrete, axes, errors)
    _weigh(sample, [axis for axis in axes if axis.weight])
    return axes


def _missed(
    sample: Sample, screen: Screen, discrete: Discrete, axes: list[Axis], errors: Array
) -> list[Axis]:
    """Columns that act through another column, a gap, or a narrow band.

    `errors` [step, target] are what `axes` leave, scaled so that a gain of 1 is worth having.
    """
    if not errors.size:
        return []
    spare = {column: Axis.of_column(sample, column) for column in sample.varying}
    spare = {column: axis for column, axis in spare.items() if not axis.is_among(axes)}
    levels = {column: axis.levels(8) for column, axis in spare.items()}
    room, given = _MOST_AXES - len(axes), amounts_of_all(sample, axes)
    pairs = screen.pairs(np.c_[sample.by_action(errors[:, :2]), errors])
    found = [column for *pair, gain in pairs if gain > 1 for column in pair if column in spare]
    found = list(dict.fromkeys(found))[:room]
    groups = [axis.levels(0) for axis in axes if not axis.ordered]
    thirds = [axis.levels(3) for axis in axes[:2] if axis.ordered]
    for context in [groups, groups + thirds][: 1 + bool(thirds)]:
        while len(found) < room:
            cells = numbered(sample.actions, *context, *(levels[column] for column in found))
            known = Cells.of(cells, errors)
            others = [column for column in spare if column not in found]
            gains = [known.gain(levels[column], len(spare), 1.0) for column in others]
            if not any(gains):
                labels = [column for column in others if column in discrete.columns]
                found += discrete.jointly_telling(known, labels, 1.0) if context is groups else []
                break
            # Bins blur a straight line, and so cannot tell a cause from a column much like it.
            best = max(
                (max(gain, _straight_gain(spare[column], given, known.errors)), column)
                for gain, column in zip(gains, others, strict=True)
                if gain
            )[1]
            gaps = np.isnan(spare[best].values).astype(np.int64)
            if spare[best].ordered and known.gain(gaps, len(spare)) > 0.8 * max(gains):
                spare[best].weight, levels[best] = 0.0, gaps
            found.append(best)
    return [spare[column] for column in found[:room]]


def _straight_gain(axis: Axis, given: Array, errors: Array) -> float:
    own = standardised(residuals(axis.amounts(), given))
    return float(((own.T @ errors / len(errors)) ** 2).max(initial=0))


def _weigh(sample: Sample, axes: list[Axis]) -> None:
    """Weigh each of `axes` by how much it alone explains of what happens next."""
    if len(axes) < 2:
        return
    bases, targets = [curves(axis.amounts()) for axis in axes], sample.targets
    left = residuals(targets, np.hstack(bases)).var(axis=0)
    gains = [
        (residuals(targets, np.hstack(bases[:i] + bases[i + 1 :])).var(axis=0) - left).max()
        for i in range(len(axes))
    ]
    least = 2 / len(axes) ** 2  # the more axes share the cells, the less each can be promised
    for axis, gain in zip(axes, gains, strict=True):
        axis.weight = max(float(gain / (max(gains) + 1e-12)), least)


def _with_explorable(
    sample: Sample, screen: Screen, discrete: Discrete, axes: list[Axis]
) -> list[Axis]:
    """`axes`, and the columns that the actions move, where those tell something more."""
    columns = steered(sample, screen)
    if columns and axes:
        amounts = np.hstack([Axis.of_column(sample, c).amounts()[:, :1] for c in columns])
        columns = np.array(columns)[is_lawful(sample, amounts)].tolist()
    if columns or not axes:
        columns += [column for column in discrete.controlled() if column not in columns]
    moved = [Axis.of_column(sample, column) for column in columns]
    names, has_aim = {axis.key for axis in moved}, bool(axes)
    # A sum of a few such columns would only cut their grid askew.
    found = [
        a for a in axes if a.key in names or len(moved) > _GRID or set(a.feature.reads) - names
    ]
    for axis in moved:
        known = amounts_of_all(sample, found)
        is_read = any(axis.key in other.feature.reads for other in axes)
        is_new = not axis.is_among(found) and residuals(axis.amounts(), known).var() > 0.2
        if is_new and len(found) < _MOST_AXES:
            axis.weight = _IDLE_WEIGHT if has_aim and not is_read else 1.0
            found.append(axis)
    if has_aim and moved and needs_memory(sample, amounts_of_all(sample, found))[:1].any():
        return axes  # memory is learned for each symbol, so they had better be few
    return found


def _still_telling(sample: Sample, axes: list[Axis], earlier: Sequence[Feature]) -> list[Axis]:
    """The `earlier` features that `axes` lack, if they are still significant, however slightly.

    A policy that acts well on a reading leaves it little to explain, and would then lose it.
    """
    kept: list[Axis] = []
    for feature in earlier:
        if isinstance(feature, WeightedSum):
            axis = Axis(replace(feature, cuts=np.zeros(0)), feature.totals(sample.table))
        else:
            axis = Axis.of_column(sample, sample.table.names.index(feature.column))
        if not axis.ordered or len(axes) + len(kept) >= _MOST_AXES:
            continue
        basis = curves(amounts_of_all(sample, axes + kept))
        own, errors = residuals(axis.amounts(), basis), residuals(sample.targets, basis)
        bar = critical_score(errors.shape[1])
        if own.var() > 1 / 2 and z_scores(standardised(own), errors).max(initial=0) > bar:
            kept.append(replace(axis, weight=1 / 2))
    return kept


def _acted_on(sample: Sample, screen: Screen, axes: list[Axis]) -> list[Axis]:
    """Cut `axes` where the logged action changes, and return any others that it depends on."""
    choices = standardised(sample.choices)
    if not choices.size:
        return []
    rule, logged = Directions.of(sample, screen, choices, 1), sample.logged.astype(np.int64)
    known, spare = Cells.of(logged, choices), rule.axes()
    pairs = screen.pairs(residuals(choices, rule.design))
    linear = screen.columns(rule.chosen) + [column for pair in pairs for column in pair[:2]]
    for column in sample.varying:
        axis = Axis.of_column(sample, column)
        if column in linear or known.gain(axis.levels(8), len(sample.varying)):
            spare.append(axis)
    spare = list({a.key: a for a in spare if not a.is_among(axes)}.values())
    found = split(axes, spare, sample.choices, logged, _BEHAVIOUR_CUTS, len(sample.varying))
    for axis in found:
        axis.weight = float(not axis.ordered)
    return found
