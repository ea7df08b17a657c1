"""Two policies' values, and the difference between them."""

from dataclasses import dataclass
from typing import Any

from pomdp_learn.core.estimate import Estimate, summary_of
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation


@dataclass(frozen=True)
class Comparison:
    """What `evaluate` gives for a `policy` and for the one that it was set `against`.

    gain: the first's value less the second's, or None if a log cannot say. It is paired, so its
        interval is usually narrower than those of the two values suggest.
    verdict: "better", "not shown" or "worse"; on a log it may also be "promising".
    effect: on a log, the difference of their excursion effects, which is the evidence.
    """

    policy: Estimate | LogEvaluation
    against: Estimate | LogEvaluation
    gain: Estimate | None
    verdict: str
    effect: Estimate | None = None

    @classmethod
    def on_problem(cls, policy: Estimate, against: Estimate, gain: Estimate) -> "Comparison":
        """The verdict is by the gain's interval, beyond any rounding."""
        (low, high), rounding = gain.interval, 1e-9 * abs(against.value)
        verdict = "better" if low > rounding else "worse" if high < -rounding else "not shown"
        return cls(policy, against, gain, verdict)

    @property
    def value(self) -> float | None:
        return self.policy.value

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.policy.interval

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those of a log. One that concerns only one of the two says which."""
        one, other = (getattr(found, "warnings", ()) for found in (self.policy, self.against))
        return (
            *(note if note in other else f"for the first, {note}" for note in one),
            *(f"for the second, {note}" for note in other if note not in one),
        )

    def summary(self) -> dict[str, Any]:
        sides = {
            name: summary_of(found) if isinstance(found, Estimate) else found.summary()
            for name, found in (("policy", self.policy), ("against", self.against))
        }
        headline = {"verdict": self.verdict, "gain": summary_of(self.gain)}
        headline |= {"effect": summary_of(self.effect)} if self.effect else {}
        return headline | {"value": self.value, "interval": self.interval} | sides

    def sentence(self, first: str = "the first", second: str = "the second") -> str:
        """The verdict in words, calling the two policies `first` and `second`."""
        if self.gain is None:
            sides = (first, self.policy), (second, self.against)
            unknown = " or ".join(name for name, found in sides if found.value is None)
            return f"{self.verdict.capitalize()}: the log cannot give a value for {unknown}."
        if self.verdict == "not shown" and not self.gain.margin:
            how = "" if self.gain.method == "exact" else " in every simulated pair"
            return f"No difference: {first} earns exactly as much as {second}{how}."
        heading, claim = {
            "better": ("Better", "earns more than"),
            "promising": ("Promising", "may earn more than"),
            "worse": ("Worse", "earns less than"),
            "not shown": ("Not shown", "may earn more or less than"),
        }[self.verdict]
        gain = self.gain if self.gain.method == "exact" else self.gain.with_interval()
        return f"{heading}: {first} {claim} {second}. The difference is {gain}."

    def __str__(self) -> str:
        return self.sentence()
