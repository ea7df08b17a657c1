"""Trains tuned RecurrentPPO on one task, printing a JSON line at each doubling of its steps.

Run by side_by_side.py, in the peers' environment.
"""

import json
import sys
import time

import gymnasium
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from tasks import DISCOUNTS, make_task

ENVIRONMENTS = 64


class OneHotHistory(gymnasium.Wrapper):
    """Shows the observation and the previous action, each one-hot."""

    def __init__(self, env):
        super().__init__(env)
        self.seen = int(env.observation_space.n)
        size = self.seen + int(env.action_space.n)
        self.observation_space = gymnasium.spaces.Box(0, 1, (size,), np.float32)

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return self.encode(observation), info

    def step(self, action):
        observation, *rest = self.env.step(int(action))
        return self.encode(observation, self.seen + int(action)), *rest

    def encode(self, *hot):
        code = np.zeros(self.observation_space.shape, np.float32)
        code[list(hot)] = 1
        return code


def copies(task, count, seed):
    envs = DummyVecEnv([lambda: OneHotHistory(make_task(task))] * count)
    envs.seed(seed)
    return envs


def mean_return(model, envs, discount, greedy, rounds=4):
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


def main(task, seed, most_steps):
    torch.set_num_threads(1)
    discount = DISCOUNTS.get(task, 0.95)
    gamma = min(discount, 0.99)
    model = RecurrentPPO(
        "MlpLstmPolicy",
        VecNormalize(copies(task, ENVIRONMENTS, seed * 1000), norm_obs=False, gamma=gamma),
        n_steps=16,
        batch_size=512,
        n_epochs=4,
        learning_rate=3e-3,
        ent_coef=0.1,
        gamma=gamma,
        policy_kwargs={"lstm_hidden_size": 64, "net_arch": [64]},
        seed=seed,
    )
    tests, seconds, steps = copies(task, 500, 10**6), 0.0, 4096
    while model.num_timesteps < most_steps:
        began = time.process_time()
        model.learn(min(steps, most_steps) - model.num_timesteps, reset_num_timesteps=False)
        seconds += time.process_time() - began
        # The better of its greedy and its sampled policy, which favours the peer.
        rounds = 16 if task == "tiger" else 2
        value = max(mean_return(model, tests, discount, greedy, rounds) for greedy in (True, False))
        print(json.dumps({"steps": model.num_timesteps, "seconds": seconds, "value": value}), flush=True)
        steps *= 2


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
