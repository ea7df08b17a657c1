"""Problems with many states, written from their published descriptions, for Gymnasium."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

MOVES = (0, 1), (1, 0), (0, -1), (-1, 0)


class DeepSea(gym.Env):
    """Osband et al., "Behaviour suite for reinforcement learning". The treasure, worth 1, takes
    `size` right moves in a row. Each costs a little, and which action means right varies by cell.
    """

    def __init__(self, size=10, layout=0):
        self._size, self._right = size, np.random.default_rng(layout).integers(2, size=(size, size))
        self.observation_space = spaces.MultiDiscrete([size + 1, size])
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._row = self._column = 0
        return np.array([0, 0]), {}

    def step(self, action):
        right, last = action == self._right[self._row, self._column], self._size - 1
        reward = right * ((self._column == last) - 0.01 / self._size)
        self._row, self._column = self._row + 1, min(max(self._column + 2 * right - 1, 0), last)
        return np.array([self._row, self._column]), float(reward), self._row > last, False, {}


class RockSample(gym.Env):
    """Smith and Simmons, "Heuristic search value iteration for POMDPs", on their 4 by 4 map.

    Actions: north, east, south, west, sample, then check each rock. The observation is x, y and
    the check's result. Leaving by the east pays 10, so 8.57 at discount 0.95; the optimum is 17.9.
    """

    def __init__(self, rocks=((3, 1), (2, 1), (1, 3), (1, 0))):
        self._rocks = list(rocks)
        self.observation_space = spaces.MultiDiscrete([4, 4, 3])
        self.action_space = spaces.Discrete(5 + len(rocks))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._time = (0, 2), 0
        self._good = self.np_random.random(len(self._rocks)) < 0.5
        return np.array([*self._place, 0]), {}

    def step(self, action):
        (x, y), result, reward, self._time = self._place, 0, 0.0, self._time + 1
        if action == 1 and x == 3:
            return np.array([x, y, 0]), 10.0, True, False, {}
        if action < 4:
            across, up = MOVES[action]
            self._place = max(x + across, 0), min(max(y + up, 0), 3)
        elif action > 4:
            distance = np.hypot(*np.subtract(self._rocks[action - 5], self._place))
            truthful = self.np_random.random() < (1 + np.exp(-distance)) / 2
            result = 1 + int(self._good[action - 5] == truthful)
        elif self._place in self._rocks:
            rock = self._rocks.index(self._place)
            reward, self._good[rock] = 10.0 if self._good[rock] else -10.0, False
        return np.array([*self._place, result]), reward, False, self._time >= 100, {}


class Room(gym.Env):
    """After George et al., "Clone-structured graph representations enable flexible learning and
    vicarious evaluation of cognitive maps". A walled room shows only the colour of the tile
    underfoot. Episodes start anywhere, and end with a reward of 1 in the middle.
    """

    def __init__(self, size=10, colours=6, layout=0):
        self._size, self._tiles = (
            size,
            np.random.default_rng(layout).integers(colours, size=(size, size)),
        )
        self.observation_space, self.action_space = spaces.Discrete(colours), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._time = tuple(self.np_random.integers(self._size, size=2).tolist()), 0
        return int(self._tiles[self._place]), {}

    def step(self, action):
        move = MOVES[action]
        self._place = tuple(
            min(max(at + by, 0), self._size - 1) for at, by in zip(self._place, move, strict=True)
        )
        self._time += 1
        arrived = self._place == (self._size // 2, self._size // 2)
        return int(self._tiles[self._place]), float(arrived), arrived, self._time >= 200, {}


class Plain(gym.Env):
    """A grid of `width` by `height` cells that shows which one is underfoot. Episodes start
    anywhere, and end with a reward of 1 at a well, of which there is one in each block of 5 by 5.
    """

    def __init__(self, width=25, height=20):
        self._size = width, height
        self.observation_space = spaces.Discrete(width * height)
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._time = (
            divmod(int(self.np_random.integers(self.observation_space.n)), self._size[1]),
            0,
        )
        return self._cell, {}

    def step(self, action):
        moved = zip(self._place, MOVES[action], self._size, strict=True)
        self._place = tuple(min(max(at + by, 0), size - 1) for at, by, size in moved)
        self._time += 1
        arrived = self._place[0] % 5 == self._place[1] % 5 == 2
        return self._cell, float(arrived), arrived, self._time >= 50, {}

    @property
    def _cell(self):
        return self._place[0] * self._size[1] + self._place[1]


class Echo(gym.Env):
    """Shows random symbols. Which action pays is an arbitrary function of the last three, so its
    states number the cube of its `symbols`."""

    def __init__(self, symbols=8, layout=0):
        self._paid = np.random.default_rng(layout).integers(2, size=[symbols] * 3)
        self.observation_space, self.action_space = spaces.Discrete(symbols), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._shown, self._time = self.np_random.integers(self.observation_space.n, size=101), 0
        return int(self._shown[0]), {}

    def step(self, action):
        latest = tuple(self._shown[max(self._time - 2, 0) : self._time + 1])
        is_right = len(latest) == 3 and action == self._paid[latest]
        self._time += 1
        return int(self._shown[self._time]), float(is_right), False, self._time == 100, {}


class Raft(gym.Env):
    """Shows a position in the unit square. Small noisy steps, each costing 1, have to lead round a
    wall to the far corner, which takes about 80 of them."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._time = self.np_random.uniform(0.1, 0.15, 2), 0
        return self._place.astype(np.float32), {}

    def step(self, action):
        move = 0.025 * np.array(MOVES[action]) + self.np_random.normal(0, 0.003, 2)
        x, y = moved = np.clip(self._place + move, 0, 1)
        self._place = self._place if 0.45 < x < 0.55 and y < 0.7 else moved
        self._time += 1
        arrived = bool(x > 0.85 and y < 0.15)
        return self._place.astype(np.float32), -1.0, arrived, self._time >= 300, {}
