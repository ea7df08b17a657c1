"""Learning by interaction with an environment, from the start or from a checkpoint."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.deadline import Deadline
from pomdp_learn.core.discounts import chosen_discount, planning_discount
from pomdp_learn.core.errors import PomdpError, PomdpWarning, check_count, unknown
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.pacing import paced
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Observed
from pomdp_learn.evaluation.homing import disconnection
from pomdp_learn.learners.base import Method, Task
from pomdp_learn.learners.registry import as_method, settings_of
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.curves import load_plotting
from pomdp_learn.running.connection import Connection
from pomdp_learn.running.environment import (
    Env,
    ModelEnv,
    Problem,
    bare_simulator,
    discount_of,
    interface_of,
    is_continuing,
    model_of,
    names_file,
    opened,
    simulator_in,
)
from pomdp_learn.running.oracles import PLANNERS, Oracle, planner_policy
from pomdp_learn.workflows.folder import RunFolder
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.session import Session, starting_log
from pomdp_learn.workflows.timetable import Timetable
from pomdp_learn.workflows.trainer import Job, Trainer, check_seconds
from pomdp_learn.workflows.watching import Callback, ProgressCallback, watched


def learn(
    problem: Problem,
    learner: Method | str | None = None,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    seconds: float | None = None,
    discount: float | None = None,
    continuing: bool | None = None,
    ends: Sequence[str] = (),
    max_steps: int | None = None,
    action_names: Sequence[str] | None = None,
    observation_names: Sequence[str] | None = None,
    env_arguments: Mapping[str, Any] | None = None,
    oracle: Oracle | None = None,
    query_cost: float | None = None,
    query_budget: int | None = None,
    log: Any = None,
    stop_when_level: bool = False,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    track: bool | None = None,
    progress: ProgressCallback | bool | None = None,
    callback: Callback | None = None,
) -> Run:
    """Learn a policy by acting in a problem, until `steps`, `episodes` or `seconds` are spent.

    problem: a name, a model or a Gymnasium environment, as for `make`.
    learner: a learner's settings or name; by default `Latent()`.
    steps: stop after exactly this many. With no budget at all, the learner has a usual one.
    episodes: stop after this many. With `steps` too, the first to be spent stops the run.
    seconds: return within about this much wall time, `out` included and compiling left out. Alone
        it is the whole budget, and beside another the first to be spent stops the run.
    discount: how much a reward one step later is worth; by default the problem's, or else 0.95.
    continuing: aim at average reward, and reset the environment exactly once.
    ends: where a model file's episodes end, as for `read_pomdp`.
    max_steps: truncate episodes at this length.
    action_names, observation_names: what to call the actions and the columns, as for `make`.
    env_arguments: for the constructor of a Gymnasium id, such as `{"is_slippery": False}`.
    oracle: an expert to ask: "planner", a policy, or a function from the episode's history to an
        action. "pbvi" is the planner by point-based value iteration, with up to 2,000 beliefs.
    query_cost: the price of an answer, in reward; by default 1.
    query_budget: the most answers to ask for.
    log: earlier experience to start from, as for `read_log`.
    stop_when_level: stop early once more experience has stopped improving the policy.
    seed: the same seed gives the same run, unless it has `seconds`.
    out: a folder for the results and checkpoints.
    overwrite: use `out` though it is not empty. A run there is replaced once this one finishes.
    track: add the policy's true value to the learning curve; by default only with `out`.
    progress: True draws a bar. A function is called now and then with the share of the budget
        spent, and the session.
    callback: is called now and then with a `Progress`. If it returns False, the run ends there
        and is returned as usual.

    If the environment fails, StoppedError is raised. It has a `run` with what was learned, as does
    anything else that is raised once learning has begun, KeyboardInterrupt included.
    """
    method, timetable = as_method(learner), _timetable(seconds, out is not None)
    making = {
        "action_names": action_names,
        "observation_names": observation_names,
        "env_arguments": env_arguments or None,
    }
    with ExitStack() as stack:
        watcher = stack.enter_context(watched(progress, callback))
        env = stack.enter_context(
            opened(problem, bool(continuing), ends=ends, max_steps=max_steps, **making)
        )
        continuing = is_continuing(env) if continuing is None else bool(continuing)
        env = _as_stream(env) if continuing else env
        method.check(continuing, oracle is not None, log is not None)
        if steps is None and episodes is None and seconds is None:
            steps, episodes = map(method.usual_budget.get, ("steps", "episodes"))
        check_budget(steps, episodes, continuing or is_continuing(env))
        if oracle is None and query_cost is not None:
            raise PomdpError("a query cost needs an oracle")
        discount = chosen_discount(discount, discount_of(env))
        cost = None if oracle is None else 1.0 if query_cost is None else query_cost
        interface = interface_of(env, prefer_labels=not method.takes_rows)
        method.check_observed(interface[1])
        task = Task.of(*interface, discount, continuing, cost, steps, seed=seed)
        if method.needs_connected:
            _check_connected(env)
        adviser = _adviser(oracle, env, task)
        connection, simulator = Connection(env, interface, seed, adviser), bare_simulator(env)
        logged = starting_log(log, task)
        job = Job(
            steps,
            episodes,
            stop_when_level,
            out is not None if track is None else track,
            str(problem) if isinstance(problem, str | Path) else None,
            simulator.model if simulator else None,
            simulator.world.max_steps if simulator and not continuing else max_steps,
            adviser if isinstance(adviser, Policy) else None,
            _storable(env_arguments) if out is not None and env_arguments else None,
            None if seconds is None else float(seconds),
        )
        folder = None
        if out is not None:
            source = job.name if job.name and names_file(job.name) else None
            folder = stack.enter_context(RunFolder.for_new_run(out, overwrite, source))
        with timetable.timing_refit(), paced(timetable.deadline.share(1 / 2), strict=False):
            session = Session.of(method, task, query_budget, logged)
        if folder:
            folder.begin(_settings(job, task, query_budget) | settings_of(method))
        return Trainer(job, session, connection, folder, watcher, callback, timetable).train()


def resume(
    folder: PathLike,
    problem: Problem | None = None,
    *,
    oracle: Oracle | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    seconds: float | None = None,
    progress: ProgressCallback | bool | None = None,
    callback: Callback | None = None,
) -> Run:
    """Carry on a run of `learn` from its checkpoint.

    folder: the run's `out`.
    problem: the environment again, if it was a Python object and not one of our own simulators,
        or an id of the form `module:Name`.
    oracle: the oracle again, if it was a function.
    steps: a new total of steps. Giving any budget replaces all three.
    episodes: a new total of episodes.
    seconds: the time for this call. With no new budget, a timed run has what was left of its own.
    progress, callback: as for `learn`.
    """
    began = Deadline.after(None).began
    with ExitStack() as stack:
        watcher = stack.enter_context(watched(progress, callback))
        held = stack.enter_context(RunFolder.for_resuming(folder))
        job, session, connected = archive.load(held.checkpoint, "checkpoint")
        task = session.task
        if steps is not None or episodes is not None or seconds is not None:
            check_budget(steps, episodes, task.continuing)
            if (steps or UNLIMITED) < session.steps or (episodes or UNLIMITED) < session.episodes:
                raise PomdpError(
                    f"the budget is a total, and this run has had {session.steps:,} steps and "
                    f"{session.episodes:,} episodes"
                )
            check_seconds(seconds)
            job = replace(job, steps=steps, episodes=episodes, seconds=seconds and float(seconds))
        elif not (job.steps or job.episodes or job.seconds) or (task.continuing and job.episodes):
            raise PomdpError(f"{held.checkpoint}: its budget is damaged; give a new one")
        if isinstance(problem, str) and job.name not in (None, problem):
            raise PomdpError(f"{folder} holds a run on {job.name}, not on {problem}")
        if problem is None and job.model is None and ":" in (job.name or ""):
            raise PomdpError(
                f"this run's problem is {job.name!r}, and making it imports a module, which a "
                "saved file may not ask for: give the problem again"
            )
        texts = [value for value in (job.env_arguments or {}).values() if isinstance(value, str)]
        if problem is None and any(":" in text for text in texts):
            raise PomdpError(
                f"an argument of this run's problem may name a module to import ({texts}), which "
                "a saved file may not ask for: give the problem again"
            )
        if (problem := job.model or problem or job.name) is None:
            raise PomdpError("this run's environment was a Python object: pass it to resume")
        arguments = job.env_arguments if isinstance(problem, str) else None
        env = stack.enter_context(
            opened(problem, task.continuing, max_steps=job.max_steps, env_arguments=arguments)
        )
        interface = task.actions, task.observed
        found = interface_of(env, prefer_labels=task.columns is None)
        if found != interface and (
            isinstance(env.unwrapped, ModelEnv) or not _alike(found, interface)
        ):
            raise PomdpError(f"{folder} holds a run on another problem")
        adviser = job.oracle or _adviser(oracle, env, task)
        if (adviser is None) != (task.query_cost is None):
            raise PomdpError(
                "this run had no oracle"
                if adviser
                else "this run's oracle was a person or a function: give it again"
            )
        connection = Connection(env, interface, task.seed, adviser)
        connection.restore(connected, session.runner)
        timetable = _timetable(job.seconds, True, began)
        timetable.earlier_steps = session.steps
        return Trainer(job, session, connection, held, watcher, callback, timetable).train()


def check_budget(steps: int | None, episodes: int | None, continuing: bool) -> None:
    for name, count in (("steps", steps), ("episodes", episodes)):
        if count is not None:
            check_count(name, count)
    if continuing and episodes is not None:
        raise PomdpError("a continuing problem has no episodes: give steps")


def _timetable(seconds: float | None, with_folder: bool, began: float | None = None) -> Timetable:
    check_seconds(seconds)
    deadline = Deadline.after(seconds)
    if seconds and with_folder:
        load_plotting()  # now, as there would be no telling how long to keep back for it
    return Timetable(deadline if began is None else deadline._replace(began=began), with_folder)


def _storable(arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(dict(arguments), allow_nan=False)
    except (TypeError, ValueError):
        raise PomdpError(
            "a run's folder can keep only numbers, text, lists and dicts as env_arguments: make "
            "the environment yourself, and pass that"
        ) from None
    return dict(arguments)


def _alike(found: tuple[Any, ...], kept: tuple[Any, ...]) -> bool:
    """Whether actions and observations are a checkpoint's, but for names that a user gave."""

    def unnamed(part: Observed) -> Any:
        if isinstance(part, Alphabet):
            return part.values, part.form
        return [(column.place, column.labels) for column in part]

    return list(map(unnamed, found)) == list(map(unnamed, kept))


