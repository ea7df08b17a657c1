"""Problems whose observations are rows of sensor readings, each with a policy that knows the truth.

`Env(bearing())` is a Gymnasium environment with a Box observation. A missing reading is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from common import public_file
from scipy import stats

DISCOUNT = 0.95


@dataclass
class World:
    """`draw(action, state, rng)` gives the informative readings, and `density(action, readings)`
    their likelihood in each state. At an episode's start the action is -1.

    `clutter` more columns say nothing about the state: a third of them switch between two clear
    levels, a third drift, and a third are white noise.
    """

    transitions: np.ndarray  # action, state, next state
    rewards: np.ndarray  # action, state, next state
    ends: np.ndarray  # like rewards
    start: np.ndarray
    draw: Callable
    density: Callable
    clutter: int = 0
    reward_noise: float = 0.0

    @property
    def continuing(self):
        return not self.ends.any()


class Env(gym.Env):
    """Columns come shuffled and in very different units. `info["readings"]` is for `Reference`.

    Without `units`, each has about mean 0 and variance 1, as a neural network needs.
    """

    def __init__(self, world, units=True):
        self._world, self._cumulative = world, world.transitions.cumsum(-1)
        layout = np.random.default_rng(0)
        width = len(world.draw(-1, 0, layout)) + world.clutter
        self._order = layout.permutation(width)
        self._unit = 10.0 ** layout.integers(-2, 4, width)
        self._zero = self._unit * layout.integers(0, 30, width)
        if not units:
            self._unit, self._zero = 1.0, 0.0
        self._kind = np.arange(world.clutter) % 3
        self.action_space = gym.spaces.Discrete(len(world.transitions))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng, world = self.np_random, self._world
        self._state, self._time = rng.choice(len(world.start), p=world.start), 0
        self._level = rng.choice([-2.0, 2.0], world.clutter)
        self._drift = rng.normal(size=world.clutter)
        return self._observe(-1)

    def step(self, action):
        rng, world, action, before = self.np_random, self._world, int(action), self._state
        row = self._cumulative[action, before]
        self._state = after = int(row.searchsorted(rng.random() * row[-1], "right"))
        self._time += 1
        reward = float(world.rewards[action, before, after] + world.reward_noise * rng.normal())
        ended = bool(world.ends[action, before, after])
        cut = not world.continuing and not ended and self._time >= 251
        observation, info = self._observe(action)
        return observation, reward, ended, cut, info

    def _observe(self, action):
        rng, count = self.np_random, self._world.clutter
        readings, noise = self._world.draw(action, self._state, rng), rng.normal(size=count)
        self._level *= np.where(rng.random(count) < 0.05, -1, 1)
        self._drift = 0.95 * self._drift + 0.31 * noise
        clutter = np.choose(self._kind, [self._level + 0.3 * noise, self._drift, noise])
        row = np.r_[readings, clutter][self._order] * self._unit + self._zero
        return row, {"readings": readings}


def doors(draw, density, clutter=0):
    """Tiger, with a penalty of 50: listen (0), or open a door. Only listening is informative."""
    transitions = np.array([np.eye(2)] * 3)
    rewards = np.array([[-1, -1], [-50, 10], [10, -50.0]])[:, :, None] * np.ones(2)
    return World(
        transitions,
        rewards,
        rewards != -1,
        np.full(2, 0.5),
        lambda action, state, rng: draw(state if action == 0 else rng.integers(2), rng),
        lambda action, readings: density(readings) if action == 0 else np.ones(2),
        clutter,
    )


def noisy_doors(clutter=0):
    """Listening gives one number, normal about -0.8 or 0.8."""
    means = np.array([-0.8, 0.8])
    return doors(
        lambda state, rng: means[state] + rng.normal(size=1),
        lambda readings: np.exp(-0.5 * (readings[0] - means) ** 2),
        clutter,
    )


def cluttered_doors():
    """The same number among 15 that mean nothing, most of them with clearer structure than it."""
    return noisy_doors(15)


def bearing():
    """Run (0), inspect (1) or replace (2) a bearing with four levels of wear, for ever.

    Six sensors rise with wear, and share a strong load term. Tails are heavy, a tenth of the
    readings are missing, and rewards are noisy. Inspecting shrinks the noise.
    """
    wear = np.array([[0.95, 0.05, 0, 0], [0, 0.88, 0.12, 0], [0, 0, 0.75, 0.25], [0, 0, 0, 1]])
    transitions = np.array([wear, np.eye(4), [np.eye(4)[0]] * 4])
    rewards = np.array([[2, 2, 1, -12], [-0.5] * 4, [-8.0] * 4])[:, :, None] * np.ones(4)
    means = np.outer([0, 1, 2.2, 3], [1.0, 0.6, 0.1, 0, 0.8, -0.3])
    load = np.array([1.5, 1.5, 1.5, 1.5, 0.5, 0.5])
    shapes = [(np.outer(load, load) + np.eye(6)) * size for size in (1, 0.25, 1)]
    roots = [np.linalg.cholesky(shape) for shape in shapes]

    def draw(action, state, rng):
        row = means[state] + roots[action] @ rng.normal(size=6) * np.sqrt(5 / rng.chisquare(5))
        return np.where(rng.random(6) < 0.1, np.nan, row)

    def density(action, readings):
        seen = ~np.isnan(readings)
        gaps = (readings - means)[:, seen]
        distance = (gaps @ np.linalg.inv(shapes[action][seen][:, seen]) * gaps).sum(axis=1)
        return (1 + distance / 5) ** (-(5 + seen.sum()) / 2)

    ends = np.zeros(rewards.shape, bool)
    return World(transitions, rewards, ends, np.eye(4)[0], draw, density, 3, 2.0)


def ward():
    """Wait (0), or give drug 1 or 2. The only rewards are +1 on recovery and -1 on death.

    A patient has one of two infections, and three levels of severity. The right drug helps, the
    wrong one harms, and waiting is slow. Two vitals show severity, and two hint at the infection.
    """
    kind, level = np.divmod(np.arange(6), 3)
    transitions, rewards = np.zeros((3, 8, 8)), np.zeros((3, 8, 8))
    transitions[:, 6:, 6:] = np.eye(2)
    for action in range(3):
        for state in range(6):
            right = action == 1 + kind[state]
            better, worse = (0.04, 0.08) if action == 0 else (0.4, 0.04) if right else (0.02, 0.45)
            transitions[action, state, state - 1 if level[state] else 6] = better
            transitions[action, state, state + 1 if level[state] < 2 else 7] = worse
            transitions[action, state, state] = 1 - better - worse
    rewards[:, :6, 6], rewards[:, :6, 7] = 1, -1
    means = np.zeros((8, 4))
    means[:6] = np.c_[level * 1.2, level * -0.8, kind * 0.9, kind * -0.6]
    return World(
        transitions,
        rewards,
        rewards != 0,
        np.array([0.1, 0.3, 0.1, 0.1, 0.3, 0.1, 0, 0]),
        lambda action, state, rng: means[state] + rng.normal(size=4),
        lambda action, readings: stats.norm.pdf(readings, means).prod(axis=1),
        6,
    )


class Reference:
    """Filters with the true model, and plans by point-based backups on sampled readings.

    It is not told its rewards. Its value is a little under the optimum.
    """

    def __init__(self, world, samples=40, points=200, sweeps=150):
        rng, self._world = np.random.default_rng(0), world
        actions, states = world.transitions.shape[:2]
        self._onward = world.transitions * ~world.ends
        seen = np.array(
            [
                [
                    world.density(a, world.draw(a, s, rng))
                    for s in range(states)
                    for _ in range(samples)
                ]
                for a in range(actions)
            ]
        )
        seen /= seen.sum(axis=2, keepdims=True)
        seen /= seen.sum(axis=1, keepdims=True)
        env, beliefs, over = Env(world), [], True
        for step in range(20 * points):
            if over or step % 40 == 0:
                self._filter(-1, env.reset(seed=step)[1])
            beliefs.append(self._belief)
            action = rng.integers(actions) * (rng.random() < 0.25)
            _, _, over, _, info = env.step(action)
            self._filter(action, info)
        beliefs = np.r_[np.eye(states), rng.permutation(beliefs)[:points]]
        rewards = (world.transitions * world.rewards).sum(axis=2)
        discount, vectors = 0.98 if world.continuing else DISCOUNT, np.zeros((1, states))
        for _ in range(sweeps):
            worth = []
            for action in range(actions):
                arriving = (beliefs @ self._onward[action])[:, None] * seen[action]
                ahead = (vectors[(arriving @ vectors.T).argmax(axis=2)] * seen[action]).sum(axis=1)
                worth.append(rewards[action] + discount * ahead @ self._onward[action].T)
            best = (np.array(worth) * beliefs).sum(axis=2).argmax(axis=0)
            vectors = np.array(worth)[best, np.arange(len(beliefs))]
            vectors, first = np.unique(vectors, axis=0, return_index=True)
        self._vectors, self._actions = vectors, best[first]

    def _filter(self, action, info):
        prior = self._world.start if action < 0 else self._belief @ self._onward[action]
        belief = prior * self._world.density(action, info["readings"]) + 1e-300
        self._belief = belief / belief.sum()

    def __call__(self, observation, reward, info):
        """The next action. `reward` is None at an episode's start."""
        self._filter(-1 if reward is None else self._action, info)
        self._action = int(self._actions[(self._vectors @ self._belief).argmax()])
        return self._action


