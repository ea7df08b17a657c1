"""From steps and their rows to an encoder. docs/sensors.md describes the method."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.columns import ObservationTable
from pomdp_learn.inference.encoding.axes import Axis
from pomdp_learn.inference.encoding.directions import LEAST_SHARE, Directions, curves
from pomdp_learn.inference.encoding.discrete import Discrete, table_columns
from pomdp_learn.inference.encoding.layout import laid_out
from pomdp_learn.inference.encoding.motion import steered
from pomdp_learn.inference.encoding.sample import Sample, numbered, residuals, standardised
from pomdp_learn.inference.encoding.screening import Screen
from pomdp_learn.inference.encoding.significance import Cells
from pomdp_learn.inference.encoding.splitting import split
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.task import Task

_LEAST_STEPS = 8
_MOST_AXES = 6
_LOGGER_CUTS = 6
_LEAST_WEIGHT = 0.1


def learn_encoder(steps: Array, table: ObservationTable, task: Task, logged: int = 0) -> Encoder:
    """An encoder that keeps what helps to predict rewards, ends, or the columns that do.

    steps: whole stretches of experience, whose observations are rows of `table`.
    table: the rows. Those that no step shows play no part.
    task: unless it is offline, columns that the actions move are kept too, to explore by.
    logged: how many of the first steps another policy chose; all of them if the task is offline.
        The columns and thresholds that it acted on are kept, or it would seem to act at random.
    """
    if len(steps) < _LEAST_STEPS:
        return Encoder.blind(table.columns)
    sample, online = (
        Sample.of(steps, table, len(steps) if task.offline else logged),
        not task.offline,
    )
    discrete, shown = Discrete(sample), _shown(steps, table)
    columns = table_columns(sample, discrete, online)
    if columns is not None:
        return Encoder.of_distinct(shown, [table.names[column] for column in columns])
    screen = Screen.of(sample)
    axes = _predictive(sample, screen)
    if online:
        axes += _explorable(sample, screen, discrete, axes)
    if sample.logged.any():
        axes += _acted_on(sample, screen, axes)
    return Encoder.of(laid_out(sample, axes, online), shown)


def _shown(steps: Array, table: ObservationTable) -> ObservationTable:
    shown = np.zeros(len(table) + 1, bool)
    shown[steps["observation"]] = shown[steps["next_observation"]] = True
    return table if shown[:UNKNOWN].all() else table.take(shown[:UNKNOWN])


def _predictive(sample: Sample, screen: Screen) -> list[Axis]:
    """Weighted sums that predict what happens next, then whatever they miss."""
    found = Directions.of(sample, screen, sample.targets)
    for _ in range(3):
        count, found = found.weights.shape[1], found.closed(screen, sample.targets)
        if found.weights.shape[1] <= count:
            break
    axes = found.axes()
    _weigh(sample, axes)
    ahead = sample.following(found.scores)
    targets = standardised(np.c_[sample.outcomes, sample.returns, ahead])
    given = np.c_[sample.by_action(curves(found.scores)), found.design]
    errors = residuals(targets, given)
    explained = 1 - errors.var(axis=0)
    least = LEAST_SHARE * np.maximum(
        explained, explained[: sample.outcomes.shape[1]].max(initial=0)
    )
    return axes + _missed(sample, screen, axes, errors / np.sqrt(np.maximum(least, 1e-4)))


def _missed(sample: Sample, screen: Screen, axes: list[Axis], errors: Array) -> list[Axis]:
    """Columns that act through a gap, a narrow band, or another column.

    `errors` [step, target] are what `axes` leave, scaled so that a gain of 1 is worth having.
    """
    if not errors.size:
        return []
    taken, found = {axis.key for axis in axes}, list[Axis]()
    spare = {column: Axis.of_column(sample, column) for column in sample.varying}
    levels = {column: axis.levels(8) for column, axis in spare.items()}
    cells = numbered(sample.actions, *(axis.levels(3) for axis in axes[:2]))
    paired = screen.pairs(np.c_[sample.by_action(errors[:, :2]), errors])
    for *pair, gain in paired:
        if gain > 1 / sample.taken.shape[1]:
            for column in pair:
                if spare[column].key not in taken and len(axes + found) < _MOST_AXES:
                    taken.add(spare[column].key)
                    found.append(spare[column])
                    cells = numbered(cells, spare[column].levels(4))
    contexts = [sample.actions, cells] if axes + found else [cells]
    for context in contexts:
        while len(axes + found) < _MOST_AXES:
            known = Cells.of(context, errors)
            others = [column for column in spare if spare[column].key not in taken]
            gains = [known.gain(levels[column], len(spare), 1.0) for column in others]
            if not any(gains):
                break
            best = others[int(np.argmax(gains))]
            axis, gaps = spare[best], np.isnan(spare[best].values).astype(np.int64)
            if axis.ordered and known.gain(gaps, len(spare)) > 0.8 * max(gains):
                axis.weight, levels[best] = 0.0, gaps
            taken.add(axis.key)
            found.append(axis)
            errors = Cells.of(finer := numbered(context, levels[best]), errors).errors
            context = context if context is sample.actions else finer
    return found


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
    for axis, gain in zip(axes, gains, strict=True):
        axis.weight = max(float(gain / (max(gains) + 1e-12)), _LEAST_WEIGHT)


def _explorable(sample: Sample, screen: Screen, discrete: Discrete, axes: list[Axis]) -> list[Axis]:
    """Columns that the actions move, and that `axes` do not already tell."""
    columns = steered(sample, screen)
    if columns or not axes:
        columns += [column for column in discrete.controlled() if column not in columns]
    found = list[Axis]()
    for column in columns:
        axis = Axis.of_column(sample, column, _LEAST_WEIGHT if axes else 1.0)
        known = np.hstack([np.ones((len(sample), 1)), *(other.amounts() for other in axes + found)])
        if len(axes + found) < _MOST_AXES and residuals(axis.amounts(), known).var() > 0.2:
            found += [axis] * all(axis.key != other.key for other in axes)
    return found


def _acted_on(sample: Sample, screen: Screen, axes: list[Axis]) -> list[Axis]:
    """Cut `axes` where the logger's action changes, and return any others that it acted on."""
    choices = standardised(sample.choices)
    if not choices.size:
        return []
    rule, logged = Directions.of(sample, screen, choices, 1), sample.logged.astype(np.int64)
    known, spare = Cells.of(logged, choices), rule.axes()
    linear = screen.columns(rule.chosen)
    linear += [
        column for pair in screen.pairs(residuals(choices, rule.design)) for column in pair[:2]
    ]
    for column in sample.varying:
        axis = Axis.of_column(sample, column)
        if column in linear or known.gain(axis.levels(8), len(sample.varying)):
            spare.append(axis)
    spare = list({a.key: a for a in spare if all(a.key != b.key for b in axes)}.values())
    found = split(axes, spare, sample.choices, logged, _LOGGER_CUTS, len(sample.varying))
    for axis in found:
        axis.weight = float(not axis.ordered)
    return found
