from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.experience import Log

ROWS = ["1,0,NA,01,-1.5", "1,1,größe,1,1200.25", "2,0,größe,01,0", "2,1,NA,1,3"]
CLEAN = "\n".join(["episode,step,observation,action,reward", *ROWS]) + "\n"
MEANING = [
    (0, "NA", "01", -1.5, False),
    (1, "größe", "1", 1200.25, True),
    (0, "größe", "01", 0, False),
    (1, "NA", "1", 3, True),
]


def read(text, **options):
    Path("log.csv").write_text(text, newline="", encoding="utf-8")
    return pl.read_log("log.csv", **options)


def meaning(log):
    return [
        (
            s["time"],
            log.observations.value(s["observation"]),
            log.actions.value(s["action"]),
            s["reward"],
            s["terminated"],
        )
        for s in log.steps
    ]


def timed(first, second):
    lines = CLEAN.splitlines()
    return "\n".join(
        [lines[0], *(row[:2] + (first, second)[int(row[2])] + row[3:] for row in lines[:0:-1])]
    )


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200.25", '"$1,200.25"').replace("-1.5", "\u22121.5"),
    "semicolons and points": CLEAN.replace(",", ";"),
    "invisible marks": CLEAN.replace("NA", "\xa0NA\u200b", 1),
    "tabs": CLEAN.replace(",", "\t"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Rewards, by episode\nsep=,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "headers": CLEAN.replace("episode,step,observation", " Episode ID,STEP , Observation"),
    "spaces": CLEAN.replace(",", " , "),
    "extra columns": "\n".join(f'"a,\nb",{line},' for line in ROWS).join(
        ["note,episode,step,observation,action,reward,\n", ""]
    ),
    "interleaved": "\n".join([CLEAN.splitlines()[0], *(ROWS[i] for i in (3, 0, 2, 1))]),
    "joined files": CLEAN.replace("2,0,", CLEAN.splitlines()[0] + "\n2,0,"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308", 1),
    "ISO times": timed("2024-01-31T09:00:00+02:00", "2024-01-31T08:00:00Z"),
    "day first": timed("31/01/2024 9:00", "01/02/2024 08:00"),
    "month first": timed("1/31/2024", "2/1/2024"),
    "dotted": timed("02.01.2024", "01.02.2024"),
    "clock times": timed("9:59", "10:00:30"),
    "flags alone": "observation,action,reward,Done\n"
    + "".join(f"{row[4:]},{('no', 'TRUE')[i % 2]}\n" for i, row in enumerate(ROWS)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_log_as_people_save_it(name):
    assert meaning(read(SAVED[name])) == MEANING


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\n\n" + CLEAN.replace(",3", ",n/a"), "line 7, column 'reward'.*'n/a'"),
        (CLEAN.replace(",3", ",nan"), "line 5, column 'reward'"),
        (CLEAN.replace(",3", ""), "line 5, column 'reward'.*empty"),
        (CLEAN.replace("2,1,NA,1", "2,1,NA,"), "line 5, column 'action'"),
        (CLEAN.replace("-1.5", "-1,5"), "line 2: 6 cells under 5"),
        (CLEAN.replace("2,1,NA", '2,1,"NA'), "line 5: a quote"),
        (CLEAN.replace("2,1,NA", "2,1,na"), "line 5.*letter case"),
        (CLEAN.replace("2,1,", "2,0,"), "line 5.*also on line 4"),
        (CLEAN.replace("-1.5", "1").replace("1200.25", '"1,200"'), "decimal mark or a thousands"),
        (CLEAN.replace("-1.5", '"-1,5"'), "another decimal mark"),
        (timed("01/02/2024", "02/01/2024"), "day or the month"),
        (timed("2024-01-01", "soon"), "'soon' is not a number or a time"),
        ("observation;action;reward\na;b;1.200\na;b;950", "'1.200' could have a decimal mark"),
        (CLEAN.replace("2,1,NA", "2,1,ＮＡ."), "letter case or the like"),
        (CLEAN.replace("reward", "pay"), "line 1: there is no reward column.*--column reward="),
        (CLEAN.replace("step", "Reward"), "could both be"),
        ("observation,action,reward,probability\na,b,1,0", "line 2, column 'probability'"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "empty"),
    ],
)
def test_a_bad_log_is_named_by_line_and_column(text, message):
    with pytest.raises(pl.PomdpError, match=message):
        read(text)


def test_letter_case_can_be_merged_or_kept():
    text = CLEAN.replace("2,1,NA", "2,1,na")
    assert meaning(read(text, label_case="merge")) == MEANING
    assert "na" in read(text, label_case="keep").observations.names


def test_other_encodings_are_refused():
    for encoding in ("latin-1", "utf-16"):
        Path("log.csv").write_text(CLEAN, encoding=encoding)
        with pytest.raises(pl.PomdpError, match="UTF-8"):
            pl.read_log("log.csv")


def test_mapped_and_joint_columns():
    log = read(
        "Who,A,B,act,pay\nx,1,2,go,1\nx,1,3,go,2",
        continuing=True,
        columns={"episode": "who", "observation": ["A", "B"], "action": "act", "reward": "pay"},
    )
    assert meaning(log) == [(0, (1, 2), "go", 1, False), (1, (1, 3), "go", 2, False)]
    assert log.steps["truncated"].tolist() == [False, True]


def test_frames_and_dicts_keep_their_own_values():
    columns = {
        "episode": [5, 5],
        "observation": np.array([3, 4]),
        "action": ["a", "b"],
        "reward": [1, 2.5],
    }
    for source in (columns, pd.DataFrame(columns), pd.DataFrame(columns).to_dict()):
        assert meaning(pl.read_log(source)) == [(0, 3, "a", 1, False), (1, 4, "b", 2.5, True)]
    for missing in (None, np.nan, pd.NA):
        with pytest.raises(pl.PomdpError, match="row 2, column 'action'"):
            pl.read_log(columns | {"action": ["a", missing]})


LABELS = st.lists(
    st.text("ab'=+-@,;\"\n\r é0", min_size=1, max_size=4).map(str.strip).filter(bool),
    min_size=3,
    max_size=3,
    unique=True,
)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
@given(labels=LABELS, seed=st.integers(0, 99))
def test_a_written_log_reads_back(suffix, labels, seed):
    log = Log(
        pl.simulate("tiger", steps=20, seed=seed).steps, Alphabet.of(labels), Alphabet.of(labels)
    )
    pl.write_log(log, f"log.{suffix}")
    again = pl.read_log(f"log.{suffix}")
    assert meaning(again) == meaning(log)
    assert again.steps["probability"].tolist() == log.steps["probability"].tolist()


def test_a_label_is_never_written_as_a_formula():
    labels = Alphabet.of(["=1+1", "-2", "@x"])
    pl.write_log(Log(pl.simulate("tiger", steps=50).steps, labels, labels), "log.csv")
    assert set(pd.read_csv("log.csv")["action"]) == {"'=1+1", "-2", "'@x"}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@given(
    at=st.integers(0, 5000),
    junk=st.one_of(st.binary(max_size=4), st.text('",;\n{}[]e9-', max_size=4).map(str.encode)),
)
def test_any_bytes_give_a_log_or_our_error(suffix, at, junk):
    path = Path(f"log.{suffix}")
    pl.write_log(pl.simulate("tiger", steps=4), path)
    content = path.read_bytes()
    at %= len(content)
    path.write_bytes(content[:at] + junk + content[at + 1 :])
    with suppress(pl.PomdpError):
        assert np.isfinite(pl.read_log(path).steps["reward"]).all()


@pytest.mark.filterwarnings("ignore")
def test_a_minari_data_set(monkeypatch, tmp_path):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episode = EpisodeBuffer(
        observations=[2, 0, 1],
        actions=[0, 2],
        rewards=[-1, 10],
        terminations=[False, True],
        truncations=[False, False],
    )
    env = pl.make("tiger")
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    dataset = minari.create_dataset_from_buffers("tiger/tiny-v0", [episode], **spaces)
    for source in (dataset, "minari:tiger/tiny-v0", tmp_path / "tiger/tiny-v0"):
        assert meaning(pl.read_log(source)) == [(0, 2, 0, -1, False), (1, 0, 2, 10, True)]


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_a_label_with_a_carriage_return_reads_back(suffix):
    labels = Alphabet.of(["a\rb", "a\r\nc", "d"])
    log = Log(pl.simulate("tiger", steps=20).steps, labels, labels)
    pl.write_log(log, f"log.{suffix}")
    assert meaning(pl.read_log(f"log.{suffix}")) == meaning(log)
