"""All that a log says of a policy: the verdict, the effect, the value, and what the log lacks."""

from dataclasses import dataclass
from typing import Any

from pomdp_learn.core.estimate import Estimate, summary_of


@dataclass(frozen=True)
class LogEvaluation:
    """A policy against the behaviour policy, which made the log.

    verdict: "better", "promising", "not shown" or "worse".
    basis: a sentence on what the verdict rests on, and what would settle it.
    logging_policy: what the log itself earned.
    effect: the excursion effect, which is the evidence; None if the log cannot give one.
    estimate: the policy's value, which is a forecast; None likewise.
    gain: that value less the behaviour policy's.
    model_based, importance_sampling, doubly_robust: the value by each method alone.
    effective_sample_size: how many episodes, or steps of a stream, follow the policy throughout.
    best_constant: the best action to take always, if the log can speak for any.
    beats_constant: whether the policy is shown or forecast to beat that.
    lacking: situations that the log has too little of, in words.
    actions_matter: False only where a sizeable effect is ruled out.
    optimism: the selection bias: how much the log that made the policy overrates it, at most.
    """

    verdict: str
    basis: str
    logging_policy: Estimate
    effect: Estimate | None = None
    estimate: Estimate | None = None
    gain: Estimate | None = None
    model_based: Estimate | None = None
    importance_sampling: Estimate | None = None
    doubly_robust: Estimate | None = None
    effective_sample_size: float = 0.0
    best_constant: str | None = None
    beats_constant: bool = False
    lacking: tuple[str, ...] = ()
    actions_matter: bool = True
    optimism: float = 0.0
    warnings: tuple[str, ...] = ()

    @property
    def value(self) -> float | None:
        return self.estimate.value if self.estimate else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.estimate.interval if self.estimate else None

    @property
    def against_constant(self) -> str | None:
        return constant_sentence(self.best_constant, self.beats_constant)

    def __str__(self) -> str:
        gain = f", with a gain of {self.gain}" if self.gain else ""
        return f"{self.estimate or 'no value'}; against the logging policy: {self.verdict}{gain}"

    def summary(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "estimate"}
        fields = {"verdict": self.verdict, "value": self.value, "interval": self.interval} | fields
        for name in ("lacking", "warnings"):
            fields[name] = list(fields[name])
        return {k: summary_of(v) if isinstance(v, Estimate) else v for k, v in fields.items()}


def constant_sentence(action: str | None, is_beaten: bool) -> str | None:
    claim = "beats" if is_beaten else "is not shown to beat"
    return action and f"It {claim} the best constant action (always {action})."
