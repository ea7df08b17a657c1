"""A user's function of the history, and what it is shown."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, PomdpWarning, explained, unknown
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet, name_of
from pomdp_learn.data.columns import Observed
from pomdp_learn.data.rows import cell_names, is_missing, layout_of, matched
from pomdp_learn.policies.task import Task
from pomdp_learn.running.connection import Connection
from pomdp_learn.running.environment import Env
from pomdp_learn.running.growing import GrowingSeen
from pomdp_learn.running.oracles import History, Moment
from pomdp_learn.running.runner import Behaviour, Runner

Function = Callable[[History], Any]
_REPEATED = 200


class NamedNumber(int):
    """A problem's number for an action or an observation, which equals its `name` as well.

    So `observation == "defect"` means the same on a problem as on its log. It hashes as a number.
    """

    name: str
    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        return self.name == other if isinstance(other, str) else int(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"<{self.name}: {int(self)}>"

    def __str__(self) -> str:
        return str(int(self))


def shown_value(labels: Alphabet, index: int) -> Any:
    """An action or an observation as a function is shown it."""
    value = labels.value(index)
    if type(value) is int and labels.names[index] != str(value):
        value = NamedNumber(value)
        value.name = labels.names[index]
    return value


class Row(tuple[Any, ...]):
    """An observation's cells in order, which can also be had by their columns' names.

    A missing cell is None. Any other key is looked up in the environment's own observation.
    """

    _positions: dict[str, int]
    _own: Any

    @classmethod
    def of(cls, cells: Iterable[Any], positions: dict[str, int], own: Any = None) -> "Row":
        row = cls(cells)
        row._positions, row._own = positions, own
        return row

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key in self._positions:
            return super().__getitem__(self._positions[key])
        if hasattr(self._own, "items") and key in self._own:
            return self._own[key]
        raise unknown("column", key, self._positions)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._positions else default

    def keys(self) -> Iterable[str]:
        return self._positions.keys()

    def items(self) -> Iterable[tuple[str, Any]]:
        return zip(self._positions, self, strict=True)

    def __repr__(self) -> str:
        return repr(dict(self.items()))


class Recalled(History):
    """The first `length` of some `moments`, which are shared and not copied."""

    def __init__(
        self, moments: list[Moment], length: int, actions: Alphabet, shown: Any, mask: Array | None
    ) -> None:
        self._moments, self._length, self.mask = moments, length, mask
        self.actions, self.observations = actions, shown

    @property
    def allowed(self) -> list[Any]:
        indices = range(len(self.actions)) if self.mask is None else self.mask.nonzero()[0]
        return [shown_value(self.actions, int(index)) for index in indices]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._moments[at] for at in range(self._length)[index]]
        if not -self._length <= index < self._length:
            raise IndexError(f"history[{index}] does not exist, as len(history) is {self._length}")
        return self._moments[index % self._length]

    def __iter__(self) -> Any:
        return iter(self._moments[: self._length])

    def __reversed__(self) -> Any:
        return map(self._moments.__getitem__, reversed(range(self._length)))


class OwnRule(NamedTuple):
    """A `function`, with the `actions` that it may choose and what is `observed`."""

    function: Function
    actions: Alphabet
    observed: Observed

    def choice(self, moments: list[Moment], length: int, mask: Array | None = None) -> int:
        """The action after the first `length` moments. Any fault is an error that says when."""
        history = Recalled(moments, length, self.actions, self.observed, mask)
        try:
            answer = self.function(history)
        except Exception as error:
            raise self._fault(f"failed ({explained(error)})", history) from error
        try:
            action = self.actions.index(answer, "action")
        except PomdpError as error:
            raise self._fault(f"returned no action ({error})", history) from None
        if mask is not None and not mask[action]:
            name, allowed = self.actions.names[action], history.allowed[:20]
            raise self._fault(f"chose {name!r} when history.allowed was {allowed}", history)
        return action

    def attempt(self, moments: list[Moment], length: int, mask: Array | None = None) -> int:
        """The same for a made-up history, which may be impossible: a fault gives UNKNOWN."""
        history = Recalled(moments, length, self.actions, self.observed, mask)
        try:
            return self.actions.find(self.function(history))
        except Exception:
            return UNKNOWN

    def _fault(self, what: str, history: History) -> PomdpError:
        name = getattr(self.function, "__name__", "<lambda>")
        rule = "the rule" if name == "<lambda>" else f"the rule {name}"
        return PomdpError(f"{rule} {what} at step {len(history) - 1}, on {history[-1]!r:.400}")


class Consulted:
    """A `rule` as a connection's oracle, to be asked at every step.

    With the chance `explore`, a random allowed action replaces its answer. `probabilities` has each
    action's probability, supposing that the rule does not itself choose at random.
    """

    def __init__(self, rule: OwnRule, explore: float = 0.0, seed: int = 0) -> None:
        self.rule, self._explore, self._rng = rule, explore, np.random.default_rng([seed, 3])
        self.probabilities: list[float] = []
        self._chosen: set[int] = set()
        self._moments: list[Moment] = []
        self._action: Any = None
        self._asked: list[tuple[list[Moment], int, Array | None, int]] = []
        self._plans: dict[Any, list[int]] = {}
        columns = () if isinstance(rule.observed, Alphabet) else rule.observed
        self._columns, self._positions = columns, {c.name: at for at, c in enumerate(columns)}

    def __call__(self, history: History) -> Any:
        # The connection forgets the start of a long stream, and a rule may count from it.
        self._moments = self._moments if len(history) > 1 else []
        mask = history.mask
        self._moments.append(self._shown(history[-1]))
        action = wanted = self.rule.choice(self._moments, len(self._moments), mask)
        self._chosen.add(wanted)
        if len(self._asked) < _REPEATED or self._rng.random() < 1 / _REPEATED:
            self._asked.append((self._moments, len(self._moments), mask, wanted))
        count = len(self.rule.actions) if mask is None else int(mask.sum())
        if self._explore and self._rng.random() < self._explore:
            action = int(self._rng.choice(count if mask is None else np.flatnonzero(mask)))
        self.probabilities.append((1 - self._explore) * (action == wanted) + self._explore / count)
        self._action = shown_value(self.rule.actions, action)
        return self._action

    def running(self, env: Env, seed: int) -> tuple[Connection, Runner]:
        """A connection and a runner in which the rule makes every choice."""
        interface = self.rule.actions, self.rule.observed
        asking = Behaviour(Task.of(*interface).random_policy(), np.ones(1), asks=True)
        met = GrowingSeen.empty(len(self.rule.actions), self._columns or None)
        return Connection(env, interface, seed, self), Runner.of(asking, seed, UNLIMITED, met)

    def warn_if_blind(self) -> None:
        """A rule that looks for numbers in a dict or a set of names never finds them."""
        labels = self.rule.observed
        if len(self._chosen) == 1 and isinstance(labels, Alphabet):
            name, value = labels.names[-1], labels.values[-1]
            if name != name_of(value):
                warnings.warn(
                    "the rule always chose the same action. Observations here are numbers, such as "
                    f"{value!r} for {name!r}: in a dict or a set of names, use observation.name",
                    PomdpWarning,
                    stacklevel=5,
                )

    def repeats_itself(self) -> bool:
        """Whether the rule gives the same answers again, on a sample of the histories so far."""
        attempt = self.rule.attempt
        return all(attempt(past, n, mask) == answer for past, n, mask, answer in self._asked)

    def _shown(self, moment: Moment) -> Moment:
        labels, own = self.rule.observed, moment.observation
        action = None if moment.reward is None else self._action
        if isinstance(labels, Alphabet):
            return Moment(action, shown_value(labels, labels.find(own)), moment.reward)
        layout, values = layout_of(own)
        if layout not in self._plans:
            offered = [pair for part in layout for pair in cell_names(*part)]
            self._plans[layout] = matched(labels, offered)
        cells = (
            None if at < 0 or is_missing(values[at]) else values[at] for at in self._plans[layout]
        )
        return Moment(action, Row.of(cells, self._positions, own), moment.reward)
