"""The `explain` command."""

import click

from pomdp_learn.cli import options
from pomdp_learn.cli.printing import print_json


@click.command()
@click.argument("run")
@click.option("--out", metavar="FILE.html", help="Write the report, as one page with pictures.")
@options.overwrite_file
@options.as_json
def explain(run: str, out: str | None, overwrite: bool, as_json: bool) -> None:
    """Say in words what the run in the folder RUN found, and why its policy acts as it does."""
    from pomdp_learn.workflows import explaining

    options.check_free(out, overwrite)
    explanation = explaining.explain(run, out)
    if as_json:
        print_json(explanation.summary())
    else:
        click.echo(f"wrote {out}" if out else str(explanation))
