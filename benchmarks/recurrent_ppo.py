"""Tuned RecurrentPPO, as a peer. Its library defaults run about thirty times slower."""

import time

import gymnasium
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

ENVIRONMENTS = 64


class OneHotHistory(gymnasium.Wrapper):
    """Shows all that `Latent` sees: the observation, one-hot or as its standardised readings; the
    last action, one-hot; and the last reward, as its sign and its size."""

    def __init__(self, env):
        super().__init__(env)
        self.readings = isinstance(env.observation_space, gymnasium.spaces.Box)
        self.seen = gymnasium.spaces.flatdim(env.observation_space)
        size = self.seen + int(env.action_space.n) + 2
        self.observation_space = gymnasium.spaces.Box(-10, 10, (size,), np.float32)

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return self.encode(observation), info

    def step(self, action):
        observation, reward, *rest = self.env.step(int(action))
        code = self.encode(observation, self.seen + int(action))
        code[-2:] = np.sign(reward), np.tanh(reward / 10)
        return code, reward, *rest

    def encode(self, observation, *hot):
        code = np.zeros(self.observation_space.shape, np.float32)
        if self.readings:
            code[: self.seen] = observation
        code[[*hot] if self.readings else [observation, *hot]] = 1
        return code


def copies(make, count, seed):
    envs = DummyVecEnv([lambda: OneHotHistory(make())] * count)
    envs.seed(seed)
    return envs


def mean_return(model, envs, discount, greedy, rounds):
    """The first episode of each copy, so that short episodes are not over-counted."""
    returns = []
    for _ in range(rounds):
        observation, memory, weight = envs.reset(), None, np.ones(envs.num_envs)
        starts, total = np.ones(envs.num_envs, bool), np.zeros(envs.num_envs)
        while weight.max() > 2e-3:
            action, memory = model.predict(observation, memory, starts, deterministic=greedy)
            observation, reward, starts, _ = envs.step(action)
            total += weight * reward
            weight *= discount * ~starts
        returns.append(total.mean())
    return float(np.mean(returns))


def curve(make, discount, seed, budgets, rounds, testers=500):
    """Yields the steps, CPU seconds and value at each budget, from one run. The value is the mean
    of `rounds` episodes in each of `testers` environments."""
    torch.set_num_threads(1)
    gamma = min(discount, 0.99)
    model = RecurrentPPO(
        "MlpLstmPolicy",
        VecNormalize(copies(make, ENVIRONMENTS, seed * 1000), norm_obs=False, gamma=gamma),
        n_steps=16,
        batch_size=512,
        n_epochs=4,
        learning_rate=3e-3,
        ent_coef=0.1,
        gamma=gamma,
        policy_kwargs={"lstm_hidden_size": 64, "net_arch": [64]},
        seed=seed,
    )
    tests, seconds = copies(make, testers, 10**6), 0.0
    for steps in budgets:
        began = time.process_time()
        model.learn(steps - model.num_timesteps, reset_num_timesteps=False)
        seconds += time.process_time() - began
        # The better of its greedy and its sampled policy, which favours the peer.
        values = (mean_return(model, tests, discount, greedy, rounds) for greedy in (True, False))
        yield model.num_timesteps, seconds, max(values)
