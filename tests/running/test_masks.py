"""Nothing ever takes an action that is masked."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from row_support import Pump
from support import Counted, uniform_policy

import pomdp_learn as pl
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.masks import allowed_actions
from pomdp_learn.running.spaces import actions_of

QUICK = {"regions": 2, "iterations": 2}


class Masked(gymnasium.Wrapper):
    """Forbids one action at random each step, by `action_masks`, and fails if it is taken."""

    def __init__(self, env):
        super().__init__(env)
        self.rng, self.mask = np.random.default_rng(0), np.arange(env.action_space.n) > 0

    def action_masks(self):
        return self.mask

    def step(self, action):
        assert self.mask[action], "a masked action was taken"
        self.mask = self.rng.permutation(self.mask)
        return super().step(action)


@pytest.mark.parametrize(
    "mask", [[True, False, True], (1, 0, 1), np.array([1.0, 0, 1]), ["c", "a"], {"a", "c"}]
)
def test_a_mask_may_be_flags_or_names(mask):
    assert allowed_actions(mask, Alphabet.of("abc")).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("mask", "complaint"),
    [
        ([0, 0, 0], "allows no action"),
        ([], "allows no action"),
        ([1, 1], "2 entries, and there are 3 actions.*as a set"),
        ([0, 1, 2], "true or false"),
        ([1, None, 1], "true or false"),
        ("a", "true or false"),
        (["d"], "unknown allowed action 'd'"),
    ],
)
def test_a_bad_mask_is_refused(mask, complaint):
    with pytest.raises(pl.PomdpError, match=complaint):
        allowed_actions(mask, Alphabet.of("abc"))


@pytest.mark.parametrize("mask", [[0, 1, 1, 0, 1], (np.array([0, 1]), np.array([1, 0, 1]))])
def test_each_part_of_a_multidiscrete_action_may_have_its_own_mask(mask):
    actions = actions_of(spaces.MultiDiscrete([2, 3], start=[5, 0]))
    allowed = np.flatnonzero(allowed_actions(mask, actions))
    assert [actions.values[at] for at in allowed] == [(6, 0), (6, 2)]


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (pl.Latent(), {"steps": 250}),
        (pl.RPR(**QUICK), {"steps": 600, "max_steps": 20}),
        (pl.DualRPR(u1=20, **QUICK), {"steps": 100, "oracle": uniform_policy("shuttle")}),
        (pl.DualRPR(u1=20, **QUICK), {"steps": 100, "oracle": lambda past: past.allowed[0]}),
        (pl.HomingTree(max_horizon=2, homing=[0, 1]), {"steps": 3000, "continuing": True}),
    ],
)
def test_no_learner_oracle_or_policy_takes_a_masked_action(learner, options):
    env = Counted(Masked(pl.make("shuttle", "continuing" in options)))
    run = pl.learn(env, learner, **options)
    assert run.steps == options["steps"] and (run.queries > 0) == ("oracle" in options)
    assert pl.evaluate(run.policy, env, steps=100, discount=0.5).method == "simulated"


def test_a_log_has_the_masks_and_the_chances_among_the_allowed_actions():
    policy = pl.solve("shuttle", threads=1, time=None, rounds=3).policy
    log = pl.simulate(Masked(pl.make("shuttle")), policy, explore=0.5, steps=400)
    steps = log.steps
    best = policy.probabilities_along(steps, log.masks)[np.arange(400), steps["action"]]
    assert (log.masks[steps["mask"]].sum(axis=1) == 2).all()
    assert np.allclose(steps["probability"], 0.25 + 0.5 * best) and 0.65 < best.mean() < 0.85


def test_a_mask_in_info_is_obeyed_and_may_be_empty_only_at_an_end():
    log = pl.simulate(wrappers.RecordEpisodeStatistics(Pump(masked=True)), steps=200)
    assert set(log.steps["probability"].round(2)) == {0.5, 0.33}

    class Stuck(gymnasium.Wrapper):
        def reset(self, **options):
            return super().reset(**options)[0], {"action_mask": [0, 0, 0]}

    with pytest.raises(pl.PomdpError, match="allows no action"):
        pl.simulate(Stuck(pl.make("tiger")))


def test_a_wrapper_that_only_masks_gets_no_exact_value():
    class Listening(gymnasium.Wrapper):
        def action_masks(self):
            return ["listen"]

    found = pl.evaluate(uniform_policy("tiger"), Listening(pl.make("tiger")), episodes=2)
    assert found.value == pytest.approx(-20, abs=1e-3)


def test_an_oracles_masked_answer_is_an_error():
    with pytest.raises(pl.PomdpError, match="which is not allowed here"):
        pl.learn(Masked(pl.make("tiger")), pl.DualRPR(rate=1, **QUICK), oracle=lambda _: 0)


def test_an_actor_and_an_agent_keep_to_what_is_allowed():
    actor = uniform_policy("tiger").actor()
    assert [actor.reset(2, allowed=[0, 0, 1]), actor.step(0, -1, allowed=["listen"])] == [2, 0]
    agent = pl.Agent(actions=["a", "b", "c"], observations=[0], query_cost=1)
    agent.start(0, allowed=["b"])
    assert agent.act() == "b"
    with pytest.raises(pl.PomdpError, match="not allowed"):
        agent.advise("a")
    with pytest.raises(pl.PomdpError, match="allows no action"):
        agent.observe(0, 1, allowed=[])
    agent.observe(0, 1, allowed=[False, False, True])
    agent.save("agent.npz")
    agent = pl.Agent.load("agent.npz")
    assert (agent.act(), agent.decision()["probability"], agent.steps) == ("c", 1, 1)
    agent.observe(0, 1, terminated=True, allowed=[])
