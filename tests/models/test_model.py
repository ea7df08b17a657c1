import numpy as np
import pytest
from support import dense_tables, model_from

import pomdp_learn as pl
from pomdp_learn.data.symbols import choose_edges


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.full((2, 3, 3), 0.3)}, "T for action a0, state s0 sums to 0.9"),
        ({"emissions": np.tile([1.5, -0.5], (2, 3, 1))}, "holds -0.5"),
        ({"transitions": np.full((2, 3, 3), np.nan)}, "holds nan"),
        ({"transitions": np.eye(3)}, "needs 6 rows of 3"),
        ({"rewards": np.full((2, 3), np.nan)}, "finite"),
        ({"rewards": np.zeros((3, 2))}, "rewards has shape"),
        ({"start": [1, 1, 1]}, "sums to 3"),
        ({"discount": 1.5}, "discount"),
    ],
)
def test_a_malformed_model_is_refused(change, message):
    with pytest.raises(pl.PomdpError, match=message):
        model_from(dense_tables(0), **change)


def test_dynamics_are_the_product_of_the_tables():
    tables = dense_tables(1)
    moves, rewards, *_ = model_from(tables).dynamics()
    joint = np.zeros((7, 3, 3))
    joint[moves.row, moves.symbol, moves.target] = moves.weight
    expected = np.einsum("ast,ato->saot", tables["transitions"], tables["emissions"])
    assert joint[:6, :2] == pytest.approx(expected.reshape(6, 2, 3))
    assert joint[6, 2] == pytest.approx(tables["start"])
    assert rewards == pytest.approx(tables["rewards"].T)


def test_few_rewards_get_a_class_each_and_rounding_makes_none():
    assert choose_edges(np.array([0.3, 0.1 + 0.2, -1, 5])) == pytest.approx([-0.35, 2.65])


def test_a_rare_distant_reward_gets_its_own_class_among_noise():
    rewards = np.r_[np.random.default_rng(0).normal(size=5000), np.full(20, -100)]
    assert -100 < choose_edges(rewards)[0] < -10