def value(act, world, steps=40_000, seed=99):
    """The mean discounted return, or a continuing world's average reward, of `act` (as above)."""
    env, totals, taken = Env(world), [], 0
    env.reset(seed=seed)
    while taken < steps:
        (observation, info), reward, total, weight, over = env.reset(), None, 0.0, 1.0, False
        while not over:
            observation, reward, ended, cut, info = env.step(act(observation, reward, info))
            total, taken = total + weight * reward, taken + 1
            weight *= 1 if world.continuing else DISCOUNT
            over = ended or cut or (world.continuing and taken == steps)
        totals.append(total)
    return totals[0] / steps if world.continuing else float(np.mean(totals))


class Turbofan(gym.Env):
    """NASA's run-to-failure records of these `engines`, replayed as a stream of decisions.

    Every fifth cycle, run on (0) or replace the engine (1). Running pays 1, or costs 50 if the
    engine fails. Replacing costs 10. Either way out brings another recorded engine. The observation
    is three settings and 21 sensors, seven of these columns constant. The cycle is not shown.
    """

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (24,), np.float64)

    def __init__(self, engines):
        records = np.loadtxt(public_file("logs/turbofan.csv"), delimiter=",", skiprows=1)
        self._lives = [records[records[:, 0] == engine, 2:] for engine in engines]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._life = self._lives[self.np_random.integers(len(self._lives))]
        self._cycle = self.np_random.integers(5)
        return self._life[self._cycle], {}

    def step(self, action):
        self._cycle += 5
        if action == 0 and self._cycle < len(self._life):
            return self._life[self._cycle], 1.0, False, False, {}
        return self.reset()[0], -10.0 if action else -50.0, False, False, {}


class Umbrella(gym.Env):
    """After Osband et al., "Behaviour suite for reinforcement learning". Only the first action
    counts, and it pays 1 or -1 at the end. The steps between pay 1 or -1 at random, and
    `distractors` bits of the observation are noise.
    """

    def __init__(self, length=5, distractors=20):
        self._length, self._distractors = length, distractors
        self.observation_space = gym.spaces.Dict(
            need=gym.spaces.Discrete(2),
            have=gym.spaces.Discrete(2),
            time=gym.spaces.Discrete(length + 1),
            noise=gym.spaces.MultiBinary(distractors),
        )
        self.action_space = gym.spaces.Discrete(2)

    def _observe(self):
        noise = self.np_random.integers(2, size=self._distractors, dtype=np.int8)
        return {"need": self._need, "have": self._have, "time": self._time, "noise": noise}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self._need, self._have), self._time = self.np_random.integers(2, size=2).tolist(), 0
        return self._observe(), {}

    def step(self, action):
        self._have, self._time = int(action) if self._time == 0 else self._have, self._time + 1
        over = self._time == self._length
        good = self._have == self._need if over else self.np_random.random() < 0.5
        return self._observe(), 2.0 * good - 1, over, False, {}
