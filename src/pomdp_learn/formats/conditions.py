"""The conditions that people write on a controller's edges, such as `vibration > 3.2`.

    condition = test {"and" test}
    test      = name | sum (< <= > >=) number | number (< <=) sum (< <=) number
              | name (== !=) name | name ["not"] "in" "{" name {"," name} "}"
              | name "is" ["not"] "missing"
    sum       = [number "*"] name {(+ -) [number "*"] name}

A name is a few words, or any text between single quotes, in which a quote is doubled.
"""

import math
import re
from typing import NamedTuple

from pomdp_learn.core.errors import PomdpError

OTHERWISE = "other"
"""The condition that holds when no other does."""

_WORD = r"[^\s'<>=!{},*≤≥][^\s<>=!{},*≤≥]*"
_TOKEN = re.compile(rf"'(?:[^']|'')*'|[<>=!]=|{_WORD}|\S")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_KEYWORDS = "and", "or", "not", "in", "is", "+", "-"
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">="}


class Shown(NamedTuple):
    """The observation is the one called `name`."""

    name: str


class Paid(NamedTuple):
    """`low` < the last reward <= `high`."""

    low: float
    high: float


class Between(NamedTuple):
    """`low` < the sum of each column times its weight <= `high`. No cell may be missing."""

    columns: tuple[str, ...]
    weights: tuple[float, ...]
    low: float
    high: float


class Among(NamedTuple):
    """The column holds one of `labels` or, if `negated`, anything else that is not missing."""

    column: str
    labels: tuple[str, ...]
    negated: bool


class Missing(NamedTuple):
    column: str
    negated: bool


Test = Shown | Paid | Between | Among | Missing


def parse(text: str) -> list[Test]:
    """The tests that must all hold."""
    parser = _Parser(text)
    tests = [parser.test()]
    while parser.takes("and"):
        tests.append(parser.test())
    if parser.next == "or":
        raise PomdpError("there is no 'or': give each alternative a line of its own")
    if parser.next:
        raise parser.expected("'and' or the end")
    return tests


def quoted(name: str) -> str:
    """A name as a condition must write it."""
    words = name.split(" ")
    is_plain = all(re.fullmatch(_WORD, word) and word not in _KEYWORDS for word in words)
    if is_plain and name not in (OTHERWISE, "reward"):
        return name
    return "'" + name.replace("'", "''") + "'"


def reward_test(low: float, high: float) -> str:
    """`Paid` in words."""
    if low == -math.inf:
        return f"reward <= {high!r}"
    return f"reward > {low!r}" if high == math.inf else f"{low!r} < reward <= {high!r}"


def as_number(text: str) -> float | None:
    """The finite number that some text spells, if it does."""
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def just_below(number: float) -> float:
    """The threshold t for which x > t says x >= `number`."""
    return math.nextafter(number, -math.inf)


class _Parser:
    def __init__(self, text: str) -> None:
        self._left = [_SPELLINGS.get(token, token) for token in reversed(_TOKEN.findall(text))]

    @property
    def next(self) -> str:
        return self._left[-1] if self._left else ""

    def takes(self, token: str) -> bool:
        found = self.next == token
        if found:
            self._left.pop()
        return found

    def expected(self, wanted: str) -> PomdpError:
        found = repr(self.next) if self.next else "the end"
        return PomdpError(
            f"expected {wanted}, and found {found}. Conditions look like: defect, reward > 0, "
            "vibration > 3.2 and site in {north, east}. Put an odd name in single quotes"
        )

    def test(self) -> Test:
        bounds = []
        if self._number_before(*_MIRRORED) and as_number("".join(self._left[-3:-2])) is None:
            number = self._number()
            bounds.append((_MIRRORED[self._left.pop()], number))
        is_reward, before = self.next == "reward", len(self._left)
        columns, weights = self._sum()
        is_reward &= len(self._left) == before - 1
        if self.next in _MIRRORED or (is_reward and self.next == "=="):
            bounds.append((self._left.pop(), self._number()))
        if bounds:
            span = _span(bounds)
            return Paid(*span) if is_reward else Between(columns, weights, *span)
        if weights != (1.0,) or (is_reward and self.next not in ("", "and")):
            raise self.expected("<, <=, > or >=")
        return self._about(columns[0])

    def _about(self, name: str) -> Test:
        if self.next in ("==", "!="):
            negated = self._left.pop() == "!="
            return Among(name, (self._name(),), negated)
        if self.takes("is"):
            negated = self.takes("not")
            self._require("missing")
            return Missing(name, negated)
        if self.next not in ("not", "in"):
            return Shown(name)
        negated = self.takes("not")
        self._require("in")
        self._require("{")
        labels = [self._name()]
        while self.takes(","):
            labels.append(self._name())
        self._require("}")
        return Among(name, tuple(labels), negated)

    def _sum(self) -> tuple[tuple[str, ...], tuple[float, ...]]:
        columns, weights, sign = [], [], 1.0
        while sign:
            weight = self._number() if self._number_before("*") else 1.0
            self.takes("*")
            columns.append(self._name())
            weights.append(sign * weight)
            sign = 1.0 if self.takes("+") else -1.0 if self.takes("-") else 0.0
        return tuple(columns), tuple(weights)

    def _name(self) -> str:
        if len(self.next) > 1 and self.next[0] == "'":
            return self._left.pop()[1:-1].replace("''", "'")
        words = []
        while re.fullmatch(_WORD, self.next) and self.next not in _KEYWORDS:
            words.append(self._left.pop())
        if not words:
            raise self.expected("a name")
        return " ".join(words)

    def _number_before(self, *tokens: str) -> bool:
        return as_number(self.next) is not None and "".join(self._left[-2:-1]) in tokens

    def _number(self) -> float:
        if (number := as_number(self.next)) is None:
            raise self.expected("a number")
        self._left.pop()
        return number

    def _require(self, token: str) -> None:
        if not self.takes(token):
            raise self.expected(repr(token))


def _span(bounds: list[tuple[str, float]]) -> tuple[float, float]:
    """The (low, high] that some comparisons leave."""
    low, high = -math.inf, math.inf
    for operator, number in bounds:
        if operator in (">", ">=", "=="):
            low = max(low, number if operator == ">" else just_below(number))
        if operator in ("<", "<=", "=="):
            high = min(high, just_below(number) if operator == "<" else number)
    if low >= high:
        raise PomdpError("no number lies in this range")
    return low, high
