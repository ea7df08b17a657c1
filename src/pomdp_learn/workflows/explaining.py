"""Explaining a run, whether it is at hand or in its folder."""

import os
from pathlib import Path

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.report.explanation import Explanation
from pomdp_learn.report.page import run_page
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.saved_run import SavedRun, load_run


def explain(run: Run | SavedRun | PathLike, out: PathLike | None = None) -> Explanation:
    """A run in plain words: its verdict, its hidden states, and why its policy acts as it does.

    Print the result, show it in a notebook, or take its `summary()`.

    run: what `learn`, `fit` or `load_run` returned, or its folder. The log is not needed.
    out: an .html file to write the report to.
    """
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise PomdpError(f"{out}: the report is a web page, so its name must end in .html")
    if isinstance(run, Run):
        explanation, title = run.explanation, "pomdp-learn"
    elif isinstance(run, SavedRun | str | os.PathLike):
        saved = run if isinstance(run, SavedRun) else load_run(run)
        explanation, title = saved.explanation, saved.folder.resolve().name
    else:
        raise PomdpError(f"explain takes a run or its folder, not {type(run).__name__}")
    if out is not None:
        archive.write_text(out, run_page(explanation, title))
    return explanation
