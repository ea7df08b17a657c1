import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pomdp_learn as pl
from pomdp_learn.data.clock import with_clock
from pomdp_learn.data.symbols import choose_edges, reward_classes


def episodes(lengths, **more):
    episode = np.repeat(np.arange(len(lengths)), lengths)
    zeros = np.zeros(len(episode), int)
    return {"episode": episode, "observation": zeros, "action": zeros, "reward": zeros, **more}


@pytest.mark.parametrize("flag", [None, "terminated", "truncated"])
def test_episodes_of_one_length_have_a_clock_however_they_are_flagged(flag):
    flags = {flag: np.arange(70) % 7 == 6} if flag else {}
    steps, horizon = with_clock(pl.read_log(episodes([7] * 10, **flags)).steps, 0.95, False)
    assert (horizon, steps["terminated"].sum()) == (7, 0)


def test_earlier_ends_stay_ends_beside_a_clock():
    steps, horizon = with_clock(pl.read_log(episodes([3, 9, 5] + [12] * 20)).steps, 1, False)
    assert (horizon, steps["terminated"].sum()) == (12, 3)


@pytest.mark.parametrize(
    "log",
    [
        episodes([1] * 50),
        episodes([4] * 50, observation=np.tile([0, 0, 0, 1], 50)),  # what is seen foretells the end
        episodes(np.random.default_rng(0).geometric(0.002, 30)),
    ],
)
def test_other_ends_are_no_clock(log):
    steps = pl.read_log(log).steps
    clocked, horizon = with_clock(steps, 1, False)
    assert horizon is None
    assert (clocked["terminated"] == steps["terminated"]).all()


@given(st.integers(0, 100), st.sampled_from([1e-6, 1, 1e7]), st.sampled_from([0, -3, 1e5]))
def test_reward_classes_ignore_scale_and_offset(seed, scale, offset):
    rng = np.random.default_rng(seed)
    rewards = rng.integers(3, size=500) + (seed % 2) * rng.standard_t(1 + seed % 5, 500)
    moved = (rewards + offset) * scale
    assert (
        reward_classes(choose_edges(moved), moved) == reward_classes(choose_edges(rewards), rewards)
    ).all()


def test_outliers_do_not_use_up_the_classes():
    rng = np.random.default_rng(0)
    rewards = np.r_[
        rng.integers(2, size=5000) + rng.normal(0, 0.05, 5000), -rng.uniform(10, 900, 20)
    ]
    assert len(set(reward_classes(choose_edges(rewards), np.array([-50, 0, 1])))) == 3
