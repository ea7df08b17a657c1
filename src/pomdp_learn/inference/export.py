"""A hidden model as an ordinary POMDP, for other tools."""

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array, grouped, spans
from pomdp_learn.data.symbols import pack, reward_classes, unpack
from pomdp_learn.inference.sequences import OPENING, Coding
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.model import Model
from pomdp_learn.policies.task import Task

_MOST_EMISSIONS = 2_000_000


def from_tables(
    coding: Coding,
    tables: tuple[Array, Array],
    beginning: tuple[Array, Array],
    rewards: Array,
    task: Task,
    show_rewards: bool,
) -> Model:
    """A dense model, from its (transitions, emissions) and its (first observations, start).

    A POMDP's observation depends on the next state alone, so here a state is a pair: a hidden
    state, and the class c of the reward that led to it.

        T((s, c), a, (s', c')) = transitions[event(a, c'), s, s']
        O(a, (s', c'), (o, c')) = emissions[a, o, s']

    Every ending leads to one last state. Without `show_rewards`, the observation is o alone.
    """
    (transitions, emissions), (first, start), states = tables, beginning, len(rewards)
    event, state, after = np.nonzero(transitions[OPENING + 1 :])
    event += OPENING + 1
    # Pairs are numbered c * states + s. Those with c = 0 also serve for the start.
    arrival = reward_classes(coding.edges, coding.reward)[event] * states + after
    pairs = np.unique(np.r_[np.arange(states), arrival[~coding.ends[event]]])
    end, (pair_class, pair_state) = len(pairs), np.divmod(np.r_[pairs, 0], states)
    target = np.where(coding.ends[event], end, np.searchsorted(pairs, arrival))
    cells, actions = (coding.action[event] * states + state, target), coding.actions
    moved = sparse.csr_array((transitions[event, state, after], cells), (actions * states, end + 1))
    moved = moved[(np.arange(actions)[:, None] * states + pair_state).ravel()].tolil()
    moved[end :: end + 1] = np.eye(1, end + 1, end)

    classes = len(coding.edges) + 1 if show_rewards else 1
    seen = np.union1d(coding.observations, first)
    symbol = pack(
        np.searchsorted(seen, coding.observations), pair_class[:, None] % classes, classes
    )
    emitted = np.zeros((actions + 1, end + 1, len(seen) * classes))
    emitted[:, np.arange(end + 1)[:, None], symbol] = emissions.transpose(0, 2, 1)[:, pair_state]
    for kind in np.flatnonzero(coding.implied >= 0):
        own = reward_classes(coding.edges, coding.reward[kind])
        shown = pack(np.searchsorted(seen, coding.implied[kind]), own % classes, classes)
        emitted[coding.action[kind], pair_class == own] = np.eye(1, emitted.shape[2], shown)
    shows_first = len(first) > 1 and not task.continuing
    used = np.flatnonzero(emitted[: actions + shows_first].any(axis=(0, 1)))
    names = [
        task.observations.names[observation] + (f"-r{reward_class}" if classes > 1 else "")
        for observation in seen
        for reward_class in range(classes)
    ]
    return Model.build(
        states=[f"s{pair % states}-r{pair // states}" for pair in pairs] + ["end"],
        actions=task.actions.names,
        observations=[names[index] for index in used],
        transitions=moved,
        emissions=emitted[:actions][..., used],
        rewards=np.vstack([rewards[pair_state[:end]], np.zeros(actions)]).T,
        ends=lambda _, __, after, ___: after == end,
        discount=task.discount,
        start=np.r_[start.sum(axis=0), np.zeros(end + 1 - states)],
        first_observations=emitted[actions][:, used] if shows_first else None,
    )


def from_dynamics(dynamics: Dynamics, task: Task, classes: int) -> Model | None:
    """Dynamics with that many reward `classes`, unless they are too large for a POMDP's tables.

    Here a state is a pair of one of theirs and the symbol that it was reached with.
    """
    moves, actions = dynamics.moves, len(task.actions)
    is_start = moves.row == moves.start_row
    symbol = np.where(is_start, pack(moves.symbol, 0, classes), moves.symbol)
    pair, first = grouped(moves.target, symbol)
    symbols, shows = np.unique(symbol[first], return_inverse=True)
    end, state = len(first), moves.target[first]
    if actions * end * len(symbols) > _MOST_EMISSIONS:
        return None
    rows = (state * actions + np.arange(actions)[:, None]).ravel()
    lengths = np.diff(moves.offsets)[rows]
    move, padded_rows = spans(moves.offsets[rows], lengths), np.arange(len(rows))
    cells = np.repeat(padded_rows + padded_rows // end, lengths), pair[move]
    moved = sparse.csr_array((moves.weight[move], cells), (actions * (end + 1), end))
    ending = np.maximum(1 - moved.sum(axis=1), 0).round(12)
    emitted = 1.0 * (np.r_[shows, 0][:, None] == np.arange(len(symbols)))
    observation, reward_class = unpack(symbols, classes)
    return Model.build(
        states=[f"s{s}-r{reward_class[at]}" for s, at in zip(state, shows, strict=True)] + ["end"],
        actions=task.actions.names,
        observations=[
            task.observations.names[seen] + (f"-r{own}" if classes > 1 else "")
            for seen, own in zip(observation, reward_class, strict=True)
        ],
        transitions=sparse.hstack([moved, ending[:, None]]).tolil(),
        emissions=np.tile(emitted, (actions, 1, 1)),
        rewards=np.vstack([dynamics.rewards[state], np.zeros(actions)]).T,
        ends=lambda _, __, after, ___: after == end,
        discount=task.discount,
        start=np.bincount(pair[is_start], moves.weight[is_start], end + 1),
        first_observations=None if task.continuing else emitted,
    )
