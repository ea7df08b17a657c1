"""Options that several commands share."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

import click

from pomdp_learn.core.errors import PomdpError


def _together(*options: Any) -> Callable[[Any], Any]:
    def apply(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _pairs(texts: tuple[str, ...], form: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise PomdpError(f"expected {form}, not {text!r}")
        yield name.strip(), value.strip()


def _parsed(text: str) -> Any:
    """A number, true, false, none or JSON as such, and any other text as it is."""
    value: Any = {"true": True, "false": False, "none": None}.get(text.lower(), text)
    for parse in (float, json.loads):
        with suppress(ValueError):
            value = parse(text)
    return value


def _settings(_: Any, option: Any, texts: tuple[str, ...]) -> dict[str, Any]:
    pairs = _pairs(texts, f"{option.opts[0]} NAME=VALUE")
    return {name.replace("-", "_"): _parsed(text) for name, text in pairs}


def _names(_: Any, __: Any, text: str | None) -> list[Any] | None:
    return None if text is None else listed(text)


def _columns(_: Any, __: Any, texts: tuple[str, ...]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for role, name in _pairs(texts, "--column ROLE=NAME"):
        columns.setdefault(role, []).append(name)
    return columns


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed = click.option("--seed", type=int, default=0, help="The same seed gives the same result.")
continuing = click.option(
    "--continuing", is_flag=True, default=None, help="One unbroken stream, and average reward."
)
discount = click.option("--discount", type=float, help="By default the problem's, or else 0.95.")
ends = click.option(
    "--end",
    "ends",
    multiple=True,
    metavar="END",
    help="End a model file's episodes at reward=VALUE, state=NAME, observation=NAME or reset.",
)
env_arguments = click.option(
    "--env",
    "env_arguments",
    multiple=True,
    callback=_settings,
    metavar="NAME=VALUE",
    help="An argument for a Gymnasium id, such as is_slippery=false.",
)
environment = _together(
    env_arguments,
    click.option(
        "--action-names", callback=_names, metavar="LIST", help="Name a Gymnasium id's actions."
    ),
    click.option(
        "--observation-names",
        callback=_names,
        metavar="LIST",
        help="Name its columns, or its observations if they are Discrete.",
    ),
)
learner = _together(
    click.option(
        "--learner",
        default="latent",
        help="latent (the default), dual-rpr, rpr, homing-tree or homing-search.",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        callback=_settings,
        metavar="NAME=VALUE",
        help="One of the learner's settings.",
    ),
)
problem_of_policy = _together(
    click.option(
        "--problem",
        help="What an .alpha, .pg or .policy file is for, or a .json is to take its values from.",
    ),
    environment,
)
queries = _together(
    click.option("--query-cost", type=float, help="The price of an expert's answer, in reward."),
    click.option("--query-budget", type=int, help="The most answers to ask for."),
)
log_reading = _together(
    click.option(
        "--column",
        "columns",
        multiple=True,
        callback=_columns,
        metavar="ROLE=NAME",
        help="The log's column for a role. observation= takes a list, or a pattern: 'x*'.",
    ),
    click.option(
        "--label-case",
        type=click.Choice(["keep", "merge"]),
        help="What to do with labels that differ only in letter case.",
    ),
    click.option("--one-step", is_flag=True, help="Each row of the log is an episode of its own."),
)
complete = click.option(
    "--complete",
    is_flag=True,
    help="Your word that the log holds all that its decisions were based on.",
)
overwrite_file = click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
run_folder = _together(
    click.option("--out", metavar="DIR", help="The run's folder; by default a new one in runs/."),
    click.option("--overwrite", is_flag=True, help="Replace the run already in that folder."),
)


def method_of(name: str, settings: dict[str, Any]) -> Any:
    """The learner. Its `homing` may be actions with commas between them, or a policy file."""
    from pomdp_learn.learners.registry import method_named
    from pomdp_learn.workflows.files import load

    homing = settings.get("homing")
    if homing is not None and not isinstance(homing, list):
        is_file = str(homing).endswith((".npz", ".json"))
        settings = settings | {"homing": load(homing) if is_file else listed(str(homing))}
    return method_named(name, settings)


def making(given: dict[str, Any]) -> dict[str, Any]:
    """Take the options of `environment` out of a command's, as arguments for `make`."""
    names = "env_arguments", "action_names", "observation_names"
    return {name: value for name in names if (value := given.pop(name, None))}


@contextmanager
def policy_problem(problem: str | None, given: dict[str, Any], **more: Any) -> Iterator[Any]:
    """The environment that `--problem` names, made with the options of `environment`, or None."""
    from pomdp_learn.running.environment import opened

    if (arguments := making(given)) and not problem:
        raise click.UsageError("--env and the names are for a --problem")
    with opened(problem, **more, **arguments) if problem else nullcontext() as env:
        yield env


def rule_in(text: str | None) -> Any:
    """A JSON object as a dict, and a name or a path as it is."""
    from pomdp_learn.formats.json_parts import parse_json

    is_object = text is not None and text.lstrip().startswith("{")
    return parse_json(str(text), "the rule").of(dict) if is_object else text


def observations_in(text: str) -> Any:
    """A JSON object of columns, or else as `listed`."""
    from pomdp_learn.formats.json_parts import parse_json

    is_object = text.lstrip().startswith("{")
    return parse_json(text, "--observations").of(dict) if is_object else listed(text)


def with_starting_log(given: dict[str, Any]) -> dict[str, Any]:
    """A command's options, with the log that `--log` names in place of those for reading it."""
    from pomdp_learn.formats.log_reader import read_log

    rest = dict(given)
    reading = {name: rest.pop(name) for name in ("columns", "label_case", "one_step")}
    if rest["log"]:
        rest["log"] = read_log(rest["log"], continuing=bool(rest["continuing"]), **reading)
    return rest


def check_free(path: str | None, overwrite: bool, *inputs: str | None) -> None:
    """Refuse to replace a file unasked, or one of the command's `inputs` at all."""
    from pomdp_learn.workflows.files import check_inputs_kept, written_with

    if path is None:
        return
    check_inputs_kept(path, *inputs)
    for taken in written_with(path):
        if taken.exists() and not overwrite:
            raise PomdpError(f"{taken} exists: choose another name, or give --overwrite")


def listed(text: str) -> list[Any]:
    """A JSON list, or names with commas between them."""
    with suppress(ValueError):
        if isinstance(values := json.loads(text), list):
            return values
    return [name.strip() for name in text.split(",")]


def refuse_beside_resume(*allowed: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        given = (
            context.get_parameter_source(option.name or "")
            is click.core.ParameterSource.COMMANDLINE
        )
        if given and option.name not in ("resume", *allowed):
            raise PomdpError(
                f"--resume goes on as the run began, so it cannot take {option.opts[0]}"
            )


@contextmanager
def folder_for(out: str | None, *words: str) -> Iterator[Path]:
    """`out`, or a new folder in runs/ that is taken away again if nothing is written to it."""
    if out is not None:
        yield Path(out)
        return
    name = re.sub(r"[^\w.-]+", "-", "-".join(words))
    for number in count(1):
        path = Path("runs", name if number == 1 else f"{name}-{number}")
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                path.mkdir()
                break
    try:
        yield path
    finally:
        if all(entry.name == ".lock" for entry in path.iterdir()):
            (path / ".lock").unlink(missing_ok=True)
            path.rmdir()
            with suppress(OSError):
                path.parent.rmdir()
