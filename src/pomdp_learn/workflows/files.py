"""Policy and model files in and out, by their suffix."""

from pathlib import Path

from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.errors import PomdpError, unknown
from pomdp_learn.formats import solver_policies as files
from pomdp_learn.formats.exchange import SOLVER_SUFFIXES, read_solver_policy, write_solver_policy
from pomdp_learn.formats.pomdp_writer import write_pomdp
from pomdp_learn.models.model import Model
from pomdp_learn.policies.policy import Policy, load_policy
from pomdp_learn.running.environment import Problem, model_of

_POLICY_SUFFIXES = ".npz", *SOLVER_SUFFIXES


def load(path: PathLike, problem: Problem | None = None) -> Policy:
    """Read a policy.

    path: a saved policy, a run folder, or an .alpha, .pg or .policy file.
    problem: the model that the last three were made for, as they hold only indices.
    """
    if Path(path).is_dir():
        return load_policy(Path(path, "policy.npz"))
    if Path(path).suffix.lower() in SOLVER_SUFFIXES:
        return read_solver_policy(path, _model_for(path, problem))
    return load_policy(path)


def save(policy: Policy, path: PathLike, problem: Problem | None = None) -> None:
    """Write a policy.

    policy: a controller or a belief policy.
    path: ends in .npz, .alpha, .pg or .policy. A .pg gets its .alpha beside it.
    problem: the model whose states and numbering the last three formats are to use.
    """
    if check_policy_path(path) == ".npz":
        policy.save(path)
    else:
        write_solver_policy(policy, path, _model_for(path, problem))


def check_policy_path(path: PathLike) -> str:
    """The suffix of a path that a policy can be saved at."""
    suffix = Path(path).suffix.lower()
    if suffix not in _POLICY_SUFFIXES:
        raise unknown("policy format", suffix, _POLICY_SUFFIXES)
    if not Path(path).parent.is_dir():
        raise PomdpError(f"{path}: there is no such folder")
    return suffix


def convert(source: Problem, target: PathLike, problem: Problem | None = None) -> None:
    """Write a problem as .pomdp, or a policy file in another format.

    source: a problem, or the path of a policy.
    target: the file to write, whose suffix gives the format.
    problem: the model that an .alpha, .pg or .policy file belongs to.
    """
    if Path(target).suffix.lower() == ".pomdp":
        write_pomdp(model_of(source), target)
    elif Path(target).suffix.lower() in _POLICY_SUFFIXES and isinstance(source, str | Path):
        if Path(source) == files.alpha_beside(target) and Path(target).suffix.lower() == ".pg":
            raise PomdpError(f"the graph's own vectors would replace {source}: choose another name")
        save(load(source, problem), target, problem)
    else:
        raise unknown("format", Path(target).suffix, (".pomdp", *_POLICY_SUFFIXES))


def _model_for(path: PathLike, problem: Problem | None) -> Model:
    if problem is None:
        raise PomdpError(
            f"{path}: this format holds only indices, so its problem is needed (--problem)"
        )
    return model_of(problem)
