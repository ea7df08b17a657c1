import itertools

import numpy as np
import pytest
from support import (
    controller_from,
    dense_tables,
    model_from,
    random_controller_tables,
    visible_model,
)

import pomdp_learn as pl
from pomdp_learn.data.experience import STEP, episode_starts
from pomdp_learn.data.seen import Seen
from pomdp_learn.learners.rpr.auxiliary import lemma_terms, updated_switch_counts
from pomdp_learn.learners.rpr.challenging import action_values
from pomdp_learn.learners.rpr.episodes import Episodes
from pomdp_learn.learners.rpr.mixture import Mixture
from pomdp_learn.learners.rpr.parameters import Parameters
from pomdp_learn.learners.rpr.variational import lower_bound, under_normalised, variational_update
from pomdp_learn.policies.task import Task
from pomdp_learn.running.oracles import planner_policy

DISCOUNT, LENGTH = 0.8, 4


def setting(seed, episodes, regions=2):
    tables = dense_tables(seed)
    env = pl.make(model_from(tables, discount=DISCOUNT), max_steps=LENGTH)
    start, choices, moves = random_controller_tables(seed, regions, observations=3)
    steps = pl.simulate(env, steps=episodes * LENGTH, seed=seed).steps
    return tables, env, Parameters(np.tile(start, (3, 1)), choices, moves), steps


def by_enumeration(regions, steps, amounts):
    """V-hat of the rewards, and the counts of Theorem 2.4 for `amounts`, over all region paths."""
    value, counts = 0, Parameters(*map(np.zeros_like, regions))
    for begin, t in itertools.product(episode_starts(steps), range(LENGTH)):
        seen, taken = (steps[name][begin : begin + t + 1] for name in ("observation", "action"))
        for path in itertools.product(range(len(regions.choices)), repeat=t + 1):
            cells = [(0, (seen[0], path[0]))] + [
                (1, pair) for pair in zip(path, taken, strict=True)
            ]
            cells += [(2, (taken[i], seen[i + 1], path[i], path[i + 1])) for i in range(t)]
            weight = DISCOUNT**t * np.prod([regions[table][cell] for table, cell in cells])
            weight /= steps["probability"][begin : begin + t + 1].prod()
            value += weight * steps["reward"][begin + t] / len(episode_starts(steps))
            for table, cell in cells:
                counts[table][cell] += weight * amounts[begin + t]
    return value, Parameters(*(table / value for table in counts))


