"""Policies as JSON: what we write comes back, and what people write is read or refused clearly."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from exporting import actions_of, examples, random_policy, stream_for
from gymnasium import spaces
from support import ROOT, same_policy

import pomdp_learn as pl
from pomdp_learn.cli.main import main
from pomdp_learn.data.provenance import Provenance
from pomdp_learn.running.spaces import actions_of as alphabet_of

EXAMPLES = examples()
TWICE = {
    "start": "fine",
    "nodes": {
        "fine": {"action": "run", "next": {"defect": "wary"}},
        "wary": {"action": "run", "next": {"defect": "fix", "other": "fine"}},
        "fix": {"action": "service", "next": "fine", "note": "two defects in a row"},
    },
}


def loaded(document, problem=None):
    Path("rule.json").write_text(document if isinstance(document, str) else json.dumps(document))
    return pl.load("rule.json", problem)


def round_trip(policy):
    pl.save(policy, "policy.json")
    return pl.load("policy.json")


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_policy_comes_back(name):
    policy, calls = EXAMPLES[name], stream_for(EXAMPLES[name])
    back = round_trip(policy)
    assert type(back) is type(policy) and same_policy(back, policy)
    for field in "actions", "observations", "discount", "continuing", "planned_discount":
        assert getattr(back, field, None) == getattr(policy, field, None)
    assert actions_of(back.actor(), calls) == actions_of(policy.actor(), calls)
    if policy.encoder:
        assert back.encoder.columns == policy.encoder.columns
        assert np.array_equal(back.encoder.ranges[2], policy.encoder.ranges[2]) or name == "blind"


def test_arrays_as_actions_and_the_log_it_was_fitted_to_come_back():
    actions = alphabet_of(spaces.Tuple([spaces.MultiDiscrete([2, 2]), spaces.Discrete(2)]))
    origin = Provenance(4000, 1.5, pl.read_log(ROOT / "examples" / "maintenance.csv").reading)
    policy = random_policy(pl.Controller, actions, actions, provenance=origin)
    back = round_trip(policy)
    assert (back.actions, back.observations) == (actions, actions) and same_policy(back, policy)
    assert vars(back.provenance) == vars(origin)


@pytest.mark.parametrize(
    "document",
    [
        TWICE,
        {"rules": {"reward > 0": "run", "other": "service"}},
        {"rules": {"defect": "service", "reward <= 0": "inspect", "other": "run"}},
        {"rules": {"site != north and 1 < a + b": "x", "gear == 2": "y", "other": "z"}},
    ],
)
def test_what_was_written_by_hand_survives_both_formats(document):
    policy = loaded(document)
    policy.save("policy.npz")
    calls = stream_for(policy)
    for back in round_trip(policy), pl.load("policy.npz"):
        assert actions_of(back.actor(), calls) == actions_of(policy.actor(), calls)


def test_named_nodes_need_no_list_of_labels():
    actor, seen = loaded(TWICE).actor(), ["defect", "part-ok", "defect", "defect", "serviced"]
    with warnings.catch_warnings(action="error"):
        taken = [actor.reset("start"), *map(actor.step, seen)]
    assert taken == ["run"] * 4 + ["service", "run"]
    env = pl.make("maintenance")
    actor, defect = loaded(TWICE, env).actor(), env.model.observations.find("defect")
    taken = [actor.reset(0), actor.step(defect), actor.step(defect)]
    assert [env.model.actions.names[action] for action in taken] == ["run", "run", "service"]


def test_a_reward_condition_covers_observations_that_are_not_named():
    by_reward = loaded({"rules": {"reward == -1": "service", "other": "run"}})
    by_label = loaded({"rules": {"defect": "service", "other": "run"}})
    values = [pl.evaluate(policy, "maintenance").value for policy in (by_reward, by_label)]
    assert values[0] == pytest.approx(values[1]) and values[0] > 15


@pytest.mark.parametrize(
    ("condition", "meeting", "failing"),
    [
        ("a > 3.2", [{"a": 3.3}], [{"a": 3.2}, {"a": None}]),
        ("a>=3.2", [{"a": 3.2}], [{"a": 3.1999999}]),
        ("-1 <= a < 1e1", [{"a": -1}], [{"a": 10}, {"a": -1.1}]),
        ("3 > oil level", [{"oil level": 2}], [{"oil level": 3}]),
        ("a is missing", [{"a": None}, {"a": float("nan")}], [{"a": 0}]),
        ("s in {n, 'e, w'}", [{"s": "e, w"}, {"s": "n"}], [{"s": "e"}, {"s": None}]),
        ("s != n and a > 0", [{"s": "new", "a": 1}], [{"s": "n", "a": 1}, {"s": None, "a": 1}]),
        ("a = 2.0", [{"a": 2}], [{"a": 2.5}]),
        ("a not in {1, 2} and a > 0", [{"a": 3}], [{"a": 1}, {"a": -1}]),
        ("'reward' > 0", [{"reward": 1}], [{"reward": 0}]),
        ("a - 2 * b > 1", [{"a": 4, "b": 1}], [{"a": 3, "b": 1}, {"a": 9, "b": None}]),
        ("observation not in {x, y}", ["z"], ["x", "y"]),
        ("'other'", ["other"], ["x"]),
        ("hear left", ["hear left"], ["hear"]),
        ("3", [3, "3"], [4]),
    ],
)
def test_conditions(condition, meeting, failing):
    actor = loaded({"rules": {"other": "no", condition: "yes"}}).actor()
    assert [actor.reset(x) for x in meeting + failing] == ["yes"] * len(meeting) + ["no"] * len(
        failing
    )


def test_chances_and_edges_for_each_action():
    tossing = {"action": {"a": 0.25, "b": 0.75}, "next": "toss", "after": {"a": "then"}}
    actor = loaded(
        {"start": "toss", "nodes": {"toss": tossing, "then": {"action": "c", "next": "toss"}}}
    ).actor()
    taken = "".join([actor.reset("x"), *(actor.step("x") for _ in range(3000))])
    assert taken.count("ac") == taken[:-1].count("a") and "bc" not in taken
    assert taken.count("b") / taken.count("a") == pytest.approx(3, rel=0.15)


def test_an_exported_threshold_can_be_replaced_everywhere():
    pl.save(loaded({"rules": {"heat > 3.2": "stop", "other": "go"}}), "policy.json")
    text = Path("policy.json").read_text()
    assert loaded(text.replace("3.2", "5")).actor().reset([4]) == "go"
    with pytest.raises(pl.PomdpError, match="'heat > 5'.*edges alike"):
        loaded(text.replace("[3.2]", "[5]"))
    free = {key: value for key, value in json.loads(text).items() if key != "encoder"}
    assert loaded(free).actor().reset([4]) == "stop"


def test_an_exported_encoder_of_labels_can_be_deleted():
    policy = loaded({"rules": {"site != north and heat >= 1": "stop", "other": "go"}})
    pl.save(policy, "policy.json")
    document, calls = json.loads(Path("policy.json").read_text()), stream_for(policy, 60)
    del document["encoder"]
    assert actions_of(loaded(document).actor(), calls) == actions_of(policy.actor(), calls)


def node(**changes):
    return {"nodes": {"a": {"action": "run", "next": "a"} | changes}}


def rule(condition, **more):
    return {"rules": {condition: "x", "other": "y"}, **more}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (node(next={"defect": "aa"}), '"a" > "next" > "defect": unknown node \'aa\'. Did you mean'),
        (node(action={"x": 0.5, "y": 0.4}), '"action": the probabilities sum to 0.9, not 1'),
        (node(action={"x": 1.5, "y": -0.5}), '"x": expected a number from 0 to 1'),
        (node(action={"x": "all"}), 'expected a number from 0 to 1, not "all"'),
        (node(action=None), '"action": expected a name'),
        (node(nxt="a"), "unknown key 'nxt'. Did you mean 'next'"),
        (node() | {"actions": ["walk"]}, "unknown action 'run'"),
        (node() | {"start": {"x": "a"}}, 'at "start": nothing applies to anything else'),
        (node() | {"start": {"reward > 0": "a", "other": "a"}}, "no reward yet"),
        ({"start": "a", "nodes": {"a": {"action": "x"}, "b": {}}}, "the key 'next' is missing"),
        ({"nodes": TWICE["nodes"]}, "the key 'start' is missing"),
        ({"nodes": {}}, "at least one node"),
        ('{"rules": {"x": "a", "x": "b", "other": "a"}}', "at \"rules\": the key 'x' is repeated"),
        ('{"rules":\n {"x": "a",}}', "line 2, column 1[12]: this is not JSON"),
        ('{"rules": {"other": "a"}, "discount": NaN}', '"discount": expected a number'),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ([], "expected an {object}"),
        ({"defect": "service"}, 'needs "nodes" or "rules"'),
        ({"version": 2}, "newer than this release"),
        ({"rules": {"a > 3": "x", "a > 5": "y", "other": "z"}}, '"a > 5": .*earlier lines'),
        ({"rules": {"a > 3": "x", "a <= 3": "y"}}, "nothing applies to 'a is missing'"),
        (rule("a > 3,2"), "expected 'and' or the end, and found ','"),
        (rule("a > 3 or b > 1"), "no 'or'"),
        (rule("a > high"), "expected a number, and found 'high'"),
        (rule("5 < a < 3"), "no number lies"),
        (rule("a > 3 and north"), "say which one holds 'north'"),
        (rule("a > 3 and a == hot"), "holds numbers, and 'hot' is not one"),
        (rule("heet > 3", columns={"heat": "number"}), "unknown column 'heet'. Did you mean"),
        (rule("s > 3", columns={"s": ["n"]}), "holds labels"),
        (rule("defcet", observations=["defect"]), "unknown observation 'defcet'. Did you mean"),
        (rule(" and ".join(f"c{n} > 0" for n in range(40))), "too many combinations"),
    ],
)
def test_a_mistake_is_named_and_placed(document, message):
    with pytest.raises(pl.PomdpError, match=f"^rule.json.*{message}"):
        loaded(document)


def test_no_part_of_a_file_can_be_damaged_into_a_crash():
    def places(value):
        keys = value if isinstance(value, dict) else range(min(len(value), 4))
        for key in list(keys)[:10]:
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    full = EXAMPLES["row belief"].encoder
    encoder = replace(full, combinations=full.combinations[:1])
    actions, rng = EXAMPLES["numbered"].actions, np.random.default_rng(0)
    for kind in pl.Controller, pl.BeliefPolicy:
        pl.save(random_policy(kind, actions, encoder.symbols, nodes=2, encoder=encoder), "p.json")
        document = json.loads(Path("p.json").read_text())
        for holder, key in list(places(document)):
            kept, holder[key] = holder[key], [None, -3, 10**400, "x", [], {}, [[]]][rng.integers(7)]
            try:
                policy = loaded(document)
                actions_of(policy.actor(), stream_for(policy, 3))
            except pl.PomdpError:
                pass
            holder[key] = kept


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_editors_marks_are_fine(encoding):
    Path("rule.json").write_text('{"rules":\r\n{"défaut": "x", "other": "y"}}', encoding)
    assert pl.load("rule.json").actor().reset("défaut") == "x"


def test_commands_take_json_and_never_replace_it(capsys):
    loaded(TWICE)
    main(["show", "rule.json"])
    assert "node 2: service" in capsys.readouterr().out
    main(["convert", "rule.json", "rule.npz"])
    assert same_policy(pl.load("rule.npz"), pl.load("rule.json"))
    with pytest.raises(pl.PomdpError, match="would replace"):
        pl.convert("rule.json", "./rule.json")
