"""A behaviour policy's own memory, learned as hidden states that predict its actions.

Contexts cannot count, nor hold a cue for long. The hidden model's search can, once the roles are
swapped: what it saw drives the states, and what it did is their outcome.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from pomdp_learn.core.arrays import Array
from pomdp_learn.data.experience import joined
from pomdp_learn.data.symbols import symbols_of, unpack
from pomdp_learn.inference.dense_model import DenseModel
from pomdp_learn.inference.messages import PRIOR
from pomdp_learn.inference.search import Search
from pomdp_learn.inference.sequences import OPENING, Sequences
from pomdp_learn.models.moves import build_moves
from pomdp_learn.policies.policy import Controller
from pomdp_learn.policies.task import Task

_MOST_STATES = 32
_MOST_STEPS = 20_000


class Imitation(NamedTuple):
    """A clone, one that always takes its `usual` action, and its `evidence` for those logged."""

    controller: Controller
    usual: Controller
    evidence: float


def by_hidden_states(steps: Array, task: Task, edges: Array) -> Imitation | None:
    """None if no memory is found. Rewards are sorted at `edges`."""
    whole, steps, actions = len(steps), steps[:_MOST_STEPS], len(task.actions)
    before = np.where(steps["time"] > 0, np.roll(steps["reward"], 1), -np.inf)
    symbols, seen = np.unique(symbols_of(steps["observation"], before, edges), return_inverse=True)
    if not steps["time"].any() or len(symbols) * actions > _MOST_STATES**2:
        return None
    swapped = joined(steps)
    swapped["action"], swapped["reward"] = seen, steps["action"]
    swapped["observation"] = swapped["next_observation"] = swapped["terminated"] = 0
    data = Sequences(swapped, len(symbols), np.arange(actions - 1) + 1 / 2)
    counts = Search(data, _MOST_STATES, 1).converge(np.random.default_rng([task.seed, 2]))
    if counts.states == 1:
        return None
    model, coding = DenseModel(counts, task), counts.coding
    probabilities, seen_often = np.zeros((2, len(symbols), counts.states, actions, counts.states))
    cells = coding.action[OPENING + 1 :], slice(None), coding.reward[OPENING + 1 :].astype(int)
    probabilities[cells], seen_often[cells] = (
        model.transitions,
        counts.transitions[OPENING + 1 :] > PRIOR,
    )
    probabilities *= np.where(seen_often.any(axis=(2, 3), keepdims=True), seen_often, 1)
    probabilities /= probabilities.sum(axis=(2, 3), keepdims=True)
    # No state follows an action that always ends the episode, so one node will do for it.
    final = np.bincount(steps["action"], ~steps["terminated"], actions) == 0
    probabilities[:, :, final] = probabilities[:, :, final].sum(axis=3, keepdims=True) * np.eye(
        1, counts.states
    )
    initial = model.initial * (model.initial * counts.states > PRIOR)
    copies = (
        _controller(task, edges, symbols, initial, probabilities, usual) for usual in (False, True)
    )
    evidence = counts.evidence * whole / len(steps)
    return Imitation(next(copies), next(copies), evidence)


def _controller(
    task: Task, edges: Array, symbols: Array, initial: Array, probabilities: Array, usual: bool
) -> Controller:
    """A node for each (state, action). With `usual`, only the likeliest choices are kept.

    `probabilities[i, state, action, next state]` is what is done on seeing `symbols[i]`, and
    `initial` is [state].
    """
    _, states, actions, _ = probabilities.shape
    observation, reward_class = unpack(symbols, len(edges) + 1)
    opening = np.einsum("z,izat->iat", initial, probabilities)[:, None]
    opening = np.where((reward_class == 0)[:, None, None, None], opening, 0)
    # The start is one more state. Nodes are numbered action * states + state.
    table = np.concatenate([probabilities, opening], axis=1)
    if usual:
        table = (
            table * (np.arange(actions) == table.sum(axis=3).argmax(axis=2)[..., None])[..., None]
        )
    table = table.reshape(len(table), states + 1, -1)
    if usual:
        table = table * (np.arange(table.shape[2]) == table.argmax(axis=2)[..., None])
    table = table / (table.sum(axis=2, keepdims=True) + 1e-300)
    origin = np.r_[np.tile(np.arange(states), actions), states]
    graph = sparse.csr_array(np.c_[table.sum(axis=0)[origin], np.zeros(len(origin))])
    kept = csgraph.breadth_first_order(graph, len(origin) - 1, return_predecessors=False)[1:]
    taken, inner, first = kept // states, table[:, origin[kept]][..., kept], table[:, -1, kept]
    node = np.arange(len(kept))
    moves = build_moves(
        len(kept) * actions,
        ((node * actions + taken)[:, None], symbols[:, None, None], node, inner),
        (len(kept) * actions, observation[:, None], node, first),
    )
    choices = 1.0 * (taken[:, None] == np.arange(actions))
    return Controller(moves=moves, choices=choices, reward_edges=edges, **task.policy_fields)
