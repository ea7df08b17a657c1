"""Lookup tables and large policies read well, and say what the policy really does."""

import itertools
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pomdp_learn as pl
from pomdp_learn.cli.main import main
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.context_controllers import lookup_table
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Thresholds
from pomdp_learn.policies.task import Task
from pomdp_learn.report.lookup import lookup_of


def controller(actions, observations, taken, *moves, encoder=None):
    """Node n takes `taken[n]`. `moves` are (node, observation, target), with None for the start."""
    count, start = len(actions), len(taken) * len(actions)
    rows = (
        (start if node is None else node * count + taken[node], seen, target, 1.0)
        for node, seen, target in moves
    )
    return pl.Controller(
        actions=Alphabet.of(actions),
        observations=observations,
        moves=build_moves(start, *rows),
        choices=np.eye(count)[list(taken)],
        reward_edges=NO_EDGES,
        encoder=encoder,
    )


def table(actions, observations, entries, encoder=None):
    nodes, seen = range(len(actions)), np.arange(len(entries))
    moves = ((node, seen, np.array(entries, int)) for node in (*nodes, None))
    return controller(actions, observations, nodes, *moves, encoder=encoder)


def believing(entries, actions):
    """A belief policy whose state is the observation."""
    states, count = np.arange(len(entries)), len(actions)
    rows = np.arange(len(states) * count)
    after = (rows // count + 1) % len(states)
    return pl.BeliefPolicy(
        actions=Alphabet.of(actions),
        observations=Alphabet.of(states),
        moves=build_moves(len(rows), (rows, after, after, 1.0), (len(rows), 0, 0, 1.0)),
        reward_edges=NO_EDGES,
        vectors=np.eye(count)[entries],
        vector_actions=np.arange(count, dtype=np.int32),
        rewards=np.zeros((len(states), count)),
    )


def sensors(**cuts):
    rows = list(itertools.product(*([*own, own[-1] + 1] for own in cuts.values())))
    rows = ObservationTable(tuple(map(Column, [*cuts, "noise"])), np.c_[rows, np.ones(len(rows))])
    return Encoder.of([Thresholds(name, np.array(own)) for name, own in cuts.items()], rows)


def test_a_controller_is_called_a_table_only_if_it_acts_as_one():
    rng, seen, found, tables = np.random.default_rng(0), Alphabet.of("xy"), 0, 0
    for _ in range(150):
        moves = [
            (node, symbol, rng.integers(3))
            for node in (None, 0, 1, 2)
            for symbol in (OTHER, 0, 1)
            if rng.random() < 0.7 or (node, symbol) == (None, OTHER)
        ]
        policy = controller("ab", seen, rng.integers(2, size=3), *moves)
        actor, acts = policy.actor(), set()
        for stream in itertools.product("xy", repeat=4):
            acts.add((stream[0], actor.reset(stream[0])))
            acts.update((symbol, actor.step(symbol, 0)) for symbol in stream[1:])
        lookup = lookup_of(policy)
        tables += len(acts) == 2
        if lookup:
            found += 1
            assert acts == set(
                zip(
                    "xy",
                    np.array([*"ab"])[lookup.choices[lookup.entries].argmax(axis=1)],
                    strict=True,
                )
            )
    assert (
        10 < 0.8 * tables < found < 140
    )  # a fallback that only a new label could take is memory too


def test_blackjack_reads_like_a_strategy_card():
    hands = [(total, dealer, 0) for total in range(4, 22) for dealer in range(1, 11)]
    hands += [(total, dealer, 1) for total in range(12, 22) for dealer in range(1, 11)]
    names = "total", "dealer", "ace"
    encoder = Encoder.of_distinct(
        ObservationTable(tuple(map(Column, names)), np.array(hands, float)), names
    )

    def hits(total, dealer, ace):
        if ace:
            return total < 18 or (total == 18 and dealer in (1, 9, 10))
        return total < 17 and not (
            total > 12 and 2 <= dealer <= 6 or total == 12 and 4 <= dealer <= 6
        )

    policy = table(
        ["stick", "hit"], encoder.symbols, [hits(*hand) for hand in sorted(hands)], encoder
    )
    assert pl.describe(policy).splitlines() == [
        "             dealer",
        " ace, total   1  2  3  4  5  6  7  8  9 10",
        " 0, 4 to 11   H  H  H  H  H  H  H  H  H  H",
        "      0, 12   H  H  H  S  S  S  H  H  H  H",
        "0, 13 to 16   H  S  S  S  S  S  H  H  H  H",
        "0, 17 to 21   S  S  S  S  S  S  S  S  S  S",
        "1, 12 to 17   H  H  H  H  H  H  H  H  H  H",
        "      1, 18   H  S  S  S  S  S  S  S  H  H",
        "1, 19 to 21   S  S  S  S  S  S  S  S  S  S",
        "S = stick; H = hit",
    ]


@pytest.mark.parametrize("kind", ["controller", "belief"])
def test_five_hundred_observations_fit_a_screen_and_read_back(kind):
    actions = ["south", "north", "east", "west", "pickup", "dropoff"]
    entries = np.random.default_rng(0).integers(6, size=500)
    if kind == "belief":
        policy = believing(entries, actions)
    else:
        policy = table(actions, Alphabet.of(range(500)), entries)
    lines = pl.describe(policy).splitlines()
    assert len(lines) < 30 and max(map(len, lines)) < 100
    letters = [letter for line in lines[2:-1] for letter in line.split()[1:]]
    assert letters == [actions[entry][0].upper() for entry in entries]


def test_observations_that_only_fall_to_the_default_are_dots():
    seen, taken = np.arange(0, 200, 2), np.random.default_rng(0).integers(2, size=100)
    policy = lookup_table(seen, taken, Task(Alphabet.of("ab"), Alphabet.of(range(400))))
    lines, usual = pl.describe(policy).splitlines(), policy.actor().reset(1)
    assert lines[2].split()[1:5] == ["AB"[taken[0]], ".", "AB"[taken[1]], "."]
    assert lines[-1] == f"At a dot, or anything not shown, it takes {usual}."


def test_thresholds_read_as_rules_and_on_edges():
    encoder = sensors(vibration=[1.5, 3.2], heat=[40.0])
    shaking = encoder.combinations[:, 0] == 2
    rules = pl.describe(table(["run", "service"], encoder.symbols, shaking, encoder))
    assert rules == "vibration <= 3.2 -> run\nvibration > 3.2 -> service"
    drawn = table(["run", "service"], encoder.symbols, shaking, encoder)._repr_html_()
    assert ">vibration &gt; 3.2</text>" in drawn
    moves = (None, OTHER, 0), (0, OTHER, 0), (0, np.flatnonzero(shaking), 1), (1, OTHER, 0)
    text = pl.describe(
        controller(["run", "service"], encoder.symbols, [0, 1], *moves, encoder=encoder)
    )
    assert "node 0: run\n    vibration > 3.2 -> 1\n    vibration <= 3.2 -> 0\n" in text


def test_joint_labels_read_by_their_columns():
    columns = Column("area", Alphabet.of(["Rural", "Urban"])), Column("visits")
    rows = ObservationTable(columns, np.array([*itertools.product(range(2), range(5))], float))
    labels = rows.as_labels()[0]
    policy = table(["wait", "mail"], labels, [v[0] == "Rural" and v[1] > 1 for v in labels.values])
    assert "area = Rural and visits >= 2 -> mail" in pl.describe(policy)


def test_an_edge_for_all_other_observations_is_not_lost():
    moves = (None, OTHER, 0), (0, 0, 0), (0, OTHER, 1), (1, OTHER, 2), (2, OTHER, 0)
    assert "x -> 0\n    other -> 1" in pl.describe(
        controller("ab", Alphabet.of("xy"), [0, 0, 1], *moves)
    )


def test_an_exception_for_one_class_of_reward_says_so():
    moves = (None, OTHER, 0), (0, OTHER, 0), (0, 1, 1), (1, OTHER, 0)  # symbol 1 is x, rewarded
    policy = replace(controller("ab", Alphabet.of("xy"), [0, 1], *moves), reward_edges=np.ones(1))
    actor = policy.actor()
    assert [actor.reset("x"), actor.step("x", 0), actor.step("x", 2)] == ["a", "a", "b"]
    assert "x with reward > 1 -> 1" in pl.describe(policy)


def by_hand(document):
    Path("rule.json").write_text(json.dumps(document))
    return pl.describe(pl.load("rule.json"))


@pytest.mark.parametrize("declared", [{}, {"observations": ["x", "y", "z"]}])
@pytest.mark.parametrize(
    ("edges", "lines"),
    [
        ({"x": "b"}, ["x -> 1", "other -> 0"]),
        ({"x": "b", "y": "a", "other": "a"}, ["x -> 1", "y, other -> 0"]),
        (
            {"x and reward < 0": "b", "y": "a"},
            ["x with reward < 0 -> 1", "x with reward >= 0, y, other -> 0"],
        ),
    ],
)
def test_what_a_person_left_unsaid_is_shown_as_it_acts(edges, lines, declared):
    nodes = {"a": {"action": "run", "next": edges}, "b": {"action": "fix", "next": "a"}}
    text = by_hand({"start": "a", "nodes": nodes, **declared})
    assert text.split("node 0: run\n    ")[1].split("\nnode 1")[0].split("\n    ") == lines


def test_an_edge_that_was_deleted_from_an_export_is_shown_to_stay():
    moves = (None, OTHER, 0), (0, 0, 1), (1, OTHER, 0)
    policy = replace(controller("ab", Alphabet.of("xy"), [0, 1], *moves), discount=0.9)
    assert "x -> 1\n    other -> 0" in pl.describe(policy)


@pytest.mark.parametrize(
    "condition",
    ["reward = -1", "reward >= 0", "reward > 100000.5", "heat < 0", "20 <= heat < 80"],
)
def test_a_threshold_is_shown_as_it_was_written(condition):
    text = by_hand({"rules": {condition: "fix", "other": "run"}})
    assert any(line.strip().startswith(f"{condition} -> ") for line in text.splitlines())


def test_show_stays_short_for_large_policies(capsys):
    rng, seen = np.random.default_rng(0), np.arange(20_000)
    names = Alphabet.of(f"place-{at}" for at in seen)
    tangle = ((node, seen[:300], rng.integers(300, size=300)) for node in (None, *range(300)))
    entries = rng.integers(2, size=len(seen))
    for policy in (
        table("ab", names, entries),
        believing(entries, "ab"),
        controller("ab", names, entries[:300], *tangle),
    ):
        policy.save("policy.npz")
        main(["show", "policy.npz"])
        text = capsys.readouterr().out
        assert len(text) < 8000 and re.search(r"and [\d,]+ more", text)
    believing(entries, "ab").save("policy.npz")
    main(["show", "policy.npz", "--json"])
    assert list(json.loads(capsys.readouterr().out)["table"].values()) == [
        "ab"[at] for at in entries
    ]
