"""What a policy does after steps that it did not foresee, and where actions are masked."""

import numpy as np
import pytest

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.policies.memory import act, begin, blank_memory, remember
from pomdp_learn.policies.recovery import recovery_moves


def held(memory, nodes):
    return np.bincount(memory.nodes[: memory.size[0]], memory.weights[: memory.size[0]], nodes)


@pytest.mark.parametrize("density", [0.02, 0.9])
def test_recovery_sums_out_the_node_that_a_move_starts_from(density):
    rng, (nodes, actions, observations, classes) = np.random.default_rng(0), (9, 2, 4, 3)
    shape = nodes, actions, observations * classes, nodes
    table, start = rng.random(shape) * (rng.random(shape) < density), rng.random((4, nodes))
    node, action, symbol, target = np.indices(shape, sparse=True)
    moves = build_moves(
        nodes * actions,
        (node * actions + action, symbol, target, table),
        (nodes * actions, *np.indices(start.shape), start),
    )
    expected = np.zeros((actions + 1, observations * classes, nodes))
    expected[:-1] = table.sum(axis=0)
    expected[-1, :4] = start + table.sum(axis=(0, 1)).reshape(4, classes, nodes).sum(axis=1)
    recovery, found = recovery_moves(moves, actions, classes), np.zeros_like(expected)
    found[recovery.row, recovery.symbol, recovery.target] = recovery.weight
    assert np.allclose(found, expected / (expected.sum(axis=2, keepdims=True) + 1e-300))


def ring():
    """State i shows i. Action 0 goes on round the ring, 1 stays in state 0, and 2 has no vector."""
    state = np.arange(3)
    onward = state * 3, (state + 1) % 3, (state + 1) % 3, 1.0
    return pl.BeliefPolicy(
        actions=Alphabet.of("abc"),
        observations=Alphabet.of(range(4)),
        moves=build_moves(9, onward, (1, 0, 0, 1.0), (9, 0, 0, 1.0)),
        reward_edges=NO_EDGES,
        vectors=np.array([[2.0, 1.0]] * 3),
        vector_actions=np.array([0, 1], np.int32),
        rewards=np.zeros((3, 3)),
    )


def test_a_belief_recovers_by_the_action_then_by_the_observation_and_else_stays():
    machine, rng = ring().machine(), stream(0)
    memory = blank_memory(machine)
    begin(machine, memory, 1, rng)
    assert held(memory, 3).tolist() == [0, 1, 0]
    for action, observation, state in (0, 0, 0), (1, 2, 2), (0, 3, 2):
        remember(machine, memory, action, observation, 0.0, rng)
        assert held(memory, 3)[state] == 1
    begin(machine, memory, 3, rng)
    assert held(memory, 3).tolist() == [1, 0, 0]


@pytest.mark.parametrize(("allowed", "best"), [([1, 1, 1], 0), ([0, 1, 1], 1), ([0, 0, 1], 2)])
def test_a_belief_policy_takes_its_best_allowed_action(allowed, best):
    machine = ring().machine()
    memory = blank_memory(machine)
    assert act(machine, memory, np.array(allowed, bool), stream(0)) == best
    assert memory.chances[best] == 1


def controller(choices, *moves):
    start_row = np.size(choices)
    return pl.Controller(
        actions=Alphabet.of(range(len(choices[0]))),
        observations=Alphabet.of(range(2)),
        moves=build_moves(start_row, *moves, (start_row, OTHER, 0, 1.0)),
        reward_edges=NO_EDGES,
        choices=np.array(choices, float),
    )


@pytest.mark.parametrize(
    ("allowed", "chances"), [([1, 0, 1, 1], [1, 0, 0, 0]), ([0, 0, 1, 1], [0, 0, 0.5, 0.5])]
)
def test_a_controller_renormalises_over_the_allowed_actions(allowed, chances):
    machine = controller([[0.25, 0.75, 0, 0]]).machine()
    memory = blank_memory(machine)
    act(machine, memory, np.array(allowed, bool), stream(0))
    assert memory.chances.tolist() == chances


@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize(("action", "observation", "node"), [(0, 0, 0), (1, 1, 2), (2, 1, 1)])
def test_a_controller_follows_an_action_that_it_has_no_move_for(
    filtered, action, observation, node
):
    """Node 0 takes action 0, and only node 1 takes action 1. No node takes action 2."""
    policy = controller([[1, 0, 0], [0, 1, 0], [1, 0, 0]], (0, 1, 1, 1.0), (4, OTHER, 2, 1.0))
    machine = policy.machine(filtered)
    memory = blank_memory(machine)
    remember(machine, memory, action, observation, 0.0, stream(0))
    assert held(memory, 3)[node] == 1


def test_an_actor_follows_the_action_that_was_really_taken():
    policy = controller([[1, 0, 0], [0, 1, 0], [0, 0, 1]], (0, OTHER, 1, 1.0), (4, OTHER, 2, 1.0))
    actor = policy.actor()
    assert [actor.reset(0), actor.step(0), actor.reset(0), actor.step(0, taken=1)] == [0, 1, 0, 2]
    with pytest.raises(pl.PomdpError, match="unknown action 3"):
        actor.step(0, taken=3)
