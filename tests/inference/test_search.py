"""Each challenger finds a kind of structure that the search misses without it."""

import numpy as np
import pytest

import pomdp_learn as pl
from pomdp_learn.inference import em, reshaping, search
from pomdp_learn.inference.sequences import Sequences


def data_of(log):
    log = pl.read_log(log, continuing=True) if isinstance(log, dict) else log
    return Sequences(log.steps, len(log.actions))


def one_state(data):
    return em.scored(
        reshaping.cloned_observations(data.coding, 1, 2.0, np.random.default_rng(0)), data
    )


def challenged(data, name, counts, tries=1):
    finder, rng = search.Search(data, threads=1), np.random.default_rng(0)
    found = (finder._challenger(getattr(finder, name), counts, rng) for _ in range(tries))
    return max(found, key=lambda rival: rival.evidence)


def test_splitting_finds_the_tiger_and_merging_leaves_no_more():
    data = data_of(pl.simulate("tiger", steps=3000))
    two = challenged(data, "_split", one_state(data), 2)
    assert two.states == challenged(data, "_split", two).states == 2
    assert two.evidence > one_state(data).evidence + 50


def test_a_large_model_pays_less_for_more_states_only_while_the_data_is_ample():
    def share_charged(steps, states):
        data, rng = data_of(pl.simulate("random-40-1", steps=steps)), np.random.default_rng(0)
        start = reshaping.cloned_observations(data.coding, states, 2.0, rng)
        found = em.scored(em.run_em(start, data, rng), data)
        likelihood = em._Estimator(found).full_pass(data)
        charge = likelihood - found.evidence - states
        return charge / (charge + found.excused)

    assert share_charged(30_000, 2) == pytest.approx(0.6, abs=0.05)
    assert share_charged(3000, 30) == pytest.approx(0.6, abs=0.05)
    assert 0.3 < share_charged(30_000, 30) < 0.45


def test_a_memory_bit_carries_a_cue_a_long_way():
    rng, length = np.random.default_rng(0), 30
    cue, guess = rng.integers(2, size=(2, 150))
    seen, paid = np.full((150, length), 2), np.zeros((150, length))
    seen[:, 0], seen[:, -1], paid[:, -1] = cue, 3, cue == guess
    log = pl.read_log(
        {
            "episode": np.repeat(np.arange(150), length),
            "observation": seen.ravel(),
            "action": np.repeat(guess, length),
            "reward": paid.ravel(),
        }
    )
    data = data_of(log)
    found = challenged(data, "_fresh_with_memory_bit", one_state(data), 3)
    assert found.event_entropy() < 0.005  # without the cue, ln(2) / 30 = 0.023


def test_regimes_find_a_drift_in_the_rewards_at_the_price_of_few_parameters():
    rng = np.random.default_rng(0)
    seen, taken = rng.integers(4, size=6000), rng.integers(2, size=6000)
    paid = rng.random(6000) < np.where((np.arange(6000) // 150 + taken) % 2, 0.7, 0.3) * (seen > 0)
    data = data_of({"observation": seen, "action": taken, "reward": 1 * paid})
    plain = challenged(data, "_split", one_state(data), 2)
    drifting = challenged(data, "_regimes", plain, 3)
    assert drifting.regimes == 2
    assert drifting.evidence > plain.evidence + 50


def test_rewards_are_scored_as_numbers_within_their_class():
    rng = np.random.default_rng(0)
    seen = rng.integers(2, size=2000)
    noise = rng.choice([0, 100, 200, 300], 2000) + rng.normal(0, 0.1, 2000)
    for effect, states in ((0, 1), (1, 2)):
        data = data_of({"observation": seen, "action": 0 * seen, "reward": noise + effect * seen})
        assert search.Search(data).converge(rng).states == states


def test_an_observation_that_repeats_the_reward_gets_no_state():
    rng = np.random.default_rng(0)
    taken = rng.integers(3, size=2000)
    paid = 1 * (rng.random(2000) < (1 + taken) / 4)
    data = data_of({"observation": np.roll(paid, 1), "action": taken, "reward": paid})
    assert search.Search(data).converge(rng).states == 1


def test_momentum_gets_further_than_plain_em_in_as_many_passes():
    data = data_of(pl.simulate("random-4-0", continuing=True, steps=3000))
    start = plain = reshaping.split(one_state(data), np.arange(1), np.random.default_rng(0))
    for _ in range(10):
        plain = em.full_passes(plain, data, 1)
    assert (
        em.scored(em.full_passes(start, data, 10), data).evidence > em.scored(plain, data).evidence
    )


@pytest.mark.parametrize("alike", [True, False])
def test_actions_share_their_emissions_as_far_as_the_evidence_supports(alike):
    rng = np.random.default_rng(0)
    taken = rng.integers(2, size=2000)
    seen = rng.random(2000) < np.where(np.roll(taken, 1) | alike, 0.8, 0.2)
    counts = one_state(data_of({"observation": seen, "action": taken, "reward": taken}))
    assert (counts.sharing > 2) == alike


@pytest.mark.parametrize(("name", "turns"), [("shuttle", 2), ("noise", 1)])
def test_a_large_gain_earns_one_more_turn(name, turns, monkeypatch):
    seen = np.random.default_rng(0).integers(2, size=1000)
    noise = {"observation": seen, "action": 0 * seen, "reward": 0 * seen}
    data, split, calls = (
        data_of(noise if name == "noise" else pl.simulate(name, steps=1000)),
        search.Search._split,
        [],
    )
    monkeypatch.setattr(search.Search, "_split", lambda *given: calls.append(1) or split(*given))
    search.Search(data, threads=1).improve(None, range(1), np.random.default_rng(0))
    assert len(calls) == turns
