"""Policies that use every feature, and streams to run them on."""

import warnings
from dataclasses import replace

import numpy as np

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Groups, LabelScores, Reading, Thresholds, WeightedSum

HOSTILE = [
    *['"); exit(3); //', "'''\"\"\"", "*/ int x = ; /*", "??/", "a\\", "two\nlines\r", "nul\0byte"],
    *["nul", "é水\u202e\U0001f600", "\ud800", "other", "reward", "x and reward > 0.5", "'other'"],
    *["{{ 7 * 7 }} %s", " ", "a  b", "names", "note", "3", "-", "A", "a"],
]


def random_policy(kind, actions, observations, seed=0, nodes=4, **fields):
    """With gaps in its moves, and an action that it never takes."""
    rng, count, edges = np.random.default_rng(seed), len(actions), np.array([-0.5, 0.5])
    choices = rng.dirichlet(np.ones(count), nodes) * (rng.random((nodes, count)) < 0.4)
    choices[:, -1], choices[np.arange(nodes), rng.integers(count - 1, size=nodes)] = 0, 1
    choices /= choices.sum(axis=1, keepdims=True)
    is_controller, moves = kind is pl.Controller, []
    rows = np.flatnonzero(np.r_[(choices.ravel() > 0) | (rng.random(choices.size) < 0.2), True])
    for row in rows:
        symbols = np.arange(len(observations) * (1 if row == rows[-1] else 3))
        symbols = rng.choice(symbols, len(symbols) // 2 + 1, replace=False).tolist()
        for symbol in symbols + [OTHER] * bool(is_controller and row % 3):
            targets = rng.choice(nodes, rng.integers(1, 3), replace=False)
            chances = rng.dirichlet(np.ones(len(targets))) / (1 if is_controller else len(symbols))
            moves.append((row, symbol, targets, chances))
    fields |= {"actions": actions, "observations": observations, "reward_edges": edges}
    fields["moves"] = build_moves(choices.size, *moves)
    if is_controller:
        return kind(choices=choices, **fields)
    return kind(
        vectors=rng.normal(size=(nodes, 6)),
        vector_actions=rng.integers(count - 1, size=6).astype(np.int32),
        rewards=rng.normal(size=choices.shape),
        **fields,
    )


def every_feature():
    """An encoder that has met only some combinations of its bins."""
    rng, sites = np.random.default_rng(1), Alphabet.of(HOSTILE[:8], open_ended=True)
    names = "site*/\n", "idle", "heat ??/", "gear", "reward"
    columns = Column(names[0], sites), *map(Column, names[1:])
    cells = np.c_[rng.integers(8, size=60), rng.normal(size=(60, 4))]
    cells[:, 3] = rng.integers(1, 3, 60)
    cells[rng.random(cells.shape) < 0.1] = np.nan
    table = ObservationTable(columns, cells)
    terms = Reading(names[2], -1.0, 1.5), Reading("reward", -2.0, 2.0, 0.25)
    terms += (LabelScores(names[0], Alphabet.of(HOSTILE[:3]), np.array([1.0, -1.0, 0.3])),)
    fill, cuts = rng.normal(size=(3, 3)) / 3, np.array([-0.3, 0.4])
    features = (
        replace(Groups.of_distinct(table, names[0]), groups=np.arange(8, dtype=np.int32) % 2),
        Thresholds(names[2], np.array([-0.5, 0.1])),
        Groups.of_distinct(table, "gear"),
        WeightedSum("score", terms, rng.normal(size=3), 0.1, rng.normal(size=3), fill, cuts),
    )
    return Encoder.of(features, table)


def examples():
    actions = Alphabet.of(HOSTILE[6:12])
    labels, encoder = Alphabet.of(HOSTILE, open_ended=True), every_feature()
    blind = Encoder.blind(encoder.columns)
    numbered = Alphabet.numbered(["go", "wait", "stop"]), Alphabet.numbered(["low", "high"])
    return {
        "controller": random_policy(pl.Controller, actions, labels, discount=0.9),
        "belief": random_policy(pl.BeliefPolicy, actions, labels, planned_discount=0.8),
        "row controller": random_policy(pl.Controller, actions, encoder.symbols, encoder=encoder),
        "row belief": random_policy(pl.BeliefPolicy, actions, encoder.symbols, encoder=encoder),
        "blind": random_policy(pl.Controller, actions, blind.symbols, encoder=blind),
        "numbered": random_policy(pl.Controller, *numbered, continuing=True),
    }


def stream_for(policy, length=400):
    """Calls to an actor: (whether it is a reset, observation, reward, mask, action imposed)."""
    rng, calls = np.random.default_rng(2), []

    def label(labels):
        known = [*labels.names, *["never met"] * labels.open_ended]
        return known[rng.integers(len(known))]

    def cell(column):
        number = float(rng.choice([rng.normal(), 0.1, 1, 1, 2, 2, 3.2, 4]))
        return None if rng.random() < 0.15 else label(column.labels) if column.labels else number

    for step in range(length):
        if policy.encoder:
            seen = {column.name: cell(column) for column in policy.encoder.columns}
        else:
            seen = label(policy.observations)
        mask = rng.random(len(policy.actions)) < 0.4
        taken = policy.actions.names[rng.integers(len(mask))] if rng.random() < 0.2 else None
        reward = float(rng.choice([-1, -0.5, 0, 0.5, 2]))
        allowed = mask.tolist() if mask.any() and rng.random() < 0.4 else None
        calls.append((step == 0 or rng.random() < 0.1, seen, reward, allowed, taken))
    return calls


def actions_of(actor, calls):
    with warnings.catch_warnings(action="ignore", category=pl.PomdpWarning):
        return [
            actor.reset(seen, allowed) if starts else actor.step(seen, reward, allowed, taken)
            for starts, seen, reward, allowed, taken in calls
        ]
