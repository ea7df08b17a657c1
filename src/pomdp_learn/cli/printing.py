"""Results go to standard output; warnings, and progress on a terminal, to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from pomdp_learn.report.progress import bar
from pomdp_learn.report.words import cell_text, printable


def warn(message: str, kind: str = "warning") -> None:
    print(f"{kind}: {printable(message)}", file=sys.stderr)


def print_json(content: Any) -> None:
    click.echo(json.dumps(content, allow_nan=False))


def print_lines(lines: Iterable[str]) -> None:
    """A paragraph, and a blank line after it."""
    click.echo("".join(f"{printable(line)}\n" for line in lines))


def print_facts(facts: Iterable[tuple[str, Any]]) -> None:
    """One line a fact, leaving out those that are None."""
    known = [(name, cell_text(value)) for name, value in facts if value is not None]
    for name, value in known:
        click.echo(printable(f"{name:{max(len(name) for name, _ in known)}}  {value}"))


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for name, value in rows[0].items():
        table.add_column(
            name.replace("_", " "), justify="left" if isinstance(value, str) else "right"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell_text(value))) for value in row.values()))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress_bar(title: str, wanted: bool = True) -> Iterator[Callable[..., None]]:
    """Yields a function to call with the share done, and a few words on where things stand."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda *_: None
        return
    with bar(title, transient=True) as show:
        yield lambda share, words="": show(min(share, 0.999), words)  # at 1 its clock would stop


def log_evaluation_facts(found: Any) -> list[tuple[str, Any]]:
    return [
        ("effect", found.effect),
        ("value", found.estimate or "unknown"),
        ("  model-based", found.model_based),
        ("  doubly robust", found.doubly_robust),
        ("  importance sampling", found.importance_sampling),
        ("  effective sample size", round(found.effective_sample_size)),
        ("logging policy's value", found.logging_policy),
    ]
