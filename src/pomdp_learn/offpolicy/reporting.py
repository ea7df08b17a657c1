"""An assessment as users meet it, with its reasons in words."""

import numpy as np

from pomdp_learn.core.estimate import Estimate
from pomdp_learn.offpolicy.assessment import Assessment
from pomdp_learn.offpolicy.bounds import within_reach
from pomdp_learn.offpolicy.checks import CLEAR
from pomdp_learn.offpolicy.contrast import Contrast
from pomdp_learn.offpolicy.dataset import Dataset
from pomdp_learn.offpolicy.evaluator import Evaluator
from pomdp_learn.offpolicy.importance import EpisodeWeights
from pomdp_learn.offpolicy.judges import consensus
from pomdp_learn.offpolicy.lacking import lacking
from pomdp_learn.offpolicy.log_evaluation import LogEvaluation
from pomdp_learn.offpolicy.simulation import MOST_UNSUPPORTED
from pomdp_learn.policies.playing import Player
from pomdp_learn.policies.policy import Policy

_CONSTANTS_TRIED = 3
_SIZEABLE = 0.1  # of the spread of returns
_PILOT = "a pilot, in which a coin decides who gets the policy, would settle it"


def thin_evaluation(data: Dataset, player: Player, policy: Policy | None) -> LogEvaluation:
    """For a log that is too thin for any model."""
    return LogEvaluation(
        "not shown",
        f"The log is too thin to judge by, as {data.too_thin}".removesuffix("?")
        + ("?" if "?" in str(data.too_thin) else "; more of it would settle that."),
        Evaluator(data).behaviour,
        lacking=lacking(data, player.along(data.steps, data.allowed), policy),
        warnings=(f"the log is too thin to judge the policy: {data.too_thin}",),
    )


def evaluation_of(found: Assessment, policy: Policy | None) -> LogEvaluation:
    """`policy` is the one that was assessed, unless that is a user's function."""
    data, effect = found.evaluator.data, found.effect.estimate("excursion effect")
    constant, beats_constant = _against_constants(found)
    return LogEvaluation(
        found.verdict,
        _basis(found),
        within_reach(found.evaluator.behaviour, data),
        effect=found.debiased(effect) if found.has_effect else None,
        estimate=found.value,
        gain=found.gain,
        model_based=_modelled(found),
        importance_sampling=within_reach(found.sampled, data),
        doubly_robust=within_reach(_doubly_robust(found), data),
        effective_sample_size=found.weights.effective_size,
        best_constant=constant,
        beats_constant=beats_constant,
        lacking=lacking(data, found.probabilities, policy),
        actions_matter=_actions_matter(found),
        optimism=max(found.own_effect.value - found.effect.value, found.selection_bias),
        warnings=_warnings(found),
    )


def _basis(found: Assessment) -> str:
    evaluator, verdict = found.evaluator, found.verdict
    chance = "the log's own random choices"
    if evaluator.data.estimated:
        chance = "the log's choices, with estimated probabilities"
    if not found.has_effect:
        return (
            "The policy often takes actions that the log never tried in such situations; "
            "trying them there, at random, would settle it."
        )
    if verdict == "better":
        if evaluator.data.estimated:
            return (
                "This rests on your word that the log holds all that its decisions were based on; "
                "logged probabilities or a pilot would settle it without that."
            )
        size = (
            ""
            if evaluator.data.is_one_step
            else "; its size is a forecast, which a pilot would settle"
        )
        return (
            f"This rests on {chance}, which show that acting as the policy does earns more{size}."
        )
    if verdict == "worse":
        by_models = found.effect.value >= 0 or (
            found.votes and found.gain and found.gain.interval[1] < 0
        )
        if by_models:
            return f"This rests on the models that fit the log, which all foresee a loss; {_PILOT}."
        return f"This rests on {chance}, by which acting as the policy does earns less; {_PILOT}."
    if verdict == "not shown":
        return (
            f"No gain stands out from the noise in {chance}; a longer log, with more choices made "
            "at random, would settle it."
        )
    if not found.is_shown:
        return f"This rests on models alone, as the gain does not stand out in {chance}; {_PILOT}."
    if found.is_cut_short:
        return (
            "Records stop early at a rate that depends on the action, so a harm may be missing "
            "from the log; following those episodes to their ends would settle it."
        )
    if not evaluator.is_known:
        return (
            "The log has no probabilities, so the gain may come from something that its decisions "
            "were based on and that it omits; a pilot would settle it, or --complete "
            "(complete=True) if nothing is omitted."
        )
    doubt = "a model that fits the log foresees a loss from"
    if found.value is None:
        doubt = "the log has too little of what comes of"
    return (
        f"A small step toward the policy earns more, but {doubt} following it throughout; {_PILOT}."
    )


