"""Following a user's table with a run's policy or hidden model, as `decode` and `advise` do."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, PomdpWarning
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.experience import Log, episode_numbers, joined
from pomdp_learn.formats.own_rows import check_is_table
from pomdp_learn.formats.table_writer import check_table_path
from pomdp_learn.inference.hidden_model import HiddenModel, likeliest
from pomdp_learn.policies.policy import Policy
from pomdp_learn.workflows.files import check_inputs_kept
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.saved_run import SavedRun, load, load_run


def ready_to_follow(
    run: Any, source: Any, out: PathLike | None, needs_model: bool
) -> tuple[Policy | None, HiddenModel | None]:
    """The policy and the model that a run, its folder, or a saved one of either has.

    A `source` that is no table is refused first, and so is an `out` that could not be written.
    """
    if out is not None:
        check_table_path(out, source)
        check_inputs_kept(out, run)
    check_is_table(source)
    if isinstance(run, str | os.PathLike):
        run = load_run(run) if Path(run).is_dir() else load(run)
    if isinstance(run, HiddenModel):
        return None, run
    if isinstance(run, SavedRun):
        return run.policy, run.required_hidden_model() if needs_model else run.hidden_model
    if not isinstance(run, Run | Policy):
        raise PomdpError(f"expected a run, its folder or a policy, not {run!r:.80}")
    if needs_model and isinstance(run, Policy):
        raise PomdpError("a policy alone has no hidden states: give its run, or the run's folder")
    if needs_model and isinstance(run, Run) and run.hidden_model is None:
        raise PomdpError("this run has no hidden model: only the latent learner finds one")
    return (run.policy, run.hidden_model) if isinstance(run, Run) else (run, None)


def in_open_episodes(steps: Array, waiting: Array) -> Array:
    """[step]: whether its episode has a step that is `waiting` [step]."""
    episode = episode_numbers(steps)
    return np.isin(episode, episode[waiting])


def check_same_problem(policy: Policy, log: Log, acted: Array) -> None:
    """Refuse a log that shares no action or no label with the policy, or that has one which the
    policy's problem cannot have. `acted` [step] says which steps have real actions."""
    pairs = [("action", log.actions, policy.actions, log.steps["action"][acted])]
    if policy.encoder is None:
        seen = log.steps["observation"]
        pairs.append(("observation", log.observations, policy.observations, seen))
    for kind, logged, own, indices in pairs:
        strange = logged.positions_in(own)[indices] == UNKNOWN
        if strange.any() and (strange.all() or not own.open_ended):
            raise PomdpError(
                f"this policy is for another problem: the log has the {kind} "
                f"{logged.names[indices[strange][0]]!r}, and it knows {', '.join(own.names[:12])}"
            )


def in_numbering_of(policy: Policy, log: Log) -> Array:
    """The log's steps with the policy's actions and symbols, and UNKNOWN for any that it lacks."""
    steps = joined(policy.coded(log.steps, log.seen) if policy.encoder else log.steps)
    steps["action"] = log.actions.positions_in(policy.actions)[steps["action"]]
    if policy.encoder is None:
        symbols = np.r_[log.observations.positions_in(policy.observations), UNKNOWN]
        for field in ("observation", "next_observation"):
            steps[field] = symbols[steps[field]]
    return steps


def states_at(model: HiddenModel, log: Log, asked: Array) -> tuple[Array, Array]:
    """The likeliest state before the action of each step that is `asked` [step], and its chance.

    Each such step ends its episode. The state is UNKNOWN after an action that the model never met.
    """
    steps = in_numbering_of(model.task.random_policy(), log)
    episode, strange = episode_numbers(steps), (steps["action"] == UNKNOWN) & ~asked
    steps["action"] = np.maximum(steps["action"], 0)
    never_met = len(model.task.observations)
    steps["observation"][steps["observation"] == UNKNOWN] = never_met
    steps["next_observation"][(steps["next_observation"] == UNKNOWN) & ~asked] = never_met
    beliefs = model.beliefs(steps)[np.flatnonzero(asked)]
    states = likeliest(beliefs)
    probabilities = beliefs[np.arange(len(states)), states]
    return np.where(np.isin(episode[asked], episode[strange]), UNKNOWN, states), probabilities


def state_columns(names: tuple[str, ...], states: Array, probabilities: Array) -> dict[str, Any]:
    import pyarrow as pa

    unknown = states == UNKNOWN
    return {
        "state": pa.array(names).take(pa.array(states, mask=unknown)),
        "state_probability": pa.array(probabilities.astype(float).round(4), mask=unknown),
    }


def warn_of(log: Log, *more: str) -> None:
    """Warn of the reader's notes, and of `more`. Columns that are not used are expected here."""
    for note in (*more, *log.notes):
        if not note.startswith("columns not used"):
            warnings.warn(note, PomdpWarning, stacklevel=4)
