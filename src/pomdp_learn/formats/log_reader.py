"""Turns a table with one row a step into experience. docs/logs.md gives the rules."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, check_choice
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet, name_of
from pomdp_learn.data.experience import STEP, Log, joined
from pomdp_learn.formats import cells
from pomdp_learn.formats.expected import Expected
from pomdp_learn.formats.identifiers import without_identifiers
from pomdp_learn.formats.masks import read_masks
from pomdp_learn.formats.minari_logs import is_minari, read_minari
from pomdp_learn.formats.numerals import is_gap
from pomdp_learn.formats.observation_columns import read_observations
from pomdp_learn.formats.roles import Wanted, given_columns
from pomdp_learn.formats.table import FEW, RECURRING, CodedColumn, Columns, Table
from pomdp_learn.formats.table_sources import read_table
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task


def read_log(
    source: Any,
    *,
    columns: Columns | None = None,
    continuing: bool = False,
    label_case: str | None = None,
    one_step: bool = False,
    like: Policy | Task | None = None,
) -> Log:
    """The steps in a table, episode after episode.

    Args:
        source: A CSV, JSON, Parquet or Excel file, or a list of them; a folder of Parquet files;
            a Minari data set; a data frame, a dict of columns or a list of rows; or a `Log`.
        columns: For a role, such as "action" or "cost", the header of its column. The roles
            "observation", "number", "label" and "allowed" take lists, and patterns such as "x*".
        continuing: The log is of streams that never end.
        label_case: Whether to "keep" apart or "merge" labels that differ only in letter case or
            the like. By default they are refused.
        one_step: Each row is an episode of its own.
        like: A policy that the log is read for. It says which columns hold numbers and which
            labels, and its own log gives the defaults for `columns`, `label_case` and `one_step`.
    """
    options = Options.of(like, columns, continuing, label_case, one_step)
    if isinstance(source, Log):
        if options.one_step:
            source = replace(source.as_single_steps(), reading=source.reading | {"one_step": True})
        return options.expected.met_by(source)
    if is_minari(source):
        as_found = replace(options, expected=Expected(), wanted=Wanted({}), one_step=False)
        log = read_minari(source, lambda table: read_rows(table, as_found).closed())
        return read_log(log, continuing=continuing, one_step=one_step, like=like)
    rows = read_rows(source, options)
    if not (count := int(rows.waiting.sum())):
        return rows.log
    note = f"last rows with no action, which are read only as what followed: {count:,}"
    return replace(rows.closed(), notes=(*rows.log.notes, note))


@dataclass(frozen=True)
class Options:
    """How to read a table. While `advising`, a reward may be missing, and is then NaN."""

    expected: Expected
    wanted: Wanted
    continuing: bool
    label_case: str | None
    one_step: bool
    advising: bool = False

    @classmethod
    def of(
        cls,
        like: Policy | Task | None,
        columns: Columns | None = None,
        continuing: bool = False,
        label_case: str | None = None,
        one_step: bool = False,
    ) -> "Options":
        """From the arguments of `read_log`."""
        expected = Expected.of(like)
        label_case = label_case or expected.reading.get("label_case")
        if label_case is not None:
            check_choice("label_case", label_case, ("keep", "merge"))
        if one_step and continuing:
            raise PomdpError("a log of one-step episodes cannot also be continuing")
        one_step = one_step or (expected.reading.get("one_step", False) and not continuing)
        wanted = replace(expected.wanted(given_columns(columns)), unread=True)
        return cls(expected, wanted, continuing, label_case, one_step)

    @classmethod
    def for_advice(
        cls, policy: Policy, columns: Columns | None, label_case: str | None, one_step: bool
    ) -> "Options":
        """Only the columns that the policy needs are read, and the table need have no history."""
        usual = cls.of(policy, columns, False, label_case, one_step)
        wanted = usual.expected.wanted(usual.wanted.given, only_needed=True)
        return replace(usual, wanted=replace(wanted, optional=("action", "reward")), advising=True)


@dataclass(frozen=True, eq=False)
class Rows:
    """A `log` with a step for every row of a table, even those that are `waiting` [step].

    Such a row ends its episode, with an observation but no action; its step has the first action
    and no reward. `episodes` and `payoffs` are the table's columns of ids and of rewards or costs.
    """

    log: Log
    waiting: Array
    episodes: CodedColumn | None
    payoffs: CodedColumn | None

    @property
    def source_rows(self) -> Array:
        """[step]: its row in the table."""
        rows = self.log.source_rows
        return np.arange(len(self.waiting)) if rows is None else rows

    def closed(self) -> Log:
        """The log in which a waiting row is only what followed the step before it."""
        if not self.waiting.any():
            return self.log
        steps = joined(self.log.steps)
        last = np.flatnonzero(self.waiting & (steps["time"] > 0))
        for flag in ("terminated", "truncated"):
            steps[flag][last - 1] = steps[flag][last]
        return replace(
            self.log,
            steps=steps[~self.waiting],
            source_rows=self.source_rows[~self.waiting],
            skipped_rows=int(self.waiting.sum()),
        )


def read_rows(source: Any, options: Options) -> Rows:
    table, label_case = read_table(source, options.wanted), options.label_case
    rows, costs = sum(table.files), "cost" in table.columns
    payoffs = table.columns.get("cost" if costs else "reward", [None])[0]
    waiting = _waiting(table, payoffs, options)
    acted = np.flatnonzero(~waiting)
    amounts = _amounts(payoffs, acted, rows, options.advising)
    if options.one_step:
        order, ends, terminated = None, np.ones(rows, bool), ~waiting
    else:
        order, ends, terminated = _episodes(table, waiting, options.continuing, label_case)
    moved = slice(None) if order is None else order
    for row in np.arange(rows)[moved][waiting[moved] & ~ends][:1]:
        raise _misplaced(table, row, options.expected)
    actions, taken, masks, mask = _actions(table, acted, options)
    probabilities = _probabilities(table, acted)
    del acted
    heading, episodes = table.observed[0][0].name, table.columns.get("episode", [None])[0]
    stray_end = _stray_end(table, terminated, order) if options.continuing else None
    groups, unread = _groups(table, options)
    table.release()  # before the rows and the steps, which are larger, are made
    is_named = "observation" in options.wanted.given
    observed, seen = read_observations(
        table,
        options.expected,
        label_case,
        is_named,
        options.advising,
    )
    table.release()
    if payoffs is not None and not (options.advising or isinstance(observed, Alphabet)):
        for row in np.flatnonzero(waiting)[np.isnan(observed.cells[seen[waiting]]).all(axis=1)][:1]:
            raise payoffs.error(row, "this row has no observation, no action and no reward")

    steps = np.zeros(rows, STEP)
    steps["reward"] = 0 - amounts[moved] if costs else amounts[moved]  # with no negative zeros
    steps["probability"], steps["mask"] = probabilities[moved], mask[moved]
    steps["observation"], steps["action"] = seen[moved], np.maximum(taken[moved], 0)
    steps["next_observation"] = np.where(ends, UNKNOWN, np.roll(seen[moved], -1))
    steps["terminated"], steps["truncated"] = terminated, ends & ~terminated
    index = np.arange(rows, dtype=np.int32)
    steps["time"] = index - np.maximum.accumulate(index * np.roll(ends, 1))
    reading = {"columns": table.headers, "label_case": label_case, "one_step": options.one_step}
    notes = (*table.notes, *_absences(table, options))
    log = Log(steps, actions, observed, notes, costs, order, masks, heading, reading)
    log = replace(log, groups=groups, unread=unread)
    if options.expected.actions is None:  # or a policy or a task has settled the columns
        log = without_identifiers(log, options.wanted.given)
    log = options.expected.met_by(log)
    if stray_end:  # only now, as a log of another problem is better told by what it lacks
        raise stray_end
    return Rows(log, waiting[moved], episodes, payoffs)


def _groups(table: Table, options: Options) -> tuple[Array | None, dict[str, Array]]:
    """A log's `groups`, and its `unread` columns. Episodes may share a step, as shops do a day."""
    if "group" in table.columns and not options.advising:
        return cells.episode_keys(table.columns["group"][0], options.label_case), {}
    roles = ("step", "episode")[: 1 + options.one_step]
    columns = [*table.unread.values(), *(table.columns[r][0] for r in roles if r in table.columns)]
    return None, {column.name: column.numbered() for column in columns if not options.advising}


