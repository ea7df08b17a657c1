"""Opening a finished run's folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.environment import Problem
from pomdp_learn.workflows import files
from pomdp_learn.workflows.folder import HIDDEN_MODEL, POLICY
from pomdp_learn.workflows.recognition import saved_as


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