@pytest.mark.parametrize("seed", range(3))
def test_value_and_counts_match_enumeration(seed):
    _, _, regions, steps = setting(seed, 12, regions=3)
    steps["probability"] = np.random.default_rng(seed).uniform(0.2, 1, len(steps))
    posterior, prior = (
        Parameters(*(5 * table for table in regions)),
        Parameters(*map(np.ones_like, regions)),
    )
    episodes, tilde = Episodes(steps, 2, DISCOUNT), under_normalised(posterior)
    value, counts = by_enumeration(tilde, steps, steps["reward"])
    assert episodes.value(tilde) == pytest.approx(value)
    for table, expected in zip(
        variational_update(posterior, prior, episodes, episodes.rewards), counts, strict=True
    ):
        assert table == pytest.approx(1 + expected)
    credits = 1.0 * (steps["reward"] > 0.5)
    switch = updated_switch_counts(np.ones((2, 3)), tilde, episodes, credits, 0)
    assert switch[0] == pytest.approx(
        1 + by_enumeration(tilde, steps, credits)[1].choices.sum(axis=1)
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_lower_bound_never_falls(seed):
    _, _, regions, steps = setting(seed, 100, regions=3)
    episodes, prior = Episodes(steps, 2, DISCOUNT), Parameters(*map(np.ones_like, regions))
    posterior, bounds = Parameters(*(1 + 20 * table for table in regions)), []
    for _ in range(30):
        bounds.append(lower_bound(posterior, prior, episodes))
        posterior = variational_update(posterior, prior, episodes, episodes.rewards)
    assert np.diff(bounds).min() > -1e-9
    assert bounds[-1] > bounds[0] + 1


def test_the_empirical_value_converges_to_the_exact_one():
    _, env, regions, steps = setting(1, 100_000)
    exact = pl.evaluate(controller_from(env.model, regions.start[0], *regions[1:]), env).value
    episodes = Episodes(steps, 2, DISCOUNT)
    assert episodes.value(regions) == pytest.approx(exact, rel=0.01)


def test_mixture_weights_are_the_balance_heuristic():
    _, _, regions, steps = setting(0, 3)
    keen = Parameters(regions.start, np.tile([0.9, 0.1], (2, 1)), regions.transitions)
    mixture = Mixture()
    mixture.add(regions, np.ones(2), steps[:LENGTH])
    mixture.add(keen, np.zeros(2), steps)
    chances = np.where(steps["action"], 0.1, 0.9).reshape(3, -1).cumprod(axis=1)
    expected = (0.5 ** np.arange(1, LENGTH + 1) + 2 * chances) / 3
    assert np.exp(-mixture.log_weights()) == pytest.approx(expected.ravel())


@pytest.mark.parametrize("seed", range(5))
def test_lemma_4_1_on_random_models(seed):
    tables, _, regions, steps = setting(seed, 40_000)
    switch, best = np.random.default_rng(seed).random(2) / 2, tables["rewards"].max()

    def exactly(belief, region, t):
        """The optimistic value and the chance of exploring, over every history from here."""
        exploring, value, chance = region @ switch, 0, 0
        for action in range(2 * (t < LENGTH)):
            share = (1 - exploring) * (region @ regions.choices[:, action])
            value += share * belief @ tables["rewards"][action]
            for seen in range(2):
                after = (
                    belief @ tables["transitions"][action] * tables["emissions"][action, :, seen]
                )
                moved = region * regions.choices[:, action] @ regions.transitions[action, seen]
                later = exactly(after, moved / moved.sum(), t + 1)
                value, chance = value + share * DISCOUNT * later[0], chance + share * later[1]
        explores = exploring * belief.sum() * (t < LENGTH)
        return value + explores * best / (1 - DISCOUNT), chance + explores

    found = lemma_terms(regions, switch, Episodes(steps, 2, DISCOUNT))
    expected = exactly(tables["start"], regions.start[0], 0)
    assert (found["optimistic_value"], found["explore_probability"]) == pytest.approx(
        expected, rel=0.02
    )
    assert 0 < found["lemma_bound"] <= found["explore_probability"]
    lead = found["optimistic_value"] - found["empirical_value"]
    assert found["lemma_bound"] == pytest.approx((1 - DISCOUNT) * lead / best)
    assert found["proposition_gap"] >= lead


def test_dual_rpr_learns_shuttle_and_stops_exploring():
    """Without its challengers it would stay near 7.5."""
    runs = [pl.learn("shuttle", pl.DualRPR(u1=2), episodes=700, seed=seed) for seed in range(3)]
    assert np.mean([run.value for run in runs]) > 7.8
    assert 0 < (run := runs[0]).details["challenger_episodes"] < 700 / 3
    assert run.curve[-1]["exploration"] < 0.06 < 0.5 < run.curve[0]["exploration"]


def test_losses_keep_their_meaning_so_it_listens_before_opening():
    assert pl.learn("tiger", pl.DualRPR(), episodes=1500).value > 0


def test_dearer_answers_are_asked_for_less():
    cheap, dear = (
        pl.learn("shuttle", pl.DualRPR(u1=20), episodes=100, oracle="planner", query_cost=c)
        for c in (1, 3)
    )
    assert min(cheap.value, dear.value) > 7.8
    assert dear.queries < cheap.queries < 350


def test_a_fixed_rate_is_kept():
    run = pl.learn("shuttle", pl.RPR(rate=0.3), episodes=300)
    assert run.curve[-2]["exploration"] == pytest.approx(0.3, abs=0.08)


def test_no_challenger_runs_where_exploring_is_forbidden():
    assert "challenger_episodes" not in pl.learn("shuttle", pl.RPR(rate=0), episodes=60).details


def test_the_critic_finds_the_best_values_of_a_visible_problem():
    """Going on pays 0 and then 2 for ever, and staying at the start pays 1."""
    model = visible_model([np.eye(2), [[0, 1], [0, 1]]], [[1, 2], [0, 2]])
    steps = pl.simulate(pl.make(model, max_steps=4), steps=40_000).steps
    values = action_values(steps, 2, DISCOUNT)[steps["time"] == 0]
    assert values[0] == pytest.approx([1 + DISCOUNT * 8, 8], abs=0.05)


def printed(*episodes, query_cost=None):
    """A learner with one region and the paper's settings, after these episodes."""
    model = visible_model([[[1]]] * 2, [[0], [0]])
    task = Task(model.actions, model.observations, discount=DISCOUNT, query_cost=query_cost)
    method = pl.DualRPR(update="single-episode", prior=1, meta_reward=1, regions=1, u1=20)
    learner = method.learner(task)
    for episode in episodes:
        steps = np.zeros(len(episode), STEP)
        steps["time"], steps["probability"], steps["terminated"][-1] = range(len(steps)), 1, True
        steps["action"], steps["reward"], steps["asked"] = zip(*episode, strict=True)
        learner.update(steps, Seen.unmasked(2))
    return learner


def test_the_printed_update_takes_the_theorems_own_step_whatever_the_losses():
    """Raised by 3, only the second step pays. So sigma is 1 there, and each action gains 1."""
    learner = printed([(0, -3, False), (1, 10, False)])
    assert learner.posterior.choices[0] == pytest.approx([2, 2])


def test_the_printed_update_charges_a_query_its_whole_cost():
    """Eq. 8 charges gamma^t c for each of the steps up to t."""
    learner = printed([(0, 0, True), (1, 10, True)], query_cost=3)
    assert learner.switch_counts[1] == pytest.approx(20 - 3 - 2 * DISCOUNT * 3)


def test_the_printed_update_gives_no_credit_for_an_end_that_is_not_the_goal():
    won, lost = [(0, 10, False)], [(1, -100, False)]
    assert printed(won, lost).switch_counts[0] == printed(won).switch_counts[0] > 1


def test_the_papers_oracle_is_optimal_on_shuttle():
    run = pl.learn("shuttle", pl.RPR(rate=1, iterations=5), episodes=60, oracle="pbvi")
    assert run.lifetime_reward > 1
    oracle = planner_policy(pl.make("shuttle").model, 0.95, "pbvi")
    assert pl.evaluate(oracle, "shuttle").value == pytest.approx(8.127, abs=1e-3)
