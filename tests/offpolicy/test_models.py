"""The evaluator's summaries, forest, ridge and simulators, against direct calculation."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from support import dense_tables, model_from

import pomdp_learn as pl
from pomdp_learn.data import summaries
from pomdp_learn.inference.sampling import states_around
from pomdp_learn.offpolicy.forest import TREES, Forest, Trees
from pomdp_learn.offpolicy.ridge import fit_ridge


@pytest.mark.parametrize("cells", [10**6, 200])
def test_summaries_are_what_the_history_says_in_one_stretch_or_many(cells, monkeypatch):
    monkeypatch.setattr(summaries, "_CHUNK_CELLS", cells)
    rng = np.random.default_rng(0)
    x, action, reward = rng.normal(size=40), rng.integers(2, size=40), rng.normal(size=40)
    table = {"episode": np.arange(40) // 20, "observation": x, "action": action, "reward": reward}
    log = pl.read_log(table)
    own = summaries.Summaries.of(log.table, log.steps, 2, False)
    found = own.at(log.steps, np.ones(40, bool))[-1]
    x, reward = (((a - a.mean()) / a.std())[20:] for a in (x, reward))
    assert found[[0, 1, 3, 4, 5, 7]] == pytest.approx(
        [x[-1], x[-1] - x[-2], x.mean(), 19, reward[-2], reward[:-1].mean()], abs=1e-5
    )
    for taken, slot in enumerate(own.layout.slot):
        times = np.flatnonzero(action[20:-1] == taken)
        since = 18 - times[-1]
        assert found[8 + 5 * slot :][:5] == pytest.approx(
            [len(times), since, reward[times].mean(), float(since == 0), x[times + 1].mean()],
            abs=1e-5,
        )


def test_a_forests_pools_hold_the_steps_of_a_leaf_and_an_action():
    rng = np.random.default_rng(0)
    features, taken = rng.normal(size=(400, 3)).astype(np.float32), rng.integers(3, size=400)
    trees = Trees.grown(features, 1.0 * (features[:, :1] > 0) + rng.random((400, 1)), 3, rng)
    forest = Forest(trees, leaves := trees.leaves(features), taken, 3)
    order, first, count = forest.pools(1)
    assert forest.counts[trees.roots] == pytest.approx(np.tile(np.bincount(taken), (TREES, 1)))
    for step, tree in zip(range(0, 400, 40), range(TREES), strict=True):
        cell = leaves[step, tree], taken[step]
        alike = np.flatnonzero((leaves[:, tree] == cell[0]) & (taken == cell[1]))
        assert sorted(order[first[cell] :][: int(count[cell])]) == alike.tolist()
    means = forest.totals(features[:, 0]), forest.counts
    assert forest.shrunk(*means, 1e-9)[cell] == pytest.approx(features[alike, 0].mean(), abs=1e-6)
    assert forest.shrunk(*means, 1e12)[cell] == pytest.approx(features[taken == cell[1], 0].mean())


def test_ridge_agrees_with_scikit_learn_and_gives_up_on_noise():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(900, 5)).astype(np.float32)
    targets = np.c_[features @ [1, -2, 0, 0, 3] + 7, np.zeros(900)] + rng.normal(size=(900, 2))
    model, held_out = fit_ridge(features, none := np.zeros((900, 0), int), targets)
    plain = Ridge(alpha=1).fit(features, targets[:, 0]).predict(features)
    assert model.predict(features, none)[:, 0] == pytest.approx(plain, abs=0.15)
    assert held_out[:, 1].std() < 0.05 and np.std(held_out[:, 0] - targets[:, 0]) < 1.1


def test_sampled_states_follow_the_smoothed_beliefs_and_the_transitions():
    sticky = np.tile([[0.9, 0.1], [0.1, 0.9]], (2, 1, 1))
    shown = np.tile([[0.8, 0.2], [0.2, 0.8]], (2, 1, 1))
    tables = dense_tables(0, 2) | {
        "transitions": sticky,
        "emissions": shown,
        "rewards": np.ones((2, 2)),
    }
    log = pl.simulate(model_from(tables), steps=6000, continuing=True)
    model = pl.fit(log, pl.Latent(max_states=2), continuing=True).hidden_model
    before, after = states_around(model, log.steps, np.random.default_rng(0))
    assert np.abs(before.mean(axis=0) - model.smooth(log)[:, 1]).mean() < 0.1
    assert (before == after).mean() == pytest.approx(0.9, abs=0.03)
