"""Writes .pomdp files that pomdp-solve and SARSOP accept."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from pomdp_learn.core.archive import PathLike, write_text
from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.core.discounts import chosen_discount
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import Alphabet, unused_name
from pomdp_learn.models.model import Model, Outcomes

_RESERVED = re.compile(
    "discount|values|states|actions|observations|T|O|R|uniform|identity|reward|cost|start"
    "|include|exclude|reset"
)


def write_pomdp(model: Model, path: PathLike, discount: float | None = None) -> None:
    """Write a model as a .pomdp file.

    model: its episode ends become an absorbing state that pays nothing. The format has no first
        observation, so a model with one gains a step that reveals it.
    path: the file to write, or to replace.
    discount: in place of the model's. Solvers need one, so where there is neither, the file gets
        0.95 and a comment that says so.
    """
    head = [f"discount: {_number(float(chosen_discount(discount, model.discount)))}"]
    if discount is None and model.discount is None:
        head.insert(0, "# The model has no discount of its own, and solvers need one.")
    write_text(path, "".join(f"{line}\n" for line in chain(head, _lines(with_end_state(model)))))


def with_end_state(model: Model) -> Model:
    """The same model, in which every episode ends by entering an absorbing state."""
    state, _, step = model.steps()
    redirected = step.ends & ~model.absorbing_states()[step.next_state]
    if not redirected.any():
        return model
    end, actions, old = len(model.states), len(model.actions), model.outcomes
    redirected = np.r_[redirected, np.zeros(len(old.ends) - len(state), bool)]
    columns = (
        np.where(redirected, end, old.next_state),
        np.where(redirected, 0, old.observation),
        *old[3:],
    )
    added = zip(columns, (end, 0, 1.0, 0.0, True), strict=True)
    offsets = np.r_[
        old.offsets[:-1], len(state) + np.arange(1, actions + 1), old.offsets[-1] + actions
    ]
    outcomes = Outcomes(
        offsets, *(np.insert(column, len(state), [new] * actions) for column, new in added)
    )
    states = Alphabet.numbered([*model.states.names, unused_name("end", model.states.names)])
    return replace(model, states=states, outcomes=outcomes)


def _lines(model: Model) -> Iterator[str]:
    state, action, step = model.steps()
    names, start = list(model.states.names), model.start
    groups: list[tuple[Any, ...]] = [(action, state, *step[1:5])]
    each_action = np.arange(len(model.actions))[:, None]
    if not model.blind_start:
        yield "# An added first step shows the first observation, so values are discounted again."
        _, first, seen, chance, *_ = (part[len(state) :] for part in model.outcomes)
        # Each start state gets a twin, as its first observation may differ from its later ones.
        starts, twin = np.unique(first, return_inverse=True)
        for copy, original in enumerate(starts):
            rows = state == original
            groups.append(
                (action[rows], len(names) + copy, *(part[rows] for part in groups[0][2:]))
            )
        groups.append((each_action, len(names) + len(starts), len(names) + twin, seen, chance, 0.0))
        names += [f"{names[original]}-at-first" for original in starts] + ["begin"]
        start = np.r_[np.zeros(len(names) - 1), 1]

    sets = [_safe_names(part) for part in (model.actions.names, names, model.emitted_names)]
    yield "values: reward"
    for kind, listed in zip(("actions", "states", "observations"), sets, strict=True):
        yield f"{kind}: {len(listed) if listed[0] == '0' else ' '.join(listed)}"
    yield "start: " + " ".join(map(_number, start))
    flat = [[part.ravel() for part in np.broadcast_arrays(*group)] for group in groups]
    yield from _tables([np.concatenate(parts) for parts in zip(*flat, strict=True)], *sets)


def _tables(
    columns: list[Array], actions: list[str], states: list[str], observations: list[str]
) -> Iterator[str]:
    """Factor the joint outcomes into T, O and R."""
    order = np.lexsort(columns[3::-1])
    action, state, target, seen, chance, reward = (part[order] for part in columns)
    first = run_starts(action, state, target, seen)
    merged = np.add.reduceat(chance, first)
    varies = np.minimum.reduceat(reward, first) != np.maximum.reduceat(reward, first)
    reward = np.where(varies, np.add.reduceat(chance * reward, first) / merged, reward[first])
    action, state, target, seen, chance = (
        action[first],
        state[first],
        target[first],
        seen[first],
        merged,
    )

    first = run_starts(action, state, target)
    lengths, moved = np.diff(np.r_[first, len(action)]), np.add.reduceat(chance, first)
    for at, total in zip(first, moved, strict=True):
        cell = f"{actions[action[at]]} : {states[state[at]]} : {states[target[at]]}"
        yield f"T: {cell} {_number(min(total, 1))}"

    arrival = action * len(states) + target
    shape = len(actions) * len(states), len(observations)
    emitted = sparse.csr_array((chance, (arrival, seen)), shape=shape)
    totals = emitted.sum(axis=1)
    implied = emitted[arrival, seen] / totals[arrival] * np.repeat(moved, lengths)
    if not np.allclose(implied, chance, rtol=1e-6, atol=1e-12):
        raise PomdpError(
            "the .pomdp format cannot hold this model: its episode ends depend on the state "
            "left and the observation together"
        )
    for row, total in enumerate(totals):
        head = f"O: {actions[row // len(states)]} : {states[row % len(states)]}"
        if not total:
            yield f"{head} : {observations[0]} 1.0"
        for at in range(emitted.indptr[row], emitted.indptr[row + 1]):
            share = emitted.data[at] / total
            yield f"{head} : {observations[emitted.indices[at]]} {_number(share)}"

    by_pair = np.r_[run_starts(action, state), len(action)]
    for low, high in zip(by_pair[:-1], by_pair[1:], strict=True):
        head = f"R: {actions[action[low]]} : {states[state[low]]}"
        if (reward[low:high] == reward[low]).all():
            cells = [("*", "*", reward[low])]
        else:
            cells = [
                (states[target[i]], observations[seen[i]], reward[i]) for i in range(low, high)
            ]
        yield from (f"{head} : {to} : {o} {_number(value)}" for to, o, value in cells if value)


def _number(value: float) -> str:
    """Round-trip precision with no exponent, which the C parsers do not all read."""
    return np.format_float_positional(value, trim="0")


def _safe_names(names: Sequence[str]) -> list[str]:
    """Names as the C parsers need them: distinct ASCII words that are not keywords."""
    if list(names) == list(map(str, range(len(names)))):
        return list(names)
    safe: dict[str, None] = {}
    for index, name in enumerate(names):
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        word = re.sub(r"[^\w-]", "_", letters)
        if not word[:1].isalpha() or _RESERVED.fullmatch(word):
            word = f"x_{word}"
        while word in safe:
            word += f"_{index}"
        safe[word] = None
    return list(safe)
