"""Turns a problem's rules, written as plain functions, into a Model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import name_of
from pomdp_learn.models.model import Model

Probabilities = Mapping[Any, float]


def evenly(items: Sequence[Any]) -> dict[Any, float]:
    return dict.fromkeys(items, 1 / len(items))


def from_rules(
    *,
    states: Sequence[Any],
    actions: Sequence[str],
    observations: Sequence[str],
    start: Probabilities,
    move: Callable[[Any, str], Probabilities],
    see: Callable[[str, Any], Probabilities],
    pay: Callable[[Any, str, Any, str], float],
    ends: Callable[[Any, str, Any, str], bool] = lambda *_: False,
    see_first: Callable[[Any], Probabilities] | None = None,
) -> Model:
    """`pay` and `ends` take a state, an action, the next state and the observation."""

    def table(rows: list[Probabilities], columns: Sequence[Any]) -> sparse.csr_array:
        position = {column: index for index, column in enumerate(columns)}
        cells = [(i, position[key], p) for i, row in enumerate(rows) for key, p in row.items()]
        row, column, chance = zip(*cells, strict=True)
        return sparse.csr_array((chance, (row, column)), shape=(len(rows), len(columns)))

    def by_outcome(rule: Callable[..., Any]) -> Callable[..., Array]:
        return lambda *indices: np.array(
            [
                rule(states[state], actions[action], states[after], observations[seen])
                for action, state, after, seen in zip(*indices, strict=True)
            ]
        )

    first = table([see_first(state) for state in states], observations) if see_first else None
    return Model.build(
        states=[name_of(state) for state in states],
        actions=actions,
        observations=observations,
        transitions=table([move(s, a) for a in actions for s in states], states),
        emissions=table([see(a, s) for a in actions for s in states], observations),
        rewards=by_outcome(pay),
        ends=by_outcome(ends),
        start=table([start], states),
        first_observations=first,
    )
