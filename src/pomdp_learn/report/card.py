"""A lookup table in a screenful: as a few rules, or as a grid like a Blackjack strategy card."""

from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase

import numpy as np

from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.core.text import shortened
from pomdp_learn.policies.conditions import bin_names
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.lookup import UNLISTED, Lookup
from pomdp_learn.report.phrases import (
    choice_words,
    column_view,
    joined_words,
    observation_words,
    whole_numbers,
)
from pomdp_learn.report.words import counted

NO_RULE = "."
_MOST_RULES = 16
_SHORT_RULE = 80
_MOST_ROWS, _MOST_CELLS_ACROSS, _MOST_AXES = 40, 40, 4
_MOST_LABEL_LETTERS = 30


@dataclass(frozen=True)
class Rule:
    """`action` is the likeliest of those that it `does`, and `key` its letter in a grid."""

    when: str
    does: str
    action: int
    key: str
    observations: int


@dataclass(frozen=True)
class Grid:
    """`rows` pairs each row's label with its cells, which are rules' keys, one letter each."""

    down: str
    across: str
    columns: list[str]
    rows: list[tuple[str, str]]


@dataclass(frozen=True)
class Card:
    """With a `grid`, the rules serve as its legend."""

    rules: list[Rule]
    grid: Grid | None
    omissions: list[str]


@dataclass(frozen=True)
class _Axis:
    """One column of the observations: `labels[places[observation]]` is its value."""

    name: str
    labels: list[str]
    places: Array


def card_of(policy: Policy, lookup: Lookup) -> Card:
    entries = lookup.entries
    sizes = np.bincount(entries[entries != UNLISTED], minlength=len(lookup.choices))
    kinds = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_RULES)]
    does = [choice_words(policy, lookup.choices[kind]) for kind in kinds]
    words = [observation_words(policy, np.flatnonzero(entries == kind)) for kind in kinds]
    keys, is_whole = _keys(does), len(kinds) == np.count_nonzero(sizes)
    whens = [joined_words(phrases, _SHORT_RULE) for phrases in words]
    has_gaps = bool((entries == UNLISTED).any())
    if is_whole and not has_gaps and (len(kinds) == 1 or len(whens[0]) > _SHORT_RULE):
        whens[0] = "otherwise" if len(kinds) > 1 else "always"
    grid, omissions = None, []
    if is_whole and any(len(when) > _SHORT_RULE or when.endswith(" more") for when in whens):
        letters = np.full(len(sizes) + 1, NO_RULE)
        letters[kinds] = keys
        grid = _grid(policy, np.where(lookup.by_default, NO_RULE, letters[entries]))
    if grid and lookup.by_default.any():
        usual = choice_words(policy, lookup.choices[entries[lookup.by_default][0]])
        omissions.append(f"At a dot, or anything not shown, it takes {usual}.")
    if not is_whole:
        choices = np.count_nonzero(sizes)
        omissions.append(f"Only the {len(kinds)} commonest of its {choices:,} choices are shown.")
    if has_gaps:
        unlisted = counted(int((entries == UNLISTED).sum()), "observation")
        omissions.append(f"It has no rule for {unlisted}{' (a dot, or not shown)' * bool(grid)}.")
    rules = [
        Rule(when, text, int(lookup.choices[kind].argmax()), key, int(sizes[kind]))
        for when, text, key, kind in zip(whens, does, keys, kinds, strict=True)
    ]
    last = whens[0] == "otherwise"
    return Card(rules[last:] + rules[:last], grid, omissions)


def entry_words(policy: Policy, lookup: Lookup) -> list[tuple[str, str]]:
    """Every observation that has a rule, and what the policy does there."""
    does = [choice_words(policy, probabilities) for probabilities in lookup.choices]
    pairs = zip(policy.observations.names, lookup.entries.tolist(), strict=True)
    return [(name, does[entry]) for name, entry in pairs if entry != UNLISTED]


