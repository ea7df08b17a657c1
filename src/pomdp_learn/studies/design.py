"""A study file, checked in full and laid out as the runs that it asks for."""

import itertools
import json
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from pomdp_learn.core.archive import PathLike, open_input
from pomdp_learn.core.errors import PomdpError, check_choice, check_count, check_number, unknown
from pomdp_learn.learners.base import Method
from pomdp_learn.learners.registry import METHODS, as_method, method_named
from pomdp_learn.models.model import Model
from pomdp_learn.problems.catalogue import is_built_in
from pomdp_learn.running.environment import Env, interface_of, names_file, opened, simulator_in
from pomdp_learn.running.oracles import PLANNERS
from pomdp_learn.studies.fingerprints import Fingerprint
from pomdp_learn.studies.version_1 import version_1_key
from pomdp_learn.workflows.learning import check_budget

RUN_KEYS = (
    "steps",
    "episodes",
    "continuing",
    "discount",
    "max_steps",
    "oracle",
    "query_cost",
    "query_budget",
)
_STUDY_KEYS = "title", "problems", "learners", "seeds", "optimum", *RUN_KEYS
_BUDGETS = {"steps", "episodes"}
_MOST_RUNS = 1_000_000


@dataclass(frozen=True, eq=False)
class Arm:
    """One learner with one choice of settings on one problem: a line in the plots.

    `problem` is a model where it came from a file, so that a worker needs no file system.
    For a Gymnasium id, `specs` holds the registrations that a worker may lack. `key` is a digest of
    all that determines a run but its seed. The runs are `traced` if the model is not known.
    """

    problem_label: str
    learner_label: str
    problem: str | Model
    method: Method
    options: dict[str, Any]
    key: str
    version_1_key: str
    specs: dict[str, EnvSpec]
    traced: bool
    env_arguments: dict[str, Any]

    def environment(self) -> AbstractContextManager[Env]:
        gymnasium.registry.update(self.specs)
        continuing, max_steps = self.options.get("continuing", False), self.options.get("max_steps")
        return opened(
            self.problem, continuing, max_steps=max_steps, env_arguments=self.env_arguments
        )


@dataclass(frozen=True)
class Study:
    title: str
    arms: list[Arm]
    seeds: range | list[int]
    optimum: str
    source: str

    def runs(self) -> Iterator[tuple[Arm, int]]:
        """Seed by seed, so that an interrupted study has some of every arm."""
        return ((arm, seed) for seed in self.seeds for arm in self.arms)


def read_study(study: PathLike | Mapping[str, Any], seeds: int | None = None) -> Study:
    """From a TOML file, or a dict of the same shape. `seeds` overrides its number of seeds."""
    if isinstance(study, Mapping):
        return _laid_out(study, json.dumps(study, indent=2, default=repr), Path("study"), seeds)
    with open_input(study, 1_000_000) as file:
        try:
            source = file.read().decode("utf-8-sig")
            return _laid_out(tomllib.loads(source), source, Path(study), seeds)
        except UnicodeDecodeError:
            raise PomdpError(f"{study}: not UTF-8 text; save it as UTF-8") from None
        except (tomllib.TOMLDecodeError, PomdpError) as error:
            raise PomdpError(f"{study}: {error}") from None


def _laid_out(content: Mapping[str, Any], source: str, path: Path, seeds: Any) -> Study:
    _check_keys("study key", content, _STUDY_KEYS)
    seeds = content.get("seeds", 10) if seeds is None else seeds
    if isinstance(seeds, list) and seeds:
        for seed in seeds:
            check_count("a seed", seed, 0)
        seeds = sorted(set(seeds))
    else:
        check_count("seeds", seeds, 1, _MOST_RUNS)
        seeds = range(seeds)
    check_choice("optimum", content.get("optimum", "omit"), ("omit", "mark", "subtract"))
    arms = []
    for problem, learner in itertools.product(
        _entries(content, "problems"), _entries(content, "learners")
    ):
        _check_keys("problem key", problem, ("name", "label", "ends", "env", *RUN_KEYS))
        for label, settings, varied in _variants(learner):
            options = _overridden(content, problem, varied)
            arms.append(_arm(problem, learner["name"], label, settings, options, path.parent))
            check_count("the number of runs", len(arms) * len(seeds), 1, _MOST_RUNS)
    labels = [(arm.problem_label, arm.learner_label) for arm in arms]
    for pair in {pair for pair in labels if labels.count(pair) > 1}:
        raise PomdpError(f"{pair[1]!r} on {pair[0]!r} is listed twice; give one of them a label")
    return Study(
        str(content.get("title", path.stem)), arms, seeds, content.get("optimum", "omit"), source
    )


