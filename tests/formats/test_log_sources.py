"""Logs in the containers and cell types that users have. Each must read as its plain twin."""

import gzip
import json
import subprocess
import sys
import uuid
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from gymnasium import spaces
from pyarrow import parquet

import pomdp_learn as pl
from pomdp_learn.core import limits
from pomdp_learn.formats import delimited

FRAME = pd.DataFrame(
    {
        "episode": [2, 2, 2, 2, 10, 10],
        "step": [0, 1, 2, 3, 0, 1],
        "observation": ["dry", "wet", "wet", "dry", "dry", "wet"],
        "action": ["a", "b", "a", "a", "b", "b"],
        "reward": [1, -2.5, 3, 4, 5, 6],
    }
)
MIXED = FRAME.iloc[[5, 2, 0, 4, 3, 1]]
FLAT = FRAME.drop(columns=["episode", "step"])
ENDS = np.array([0, 0, 0, 1, 0, 1])
CSV = FRAME.to_csv(index=False)
EPISODES = [[1, -2.5, 3, 4], [5, 6]]
# Half-hourly through the hour that a clock shows twice.
AUTUMN = pd.to_datetime(MIXED.step * 1800 + 1729987200, unit="s", utc=True).dt.tz_convert(
    "Europe/Berlin"
)


def episodes(log):
    cuts = np.flatnonzero(log.steps["time"] == 0)[1:]
    return [part.tolist() for part in np.split(log.steps["reward"], cuts)]


def saved(name, content):
    if callable(content):
        content(name)
    else:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def boxed(frame):
    return frame.assign(reward=[[value] for value in frame.reward])


