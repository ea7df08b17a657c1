"""A run's folder: its settings, checkpoint and results, and the replacing of an earlier run."""

import io
import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike, saved_as
from pomdp_learn.core.errors import PomdpError, PomdpWarning, explained
from pomdp_learn.formats.pomdp_writer import write_pomdp
from pomdp_learn.formats.spreadsheets import write_csv
from pomdp_learn.report.curves import plot_run
from pomdp_learn.report.findings import Findings
from pomdp_learn.report.page import failure_page, run_page
from pomdp_learn.workflows.curve import COLUMNS
from pomdp_learn.workflows.output_folder import OutputFolder, is_taken
from pomdp_learn.workflows.run import Run

CHECKPOINT, SNAPSHOT = "checkpoint.npz", "live.npz"
POLICY, HIDDEN_MODEL, FINDINGS = "policy.npz", "hidden_model.npz", "findings.npz"
RESULT, REPORT = "result.json", "report.html"
_SETTINGS = "settings.json"


class RunFolder(OutputFolder):
    """A run that is `replacing` another stays in staging, checkpoint and all, until it finishes.

    The checkpoint changes too often to be in the record, and is known by its header instead.
    """

    kind = "run"
    replacing = False

    @classmethod
    def for_new_run(cls, path: PathLike, overwrite: bool, source: PathLike | None = None) -> Self:
        """The folder, if a run may begin there. `source` is the file that the run reads."""
        return cls(path, lambda folder: folder._check_free(overwrite, source))

    @classmethod
    def for_resuming(cls, path: PathLike) -> Self:
        """The folder of the run that began last."""
        if not cls.can_resume(path):
            raise PomdpError(f"{path} holds no {CHECKPOINT} to resume from")
        folder = cls(path)
        folder.replacing = (folder.staging / CHECKPOINT).is_file()
        return folder

    @classmethod
    def can_resume(cls, path: PathLike) -> bool:
        return any((place / CHECKPOINT).is_file() for place in (Path(path), cls.staging_in(path)))

    @property
    def checkpoint(self) -> Path:
        return (self.staging if self.replacing else self.path) / CHECKPOINT

    def begin(self, settings: dict[str, Any]) -> None:
        """Start a new run, with a note of what was asked for."""
        self.replacing = self._has_checkpoint or bool(self.own_files())
        self.clear_staging()
        self._stage_json(_SETTINGS, settings)
        if not self.replacing:
            self.publish([_SETTINGS])

    def finish(self, run: Run) -> None:
        """Write the results. Only once they are all on disk does any earlier run go."""
        if not self.replacing:
            self.clear_staging()
        failures = self.stage(run)
        if saved_as(self.path / POLICY) == ("policy", 1):  # resumed from a release with no record
            self.claim(POLICY)
        archive.remove_partials(self.path / CHECKPOINT)
        staged = {entry.name for entry in self.staging.glob("[!.]*")}
        # The checkpoint goes last: until it has, a resume will finish the replacing.
        places = self.publish(sorted(staged - {CHECKPOINT}), kept=[_SETTINGS])
        run.report = places[REPORT]
        if CHECKPOINT in staged and (self._has_checkpoint or not is_taken(self.path / CHECKPOINT)):
            self.checkpoint.replace(self.path / CHECKPOINT)
        elif self.replacing and self._has_checkpoint:
            (self.path / CHECKPOINT).unlink()
        archive.sync_folder(self.path)
        self.replacing = False
        self.clear_staging()
        for failure in failures:
            warnings.warn(f"{failure}; the rest of the run is saved", PomdpWarning, stacklevel=2)

    def stage(self, run: Run) -> list[str]:
        """Write the results to staging, and no further. Returns what could not be drawn."""
        run.policy.save(self.staging / POLICY)
        self._stage_json(RESULT, run.summary())
        if (model := run.hidden_model) is not None:
            reading = json.loads(json.dumps(model.reading, default=_as_built_in))
            model = replace(model, reading=reading)
            archive.save(self.staging / HIDDEN_MODEL, "hidden model", model)
        if run.model is not None:
            write_pomdp(run.model, self.staging / "model.pomdp")
        if run.curve:
            write_csv(self.staging / "curve.csv", COLUMNS, (point.values() for point in run.curve))
        return self._stage_pictures(run)

    def _stage_pictures(self, run: Run) -> list[str]:
        """The report and the plot. No failure to draw them may cost the run, so it is returned."""
        failures, plot, title = [], io.BytesIO(), self.path.resolve().name
        findings = Findings.of(run.summary(), run.curve)
        try:
            findings = run.explanation.findings
            page = run_page(run.explanation, title)
        except Exception as error:
            page = failure_page(title, explained(error))
            failures.append(f"{REPORT} could not be drawn ({explained(error)})")
        archive.save(self.staging / FINDINGS, "findings", findings)
        archive.write_text(self.staging / REPORT, page)
        if run.curve:
            try:
                plot_run(run.curve, run.policy.continuing, run.details.get("phases", []), plot)
            except Exception as error:
                return [*failures, f"curve.png could not be drawn ({explained(error)})"]
            with archive.replacing(self.staging / "curve.png") as file:
                file.write(plot.getvalue())
        return failures

    @property
    def _has_checkpoint(self) -> bool:
        return _holds(self.path / CHECKPOINT, "checkpoint")

    def _check_free(self, overwrite: bool, source: PathLike | None) -> None:
        if _holds(self.path / SNAPSHOT, "live agent"):
            raise PomdpError(
                f"{self.path} holds a live agent's record, which is never overwritten: choose "
                "another folder, or carry on with live --resume"
            )
        if not self.is_empty and not overwrite:
            raise PomdpError(
                f"{self.path} is not empty: choose another folder, or give --overwrite"
            )
        own = [*self.own_files(), *[CHECKPOINT] * self._has_checkpoint]
        # These are looked for by name, so no other will do.
        for name in (CHECKPOINT, POLICY, HIDDEN_MODEL, FINDINGS):
            if is_taken(self.path / name) and name not in own:
                raise PomdpError(
                    f"{self.path / name} is not as a run here wrote it, and would be replaced: "
                    "move it, or choose another folder"
                )
        if source is not None and any((self.path / name).samefile(source) for name in own):
            raise PomdpError(
                f"this run reads {source}, which it would replace: choose another folder"
            )

    def _stage_json(self, name: str, content: Any) -> None:
        archive.write_text(self.staging / name, json.dumps(content, indent=2, default=repr) + "\n")


def _as_built_in(container: Any) -> Any:
    return dict(container) if isinstance(container, Mapping) else list(container)


def _holds(path: Path, kind: str) -> bool:
    found = saved_as(path)
    return found is not None and found[0] == kind
