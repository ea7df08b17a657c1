"""Acting as Stable-Baselines3 expects: in a batch of environments, whose caller keeps memory."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.core.errors import PomdpError, PomdpWarning
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.masks import allowed_actions
from pomdp_learn.data.symbols import NO_EDGES, unpack
from pomdp_learn.data.validation import check_alphabet
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.models.moves import build_moves
from pomdp_learn.policies.memory import (
    BELIEF,
    UNMASKED,
    Machine,
    act,
    begin,
    blank_memory,
    remember,
)
from pomdp_learn.policies.recognising import Recogniser
from pomdp_learn.policies.recovery import recovery_moves

State = tuple[Array, Array, Array]
"""Each memory's nodes and weights [environment, entry], padded with zeros, and its last action."""


class Predictor:
    """`Policy.predict`, for a filtering `machine`."""

    def __init__(self, machine: Machine, actions: Alphabet, recogniser: Recogniser) -> None:
        check_alphabet("policy's actions", actions)
        self._machine = without_rewards(machine) if len(machine.reward_edges) else machine
        self._actions, self._recogniser = _as_numbers(actions), recogniser
        self._rng, self._warned = stream(0), False

    def predict(
        self, observation: Any, state: Any, episode_start: Any, deterministic: bool, masks: Any
    ) -> tuple[Array, State]:
        batch = self._as_batch(observation)
        symbols = [self._symbol(seen) for seen in batch or [observation]]
        machine, count = self._machine, len(symbols)
        starts = np.full(count, state is None)
        if episode_start is not None:
            starts |= _one_each("episode_start", np.ravel(episode_start), count).astype(bool)
        if state is not None:
            self._check(state, count)
        allowed = self._allowed(masks, count, batch is not None)
        memory, taken, held = blank_memory(machine), np.zeros(count, np.int64), []
        for i, symbol in enumerate(symbols):
            if starts[i]:
                begin(machine, memory, symbol, self._rng)
            else:
                nodes, weights, action = (part[i] for part in state)
                size = memory.size[0] = np.count_nonzero(weights)
                memory.nodes[:size], memory.weights[:size] = (
                    nodes[weights > 0],
                    weights[weights > 0],
                )
                remember(machine, memory, int(action), symbol, 0.0, self._rng)
            drawn = act(machine, memory, allowed[i], self._rng)
            taken[i] = memory.chances.argmax() if deterministic else drawn
            held.append([part[: memory.size[0]].copy() for part in (memory.nodes, memory.weights)])
        actions = np.array([self._actions.value(action) for action in taken.tolist()])
        nodes, weights = map(_padded, zip(*held, strict=True))
        return actions[0] if batch is None else actions, (nodes, weights, taken)

    def _as_batch(self, observation: Any) -> list[Any] | None:
        """Each environment's observation, or None if this is one and no batch."""
        if self._recogniser.is_whole(observation):
            return None
        batch, fits = _split(observation) or [], self._recogniser.fits
        # None may be a whole observation or one of its cells, so the others have to tell.
        first = next((item for item in batch if item is not None), None)
        is_batch = not fits(observation) if first is None else fits(first)
        return batch if batch and is_batch else None

    def _symbol(self, observation: Any) -> int:
        symbol, warning = self._recogniser.recognise(observation)
        if warning and not self._warned:
            warnings.warn(warning, PomdpWarning, stacklevel=4)
            self._warned = True
        return symbol

    def _allowed(self, masks: Any, count: int, is_batch: bool) -> list[Array]:
        if masks is None:
            return [UNMASKED] * count
        each: Any = masks if is_batch else [masks]
        if isinstance(masks, np.ndarray):
            each = np.atleast_2d(masks)
        return [
            allowed_actions(mask, self._actions) for mask in _one_each("action_masks", each, count)
        ]

    def _check(self, state: Any, count: int) -> None:
        """Refuse what would lead a kernel out of bounds."""
        size = len(self._machine.table)
        try:
            nodes, weights, actions = state
            check_array("nodes", nodes, np.int32, (count, None), 0, size - 1)
            check_array("weights", weights, np.float64, nodes.shape, 0, 1)
            check_array("actions", actions, np.int64, (count,), 0, len(self._actions) - 1)
            sound = (weights[weights > 0] > 1e-13).all() and weights.any(axis=1).all()
            require(sound and nodes.shape[1] <= size, "its weights are no distribution")
        except (TypeError, ValueError) as error:
            raise PomdpError(
                f"state must be None, or what predict last gave for these environments ({error})"
            ) from None


def without_rewards(machine: Machine) -> Machine:
    """The machine for one who is not told the rewards.

    A belief sums over them: P(o, s' | s, a) = sum_r P(o, r, s' | s, a). A controller has no such
    probabilities, so it weighs alike the classes of reward that it lists with an observation.
    """
    moves, row = machine.moves, machine.moves.row
    classes = np.where(row == moves.start_row, 1, len(machine.reward_edges) + 1)
    observation, weight = unpack(moves.symbol, classes)[0], moves.weight
    if machine.kind != BELIEF:
        first = run_starts(row, observation)
        weight = weight / np.repeat(np.add.reduceat(weight, first), np.diff(np.r_[first, len(row)]))
    merged = build_moves(moves.start_row, (row, observation, moves.target, weight))
    recovery = recovery_moves(merged, machine.actions, 1)
    return machine._replace(moves=merged, reward_edges=NO_EDGES, recovery=recovery)


def _as_numbers(actions: Alphabet) -> Alphabet:
    """A text log gives actions such as "0", where an environment needs 0."""
    if all(isinstance(x, str) and re.fullmatch("0|-?[1-9][0-9]{0,17}", x) for x in actions.values):
        return replace(actions, values=tuple(map(int, actions.values)))
    return actions


def _split(batch: Any) -> list[Any] | None:
    """A vector environment's observations one by one, or None if they cannot be such."""
    if isinstance(batch, np.ndarray):
        return list(batch) if batch.ndim else None
    if isinstance(batch, list) or (
        isinstance(batch, tuple) and all(isinstance(x, str) for x in batch)
    ):
        return list(batch)
    if not isinstance(batch, tuple | dict):
        return None
    parts = [_split(part) or [] for part in (batch.values() if isinstance(batch, dict) else batch)]
    if len(set(map(len, parts))) != 1:
        return None
    rows = list(zip(*parts, strict=True))
    return [dict(zip(batch, row, strict=True)) for row in rows] if isinstance(batch, dict) else rows


def _one_each(name: str, items: Any, count: int) -> Any:
    if len(items) != count:
        raise PomdpError(f"{name} has {len(items)} entries, for {count} observations")
    return items


def _padded(rows: tuple[Array, ...]) -> Array:
    padded = np.zeros((len(rows), max(map(len, rows))), rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded
