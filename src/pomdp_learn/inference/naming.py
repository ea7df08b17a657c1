"""Short, distinct names for hidden states, from what marks each one out.

A state is named by its *sign*: what it shows more often than the others do, such as `often defect`
or `vibration > 3.2`. States with the same sign are told apart by what an action earns there, then
by what comes before them, and last by a number.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.core.text import shortened
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.policies.conditions import bins_text
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Groups
from pomdp_learn.policies.task import Task

LEAST_TRIES = 5
"""The visits from which an action's reward in a state is worth mentioning."""

_ADVERBS = (0.95, ""), (0.55, "mostly "), (0.2, "often "), (0.0, "sometimes ")
_LEAST_LEAD = 0.05  # in a sign's chance, or as a share of the rewards' range
_MOST_STATES_FOR_RANGES, _MOST_BINS_FOR_RANGES = 256, 32
_LONGEST_SIGN, _LONGEST_LABEL = 64, 24


class Signs(NamedTuple):
    """What states may show: an observation, or a range of one of an encoder's features.

    `probabilities` is [state, sign], and `sources[sign]` is its feature, or -1 for an observation.
    `lead` and `merit` have an entry for each of `probabilities.data`: by how much it exceeds the
    chance in the other states, and that times the chance, so that a common sign beats a rare one.
    """

    names: Sequence[str]
    sources: Array
    probabilities: sparse.csr_array
    lead: Array
    merit: Array

    @classmethod
    def of(cls, shown: sparse.csr_array, task: Task) -> "Signs":
        """`shown` [state, observation] counts what each state showed."""
        names, sources = list(task.observations.names), np.full(shown.shape[1], -1)
        sizes = shown.sum(axis=1) + 1e-300
        if task.encoder is not None and len(sizes) <= _MOST_STATES_FOR_RANGES:
            counts, texts, features = _ranges(shown, task.encoder)
            shown = sparse.hstack([counts, shown], format="csr")
            names, sources = texts + names, np.r_[features, sources].astype(np.int64)
        shown = sparse.csr_array(shown)
        own = np.repeat(sizes, np.diff(shown.indptr))
        elsewhere = (shown.sum(axis=0)[shown.indices] - shown.data) / (sizes.sum() - own + 1e-9)
        probabilities = sparse.csr_array(
            (shown.data / own, shown.indices, shown.indptr), shown.shape
        )
        lead = probabilities.data - elsewhere
        return cls(names, sources, probabilities, lead, lead * probabilities.data)

    def of_state(self, state: int) -> list[tuple[str, float]]:
        """Each feature's most telling range or else the observations, with probabilities."""
        own = np.arange(*self.probabilities.indptr[state : state + 2])
        sources = self.sources[self.probabilities.indices[own]]
        if (sources >= 0).any():
            order = np.argsort(-self.merit[own], kind="stable")
            order = order[sources[order] >= 0]
            own = own[order[np.sort(np.unique(sources[order], return_index=True)[1])]]
        else:
            own = own[np.argsort(-self.probabilities.data[own], kind="stable")]
        return [
            (self.names[self.probabilities.indices[at]], float(self.probabilities.data[at]))
            for at in own
        ]


