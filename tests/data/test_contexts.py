from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pomdp_learn.data.contexts import Contexts
from pomdp_learn.data.experience import STEP
from pomdp_learn.data.symbols import symbols_of

EDGES = np.array([0.5])


def random_steps(seed, size=120):
    rng, steps = np.random.default_rng(seed), np.zeros(size, STEP)
    for name, chance in (("observation", 0.3), ("action", 0.2), ("reward", 0.1)):
        steps[name] = rng.random(size) < chance
    begins = np.r_[True, rng.random(size - 1) < 0.1]
    steps["time"] = np.arange(size) - np.flatnonzero(begins)[np.cumsum(begins) - 1]
    return steps


def histories(steps):
    """Each step's tokens, newest first."""
    found = []
    for before, step in zip(np.roll(steps, 1), steps, strict=True):
        link = 1 + 2 * int(before["action"]) + int(before["reward"])
        found.append((int(step["observation"]), *((link, *found[-1]) if step["time"] else (0,))))
    return found


def spelled(contexts):
    words = [()]
    for suffix, token in zip(contexts.suffix[1:], contexts.token[1:], strict=True):
        words.append((*words[suffix], token))
    return words


def longest(history, words):
    return max((word for word in words if history[: len(word)] == word), key=len)


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 9))
def test_contexts_are_the_common_histories_with_their_counts(seed, least, length):
    steps = random_steps(seed)
    counts = Counter(h[:n] for h in histories(steps) for n in range(min(len(h), length) + 1))
    contexts = Contexts.of(steps, least, length, EDGES)
    words = spelled(contexts)
    assert set(words) == {word for word, n in counts.items() if n >= least or len(word) < 2}
    totals = contexts.totals(contexts.action_counts(steps, 2)).sum(axis=1)
    assert totals.tolist() == [counts[word] for word in words]


@given(st.integers(0, 1000), st.integers(1, 8))
def test_the_automaton_keeps_to_the_longest_context_after_pruning(seed, least):
    steps, fresh = random_steps(seed), random_steps(seed + 1)
    every = Contexts.of(steps, least, 9, EDGES)
    some, _ = every.only(np.random.default_rng(seed).random(len(every)) < 0.2)
    words, at = spelled(some), some.locate(fresh)
    assert [words[context] for context in at] == [longest(h, words) for h in histories(fresh)]
    symbols = symbols_of(fresh["observation"][1:], fresh["reward"][:-1], EDGES)
    followed = some.successors(fresh["action"][:-1], symbols)[at[:-1], np.arange(len(symbols))]
    assert (
        np.where(fresh["time"][1:], followed, some.starts(fresh["observation"][1:])) == at[1:]
    ).all()
