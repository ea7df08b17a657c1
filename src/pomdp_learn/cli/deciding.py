"""The commands that put a run to use on a table: `decode` and `advise`."""

from typing import Any

import click

from pomdp_learn.cli import options
from pomdp_learn.cli.printing import print_facts, print_json, print_table, progress_bar

_MOST_PRINTED = 40
_FORMATS = "a .csv, .tsv, .json, .jsonl or .parquet file"


@click.command()
@click.argument("run")
@click.argument("log", nargs=-1, required=True)
@click.option("--out", metavar="FILE", required=True, help=f"Where to write: {_FORMATS}.")
@options.log_reading
@options.overwrite_file
@options.as_json
def decode(
    run: str, log: tuple[str, ...], out: str, overwrite: bool, as_json: bool, **reading: Any
) -> None:
    """Write LOG's rows, each with its likeliest hidden state.

    RUN is the folder from fit or learn. LOG is read as that run's own log was.
    """
    from pomdp_learn.workflows.decoding import decoded

    options.check_free(out, overwrite)
    with progress_bar("Decoding"):
        table = decoded(run, list(log), out, **reading).table
    counted = table.column(table.num_columns - 2).drop_null().value_counts().to_pylist()
    counts = {
        each["values"]: each["counts"] for each in sorted(counted, key=lambda c: -c["counts"])
    }
    if as_json:
        print_json({"rows": len(table), "states": counts, "out": out})
        return
    listed = [(f"  {state}", count) for state, count in counts.items()][:_MOST_PRINTED]
    print_facts([("rows", len(table)), *listed, ("written to", out)])


@click.command()
@click.argument("policy")
@click.argument("log", nargs=-1, required=True)
@click.option("--out", metavar="FILE", help=f"Write the advice to {_FORMATS}.")
@options.log_reading
@options.overwrite_file
@options.as_json
def advise(
    policy: str,
    log: tuple[str, ...],
    out: str | None,
    overwrite: bool,
    as_json: bool,
    **reading: Any,
) -> None:
    """Give POLICY's next action for each open episode in LOG.

    An open episode's last row has an observation, and no action yet. If POLICY is a run's folder,
    each episode's hidden state is given too.
    """
    from pomdp_learn.formats.table_writer import records
    from pomdp_learn.workflows.advising import advised

    options.check_free(out, overwrite)
    with progress_bar("Advising"):
        found = advised(policy, list(log), out, **reading)
    table = found.table
    doubtful = table["supported"].to_pylist().count(False)
    if as_json:
        where = {"out": out} if out else {"advice": list(records(found.typed()))}
        print_json({"open_episodes": len(table), "unsupported": doubtful} | where)
        return
    if len(table) and not out:
        print_table(table.drop_columns("supported").slice(0, _MOST_PRINTED).to_pylist())
        click.echo()
    is_cut = len(table) > _MOST_PRINTED and not out
    print_facts(
        [
            ("open episodes", len(table)),
            ("with little support", doubtful),
            ("shown", f"the first {_MOST_PRINTED}; give --out FILE for all" if is_cut else None),
            ("written to", out),
        ]
    )
