"""Learning by interaction with an environment, from the start or from a checkpoint."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.discounts import chosen_discount, planning_discount
from pomdp_learn.core.errors import PomdpError, PomdpWarning, check_count, unknown
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.evaluation.homing import disconnection
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.learners.base import Method, Task
from pomdp_learn.learners.registry import as_method, settings_of
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.connection import Connection
from pomdp_learn.running.environment import (
    Env,
    ModelEnv,
    Problem,
    alphabets_of,
    discount_of,
    is_continuing,
    make,
    model_beneath,
    simulator_in,
)
from pomdp_learn.running.oracles import Oracle, planner_policy
from pomdp_learn.workflows.folder import CHECKPOINT, RunFolder
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.session import Session
from pomdp_learn.workflows.trainer import Job, Progress, Trainer


def learn(
    problem: Problem,
    learner: Method | str | None = None,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    discount: float | None = None,
    continuing: bool | None = None,
    ends: Sequence[str] = (),
    max_steps: int | None = None,
    oracle: Oracle | None = None,
    query_cost: float | None = None,
    query_budget: int | None = None,
    log: Any = None,
    stop_when_level: bool = False,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    track: bool | None = None,
    progress: Progress | None = None,
) -> Run:
    """Learn a policy by acting in a problem, until `steps` or `episodes` are spent.

    With `continuing` the aim is average reward, and the environment is reset exactly once.
    `ends` and `max_steps` are as for `make`. An `oracle` is "planner", a policy, or a function
    from the episode's history to an action; each answer costs `query_cost` (by default 1).
    `log` is earlier experience to start from. `out` is a folder for the results and checkpoints.
    `track` adds the policy's true value to the learning curve, and is on with `out`.

    If the environment fails the run, StoppedError is raised, and its `run` holds what was learned.
    """
    method, env = (
        as_method(learner),
        make(problem, bool(continuing), ends=ends, max_steps=max_steps),
    )
    continuing = is_continuing(env) if continuing is None else bool(continuing)
    if continuing and (simulator := simulator_in(env)) and not simulator.continuing:
        if simulator.model.outcomes.ends.any():
            raise PomdpError("this problem's episodes terminate; make it with continuing=True")
        env = ModelEnv(simulator.model, continuing=True)
    method.check(continuing, oracle is not None, log is not None)
    if steps is None and episodes is None:
        steps, episodes = map(method.usual_budget.get, ("steps", "episodes"))
    check_budget(steps, episodes, continuing or is_continuing(env))
    if oracle is None and query_cost is not None:
        raise PomdpError("a query cost needs an oracle")
    discount = chosen_discount(discount, discount_of(env))
    cost = None if oracle is None else 1.0 if query_cost is None else query_cost
    task = Task(*alphabets_of(env), discount, continuing, cost, steps, seed=seed)
    if method.needs_connected:
        _check_connected(env)
    adviser = _adviser(oracle, env, task)
    connection, simulator = Connection(env, seed, adviser), simulator_in(env)
    logged = None
    if log is not None:
        logged = (
            read_log(log, continuing=continuing).relabelled(task.actions, task.observations).steps
        )
    job = Job(
        steps,
        episodes,
        stop_when_level,
        out is not None if track is None else track,
        str(problem) if isinstance(problem, str | Path) else None,
        simulator.model if simulator else None,
        simulator.world.max_steps if simulator and not continuing else max_steps,
        adviser if isinstance(adviser, Policy) else None,
    )
    with ExitStack() as stack:
        folder = None if out is None else stack.enter_context(RunFolder(out))
        if folder:
            folder.check_free(overwrite)
        session = Session.of(method, task, query_budget, logged)
        if folder:
            asked = {
                "problem": job.name,
                "steps": steps,
                "episodes": episodes,
                "query_budget": query_budget,
            }
            given = {
                name: getattr(task, name)
                for name in ("discount", "continuing", "query_cost", "seed")
            }
            folder.begin(asked | given | settings_of(method), overwrite)
        return Trainer(job, session, connection, folder, progress).run()


def resume(
    folder: PathLike,
    problem: Problem | None = None,
    *,
    oracle: Oracle | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """Carry on from a folder's checkpoint. `steps` or `episodes` sets a new total.

    A `problem` or an `oracle` that was a Python object must be given again.
    """
    if not Path(folder, CHECKPOINT).is_file():
        raise PomdpError(f"{folder} holds no {CHECKPOINT} to resume from")
    with RunFolder(folder) as held:
        job, session, connected = archive.load(held.path / CHECKPOINT, "checkpoint")
        task = session.task
        if steps is not None or episodes is not None:
            check_budget(steps, episodes, task.continuing)
            if (steps or UNLIMITED) < session.steps or (episodes or UNLIMITED) < session.episodes:
                raise PomdpError(
                    f"the budget is a total, and this run has had {session.steps:,} steps and "
                    f"{session.episodes:,} episodes"
                )
            job = replace(job, steps=steps, episodes=episodes)
        if isinstance(problem, str) and job.name not in (None, problem):
            raise PomdpError(f"{folder} holds a run on {job.name}, not on {problem}")
        if (problem := job.model or problem or job.name) is None:
            raise PomdpError("this run's environment was a Python object: pass it to resume")
        env = make(problem, task.continuing, max_steps=job.max_steps)
        if alphabets_of(env) != (task.actions, task.observations):
            raise PomdpError(f"{folder} holds a run on another problem")
        adviser = job.oracle or _adviser(oracle, env, task)
        if (adviser is None) != (task.query_cost is None):
            raise PomdpError(
                "this run had no oracle"
                if adviser
                else "this run's oracle was a person or a function: give it again"
            )
        connection = Connection(env, task.seed, adviser)
        connection.restore(connected, session.runner)
        return Trainer(job, session, connection, held, progress).run()


def check_budget(steps: int | None, episodes: int | None, continuing: bool) -> None:
    for name, count in (("steps", steps), ("episodes", episodes)):
        if count is not None:
            check_count(name, count)
    if continuing and episodes is not None:
        raise PomdpError("a continuing problem has no episodes: give steps")


def _check_connected(env: Env) -> None:
    model = model_beneath(env)
    if model and (found := disconnection(model)):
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
    if isinstance(oracle, str) and oracle == "planner":
        if (model := model_beneath(env)) is None:
            raise PomdpError("the planner oracle needs a known model: a built-in or a .pomdp file")
        return planner_policy(model, planning_discount(task.discount, task.continuing))
    if oracle is None or isinstance(oracle, Policy) or callable(oracle):
        return oracle
    raise unknown("oracle", oracle, ["planner", "a policy", "a function of the history"])
