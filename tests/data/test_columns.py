from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, ObservationTable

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


def test_relabelling_moves_cells_and_masks_with_their_rows(log):
    allowed = np.array([[False, True], [True, False], [True, True]])
    masked = replace(log, named_columns=replace(log.table, allowed=allowed))
    observations = Alphabet.of([("east", "mix"), *log.observations.values[::-1]])
    actions = Alphabet.of(["stop", "new", "go"])
    moved = masked.relabelled(actions, observations)
    assert by_step(moved) == by_step(log)
    assert moved.table.allowed[moved.steps["observation"]].tolist() == [
        [0, 0, 1],
        [1, 0, 0],
        [1, 0, 1],
        [0, 0, 1],
    ]
    assert log.relabelled(actions, observations).beyond_labels() is None


@pytest.mark.parametrize(
    ("change", "words", "column", "written"),
    [
        (
            {"allowed": np.array([[0, 1], [1, 1], [1, 1]], bool)},
            "not always allowed",
            "allowed",
            '["stop"]',
        ),
        (
            {"cells": np.array([[0, np.nan], [1, 0], [1, 1]])},
            "missing cells in the column 'step'",
            "step",
            "",
        ),
        (
            {"columns": (Column("heat"),), "cells": np.array([[0.5], [1], [2]])},
            "numbers in the column 'heat'",
            "heat",
            "0.5",
        ),
    ],
)
def test_what_cannot_be_learned_from_is_refused_but_written(log, change, words, column, written):
    rich = replace(log, named_columns=replace(log.table, **change))
    with pytest.raises(pl.PomdpError, match=words):
        pl.fit(rich, continuing=True)
    pl.write_log(rich, "log.csv")
    assert pd.read_csv("log.csv", dtype=str, keep_default_na=False)[column][1] == written


@pytest.mark.parametrize(
    ("cells", "allowed", "words"),
    [
        ([[0, 0]], None, "one cell a column"),
        ([[2]], None, "none of its labels"),
        ([[0]], np.ones((2, 2), bool), "for each row"),
        ([[0]], np.zeros((1, 2), bool), "at least one action"),
    ],
)
def test_a_table_is_checked(cells, allowed, words):
    with pytest.raises(pl.PomdpError, match=words):
        ObservationTable((Column("a", Alphabet.of("xy")),), np.array(cells, float), allowed)
