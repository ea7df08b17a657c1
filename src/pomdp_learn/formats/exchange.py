"""Policies to and from other solvers' files, checked against their model."""

import warnings
from pathlib import Path

import numpy as np

from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, PomdpWarning
from pomdp_learn.core.limits import TABLE_ENTRIES, check_limit
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.formats import solver_policies as files
from pomdp_learn.formats.pomdp_writer import with_end_state
from pomdp_learn.models.model import Model
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.planning.distilling import distil
from pomdp_learn.planning.values import successor_table, values_everywhere
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy

SOLVER_SUFFIXES = ".alpha", ".pg", ".policy"


def read_solver_policy(path: PathLike, model: Model) -> Policy:
    """The policy in an .alpha, .pg or .policy file that was made for `model`."""
    suffix, model = Path(path).suffix.lower(), _as_solvers_see(path, model)
    if suffix == ".pg":
        return _read_graph(path, model)
    vectors, actions = (files.read_alpha if suffix == ".alpha" else files.read_sarsop)(path, model)
    return BeliefPolicy.of(
        model.dynamics(1.0),
        vectors,
        actions,
        actions=model.actions,
        observations=model.observations,
        discount=model.discount,
    )


def write_solver_policy(policy: Policy, path: PathLike, model: Model) -> None:
    """Write a policy in the format of the path's suffix. A .pg gets its .alpha beside it."""
    suffix, model = Path(path).suffix.lower(), _as_solvers_see(path, model)
    policy = policy.relabelled(model.actions, model.observations)
    if len(policy.reward_edges):
        raise PomdpError(
            f"{suffix} cannot hold a policy that acts on rewards; learn with rewards_visible=False"
        )
    if isinstance(policy, BeliefPolicy) and suffix != ".pg" and _tracks_states_of(policy, model):
        vectors = np.pad(policy.vectors.T, ((0, 0), (0, len(model.states) - len(policy.vectors))))
        actions = policy.vector_actions
    else:
        controller = _as_controller(policy)
        actions, successors = successor_table(controller, len(model.emitted_names))
        vectors = _node_values(model, actions, successors)
        if suffix == ".pg":
            files.write_graph(path, actions, successors)
            path = files.alpha_beside(path)
    (files.write_sarsop if suffix == ".policy" else files.write_alpha)(path, vectors, actions)


def _as_solvers_see(path: PathLike, model: Model) -> Model:
    """The model with the states that its .pomdp file has, which are those that solvers index."""
    if not model.blind_start:
        raise PomdpError(
            f"{path}: this format has no first observation; "
            "convert the problem to .pomdp and use that"
        )
    return with_end_state(model)


def _tracks_states_of(policy: BeliefPolicy, model: Model) -> bool:
    """Whether the policy's states are the model's, less any state added to end episodes."""
    own, known = policy.moves, model.dynamics(1.0).moves
    return len(model.states) - len(policy.vectors) in (0, 1) and all(
        len(mine) == len(theirs) and np.allclose(mine, theirs)
        for mine, theirs in zip(own[1:], known[1:], strict=True)
    )


def _as_controller(policy: Policy) -> Controller:
    if isinstance(policy, Controller):
        return policy
    assert isinstance(policy, BeliefPolicy)
    controller, loss, faithful = distil(policy)
    if not faithful:
        warnings.warn(
            f"as a graph of {controller.nodes} nodes the policy loses {loss}",
            PomdpWarning,
            stacklevel=3,
        )
    return controller


def _read_graph(path: PathLike, model: Model) -> Controller:
    """The graph starts in the node that is best at the start. Its .alpha, if any, must agree."""
    actions, successors = files.read_graph(path, model)
    values = _node_values(model, actions, successors) @ model.start
    if files.alpha_beside(path).exists():
        stated = files.read_alpha(files.alpha_beside(path), model)[0] @ model.start
        scale = max(np.abs(model.steps()[2].reward).max(), abs(stated.max()))
        if (
            len(stated) != len(values)
            or abs(values[stated.argmax()] - stated.max()) > 0.005 * scale
        ):
            raise PomdpError(
                f"{path}: this graph has not converged, so it is no controller: it is worth "
                f"{values[stated.argmax() % len(values)]:.4g}, "
                f"and its .alpha states {stated.max():.4g}. Use the .alpha"
            )
    else:
        warnings.warn(
            f"{path} has no .alpha beside it, so whether it converged cannot be checked",
            PomdpWarning,
            stacklevel=3,
        )
    return _controller(model, actions, successors, np.eye(1, len(values), int(values.argmax()))[0])


def _controller(model: Model, actions: Array, successors: Array, start: Array) -> Controller:
    node, seen = np.nonzero(successors != files.IMPOSSIBLE)
    start_row = len(actions) * len(model.actions)
    moves = build_moves(
        start_row,
        (node * len(model.actions) + actions[node], seen, successors[node, seen], 1.0),
        (start_row, OTHER, np.arange(len(start)), start),
    )
    return Controller(
        actions=model.actions,
        observations=model.observations,
        moves=moves,
        reward_edges=NO_EDGES,
        choices=np.eye(len(model.actions))[actions],
        discount=model.discount,
    )


def _node_values(model: Model, actions: Array, successors: Array) -> Array:
    """[node, state]: the graph's value from every node in every state."""
    check_limit("node-state pairs", len(actions) * len(model.states), TABLE_ENTRIES)
    graph = _controller(model, actions, successors, np.ones(1))
    return values_everywhere(graph, model.dynamics(min(model.needed_discount(), 1 - 1e-9)))
