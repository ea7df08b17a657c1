"""Logs whose observations are rows of numbers and labels, and logs with masks."""

from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import polars
import pytest
from gymnasium import spaces

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.formats import delimited
from pomdp_learn.policies.task import Task
from pomdp_learn.running.spaces import observed_in

ROWS = 300
RNG = np.random.default_rng(0)
HEAT = (RNG.normal(size=ROWS) * 2000).round(2)
BASE = pd.DataFrame({"action": RNG.choice(["run", "fix"], ROWS), "reward": RNG.random(ROWS)})
PUMPS = BASE.assign(site=RNG.choice(["north", "NA"], ROWS), sensor1=HEAT, sensor2=HEAT[::-1] / 100)
ROLES = {"observation": ["site", "sensor*"]}
TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))


def by_step(log):
    """Each column's values, step by step."""
    cells = log.table.cells[log.steps["observation"]]
    return {c.name: c.values(cells[:, at]) for at, c in enumerate(log.table.columns)}


def kinds(log):
    return ["label" if column.labels else "number" for column in log.table.columns]


def csv(frame, **options):
    frame.to_csv("log.csv", index=False, **options)
    return "log.csv"


def with_cell(text, cells=HEAT, at=250):
    return [text if row == at else str(cell) for row, cell in enumerate(cells)]


@pytest.fixture(params=[500, 3000, 1 << 20])
def blocks(request, monkeypatch):
    """A column must read alike whether its pieces are small, varied, or one."""
    monkeypatch.setattr(delimited, "_BLOCK", request.param)
    monkeypatch.setattr(delimited, "TITLE_LINES", 1)


def test_numbers_and_labels_read_alike_from_every_source():
    frame = PUMPS.assign(sensor1=np.where(np.arange(ROWS) % 7, HEAT, np.nan))
    frame.to_parquet("log.parquet")
    frame.to_json("log.jsonl", orient="records", lines=True)
    sources = frame, frame.convert_dtypes(), polars.from_pandas(frame), frame.to_dict("records")
    for source in (*sources, "log.parquet", "log.jsonl", csv(frame)):
        found = by_step(pl.read_log(source, columns=ROLES))
        assert found["site"] == list(frame.site)
        for name in ("sensor1", "sensor2"):
            np.testing.assert_allclose(np.array(found[name], float), frame[name])


@pytest.mark.parametrize("gap", ["", "NA", "nan", "#N/A", "NULL", "<NA>", "?", " - ", "None"])
def test_a_missing_number(gap):
    log = pl.read_log(csv(PUMPS.assign(sensor1=with_cell(gap))), columns=ROLES)
    assert by_step(log)["sensor1"] == [None if at == 250 else x for at, x in enumerate(HEAT)]


@pytest.mark.parametrize(
    ("spell", "separator"),
    [
        (lambda x: f"{x:,.2f}", ","),
        (lambda x: f"{x:.2f}".replace(".", ","), ";"),
        (lambda x: f"{x:_.2f}".replace(".", ",").replace("_", "."), ";"),
        (lambda x: f"${x:.2f}" if x > 0 else f"({-x:.2f})", "\t"),
    ],
)
def test_numbers_are_spelled_as_rewards_are(spell, separator, blocks):
    cells = with_cell("n/a", map(spell, HEAT))
    log = pl.read_log(csv(PUMPS.assign(sensor1=cells), sep=separator), columns=ROLES)
    assert by_step(log)["sensor1"] == [None if at == 250 else x for at, x in enumerate(HEAT)]


@pytest.mark.parametrize(
    ("cell", "words"),
    [("inf", "finite"), ("-1e999", "finite"), ("broken", "'broken'"), ("1,5", "decimal mark")],
)
def test_a_bad_reading_is_named_by_line_and_column(cell, words, blocks):
    with pytest.raises(pl.PomdpError, match=f"line 252, column 'sensor1'.*{words}"):
        pl.read_log(csv(PUMPS.assign(sensor1=with_cell(cell))), columns=ROLES)


