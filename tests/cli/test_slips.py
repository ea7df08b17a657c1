"""What a first-time user tries either works, or is refused for its real cause."""

import json
from dataclasses import replace
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from support import ROOT

import pomdp_learn as pl
from pomdp_learn.cli.main import main


def written(content):
    Path("rule.json").write_text(json.dumps(content))
    return pl.load("rule.json")


def test_a_policy_saves_itself_in_the_format_of_the_suffix():
    policy = written({"rules": {"heat > 3": "stop", "other": "go"}})
    for name in ("p.json", "p.py", "p.policy"):
        policy.save(name)
    assert json.loads(Path("p.json").read_text())["actions"] == ["stop", "go"]
    assert run_path("p.py")["Actor"]().reset({"heat": 4}) == "stop"
    assert Path("p.policy").read_bytes().startswith(b"PK")


def test_show_and_convert_take_an_environment_with_its_arguments_and_names(capsys):
    written({"rules": {"63": "up", "other": "down"}})
    lake = ["--problem", "FrozenLake-v1", "--action-names", "left,down,right,up"]
    main(["convert", "rule.json", "lake.py", *lake, "--env", "map_name=8x8"])
    assert run_path("lake.py")["Actor"]().reset(63) == 3
    main(["show", "rule.json", *lake, "--env", "map_name=8x8"])
    assert "up" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(["show", "rule.json", *lake])
    assert "'63' is not among" in capsys.readouterr().err


def test_a_run_stands_for_its_policy():
    folder = ROOT / "tests/stored/version-1/learn"
    run = pl.load_run(folder)
    log = pl.simulate("tiger", run, steps=5)
    assert (log.steps["action"] == pl.simulate("tiger", folder, steps=5).steps["action"]).all()
    with pytest.raises(pl.PomdpError, match=r"such as run\.policy"):
        pl.convert(run, "p.json")


def test_continuous_actions_are_refused_but_prices_and_ids_are_not():
    table = {"observation": ["x"] * 400, "reward": np.zeros(400)}
    with pytest.raises(pl.PomdpError, match="continuous, with 400 different"):
        pl.read_log(table | {"action": np.linspace(0, 1, 400)})
    assert len(pl.read_log(table | {"action": np.arange(400) % 40 + 0.99}).actions) == 40
    assert len(pl.read_log(table | {"action": np.arange(400)}).actions) == 400


@pytest.mark.parametrize(
    "heat", [np.arange(400) % 50 / 4, np.arange(400) * 1000, [None, 1.5] * 200]
)
def test_an_rpr_refuses_a_log_of_readings(heat):
    table = {"heat": heat, "action": [0, 1] * 200, "reward": np.zeros(400)}
    with pytest.raises(pl.PomdpError, match=r"'heat' has .* use latent"):
        pl.fit(table, "rpr", columns={"number": "heat"}, one_step=True)


def test_a_log_of_another_problem_is_told_by_the_column_that_it_lacks():
    columns = {"site": ["north"], "heat": "number"}
    policy = written({"columns": columns, "rules": {"heat > 3": "service", "other": "run"}})
    with pytest.raises(pl.PomdpError, match=r"column 'heat'"):
        pl.evaluate(replace(policy, continuing=True), log=ROOT / "examples/maintenance.csv")


def test_an_empty_first_step_is_blamed_on_its_own_line():
    Path("log.csv").write_text("step,observation,action,reward\n,a,go,1\n1,a,go,1\n2,a,go,1\n")
    with pytest.raises(pl.PomdpError, match=r"line 2, column 'step'.*empty"):
        pl.read_log("log.csv")
