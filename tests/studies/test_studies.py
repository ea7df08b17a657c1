import csv
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import pomdp_learn as pl
from pomdp_learn.studies.comparing import PAPERS
from pomdp_learn.studies.design import read_study
from pomdp_learn.studies.tallies import BootstrapMean

STUDY = {
    "problems": ["tiger"],
    "learners": [{"name": "dual-rpr", "u1": [2, 20]}],
    "episodes": 40,
    "seeds": 3,
}


def results(folder):
    rows = list(csv.DictReader(Path(folder, "results.csv").read_text().splitlines()))
    return [row | {"seconds": None} for row in rows], Path(folder, "curves.csv").read_text()


def test_results_are_those_of_single_runs_whatever_the_workers():
    found = pl.compare(STUDY, out="one", jobs=1)
    pl.compare(STUDY, out="two", jobs=2)
    assert results("one") == results("two")
    values = [
        pl.learn("tiger", pl.DualRPR(u1=20), episodes=40, seed=seed).value for seed in range(3)
    ]
    row = found.summary[1]
    assert (row["learner"], row["value"], row["worst"]) == (
        "dual-rpr u1=20",
        pytest.approx(np.mean(values)),
        min(values),
    )


def test_an_interrupted_study_does_only_what_is_left():
    def interrupt(share):
        if share >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pl.compare(STUDY, out="study", jobs=1, progress=interrupt)
    shares = []
    pl.compare(STUDY, out="study", jobs=1, progress=shares.append)
    assert shares == [4 / 6, 5 / 6, 1]


def test_one_failed_run_loses_no_other():
    class Fragile(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            if seed == 1:
                raise RuntimeError("it broke")
            return super().reset(seed=seed)

    gymnasium.register("Fragile-v0", lambda: Fragile(pl.make("tiger")))
    found = pl.compare(
        STUDY | {"problems": ["Fragile-v0"], "learners": ["rpr"]}, out="study", jobs=1
    )
    (failure,) = found.failures
    assert failure.startswith("rpr on Fragile-v0, seed 1: the environment failed with RuntimeError")
    assert found.summary[0]["runs"] == 2
    assert "it broke" in Path("study/report.html").read_text()


def test_names_stay_text():
    label = "=<script>$\\x$"
    pl.compare(
        STUDY
        | {
            "title": label,
            "learners": [{"name": "rpr", "label": label}],
            "seeds": 1,
            "optimum": "mark",
        },
        out="study",
        jobs=1,
    )
    assert "<script>" not in Path("study/report.html").read_text()
    assert results("study")[0][0]["learner"] == "'" + label


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"episode": 5}, "Did you mean 'episodes'"),
        ({"learners": ["latent", "dualrpr"]}, "Did you mean 'dual-rpr'"),
        ({"problems": ["tiger", "shutle"]}, "Did you mean 'shuttle'"),
        ({"learners": [{"name": "rpr", "region": 3}]}, "Did you mean 'regions'"),
        ({"learners": [{"name": "rpr", "rate": [0, 2]}]}, "rate must be"),
        ({"learners": ["homing-tree"]}, "set continuing"),
        ({"learners": ["rpr", "rpr"]}, "twice"),
        ({"seeds": "many"}, "seeds must be"),
    ],
)
def test_a_bad_study_is_refused_before_any_run(change, message):
    with pytest.raises(pl.PomdpError, match=message):
        pl.compare(STUDY | change, out="study")
    assert not Path("study").exists()


def test_a_learners_budget_replaces_the_studys():
    study = read_study(STUDY | {"learners": [{"name": "latent", "steps": 300}]})
    assert study.arms[0].options == {"steps": 300}


def test_the_shipped_studies_are_valid():
    arms = {path.stem: len(read_study(path).arms) for path in PAPERS.glob("*.toml")}
    assert arms == {
        "figure-1": 7,
        "figure-2": 14,
        "printed-update": 4,
        "printed-oracle": 8,
        "homing": 15,
    }


def test_the_band_is_about_the_normal_one():
    values, mean = np.random.default_rng(0).normal(size=400), BootstrapMean(1)
    for seed, value in enumerate(values):
        mean.add(np.array([value]), seed)
    centre, low, high = mean.result()
    assert centre == pytest.approx(values.mean())
    assert high - low == pytest.approx(2 * 1.645 / 20, rel=0.15)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_an_unreachable_scheduler_is_named():
    with pytest.raises(pl.PomdpError, match="cannot reach a Dask scheduler"):
        pl.compare(STUDY, scheduler=f"tcp://127.0.0.1:{free_port()}")


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_results():
    from distributed import Client

    pl.convert("tiger", "mine.pomdp")
    study, port = STUDY | {"problems": ["mine.pomdp"], "seeds": 10}, free_port()
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [
        ["scheduler", "--port", str(port)],
        *[["worker", address, "--no-nanny", "--nthreads", "1"]] * 2,
    ]
    pl.compare(study, out="local", jobs=1)
    Path("elsewhere").mkdir()  # the workers cannot see the model's file
    with ExitStack() as stack:
        processes = [
            stack.enter_context(subprocess.Popen(dask + command + local, cwd="elsewhere"))
            for command in commands
        ]
        for process in processes:
            stack.callback(process.kill)
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        found = pl.compare(
            study,
            out="cluster",
            scheduler=address,
            progress=lambda share: share > 0.3 and processes[1].kill(),
        )
        assert processes[1].wait() == -9
    assert not found.failures
    assert results("cluster") == results("local")
