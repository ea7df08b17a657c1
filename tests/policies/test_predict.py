"""`predict`, as Stable-Baselines3 calls it."""

import gymnasium
import numpy as np
import pytest
from row_support import Pump, by_sign, lookup
from support import dense_tables, model_from

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.running.environment import interface_of


def believing(model, edges=()):
    """Takes action i where state i is the likeliest."""
    edges, states = np.array(edges, float), len(model.states)
    fields = {"actions": model.actions, "observations": model.observations, "reward_edges": edges}
    return pl.BeliefPolicy.of(
        model.dynamics(0.9, edges), np.eye(states), np.arange(states), **fields
    )


def test_a_batch_acts_as_its_actors_would():
    model = model_from(dense_tables(1, actions=3))
    policy = believing(model)
    rng, actors, state = np.random.default_rng(0), [policy.actor() for _ in range(4)], None
    first, taken = len(model.observations) - 1, set()
    for time in range(30):
        starts = (rng.random(4) < 0.2) | (time == 0)
        seen = np.where(starts, first, rng.integers(2, size=4))
        actions, state = policy.predict(seen, state, starts, deterministic=True)
        calls = zip(actors, seen, starts, strict=True)
        assert actions.tolist() == [(a.reset if s else a.step)(x) for a, x, s in calls]
        taken |= set(actions.tolist())
    assert len(taken) > 1


def test_a_belief_sums_over_the_rewards_that_it_is_not_told():
    tables = dense_tables(2, actions=3)
    model = model_from(tables)
    policy, belief = believing(model, [0.3, 0.6]), tables["start"]
    action, state = policy.predict(len(model.observations) - 1)
    for seen in (0, 1, 1, 0):
        belief = belief @ tables["transitions"][action] * tables["emissions"][action][:, seen]
        action, state = policy.predict(seen, state)
        assert np.allclose(np.bincount(state[0][0], state[1][0]), belief / belief.sum())


def test_a_controller_weighs_the_rewards_that_it_lists_alike():
    moves = (0, [1, 2], [1, 2], 1.0), (0, OTHER, 0, 1.0), (9, OTHER, 0, 1.0)
    policy = pl.Controller(
        actions=Alphabet.of("abc"),
        observations=Alphabet.of("xy"),
        moves=build_moves(9, *moves),
        reward_edges=np.array([0.0, 1.0]),
        choices=np.eye(3),
    )
    _, start = policy.predict(["x", "x"])
    nodes, weights, _ = policy.predict(["x", "y"], start)[1]
    assert (nodes.tolist(), weights.tolist()) == ([[1, 2], [0, 0]], [[0.5, 0.5], [1, 0]])


@pytest.mark.parametrize("count", [1, 5])
def test_dict_batches_with_masks_and_single_observations(count):
    policy = lookup(interface_of(Pump())[0], by_sign(pl.simulate(Pump(), steps=50).table), [0, 1])
    batch, _ = gymnasium.vector.SyncVectorEnv([Pump] * count).reset(seed=0)
    hot = (batch["heat"][:, 0] > 0).tolist()
    assert policy.predict(batch)[0].tolist() == hot
    assert (
        policy.predict(batch, action_masks=np.tile([0, 0, 1], (count, 1)))[0].tolist()
        == [2] * count
    )
    action, _ = policy.predict(Pump().reset(seed=0)[0], action_masks=[True, True, False])
    assert np.ndim(action) == 0 and action == hot[0]


def test_columns_from_a_log_take_arrays_in_order():
    table = ObservationTable((Column("load"), Column("heat")), np.array([[0, -1.0], [0, 1]]))
    policy = lookup(Alphabet.of(["idle", "cool"]), by_sign(table), [0, 1])
    assert policy.predict(table.cells)[0].tolist() == ["idle", "cool"]
    assert policy.predict(table.cells[1:])[0].tolist() == ["cool"]
    assert policy.predict(table.cells[1])[0] == "cool"
    assert policy.predict([None, 1])[0].tolist() == "cool"
    assert policy.predict([None, [0, 1]])[0].shape == (2,)
    assert policy.predict([None, None])[0].shape == ()
    numbered = lookup(Alphabet.of(["1", "0"]), by_sign(table), [0, 1])
    assert numbered.predict(table.cells)[0].tolist() == [1, 0]


def test_a_random_policy_draws_afresh_unless_deterministic():
    policy = pl.Controller.uniform(*interface_of(gymnasium.make("Blackjack-v1"), True))
    batch = (np.full(30, 12), np.full(30, 3), np.zeros(30, int))
    assert {int(policy.predict((12, 3, 0))[0]) for _ in range(30)} == {0, 1}
    assert policy.predict(batch, deterministic=True)[0].tolist() == [0] * 30


def test_a_foreign_state_is_refused():
    policy = believing(model_from(dense_tables(1, actions=3)))
    _, (nodes, weights, actions) = policy.predict(np.array([2, 2]))
    for state in (nodes + 3, weights, actions), (nodes, 0 * weights, actions), (nodes,), 7:
        with pytest.raises(pl.PomdpError, match="state must be None, or what predict last gave"):
            policy.predict(np.array([0, 1]), state)
    with pytest.raises(pl.PomdpError, match="episode_start has 3 entries, for 2"):
        policy.predict(np.array([0, 1]), None, [True] * 3)
