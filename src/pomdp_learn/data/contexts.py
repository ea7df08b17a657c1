"""Contexts: the recent histories that occur often enough, with their counts, as an automaton.

A history is read backward as tokens: the present observation, the *link* that led to it (the last
action and its reward's class, or the episode's start), the observation before, and so on. A
context is a history's first few tokens. If one is kept, so are its suffix (without the oldest
token) and its prefix (without the newest step). The longest kept context after a step therefore
depends only on the one before it, and on that step.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.pacing import tick
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.symbols import NO_EDGES, pack, reward_classes, unpack

ROOT = 0
"""The empty context, which every history matches."""

START = 0
"""The link token before an episode's first observation."""

_TOKENS = 2**31


@dataclass(frozen=True, eq=False)
class Contexts:
    """A tree, in order of length. Context c is `suffix[c]` with the older `token[c]`.

    Rewards fall into classes at `edges`. Without `actions`, a link does not say what was done.
    """

    edges: Array
    suffix: Array
    prefix: Array
    token: Array
    length: Array
    actions: bool = True

    @classmethod
    def of(
        cls, steps: Array, least: int, longest: int, edges: Array = NO_EDGES, actions: bool = True
    ) -> "Contexts":
        """Every observation, and each context of up to `longest` tokens seen `least` times."""
        return cls.found_in(steps, least, longest, edges, actions)[0]

    @classmethod
    def found_in(
        cls, steps: Array, least: int, longest: int, edges: Array = NO_EDGES, actions: bool = True
    ) -> tuple["Contexts", Array]:
        """Those contexts, and what `locate` would give for the same steps."""
        history, levels, size = _history(steps, edges, actions), [np.zeros((4, 1), np.int64)], 1
        at, now = np.arange(len(steps)), np.zeros(len(steps), np.int64)
        depth = 2 * steps["time"] + 2  # the tokens in each step's history
        shorter = [now.copy(), now.copy()]  # each step's contexts of the last two lengths
        for length in range(1, longest + 1):
            tick()
            suffix, token = now[at], history[2 * at + 2 - length]
            which, first = grouped(suffix, token)
            kept = (np.bincount(which) >= least) | (length == 1)
            prefix = shorter[0][at[first[kept]] - 1]
            suffix, token = suffix[first[kept]], token[first[kept]]
            levels.append(np.stack([suffix, prefix, token, np.full(len(token), length)]))
            at, which = at[kept[which]], which[kept[which]]
            now[at] = size + np.cumsum(kept)[which] - 1
            shorter, size = [shorter[1], now.copy()], size + len(token)
            at = at[depth[at] > length]
            if not len(at):
                break
        suffix, prefix, token, lengths = np.concatenate(levels, axis=1)
        return cls(edges, suffix, prefix, token, lengths, actions), now

    def __len__(self) -> int:
        return len(self.suffix)

    def levels(self) -> Iterator[Array]:
        """The contexts of each length from 1 up."""
        bounds = np.searchsorted(self.length, np.arange(1, self.length[-1] + 2))
        return map(np.arange, bounds[:-1], bounds[1:])

    def locate(self, steps: Array) -> Array:
        """[step]: the longest context that each step's history matches."""
        history = _history(steps, self.edges, self.actions)
        at, found = np.arange(len(steps)), np.zeros(len(steps), np.int64)
        for length in range(1, self.length[-1] + 1):
            tick()
            longer = self._extended(found[at], history[2 * at + 2 - length])
            grew = longer != found[at]
            found[at] = longer
            at = at[grew & (2 * steps["time"][at] + 2 > length)]
        return found

    def totals(self, amounts: Array) -> Array:
        """Each context's row of `amounts`, plus the rows of all that extend it."""
        totals = amounts.copy()
        for level in reversed(list(self.levels())):
            np.add.at(totals, self.suffix[level], totals[level])
        return totals

    def action_counts(self, steps: Array, actions: int) -> Array:
        """[context, action]: the steps for which the context is the longest that matches."""
        cells = self.locate(steps) * actions + steps["action"]
        return np.bincount(cells, minlength=len(self) * actions).reshape(-1, actions).astype(float)

    def only(self, wanted: Array) -> tuple["Contexts", Array]:
        """The `wanted` contexts with their suffixes and prefixes, and each one's old number."""
        kept = wanted | (self.length == 0)
        for level in reversed(list(self.levels())):
            level = level[kept[level]]
            kept[self.suffix[level]] = kept[self.prefix[level]] = True
        number = np.cumsum(kept) - 1
        smaller = replace(
            self,
            suffix=number[self.suffix[kept]],
            prefix=number[self.prefix[kept]],
            token=self.token[kept],
            length=self.length[kept],
        )
        return smaller, np.flatnonzero(kept)

    def starts(self, observations: Array) -> Array:
        """The context of each first observation."""
        seen = self._extended(np.zeros(len(observations), np.int64), observations)
        return np.where(seen == ROOT, ROOT, self._extended(seen, START))

    def after_one(self, actions: Array, symbols: Array) -> Array:
        """[i]: the context after taking `actions[i]` and seeing `symbols[i]`, from the root."""
        observation, reward_class = unpack(symbols, len(self.edges) + 1)
        seen = self._extended(np.zeros(len(symbols), np.int64), observation)
        linked = self._extended(seen, _link(actions * self.actions, reward_class, self.edges))
        return np.where(seen == ROOT, ROOT, linked)

    def successors(self, actions: Array, symbols: Array) -> Array:
        """[context, i]: the context after taking `actions[i]` and seeing `symbols[i]`."""
        table = np.tile(self.after_one(actions, symbols), (len(self), 1))
        for level in self.levels():
            shorter = table[self.suffix[level]]
            whole = self.length[shorter] == self.length[level, None] + 1
            table[level] = np.where(
                whole, self._extended(shorter, self.token[level, None]), shorter
            )
        return table

    def words(self, context: int, actions: Alphabet, observations: Alphabet) -> list[str]:
        """A context's observations and actions by name, oldest first."""
        names = []
        while context != ROOT:
            token = self.token[context]
            if self.length[context] % 2:
                names.append(observations.names[token])
            elif token != START and self.actions:
                names.append(actions.names[unpack(token - 1, len(self.edges) + 1)[0]])
            context = self.suffix[context]
        return names

    def _extended(self, contexts: Array, tokens: Array | int) -> Array:
        """Each context with one more token if that is kept, and otherwise as it was."""
        keys, wanted = self.suffix[1:] * _TOKENS + self.token[1:], contexts * _TOKENS + tokens
        at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[at] == wanted, at + 1, contexts)


def _link(actions: Array, reward_class: Array, edges: Array) -> Array:
    return 1 + pack(actions.astype(np.int64), reward_class, len(edges) + 1)


def _history(steps: Array, edges: Array, actions: bool) -> Array:
    """Each step's link, then its observation."""
    classes = reward_classes(edges, steps["reward"])
    links = np.roll(_link(steps["action"] * actions, classes, edges), 1)
    return np.c_[np.where(steps["time"] == 0, START, links), steps["observation"]].ravel()