def _stray_end(table: Table, terminated: Array, order: Array | None) -> PomdpError | None:
    """The error for a continuing log in which any step has `terminated` [step]."""
    if not terminated.any():
        return None
    row = terminated.argmax() if order is None else order[terminated].min()
    cause = "an episode ends here, but a continuing log has no ends"
    return table.columns["terminated"][0].error(int(row), cause)


def _waiting(table: Table, payoffs: CodedColumn | None, options: Options) -> Array:
    """[row]: whether it has no action yet. `NA` is an action, unless the reward is missing too."""
    if "action" not in table.columns:
        return np.ones(sum(table.files), bool)
    column, known = table.columns["action"][0].listed(), options.expected.actions

    def is_absent(cell: Any) -> bool:
        return is_gap(cell) and not (known and cell and known.find(cell.strip()) != UNKNOWN)

    waiting = np.array(list(map(is_absent, column.values)))[column.codes]
    if waiting.any() and not options.advising and payoffs is not None:
        waiting[waiting] = cells.gaps(payoffs.at(np.flatnonzero(waiting)))
        if waiting.all():
            raise column.error(0, "no row of the log has an action")
    return waiting


def _misplaced(table: Table, row: int, expected: Expected) -> PomdpError:
    cause = "only an episode's last row can be without an action"
    if "episode" not in table.columns:
        (name,) = expected.reading.get("columns", {}).get("episode", ["episode"])
        cause += f", and the table has no column {name!r} to tell its episodes apart"
    if "action" in table.columns:
        return table.columns["action"][0].error(row, cause)
    (name,) = expected.reading.get("columns", {}).get("action", ["action"])
    return PomdpError(f"{table.source}: there is no action column {name!r}, but {cause}")


