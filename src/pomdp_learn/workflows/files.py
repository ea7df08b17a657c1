"""Policy and model files in and out, by their suffix."""

import os
from pathlib import Path
from zipfile import is_zipfile

from pomdp_learn.core.archive import PathLike, check_not_input
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.formats.exchange import SOLVER_SUFFIXES, read_solver_policy, write_solver_policy
from pomdp_learn.formats.policy_json import read_policy_json, write_policy_json
from pomdp_learn.formats.policy_source import SOURCE_SUFFIXES, write_source
from pomdp_learn.formats.pomdp_writer import write_pomdp
from pomdp_learn.formats.solver_policies import alpha_beside
from pomdp_learn.models.model import Model
from pomdp_learn.policies.policy import TEXT_WRITERS, Policy, load_policy
from pomdp_learn.running.connection import interface_for
from pomdp_learn.running.environment import Problem, model_of, opened

READABLE_SUFFIXES = ".npz", ".json", *SOLVER_SUFFIXES
_POLICY_SUFFIXES = *READABLE_SUFFIXES, *SOURCE_SUFFIXES

TEXT_WRITERS.update({".json": write_policy_json} | dict.fromkeys(SOURCE_SUFFIXES, write_source))


def load(path: PathLike, problem: Problem | None = None) -> Policy:
    """Read a policy.

    path: a saved policy, a run folder, a .json file, or an .alpha, .pg or .policy file.
    problem: the model that the last three were made for, as they hold only indices. A controller
        in JSON takes this problem's own values in place of the names that it was written with.
    """
    suffix = Path(path).suffix.lower()
    if Path(path).is_dir():
        return load_policy(Path(path, "policy.npz"))
    if suffix in SOLVER_SUFFIXES:
        return read_solver_policy(path, _model_for(path, problem))
    if suffix in SOURCE_SUFFIXES and not is_zipfile(path):
        raise PomdpError(f"{path}: source is never read or run; give the policy's .npz or .json")
    if suffix != ".json" or is_zipfile(path):  # 0.1.0 wrote an archive under any name
        return load_policy(path)
    policy = read_policy_json(path)
    if problem is None:
        return policy
    with opened(problem) as env:
        return policy.for_problem(*interface_for(policy, env))


def save(policy: Policy, path: PathLike, problem: Problem | None = None) -> None:
    """Write a policy.

    policy: a controller or a belief policy.
    path: ends in .npz; .json, to edit; .py or .c, as source with no dependencies; or .alpha, .pg
        or .policy, for other solvers. A .pg gets its .alpha beside it.
    problem: the model whose states and numbering the last three formats are to use.
    """
    if not isinstance(policy, Policy):
        raise PomdpError(f"expected a policy to save, such as run.policy, not {policy!r}")
    if check_policy_path(path) in SOLVER_SUFFIXES:
        write_solver_policy(policy, path, _model_for(path, problem))
    else:
        policy.save(path)


def check_policy_path(path: PathLike) -> str:
    """The suffix of a path that a policy can be saved at."""
    suffix = Path(path).suffix.lower()
    if suffix not in _POLICY_SUFFIXES:
        raise unknown("policy format", suffix, _POLICY_SUFFIXES)
    if not Path(path).parent.is_dir():
        raise PomdpError(f"{path}: there is no such folder")
    return suffix


def written_with(path: PathLike) -> list[Path]:
    """The files that writing to `path` makes: a .pg gets its .alpha beside it."""
    return [Path(path), *([alpha_beside(path)] if Path(path).suffix.lower() == ".pg" else [])]


def check_inputs_kept(target: PathLike, *sources: object) -> None:
    """Refuse a `target` that would replace any of the problems or policies that come from files."""
    paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    for written in written_with(target):
        check_not_input(written, *paths, *(Path(path, "policy.npz") for path in paths))


def convert(source: Problem | Policy, target: PathLike, problem: Problem | None = None) -> None:
    """Write a problem as .pomdp, or a policy file in another format.

    source: a problem, a policy, or the path of a policy.
    target: the file to write, whose suffix gives the format.
    problem: as for `load` and `save`.
    """
    check_inputs_kept(target, source, problem)
    if isinstance(source, Policy):
        save(source, target, problem)
    elif Path(target).suffix.lower() == ".pomdp":
        write_pomdp(model_of(source), target)
    elif Path(target).suffix.lower() in _POLICY_SUFFIXES:
        if not isinstance(source, str | Path):
            raise PomdpError(f"expected a policy, such as run.policy, or its path, not {source!r}")
        save(load(source, problem), target, problem)
    else:
        raise unknown("format", Path(target).suffix, (".pomdp", *_POLICY_SUFFIXES))


def _model_for(path: PathLike, problem: Problem | None) -> Model:
    if problem is None:
        raise PomdpError(
            f"{path}: this format holds only indices, so its problem is needed (--problem)"
        )
    return model_of(problem)
