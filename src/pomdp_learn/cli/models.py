"""The commands that work on a problem or a file: `info`, `solve`, `simulate` and `convert`."""

from typing import Any

import click

from pomdp_learn.cli import options
from pomdp_learn.cli.printing import print_facts, print_json, progress_bar
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.report.words import cell_text

_STATES_PRINTED = 12


@click.command()
@click.argument("problem", required=False)
@options.continuing
@options.ends
@options.environment
@click.option(
    "--homing",
    metavar="LIST",
    help="With --continuing, actions to diagnose in place of the random walk.",
)
@options.as_json
def info(
    problem: str | None,
    continuing: bool | None,
    ends: tuple[str, ...],
    homing: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Describe and check PROBLEM, or list the built-in problems."""
    from pomdp_learn.evaluation.description import describe_problem
    from pomdp_learn.problems.catalogue import BUILT_INS, FAMILIES, SENSOR_PROBLEMS

    if problem is None:
        makers = BUILT_INS | SENSOR_PROBLEMS
        listing = {name: (make.__doc__ or "").splitlines()[0] for name, make in makers.items()}
        listing |= FAMILIES
        if as_json:
            print_json({"problems": listing})
        else:
            print_facts(listing.items())
        return
    found = describe_problem(
        problem,
        bool(continuing),
        ends,
        options.listed(homing) if homing else None,
        **options.making(given),
    )
    if as_json:
        print_json(found)
    else:
        print_facts((name.replace("_", " "), _in_words(value)) for name, value in found.items())


@click.command()
@click.argument("problem")
@click.option(
    "--time",
    type=float,
    default=5.0,
    show_default=True,
    help="The most seconds to take, once the model is read.",
)
@click.option(
    "--gap",
    type=float,
    help="Stop once the bounds are this close. By default, 1/10,000 of the typical difference "
    "between rewards.",
)
@click.option("--horizon", type=int, help="Plan for just this many steps.")
@options.discount
@click.option("--continuing", is_flag=True, help="Take the problem's form that never ends.")
@options.ends
@options.env_arguments
@click.option("--observe-rewards", is_flag=True, help="Let the policy act on its rewards too.")
@click.option("--method", default="search", help="search (the default) or pbvi.")
@click.option("--threads", type=int, help="By default 2.")
@options.seed
@click.option("--out", metavar="FILE", help="Save the policy, in any format that convert writes.")
@options.overwrite_file
@options.as_json
def solve(
    problem: str,
    continuing: bool,
    ends: tuple[str, ...],
    out: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Plan in PROBLEM's known model, with bounds on the optimal discounted value."""
    from pomdp_learn.planning import solver
    from pomdp_learn.running.environment import model_of
    from pomdp_learn.workflows.files import check_policy_path, save

    options.check_free(out, given.pop("overwrite"), problem)
    model = model_of(problem, continuing, ends, **options.making(given))
    if out:
        check_policy_path(out)
        if given["horizon"] and not out.lower().endswith((".npz", ".json", ".py", ".c")):
            raise PomdpError(
                "a finite-horizon policy counts its steps, which this format cannot hold"
            )
    with progress_bar("Planning") as bar:

        def progress(seconds: float, lower: float, upper: float) -> None:
            bar(seconds / max(given["time"], 1e-9), f"{lower:.6g} to {upper:.6g}")

        solution = solver.solve(model, progress=progress, **given)
    if out:
        save(solution.policy, out, model)
    found = {
        "lower": solution.lower,
        "upper": solution.upper,
        "vectors": len(solution.policy.vector_actions),
        "seconds": solution.seconds,
    }
    if as_json:
        print_json(found)
    else:
        print_facts(
            [
                *(found | {name: f"{found[name]:.7g}" for name in ("lower", "upper")}).items(),
                ("saved in", out),
            ]
        )


@click.command()
@click.argument("problem")
@click.option("--policy", help="Any POLICY that evaluate takes. By default actions are random.")
@click.option("--explore", type=float, default=0.0, help="The chance of a random action instead.")
@click.option("--steps", type=int, default=10_000, show_default=True)
@click.option("--continuing", is_flag=True, help="One unbroken stream.")
@options.ends
@options.environment
@options.seed
@click.option("--out", metavar="FILE", required=True, help="A .csv, .tsv, .jsonl or .parquet file.")
@options.overwrite_file
@options.as_json
def simulate(
    problem: str,
    policy: str | None,
    continuing: bool,
    ends: tuple[str, ...],
    out: str,
    overwrite: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Write a log of a policy acting in PROBLEM."""
    from pomdp_learn.data.experience import episode_starts
    from pomdp_learn.formats.log_writer import write_log
    from pomdp_learn.running.environment import opened
    from pomdp_learn.workflows import simulating

    options.check_free(out, overwrite, problem, policy)
    making = options.making(given)
    with opened(problem, continuing, ends=ends, **making) as env, progress_bar("Simulating"):
        log = simulating.simulate(env, options.rule_in(policy), **given)
        write_log(log, out)
    found = {"steps": len(log.steps), "episodes": len(episode_starts(log.steps)), "file": out}
    if as_json:
        print_json(found)
    else:
        print_facts(found.items())


@click.command()
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@options.problem_of_policy
@click.option("--continuing", is_flag=True, help="Take the problem's form that never ends.")
@options.ends
@options.discount
@options.overwrite_file
def convert(
    source: str,
    target: str,
    problem: str | None,
    continuing: bool,
    ends: tuple[str, ...],
    discount: float | None,
    overwrite: bool,
    **making: Any,
) -> None:
    """Write a problem as .pomdp, or a policy in another format.

    A policy can be .npz; .json, to edit by hand; .py or .c, as source with no dependencies; or
    .alpha, .pg or .policy, for other solvers.
    """
    from pomdp_learn.formats.pomdp_writer import write_pomdp
    from pomdp_learn.running.environment import model_of
    from pomdp_learn.workflows import files

    options.check_free(target, overwrite, source, problem)
    if target.lower().endswith(".pomdp"):
        write_pomdp(model_of(source, continuing, ends, **options.making(making)), target, discount)
    elif discount is not None:
        raise PomdpError("--discount is only for writing a .pomdp file")
    else:
        with options.policy_problem(problem, making, continuing=continuing, ends=ends) as env:
            files.convert(source, target, env)


def _in_words(value: Any) -> Any:
    if isinstance(value, dict):
        value = [f"{name}: {cell_text(item)}" for name, item in value.items()]
    if isinstance(value, list):
        return ", ".join(map(cell_text, value[:_STATES_PRINTED])) + ", ..." * (
            len(value) > _STATES_PRINTED
        )
    return {True: "yes", False: "no"}[value] if isinstance(value, bool) else value
