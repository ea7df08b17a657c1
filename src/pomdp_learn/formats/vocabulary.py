"""From the conditions in a hand-written controller to the symbols that they tell apart."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.data.alphabet import Alphabet, unused_name
from pomdp_learn.data.columns import Column
from pomdp_learn.data.symbols import class_examples, pack
from pomdp_learn.formats.conditions import (
    OTHERWISE,
    Among,
    Between,
    Missing,
    Paid,
    Shown,
    Test,
    as_number,
    parse,
)
from pomdp_learn.formats.encoder_json import UNBOUNDED
from pomdp_learn.formats.json_parts import Part
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import (
    FINITE,
    MISSING,
    Feature,
    Groups,
    Reading,
    Thresholds,
    WeightedSum,
)

_LABEL = "observation"  # what a condition may call an observation that is a single label
_FIXED_ENCODER = (
    'With an "encoder", a condition must be one of its symbols. Change a threshold there and on '
    'the edges alike, or delete "encoder" to write any conditions'
)


class Vocabulary:
    """The `observations`, `encoder` and `reward_edges` that some conditions need.

    conditions: each one's text, with a place where it was written.
    observations, columns, encoder: what the file declared, if anything. What it did not declare is
        made from the conditions, with a catch-all for the labels that they do not name.
    reward_edges: those that it declared, to which the conditions add.
    """

    def __init__(
        self,
        conditions: dict[str, Part],
        observations: Alphabet | None,
        columns: tuple[Column, ...] | None,
        encoder: Encoder | None,
        reward_edges: Array,
    ) -> None:
        self.encoder = encoder
        declared = encoder.symbols if encoder else observations
        self._numbers = {name: at for at, name in enumerate(declared.names if declared else ())}
        self._tests: dict[str, list[Test]] = {}
        for text, place in conditions.items():
            with place.blamed():
                self._tests[text] = self._named(text, declared) if declared else parse(text)
        tests = [test for listed in self._tests.values() for test in listed]
        ends = [end for test in tests if isinstance(test, Paid) for end in test]
        self.reward_edges = _cuts([*ends, *reward_edges])
        self._features: dict[Any, int] = {}
        if declared:
            self.observations = declared
        elif columns or not all(isinstance(test, Paid) or _labels(test) for test in tests):
            uses = _Uses(columns)
            for text, place in conditions.items():
                with place.blamed():
                    for test in self._tests[text]:
                        uses.add(test)
            self.encoder, self._features = uses.encoder()
            self.observations = self.encoder.symbols
        else:
            self.observations = with_catch_all([x for test in tests for x in _labels(test)])
            self._numbers = {name: at for at, name in enumerate(self.observations.names)}

    def needs_reward(self, text: str) -> bool:
        return any(isinstance(test, Paid) for test in self._tests[text])

    def symbols(self, text: str, at_start: bool) -> Array:
        """Those for which a condition holds. At an episode's start they are observations."""
        rewards = class_examples(self.reward_edges[:0] if at_start else self.reward_edges)
        classes, seen = np.arange(len(rewards)), None
        for test in self._tests[text]:
            if isinstance(test, Paid):
                classes = classes[(test.low < rewards[classes]) & (rewards[classes] <= test.high)]
            else:
                meeting = self._meeting(test)
                seen = meeting if seen is None else np.intersect1d(seen, meeting)
        seen = np.arange(len(self.observations)) if seen is None else seen
        return pack(seen[:, None], classes, len(rewards)).ravel()

    def _named(self, text: str, declared: Alphabet) -> list[Test]:
        """A condition on declared observations, whose own names may look like conditions."""
        tests: list[Test] = []
        with suppress(PomdpError):
            tests = parse(text)
        kinds = (Paid, Shown) if self.encoder else (Paid, Shown, Among)
        is_fit = all(isinstance(t, kinds) and (isinstance(t, Paid) or _labels(t)) for t in tests)
        strange = [name for test in tests for name in _labels(test) if name not in self._numbers]
        if tests and is_fit and not strange:
            return tests
        head, _, tail = text.rpartition(" and ")
        if text in self._numbers:
            return [Shown(text)]
        if head in self._numbers and isinstance(paid := parse(tail)[0], Paid):
            return [Shown(head), paid]
        if self.encoder:
            raise PomdpError(f"{unknown('symbol', text, declared.names)}. {_FIXED_ENCODER}")
        raise unknown("observation", strange[0] if strange else text, declared.names)

    def _meeting(self, test: Shown | Between | Among | Missing) -> Array:
        """The observations for which a test holds."""
        if not self._features:
            named = np.array(sorted({self._numbers[name] for name in _labels(test)}))
            negated = isinstance(test, Among) and test.negated
            return np.setdiff1d(np.arange(len(self.observations)), named) if negated else named
        assert self.encoder and not isinstance(test, Shown)
        at = self._features[_feature_key(test)]
        feature, bins = self.encoder.features[at], self.encoder.combinations.T
        present = bins[at] != MISSING
        if isinstance(test, Missing):
            return np.flatnonzero(present == test.negated)
        if isinstance(test, Among):
            assert isinstance(feature, Groups)
            wanted = [feature.values.find(_value(x, feature.values)) for x in test.labels]
            return np.flatnonzero(present & (np.isin(bins[at], wanted) != test.negated))
        assert not isinstance(feature, Groups)
        for column in test.columns:
            present &= bins[self._features[column]] != MISSING
        example = class_examples(feature.cuts)[bins[at]]
        return np.flatnonzero(present & (test.low < example) & (example <= test.high))