def workbook(name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame({"about": ["a cover sheet"]}).to_excel(book, sheet_name="cover")
        days = pd.Timestamp("2024-01-31") + pd.to_timedelta(MIXED.step * 12, unit="h")
        MIXED.assign(step=days).to_excel(
            book, sheet_name="log", startrow=2, startcol=1, index=False
        )


def folder(name):
    Path(name).mkdir()
    for number, rows in ((9, slice(2)), (10, slice(2, 6))):
        FRAME[rows].drop(columns="step").to_parquet(f"{name}/part-{number}.parquet")
    Path(name, "_SUCCESS").touch()


SOURCES = {
    "(N, 1) arrays": lambda: {
        "observation": FLAT.observation,
        "action": FLAT.action,
        "reward": FLAT[["reward"]].to_numpy(),
        "done": ENDS[:, None],
    },
    "boxed JSON lines": lambda: saved(
        "a.jsonl", boxed(MIXED).to_json(orient="records", lines=True)
    ),
    "keys that come late": lambda: saved(
        "a.jsonl",
        "\n".join(
            json.dumps(row | ({"done": True} if end else {}))
            for row, end in zip(FLAT.to_dict("records"), ENDS, strict=True)
        ),
    ),
    "JSON array": lambda: saved("a.json", MIXED.to_json(orient="records", indent=2)),
    "JSON columns": lambda: saved("a.json", MIXED.to_json()),
    "list of rows": lambda: MIXED.to_dict("records"),
    "index": lambda: MIXED.set_index(["episode", "step"]),
    "index and column": lambda: MIXED.set_index("episode", drop=False),
    "zoned times": lambda: MIXED.assign(step=AUTUMN),
    "zoned objects": lambda: MIXED.to_dict("list") | {"step": [t.to_pydatetime() for t in AUTUMN]},
    "zoned Parquet": lambda: saved("a.parquet", MIXED.assign(step=AUTUMN).to_parquet),
    "zoned text": lambda: saved("a.csv", MIXED.assign(step=AUTUMN).to_csv()),
    "durations": lambda: MIXED.assign(step=pd.to_timedelta(MIXED.step, unit="s")),
    "duration objects": lambda: (
        MIXED.to_dict("list") | {"step": [timedelta(hours=9 * s) for s in MIXED.step]}
    ),
    "nanosecond clock": lambda: saved(
        "a.csv", MIXED.assign(step=MIXED.step + 17 * 10**17).to_csv()
    ),
    "periods": lambda: MIXED.assign(
        episode=pd.period_range("2000-01", periods=11, freq="M")[MIXED.episode]
    ),
    "text ids": lambda: saved(
        "a.csv", MIXED.assign(episode="Run-" + MIXED.episode.astype(str)).to_csv()
    ),
    "categories": lambda: MIXED.astype("category"),
    "nullable types": lambda: MIXED.convert_dtypes(),
    "NaN flags": lambda: FLAT.assign(done=np.where(ENDS, 1, np.nan)),
    "NA flags": lambda: FLAT.assign(done=pd.array([end or None for end in ENDS], "boolean")),
    "no probabilities": lambda: FRAME.assign(probability=np.nan),
    "d3rlpy": lambda: FLAT.assign(terminals=[0, 0, 0, 0, 0, 1], timeouts=[0, 0, 0, 1, 0, 0]),
    "a count of timeouts": lambda: FRAME.assign(timeouts=1),
    "lazy Polars": lambda: polars.from_pandas(MIXED).lazy(),
    "Polars lists": lambda: polars.from_pandas(boxed(MIXED)),
    "Arrow": lambda: pa.table(MIXED),
    "decimal rewards": lambda: pa.table(MIXED.assign(reward=list(map(Decimal, MIXED.reward)))),
    "Parquet folder": lambda: saved("parts", folder),
    "partitions": lambda: saved(
        "parts", lambda name: parquet.write_to_dataset(pa.table(MIXED), name, ["episode"])
    ),
    "gzipped CSV": lambda: saved("a.csv.gz", gzip.compress(CSV.encode())),
    "gzipped JSON": lambda: saved(
        "a.jsonl.gz", lambda name: MIXED.to_json(name, orient="records", lines=True)
    ),
    "workbook": lambda: saved("a.xlsx", workbook),
    "broken header": lambda: saved("a.csv", FRAME.assign(**{"a\nnote": 1}).iloc[:, ::-1].to_csv()),
    "long cell": lambda: saved("a.csv", FRAME.assign(note="long\n" * 30_000).to_csv()),
    "trailing minus": lambda: saved("a.csv", CSV.replace("-2.5", "2.50-")),
    "quotes after spaces": lambda: saved("a.csv", CSV.replace(",wet", ', "w,et"')),
    "short rows": lambda: saved("a.csv", CSV.replace("reward", "reward,note")),
    "shared ids": lambda: [
        saved("a.csv", FRAME[:2].to_csv()),
        saved("b.parquet", FRAME[2:].to_parquet),
    ],
    "ids of their own": lambda: [
        saved(f"{key}.csv", rows.assign(episode=0).to_csv())
        for key, rows in FRAME.groupby("episode")
    ],
    "an episode a file": lambda: [
        saved("b.csv", FLAT[:4].to_csv()),
        Path(saved("a.csv", FLAT[4:].to_csv())),
    ],
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_reads_as_its_plain_twin(name):
    log = pl.read_log(SOURCES[name]())
    assert episodes(log) == EPISODES
    assert [log.actions.value(at) for at in log.steps["action"]] == list(FRAME.action)


IDS = [uuid.UUID(int=2**127 + at) for at in range(2)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (pd.cut([1, 3], [0, 2, 4]), ("(0, 2]", "(2, 4]")),
        (pa.array([Decimal("1.0"), Decimal("2.5")]), (1, 2.5)),
        (pa.array([b"on", b"\xff\x00"]), ("on", "ff00")),
        (IDS, tuple(map(str, IDS))),
        (polars.Series(IDS, dtype=polars.Object), tuple(map(str, IDS))),
        (polars.Series([[1, 2], [1, 3]]), ((1, 2), (1, 3))),
        (pd.Categorical(["a", "b"], ["a", "b", "unused"]), ("a", "b")),
        ([1, "a"], (1, "a")),
        (
            [datetime(2024, 1, 1), datetime(2024, 1, 2)],
            ("2024-01-01T00:00:00", "2024-01-02T00:00:00"),
        ),
    ],
)
def test_labels_of_other_types_are_found_by_their_own_values(cells, values):
    log = pl.read_log({"observation": cells, "action": [0, 1], "reward": [0, 1]})
    assert log.observations.values == values
    own = (
        cells.to_pylist()
        if isinstance(cells, pa.Array)
        else cells.to_list()
        if isinstance(cells, polars.Series)
        else cells
    )
    assert list(map(log.observations.find, own)) == [0, 1]


REFUSED = {
    "line 2, column 'reward'.*holds units": lambda: saved(
        "a.csv", CSV.replace("reward\n", "reward\n,s,,,EUR\n")
    ),
    "line 2: 6 cells.*first column no header": lambda: saved(
        "a.csv", FRAME.to_csv(index_label=False)
    ),
    "no observation column.*The first column has no header": lambda: saved(
        "a.csv", FLAT.to_csv(index=False).replace("observation", "")
    ),
    "line 3.*--one-step": lambda: saved("a.csv", FLAT.assign(step=0).to_csv()),
    "line 3, column 'action'.*'2.0' differs from '2'": lambda: saved(
        "a.csv", "observation,action,reward\na,2,1\na,2.0,1"
    ),
    "line 6, column 'episode'.*'NA' is a missing id": lambda: saved(
        "a.csv", CSV.replace("10,0", "NA,0")
    ),
    "line 6, column 'episode'.*empty": lambda: saved("a.csv", CSV.replace("10,0", ",0")),
    "row 5, column 'episode'.*empty": lambda: FRAME.assign(
        episode=pd.to_datetime(FRAME.episode.where(FRAME.episode < 5))
    ),
    "row 1, column 'episode'.*empty": lambda: FRAME.to_dict("list") | {"episode": [pd.NaT] * 6},
    "'run1' differs from 'Run1'": lambda: FRAME.assign(episode=["Run1"] * 4 + ["run1"] * 2),
    r"row 1, column 'reward'.*\(1, 2\)": lambda: FRAME.assign(reward=[[1, 2]] * 6),
    "row 2, column 'probability'.*empty": lambda: FRAME.assign(probability=[1, None, 1, 1, 1, 1]),
    "line 2: a quote": lambda: saved(
        "a.csv", FRAME.assign(note="x").to_csv().replace(",x", ',"x', 1)
    ),
    "line 8, column 'episode'": lambda: saved(
        "a.csv", FRAME.assign(note="x").to_csv() + ",,,,,,total\n"
    ),
    "a.jsonl, line 3: not JSON": lambda: saved("a.jsonl", '{"a": 1}\n\n{"a": \n'),
    "b.csv, line 3, column 'reward'": lambda: [
        saved("a.csv", CSV),
        saved("b.csv", CSV.replace("-2.5", "?")),
    ],
    "only one has cost, reward": lambda: [
        saved("a.csv", CSV),
        saved("b.csv", CSV.replace("reward", "cost")),
    ],
    "only one has semicolons": lambda: [saved("a.csv", CSV), saved("b.csv", CSV.replace(",", ";"))],
    "given twice": lambda: [saved("a.csv", CSV), "./a.csv"],
    "a.csv.gz: cannot be read": lambda: saved("a.csv.gz", gzip.compress(CSV.encode())[:-9]),
    "not a readable workbook": lambda: saved("a.xlsx", CSV),
    "sheet 'Sheet1', line 3, column 'reward'": lambda: saved(
        "a.xlsx", FRAME.replace(-2.5, "x").to_excel
    ),
    "not a Parquet file, or a folder": lambda: Path(saved("a.csv", CSV)).parent,
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_error_names_the_cause(message):
    with pytest.raises(pl.PomdpError, match=message):
        pl.read_log(REFUSED[message]())


def test_a_number_cell_is_not_read_with_its_neighbours_decimal_comma():
    log = pl.read_log(FLAT[:2].assign(reward=[1.234, "2,5"]))
    assert log.steps["reward"].tolist() == [1.234, 2.5]


def test_a_column_with_no_header_can_be_named():
    path = saved("a.csv", CSV.replace("episode", "").replace("step", "other"))
    assert "episode=column 1" in pl.read_log(path).notes[-1]
    assert episodes(pl.read_log(path, columns={"episode": "column 1"})) == EPISODES


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block", [1, 25, 60])
def test_blocks_change_neither_rows_nor_lines(monkeypatch, block, ending):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    monkeypatch.setattr(delimited, "TITLE_LINES", 1)
    text = FRAME.assign(note=["", "a\n\nb", "", 'say "x"', "", ""]).to_csv(index=False)
    text = text.replace("10,0", f"\n,,,,,\n{text.splitlines()[0]}\n10,0").replace("\n", ending)
    assert episodes(pl.read_log(saved("a.csv", text))) == EPISODES
    with pytest.raises(pl.PomdpError, match="line 12, column 'action'"):
        pl.read_log(saved("a.csv", text.replace("b,6", ",6")))


def test_limits_hold_for_what_is_unpacked(monkeypatch):
    path = saved("a.csv.gz", gzip.compress((CSV + "\n" * 2000).encode()))
    monkeypatch.setattr(limits, "LOG_ROWS", 5)
    with pytest.raises(pl.LimitError, match="rows"):
        pl.read_log(path)
    monkeypatch.setattr(limits, "LOG_FILE_BYTES", 1000)
    with pytest.raises(pl.LimitError, match="unpacked bytes"):
        pl.read_log(path)


def test_a_cost_is_minus_a_reward_and_is_written_back_as_a_cost():
    negated = [[-amount for amount in episode] for episode in EPISODES]
    log = pl.read_log(FRAME.rename(columns={"reward": "Costs"}))
    pl.write_log(log, "a.csv")
    assert pd.read_csv("a.csv").cost.tolist() == FRAME.reward.tolist()
    for read in (log, pl.read_log("a.csv"), pl.read_log(FRAME, columns={"cost": "reward"})):
        assert (read.costs, episodes(read)) == (True, negated)


def test_a_log_with_a_reward_and_a_cost_says_which_it_used():
    both = FRAME.assign(cost=7)
    log = pl.read_log(both)
    assert (log.costs, episodes(log), log.notes) == (False, EPISODES, ("columns not used: cost",))
    assert set(pl.read_log(both, columns={"cost": "cost"}).steps["reward"]) == {-7}
    log = pl.read_log(both, columns={"reward": "cost"})
    assert set(log.steps["reward"]) == {7} and "maximised" in log.notes[-1]
    with pytest.raises(pl.PomdpError, match="not both"):
        pl.read_log(both, columns={"reward": "reward", "cost": "cost"})


def test_single_decisions():
    for source in (FLAT.assign(step=0), pl.read_log(FRAME)):
        log = pl.read_log(source, one_step=True)
        assert episodes(log) == [[reward] for reward in FRAME.reward]
        assert log.steps["terminated"].all() and not log.steps["truncated"].any()
    with pytest.raises(pl.PomdpError, match="--one-step"):
        pl.fit(FLAT)
    with pytest.raises(pl.PomdpError, match="cannot also be continuing"):
        pl.read_log(FLAT, one_step=True, continuing=True)


def test_results_go_back_into_the_tables_order():
    assert pl.read_log(FRAME).source_rows is None
    log = pl.read_log(MIXED)
    assert log.source_rows.tolist() == [2, 5, 1, 4, 3, 0]
    assert log.in_source_order(log.steps["reward"]).tolist() == MIXED.reward.tolist()


def test_a_mask_is_not_passed_over_in_silence():
    assert "forbidden" in pl.read_log(FRAME.assign(allowed_a=1, allowed_b=1)).notes[-1]


@pytest.mark.filterwarnings("ignore")
def test_minari_keeps_its_spaces_and_last_observations(monkeypatch, tmp_path):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episode = EpisodeBuffer(
        observations=[2, 1, 3],
        actions=np.array([[0, 1], [1, 1]], np.int8),
        rewards=[-1, 10],
        terminations=[False, False],
        truncations=[False, True],
    )
    actions = spaces.MultiDiscrete([2, 2], np.int8)
    log = pl.read_log(
        minari.create_dataset_from_buffers(
            "grid/tiny-v0",
            [episode] * 2,
            observation_space=spaces.Discrete(4, start=1),
            action_space=actions,
        )
    )
    assert log.observations.values == (1, 2, 3, 4)
    assert log.steps["next_observation"].tolist() == [0, 2, 0, 2]
    assert log.actions.value(0).dtype == np.int8 and log.actions.value(0) in actions


def test_pyarrow_is_imported_only_for_a_table():
    program = (
        "import sys, pomdp_learn as pl; from pomdp_learn.cli.main import main; pl.read_log\n"
        "sys.argv[1:] = ['info', 'tiger']\n"
        "try: main()\n"
        "finally: print('pyarrow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("False\n")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("log.csv.bz2", "unpack"), ("log.tar.gz", "unpack"), ("log.feather", "as Parquet or CSV")],
)
def test_a_format_that_is_not_read_is_not_blamed_on_its_encoding(name, cause):
    Path(name).write_bytes(b"\xff\x00")
    with pytest.raises(pl.PomdpError, match=cause):
        pl.read_log(name)
