"""Opening a finished run's folder."""

import csv
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike, saved_as
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.inference import selection  # noqa: F401  (it defines each kind of saved model)
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.explanation import Explanation
from pomdp_learn.report.findings import Findings
from pomdp_learn.report.page import run_fragment
from pomdp_learn.running.environment import Problem
from pomdp_learn.workflows import files
from pomdp_learn.workflows.folder import FINDINGS, HIDDEN_MODEL, POLICY, RESULT

_MOST_RESULT_BYTES = 10_000_000


@dataclass(frozen=True)
class SavedRun:
    """What a run left in its `folder`. Each part is read when it is first asked for."""

    folder: Path

    @cached_property
    def policy(self) -> Policy:
        return files.load(self.folder)

    @cached_property
    def hidden_model(self) -> HiddenModel | None:
        """None if the learner has none, or the folder is from release 0.1.0."""
        path = self.folder / HIDDEN_MODEL
        return _load_hidden_model(path) if path.exists() else None

    @cached_property
    def explanation(self) -> Explanation:
        """What `explain` returns."""
        model = self.hidden_model
        if model is not None and model.task.actions != self.policy.actions:
            raise PomdpError(
                f"{self.folder}: its {POLICY} and {HIDDEN_MODEL} are from different runs"
            )
        if not self.is_version_1 and (self.folder / FINDINGS).exists():
            return Explanation(archive.load(self.folder / FINDINGS, "findings"), self.policy, model)
        gap = f"this folder has no {FINDINGS}, so nothing is shown of the steps"
        if self.is_version_1:
            gap = (
                "release 0.1.0 kept neither the hidden states nor any steps; to have them "
                "explained, fit the log again, or carry the run on with learn --resume"
            )
        return Explanation(self._written_findings(), self.policy, model, (gap,))

    def _repr_html_(self) -> str:
        return run_fragment(self.explanation, whole=False)

    def _written_findings(self) -> Findings:
        """As much as result.json and curve.csv hold."""
        result, table, curve = self.folder / RESULT, self.folder / "curve.csv", []
        with suppress(OSError, ValueError, TypeError, csv.Error), table.open(newline="") as file:
            rows = csv.DictReader(file)
            curve = [{name: float(cell) for name, cell in row.items() if cell} for row in rows]
        with archive.open_input(result, _MOST_RESULT_BYTES) as file:
            try:
                found = Findings.of(json.load(file), curve)
                found.validate()
                return found
            except (
                ValueError,
                TypeError,
                LookupError,
                AttributeError,
                ArithmeticError,
                RecursionError,
            ):
                raise PomdpError(f"{result}: not a run's results, or damaged ones") from None

    @property
    def is_version_1(self) -> bool:
        return saved_as(self.folder / POLICY) == ("policy", 1)

    def required_hidden_model(self) -> HiddenModel:
        """`hidden_model`, or else an error that says why there is none."""
        if self.hidden_model is not None:
            return self.hidden_model
        if self.is_version_1:
            raise PomdpError(
                f"{self.folder} is from release 0.1.0, which did not keep the hidden model: "
                "fit the log again, or carry the run on with learn --resume"
            )
        raise PomdpError(
            f"{self.folder} has no {HIDDEN_MODEL}: only the latent learner finds hidden states"
        )


def load_run(folder: PathLike) -> SavedRun:
    """Open a finished run, for its `policy` and its `hidden_model`.

    folder: the `out` of `learn` or `fit`.
    """
    if not Path(folder).is_dir():
        what = "a file, not a run folder" if Path(folder).exists() else "there is no such folder"
        raise PomdpError(f"{folder}: {what}")
    if not Path(folder, POLICY).exists():
        raise PomdpError(f"{folder} holds no finished run: it has no {POLICY}")
    return SavedRun(Path(folder))


def load(path: PathLike, problem: Problem | None = None) -> Any:
    """Read a policy, or a hidden model.

    path: a policy file in any format that `save` writes, a run folder for its policy, or a run's
        hidden_model.npz.
    problem: the model that an .alpha, .pg or .policy file was made for, as they hold only indices.
    """
    found = saved_as(Path(path).resolve())
    if found and found[0] == "hidden model":
        return _load_hidden_model(path)
    return files.load(path, problem)


def _load_hidden_model(path: PathLike) -> HiddenModel:
    model = archive.load(path, "hidden model")
    if not isinstance(model, HiddenModel):
        raise PomdpError(f"{path}: the file holds no hidden model")
    return model
