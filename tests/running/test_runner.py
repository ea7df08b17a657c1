import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import Counted, same_policy, uniform_policy

import pomdp_learn as pl


class Echo(gymnasium.Env):
    """Pays for repeating the first part of the last observation. Its spaces start away from 0."""

    action_space = spaces.MultiDiscrete([2, 1], start=[5, -1])
    observation_space = spaces.Tuple([spaces.Discrete(2, start=5), spaces.MultiDiscrete([2])])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        assert isinstance(action, np.ndarray) and self.action_space.contains(action)
        reward = float(action[0] == self.shown)
        return self.show(), reward, bool(self.np_random.random() < 0.3), False, {}

    def show(self):
        self.shown = int(self.np_random.integers(5, 7))
        return self.shown, self.np_random.integers(2, size=1)


@pytest.mark.parametrize("name", ["shuttle", "t-maze-3"])
def test_both_paths_record_the_same_steps(name):
    policy = pl.solve(name).policy
    logs = [
        pl.simulate(env, policy, explore=0.2, steps=2000, seed=4)
        for env in (pl.make(name), Counted(pl.make(name)))
    ]
    assert logs[0].steps.tolist() == logs[1].steps.tolist()


def test_nested_spaces_are_learned_and_acted_in_their_own_values():
    pl.learn(Echo(), steps=600).policy.save("policy.npz")
    actor = pl.load("policy.npz").actor()
    assert actor.reset((6, np.array([0]))).tolist() == [6, -1]
    assert actor.step((5, np.array([1])), 1).tolist() == [5, -1]


def test_simulation_agrees_with_the_exact_value():
    policy = uniform_policy("shuttle")
    for continuing in (False, True):
        exact = pl.evaluate(policy, "shuttle", continuing=continuing)
        simulated = pl.evaluate(policy, Counted(pl.make("shuttle", continuing)), steps=40_000)
        assert simulated.method == "simulated"
        assert abs(simulated.value - exact.value) < np.ptp(simulated.interval) < 1.5


def test_a_callable_oracle_sees_the_episode_and_can_stand_in_for_a_policy():
    expert = pl.solve("tiger").policy

    def ask(history):
        actor = expert.actor()
        assert history[0] == (None, 2, None)
        action = actor.reset(history[0].observation)
        for moment in history[1:]:
            assert (moment.action, moment.reward) == (0, -1)
            action = actor.step(moment.observation, moment.reward, taken=moment.action)
        return action

    runs = [
        pl.learn("tiger", pl.DualRPR(u1=20), episodes=40, oracle=oracle) for oracle in (ask, expert)
    ]
    assert runs[0].queries == runs[1].queries > 0
    assert same_policy(runs[0].policy, runs[1].policy)


def test_a_bad_environment_or_oracle_gets_a_clear_error():
    with pytest.raises(pl.PomdpError, match="finite number, not nan"):
        pl.learn(gymnasium.wrappers.TransformReward(pl.make("tiger"), lambda _: np.nan))
    with pytest.raises(pl.PomdpError, match="outside its space"):
        pl.learn(gymnasium.wrappers.TransformObservation(pl.make("tiger"), lambda _: 9, None))
    with pytest.raises(pl.PomdpError, match="action from the oracle 3"):
        pl.learn("tiger", pl.DualRPR(), oracle=lambda _: 3)
    env = pl.make("tiger")
    env.reset()
    with pytest.raises(pl.PomdpError, match="unknown action -1"):
        env.step(-1)
