import itertools
from dataclasses import replace

import numpy as np
import pytest
from support import dense_tables, model_from

import pomdp_learn as pl
from pomdp_learn.data.experience import episode_starts
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference import em, reshaping
from pomdp_learn.inference.dense_model import DenseModel
from pomdp_learn.inference.sequences import Sequences
from pomdp_learn.policies.task import Task


def arbitrary_model(log, states, seed=0):
    data = Sequences(log.steps, len(log.actions))
    counts = reshaping.cloned_observations(data.coding, states, 2.0, np.random.default_rng(seed))
    return data, DenseModel(em.full_passes(counts, data, 1), Task(log.actions, log.observations))


@pytest.fixture(scope="module")
def short_episodes():
    return pl.simulate(pl.make("t-maze-1", max_steps=4), steps=40, seed=2)


def test_em_counts_match_enumeration_of_the_hidden_paths(short_episodes):
    (data, model), states = arbitrary_model(short_episodes, 3), 3
    transitions, emissions = em.probabilities(model.counts)
    emissions = np.vstack([emissions.reshape(-1, states), np.ones(states)])
    moved, emitted = np.zeros_like(transitions), np.zeros_like(emissions)
    for episode in np.split(np.arange(data.size), data.openings[1:]):
        events, shown = data.coded.event[episode], data.coded.emission[episode]
        paths = [np.array([0, *p]) for p in itertools.product(range(states), repeat=len(episode))]
        chances = np.array(
            [(transitions[events, p[:-1], p[1:]] * emissions[shown, p[1:]]).prod() for p in paths]
        )
        for path, share in zip(paths, chances / chances.sum(), strict=True):
            np.add.at(moved, (events, path[:-1], path[1:]), share)
            np.add.at(emitted, (shown, path[1:]), share)
    updated = em.full_passes(model.counts, data, 1)
    assert updated.transitions == pytest.approx(moved, abs=1e-3)
    assert updated.emissions.reshape(-1, states) == pytest.approx(emitted[:-1], abs=1e-3)


def test_filter_smooth_and_score_match_enumeration(short_episodes):
    """From the public tables alone, with one term for every path through an episode."""
    log, (_, model) = short_episodes, arbitrary_model(short_episodes, 2)
    filtered, smoothed, likelihood = [], [], 0

    def emission(action, observation):
        return model.emissions[
            action, model.observations.index(log.observations.names[observation])
        ]

    def chance(rows, path):
        total = model.initial[path[0]] * emission(-1, first)[path[0]]
        for row, state, after in zip(rows, path, path[1:], strict=False):
            event = model.events.index(
                (log.actions.names[row["action"]], row["reward"], row["terminated"])
            )
            total *= model.transitions[event, state, after]
            total *= (
                1 if row["terminated"] else emission(row["action"], row["next_observation"])[after]
            )
        return total

    def belief(rows, at):
        paths = np.array(list(itertools.product(range(2), repeat=len(rows) + 1)))
        return np.bincount(paths[:, at], [chance(rows, path) for path in paths])

    for rows in np.split(log.steps, episode_starts(log.steps)[1:]):
        first = rows["observation"][0]
        filtered += [belief(rows[:at], at) for at in range(len(rows))]
        smoothed += [belief(rows, at) for at in range(len(rows))]
        likelihood += np.log(smoothed[-1].sum())
    for found, joint in ((model.filter(log), filtered), (model.smooth(log), smoothed)):
        assert found == pytest.approx(joint / np.sum(joint, axis=1, keepdims=True))
    assert model.score(log) == pytest.approx(likelihood / len(log.steps))


