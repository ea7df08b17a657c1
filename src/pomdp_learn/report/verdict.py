"""What a result means for its user, in sentences. The first is the one to act on."""

from pomdp_learn.core.estimate import Estimate
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation

ADVICE = {
    "better": "",
    "promising": "Try it in a pilot first.",
    "not shown": "Keep what you do now.",
    "worse": "Keep what you do now.",
}
_COPIES = "Nothing better was found that the log supports, so this policy copies it."
_ACTIONS_ALIKE = "Actions seem not to matter: any sizeable effect is ruled out."
_CLAIMS = {
    "better": "Better than the logging policy",
    "promising": "Promising, but not shown to be better than the logging policy",
    "not shown": "Not shown to be better than the logging policy",
    "worse": "Worse than the logging policy",
}


def log_verdict(found: LogEvaluation, is_clone: bool = False) -> list[str]:
    """How a policy compares with the one that made the log."""
    gain = f"the gain is {found.gain.with_interval()}" if found.gain else "the log gives no value"
    lines = [f"{_CLAIMS[found.verdict]}: {gain}. {ADVICE[found.verdict]}".strip(), found.basis]
    lines += remarks(is_clone, found.actions_matter, found.against_constant)
    if found.lacking:
        lines.append(f"The log has too little of: {'; '.join(found.lacking)}.")
    return lines


def remarks(is_clone: bool, actions_matter: bool, against_constant: str | None) -> list[str]:
    """What follows the verdict. The best constant action is of interest only if nothing else is."""
    found = [_COPIES] * is_clone + [_ACTIONS_ALIKE] * (not actions_matter)
    return found or list(filter(None, [against_constant]))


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
