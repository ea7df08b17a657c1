"""Users' own rules, on problems and on logs."""

import json
import random
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import ROOT, covers, decisions

import pomdp_learn as pl
from pomdp_learn.cli.main import main
from pomdp_learn.data.provenance import Provenance
from pomdp_learn.evaluation.copying.copy import Copy
from pomdp_learn.running.own_rules import OwnRule

ON_DEFECT = {"defect": "service", "other": "run"}
TWICE = {
    "start": "fine",
    "nodes": {
        "fine": {"action": "run", "next": {"defect": "wary"}},
        "wary": {"action": "run", "next": {"defect": "fix", "other": "fine"}},
        "fix": {"action": "service", "next": "fine"},
    },
}


def twice(history):
    return "service" if [m.observation for m in history[-2:]] == ["defect"] * 2 else "run"


def every_seventh(history):
    return "run" if len(history) % 7 else "service"


def after_losses(history):
    return "service" if sum(moment.reward or 0 for moment in history[-3:]) == -3 else "run"


@pytest.fixture(scope="module")
def log():
    return pl.read_log(ROOT / "examples" / "maintenance.csv")


def offers(count=600):
    """One decision a row: taking an offer pays its size, less 5."""
    rng = np.random.default_rng(0)
    size, taken = rng.uniform(0, 10, count).round(2), rng.random(count) < 0.5
    table = {"size": size, "age": rng.uniform(0, 10, count), "site": rng.choice([*"nesw"], count)}
    table |= {"action": np.where(taken, "take", "pass"), "reward": taken * (size - 5)}
    return pl.read_log(table, columns={"observation": ["size", "age", "site"]}, one_step=True)


def copy_of(function, log):
    return Copy.of(OwnRule(function, log.actions, log.columns or log.observations), log, 0)


def test_names_and_dicts_have_exact_values():
    assert pl.evaluate("listen", "tiger", continuing=True).value == pytest.approx(-1)
    model = pl.make("maintenance").model
    by_number = {model.observations.find("defect"): 2, "other": 0}
    whole = dict.fromkeys(["start", "part-ok", "serviced"], "run") | {"defect": "service"}
    found = [pl.evaluate(rule, "maintenance") for rule in (ON_DEFECT, by_number, whole)]
    assert {one.method for one in found} == {"exact"}
    assert [one.value for one in found] == pytest.approx([found[0].value] * 3)
    versus = pl.evaluate("random", "maintenance", against=ON_DEFECT)
    uniform = pl.evaluate(pl.Controller.uniform(model.actions, model.observations), model)
    assert versus.gain.value == pytest.approx(uniform.value - found[0].value)
    assert versus.verdict == "worse" and versus.gain.margin == 0


def test_pairs_share_their_luck():
    same = pl.evaluate(twice, "maintenance", against=TWICE, steps=1000)
    assert same.gain.interval == (0, 0) and same.policy.margin > 0
    assert str(same).startswith("No difference")
    found = pl.evaluate(twice, "maintenance", against=ON_DEFECT, steps=3000)
    assert covers(found.gain, same.against.value - found.against.value)


def test_a_function_sees_rows_by_name_and_in_order():
    def lean(history):
        *_, angle, _ = row = history[-1].observation
        assert angle == row["angle"] == row[2] == dict(row)["angle"]
        return "right" if angle > 0 else "left"

    names = {"action_names": ["left", "right"], "observation_names": ["x", "v", "angle", "spin"]}
    rule = {"angle > 0": "right", "other": "left"}
    found = pl.evaluate(lean, pl.make("CartPole-v1", **names), against=rule, episodes=5)
    assert found.gain.interval == (0, 0) and found.value > 10


def test_a_dict_may_have_tuples_for_keys():
    table = {(s, d, a): int(s < 17) for s in range(32) for d in range(11) for a in range(2)}
    found = pl.evaluate(
        table, "Blackjack-v1", against={"obs_0 in {17, 18, 19, 20, 21}": 0, "other": 1}, episodes=50
    )
    assert found.gain.interval == (0, 0) and found.policy.margin > 0


def test_a_simulated_function_logs_its_probabilities_unless_it_is_random():
    steps = pl.simulate("maintenance", every_seventh, steps=600, explore=0.3).steps
    planned = steps["action"] == np.where((steps["time"] + 1) % 7, 0, 2)
    assert steps["probability"] == pytest.approx(np.where(planned, 0.8, 0.1))
    assert planned.mean() == pytest.approx(0.8, abs=0.05)
    toss = random.Random(0)
    steps = pl.simulate("tiger", lambda _: toss.randrange(3), steps=100).steps
    assert np.isnan(steps["probability"]).all()


def test_a_function_keeps_count_beyond_what_a_runner_remembers(monkeypatch):
    monkeypatch.setattr("pomdp_learn.running.runner._HISTORY", 10)
    steps = pl.simulate("maintenance", every_seventh, steps=70, continuing=True).steps
    assert np.flatnonzero(steps["action"]).tolist() == list(range(6, 70, 7))


