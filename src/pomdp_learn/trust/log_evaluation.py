"""All that a log says of a policy: its value, its gain over the logger, and what the log lacks."""

from dataclasses import dataclass
from typing import Any

from pomdp_learn.core.estimate import Estimate, summary_of


def verdict_of(gain: Estimate | None, rounding: float) -> str:
    """Which side of 0 the gain's interval is on, by more than `rounding`."""
    low, high = gain.interval if gain else (0, 0)
    return "better" if low > rounding else "worse" if high < -rounding else "not shown"


@dataclass(frozen=True)
class LogEvaluation:
    """A policy's value by a log. `estimate` is the one to go by, or None if the log cannot say.

    gain: the policy's value less the logging policy's, or None likewise.
    model_based, importance_sampling, doubly_robust: the value by each method alone.
    logging_policy: what the log itself earned.
    effective_sample_size: how many of its episodes, or of a stream's steps, follow the policy.
    lacking: situations that the log has too little of, in words.
    actions_matter: False if acting at random was not shown to do worse or better.
    optimism: what was taken off the values, because the policy was chosen on this log.
    """

    estimate: Estimate | None
    gain: Estimate | None
    model_based: Estimate | None
    importance_sampling: Estimate
    doubly_robust: Estimate | None
    logging_policy: Estimate
    effective_sample_size: float
    lacking: tuple[str, ...]
    actions_matter: bool
    optimism: float
    warnings: tuple[str, ...]

    @property
    def value(self) -> float | None:
        return self.estimate.value if self.estimate else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.estimate.interval if self.estimate else None

    @property
    def verdict(self) -> str:
        """By the gain's interval: "better", "not shown" or "worse"."""
        return verdict_of(self.gain, 1e-12 * abs(self.logging_policy.value))

    def __str__(self) -> str:
        gain = f", with a gain of {self.gain}" if self.gain else ""
        return f"{self.estimate or 'no value'}; against the logging policy: {self.verdict}{gain}"

    def summary(self) -> dict[str, Any]:
        parts = "gain", "model_based", "importance_sampling", "doubly_robust", "logging_policy"
        return {
            "verdict": self.verdict,
            "value": self.value,
            "interval": self.interval,
            **{name: summary_of(getattr(self, name)) for name in parts},
            "effective_sample_size": self.effective_sample_size,
            "lacking": list(self.lacking),
            "actions_matter": self.actions_matter,
            "optimism": self.optimism,
            "warnings": list(self.warnings),
        }
