"""Running a study, keeping each result as it comes, and writing the report."""

import io
import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.core.errors import PomdpError, check_count, unknown
from pomdp_learn.evaluation.by_model import evaluate_on_problem
from pomdp_learn.formats.spreadsheets import write_csv
from pomdp_learn.report.curves import Row, plot_study
from pomdp_learn.report.page import study_page
from pomdp_learn.running.environment import make, simulator_in
from pomdp_learn.running.oracles import planner_policy
from pomdp_learn.studies import workers
from pomdp_learn.studies.design import Arm, Study, read_study
from pomdp_learn.studies.tallies import Tally
from pomdp_learn.workflows.curve import COLUMNS
from pomdp_learn.workflows.folder import Folder

PAPERS = Path(__file__).parent / "papers"
_RESULT_COLUMNS = "value", "lifetime_reward", "steps", "episodes", "queries", "seconds"
_RUN_VERSION = 1


@dataclass(frozen=True)
class Comparison:
    """`summary` has a row for each learner on each problem. Resuming retries the failures."""

    summary: list[dict[str, Any]]
    failures: list[str]
    folder: Path | None


def compare(
    study: PathLike | Mapping[str, Any],
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    seeds: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Comparison:
    """Run a study on `jobs` local cores (by default all), or through a Dask `scheduler`.

    `out` gets the results and the report. Runs that it already holds are not done again.
    """
    design = read_study(study, seeds)
    if jobs is not None:
        check_count("jobs", jobs)
    with ExitStack() as stack:
        client = stack.enter_context(workers.connect(scheduler)) if scheduler else None
        folder = stack.enter_context(
            Folder(out or stack.enter_context(tempfile.TemporaryDirectory()))
        )
        store = _Store(folder)
        total = len(design.arms) * len(design.seeds)
        done = sum(store.path(arm.key, seed).exists() for arm, seed in design.runs())
        missing = (
            (arm, seed) for arm, seed in design.runs() if not store.path(arm.key, seed).exists()
        )
        names, failures = (
            {arm.key: f"{arm.learner_label} on {arm.problem_label}" for arm in design.arms},
            [],
        )
        for key, seed, result, error in (
            workers.on_cluster(missing, client) if client else workers.on_local_cores(missing, jobs)
        ):
            if result is None:
                failures.append(f"{names[key]}, seed {seed}: {error}")
            else:
                store.keep(key, seed, result)
            done += 1
            if progress:
                progress(done / total)
        failures.sort()
        return Comparison(
            _report(design, store, failures, folder.path), failures, folder.path if out else None
        )


def reproduce(name: str, **options: Any) -> Comparison:
    """Run one of the papers' experiments: "figure-1", "figure-2" or "homing". See `compare`."""
    studies = {path.stem: path for path in sorted(PAPERS.glob("*.toml"))}
    if name not in studies:
        raise unknown("experiment", name, studies)
    return compare(studies[name], **options)


class _Store:
    """One JSON file a run, named by a hash of all that determines it."""

    def __init__(self, folder: Folder) -> None:
        self._runs = folder.path / "study-runs"
        if not (folder.is_empty or self._runs.is_dir()):
            raise PomdpError(
                f"{folder.path} is not empty, and holds no study: choose another folder"
            )
        self._runs.mkdir(exist_ok=True)

    def path(self, key: str, seed: int) -> Path:
        return self._runs / f"{key}-{seed}.json"

    def keep(self, key: str, seed: int, result: dict[str, Any]) -> None:
        archive.write_text(self.path(key, seed), json.dumps({"version": _RUN_VERSION} | result))

    def results(self, study: Study) -> Iterator[tuple[Arm, int, dict[str, Any]]]:
        for arm in study.arms:
            for seed in study.seeds:
                if (path := self.path(arm.key, seed)).exists():
                    yield arm, seed, self._read(path)

    @staticmethod
    def _read(path: Path) -> dict[str, Any]:
        try:
            result = json.loads(path.read_bytes())
            if result["version"] <= _RUN_VERSION:
                return result
        except (ValueError, LookupError, TypeError):
            raise PomdpError(
                f"{path}: this result is damaged; delete it to do the run again"
            ) from None
        raise PomdpError(f"{path}: this result is from a newer release; upgrade pomdp-learn")


def _report(study: Study, store: _Store, failures: list[str], folder: Path) -> list[dict[str, Any]]:
    tallies = {arm: Tally(arm) for arm in study.arms}
    for arm, seed, result in store.results(study):
        tallies[arm].add(result, seed)
    summary, labels = (
        [tally.summary() for tally in tallies.values()],
        ("problem", "learner", "seed"),
    )
    write_csv(folder / "summary.csv", list(summary[0]), (row.values() for row in summary))
    finals = (
        (arm.problem_label, arm.learner_label, seed, *map(result.get, _RESULT_COLUMNS))
        for arm, seed, result in store.results(study)
    )
    write_csv(folder / "results.csv", labels + _RESULT_COLUMNS, finals)
    points = (
        (arm.problem_label, arm.learner_label, seed, *map(point.get, COLUMNS))
        for arm, seed, result in store.results(study)
        for point in result["curve"]
    )
    write_csv(folder / "curves.csv", labels + COLUMNS, points)
    picture = io.BytesIO()
    plot_study(_rows(study, list(tallies.values())), picture)
    with archive.replacing(folder / "curves.png") as file:
        file.write(picture.getvalue())
    page = study_page(study.title, summary, picture.getvalue(), failures, study.source)
    archive.write_text(folder / "report.html", page)
    return summary


def _rows(study: Study, tallies: list[Tally]) -> list[Row]:
    """Arms share a row of panels where they face the same task, and so can be compared."""
    groups = defaultdict(list)
    for tally in tallies:
        options = tally.arm.options
        cost = f", query cost {options['query_cost']}" if "query_cost" in options else ""
        groups[
            tally.arm.problem_label + cost, tally.continuing, tally.unit, options.get("discount")
        ].append(tally)
    return [
        Row(
            title,
            continuing,
            unit,
            {tally.arm.learner_label: tally.bands() for tally in group},
            None if study.optimum == "omit" else _planner_value(group[0].arm, continuing, discount),
            study.optimum == "subtract",
        )
        for (title, continuing, unit, discount), group in groups.items()
    ]


def _planner_value(arm: Arm, continuing: bool, discount: float | None) -> float | None:
    simulator = simulator_in(make(arm.problem, continuing, max_steps=arm.options.get("max_steps")))
    if simulator is None:
        return None
    discount = simulator.model.discount if discount is None else discount
    policy = planner_policy(simulator.model, planning_discount(discount, continuing))
    return evaluate_on_problem(policy, simulator, continuing=continuing, discount=discount).value
