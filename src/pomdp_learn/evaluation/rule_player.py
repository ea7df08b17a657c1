"""A user's function of the history, as a player on a log's rows."""

import functools
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.running.oracles import Moment
from pomdp_learn.running.own_rules import OwnRule, Row, shown_value

_ROWS_KEPT = 100_000


class RulePlayer:
    """An episode's memory is the list of its moments.

    On the log's own histories a fault of the function is an error. Those that a model has pieced
    together may be impossible, so there it only gives no answer.
    """

    def __init__(self, rule: OwnRule, log: Dataset) -> None:
        self._rule, self._observed, self._log = rule, log.observed, log.steps
        self._actions = [shown_value(rule.actions, at) for at in range(len(rule.actions))]
        self._shown = functools.lru_cache(_ROWS_KEPT)(self._observation)

    def initial(self, rows: Array) -> Array:
        begun = ([Moment(None, self._shown(row), None)] for row in rows.tolist())
        return np.fromiter(begun, object, len(rows))

    def update(self, memory: Array, actions: Array, rewards: Array, rows: Array) -> Array:
        steps = memory, actions.tolist(), rewards.tolist(), rows.tolist()
        for moments, action, reward, row in zip(*steps, strict=True):
            moments.append(Moment(self._actions[action], self._shown(row), reward))
        return memory

    def probabilities(self, memory: Array, allowed: Array) -> Array:
        masks = allowed if allowed.size else [None] * len(memory)
        chosen = map(self._rule.attempt, memory, map(len, memory), masks)
        return self._certain(list(chosen), allowed)

    def along(self, steps: Array, allowed: Array) -> Array:
        ask = self._rule.choice if steps is self._log else self._rule.attempt
        chosen, moments, before = [], list[Moment](), (None, None)
        for at, (time, row, action, reward) in enumerate(
            steps[["time", "observation", "action", "reward"]].tolist()
        ):
            if not time:
                moments, before = [], (None, None)
            moments.append(Moment(before[0], self._shown(row), before[1]))
            chosen.append(ask(moments, len(moments), allowed[at] if allowed.size else None))
            before = self._actions[action], reward
        return self._certain(chosen, allowed)

    def _certain(self, chosen: list[int], allowed: Array) -> Array:
        found = 1.0 * (np.array(chosen)[:, None] == np.arange(len(self._actions)))
        return found * allowed if allowed.size else found

    def _observation(self, row: int) -> Any:
        if isinstance(table := self._observed, Alphabet):
            return shown_value(table, row)
        cells = (c.values(table.cells[row, at : at + 1])[0] for at, c in enumerate(table.columns))
        return Row.of(cells, self._positions)

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self._observed.names)}
