"""What `learn`, `fit` and `Agent.result` hand back."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pomdp_learn.core.estimate import Estimate, summary_of
from pomdp_learn.evaluation.by_model import evaluate_on_problem
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.learners.base import Conclusion, Experience
from pomdp_learn.models.model import Model
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.evidence import Evidence
from pomdp_learn.report.explanation import Explanation
from pomdp_learn.report.findings import Findings
from pomdp_learn.report.page import run_fragment
from pomdp_learn.running.environment import ModelEnv
from pomdp_learn.workflows.curve import Curve
from pomdp_learn.workflows.session import one_blas_thread


@dataclass(eq=False, repr=False)
class Run:
    """A policy, with what is known of it.

    estimate: its value by experience alone, or None where there is too little.
    memoryless: the same for `memoryless_policy`, the best without memory, if the learner can say.
    hidden_model: the learned states, which can filter, smooth and score a log.
    model: the same as an ordinary POMDP.
    curve: the learning curve, one dict a point.
    details: figures particular to the learner.
    held_out: for `fit`, all that the log says of the policy.
    random: what acting at random earned during the run, where that was measured.
    experience: the steps that it learned from, if the learner keeps them, for its report.
    report: the path of its report.html, if it has a folder.
    """

    policy: Policy
    estimate: Estimate | None
    memoryless: Estimate | None
    memoryless_policy: Policy | None
    model: Model | None
    details: dict[str, Any]
    warnings: tuple[str, ...]
    steps: int
    episodes: int
    queries: int = 0
    lifetime_reward: float | None = None
    curve: list[dict[str, Any]] = field(default_factory=list)
    hidden_model: HiddenModel | None = None
    held_out: LogEvaluation | None = None
    random: Estimate | None = None
    experience: Experience | None = None
    simulator: ModelEnv | None = None
    report: Path | None = None

    @classmethod
    def of(cls, conclusion: Conclusion, curve: Curve, simulator: ModelEnv | None = None) -> "Run":
        curve.mark(None)
        if not (conclusion.estimate or conclusion.warnings or simulator):
            conclusion = replace(conclusion, warnings=("too little data to estimate a value",))
        return cls(
            **vars(conclusion),
            steps=curve.steps,
            episodes=curve.episodes,
            queries=curve.queries,
            lifetime_reward=curve.total_reward / curve.steps if curve.steps else None,
            curve=curve.points,
            simulator=simulator,
        )

    @cached_property
    def true_value(self) -> Estimate | None:
        """The policy's value in the problem's own model, where that is known."""
        if self.simulator is None:
            return None
        purpose = self.policy.continuing, self.policy.discount
        return evaluate_on_problem(
            self.policy, self.simulator, continuing=purpose[0], discount=purpose[1]
        )

    @property
    def value(self) -> float | None:
        """The true value if it is known, and otherwise the estimate."""
        best = self.true_value or self.estimate
        return best.value if best else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 90% interval of `value`."""
        best = self.true_value or self.estimate
        return best.interval if best else None

    @property
    def gain(self) -> Estimate | None:
        """For `fit`, the policy's value less the logging policy's, if the log can say."""
        return self.held_out.gain if self.held_out else None

    @property
    def effect(self) -> Estimate | None:
        """For `fit`, the excursion effect: the log's own evidence for the policy."""
        return self.held_out.effect if self.held_out else None

    @property
    def verdict(self) -> str | None:
        """For `fit`: "better", "promising", "not shown" or "worse"."""
        return self.held_out.verdict if self.held_out else None

    @cached_property
    def explanation(self) -> Explanation:
        """What `explain` returns."""
        evidence, model = None, self.hidden_model
        if self.experience is not None:
            with one_blas_thread():
                evidence = Evidence.of(self.experience, self.policy, model, bool(self.held_out))
        return Explanation(Findings.of(self.summary(), self.curve, evidence), self.policy, model)

    def summary(self) -> dict[str, Any]:
        """Everything but the policy, model and curve, as JSON can carry it."""
        logged = self.held_out.summary() if self.held_out else None
        return {
            **{name: logged[name] for name in ("verdict", "gain", "effect") if logged},
            "value": self.value,
            "interval": self.interval,
            "steps": self.steps,
            "episodes": self.episodes,
            "queries": self.queries,
            "lifetime_reward": self.lifetime_reward,
            "nodes": self.policy.nodes,
            "estimate": summary_of(self.estimate),
            "memoryless": summary_of(self.memoryless),
            "random": summary_of(self.random),
            "held_out": logged,
            "details": self.details,
            "warnings": list(self.warnings),
        }

    def __repr__(self) -> str:
        return f"<Run: {self.policy!r} from {self.steps:,} steps, estimated at {self.estimate}>"

    def _repr_html_(self) -> str:
        return run_fragment(self.explanation, whole=False)