CODES = RNG.integers(4, size=ROWS)


@pytest.mark.parametrize(
    ("header", "cells", "alone", "beside_others"),
    [
        ("gear", CODES, "label", "number"),
        ("zip", CODES + 90210, "label", "number"),
        ("gear", [f"0{code}" for code in CODES], "label", "label"),
        ("rooms", np.array(["1", "2", "3", "4+"])[CODES], "label", "label"),
        ("offer", [f"{5 * code}%" for code in CODES], "label", "label"),
        ("place", [f"({code}, 1)" for code in CODES], "label", "label"),
        ("is_on", CODES > 1, "label", "label"),
        ("level", CODES / 2, "number", "number"),
        ("miles", np.arange(ROWS) * 997, "number", "number"),
        ("observation", np.arange(ROWS) * 997, "number", "number"),
        ("observation", np.arange(ROWS), "label", "number"),
        ("age", np.arange(ROWS), "number", "number"),
    ],
)
def test_what_a_column_holds(header, cells, alone, beside_others):
    path = csv(PUMPS.assign(**{header: cells}))
    log = pl.read_log(path, columns={"observation": header})
    assert (kinds(log), log.columns is None) == ([alone], alone == "label")
    assert kinds(pl.read_log(path, columns={"observation": [header, "site"]}))[0] == beside_others
    assert kinds(pl.read_log(path, columns={"label": header})) == ["label"]


def test_a_slip_among_whole_numbers_is_not_a_label():
    with pytest.raises(pl.PomdpError, match="line 252, column 'sensor1'.*label=sensor1"):
        pl.read_log(csv(PUMPS.assign(sensor1=with_cell("oops", CODES))), columns=ROLES)


def test_roles_and_patterns():
    frame = PUMPS.assign(sensor3=CODES, step=range(ROWS), cost=1, kind=pd.Categorical(CODES))
    log = pl.read_log(frame, columns={"observation": "*", "label": "sensor3"})
    assert log.table.names == ("site", "sensor1", "sensor2", "sensor3", "kind")
    assert kinds(log) == ["label", "number", "number", "label", "label"]
    assert kinds(pl.read_log(frame, columns={"number": "kind"})) == ["number"]
    for columns, words in (
        ({"observation": "wind*"}, "unknown column 'wind\\*'"),
        ({"number": "site"}, "row 4, column 'site'"),
        ({"number": "sensor*", "label": "sensor3"}, "both a number and a label"),
    ):
        with pytest.raises(pl.PomdpError, match=words):
            pl.read_log(frame, columns=columns)


def test_files_may_have_their_columns_in_any_order():
    PUMPS[:100].to_csv("a.csv")
    PUMPS[100:].iloc[:, ::-1].to_parquet("b.parquet")
    log = pl.read_log(["a.csv", "b.parquet"], columns=ROLES)
    assert by_step(log) == by_step(pl.read_log(PUMPS, columns=ROLES))
    PUMPS[100:].drop(columns="sensor2").to_parquet("b.parquet")
    with pytest.raises(pl.PomdpError, match="only one has sensor2"):
        pl.read_log(["a.csv", "b.parquet"], columns=ROLES)


def test_lists_of_numbers_are_several_columns():
    both = np.c_[HEAT, CODES]
    frame = BASE.assign(observation=both.tolist())
    frame.to_parquet("log.parquet")
    BASE.assign(observation=list(both.round(2))).to_csv("numpy.csv")
    arrays = BASE.assign(observation=list(both))
    for source in (dict(BASE, observation=both), arrays, frame, "log.parquet", csv(frame)):
        assert by_step(pl.read_log(source)) == {"obs_0": list(HEAT), "obs_1": list(CODES)}
    assert by_step(pl.read_log("numpy.csv"))["obs_1"] == list(CODES)
    nested = BASE.assign(obs=[{"site": "a", "arm": {"at": row}} for row in both.tolist()])
    assert pl.read_log(nested).table.names == ("site", "arm.at_0", "arm.at_1")
    frame.at[5, "observation"] = [1.5, 2, 3]
    for source, place in ((frame, "row 6"), (csv(frame), "line 7")):
        with pytest.raises(pl.PomdpError, match=f"{place}, column 'observation'.*3 numbers"):
            pl.read_log(source)


