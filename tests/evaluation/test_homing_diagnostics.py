import numpy as np
import pytest
from scipy.spatial.distance import pdist
from support import dense_tables, model_from

import pomdp_learn as pl
from pomdp_learn.evaluation.homing import HomingOperator
from pomdp_learn.policies.homing import Strategy


@pytest.mark.parametrize(
    ("name", "time", "rewards"),
    [
        ("tiger", 2, [-1, -1, 0.9067, 0.6053, 0.7218]),
        ("shuttle", 8, [0.6730, 0.8610, 0.9924, 1.0242, 1.2091]),
        ("cheese", 66, [0.0411, 0.0601, 0.0459, 0.0624, 0.1349]),
        ("grid4x3", 12, [-0.0491, -0.0420, -0.0117, 0.0125, 0.0175]),
        ("load-unload", 21, [0.05, 0.05, 0.0667, 0.0875, 0.11]),
    ],
)
def test_known_homing_times_and_best_rewards(name, time, rewards):
    found = pl.diagnose(pl.make(name, continuing=True).model)
    assert (found.connected, found.homing_time) == (True, time)
    assert found.best_rewards == pytest.approx(rewards, abs=6e-5)


@pytest.mark.parametrize("seed", range(5))
def test_repeats_contract_toward_one_belief_as_in_lemma_3_1(seed):
    tables = dense_tables(seed, states=5)
    model = model_from(tables)
    after = HomingOperator(model, Strategy.of(None, model.actions, model.observations))
    assert after(1) == pytest.approx((tables["transitions"].sum(axis=0) + np.eye(5)) / 3)
    epsilon = pdist(after(2), "cityblock").max()
    for repeats in (2, 3, 4):
        assert pdist(after(2 * repeats), "cityblock").max() <= epsilon**repeats
    belief = pl.diagnose(model).belief
    assert belief @ after(2) == pytest.approx(belief)


def test_a_periodic_model_homes_only_with_stay_actions():
    model = model_from(
        {"transitions": [[[0, 1], [1, 0]]], "emissions": np.ones((1, 2, 1)), "rewards": 0}
    )
    assert pl.diagnose(model).homing_time == 1
    assert pl.diagnose(model, ["a0"]).homing_time is None
