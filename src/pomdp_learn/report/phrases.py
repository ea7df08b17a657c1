"""A policy's observations and choices, in its user's own names."""

import re
from functools import lru_cache

import numpy as np

from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.core.text import shortened
from pomdp_learn.data.alphabet import Alphabet, name_of
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.words import listed

LEAST_CHANCE = 0.05
"""Choices and moves that are less likely than this are left out."""

_MOST_ALTERNATIVES = 3
_MOST_CELLS = 300_000  # of an encoder's combinations, beyond which covering them is slow


def likely(probabilities: Array) -> list[int]:
    """The entries worth showing, likeliest first."""
    order = np.argsort(-probabilities, kind="stable")
    return order[probabilities[order] >= min(LEAST_CHANCE, probabilities.max())].tolist()


def action_names(actions: Alphabet) -> list[str]:
    """Short enough for a sentence, where a bare number would be taken for a figure."""
    return [
        f"action {name}" if name.isdecimal() and len(name) < 9 else shortened(name, 50)
        for name in actions.names
    ]


def choice_words(policy: Policy, probabilities: Array) -> str:
    """`probabilities[action]` as `run`, or `run 80%, service 20%`."""
    names, actions = action_names(policy.actions), likely(probabilities)
    if len(probabilities) > 1 and np.ptp(probabilities) < 1e-9:
        return "any action, at random"
    if probabilities[actions[0]] >= 0.995:
        return names[actions[0]]
    return listed([f"{names[action]} {probabilities[action]:.0%}" for action in actions])


def observation_words(policy: Policy, observations: Array) -> list[str]:
    """Phrases that between them cover some `observations`: conditions on columns, or names."""
    encoder, symbols = column_view(policy)
    if encoder is not None and encoder.combinations.size <= _MOST_CELLS:
        words = encoder.condition(symbols[observations].tolist(), _MOST_ALTERNATIVES)
        return [words[1:-1] if re.fullmatch(r"\([^()]* or missing\)", words) else words]
    names = [policy.observations.names[at] for at in observations.tolist()]
    numbers = whole_numbers(names)
    return names if numbers is None else _with_ranges(np.sort(numbers))


@lru_cache(maxsize=1)
def column_view(policy: Policy) -> tuple[Encoder | None, Array]:
    """The policy's encoder or, if its labels are tuples, one that reads their parts as columns.

    With it comes its symbol for each of the policy's observations.
    """
    labels, same = policy.observations, np.arange(len(policy.observations))
    widths = {len(value) if isinstance(value, tuple) else 0 for value in labels.values}
    is_joint = len(widths) == 1 and min(widths) > 1 and labels.names[0] == name_of(labels.values[0])
    if policy.encoder is not None or not is_joint:
        return policy.encoder, same
    names = labels.parts
    if len(set(names)) != min(widths):
        names = tuple(f"part {index + 1}" for index in range(min(widths)))
    columns, cells = [], []
    for name, part in zip(names, zip(*labels.values, strict=True), strict=True):
        texts, codes = np.unique(list(map(name_of, part)), return_inverse=True)
        numbers = whole_numbers(texts.tolist())
        columns.append(Column(name, Alphabet.of(texts) if numbers is None else None))
        cells.append(codes if numbers is None else numbers[codes])
    table = ObservationTable(tuple(columns), np.stack(cells, axis=1, dtype=float))
    encoder = Encoder.of_distinct(table, names)
    return encoder, encoder.encode(table)


def joined_words(phrases: list[str], room: int = 80) -> str:
    """A list in about `room` characters. A lone condition gets twice that, as it is hard to cut."""
    return shortened(phrases[0], 2 * room) if len(phrases) == 1 else listed(phrases, room)


def whole_numbers(names: list[str] | tuple[str, ...]) -> Array | None:
    """The numbers that the names are, if they all are."""
    if all(name.isdecimal() and len(name) < 16 and str(int(name)) == name for name in names):
        return np.array(list(map(int, names)), np.int64)
    return None


def _with_ranges(numbers: Array) -> list[str]:
    words = []
    for run in np.split(numbers, run_starts(numbers - np.arange(len(numbers)))[1:]):
        words += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else list(map(str, run.tolist()))
    return words
