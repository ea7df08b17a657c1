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
    with pytest.raises(pl.PomdpError, match="'defcet'. Did you mean 'defect'"):
        pl.evaluate({"defcet": "service", "other": "run"}, "maintenance")
    with pytest.raises(pl.PomdpError, match="needs the column 'sise'"):
        pl.evaluate({"sise > 3": "take", "other": "pass"}, log=offers(20))
    with pytest.warns(pl.PomdpWarning, match="observation.name"):
        pl.simulate("maintenance", lambda h: ON_DEFECT.get(h[-1].observation, "run"), steps=50)


def test_a_function_is_judged_as_the_same_controller_is(log):
    one, same = (
        pl.evaluate(rule, log=log)
        for rule in (lambda h: ON_DEFECT.get(h[-1].observation, "run"), ON_DEFECT)
    )
    assert one.effect.interval == pytest.approx(same.effect.interval)
    assert one.value == pytest.approx(same.value, abs=1)


def test_a_function_is_shown_the_logged_actions_and_rewards():
    table = {"episode": np.arange(120) // 3, "observation": ["x", "y", "z"] * 40}
    table |= {"action": ["b", "a", "a"] * 40, "reward": [1, 2, 3] * 40}
    shown = []
    pl.evaluate(lambda history: shown.append(list(history)) or "a", log=table)
    assert shown[2] == [(None, "x", None), ("b", "y", 1), ("a", "z", 2)]


def test_a_function_that_averages_has_a_value(log):
    truth = pl.evaluate(after_losses, pl.make("maintenance", max_steps=60), steps=30_000)
    assert covers(pl.evaluate(after_losses, log=log), truth.value)


def test_a_function_is_told_what_is_allowed():
    rng = np.random.default_rng(0)
    is_open, coin = rng.random((2, 2000)) < 0.5
    action = np.where(coin, "c", np.where(is_open, "a", "b"))
    table = decisions(["x"] * 2000, action, action != "c", allowed=np.where(is_open, "a|c", "b|c"))
    found = pl.evaluate(
        lambda history: min(history.allowed), log=table | {"probability": [0.5] * 2000}
    )
    assert found.value == pytest.approx(1, abs=0.02) and found.verdict == "better"


def test_a_comparison_on_a_log_covers_the_truth(log):
    found = pl.evaluate(twice, log=log, against={"rules": ON_DEFECT})  # in another order of actions
    truth = pl.evaluate(TWICE, pl.make("maintenance", max_steps=60), against=ON_DEFECT)
    assert covers(found.policy, truth.value) and covers(found.gain, truth.gain.value)
    assert found.verdict == "worse" and found.gain.margin < found.policy.estimate.margin


def test_a_lead_that_fitting_could_have_made_is_not_shown():
    log, rule = offers(), {"size > 5": "take", "other": "pass"}
    assert pl.evaluate(rule, log=log, against="take", complete=True).verdict == "better"
    Path("rule.json").write_text(json.dumps({"rules": rule}))
    pl.save(replace(pl.load("rule.json"), provenance=Provenance(600, 3.0)), "fitted.json")
    assert pl.evaluate("fitted.json", log=log, against="take", complete=True).verdict == "not shown"


def test_any_function_of_a_row_has_a_value():
    found = pl.evaluate(
        lambda h: "take" if round(h[-1].observation["age"] * 1e6) % 2 else "pass",
        log=offers(1000),
        against=lambda h: "take" if h[-1].observation["size"] > 5 else "pass",
    )
    assert [found.policy.value, found.against.value] == pytest.approx([0, 1.25], abs=0.25)
    assert found.verdict == "worse"


def test_the_log_does_not_speak_for_what_it_never_tried(capsys):
    cautious = {"part-ok": {"run": 0.7, "service": 0.3}, "other": "run"}
    pl.write_log(pl.simulate("maintenance", cautious, steps=600), "log.csv")
    rule = '{"defect": "service", "quite": "run", "other": "run"}'
    main(["evaluate", rule, "--log", "log.csv", "--against", "run"])
    printed = capsys.readouterr()
    assert printed.out.startswith("Not shown: the log cannot give a value for the rule")
    assert "never shows: unknown observation 'quite'" in printed.err


def test_the_commands_take_rules(capsys):
    Path("twice.json").write_text(json.dumps(TWICE))
    main(["evaluate", "twice.json", "maintenance", "--against", "run", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["verdict"] == "better"
    assert found["gain"]["value"] == pytest.approx(found["value"] - found["against"]["value"])
    main(["simulate", "maintenance", "--policy", "inspect", "--steps", "20", "--out", "log.csv"])
    assert pl.read_log("log.csv").actions.names == ("inspect",)


def test_shared_quiet_steps_do_not_cancel_the_noise_of_those_where_two_rules_differ():
    """100 alarms an action, with noise 10, are a twentieth of 5 steps: the error is 0.35."""
    rng = np.random.default_rng(0)
    alarm, action = rng.random(4000) < 0.05, rng.choice(["a", "b"], 4000)
    log = {"episode": np.arange(4000) // 5, "observation": np.where(alarm, "alarm", "calm")}
    log |= {"action": action, "reward": rng.normal(size=4000) * np.where(alarm, 10, 0.1)}
    found = pl.evaluate("a", log=log, against={"calm": "a", "alarm": "b"}, discount=1)
    assert found.gain.error > 0.9 * 0.35 and covers(found.gain, 0)
