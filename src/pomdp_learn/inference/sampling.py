"""Drawing the hidden states around each recorded step, given its whole episode."""

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import goes_on
from pomdp_learn.data.symbols import symbols_of
from pomdp_learn.inference.hidden_model import Beliefs, HiddenModel

_ENTRIES = 100_000  # samples times steps
_MOST_SAMPLES = 16
_NEGLIGIBLE = 1e-4


def states_around(
    model: HiddenModel, steps: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """[sample, step] each: the state s before the step, and the state s' after it, if it goes on.

    s' is drawn from the smoothed belief. Then P(s | s') ~ filtered(s) P(symbol, s' | s, action).
    """
    smoothed, filtered = _sparse(model.likely_states(steps)), _sparse(model.beliefs(steps))
    edges = model.counts.coding.edges
    moves, step = model.dynamics(edges).moves, filtered.tocoo().coords[0]
    symbols = symbols_of(steps["next_observation"], steps["reward"], edges)
    width = max(int(moves.symbol.max()), int(symbols.max())) + 1
    known = (moves.row * width + moves.symbol) * model.size + moves.target
    rows = filtered.indices.astype(np.int64) * len(model.task.actions) + steps["action"][step]
    wanted = (rows * width + symbols[step]) * model.size

    def sample() -> tuple[Array, Array]:
        alone = _drawn(smoothed, smoothed.data, rng)
        after = np.roll(alone, -1)
        at = np.minimum(np.searchsorted(known, keys := wanted + after[step]), len(known) - 1)
        weights = filtered.data * moves.weight[at] * (known[at] == keys)
        is_explained = goes_on(steps) & (np.bincount(step, weights, len(steps)) > 0)
        return np.where(is_explained, _drawn(filtered, weights, rng), alone), after

    samples = int(np.clip(_ENTRIES // len(steps), 1, _MOST_SAMPLES))
    before, after = zip(*(sample() for _ in range(1 if model.is_visible else samples)), strict=True)
    return np.array(before, np.int64), np.array(after, np.int64)


def _sparse(beliefs: Beliefs) -> sparse.csr_array:
    if isinstance(beliefs, np.ndarray):
        beliefs[beliefs < _NEGLIGIBLE] = 0
    return sparse.csr_array(beliefs)


def _drawn(beliefs: sparse.csr_array, weights: Array, rng: np.random.Generator) -> Array:
    """[step]: one of its states, in proportion to the `weights` of its entries."""
    step = beliefs.tocoo().coords[0]
    totals = np.bincount(step, weights, beliefs.shape[0])
    running = np.r_[0, np.cumsum(weights / (totals[step] + 1e-300))]
    at = np.searchsorted(running, running[beliefs.indptr[:-1]] + rng.random(len(totals))) - 1
    return beliefs.indices.take(np.minimum(at, beliefs.indptr[1:] - 1), mode="clip")