def _warnings(found: Assessment) -> tuple[str, ...]:
    evaluator, notes = found.evaluator, []
    if found.unsupported > MOST_UNSUPPORTED:
        share = f"{found.unsupported:.0%} of its steps"
        notes.append(f"the log is too thin to value the policy: it has little like {share}")
    if found.is_cut_short:
        notes.append(
            "episodes are cut short at a rate that depends on the action, so the log cannot say "
            "what they would have earned"
        )
    if evaluator.data.estimated:
        notes.append("the log has no probabilities, so they were estimated from its histories")
    if evaluator.knew_more:
        notes.append(
            "the logged probabilities show that the operator acted on something that matters and "
            "that the log does not show, so no model of the log is relied on"
        )
    elif found.forecasts and not found.votes and found.value:
        notes.append("no model reproduces the measured effect, so the value is only a rough guess")
    if not found.held_out and found.selection_bias > found.effect.error:
        notes.append(
            "the policy was fitted to a log, which may be part of this one: the verdict and the "
            f"interval allow for it looking up to {found.selection_bias:.3g} too good"
        )
    return tuple(notes)


def _modelled(found: Assessment) -> Estimate | None:
    """By all the judges, whether or not they vote."""
    data = found.evaluator.data
    if data.is_one_step and found.has_effect:
        predicted = np.einsum("sa,sa->s", found.probabilities, found.evaluator.nuisances.returns)
        margin = (found.value or found.evaluator.behaviour).margin
        return Estimate.within(predicted.mean(), margin, "learned model")
    return (
        within_reach(consensus(found.forecasts, "learned models"), data)
        if found.forecasts
        else None
    )


def _doubly_robust(found: Assessment) -> Estimate:
    """Over whole episodes, with the predicted returns as control variates."""
    data, predicted = found.evaluator.data, found.evaluator.nuisances.returns
    steps, weights = data.steps, found.weights
    values = np.einsum("sa,sa->s", found.probabilities, predicted)
    errors = steps["reward"] - predicted[np.arange(len(steps)), steps["action"]]
    if isinstance(weights, EpisodeWeights):
        errors += data.task.discount * np.roll(values, -1) * data.goes_on
        return weights.estimate(errors, "doubly robust", data.span, values[steps["time"] == 0])
    return weights.estimate(errors + np.roll(values, -1), "doubly robust", data.span)


def _constant(found: Assessment, action: int) -> Assessment:
    data = found.evaluator.data
    return Assessment(found.evaluator, data.task.constant_policy(action).player(data.observed))


def _against_constants(found: Assessment) -> tuple[str | None, bool]:
    """The best constant action that the log supports, and whether the policy beats it.

    The one with the greatest effect may overdo a good thing. A policy that beats it only by the
    forecasts has to beat the next few too.
    """
    names, beaten = found.evaluator.data.task.actions.names, None
    for action in found.evaluator.constants()[: _CONSTANTS_TRIED * found.has_effect]:
        if found.probabilities[:, action].min() == 1:
            return names[action], False
        contrast = Contrast(found, _constant(found, action))
        if contrast.is_shown:
            return beaten or names[action], True
        if contrast.second.unsupported > MOST_UNSUPPORTED:
            continue
        if not (contrast.gain and contrast.gain.interval[0] > 0):
            return names[action], False
        beaten = beaten or names[action]
    return beaten, beaten is not None


def _actions_matter(found: Assessment) -> bool:
    """Unless the policy, the best and the worst constant action all have effects that are neither
    significant nor, at the ends of their intervals, sizeable."""
    evaluator, data = found.evaluator, found.evaluator.data
    ranked = evaluator.constants()
    if len(ranked) < max(len(data.task.actions), 2):
        return True
    outcomes = (
        data.steps["reward"] if data.task.continuing else data.returns[data.steps["time"] == 0]
    )
    # Where outcomes are rare events, their spread is far above their rate.
    sizeable = _SIZEABLE * min(outcomes.std(), outcomes.mean() - outcomes.min())
    effects = found.own_effect, *(_constant(found, at).effect for at in (ranked[0], ranked[-1]))
    ends = [abs(end) for effect in effects for end in effect.estimate("").interval]
    return bool(max(ends) > sizeable or max(abs(effect.z) for effect in effects) > CLEAR)
