"""The commands that learn: `learn`, `fit` and `live`."""

import sys
from pathlib import Path
from typing import Any

import click

from pomdp_learn.cli import options
from pomdp_learn.cli.printing import (
    print_json,
    progress_bar,
    warn,
)
from pomdp_learn.cli.run_summary import print_run
from pomdp_learn.core.errors import PomdpError


@click.command()
@click.argument("problem", required=False)
@options.learner
@click.option("--steps", type=int, help="Stop after exactly this many steps.")
@click.option("--episodes", type=int, help="Stop after this many episodes.")
@click.option("--time", "seconds", type=float, help="Finish within about this many seconds.")
@click.option("--stop-when-level", is_flag=True, help="Stop sooner if learning levels off.")
@options.continuing
@options.discount
@options.ends
@options.environment
@click.option("--max-steps", type=int, help="Truncate episodes at this length.")
@click.option("--oracle", help="An expert to ask: planner, pbvi, ask (you), or a policy file.")
@options.queries
@click.option("--log", metavar="LOG", help="Earlier experience to start from.")
@options.log_reading
@options.seed
@options.run_folder
@click.option("--resume", metavar="DIR", help="Carry on the run in this folder.")
@options.as_json
def learn(
    problem: str | None,
    learner: str,
    settings: dict[str, Any],
    oracle: str | None,
    out: str | None,
    resume: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Learn by acting in PROBLEM."""
    from pomdp_learn.cli.asking import Person
    from pomdp_learn.running.environment import opened
    from pomdp_learn.workflows import learning
    from pomdp_learn.workflows.files import load
    from pomdp_learn.workflows.folder import RunFolder
    from pomdp_learn.workflows.watching import counts

    if resume is not None:
        options.refuse_beside_resume("steps", "episodes", "seconds", "oracle", "as_json", "problem")
    elif problem is None:
        raise click.UsageError("give a PROBLEM, such as shuttle, or --resume DIR")
    making = options.making(given)
    expert: Any = Person() if oracle == "ask" else oracle
    if (
        oracle
        and oracle not in ("ask", "planner", "pbvi")
        and (Path(oracle).suffix or Path(oracle).exists())
    ):
        if problem is None:
            expert = load(oracle)
        else:
            with opened(problem, bool(given["continuing"]), ends=given["ends"], **making) as env:
                expert = load(oracle, env)
    given = options.with_starting_log(given)

    name = Path(problem or "").stem
    with (
        options.folder_for(resume or out, name, learner) as folder,
        progress_bar("Learning", oracle != "ask") as bar,
    ):

        def progress(share: float, session: Any) -> None:
            bar(share, counts(session))
            if isinstance(expert, Person):
                expert.cost, expert.asked = session.task.query_cost, session.queries

        try:
            if problem is None or resume:
                budget = {name: given[name] for name in ("steps", "episodes", "seconds")}
                run = learning.resume(folder, problem, oracle=expert, progress=progress, **budget)
            else:
                method = options.method_of(learner, settings)
                run = learning.learn(
                    problem, method, oracle=expert, out=folder, progress=progress, **given, **making
                )
        except (KeyboardInterrupt, OSError):
            if RunFolder.can_resume(folder):
                warn(f"carry on with: pomdp-learn learn --resume {folder}", "note")
            raise
    print_run(run, folder, as_json)


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@options.learner
@options.continuing
@click.option("--discount", type=float, default=0.95, show_default=True)
@options.log_reading
@options.complete
@click.option(
    "--holdout",
    type=float,
    default=0.0,
    help="A share to keep back and judge the policy on; by default none is needed.",
)
@options.seed
@options.run_folder
@options.as_json
def fit(
    logs: tuple[str, ...],
    learner: str,
    settings: dict[str, Any],
    continuing: bool | None,
    out: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Learn from LOG: one or more CSV, JSON, Parquet or Excel files, or minari:ID."""
    from pomdp_learn.workflows import fitting

    method = options.method_of(learner, settings)
    log = logs[0] if len(logs) == 1 else list(logs)
    with options.folder_for(out, Path(logs[0]).stem, learner) as folder, progress_bar("Fitting"):
        run = fitting.fit(log, method, continuing=bool(continuing), out=folder, **given)
    print_run(run, folder, as_json)


@click.command()
@click.option("--actions", metavar="LIST", help="Names with commas between, or a JSON list.")
@click.option(
    "--observations",
    metavar="LIST",
    help='The same, or columns as JSON, such as {"heat": "number", "site": "label"}.',
)
@options.learner
@options.continuing
@click.option("--discount", type=float, default=0.95, show_default=True)
@options.queries
@click.option("--log", metavar="LOG", help="Earlier experience to start from.")
@options.log_reading
@options.seed
@click.option("--out", metavar="DIR", help="Where every step is kept; by default new in runs/.")
@click.option("--resume", metavar="DIR", help="Carry on the agent in this folder.")
def live(
    learner: str, settings: dict[str, Any], out: str | None, resume: str | None, **given: Any
) -> None:
    """Serve an agent as JSON lines on standard input and output.

    \b
    {"op": "start", "observation": ...}
    {"op": "observe", "observation": ..., "reward": ..., "terminated": false}
    {"op": "advise", "action": ...}     when a reply has "wants_expert": true
    {"op": "status"}                    the action now awaited, and the steps kept
    {"op": "result"}                    write the policy, and give its value

    start and observe may also have "allowed": a list of the actions that may be taken next.
    """
    from pomdp_learn.workflows.agent import Agent
    from pomdp_learn.workflows.folder import SNAPSHOT, RunFolder
    from pomdp_learn.workflows.live import LiveAgent

    agent = None
    if resume is not None:
        options.refuse_beside_resume()
        if not Path(resume, SNAPSHOT).is_file():
            raise PomdpError(f"{resume} holds no live agent to resume")
    elif not (given["actions"] and given["observations"]):
        raise click.UsageError("give --actions and --observations, or --resume DIR")
    else:
        given = options.with_starting_log(given)
        given["actions"] = options.listed(given["actions"])
        given["observations"] = options.observations_in(given["observations"])
        agent = Agent(options.method_of(learner, settings), **given)

    def check(folder: RunFolder) -> None:
        if agent and not folder.is_empty:
            raise PomdpError(
                f"{folder.path} is not empty: give --resume to carry on, or another folder"
            )

    with options.folder_for(resume or out, "live") as path, RunFolder(path, check) as folder:
        if agent:
            served = LiveAgent(agent, folder)
            served.snapshot()
        else:
            served = LiveAgent.resumed(folder)
            served.try_snapshot()
        if not (resume or out):
            warn(f"every step is kept in {path}", "note")
        for line in sys.stdin.buffer:
            if line.strip():
                print_json(served.answer(line))
        served.try_snapshot()