def _amounts(column: CodedColumn | None, acted: Array, rows: int, advising: bool) -> Array:
    """[row]: each reward or cost. It is 0 where there was no action, and NaN if it is not known."""
    amounts = np.zeros(rows)
    amounts[acted] = np.nan
    if column is not None and advising and len(acted):
        acted = acted[~cells.gaps(column.at(acted))]
    if column is not None and len(acted):
        amounts[acted] = cells.numbers(column.at(acted))
    return amounts


def _actions(
    table: Table, acted: Array, options: Options
) -> tuple[Alphabet, Array, Array | None, Array]:
    """The actions, and each row's or UNKNOWN; and the masks, and each row's."""
    rows, known, label_case = sum(table.files), options.expected.actions, options.label_case
    actions: list[Any] = []
    taken, masks, mask = np.full(rows, UNKNOWN, np.int32), None, np.zeros(rows, np.int32)
    if len(acted):
        column = table.columns["action"][0].at(acted)
        if known is None:
            _check_discrete(column.listed())
        actions, taken[acted] = cells.labels(column, label_case, limits.ACTIONS)
    if "allowed" in table.columns:
        logged, columns = len(actions), table.columns["allowed"]
        actions, masks, mask = read_masks(
            columns, actions, taken, known, label_case, options.advising
        )
        if len(actions) > logged and known is None:
            untried = ", ".join(map(name_of, actions[logged : logged + 20]))
            table.notes.append(f"actions that were allowed, but never taken: {untried}")
    alphabet = Alphabet.of(actions, open_ended=True) if actions or known is None else known
    return alphabet, taken, masks, mask


def _check_discrete(column: CodedColumn) -> None:
    """Refuse actions that are amounts: many numbers with fractions, which hardly recur."""
    count = len(column.values)
    if count <= FEW or len(column) >= RECURRING * count:
        return
    numbers = np.array(list(map(cells.rough_number, column.values[: limits.ACTIONS])))
    if np.isfinite(numbers).all() and (numbers % 1).any():
        raise column.error(
            0,
            f"these actions are continuous, with {count:,} different numbers in {len(column):,} "
            "rows, and only a finite list of actions can be learned: round them to a few levels",
        )


