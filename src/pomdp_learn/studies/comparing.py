"""Running a study, keeping each result as it comes, and writing the report."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.core.errors import check_count, unknown
from pomdp_learn.evaluation.by_model import evaluate_on_problem
from pomdp_learn.formats.spreadsheets import write_csv
from pomdp_learn.report.curves import PanelRow, plot_study
from pomdp_learn.report.page import study_page
from pomdp_learn.running.environment import simulator_in
from pomdp_learn.running.oracles import planner_policy
from pomdp_learn.studies import cluster, workers
from pomdp_learn.studies.design import Arm, Study, read_study
from pomdp_learn.studies.folder import StudyFolder
from pomdp_learn.studies.tallies import Tally
from pomdp_learn.workflows.curve import COLUMNS

PAPERS = Path(__file__).parent / "papers"
_RESULT_COLUMNS = "value", "lifetime_reward", "steps", "episodes", "queries", "seconds"


@dataclass(frozen=True)
class StudyResults:
    """`summary` has a row for each learner on each problem. Resuming retries the failures.

    `folder`, and the `report` page in it, are None without `out`.
    """

    summary: list[dict[str, Any]]
    failures: list[str]
    folder: Path | None
    report: Path | None


def compare(
    study: PathLike | Mapping[str, Any],
    *,
    out: PathLike | None = None,
    jobs: int | None = None,
    isolate: bool = False,
    scheduler: str | None = None,
    seeds: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> StudyResults:
    """Run learners on problems over many seeds, and report how they compare.

    study: a TOML file, or a dict of the same shape.
    out: a folder for the results and the report. Runs that it already holds are not done again.
    jobs: how many worker processes; by default one a core. With 1 the runs stay in this process.
    isolate: use a worker even for 1 job, so that a run that kills its process fails alone.
    scheduler: the address of a Dask scheduler, whose workers are then used in their place.
    seeds: how many seeds, in place of the study's own.
    progress: is called with the share of the runs that are done, as each one finishes.
    """
    design = read_study(study, seeds)
    if jobs is not None:
        check_count("jobs", jobs)
    with ExitStack() as stack:
        client = stack.enter_context(cluster.dask_client(scheduler)) if scheduler else None
        place = out or stack.enter_context(tempfile.TemporaryDirectory())
        folder = stack.enter_context(StudyFolder(place))
        folder.review(design)
        total = len(design.arms) * len(design.seeds)
        kept = sum(folder.has(*run) for run in design.runs())
        missing = (run for run in design.runs() if not folder.has(*run))
        if client:
            finished = cluster.on_cluster(missing, client)
        elif jobs == 1 and not isolate:
            finished = workers.in_this_process(missing)
        else:
            finished = stack.enter_context(closing(workers.on_local_cores(missing, jobs)))
        failures = []
        for done, (arm, seed, result) in enumerate(finished, kept + 1):
            if isinstance(result, str):
                failures.append(
                    f"{arm.learner_label} on {arm.problem_label}, seed {seed}: {result}"
                )
            else:
                folder.keep(arm, seed, result)
            if progress:
                progress(done / total)
        failures.sort()
        summary, report = _report(design, folder, failures)
        return StudyResults(
            summary, failures, folder.path if out else None, report if out else None
        )


def reproduce(name: str, **options: Any) -> StudyResults:
    """Run one of the papers' experiments, which are shipped as studies.

    name: "figure-1", "figure-2", "printed-update", "printed-oracle" or "homing".
    options: `out`, `jobs`, `isolate`, `scheduler`, `seeds` and `progress`, as for `compare`.
    """
    studies = {path.stem: path for path in sorted(PAPERS.glob("*.toml"))}
    if name not in studies:
        raise unknown("experiment", name, studies)
    return compare(studies[name], **options)


def _report(
    study: Study, folder: StudyFolder, failures: list[str]
) -> tuple[list[dict[str, Any]], Path]:
    """Write the tables, the plots and the page. Returns the summary, and where the page is."""
    folder.clear_staging()
    tallies = {arm: Tally(arm) for arm in study.arms}
    for arm, seed, result in folder.results(study):
        tallies[arm].add(result, seed)
    summary, labels = (
        [tally.summary() for tally in tallies.values()],
        ("problem", "learner", "seed"),
    )
    write_csv(folder.staging / "summary.csv", list(summary[0]), (row.values() for row in summary))
    finals = (
        (arm.problem_label, arm.learner_label, seed, *map(result.get, _RESULT_COLUMNS))
        for arm, seed, result in folder.results(study)
    )
    write_csv(folder.staging / "results.csv", labels + _RESULT_COLUMNS, finals)
    points = (
        (arm.problem_label, arm.learner_label, seed, *map(point.get, COLUMNS))
        for arm, seed, result in folder.results(study)
        for point in result["curve"]
    )
    write_csv(folder.staging / "curves.csv", labels + COLUMNS, points)
    picture = io.BytesIO()
    plot_study(_rows(study, list(tallies.values())), picture)
    with archive.replacing(folder.staging / "curves.png") as file:
        file.write(picture.getvalue())
    page = study_page(study.title, summary, picture.getvalue(), failures, study.source)
    archive.write_text(folder.staging / "report.html", page)
    places = folder.publish(sorted(entry.name for entry in folder.staging.iterdir()))
    return summary, places["report.html"]


def _rows(study: Study, tallies: list[Tally]) -> list[PanelRow]:
    """Arms share a row of panels where they face the same task, and so can be compared."""
    groups = defaultdict(list)
    for tally in tallies:
        options = tally.arm.options
        cost = f", query cost {options['query_cost']}" if "query_cost" in options else ""
        groups[
            tally.arm.problem_label + cost, tally.continuing, tally.unit, options.get("discount")
        ].append(tally)
    return [
        PanelRow(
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
    with arm.environment() as env:
        simulator = simulator_in(env)
    if simulator is None:
        return None
    discount = simulator.model.discount if discount is None else discount
    policy = planner_policy(simulator.model, planning_discount(discount, continuing))
    return evaluate_on_problem(policy, simulator, continuing=continuing, discount=discount).value
