"""Histories to try a function on: logged ones, and ones pieced together from the log."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.experience import Log
from pomdp_learn.running.oracles import Moment
from pomdp_learn.running.own_rules import OwnRule, Row, shown_value

LONGEST = 1000
"""The most steps in a history, since a function may read all of it at every step."""

_LOGGED_STEPS, _PIECED_STEPS, _RUNS, _RUN_LENGTH = 30_000, 6000, 60, 30


class Episode(NamedTuple):
    """`cells` [moment, column + 1] holds each observation, and then the reward that came with it.

    `actions` [moment] led to each, and `answers` [moment] are the function's when all is allowed.
    """

    actions: list[int]
    cells: Array
    answers: list[int]


class Examiner:
    """Puts histories to a `rule`, in the values of a `log`. `asked` counts the questions."""

    def __init__(self, rule: OwnRule, log: Log) -> None:
        self.rule, self.log, self.table, self.asked = rule, log, log.table, 0
        self._positions = {name: at for at, name in enumerate(self.table.names)}
        self._actions = [*(shown_value(log.actions, at) for at in range(len(log.actions))), None]
        steps = log.steps
        self.rewards = np.where(steps["time"] > 0, np.roll(steps["reward"], 1), np.nan)
        self.led_by = np.where(steps["time"] > 0, np.roll(steps["action"], 1), UNKNOWN)

    def cells(self, steps: Array) -> Array:
        """[moment, column + 1]: what was known at some of the log's `steps`, by their numbers."""
        return np.c_[self.table.cells[self.log.steps["observation"][steps]], self.rewards[steps]]

    def observations(self, cells: Array) -> list[Any]:
        if self.log.columns is None:
            return [shown_value(self.log.observations, int(cell)) for cell in cells[:, 0].tolist()]
        values = [
            column.values(own) for column, own in zip(self.log.columns, cells.T, strict=False)
        ]
        return [Row.of(row, self._positions) for row in zip(*values, strict=True)]

    def moment(self, action: int, observation: Any, reward: float) -> Moment:
        return Moment(self._actions[action], observation, None if action == UNKNOWN else reward)

    def moments(self, actions: list[int], cells: Array) -> list[Moment]:
        return list(map(self.moment, actions, self.observations(cells), cells[:, -1].tolist()))

    def answer(self, moments: list[Moment], length: int = 0, mask: Array | None = None) -> int:
        """The action after the first `length` moments, or all. UNKNOWN if the function fails."""
        self.asked += 1
        return self.rule.attempt(moments, length or len(moments), mask)

    def answers(self, moments: list[Moment]) -> list[int]:
        return [self.answer(moments, length) for length in range(1, len(moments) + 1)]

    def logged(self, rng: np.random.Generator) -> list[Episode]:
        """Some of the log's episodes, with long ones cut up. A fault on these is an error."""
        steps, episodes, count = self.log.steps, [], 0
        starts = np.flatnonzero(steps["time"] % LONGEST == 0)
        for start, end in rng.permutation(np.c_[starts, np.r_[starts[1:], len(steps)]])[
            :_LOGGED_STEPS
        ]:
            actions, cells = (
                [UNKNOWN, *self.led_by[start + 1 : end].tolist()],
                self.cells(np.arange(start, end)),
            )
            cells[0, -1] = np.nan
            moments, masks = self.moments(actions, cells), self.log.masks
            # A piece from the middle of an episode begins as no real history does.
            ask = self.rule.attempt if steps["time"][start] else self.rule.choice
            first = [
                ask(moments, length, None if masks is None else masks[mask])
                for length, mask in enumerate(steps["mask"][start:end].tolist(), 1)
            ]
            episodes.append(Episode(actions, cells, self.answers(moments)))
            if masks is not None:
                first = self.answers(moments)
            if first != episodes[-1].answers:
                raise PomdpError(
                    "the rule gave two answers to one history. To be judged on a log, a function "
                    "must depend on its history alone; give a random rule as a dict of chances"
                )
            if (count := count + len(actions)) >= _LOGGED_STEPS:
                break
        return episodes

    def pieced(self, rng: np.random.Generator) -> Iterator[Episode]:
        """Episodes in which the function chooses, and the log supplies what follows.

        Each keeps to one logged episode for as long as that took the same actions. The last few
        repeat one step over and over, for functions that wait for a run.
        """
        steps, count = self.log.steps, 0
        longest = min(int(steps["time"].max()) + 1, LONGEST)
        after = {at: np.flatnonzero(self.led_by == at) for at in np.unique(self.led_by).tolist()}
        wanted = min(_PIECED_STEPS, 2 * len(steps))
        while count < wanted + _RUNS * min(_RUN_LENGTH, longest):
            repeats, action, step = count >= wanted, UNKNOWN, len(steps)
            episode, moments, rows = Episode([], np.zeros(0), []), list[Moment](), []
            while len(moments) < (min(_RUN_LENGTH, longest) if repeats else longest):
                if not (repeats and len(moments) > 1):
                    follows = step + 1 < len(steps) and self.led_by[step + 1] == action
                    if not follows and action not in after:
                        break
                    step = step + 1 if follows else after[action][rng.integers(len(after[action]))]
                    cells = self.cells(np.array([step]))
                    shown = self.observations(cells)[0], float(cells[0, -1])
                moments.append(self.moment(action, *shown))
                episode.actions.append(action)
                rows.append(cells)
                episode.answers.append(action := self.answer(moments))
                if action == UNKNOWN:
                    break
            count += len(moments)
            yield episode._replace(cells=np.concatenate(rows))