class _Uses:
    """What some tests ask of the columns, which may have been `declared`."""

    def __init__(self, declared: tuple[Column, ...] | None) -> None:
        self._declared = {column.name: column for column in declared or ()}
        self._labels: dict[str, dict[str, None]] = {}  # for every column that is read
        self._ends: dict[Any, list[float]] = {}  # for each column or sum that is compared

    def add(self, test: Test) -> None:
        if isinstance(test, Shown):
            raise PomdpError(
                f"this controller reads columns, so say which one holds {test.name!r}, "
                "as in: site == north"
            )
        if isinstance(test, Between):
            for name in test.columns:
                self._ends.setdefault(name, [])
                self._read(name)
            self._ends.setdefault(_feature_key(test), []).extend([test.low, test.high])
        elif not isinstance(test, Paid):
            self._read(test.column, test.labels if isinstance(test, Among) else ())

    def _read(self, name: str, labels: tuple[str, ...] = ()) -> None:
        """Refuse to take a column for both labels and numbers, or to name what it lacks."""
        self._labels.setdefault(name, {}).update(dict.fromkeys(labels))
        column, is_compared = self._declared.get(name), name in self._ends
        if self._declared and not column:
            raise unknown("column", name, self._declared)
        if column and column.labels:
            if is_compared:
                raise PomdpError(f"the column {name!r} holds labels: test it with == or in")
            for label in labels:
                column.labels.index(label, f"label of {name}")
        elif column or is_compared:
            for label in labels or self._labels[name]:
                if as_number(label) is None:
                    raise PomdpError(f"the column {name!r} holds numbers, and {label!r} is not one")

    def encoder(self) -> tuple[Encoder, dict[Any, int]]:
        """A symbol for every combination of answers, and the feature for each `_feature_key`."""
        columns, features = dict(self._declared), dict[Any, Feature]()
        for name, labels in self._labels.items():
            column = columns.setdefault(name, _column(name, list(labels), name in self._ends))
            if name in self._ends or not (labels or column.labels):
                features[name] = Thresholds(name, _cuts(self._ends.get(name, [])))
            if labels or column.labels:
                values = _members(column, list(labels))
                features[name, Among] = Groups(name, values, np.arange(len(values), dtype=np.int32))
        for number, key in enumerate((key for key in self._ends if key not in self._labels), 1):
            name = unused_name(f"sum {number}", columns)
            features[key] = _plain_sum(name, key[0], key[1], _cuts(self._ends[key]))
        sizes = [feature.size + 1 for feature in features.values()]
        count = math.prod(sizes)
        limits.check_limit("combinations of the conditions' answers", count, limits.OBSERVATIONS)
        bins = np.indices(sizes, np.int32).reshape(len(sizes), count).T
        combinations = np.where(bins == np.array(sizes) - 1, MISSING, bins).astype(np.int32, "C")
        ranges = np.tile(UNBOUNDED, (len(columns), 1))
        encoder = Encoder(tuple(columns.values()), tuple(features.values()), combinations, ranges)
        places = {key: at for at, key in enumerate(features)}
        return encoder, {name: places.get((name, Among), 0) for name in self._labels} | places


def with_catch_all(values: list[Any]) -> Alphabet:
    """The distinct `values`, and one more entry that stands for all others."""
    names = [str(value) for value in dict.fromkeys(values)]
    rest = unused_name(OTHERWISE, names)
    return Alphabet((*names, rest), (*dict.fromkeys(values), rest), None, True, catch_all=True)


def _labels(test: Test) -> tuple[str, ...]:
    """The single-label observations that a test names."""
    if isinstance(test, Among) and test.column == _LABEL:
        return test.labels
    return (test.name,) if isinstance(test, Shown) else ()


def _feature_key(test: Between | Among | Missing) -> Any:
    if isinstance(test, Between):
        return test.columns[0] if test.weights == (1.0,) else (test.columns, test.weights)
    return (test.column, Among) if isinstance(test, Among) else test.column


def _column(name: str, labels: list[str], is_compared: bool) -> Column:
    """One that is only tested for being missing takes any value, as a label."""
    is_numeric = is_compared or (labels and all(as_number(label) is not None for label in labels))
    return Column(name, None if is_numeric else with_catch_all(labels))


def _members(column: Column, labels: list[str]) -> Alphabet:
    """The values that `labels` stand for in a column, and a catch-all."""
    if column.labels is None:
        return with_catch_all(list(map(_whole_if_can_be, labels)))
    known, found = column.labels, dict.fromkeys(map(column.labels.find, labels))
    if known.catch_all and known.rest in found:  # which leaves out every label that is listed
        found = dict.fromkeys(range(known.rest))
    names, values = ([part[at] for at in found] for part in (known.names, known.values))
    rest = unused_name(OTHERWISE, known.names[:-1] if known.catch_all else known.names)
    return Alphabet((*names, rest), (*values, rest), catch_all=True)


def _value(label: str, values: Alphabet) -> Any:
    """A label as it stands among `values`, where 3.0 and 3 may be one number."""
    is_named = label in values.names or as_number(label) is None
    return label if is_named else _whole_if_can_be(label)


def _whole_if_can_be(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() and abs(number) < 1e16 else number


def _cuts(ends: list[float]) -> Array:
    return np.unique(np.array([end for end in ends if math.isfinite(end)], float))


def _plain_sum(
    name: str, columns: tuple[str, ...], weights: tuple[float, ...], cuts: Array
) -> WeightedSum:
    terms, count = tuple(Reading(column, -FINITE, FINITE) for column in columns), len(columns)
    return WeightedSum(
        name, terms, np.array(weights), 0.0, np.zeros(count), np.zeros((count,) * 2), cuts
    )
