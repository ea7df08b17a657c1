"""`decode` and `advise`, on a table as its owner keeps it."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import pomdp_learn as pl
from pomdp_learn.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::pomdp_learn.PomdpWarning")
ROLES = {"episode": "pump", "step": "day", "observation": ["heat", "hum"], "action": "did"}


def pumps(count, days, seed):
    """A worn pump runs hot and loses money until it is mended. `hum` says nothing."""
    rng, rows = np.random.default_rng(seed), []
    for pump in range(count):
        worn = False
        for day in range(days):
            mend = rng.random() < 0.25
            heat, pay = rng.normal(60 + 30 * worn, 5), -1 if mend else 1 - 4 * worn
            did = "mend" if mend else "run"
            rows.append((f"{pump:03}", day, round(heat, 1), rng.normal(), did, -pay, worn))
            worn = not mend and (worn or rng.random() < 0.2)
    return pd.DataFrame(rows, columns=["pump", "day", "heat", "hum", "did", "cost", "worn"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("deciding") / "run"
    pl.fit(pumps(60, 25, 0), columns=ROLES, continuing=True, out=out)
    return str(out)


@pytest.fixture(scope="module")
def planner():
    return pl.solve("tiger").policy


def opened(frame, *ids):
    """The table, with the last action and cost of these pumps not yet known."""
    is_last = frame.pump.isin(ids) & (frame.day == frame.day.max())
    return frame.assign(did=frame.did.mask(is_last), cost=frame.cost.mask(is_last))


def as_text(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def test_decode_hands_back_the_users_rows_with_their_states(folder, capsys):
    frame = opened(pumps(10, 20, 1), "003", "007").sample(frac=1, random_state=0)
    frame.assign(note="-1,50", state="a\nb").to_csv("log.csv", index=False)
    main(["decode", folder, "log.csv", "--out", "states.csv", "--json"])
    given, found = as_text("log.csv"), as_text("states.csv")
    assert list(found) == [*given, "state_", "state_probability"]
    assert found[list(given)].equals(given)
    together = pd.crosstab(found.state_, found.worn)
    assert together.max(axis=1).sum() >= 0.97 * len(frame)
    assert json.loads(capsys.readouterr().out)["states"] == found.state_.value_counts().to_dict()
    model = pl.load_run(folder).hidden_model
    smoothed = model.smooth("log.csv").max(axis=1)
    acted = frame.did.notna().to_numpy()
    assert np.isnan(smoothed[~acted]).all()
    assert np.allclose(smoothed[acted], found.state_probability[acted].astype(float), atol=1e-4)


def test_each_format_keeps_what_the_cells_were(folder):
    frame = pumps(3, 5, 1).assign(note=["=1+1", "'=2", "@x", "", "-"] * 3)
    frame.to_parquet("log.parquet")
    frame.to_csv("log.csv", index=False, sep=";", decimal=",")
    for name in ("a.parquet", "a.json", "a.jsonl", "a.csv"):
        table = pl.decode(folder, "log.parquet", out=name)
    assert table.to_pandas()[list(frame)].convert_dtypes().equals(frame.convert_dtypes())
    assert pq.read_table("a.parquet").equals(table)
    assert json.loads(Path("a.json").read_text()) == table.to_pylist()
    assert list(map(json.loads, Path("a.jsonl").read_text().splitlines())) == table.to_pylist()
    assert list(as_text("a.csv").note[:5]) == ["'=1+1", "''=2", "'@x", "", "-"]
    again = pl.decode(folder, "log.csv", out="b.csv")
    assert again["pump"][0].as_py() == "000" and again["day"].type == "int64"
    chances = pd.read_csv("b.csv", sep=";", decimal=",").state_probability
    assert chances.tolist() == table["state_probability"].to_pylist()


def test_an_input_is_never_replaced(folder):
    pumps(2, 5, 1).to_csv("log.csv")
    for command in (pl.decode, pl.advise):
        with pytest.raises(pl.PomdpError, match="would replace the input"):
            command(folder, "log.csv", out="./log.csv")
    pl.load(folder).save("policy.json")
    with pytest.raises(pl.PomdpError, match="would replace the input"):
        pl.advise("policy.json", "log.csv", out="policy.json")


def test_parquet_can_go_in_the_runs_folder_and_hold_empty_objects(folder):
    pumps(1, 2, 1).assign(info=[{}, {}]).to_json("log.jsonl", orient="records", lines=True)
    pl.decode(folder, "log.jsonl", out=f"{folder}/states.parquet")
    assert pq.read_table(f"{folder}/states.parquet")["info"].to_pylist() == ["{}", "{}"]


def test_advice_is_for_the_open_episodes_and_is_what_an_actor_would_do(folder):
    frame = opened(pumps(30, 6, 2), *(f"{pump:03}" for pump in range(0, 30, 2)))
    frame.drop(columns="hum").sort_values("day", kind="stable").to_csv("now.csv", index=False)
    main(["advise", folder, "now.csv", "--out", "advice.csv"])
    found, last = as_text("advice.csv"), frame[frame.did.isna()]
    assert list(found.episode) == list(last.pump)
    assert list(found.action) == ["mend" if worn else "run" for worn in last.worn]
    assert pd.crosstab(found.state, last.worn.to_numpy()).max(axis=1).sum() == len(last)
    assert set(found.supported) == {"True"}


def test_advice_follows_the_actions_that_were_taken(planner):
    """Three growls on the left call for the right door, unless a door was opened in between."""
    left, _, start = planner.observations.names
    listen, open_left, open_right = planner.actions.names
    table = {
        "episode": [*"aaaabbbb"],
        "observation": [start, left, left, left] * 2,
        "action": [listen, listen, listen, None, listen, open_left, listen, None],
    }
    found = pl.advise(planner, table).to_pandas()
    assert list(found.action) == [open_right, listen]
    assert found.state_probability[0] == pytest.approx(0.85**3 / (0.85**3 + 0.15**3), abs=1e-4)
    masked = pl.advise(planner, table | {"allowed": [*"***", f"{listen}|{open_left}"] * 2})
    assert masked["action"].to_pylist() == [listen, listen]
    table["observation"][3] = start
    assert "rules out" in pl.advise(planner, table)["caution"][0].as_py()


def test_advice_with_little_support_is_marked(folder):
    table = {
        "pump": [1, 2, 3, 3, 4, 5, 5],
        "heat": [61, 900, 60, 60, 61, 61, 59],
        "did": [None, None, "paint", None, None, "run", None],
        "cost": [None, None, 0, None, None, -1, None],
        "allowed": ["run", "run", "paint", "run", "paint", "run", "run"],
    }
    found = pl.advise(folder, table).to_pydict()
    assert found["episode"] == [1, 2, 3, 4, 5]
    assert found["action"] == ["run", "run", "run", None, "run"]
    assert found["supported"] == [True, False, False, False, True]
    assert found["caution"][1:4] == [
        "unfamiliar observation",
        "unfamiliar last action",
        "the policy knows none of the allowed actions",
    ]


def test_an_action_that_the_log_seldom_took_there_is_marked():
    rng = np.random.default_rng(0)
    sky = np.r_[["fog"] * 10, rng.choice(["rain", "sun"], 400)]
    coat = rng.choice(["on", "off"], len(sky))
    log = {"sky": sky, "action": coat, "reward": (coat == "on") == (sky != "sun")}
    log["reward"] = log["reward"].astype(float)
    run = pl.fit(log, columns={"observation": "sky"}, one_step=True)
    run.policy.save("policy.npz")
    found = pl.advise("policy.npz", {"sky": ["sun", "rain", "fog", None]}).to_pydict()
    assert found["action"][:2] == ["off", "on"]
    assert found["caution"] == ["", "", "action seldom seen here", "unfamiliar observation"]
    new = {"sky": ["sun", "hail"], "action": ["on", "on"], "reward": [0, 1]}
    assert pl.decode(run, new)["state"].null_count == 0


def test_a_new_process_can_open_each_kind_of_hidden_model():
    program = (
        "from pomdp_learn.workflows import saved_run; from pomdp_learn.core import archive\n"
        "print({'cloned-model', 'dense-model'} <= archive._BY_TAG.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n"


def test_a_workbooks_ids_and_blanks_stay_as_they_looked(folder):
    opened(pumps(2, 3, 1), "001").assign(pump=[7, 7, 7, 8, 8, 8]).to_excel("log.xlsx", index=False)
    pl.advise(folder, "log.xlsx", out="advice.csv")
    assert list(as_text("advice.csv").episode) == ["8"]
    assert pl.decode(folder, "log.xlsx")["cost"].type == "int64"


def test_no_open_episode_is_said_so(folder):
    with pytest.warns(pl.PomdpWarning, match="no episode is open"):
        assert len(pl.advise(folder, pumps(2, 5, 1), out="advice.csv")) == 0
    assert list(as_text("advice.csv"))[:2] == ["episode", "action"]


def test_what_does_not_fit_is_named(folder, planner):
    frame = opened(pumps(2, 5, 1), "000", "001")
    policy = pl.load(folder)
    for command, run, table, words in (
        (pl.advise, folder, frame.drop(columns="heat"), "no observation column 'heat'"),
        (pl.decode, folder, frame.drop(columns="heat"), "no observation column 'heat'"),
        (pl.advise, folder, frame.drop(columns=["pump", "day"]), "no column 'pump'"),
        (pl.advise, folder, frame.drop(columns="did"), "no action column 'did'"),
        (pl.advise, folder, frame.replace({"run": "go", "mend": "go"}), "another problem.*'go'"),
        (pl.advise, planner, {"observation": ["wet"]}, "another problem.*'wet'"),
        (pl.decode, policy, frame, "a policy alone"),
        (
            pl.advise,
            replace(policy, reward_edges=np.r_[policy.reward_edges, 99.0]),
            frame.drop(columns="cost"),
            "no column 'cost'",
        ),
    ):
        with pytest.raises(pl.PomdpError, match=words):
            command(run, table)


def test_evaluate_reads_a_log_as_the_policys_own_was_read(folder):
    assert pl.evaluate(pl.load(folder), log=pumps(30, 25, 3), complete=True).verdict == "better"