def _overridden(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """The run options, later tables winning. A later budget replaces one in the other unit too."""
    options: dict[str, Any] = {}
    for table in tables:
        if table.keys() & _BUDGETS:
            options = {key: value for key, value in options.items() if key not in _BUDGETS}
        options |= {key: table[key] for key in RUN_KEYS if key in table}
    return options


def _entries(content: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    listed = content.get(key)
    if not isinstance(listed, list) or not listed:
        raise PomdpError(f"a study needs a list of {key}")
    entries = [{"name": entry} if isinstance(entry, str) else entry for entry in listed]
    if not all(isinstance(entry, dict) and isinstance(entry.get("name"), str) for entry in entries):
        raise PomdpError(f"each of the {key} must be a name, or a table with a name")
    return entries


def _variants(learner: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """A label, settings and run options for each combination of the values given as lists."""
    name = learner["name"]
    method_named(name, {})
    _check_keys(
        f"{name} setting",
        learner,
        ("name", "label", *RUN_KEYS, *(f.name for f in fields(METHODS[name]))),
    )
    given = {key: value for key, value in learner.items() if key not in ("name", "label")}
    grid = {key: value if isinstance(value, list) else [value] for key, value in given.items()}
    if "homing" in given and not any(isinstance(item, list) for item in grid["homing"]):
        grid["homing"] = [given["homing"]]  # one list of actions, not several choices
    for key in grid:
        if not grid[key]:
            raise PomdpError(f"the list of values for {key} is empty")
    named = [key for key in grid if len(grid[key]) > 1 or "label" not in learner]
    for values in itertools.product(*grid.values()):
        chosen = dict(zip(grid, values, strict=True))
        label = " ".join(
            [str(learner.get("label", name)), *(f"{key}={chosen[key]}" for key in named)]
        )
        yield label, {key: value for key, value in chosen.items() if key not in RUN_KEYS}, chosen


def _arm(
    entry: dict[str, Any],
    learner: str,
    label: str,
    settings: dict[str, Any],
    options: dict[str, Any],
    folder: Path,
) -> Arm:
    method = as_method(method_named(learner, settings))
    name, continuing = entry["name"], options.get("continuing", False)
    check_choice("continuing", continuing, (True, False))
    check_choice("oracle", options.get("oracle", "planner"), tuple(PLANNERS))
    check_budget(options.get("steps"), options.get("episodes"), continuing)
    check_number("discount", options.get("discount", 1), 0, 1)
    check_number("query_cost", options.get("query_cost", 0), 0)
    check_count("query_budget", options.get("query_budget", 0), 0)
    if "oracle" not in options and options.keys() & {"query_cost", "query_budget"}:
        raise PomdpError("a query cost or budget needs an oracle")
    method.check(continuing, oracle="oracle" in options)
    is_file = not is_built_in(name) and names_file(str(folder / name))
    ends, max_steps = entry.get("ends", ()), options.get("max_steps")
    fingerprint, problem, arguments = Fingerprint(), name, entry.get("env", {})
    if not isinstance(arguments, dict):
        raise PomdpError(f"env must be a table of arguments, not {arguments!r}")
    asked = options | ({"env": sorted(arguments.items())} if arguments else {})
    with opened(
        folder / name if is_file else name,
        continuing,
        ends=ends,
        max_steps=max_steps,
        env_arguments=arguments,
    ) as env:
        method.check_observed(interface_of(env, prefer_labels=not method.takes_rows)[1])
        simulator, spec = simulator_in(env), env.unwrapped.spec
        identity: list[Any] = [name]
        if spec is not None:
            problem = spec.id
            identity = [fingerprint.of_environment(env, gymnasium.spec(spec.id))]
        if simulator and is_file:
            problem, identity = simulator.model, []
        if simulator and not is_built_in(name):
            identity += [simulator.model.outcomes, simulator.model.discount]
    if simulator is None and "oracle" in options:
        raise PomdpError(f"the planner oracle needs a known model, and {name} has none")
    # Defaults are left out, so that a learner can gain a setting and keep its results.
    defaults = vars(method_named(learner, {}))
    chosen = [(key, value) for key, value in sorted(settings.items()) if value != defaults[key]]
    return Arm(
        str(entry.get("label", " ".join([name, *(f"{k}={v}" for k, v in arguments.items())]))),
        label,
        problem,
        method,
        options,
        fingerprint.of((learner, chosen, sorted(asked.items()), identity)),
        version_1_key(learner, settings, asked, problem if is_file else name),
        fingerprint.specs,
        traced=simulator is None,
        env_arguments=arguments,
    )


def _check_keys(kind: str, table: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            raise unknown(kind, key, known)
