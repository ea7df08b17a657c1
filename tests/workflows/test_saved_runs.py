"""A run folder keeps what is needed to explain and decode without the log."""

from dataclasses import replace
from types import MappingProxyType

import numpy as np
import pytest
from support import ROOT, same_policy

import pomdp_learn as pl
from pomdp_learn.core import archive
from pomdp_learn.data.alphabet import Alphabet


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    log = folder / "log.csv"
    pl.write_log(pl.simulate("tiger", steps=600, seed=100), log)
    log.write_text(log.read_text().replace("observation", "heard", 1))
    columns = MappingProxyType({"observation": "heard"})
    return pl.fit(log, columns=columns, out=folder / "run"), folder / "run", log


def test_the_saved_model_reads_a_log_as_the_fitted_one_did(fitted):
    run, folder, log = fitted
    saved = pl.load_run(folder)
    assert same_policy(saved.policy, run.policy)
    for model in (saved.required_hidden_model(), pl.load(folder / "hidden_model.npz")):
        assert np.array_equal(model.smooth(log), run.hidden_model.smooth(log))


def test_a_model_that_does_not_fit_its_task_is_refused(fitted):
    model = fitted[0].hidden_model
    task = replace(model.task, actions=Alphabet.of("abcd"))
    archive.save("model.npz", "hidden model", replace(model, task=task, reading={}))
    with pytest.raises(pl.PomdpError, match="other actions"):
        pl.load("model.npz")


def test_a_folder_without_a_model_says_why(fitted):
    old = pl.load_run(ROOT / "tests/stored/version-1/fit")
    assert old.policy.nodes == 6 and old.hidden_model is None
    with pytest.raises(pl.PomdpError, match="0.1.0.*fit the log again"):
        old.required_hidden_model()
    with pytest.raises(pl.PomdpError, match="no finished run"):
        pl.load_run(".")
    with pytest.raises(pl.PomdpError, match="a file, not a run folder"):
        pl.load_run(fitted[2])
