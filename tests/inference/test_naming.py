import numpy as np
from scipy import sparse

from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.inference.naming import state_names
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import build_moves
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.features import Thresholds
from pomdp_learn.policies.task import Task


def names_of(observations, shown, rewards, successors, encoder=None):
    """With one action, which leads from each state to its successor."""
    task, states = Task(Alphabet.of(["run"]), observations, encoder=encoder), len(rewards)
    moves = build_moves(
        states, (np.arange(states), 0, np.array(successors), 1.0), (states, 0, 0, 1.0)
    )
    rewards = np.array(rewards, float)[:, None]
    dynamics = Dynamics(moves, rewards, 0.9)
    return state_names(
        task, sparse.csr_array(shown), rewards, 0 * rewards + 100, lambda _: dynamics
    )


def test_a_state_is_named_by_what_it_shows_more_than_others_do():
    shown = [[95.0, 5], [70, 30]]
    names = names_of(Alphabet.of(["fine", "defect"]), shown, [0, 0], [1, 0])
    assert names == ("fine", "often defect")


def test_states_that_look_alike_are_told_apart_by_rewards_and_then_by_their_past():
    shown = 100 * np.eye(4)[[0, 0, 1, 1, 2, 3]]
    names = names_of(Alphabet.of("abcd"), shown, [2, -3, 0, 0, 0, 0], [4, 5, 0, 1, 2, 3])
    assert names == ("a, run earns 2", "a, run earns -3", "b, after c", "b, after d", "c", "d")


def test_a_state_that_is_only_started_in_is_named_for_that():
    labels = Alphabet.of("ab")
    assert names_of(labels, [[0.0, 0], [90, 10]], [0, 0], [1, 1])[0] == "the start"
    assert names_of(labels, [[0.0, 30], [90, 10]], [0, 0], [1, 1])[0] == "b"


def test_with_columns_the_name_is_a_range_of_the_one_that_tells():
    cells = np.array([(level, heat) for level in range(4) for heat in range(2)], float)
    features = (
        Thresholds("vibration", np.array([0.5, 1.5, 2.5])),
        Thresholds("heat", np.array([0.5])),
    )
    encoder = Encoder.of(features, ObservationTable((Column("vibration"), Column("heat")), cells))
    shown = np.repeat([[40.0, 40, 10, 10], [0, 0, 50, 50]], 2, axis=1)
    names = names_of(encoder.symbols, shown, [0, 0], [1, 0], encoder)
    assert names == ("mostly vibration <= 1.5", "vibration > 1.5")


def test_names_are_short_and_distinct_for_many_states_and_awkward_labels():
    labels = Alphabet.of(["x" * 500 + "a" + "x" * 500, "x" * 1001, "y", "y #1", *range(4996)])
    states = np.arange(10_000)
    seen = np.where(states == 3, 4, states % 5000)
    shown = sparse.csr_array((np.ones(len(states)), (states, seen)))
    names = names_of(labels, shown, 0 * states, states)
    assert len(set(names)) == len(states) and max(map(len, names)) < 80