def _keys(choices: list[str]) -> list[str]:
    """A different letter for each: its initial, if that is free."""
    keys: list[str] = []
    for words in choices:
        own = [
            letter
            for letter in words.removeprefix("action ").upper()
            if letter.isascii() and letter.isalnum()
        ]
        spare = ascii_uppercase + ascii_lowercase
        keys.append(next(letter for letter in [*own, *spare] if letter not in keys))
    return keys


def _grid(policy: Policy, letters: Array) -> Grid | None:
    """`letters[observation]` laid out by the observations' columns, if that fits a screen."""
    axes = [axis for axis in _axes(policy, letters != NO_RULE) if len(axis.labels) > 1]
    if not 2 <= len(axes) <= _MOST_AXES:
        return _numbered_grid(policy, letters)
    axes.sort(key=lambda axis: len(axis.labels))
    # The longest column runs down, and the next one across. Any others divide the rows.
    *outer, across, down = axes
    known, sides = np.flatnonzero(letters != NO_RULE), [*outer, down]
    places, row = np.unique([axis.places[known] for axis in sides], axis=1, return_inverse=True)
    if len(across.labels) > _MOST_CELLS_ACROSS or places.shape[1] > _MOST_ROWS**2:
        return None
    cells = np.full((places.shape[1], len(across.labels)), NO_RULE)
    cells[row.ravel(), across.places[known]] = letters[known]
    # Equal rows are joined into a range, if they are for numbers with no other between them.
    order = np.arange(len(cells))
    stretch = order if whole_numbers(down.labels) is None else places[-1] - order
    rows, firsts = [], run_starts(*places[:-1], stretch, *cells.T)
    for first, last in zip(firsts, np.r_[firsts[1:], len(cells)] - 1, strict=True):
        labels = [axis.labels[at] for axis, at in zip(sides, places[:, first], strict=True)]
        labels[-1] += f" to {down.labels[places[-1, last]]}" * bool(last > first)
        rows.append((", ".join(labels), "".join(cells[first])))
    title = ", ".join(axis.name for axis in sides)
    return Grid(title, across.name, across.labels, rows) if len(rows) <= _MOST_ROWS else None


def _numbered_grid(policy: Policy, letters: Array) -> Grid | None:
    """Observations that are named by numbers, in rows of ten or a few tens."""
    numbers = whole_numbers(policy.observations.names)
    if numbers is None or numbers.max() >= _MOST_ROWS * _MOST_CELLS_ACROSS:
        return None
    width = next(
        across for across in (10, 20, 25, 40) if numbers.max() < 25 * across or across == 40
    )
    cells = np.full((numbers.max() // width + 1, width), NO_RULE)
    cells.ravel()[numbers] = letters
    rows = [
        (str(width * at), "".join(row)) for at, row in enumerate(cells) if set(row) != {NO_RULE}
    ]
    return Grid("observation", "plus", list(map(str, range(width))), rows)


def _axes(policy: Policy, is_known: Array) -> list[_Axis]:
    """One for each feature of the observations, if they have a few."""
    encoder, symbols = column_view(policy)
    if encoder is None or len(encoder.features) > _MOST_AXES:
        return []
    axes = []
    for feature, bins in zip(encoder.features, encoder.combinations[symbols].T, strict=True):
        bare = (name.removeprefix(f"{feature.name} ") for name in bin_names(feature))
        names = [name.removeprefix("= ").replace(f"< {feature.name} <=", "to") for name in bare]
        axes.append(_axis(feature.name, names, bins % len(names), is_known))
    return axes


def _axis(name: str, labels: list[str], places: Array, is_known: Array) -> _Axis:
    """With only the labels that have a rule, and in the order of their numbers if they are such."""
    used = np.unique(places[is_known])
    if (numbers := whole_numbers([labels[at] for at in used])) is not None:
        used = used[np.argsort(numbers)]
    position = np.zeros(len(labels), np.int64)
    position[used] = np.arange(len(used))
    short = [shortened(labels[at], _MOST_LABEL_LETTERS) for at in used]
    return _Axis(shortened(name, _MOST_LABEL_LETTERS), short, position[places])
