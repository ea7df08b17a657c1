"""A study's folder: one JSON file a run, which is reused only while its problem is unchanged."""

import json
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.errors import PomdpError, PomdpWarning
from pomdp_learn.core.validation import conformed
from pomdp_learn.studies.design import Arm, Study
from pomdp_learn.studies.tallies import FINALS
from pomdp_learn.studies.traces import Tracer
from pomdp_learn.workflows.curve import COLUMNS
from pomdp_learn.workflows.output_folder import OutputFolder

_RESULT_VERSION = 1
_REPLAYED_RUNS = 3


class StudyFolder(OutputFolder):
    kind = "study"

    def __init__(self, path: PathLike) -> None:
        self._results = Path(path, "study-runs")
        self._stored_under: dict[str, str] = {}
        super().__init__(path, StudyFolder._check_is_study)
        self._results.mkdir(exist_ok=True)

    def review(self, study: Study) -> None:
        """Settle which of the stored results belong to this study as it now is."""
        for arm in study.arms:
            self._adopt_version_1(arm)
            if arm.traced and self._has_changed(arm):
                for path in self._stored(arm):
                    path.replace(path.with_suffix(".stale"))
                _warn(f"{arm.problem_label} has changed, so {arm.learner_label} is run again")

    def has(self, arm: Arm, seed: int) -> bool:
        return self._path(arm, seed).exists()

    def keep(self, arm: Arm, seed: int, result: dict[str, Any]) -> None:
        archive.write_text(self._path(arm, seed), json.dumps({"version": _RESULT_VERSION} | result))

    def results(self, study: Study) -> Iterator[tuple[Arm, int, dict[str, Any]]]:
        for arm in study.arms:
            for seed in study.seeds:
                if self.has(arm, seed):
                    yield arm, seed, _read(self._path(arm, seed))

    def _check_is_study(self) -> None:
        if not (self.is_empty or self._results.is_dir()):
            raise PomdpError(f"{self.path} is not empty, and holds no study: choose another folder")

    def _path(self, arm: Arm, seed: int | str) -> Path:
        return self._results / f"{self._stored_under.get(arm.key, arm.key)}-{seed}.json"

    def _stored(self, arm: Arm) -> list[Path]:
        found = self._results.glob(self._path(arm, "*").name)
        return sorted(path for path in found if path.stem.partition("-")[2].isdecimal())

    def _adopt_version_1(self, arm: Arm) -> None:
        """Release 0.1.0 knew an environment by name alone. Its results go to the first to ask."""
        owner = self._results / f"{arm.version_1_key}.key"
        if not owner.exists() and any(self._results.glob(f"{arm.version_1_key}-*.json")):
            archive.write_text(owner, arm.key)
            if arm.traced:
                _warn(
                    f"release 0.1.0's results for {arm.learner_label} on {arm.problem_label} are "
                    "reused unchecked; if the environment has changed, choose another folder"
                )
        if owner.exists() and owner.read_text() == arm.key:
            self._stored_under[arm.key] = arm.version_1_key

    def _has_changed(self, arm: Arm) -> bool:
        """Only runs that once finished are replayed, so that none should crash or hang here."""
        stored = ((_seed_of(path), _read(path)) for path in self._stored(arm))
        traces = ((seed, result["trace"]) for seed, result in stored if "trace" in result)
        for seed, trace in islice(traces, _REPLAYED_RUNS):
            replies = _replayed(arm, seed, trace["calls"])
            # An environment that ignores its seed never repeats itself, so a replay shows nothing.
            if replies != trace["replies"] and replies == _replayed(arm, seed, trace["calls"]):
                return True
        return False


def _replayed(arm: Arm, seed: int, calls: list[int]) -> str | None:
    with arm.environment() as env:
        try:
            return Tracer(env).replay(calls, seed)
        except Exception:  # it did not fail on these calls before
            return None


def _seed_of(path: Path) -> int:
    return int(path.stem.partition("-")[2])


def _read(path: Path) -> dict[str, Any]:
    try:
        result = json.loads(path.read_bytes())
        if result["version"] <= _RESULT_VERSION:
            _check_form(result)
            return result
    except (PomdpError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
        raise PomdpError(f"{path}: this result is damaged; delete it to do the run again") from None
    raise PomdpError(f"{path}: this result is from a newer release; upgrade pomdp-learn")


def _check_form(result: dict[str, Any]) -> None:
    """Raise unless the result has all that the report and a replay read."""
    figures = [result[name] for name in FINALS]
    figures += [point[name] for point in result["curve"] for name in COLUMNS]
    for figure in figures:
        if figure is not None:
            float(figure)
    if "trace" in result:
        conformed("calls", result["trace"]["calls"], list[int])
        conformed("replies", result["trace"]["replies"], str)


def _warn(message: str) -> None:
    warnings.warn(message, PomdpWarning, stacklevel=4)
