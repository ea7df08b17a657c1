"""What a result means for its user, in sentences. The first is the one to act on."""

from pomdp_learn.core.estimate import Estimate
from pomdp_learn.trust.log_evaluation import LogEvaluation


def log_verdict(found: LogEvaluation, copies_logger: bool = False) -> list[str]:
    """How a policy compares with the one that made the log."""
    if found.gain is None:
        first = "Not shown to be better: the log is too thin to judge this policy."
    else:
        first = {
            "better": "Better than the logging policy",
            "worse": "Worse than the logging policy",
            "not shown": "Not shown to be better than the logging policy",
        }[found.verdict] + f": the gain is {found.gain.with_interval()}."
    lines = [first if found.verdict == "better" else f"{first} Keep what you do now."]
    if copies_logger:
        lines.append(
            "Nothing better was found that the log can vouch for, so this policy copies it."
        )
    if not found.actions_matter:
        lines.append("Actions seem not to matter: acting at random does about as well in this log.")
    if found.lacking:
        lines.append(f"The log has too little of: {'; '.join(found.lacking)}.")
    return lines


def run_verdict(estimate: Estimate | None, chance: Estimate | None) -> list[str]:
    """What a policy that was learned by acting is worth, beside acting at random."""
    if estimate is None:
        return ["Not ready to use: this much experience cannot say what the policy is worth."]
    worth = f"by experience, the policy is worth {estimate.with_interval()}"
    if chance is None:
        return [f"{worth.capitalize()}."]
    if beats_chance(estimate, chance):
        return [f"Better than acting at random ({chance.value:.4g}): {worth}."]
    return [f"Not shown to be better than acting at random ({chance.value:.4g}): {worth}."]


def beats_chance(estimate: Estimate, chance: Estimate) -> bool:
    return estimate.interval[0] > chance.interval[1]
