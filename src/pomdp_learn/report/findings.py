"""A run's results, as far as they are needed to explain it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pomdp_learn.core.archive import storable
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.validation import check_range
from pomdp_learn.offpolicy.log_evaluation import constant_sentence
from pomdp_learn.report.evidence import Evidence


@storable("findings")
@dataclass(frozen=True, eq=False)
class Findings:
    """`baseline` is the logging policy's value if the run `is_log`, and else the random one's.

    `verdict` is that of a log, and None from release 0.1.0. Other fields are as in `Run` and
    `LogEvaluation`.
    """

    is_log: bool
    verdict: str | None
    gain: Estimate | None
    estimate: Estimate | None
    true_value: Estimate | None
    baseline: Estimate | None
    memoryless: Estimate | None
    copies_logger: bool
    actions_matter: bool
    lacking: list[str]
    warnings: list[str]
    steps: int
    episodes: int
    curve: list[dict[str, float | None]]
    evidence: Evidence | None
    basis: str | None = None
    against_constant: str | None = None

    def validate(self) -> None:
        for found in self.gain, self.estimate, self.true_value, self.baseline, self.memoryless:
            check_range("each value", [found.value, *found.interval] if found else [])

    @classmethod
    def of(
        cls,
        summary: Mapping[str, Any],
        curve: Sequence[Mapping[str, Any]],
        evidence: Evidence | None = None,
    ) -> "Findings":
        """From a run's `summary`, as any release has written it in result.json."""
        logged, estimate = summary["held_out"] or {}, _estimate(summary["estimate"])
        best = _estimate({**summary, "method": "true"}) if summary["value"] is not None else None
        return cls(
            is_log=summary["lifetime_reward"] is None and summary["steps"] > 0,
            verdict=summary.get("verdict"),
            gain=_estimate(summary.get("gain")),
            estimate=estimate,
            true_value=best if best and (not estimate or best.value != estimate.value) else None,
            baseline=_estimate(logged.get("logging_policy") or summary.get("random")),
            memoryless=_estimate(summary["memoryless"]),
            copies_logger=bool(summary["details"].get("copies_logger")),
            actions_matter=bool(logged.get("actions_matter", True)),
            lacking=list(map(str, logged.get("lacking", ()))),
            warnings=list(map(str, summary["warnings"])),
            steps=int(summary["steps"]),
            episodes=int(summary["episodes"]),
            curve=[dict(point) for point in curve],
            evidence=evidence,
            basis=str(logged["basis"]) if "basis" in logged else None,
            against_constant=constant_sentence(
                logged.get("best_constant"), bool(logged.get("beats_constant"))
            ),
        )


def _estimate(written: Any) -> Estimate | None:
    if written is None:
        return None
    low, high = map(float, written["interval"])
    return Estimate(float(written["value"]), (low, high), str(written["method"]))