def state_names(
    task: Task,
    shown: sparse.csr_array,
    rewards: Array,
    visits: Array,
    dynamics: Callable[[Array], Dynamics],
) -> tuple[str, ...]:
    """A name for each state of a hidden model, whose attributes the arguments are."""
    signs, actions = (
        Signs.of(shown, task),
        [shortened(a, _LONGEST_LABEL) for a in task.actions.names],
    )
    plain, names = [""] * len(rewards), [""] * len(rewards)
    for state, at in zip(*_best_in_rows(signs.probabilities, signs.merit), strict=True):
        if signs.lead[at] > _LEAST_LEAD and len(names) > 1:
            chance = signs.probabilities.data[at]
            plain[state] = shortened(signs.names[signs.probabilities.indices[at]], _LONGEST_SIGN)
            names[state] = next(word for least, word in _ADVERBS if chance >= least) + plain[state]
    # A first observation that is always the same is not counted among those shown.
    is_quiet = shown.sum(axis=1) < _LEAST_LEAD * visits.sum(axis=1)
    if len(names) > 1 and is_quiet.any():
        starts = dynamics(NO_EDGES).start_states() > _LEAST_LEAD
        for state in np.flatnonzero(is_quiet & starts).tolist():
            plain[state] = names[state] = "the start"
    tried = visits >= LEAST_TRIES
    least_spread = _LEAST_LEAD * np.ptp(rewards[tried]) if tried.any() else np.inf

    def by_reward(states: list[int]) -> list[str]:
        own, known = rewards[states], tried[states]
        spread = own.max(axis=0, where=known, initial=-np.inf)
        spread -= own.min(axis=0, where=known, initial=np.inf)
        if spread[action := spread.argmax()] <= least_spread:
            return [""] * len(states)
        return [
            f"{actions[action]} earns {_rounded(reward, spread[action])}" if is_known else ""
            for reward, is_known in zip(own[:, action], known[:, action], strict=True)
        ]

    @cache
    def arrivals() -> dict[int, tuple[int, int]]:
        """The state and action from which each state is most often entered."""
        moved = dynamics(NO_EDGES).state_transitions().tocoo()
        flow = moved.data * visits.ravel()[moved.row] * (moved.row // len(actions) != moved.col)
        entered = sparse.csr_array((flow, (moved.col, moved.row)), moved.shape[::-1])
        entered.eliminate_zeros()
        states, at = _best_in_rows(entered, entered.data)
        rows = entered.indices[at].tolist()
        return {state: divmod(row, len(actions)) for state, row in zip(states, rows, strict=True)}

    def after(label: Callable[[int, int], str]) -> Callable[[list[int]], list[str]]:
        def words(states: list[int]) -> list[str]:
            labels = (label(*arrivals()[s]) if s in arrivals() else "" for s in states)
            return [text and f"after {shortened(text, _LONGEST_LABEL)}" for text in labels]

        return words

    for qualify in by_reward, after(lambda state, _: plain[state]), after(lambda _, a: actions[a]):
        for states in _alike(names):
            if len(set(words := qualify(states))) > 1:
                for state, more in zip(states, words, strict=True):
                    if "after " not in names[state][len(plain[state]) :]:
                        names[state] = ", ".join(filter(None, (names[state], more)))
    return _numbered([name or "usual" for name in names])


def _ranges(shown: sparse.csr_array, encoder: Encoder) -> tuple[sparse.csr_array, list[str], Array]:
    """[state, range]: the counts in each stretch of a feature's bins, its words and its feature."""
    counts, texts, features = [np.zeros((shown.shape[0], 0))], [], []
    for index, feature in enumerate(encoder.features):
        if (size := feature.size) > _MOST_BINS_FOR_RANGES:
            continue
        widths = [1] if isinstance(feature, Groups) else range(1, size)
        bins = np.arange(size + 1)  # the last is for a missing reading
        inside = [(low <= bins) & (bins < low + w) for w in widths for low in range(size + 1 - w)]
        inside.append(bins == size)
        symbols = np.arange(len(encoder.combinations))
        cells = np.ones(len(symbols)), (symbols, encoder.combinations[:, index] % (size + 1))
        by_bin = (shown @ sparse.csr_array(cells, (len(symbols), size + 1))).toarray()
        counts.append(by_bin @ np.array(inside).T)
        texts += [bins_text(feature, allowed) for allowed in inside]
        features += [index] * len(inside)
    return sparse.csr_array(np.hstack(counts)), texts, np.array(features)


def _best_in_rows(table: sparse.csr_array, merit: Array) -> tuple[list[int], Array]:
    """The rows that have entries, and where in `table.data` each has its first of most `merit`."""
    row = np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))
    best = np.lexsort((table.indices, -merit.round(9), row))[run_starts(row)]
    return row[best].tolist(), best


def _rounded(reward: float, spread: float) -> str:
    """With two digits of the `spread`, and no more."""
    return f"{round(reward, 1 - int(np.floor(np.log10(spread)))) + 0:g}"


def _alike(names: list[str]) -> list[list[int]]:
    groups = defaultdict(list)
    for state, name in enumerate(names):
        groups[name].append(state)
    return [states for states in groups.values() if len(states) > 1]


def _numbered(names: list[str]) -> tuple[str, ...]:
    uses, numbers = Counter(names), Counter[str]()
    for state, name in enumerate(names):
        while uses[names[state]] > (names[state] == name):
            numbers[name] += 1
            names[state] = f"{name} #{numbers[name]}"
    return tuple(names)
