"""The commands that run studies: `compare` and `reproduce`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pomdp_learn.cli import options
from pomdp_learn.cli.printing import print_json, print_table, progress_bar, warn

_FAILURES_PRINTED = 10


def _study_options(command: Any) -> Any:
    for option in (
        options.as_json,
        click.option(
            "--out", metavar="DIR", help="By default runs/NAME. A study there is resumed."
        ),
        click.option("--seeds", type=int, help="The number of seeds, in place of the study's."),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
        click.option("--jobs", type=int, help="Local worker processes; by default one a core."),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("study")
@_study_options
def compare(study: str, **given: Any) -> None:
    """Run the learners, problems and seeds in STUDY.toml, and write a report."""
    from pomdp_learn.studies import comparing

    _run(comparing.compare, study, **given)


@click.command()
@click.argument("name")
@_study_options
def reproduce(name: str, **given: Any) -> None:
    """Run a paper's experiment: figure-1, figure-2, printed-update, printed-oracle or homing."""
    from pomdp_learn.studies import comparing

    _run(comparing.reproduce, name, **given)


def _run(job: Callable[..., Any], study: str, out: str | None, as_json: bool, **given: Any) -> None:
    folder = Path(out or Path("runs", Path(study).stem))
    with progress_bar("Running") as bar:
        given["progress"] = lambda share: bar(share, f"{share:.0%}")
        found = job(study, out=folder, isolate=True, **given)
    if as_json:
        print_json({"summary": found.summary, "failures": found.failures, "folder": str(folder)})
    else:
        print_table(found.summary)
        click.echo(f"\nThe report is {found.report}")
    for failure in found.failures[:_FAILURES_PRINTED]:
        warn(failure, "failed")
    if found.failures:
        sys.exit(1)