def test_too_many_columns_are_refused_before_any_is_read():
    Path("log.csv").write_text(",".join(["action", "reward", *map("s{}".format, range(2001))]))
    image = {"observation": np.zeros((2, 64, 64, 3)), "action": [0, 1], "reward": [0, 1]}
    for source, columns in (("log.csv", {"observation": "s*"}), (image, None)):
        with pytest.raises(pl.LimitError, match="2,000. Name fewer"):
            pl.read_log(source, columns=columns)


def test_a_problem_says_what_its_columns_are():
    space = spaces.Dict({"gear": spaces.Discrete(4), "heat": spaces.Box(0, 9, ())})
    task = Task.of(Alphabet.of(["run", "fix"]), observed_in(space))
    log = pl.read_log(csv(BASE.assign(Heat=CODES, Gear=CODES, other=1)), like=task)
    assert (log.table.names, kinds(log)) == (("gear", "heat"), ["label", "number"])
    with pytest.raises(pl.PomdpError, match="no observation column 'heat'"):
        pl.read_log(BASE.assign(gear=CODES), like=task)
    notes = Task.of(task.actions, observed_in(spaces.Dict({"note": spaces.Text(5)})))
    log = pl.read_log(csv(BASE[:3].assign(note=["", "12", "NA"])), like=notes)
    assert by_step(log) == {"note": [None, "12", None]}
    prices = Task(task.actions, Alphabet.of(["0.50", "1.25"]))
    log = pl.read_log(csv(BASE.assign(observation=np.where(CODES, "0.50", "1.25"))), like=prices)
    assert log.observations.values == ("0.50", "1.25")


def allowed_names(log):
    masks = log.seen.masks[log.steps["mask"]]
    return [sorted(np.array(log.actions.names)[mask].tolist()) for mask in masks]


TAKEN = {"observation": list("abc"), "action": ["run", "full fix", "run"], "reward": [0, 1, 2]}
ALLOWED = [["run"], ["full fix", "run", "sell"], ["run", "sell"]]
NUMBERED = TAKEN | {"action": [1, 0, 1]}
MASKS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 1]])


@pytest.mark.parametrize(
    "spell",
    [
        *(mark.join for mark in ("|", "; ", ",", "/")),
        *(str, lambda names: str(tuple(names)), lambda names: str(np.array(names))),
        lambda names: "c(" + ", ".join(f'"{name}"' for name in names) + ")",
        lambda names: "{" + ",".join(names).upper().replace("SELL", "sell") + "}",
        list,
    ],
)
def test_allowed_actions_by_name(spell):
    frame = pd.DataFrame(TAKEN | {"allowed": list(map(spell, ALLOWED))})
    for source in (frame, csv(frame)):
        assert allowed_names(pl.read_log(source)) == ALLOWED


@pytest.mark.parametrize(
    "cells",
    [
        list(MASKS),
        list(MASKS == 1),
        ["010", "111", "011"],
        [10, 111, 11],
        ["1", "0 1 2", "1 2"],
        [[1], [0, 1, 2], [1, 2]],
    ],
)
def test_allowed_actions_by_number(cells):
    frame = pd.DataFrame(NUMBERED | {"action_mask": cells})
    for source in (frame, csv(frame)):
        assert allowed_names(pl.read_log(source)) == [["1"], ["0", "1", "2"], ["1", "2"]]
    assert pl.read_log(frame).actions.values == (0, 1, 2)


