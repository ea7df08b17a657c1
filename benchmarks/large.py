"""Many states, and the environments that people try first. It needs popgym and minigrid.

SEEDS sets the number of seeds, and TASKS picks the rows whose names contain any of its parts, as in
`SEEDS=2 TASKS=Taxi,Room python large.py targets`.
"""

import os
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice

import gymnasium as gym
import numpy as np
import popgym.envs
from common import FIRST_SEED, header, interval_of, load_kernels, main, row, task, timed
from joblib import Parallel, delayed
from large_worlds import DeepSea, Echo, Plain, RockSample, Room
from q_learning import NumberedActions, QLearning, allowed_in, transitions
from scipy import stats

import pomdp_learn as pl

STEPS = 30_000
TEST_STEPS, TEST_SEED = 20_000, 10**6
_LEAST_LEAD = 0.02  # of the larger return


class Unmasked(gym.Wrapper):
    """Hides the mask in `info`."""

    def reset(self, **options):
        return self.env.reset(**options)[0], {}

    def step(self, action):
        return *self.env.step(action)[:4], {}


def minigrid(name):
    return gym.make(f"minigrid:MiniGrid-{name}-v0")


def unmasked_taxi():
    return Unmasked(gym.make("Taxi-v4"))


# Each has its environment, discount, steps, and the value and CPU seconds aimed at.
TARGETS = {
    "Taxi": (partial(gym.make, "Taxi-v4"), 1, 20_000, 7.5, 10),
    "Taxi, no mask": (unmasked_taxi, 1, 20_000, 7.5, 10),
    "Blackjack": (partial(gym.make, "Blackjack-v1"), 1, 50_000, -0.06, 15),
    "DeepSea(10)": (partial(DeepSea, 10), 1, 5_000, 0.98, ""),
    "DeepSea(20)": (partial(DeepSea, 20), 1, 20_000, 0.98, ""),
    "RockSample": (RockSample, 0.95, 200_000, 14, ""),
    "Room(10, 6)": (partial(Room, 10, 6), 0.95, 30_000, 0.76, 8),
    "Room(16, 12)": (partial(Room, 16, 12), 0.95, 100_000, 0.66, 25),
    "MiniGrid DoorKey-5x5": (partial(minigrid, "DoorKey-5x5"), 1, 50_000, 0.9, ""),
    "MiniGrid MemoryS7": (partial(minigrid, "MemoryS7"), 1, 200_000, 0.85, ""),
    "POPGym RepeatPreviousEasy": (popgym.envs.RepeatPreviousEasy, 1, 50_000, 0.95, 20),
    "hallway": (partial(task, "hallway"), 0.95, 40_000, 0.49, 6),
    "hallway2": (partial(task, "hallway2"), 0.95, 200_000, 0.2, ""),
}

GYMS = {
    **{f"POPGym {kind.__name__}": kind for kind in popgym.envs.ALL_EASY},
    **{
        name: partial(gym.make, name)
        for name in ("Blackjack-v1", "FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4")
    },
    **{  # a poor policy would never end these
        name: partial(gym.make, name, max_episode_steps=200)
        for name in ("CliffWalking-v1", "CliffWalkingSlippery-v1")
    },
    **{
        f"MiniGrid {name}": partial(minigrid, name)
        for name in ("Empty-8x8", "DoorKey-5x5", "MemoryS7")
    },
}

# Each is named for its number of states.
GROWTH = {
    "Plain-500": (partial(Plain, 25, 20), 5_000),
    "Plain-5000": (partial(Plain, 100, 50), 50_000),
    "Plain-50000": (partial(Plain, 250, 200), 500_000),
    "Room-25": (partial(Room, 5, 4), 10_000),
    "Room-256": (partial(Room, 16, 40), 100_000),
    "Echo-512": (partial(Echo, 8), 20_000),
    "Echo-5832": (partial(Echo, 18), 200_000),
}


def chosen(rows):
    words = os.environ.get("TASKS", "").lower().split(",")
    return [name for name in rows if any(word in name.lower() for word in words)]


def by_row(job, names, seeds):
    """Yields each name with its [seed, figure], while later ones keep all the cores busy."""
    seeds = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", seeds)))
    jobs = (delayed(job)(name, seed) for name in names for seed in seeds)
    results = Parallel(-1, return_as="generator", batch_size=1)(jobs)
    for name in names:
        yield name, np.array(list(islice(results, len(seeds))), float)
    list(results)  # or joblib takes it to have been abandoned


def learned(make, discount, steps, seed):
    """The run, its policy's value, and the CPU seconds of learning."""
    load_kernels()
    options = {"steps": steps, "discount": discount, "seed": seed}
    run, seconds = timed(pl.learn, make(), pl.Latent(threads=1), **options)
    tested = {"steps": None if run.simulator else TEST_STEPS, "seed": TEST_SEED + seed}
    return run, pl.evaluate(run.policy, make(), discount=discount, **tested), seconds


def one_target(name, seed):
    """An estimate covers a simulated value if it is within that value's own standard error."""
    run, value, seconds = learned(*TARGETS[name][:3], seed)
    low, high = interval_of(run)
    slack = error_of(value) + 1e-9
    return value.value, low - slack <= value.value <= high + slack, seconds


