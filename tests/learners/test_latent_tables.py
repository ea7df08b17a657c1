"""The default learner where states are many and mostly visible: exploring, masks and rows."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import controller_from, covers, random_controller_tables, same_policy

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.experience import renumbered
from pomdp_learn.inference.clones.model import ClonedModel
from pomdp_learn.learners.latent.frontier import Frontier
from pomdp_learn.learners.latent.trials import at_random
from pomdp_learn.offpolicy.evaluator import with_probabilities
from pomdp_learn.policies.count_based import CountBasedPolicy
from pomdp_learn.policies.task import Task
from pomdp_learn.policies.translating import commonest, translated


class Sea(gymnasium.Env):
    """Only `size` costly moves to the right in a row are paid, and which action that is varies.

    If `masked`, a third action, which does nothing, is allowed now and then.
    """

    def __init__(self, size=8, scale=1.0, masked=False):
        self.size, self.scale, self.masked = size, scale, masked
        self.right = np.random.default_rng(0).integers(2, size=(size, size))
        self.observation_space = spaces.MultiDiscrete([size + 1, size + 1])
        self.action_space = spaces.Discrete(2 + masked)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0, 0
        return self.show()

    def step(self, action):
        assert self.mask[action], "a masked action was taken"
        right = action == self.right[self.place]
        self.place = self.place[0] + 1, self.place[1] + 1 if right else max(self.place[1] - 1, 0)
        reward = self.scale * ((self.place[1] == self.size) - 0.01 * right / self.size)
        seen, info = self.show()
        return seen, reward, self.place[0] == self.size, False, info

    def show(self):
        self.mask = np.array([1, 1, self.np_random.random() < 0.5], np.int8)
        return np.array(self.place), {"action_mask": self.mask} if self.masked else {}


class Stalls(gymnasium.Env):
    """A row of 24 stalls, of which an episode visits 4. At each, the three actions pay 0, 1 and 2
    in some order, and each is allowed at random."""

    observation_space, action_space = spaces.Discrete(24), spaces.Discrete(3)
    pay = np.random.default_rng(0).permuted(np.tile(np.arange(3.0), (24, 1)), axis=1)
    masks = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 0, 0]], np.int8)
    best = 4 * (pay[:, None] * masks).max(axis=2).mean()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = self.np_random.integers(24), 0
        return self.show()

    def step(self, action):
        assert self.mask[action], "a masked action was taken"
        reward = self.pay[self.place, action]
        self.place, self.time = (self.place + 1) % 24, self.time + 1
        seen, info = self.show()
        return seen, reward, False, self.time == 4, info

    def show(self):
        self.mask = self.masks[self.np_random.integers(5)]
        return self.place, {"action_mask": self.mask}


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_scouts_find_a_deep_treasure_at_any_scale_before_learning_levels_off(scale):
    """Acting at random, it takes 4,096 episodes on average."""
    untried = []

    def note(_, session):
        steps = session.learner.steps
        untried.append(12 * 13 - len(np.unique(steps[["observation", "action"]])))
        assert not (session.learner.steady and untried[-1])

    run = pl.learn(Sea(12, scale), steps=3000, discount=1, progress=note)
    assert untried[-1] == 0
    assert pl.evaluate(run.policy, Sea(12, scale), episodes=2).value == pytest.approx(0.99 * scale)
    assert covers(run.estimate, 0.99 * scale) or run.estimate.value == pytest.approx(0.99 * scale)


def test_a_scouts_short_episodes_are_not_taken_for_acting_at_random():
    log = pl.simulate("tiger", steps=600)
    steps, task = log.steps.copy(), Task(log.actions, log.observations)
    steps["explored"] = True
    assert len(at_random(steps, task)) == 600
    steps["probability"][200:][steps["time"][200:] > 0] = 1
    assert 190 < len(at_random(steps, task)) <= 201


def test_the_frontier_is_where_an_allowed_action_is_untried():
    log = pl.simulate(Stalls(), steps=1500)
    task = Task(log.actions, log.observations, masks=log.masks)
    assert Frontier.of(log.steps, task).distance == np.inf
    steps = log.steps.copy()
    steps["action"][(steps["observation"] == 5) & (steps["action"] == 2)] = 0
    assert Frontier.of(steps, task).distance < 25
    steps["mask"][steps["observation"] == 5] = log.masks.tolist().index([True, True, False])
    assert Frontier.of(steps, task).distance == np.inf


@pytest.mark.parametrize("way", ["learn", "fit"])
def test_with_masks_at_random_the_policy_is_the_best_and_its_estimate_holds(way):
    if way == "learn":
        run = pl.learn(Stalls(), steps=1500, discount=1)
    else:
        run = pl.fit(pl.simulate(Stalls(), steps=3000), discount=1)
    for place, mask in np.ndindex(24, 5):
        action = run.policy.actor().reset(place, allowed=Stalls.masks[mask])
        assert Stalls.masks[mask, action]
        assert Stalls.pay[place, action] == (Stalls.pay[place] * Stalls.masks[mask]).max()
    assert covers(run.estimate, Stalls.best)
    assert run.estimate.margin < 0.15 * Stalls.best


def test_a_loggers_chances_are_estimated_among_the_allowed_actions():
    log, rng = pl.simulate(Stalls(), steps=4000), np.random.default_rng(0)
    steps, liking = log.steps.copy(), log.masks[log.steps["mask"]] * [0.6, 0.3, 0.1]
    liking /= liking.sum(axis=1, keepdims=True)
    steps["action"], steps["probability"] = rng.multinomial(1, liking).argmax(axis=1), np.nan
    filled = with_probabilities(steps, log.seen, Task(log.actions, log.observations))
    truth = liking[np.arange(len(steps)), steps["action"]]
    assert filled["probability"] == pytest.approx(truth, abs=0.04)


def test_a_translated_policy_acts_as_the_original():
    log, model = pl.simulate("tiger", steps=200), pl.make("tiger").model
    count = len(log.observations)
    tables = random_controller_tables(0, 3, len(log.actions), count)
    finer = Task(log.actions, Alphabet.numbered([f"part {i}" for i in range(2 * count)]))
    steps = renumbered(log.steps, 2 * np.arange(count)[::-1])
    odd = np.random.default_rng(0).integers(2, size=len(steps) + 1, dtype=np.int32)
    steps["observation"] += odd[:-1]
    steps["next_observation"] += odd[1:]
    for policy in controller_from(model, *tables), pl.solve("tiger").policy:
        other = translated(policy, np.repeat(np.arange(count)[::-1], 2), finer)
        assert other.probabilities_along(steps) == pytest.approx(
            policy.probabilities_along(log.steps)
        )


def test_each_groups_commonest_value():
    groups, values = np.array([[0, 0, 0, 2, -1, -1, 2, 2], [7, 5, 7, 1, 9, 9, 3, 3]])
    assert commonest(groups, values, 4).tolist() == [7, -1, 3, -1]


def test_a_log_judges_a_policy_that_has_an_encoder():
    run = pl.learn(Sea(3), steps=300, discount=1)
    assert run.policy.encoder
    found = pl.evaluate(run.policy, log=pl.simulate(Sea(3), steps=1500, seed=1))
    assert covers(found.estimate, 0.99)
    assert found.verdict == "better"


def is_scouting(session):
    return session.steps > 300 and isinstance(session.runner.behaviour.policy, CountBasedPolicy)


def test_a_run_on_rows_with_masks_resumes_exactly_from_the_middle_of_scouting():
    options, stops = {"steps": 700, "discount": 1}, []
    whole = pl.learn(
        Sea(masked=True), progress=lambda _, s: stops.append(is_scouting(s) and s.steps), **options
    )
    assert isinstance(whole.hidden_model, ClonedModel)
    stop = next(filter(None, stops)) // 8 * 8 + 16  # an episode's end
    pl.learn(Sea(masked=True), steps=700, discount=1, episodes=stop // 8, out="run")
    resumed_in = []
    resumed = pl.resume(
        "run", Sea(masked=True), steps=700, progress=lambda _, s: resumed_in.append(is_scouting(s))
    )
    assert resumed_in[0]
    assert same_policy(resumed.policy, whole.policy)
    assert resumed.summary() == whole.summary()


def test_an_agent_saved_in_the_middle_of_scouting_goes_on_alike():
    env = Sea(masked=True)
    agents = [pl.Agent(actions=env.action_space, observations=env.observation_space)]
    over, _ = True, env.reset(seed=0)
    for step in range(550):
        if over:
            seen, info = env.reset()
            for agent in agents:
                agent.start(seen, allowed=info["action_mask"])
        if len(agents) == 1 and step % 8 == 3 and is_scouting(agents[0].state.session):
            agents[0].save("agent.npz")
            agents.append(pl.Agent.load("agent.npz"))
        (action,) = {agent.act() for agent in agents}
        seen, reward, over, _, info = env.step(action)
        for agent in agents:
            agent.observe(seen, reward, over, allowed=info["action_mask"])
    kept, loaded = agents
    assert same_policy(kept.policy, loaded.policy)


class Orchard(gymnasium.Env):
    """Walks round 40 trees. Picking pays 1 and selling the orchard 4, in episodes of 6 steps."""

    observation_space, action_space = spaces.Discrete(40), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.tree = 0, int(self.np_random.integers(20))
        return self.tree, {}

    def step(self, action):
        self.time, self.tree = self.time + 1, (self.tree * 7 + 3) % 40
        return self.tree, 1.0 + 3 * action, bool(action), self.time == 6, {}


def test_a_policy_that_counts_its_steps_is_not_called_the_best_without_memory():
    run = pl.fit(pl.simulate(Orchard(), steps=6000), discount=1)
    assert run.hidden_model.is_visible
    assert run.estimate.value > run.memoryless.value + 1
