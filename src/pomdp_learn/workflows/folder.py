"""A run's folder: locked while in use, and never overwritten unasked."""

import json
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.formats.pomdp_writer import write_pomdp
from pomdp_learn.formats.spreadsheets import write_csv
from pomdp_learn.report.curves import plot_run
from pomdp_learn.workflows.curve import COLUMNS
from pomdp_learn.workflows.run import Run

CHECKPOINT = "checkpoint.npz"
_RUN_FILES = (
    CHECKPOINT,
    "policy.npz",
    "model.pomdp",
    "curve.csv",
    "curve.png",
    "settings.json",
    "result.json",
    "live.npz",
    "journal.jsonl",
)


class Folder:
    """A folder that this process alone may write to. The lock dies with the process."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise PomdpError(f"{path} is a file, not a folder")
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.path / ".lock")
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise PomdpError(f"{path} is in use by another run") from None
        for leftover in self.path.glob(".*.partial"):
            leftover.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @property
    def is_empty(self) -> bool:
        return all(entry.name == ".lock" for entry in self.path.iterdir())

    def write_json(self, name: str, content: Any) -> None:
        archive.write_text(self.path / name, json.dumps(content, indent=2, default=repr) + "\n")


class RunFolder(Folder):
    def begin(self, settings: dict[str, Any], overwrite: bool) -> None:
        """Make way for a new run. Only files that a run writes are ever removed."""
        self.check_free(overwrite)
        for name in _RUN_FILES:
            (self.path / name).unlink(missing_ok=True)
        self.write_json("settings.json", settings)

    def check_free(self, overwrite: bool) -> None:
        if not self.is_empty and not overwrite:
            raise PomdpError(
                f"{self.path} is not empty: choose another folder, or give --overwrite"
            )

    def finish(self, run: Run) -> None:
        run.policy.save(self.path / "policy.npz")
        self.write_json("result.json", run.summary())
        if run.model is not None:
            write_pomdp(run.model, self.path / "model.pomdp")
        if run.curve:
            write_csv(self.path / "curve.csv", COLUMNS, (point.values() for point in run.curve))
            with archive.replacing(self.path / "curve.png") as file:
                plot_run(run.curve, run.policy.continuing, run.details.get("phases", []), file)
