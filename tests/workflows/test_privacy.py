"""What a run writes is shared and shipped, so it holds no value that it does not use."""

from pathlib import Path

import numpy as np
import pytest

import pomdp_learn as pl

EVERY = {"observation": "*"}


def trial(rows=1200):
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=rows).round(2), rng.integers(2, size=rows)
    return {"episode": np.arange(rows) // 20, "x": x, "action": action, "reward": x * action}


def addresses(numbers):
    return [f"someone{number}@example.org" for number in numbers]


def files_with(text):
    paths = [path for path in Path().rglob("*") if path.is_file()]
    assert {"policy.npz", "hidden_model.npz", "report.html"} <= {path.name for path in paths}
    return [str(path) for path in paths if text.encode() in path.read_bytes()]


def ship(run):
    for suffix in ("json", "py", "c"):
        run.policy.save(f"shipped.{suffix}")


def test_no_file_holds_the_labels_of_an_ignored_column():
    log = trial() | {"email": addresses(np.random.default_rng(1).integers(12, size=1200))}
    run = pl.fit(log, columns=EVERY, out="run")
    ship(run)
    assert files_with("@example.org") == []
    for policy in (pl.load("run"), pl.load("shipped.json")):
        assert policy.actor().reset({"x": 2.0, "email": "new@example.org"}) == 1
    assert len(pl.decode("run", log)) == 1200


@pytest.mark.parametrize("rows_each", [1, 20, 40])
@pytest.mark.parametrize("alone", [False, True])
def test_ids_that_a_pattern_offers_are_not_listed_even_if_they_predict(rows_each, alone):
    owner = np.arange(1200) // rows_each
    log = trial() | {"email": addresses(owner)}
    log["reward"] = log["reward"] + 5 * np.sin(owner)
    if alone:
        del log["x"]
    run = pl.fit(log, columns=EVERY, out="run")
    ship(run)
    assert files_with("@example.org") == []
    assert any("near-unique" in note and "email" in note for note in run.warnings)


def test_a_policy_that_reads_whole_rows_acts_without_the_ids():
    log = trial() | {"email": addresses(np.arange(1200) // 20)}
    log["x"] = np.where(log["x"] > 0, "high", "low")
    run = pl.fit(log, "rpr", columns=EVERY)
    assert set(run.policy.observations.names) == {"high", "low"}
    assert pl.evaluate(run.policy, log=log).effect is not None


def test_labels_that_recur_or_are_named_outright_are_kept():
    log = trial() | {"store": addresses(np.arange(1200) % 50), "id": addresses(range(1200))}
    for columns, sizes in ((EVERY, [50]), ({"observation": "*,id"}, [50, 1200])):
        read = pl.read_log(log, columns=columns)
        assert [len(column.labels) for column in read.columns[1:]] == sizes
