from dataclasses import replace

import numpy as np
import pytest

import pomdp_learn as pl
from pomdp_learn.core import archive
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.data.seen import Seen

ROLES = {"observation": ["site", "step"], "step": "at"}
ROWS = {
    "at": [0, 1, 2, 3],
    "site": ["south", "north", "south", "south"],
    "step": ["mix", "bake", "bake", "mix"],
    "action": ["go", "stop", "go", "go"],
    "reward": [1, 2, 3, 4],
}


def by_step(log):
    return {
        column.name: [log.table.written(at)[row] for row in log.steps["observation"]]
        for at, column in enumerate(log.table.columns)
    }


@pytest.fixture
def log():
    return pl.read_log(ROWS, columns=ROLES)


def test_only_the_rows_that_occur_are_kept(log):
    assert log.table.cells.tolist() == [[0, 1], [1, 0], [1, 1]]
    assert by_step(log) == {name: ROWS[name] for name in ("site", "step")}
    bits = np.random.default_rng(0).integers(2, size=(100, 4))
    wide = {f"bit{at}": column for at, column in enumerate(bits)}
    assert pl.read_log(
        ROWS | wide, columns={"observation": list(wide), "step": "at"}
    ).table.cells.shape == (4, 100)


def test_a_simulated_log_has_one_label_column():
    log = pl.simulate("tiger", steps=5)
    assert by_step(log) == {
        "observation": [log.observations.names[at] for at in log.steps["observation"]]
    }


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_columns_are_written_under_their_own_names(log, suffix):
    pl.write_log(log, f"log.{suffix}")
    again = pl.read_log(f"log.{suffix}", columns={"observation": ROLES["observation"]})
    assert (by_step(again), again.observations) == (by_step(log), log.observations)
    pl.write_log(
        pl.read_log(ROWS, columns={"observation": ["site", "at"], "step": "at"}), f"log.{suffix}"
    )
    assert "south|0" in pl.read_log(f"log.{suffix}").observations.names


def test_masks_follow_their_actions(log):
    log.steps["mask"] = [0, 1, 2, 0]
    masked = replace(log, masks=np.array([[1, 1], [0, 1], [1, 0]], bool))
    moved = masked.with_actions(Alphabet.of(["stop", "new", "go"]))
    moved.seen.validate()
    assert moved.masks[moved.steps["mask"]].tolist() == [[1, 0, 1], [1, 0, 0], [0, 0, 1], [1, 0, 1]]
    assert moved.steps["action"].tolist() == [2, 0, 2, 2]


def test_rows_become_tuples_and_tuples_rows(log):
    labels = log.as_labels()
    assert labels.columns is None
    assert [labels.observations.values[at] for at in labels.steps["observation"]] == list(
        zip(ROWS["site"], ROWS["step"], strict=True)
    )
    assert by_step(labels.in_columns(log.columns)) == by_step(log)


def test_a_table_is_recoded_by_names_and_values():
    own = Column("gear"), Column("heat", Alphabet.of([7, 9])), Column("site", Alphabet.of("ab"))
    table = ObservationTable(own, np.array([[2, 1, 0], [np.nan, 0, 1]]))
    site = Column("site", Alphabet.of("cb", open_ended=True))
    found = table.in_columns([site, Column("heat"), Column("gear", Alphabet.of([3, 2]))])
    np.testing.assert_array_equal(found.cells, [[2, 9, 1], [1, 7, np.nan]])
    assert found.columns[0].labels.values == ("c", "b", "a")
    for wanted, words in (
        (Column("wind"), "'wind' is needed"),
        (Column("site"), "must hold numbers"),
        (Column("gear", Alphabet.of([3])), "unknown gear"),
    ):
        with pytest.raises(pl.PomdpError, match=words):
            table.in_columns([wanted])


@pytest.mark.parametrize(
    ("cells", "masks", "words"),
    [
        ([[2]], [[1, 1]], "none of its labels"),
        ([[np.inf]], [[1, 1]], "finite"),
        ([[0]], [[1, 0]], "first mask"),
        ([[0]], [[1, 1], [0, 0]], "at least one action"),
    ],
)
def test_stored_rows_and_masks_are_checked(cells, masks, words):
    table = ObservationTable((Column("a", Alphabet.of("xy")),), np.array(cells, float))
    archive.save("seen.npz", "seen", Seen(table, np.array(masks, bool)))
    with pytest.raises(pl.PomdpError, match=words):
        archive.load("seen.npz", "seen")
