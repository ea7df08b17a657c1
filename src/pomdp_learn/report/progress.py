"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def bar(title: str, transient: bool = False) -> Iterator[Callable[[float, str], None]]:
    """Yields a function to call with the share done, and a few words on where things stand.

    A `transient` bar is wiped at the end.
    """
    from rich.console import Console  # slow to import
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn(title), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    console = Console(file=sys.stderr)
    with Progress(*columns, console=console, transient=transient, redirect_stdout=False) as shown:
        task = shown.add_task("", total=None)
        yield lambda share, words: shown.update(task, total=1, completed=share, description=words)