def _settings(job: Job, task: Task, query_budget: int | None) -> dict[str, Any]:
    asked: dict[str, Any] = {"problem": job.name, "steps": job.steps, "episodes": job.episodes}
    asked |= {"env_arguments": job.env_arguments} if job.env_arguments else {}
    asked |= {"seconds": job.seconds} if job.seconds else {}
    names = "discount", "continuing", "query_cost", "seed"
    return asked | {"query_budget": query_budget} | {name: getattr(task, name) for name in names}


def _as_stream(env: Env) -> Env:
    """One of our episodic simulators without its step limit. Any other environment is as it was."""
    simulator = bare_simulator(env)
    if simulator is None or is_continuing(env):
        return env
    if simulator.model.outcomes.ends.any():
        raise PomdpError("this problem's episodes terminate; make it with continuing=True")
    return ModelEnv(simulator.model, continuing=True)


def _check_connected(env: Env) -> None:
    simulator = simulator_in(env)
    if simulator and (found := disconnection(simulator.model)):
        cause, fatal = found
        if fatal:
            raise PomdpError(
                f"homing needs a connected model, and this one is disconnected: {cause}"
            )
        warnings.warn(
            f"the model is not connected ({cause}); homing will serve only the states that recur",
            PomdpWarning,
            stacklevel=3,
        )


def _adviser(oracle: Oracle | None, env: Env, task: Task) -> Any:
    if isinstance(oracle, str) and oracle in PLANNERS:
        try:
            model = model_of(env)
        except PomdpError as error:
            raise PomdpError(f"the planner cannot be the oracle: {error}") from None
        return planner_policy(model, planning_discount(task.discount, task.continuing), oracle)
    if oracle is None or isinstance(oracle, Policy) or callable(oracle):
        return oracle
    raise unknown("oracle", oracle, [*PLANNERS, "a policy", "a function of the history"])