def targets():
    header("problem", "steps", "target", "mean", "worst", "covered", "target CPU s", "CPU s")
    for name, figures in by_row(one_target, chosen(TARGETS), 10):
        (values, covered, seconds), (steps, target, most) = figures.T, TARGETS[name][2:]
        found = values.mean(), values.min(), f"{covered.sum():.0f}/{len(values)}"
        row(name, steps, target, *found, most, f"{np.median(seconds):.1f}")


def one_size(name):
    make, steps = GROWTH[name]
    run, value, seconds = learned(make, 0.95, steps, FIRST_SEED)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    cost = f"{seconds:.1f}", round(1e6 * seconds / steps), megabytes
    return name, steps, run.details["hidden_states"], value.value, *cost


def growth():
    header("world", "steps", "states learned", "value", "CPU s", "microseconds a step", "peak MB")
    with ProcessPoolExecutor(max_tasks_per_child=1) as pool:  # so that each has its own peak
        for cells in pool.map(one_size, chosen(GROWTH)):
            row(*cells)


def error_of(estimate):
    return estimate.margin / stats.norm.ppf(0.95)


def mean_return(env, choose, seed):
    """The mean of whole episodes' returns, and its standard error."""
    returns, total = [], 0.0
    for step, (_, _, reward, *_, over) in enumerate(transitions(env, choose, TEST_SEED + seed)):
        total += reward
        if over:
            returns.append(total)
            total = 0.0
            if step >= TEST_STEPS:
                break
    return np.mean(returns), np.std(returns, ddof=1) / np.sqrt(len(returns))


def one_gym(name, seed):
    """The mean return and its error for each of three policies, and Latent's CPU seconds."""
    make, rng = GYMS[name], np.random.default_rng(seed)
    env = NumberedActions(make())
    at_random = mean_return(env, lambda _, allowed: allowed[rng.integers(len(allowed))], seed)
    by_table = mean_return(env, QLearning(env, STEPS, seed).act, seed)
    _, value, seconds = learned(make, 1, STEPS, seed)
    return *at_random, *by_table, value.value, error_of(value), seconds


def pooled(means, errors):
    """The mean over seeds, and half its 90% interval: by their spread, or their own errors."""
    seeds = len(means)
    spread = stats.t.ppf(0.95, seeds - 1) * stats.sem(means) if seeds > 1 else 0
    return means.mean(), max(spread, stats.norm.ppf(0.95) * np.linalg.norm(errors) / seeds)


def standing(own, other):
    lead, least = own[0] - other[0], _LEAST_LEAD * max(abs(own[0]), abs(other[0]))
    if abs(lead) <= max(np.hypot(own[1], other[1]), least):
        return "level"
    return "ahead" if lead > 0 else "behind"


def rounded(number, digits):
    return f"{float(f'{round(number, 9):.{digits}g}'):,g}"


def has_continuous_actions(name):
    return isinstance(GYMS[name]().action_space, gym.spaces.Box)


def gyms():
    """Undiscounted returns after the same steps, with 90% intervals."""
    header("task", "random", "Q-learning", "Latent", "against random", "against Q", "CPU s")
    refused = list(filter(has_continuous_actions, names := chosen(GYMS)))
    for name, figures in by_row(one_gym, [name for name in names if name not in refused], 6):
        *peers, own = (pooled(*figures.T[at : at + 2]) for at in (0, 2, 4))
        returns = (f"{rounded(mean, 3)} ± {rounded(margin, 2)}" for mean, margin in (*peers, own))
        seconds = f"{np.median(figures[:, -1]):.1f}"
        row(name, *returns, *(standing(own, peer) for peer in peers), seconds)
    for name in refused:
        try:
            pl.learn(GYMS[name](), steps=1)
        except pl.PomdpError:
            row(name, "", "", "refused: continuous actions", "", "", "")


class MaskShown(gym.Wrapper):
    """Adds the mask to a flat observation, and swaps a forbidden action for an allowed one."""

    def __init__(self, env):
        super().__init__(env)
        size = env.observation_space.shape[0] + env.action_space.n
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,))

    def reset(self, **options):
        seen, self._info = self.env.reset(**options)
        return np.r_[seen, self._info["action_mask"]], self._info

    def step(self, action):
        allowed = allowed_in(self, self._info)
        action = action if action in allowed else self.np_random.choice(allowed)
        seen, *outcome, self._info = self.env.step(action)
        return np.r_[seen, self._info["action_mask"]], *outcome, self._info


def flattened(name):
    """The task as RecurrentPPO takes it. MiniGrid's mission is dropped, as it never varies."""
    env = NumberedActions(GYMS[name]())
    if name.startswith("MiniGrid"):
        env = gym.wrappers.FilterObservation(env, ["image", "direction"])
    env = gym.wrappers.FlattenObservation(env)
    return MaskShown(env) if name.startswith("Taxi") else env


def one_ppo(name, seed):
    import recurrent_ppo  # only this part needs PyTorch

    return next(recurrent_ppo.curve(partial(flattened, name), 1, seed, [STEPS], 1, testers=100))


def ppo():
    header("task", "steps", "RecurrentPPO", "CPU s")
    names = [name for name in chosen(GYMS) if not has_continuous_actions(name)]
    for name, figures in by_row(one_ppo, names, 1):
        steps, seconds, value = figures.mean(axis=0)
        row(name, int(steps), f"{value:.3g}", f"{seconds:.1f}")


if __name__ == "__main__":
    main(targets, growth, gyms, ppo)