def _absences(table: Table, options: Options) -> list[str]:
    """Notes on what the policy's own log had, and would be missed without a word."""
    had = options.expected.reading.get("columns", {})
    effects = {"allowed": "every action is taken to be allowed"}
    if not options.one_step and "action" in table.headers:
        effects["step"] = "the rows are taken in the order that they come"
        if not {"terminated", "truncated"} & table.headers.keys():
            effects["episode"] = "each file is taken as one episode"
    return [
        f"the policy's own log had the column {had[role][0]!r}; without it, {effect}"
        for role, effect in effects.items()
        if role in had and role not in table.headers
    ]


def _episodes(
    table: Table, waiting: Array, continuing: bool, label_case: str | None
) -> tuple[Any, Array, Array]:
    """The order of the rows; and, in that order, where an episode ends, and where it terminates."""
    terminated, truncated = (
        cells.flags(table.columns[role][0])
        if role in table.columns
        else np.zeros(sum(table.files), bool)
        for role in ("terminated", "truncated")
    )
    order, last = _arranged(table, terminated | truncated, label_case)
    if order is not None:
        terminated, truncated, waiting = terminated[order], truncated[order], waiting[order]
    if not continuing and "terminated" not in table.columns:
        terminated = last & ~truncated & ~waiting
    return order, last | terminated | truncated, terminated


def _probabilities(table: Table, acted: Array) -> Array:
    """[row]: that of its action, or NaN."""
    probabilities = np.full(sum(table.files), np.nan)
    if "probability" not in table.columns or not len(acted):
        return probabilities
    (column,) = table.columns["probability"]
    if not column.at(acted).is_empty():
        probabilities[acted] = cells.numbers(column.at(acted))
    for row in np.flatnonzero((probabilities <= 0) | (probabilities > 1 + 1e-9))[:1]:
        cause = "the probability of an action that was taken is above 0 and at most 1"
        raise column.error(row, f"{cause}, not {probabilities[row]:g}")
    return probabilities


def _arranged(table: Table, ends: Array, label_case: str | None) -> tuple[Array | None, Array]:
    """The rows in order, or None if they are so already, and which then is its group's last."""
    file = np.repeat(np.arange(len(table.files), dtype=np.int32), table.files)
    episode, step, counted = file, np.arange(len(ends), dtype=np.int32), False
    if "episode" in table.columns:
        episode = cells.episode_keys(table.columns["episode"][0], label_case)
    if "step" in table.columns:
        step, are_times = cells.order_keys(table.columns["step"][0])
        counted = not are_times
    order, within, strides = _sorted(episode, step)
    repeats = counted & within & (strides == 0)
    crossings = within & (np.diff(file if order is None else file[order]) != 0)
    if "episode" not in table.columns and repeats.any():  # the count starts again after each end
        order, within, strides = _sorted(np.cumsum(ends) - ends + file, step)
    elif (repeats & crossings).any():
        table.notes.append("the files repeat each other's steps, so each has its own episode ids")
        ranks = np.unique(episode, return_inverse=True)[1]
        order, within, strides = _sorted(ranks + np.int64(len(ends)) * file, step)
    elif crossings.any():
        table.notes.append("an episode id that is in several files was taken as one episode")
    if counted:
        (column,) = table.columns["step"]
        rows = range(len(ends)) if order is None else order
        for at in np.flatnonzero(within & (strides == 0))[:1]:
            other = column.place(rows[at]).removeprefix(f"{table.source}, ")
            raise column.error(
                rows[at + 1],
                f"this step is also on {other}, in the same episode; is a row repeated, or the "
                "episode column missing? If each row is a decision of its own, give --one-step",
            )
        gaps = np.flatnonzero(within & (strides != 1))
        if 0 < len(gaps) < 0.2 * within.sum():
            where = f"{len(gaps)} places, first at {column.place(rows[gaps[0] + 1])}"
            table.notes.append(f"the steps skip in {where}; rows are taken as consecutive")
    return order, np.r_[~within, True]


def _sorted(episode: Array, step: Array) -> tuple[Array | None, Array, Array]:
    """The order and, for each two neighbours in it, if they share an episode, and their stride."""
    order, within = None, episode[1:] == episode[:-1]
    if (episode[1:] < episode[:-1]).any() or (within & (step[1:] < step[:-1])).any():
        order = np.lexsort((step, episode))
        within, step = np.diff(episode[order]) == 0, step[order]
    return order, within, np.diff(step)
