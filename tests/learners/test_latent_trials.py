"""Online, what is handed back has been tried, and exploring gets out of a wrong model's loops."""

import gymnasium
import numpy as np
import pytest
from support import covers, visible_model

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.seen import Seen
from pomdp_learn.learners.latent import exploring, learner
from pomdp_learn.learners.latent.from_trials import from_trials
from pomdp_learn.learners.latent.trials import Trial
from pomdp_learn.policies.task import Task


class Boxes(gymnasium.Env):
    """Each of 24 boxes pays once, and opening one again costs. No small model can keep track."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(24)

    def reset(self, *, seed=None, options=None):
        self.opened = []
        return 0, {}

    def step(self, action):
        self.opened.append(action)
        return 0, 1.0 if self.opened.count(action) == 1 else -1.0, False, len(self.opened) == 12, {}


@pytest.mark.parametrize("steps", [250, 2500])
def test_a_world_that_no_model_fits_gives_a_policy_no_worse_than_random(steps):
    run, chance = pl.learn(Boxes(), steps=steps, discount=1), 48 * (1 - (23 / 24) ** 12) - 12
    truth = pl.evaluate(run.policy, Boxes(), steps=3000)
    assert truth.interval[1] > chance - 0.2
    if steps == 250:
        assert run.estimate is None and "too little data" in run.warnings[0]
    else:
        assert run.estimate.interval[0] - 0.3 < truth.value < run.estimate.interval[1] + 0.3


def test_a_last_plan_that_has_never_run_gives_way_to_one_that_has(monkeypatch):
    def with_a_wild_plan(refit, _, trials):
        dynamics, fields = refit.planner.dynamics, refit.planner.model.task.policy_fields
        always_crash = np.zeros((1, len(dynamics.rewards))), np.array([1])
        plan = pl.BeliefPolicy.of(
            dynamics, *always_crash, reward_edges=refit.planner.edges, **fields
        )
        return from_trials(refit, plan, trials)

    monkeypatch.setattr(learner, "from_trials", with_a_wild_plan)
    run = pl.learn("shuttle", steps=2500)
    assert run.value > 8
    assert run.estimate.method == "measured"


@pytest.mark.parametrize(("low", "is_random"), [(3, True), (9, False)])
def test_after_a_trial_lost_to_chance_a_forecast_must_rule_that_out(monkeypatch, low, is_random):
    def hopeful(refit, data, plan, offer, trial):
        assert trial.earned(data.steps, data.task).interval[1] < 6.5
        return offer._replace(value=pl.Estimate(12, (low, 12), "forecast"), objection=None)

    monkeypatch.setattr("pomdp_learn.learners.latent.from_trials._checked", hopeful)
    run = pl.learn(Boxes(), steps=2500, discount=1, seed=1)
    assert any("at random" in note for note in run.warnings) == is_random


def test_a_batch_that_earns_no_more_than_chance_is_followed_by_a_random_one():
    task = Task(Alphabet.of("ab"), Alphabet.of("x"), continuing=True)
    latent, steps = (
        pl.Latent().learner(task),
        pl.simulate(visible_model([[[1]]] * 2, [[0], [1]]), steps=300, continuing=True).steps,
    )
    latent.update(steps[:200], Seen.unmasked(len(latent.task.actions)))
    steps["action"][200:], steps["reward"][200:] = 0, 0
    assert latent.update(steps[200:], Seen.unmasked(len(latent.task.actions))).behaviour.exploratory


def test_answers_are_wanted_where_the_choice_is_close_and_the_price_low():
    worth, visits = np.array([[1, 0.9], [1, -9]]), np.full((2, 2), 10.0)
    cheap, dear = (exploring.answers_wanted(worth, visits, 1, cost) for cost in (0.1, 100))
    assert cheap[0] > 1 > 0 > max(cheap[1], dear[0])


def test_a_little_tried_action_is_tried_more_even_with_no_other_exploration():
    """The second action mostly pays nothing, so its first tries mislead."""
    model = pl.Model.build(
        states=["dull", "win"],
        actions=["safe", "bold"],
        observations=["x"],
        transitions=[[[1, 0]] * 2, [[0.5, 0.5]] * 2],
        emissions=np.ones((2, 2, 1)),
        rewards=lambda action, _, after, __: np.where(action, 4 * after, 1),
        ends=True,
    )
    run = pl.learn(model, pl.Latent(exploration=0), steps=400)
    assert run.value == pytest.approx(2)
    assert covers(run.estimate, 2)


@pytest.mark.parametrize(("name", "is_impatient"), [("cheese", True), ("maintenance", False)])
def test_a_long_episode_is_explored_more_only_where_ends_are_successes(name, is_impatient):
    steps = pl.simulate(name, steps=4000).steps
    assert steps["terminated"].any()
    assert (exploring.impatience(steps, 0.95) > 1) == is_impatient


def test_a_trial_within_one_lucky_spell_of_a_stream_proves_little():
    task = Task(Alphabet.of("a"), Alphabet.of("x"), continuing=True)
    steps = pl.simulate(visible_model([[[1]]], [[0]]), steps=4000, continuing=True).steps
    steps["reward"] = np.repeat(np.r_[1, np.random.default_rng(0).uniform(-1, 1, 19)], 200)
    assert Trial(task.random_policy(), 0, 200).assured(steps, task) < 0


def test_a_short_trial_that_beats_the_latest_is_run_again():
    task = Task(Alphabet.of("ab"), Alphabet.of("x"), discount=0.95)
    coin = visible_model([[[1]]] * 2, [[0], [0]])
    steps = pl.simulate(pl.make(coin, max_steps=1), steps=2000).steps
    steps["reward"] = np.arange(2000) % 2
    lucky, usual = task.random_policy(), pl.Controller.uniform(task.actions, task.observations)
    latent = pl.Latent().learner(task)
    latent.steps, latent.due = steps, 3000
    latent.trials = [Trial(lucky, 0, 100), Trial(usual, 500, 400), Trial(usual, 1500, 500)]
    assert latent._second_trial() is None
    steps["reward"][:100] = 1
    assert latent._second_trial().behaviour.policy is lucky
    assert latent.trials[0] == Trial(lucky, 2000, 500)


class Lanes(gymnasium.Env):
    """Episodes of 400 steps, in which only the first lane pays."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, float(action == 0), False, self.time == 400, {}


def test_a_plan_has_a_trial_before_the_end_however_long_the_episodes(monkeypatch):
    tried = []

    def noting(refit, plan, trials):
        tried.extend(trial.earned(refit.steps, refit.planner.model.task) for trial in trials)
        return from_trials(refit, plan, trials)

    monkeypatch.setattr(learner, "from_trials", noting)
    pl.learn(Lanes(), steps=5000, discount=1)
    assert tried[0].value == pytest.approx(400)


def test_a_last_plan_that_has_lost_its_memory_gives_way_to_one_that_had_it(monkeypatch):
    def forgetful(refit, _, trials):
        return from_trials(refit, refit.planner.memoryless(refit.steps), trials)

    monkeypatch.setattr(learner, "from_trials", forgetful)
    run = pl.learn("t-maze-3", steps=4000)
    assert run.value == pytest.approx(4 * 0.95**3) and covers(run.estimate, run.value)
