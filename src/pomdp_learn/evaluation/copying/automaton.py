"""What a function remembers, found by asking it.

Two histories share a node if the function answers alike after them, on every *test*: a sequence
of symbols, during which it chooses the actions. Each history that the nodes then get wrong gives
one more test. This is Angluin's L*, with Rivest and Schapire's way to find that test.
"""

from bisect import bisect_left
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.evaluation.copying.episodes import Examiner
from pomdp_learn.running.oracles import Moment

_MOST_NODES = 400
START = 0

Answers = tuple[tuple[int, ...], ...]


class Automaton:
    """Node START is the empty history. Any other node is its example in `histories`.

    examiner: asks the function.
    examples: an observation and a reward for each symbol.
    most_asked: after so many questions, a history goes to the node that is most like it.
    """

    def __init__(
        self, examiner: Examiner, examples: list[tuple[Any, float]], most_asked: int
    ) -> None:
        self._examiner, self._examples, self._most_asked = examiner, examples, most_asked
        self.histories: list[list[Moment]] = [[]]
        self.actions = [UNKNOWN]
        self.successors: list[list[int]] = []
        self._tests: list[list[int]] = [[]]
        self._origins: list[tuple[int, int]] = []  # each node's parent and symbol, after START
        self._answers: dict[tuple[int, int], Answers] = {}
        self._close()

    def learn(self, trials: list[list[int]]) -> None:
        """Add tests until the nodes act as the function does on these sequences of symbols."""
        expected = [self._play([], UNKNOWN, symbols) for symbols in trials]
        while True:
            mistakes = filter(None, map(self._up_to_mistake, trials, expected))
            if (symbols := min(mistakes, key=len, default=None)) is None:
                return
            test, nodes = self._test_from(symbols), len(self.actions)
            if self._examiner.asked + len(self._answers) * len(test) > self._most_asked:
                return
            self._tests.append(test)
            self._close()
            if len(self.actions) == nodes:
                return

    def preferences(self, node: int) -> list[int]:
        """The function's actions at a node, as each in turn is forbidden, while it complies."""
        order, allowed = [self.actions[node]], np.ones(len(self._examiner.log.actions), bool)
        while True:
            allowed[order[-1]] = False
            action = self._examiner.answer(self.histories[node], mask=allowed.copy())
            if action == UNKNOWN or not allowed[action]:
                return order
            order.append(action)

    def _play(self, history: list[Moment], action: int, symbols: list[int]) -> tuple[int, ...]:
        """The function's answer after each symbol, from a history at which it takes `action`."""
        moments, answers = history.copy(), []
        for symbol in symbols:
            moments.append(self._examiner.moment(action, *self._examples[symbol]))
            answers.append(action := self._examiner.answer(moments))
            if action == UNKNOWN:
                break
        return tuple(answers)

    def _answers_after(self, node: int, symbol: int) -> Answers:
        known, history = self._answers.get((node, symbol), ()), self.histories[node]
        more = (
            self._play(history, self.actions[node], [symbol, *test])
            for test in self._tests[len(known) :]
        )
        self._answers[node, symbol] = answers = (*known, *more)
        return answers

    def _close(self) -> None:
        """Give every node a successor for every symbol, adding nodes for new answers."""
        nodes = {self._answers_after(*origin): at for at, origin in enumerate(self._origins, 1)}
        self.successors = []
        for node, history in enumerate(self.histories):  # which grows meanwhile
            row = []
            for symbol, example in enumerate(self._examples):
                answers = self._answers_after(node, symbol)
                action = answers[0][0]
                has_room = len(nodes) < _MOST_NODES and self._examiner.asked < self._most_asked
                if action == UNKNOWN:
                    row.append(node)
                    continue
                if answers not in nodes and (has_room or action not in self.actions):
                    nodes[answers] = len(self.actions)
                    self.histories.append(
                        [*history, self._examiner.moment(self.actions[node], *example)]
                    )
                    self.actions.append(action)
                    self._origins.append((node, symbol))
                row.append(
                    nodes.get(answers) or nodes[max(nodes, key=lambda x: _likeness(x, answers))]
                )
            self.successors.append(row)

    def _walk(self, symbols: list[int]) -> list[int]:
        """The node before each symbol, and after the last."""
        nodes = [START]
        for symbol in symbols:
            nodes.append(self.successors[nodes[-1]][symbol])
        return nodes

    def _up_to_mistake(self, symbols: list[int], expected: tuple[int, ...]) -> list[int] | None:
        for length, (node, action) in enumerate(
            zip(self._walk(symbols)[1:], expected, strict=False), 1
        ):
            if action not in (self.actions[node], UNKNOWN):
                return symbols[:length]
        return None

    def _test_from(self, symbols: list[int]) -> list[int]:
        """The end of a mistaken sequence, from where a node's example stops standing in for it."""
        nodes = self._walk(symbols)

        def agrees(at: int) -> bool:
            answers = self._play(self.histories[nodes[at]], self.actions[nodes[at]], symbols[at:])
            return answers[-1] == self.actions[nodes[-1]]

        return symbols[bisect_left(range(len(symbols)), True, 1, key=agrees) :]

    def table(self) -> tuple[Array, Array]:
        """The successors of the start [symbol] and of the others [node, symbol], without START."""
        table = np.maximum(np.array(self.successors) - 1, 0)
        return table[START], table[START + 1 :]


def _likeness(one: Answers, other: Answers) -> tuple[bool, int]:
    pairs = (pair for tests in zip(one, other, strict=True) for pair in zip(*tests, strict=False))
    return one[0] == other[0], sum(mine == theirs for mine, theirs in pairs)