def test_with_one_action_it_agrees_with_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm")
    tables = dense_tables(0, states=3, actions=1, observations=4)
    peer = hmm.CategoricalHMM(3, n_features=4, random_state=0)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (
        tables["start"],
        tables["transitions"][0],
        tables["emissions"][0],
    )
    seen, lengths = peer.sample(300)[0], [100] * 3
    log = pl.read_log(
        {
            "episode": np.arange(300) // 100,
            "observation": seen[:, 0],
            "action": [0] * 300,
            "reward": [0] * 300,
            "truncated": np.arange(300) % 100 == 99,
        }
    )
    _, model = arbitrary_model(log, 3)
    # So many counts that the priors are lost in them.
    transitions = np.stack([np.tile(peer.startprob_, (3, 1)) * [[1], [0], [0]], peer.transmat_])
    emissions = np.stack([peer.emissionprob_.T] * 2)
    model = replace(
        model,
        counts=replace(model.counts, transitions=1e9 * transitions, emissions=1e9 * emissions),
    )
    assert model.smooth(log) == pytest.approx(peer.predict_proba(seen, lengths), abs=1e-5)
    assert model.score(log) == pytest.approx(peer.score(seen, lengths) / 300, abs=1e-5)
    assert model.filter(log)[49] == pytest.approx(peer.predict_proba(seen[:50])[-1], abs=1e-5)


def test_beliefs_come_in_the_order_of_the_users_rows_and_by_the_fitted_columns():
    pd = pytest.importorskip("pandas")
    pl.write_log(pl.simulate("tiger", steps=1500), "log.csv")
    table = pd.read_csv("log.csv").rename(columns={"observation": "heard"})
    model = pl.fit(table, columns={"observation": "heard"}).hidden_model
    shuffled = table.sample(frac=1, random_state=0)
    assert model.filter(table).shape == (1500, len(model.states)) == (1500, 2)
    for method in (model.filter, model.smooth):
        assert method(shuffled) == pytest.approx(method(table)[shuffled.index])
    # An action's own outcome is hindsight: it tells `smooth` where the tiger was, but not `filter`.
    opened = ((table.step == 0) & (table.action != "listen")).to_numpy()
    assert (
        model.filter(table)[opened].max()
        < 0.6
        < 0.95
        < model.smooth(table)[opened].max(axis=1).min()
    )


def test_what_the_model_never_met_is_unlikely_but_not_fatal(short_episodes):
    steps = short_episodes.steps
    kept = steps["action"] != steps["action"][steps["time"] > 0][0]
    whole = np.repeat(
        np.logical_and.reduceat(kept, starts := episode_starts(steps)),
        np.diff(np.r_[starts, len(steps)]),
    )
    familiar = replace(short_episodes, steps=steps[whole])
    _, model = arbitrary_model(familiar, 2)
    assert np.isfinite(model.smooth(short_episodes)).all()
    assert -np.inf < model.score(short_episodes) < model.score(familiar)
    with pytest.raises(pl.PomdpError, match="unknown observation"):
        model.score({"observation": ["x"], "action": ["east"], "reward": [0]})


def test_a_transition_that_was_seen_is_kept_however_rare():
    seen = np.zeros(40_000, int)
    seen[[10_000, 30_000]] = 1
    log = {"observation": seen, "action": np.zeros_like(seen), "reward": 1 - 30_000 * seen}
    model = pl.fit(log, continuing=True).hidden_model
    moves = model.dynamics(NO_EDGES).moves
    inner = moves.row < moves.start_row
    assert model.initial[moves.row[inner]] @ (moves.weight * moves.symbol)[inner] == pytest.approx(
        5e-5, rel=0.3
    )


def test_an_observation_that_repeats_the_reward_costs_no_states():
    """Each of two hidden states pays one of three amounts, which is also what is observed."""
    tables = {
        "transitions": [[[0.9, 0.1], [0.1, 0.9]]],
        "emissions": [[[0.8, 0.15, 0.05], [0.05, 0.15, 0.8]]],
        "rewards": lambda _, __, ___, seen: seen,
    }
    run = pl.fit(pl.simulate(model_from(tables), steps=3000, continuing=True), continuing=True)
    assert len(run.hidden_model.states) == 2
    state, _, step = run.model.steps()
    assert {run.model.observations.names[at] for at in step.observation[~step.ends]} <= {
        "o0-r0",
        "o1-r1",
        "o2-r2",
    }