class OnlyFirst(gymnasium.Wrapper):
    def action_masks(self):
        return [True, False, False]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("servise", "unknown action 'servise'. Did you mean 'service'"),
        ({"defect": "servise", "other": "run"}, "unknown action 'servise'"),
        ({"defect": "service", "part-ok": "run"}, "no action for the observation"),
        ({"other": {"run": 0.5, "service": 0.4}}, "sum to 0.9"),
        ({}, "empty dict"),
        (object(), "expected a policy, an action, a dict"),
        ("absent.json", "No such file"),
        ("runs/absent", "No such file"),
        (lambda history: history[-2].action, r"failed \(IndexError.* at step 0, on .*start"),
        (lambda history: "fly", "returned no action .*unknown action 'fly'"),
        (lambda history: None, "returned no action"),
    ],
)
@pytest.mark.parametrize("on_log", [False, True])
def test_a_faulty_rule_gets_a_clear_error(rule, message, on_log, log):
    with pytest.raises(pl.PomdpError, match=message):
        pl.evaluate(rule, **({"log": log} if on_log else {"problem": "maintenance"}))


def test_other_faults_are_named(log):
    with pytest.raises(pl.PomdpError, match="chose 'service' when history.allowed was"):
        pl.simulate(OnlyFirst(pl.make("maintenance")), lambda _: "service")
    with pytest.raises(pl.PomdpError, match="two answers to one history"):
        pl.evaluate(lambda _: random.choice(["run", "service"]), log=log)
    with pytest.raises(pl.PomdpError, match="'defcet'. Did you mean 'defect'"):
        pl.evaluate({"defcet": "service", "other": "run"}, "maintenance")
    with pytest.raises(pl.PomdpError, match="needs the column 'sise'"):
        pl.evaluate({"sise > 3": "take", "other": "pass"}, log=offers(20))
    with pytest.warns(pl.PomdpWarning, match="observation.name"):
        pl.simulate("maintenance", lambda h: ON_DEFECT.get(h[-1].observation, "run"), steps=50)


@pytest.mark.parametrize(
    ("function", "nodes"), [(twice, 3), (every_seventh, 7), (after_losses, 15)]
)
def test_a_copy_acts_as_its_function_does(function, nodes, log):
    copy = copy_of(function, log).controller
    own, copied = (pl.simulate("maintenance", rule, steps=1500) for rule in (function, copy))
    assert np.array_equal(own.steps["action"], copied.steps["action"])
    assert copy.nodes <= nodes and own.steps["action"].any()


def test_a_copy_finds_thresholds_and_groups_and_ignores_the_rest():
    def rule(history):
        row = history[-1].observation
        return "take" if 3.25 < row["size"] <= (7 if row["site"] in "ns" else 9) else "pass"

    log = offers()
    copy = copy_of(rule, log)
    assert copy.unsettled == 0 and copy.controller.encoder.used == ("size", "site")
    assert copy.controller.encoder.features[0].cuts == pytest.approx([3.25, 7, 9], abs=0.05)
    assert copy.controller.encoder.features[1].size == 2


def test_a_copy_keeps_second_choices_for_masks():
    allowed = ["a|b|c", "b|c"] * 10
    table = decisions(["x"] * 20, ["a", "b", "c", "c"] * 5, np.arange(20), allowed=allowed)
    copy = copy_of(lambda history: "a" if "a" in history.allowed else "c", pl.read_log(table))
    actor = copy.controller.actor()
    assert {(actor.reset("x"), actor.reset("x", ["b", "c"])) for _ in range(20)} == {("a", "c")}


def test_a_comparison_on_a_log_covers_the_truth_and_takes_off_optimism(log):
    found = pl.evaluate(twice, log=log, against={"rules": ON_DEFECT})  # in another order of actions
    assert not any("acts otherwise" in note for note in found.warnings)
    truth = pl.evaluate(TWICE, pl.make("maintenance", max_steps=60), against=ON_DEFECT)
    assert covers(found.policy, truth.value) and covers(found.gain, truth.gain.value)
    assert found.verdict == "worse" and found.gain.margin < found.policy.estimate.margin

    Path("rule.json").write_text(json.dumps({"rules": ON_DEFECT}))
    pl.save(replace(pl.load("rule.json"), provenance=Provenance.of(log, 3.0)), "fitted.json")
    flattered = pl.evaluate(TWICE, log=log, against="fitted.json")
    assert flattered.gain.value == pytest.approx(found.gain.value + 3, abs=0.2)
    assert flattered.gain.interval[1] > found.gain.interval[1] + 3


def test_a_function_that_cannot_be_copied_gets_no_value():
    log = offers(400)
    found = pl.evaluate(
        lambda h: "take" if round(h[-1].observation["age"] * 1e6) % 2 else "pass",
        log=log,
        against=lambda h: "take" if h[-1].observation["size"] > 5 else "pass",
    )
    assert found.value is None and found.gain is None and found.verdict == "not shown"
    assert "acts otherwise" in found.warnings[0] and covers(found.against, 1.25)


def test_the_log_does_not_speak_for_what_it_never_tried(capsys):
    cautious = {"part-ok": {"run": 0.7, "service": 0.3}, "other": "run"}
    pl.write_log(pl.simulate("maintenance", cautious, steps=600), "log.csv")
    rule = '{"defect": "service", "quite": "run", "other": "run"}'
    main(["evaluate", rule, "--log", "log.csv", "--against", "run"])
    printed = capsys.readouterr()
    assert printed.out.startswith("Not shown: the log cannot speak for the rule")
    assert "never shows: unknown observation 'quite'" in printed.err


def test_the_commands_take_rules(capsys):
    Path("twice.json").write_text(json.dumps(TWICE))
    main(["evaluate", "twice.json", "maintenance", "--against", "run", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["verdict"] == "better"
    assert found["gain"]["value"] == pytest.approx(found["value"] - found["against"]["value"])
    main(["simulate", "maintenance", "--policy", "inspect", "--steps", "20", "--out", "log.csv"])
    assert pl.read_log("log.csv").actions.names == ("inspect",)
