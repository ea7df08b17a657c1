"""Where a policy spends its time, by playing it out in the hidden model."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.planning.rollouts import roll_out
from pomdp_learn.policies.memory import blank_memory, follow
from pomdp_learn.policies.policy import Policy

_MOST_NODES, _MOST_STOCHASTIC_NODES = 300, 64
_CONTROLLER_STEPS, _BELIEF_STEPS = 40_000, 10_000


class Usage(NamedTuple):
    """Shares of all steps: `actions` is [state, action], and `moves` is [state, next state].

    `starts` [state] sums to 1. `beliefs` [node, state] and `links` [node, next node] are the same
    for a controller's nodes, and None for any other policy.
    """

    actions: Array
    moves: sparse.csr_array
    starts: Array
    beliefs: sparse.csr_array | None
    links: sparse.csr_array | None

    @classmethod
    def of(cls, policy: Policy, model: HiddenModel, horizon: int | None) -> "Usage":
        length = _CONTROLLER_STEPS if policy.nodes else _BELIEF_STEPS
        dynamics = model.dynamics(policy.reward_edges)
        steps, states, *_ = roll_out(policy, dynamics, policy.continuing, length, 0, horizon)
        cells = np.ones(len(steps)), (np.arange(len(steps)), states)
        where = sparse.csr_array(cells, (len(steps), len(model.rewards)))
        actions, goes_on = np.zeros(model.rewards.shape), np.flatnonzero(steps["time"] > 0)
        np.add.at(actions, (states, steps["action"]), 1 / len(steps))

        def flows(held: sparse.csr_array) -> sparse.csr_array:
            return sparse.csr_array(held[goes_on - 1].T @ held[goes_on]) / len(steps)

        beliefs = links = None
        if is_traceable(policy):
            held = nodes_along(policy, steps)
            beliefs, links = sparse.csr_array(held.T @ where) / len(steps), flows(held)
        return cls(actions, flows(where), dynamics.start_states(), beliefs, links)


def shares_symbols(policy: Policy, model: HiddenModel) -> bool:
    """Whether the policy can follow the model's steps. A trial's may have an older encoder."""
    return model.task.observations == policy.observations


def is_traceable(policy: Policy) -> bool:
    """Whether it has few enough nodes to follow. Random moves cost the nodes squared a step."""
    most = _MOST_NODES if policy.moves.weight.min() == 1 else _MOST_STOCHASTIC_NODES
    return policy.nodes is not None and policy.nodes <= most


def nodes_along(controller: Policy, steps: Array) -> sparse.csr_array:
    """[step, node]: the chance that the controller was at each node, had it followed the steps."""
    machine = controller.machine(filtered=True)
    held, unmasked = np.zeros((len(steps), len(machine.table))), np.zeros((len(steps), 0), bool)
    follow(machine, blank_memory(machine), steps, unmasked, held[:0], held, stream(0))
    return sparse.csr_array(held)
