"""Two policies' values, and the difference between them."""

from dataclasses import dataclass
from typing import Any

from pomdp_learn.core.estimate import Estimate, summary_of
from pomdp_learn.trust.log_evaluation import LogEvaluation, verdict_of


@dataclass(frozen=True)
class Comparison:
    """What `evaluate` gives for a `policy` and for the one that it was set `against`.

    gain: the first's value less the second's, or None if a log cannot say. It is paired, so its
        interval is usually narrower than those of the two values suggest.
    """

    policy: Estimate | LogEvaluation
    against: Estimate | LogEvaluation
    gain: Estimate | None

    @property
    def value(self) -> float | None:
        return self.policy.value

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.policy.interval

    @property
    def verdict(self) -> str:
        """By the gain's interval: "better", "not shown" or "worse"."""
        return verdict_of(self.gain, 1e-9 * abs(self.against.value or 0))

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
        return headline | {"value": self.value, "interval": self.interval} | sides

    def sentence(self, first: str = "the first", second: str = "the second") -> str:
        """The verdict in words, calling the two policies `first` and `second`."""
        if self.gain is None:
            sides = (first, self.policy), (second, self.against)
            unknown = " or ".join(name for name, found in sides if found.value is None)
            return f"Not shown: the log cannot speak for {unknown}."
        if self.verdict == "not shown" and not self.gain.margin:
            how = "" if self.gain.method == "exact" else " in every simulated pair"
            return f"No difference: {first} earns exactly as much as {second}{how}."
        heading, claim = {
            "better": ("Better", "earns more than"),
            "worse": ("Worse", "earns less than"),
            "not shown": ("Not shown", "may earn more or less than"),
        }[self.verdict]
        gain = self.gain if self.gain.method == "exact" else self.gain.with_interval()
        return f"{heading}: {first} {claim} {second}. The difference is {gain}."

    def __str__(self) -> str:
        return self.sentence()