def test_a_flag_column_for_each_action():
    flags = dict(zip(["can_full_fix", "can_run", "can_sell"], MASKS.T, strict=True))
    log = pl.read_log(TAKEN | flags, columns={"allowed": "can_*"})
    assert allowed_names(log) == ALLOWED and "never taken: sell" in log.notes[-1]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TAKEN | {"allowed": ["run", "", "run"]}, "line 3, column 'allowed': no action is"),
        (TAKEN | {"allowed": ["run", "run|sell", "run"]}, "line 3.*'full fix' was taken.*sell"),
        (NUMBERED | {"allowed": ["010", "111", "000"]}, "line 4.*no action is allowed"),
        (TAKEN | {"allowed": MASKS.tolist()}, "numbered from 0"),
    ],
)
def test_a_bad_mask_is_named_by_its_line(table, words):
    with pytest.raises(pl.PomdpError, match=words):
        pl.read_log(csv(pd.DataFrame(table)))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet"])
def test_rows_and_masks_are_written_so_that_they_read_back(suffix):
    gaps = np.arange(ROWS) % 9 == 0
    frame = PUMPS.assign(
        site=PUMPS.site.mask(gaps),
        sensor1=PUMPS.sensor1.mask(gaps[::-1]),
        gear=CODES,
        allowed=PUMPS.action + np.where(CODES, "|=sell", ""),
    )
    for columns in (ROLES | {"label": "gear"}, {"number": "gear"}):
        log = pl.read_log(frame, columns=columns)
        pl.write_log(log, f"log.{suffix}")
        again = pl.read_log(f"log.{suffix}")
        assert str(by_step(again)).replace("'", "") == str(by_step(log)).replace("'", "")
        assert (kinds(again), allowed_names(again)) == (kinds(log), allowed_names(log))


def test_taxis_codes_and_masks_read_back():
    log = pl.simulate(gymnasium.make(TAXI), steps=300)
    pl.write_log(log, "log.csv")
    again = pl.read_log("log.csv").relabelled(log.actions, log.observations)
    assert again.steps["observation"].tolist() == log.steps["observation"].tolist()
    assert allowed_names(again) == allowed_names(log) and len(log.masks) > 2


def test_a_last_row_with_no_action_is_what_followed():
    Path("log.csv").write_text("episode,obs,action,reward\n1,a,x,1\n2,b,,\n1,c,NA,NA\n3,a,x,2\n")
    log = pl.read_log("log.csv")
    assert log.steps[["next_observation", "truncated"]].tolist() == [(2, True), (-1, False)]
    np.testing.assert_array_equal(log.in_source_order(log.steps["reward"]), [1, np.nan, np.nan, 2])
    Path("log.csv").write_text("episode,obs,action,reward\n1,a,,\n1,a,x,2\n")
    with pytest.raises(pl.PomdpError, match="line 2, column 'action': only an episode's last"):
        pl.read_log("log.csv")


@pytest.mark.filterwarnings("ignore")
def test_minari_with_readings_and_masks(monkeypatch, tmp_path):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    space = spaces.Dict({"arm": spaces.Box(-9, 9, (2,)), "gear": spaces.Discrete(3)})
    episode = EpisodeBuffer(
        observations={"arm": np.arange(6, dtype=np.float32).reshape(3, 2), "gear": [2, 0, 1]},
        actions=[1, 0],
        rewards=[-1, 10],
        terminations=[False, True],
        truncations=[False, False],
        infos={"action_mask": np.array([[0, 1, 0], [1, 1, 1], [0, 0, 0]])},
    )
    given = {"observation_space": space, "action_space": spaces.Discrete(3)}
    log = pl.read_log(minari.create_dataset_from_buffers("arm/tiny-v0", [episode], **given))
    assert log.table.names == tuple(column.name for column in observed_in(space))
    assert by_step(log) == {"arm_0": [0, 2], "arm_1": [1, 3], "gear": [2, 0]}
    assert log.table.cells[log.steps["next_observation"][-1], 0] == 4
    assert (allowed_names(log), kinds(log)[2]) == ([["1"], ["0", "1", "2"]], "label")
    assert log.steps["terminated"].tolist() == [False, True]
