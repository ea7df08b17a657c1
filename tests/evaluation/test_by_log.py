import numpy as np
import pytest
from support import uniform_policy

import pomdp_learn as pl
from pomdp_learn.data.experience import episode_returns, joined
from pomdp_learn.offpolicy.evaluator import with_probabilities
from pomdp_learn.offpolicy.importance import EpisodeWeights
from pomdp_learn.policies.task import Task


def test_weighted_importance_sampling_by_hand():
    columns = {
        "episode": [0, 0, 1, 2, 2],
        "observation": [0] * 5,
        "action": [0, 0, 1, 1, 0],
        "reward": [1, 2, 3, 4, 5],
        "probability": [0.5] * 5,
    }
    steps = pl.read_log(columns).steps
    ratios = np.where(steps["action"] == 0, 0.75, 0.25) / 0.5
    estimate = EpisodeWeights(steps, ratios, 0.5).estimate(steps["reward"], "", 4)
    first = (1.5 * 1 + 0.5 * 3 + 0.5 * 4) / 2.5
    second = (2.25 * 2 + 0.75 * 5) / (2.25 + 0.5 + 0.75)  # the finished episode keeps its weight
    assert estimate.value == pytest.approx(first + 0.5 * second)


@pytest.mark.parametrize("distilled", [False, True])
def test_all_three_estimates_are_near_the_truth(distilled):
    policy = pl.solve("shuttle").policy
    log = pl.simulate("shuttle", policy, explore=0.3, steps=12_000, seed=1)
    found = pl.evaluate(pl.distil(policy).controller if distilled else policy, log=log)
    for estimate in (found.model_based, found.importance_sampling, found.doubly_robust):
        assert estimate.value == pytest.approx(8.127, abs=0.15)
    assert 200 < found.effective_sample_size < 1400
    assert found.logging_policy.value == pytest.approx(
        episode_returns(log.steps, 0.95).mean(), abs=0.02
    )
    assert np.ptp(found.doubly_robust.interval) < np.ptp(found.importance_sampling.interval)


def test_average_reward_from_a_stream():
    log = pl.simulate("shuttle", continuing=True, steps=10_000)
    found = pl.evaluate(pl.solve("shuttle", continuing=True).policy, log=log, continuing=True)
    assert found.value == pytest.approx(1.842, abs=0.1)


def test_a_thin_log_gives_no_value():
    found = pl.evaluate(uniform_policy("tiger"), log=pl.simulate("tiger", steps=30))
    assert found.value is None
    assert "too thin" in found.warnings[0]


def test_actions_that_the_log_never_tried_give_no_value():
    only_listens = pl.read_log(
        {
            "episode": np.arange(600) // 6,
            "observation": ["start"] * 600,
            "action": ["listen"] * 600,
            "reward": np.arange(600) % 2,
        }
    )
    assert pl.evaluate(uniform_policy("tiger"), log=only_listens).value is None


def test_missing_probabilities_are_estimated_from_the_history():
    controller = pl.distil(pl.solve("tiger").policy, 5).controller
    log = pl.simulate("tiger", controller, explore=0.2, steps=20_000)
    blank = joined(log.steps)
    blank["probability"] = np.nan
    filled = with_probabilities(blank, log.seen, Task(log.actions, log.observations))
    assert np.median(np.abs(filled["probability"] - log.steps["probability"])) < 0.02
