"""Worlds of our own, each modelled on a job that users bring."""

import numpy as np
from scipy.special import expit


def mostly(choice, actions, slips):
    return (1 - slips) * np.eye(actions)[choice] + slips / actions


class Fleet:
    """Machines wear at their own rates. Two of ten sensors follow the wear, and one also follows
    the load."""

    horizon, actions = 60, ["run", "service"]
    columns = ["vibration", "temperature", "load", *(f"sensor{i}" for i in range(7))]

    def _read(self, wear, rng):
        readings = rng.normal(size=(len(wear), 10))
        readings[:, 0] = wear + 0.25 * readings[:, 0]
        readings[:, 1] = wear + readings[:, 2] + 0.15 * readings[:, 1]
        return readings.round(2)

    def start(self, n, rng):
        wear = rng.uniform(0, 0.3, n)
        return (wear, rng.lognormal(-2.8, 0.4, n)), self._read(wear, rng)

    def step(self, hidden, action, rng):
        wear, rate = hidden
        broke = (action == 0) & (rng.random(len(wear)) < expit(12 * (wear - 1.1)))
        wear = np.where(broke | (action == 1), 0, wear + rng.gamma(2, rate / 2))
        return (
            (wear, rate),
            self._read(wear, rng),
            1 - 5 * action - 25 * broke,
            np.zeros(len(wear), bool),
        )

    def operator(self, n):
        return lambda hidden, readings, *rest: mostly((readings[:, 0] > 1.3).astype(int), 2, 0.06)


class Outreach:
    """People lapse from a programme. A call brings some kinds of people back, and drives others
    away."""

    horizon, actions, columns = 24, ["wait", "text", "call"], ["minutes", "age", "distance"]

    def _read(self, engaged, facts, rng):
        return np.column_stack(
            [
                (rng.random(len(engaged)) < 0.1 + 0.7 * engaged) * rng.gamma(2, 3, len(engaged)),
                facts,
            ]
        ).round(1)

    def start(self, n, rng):
        kind, engaged = rng.integers(3, size=n), rng.random(n) < 0.7
        facts = np.column_stack([rng.normal(30 + 5 * kind, 6), rng.exponential(4, n)])
        return (kind, engaged, facts), self._read(engaged, facts, rng)

    def step(self, hidden, action, rng):
        kind, engaged, facts = hidden
        returns = np.array([[0.03, 0.08, 0.7], [0.05, 0.45, 0.45], [0.25, 0.15, 0.02]])[
            kind, action
        ]
        stays = np.array([[0.88, 0.88, 0.92], [0.88, 0.92, 0.9], [0.92, 0.85, 0.6]])[kind, action]
        engaged = rng.random(len(kind)) < np.where(engaged, stays, returns)
        readings = self._read(engaged, facts, rng)
        reward = (readings[:, 0] > 0) - np.array([0, 0.15, 0.5])[action]
        return (kind, engaged, facts), readings, reward, np.zeros(len(kind), bool)

    def operator(self, n):
        return lambda hidden, readings, *rest: mostly(2 * (readings[:, 0] == 0), 3, 0.4)


class Tutor:
    """Four skills, each known or not, and each easier once the one before is known. Only the last
    test pays."""

    horizon, actions, columns = 14, ["skill0", "skill1", "skill2", "skill3"], ["correct", "seconds"]

    def start(self, n, rng):
        return (rng.random((n, 4)) < [0.6, 0.4, 0.3, 0.2], 0), np.full((n, 2), np.nan)

    def step(self, hidden, action, rng):
        known, step = hidden[0].copy(), hidden[1] + 1
        unit = np.arange(len(action))
        ready = (action == 0) | known[unit, action - 1]
        known[unit, action] |= rng.random(len(unit)) < np.where(ready, 0.35, 0.04)
        knows = known[unit, action]
        readings = np.column_stack(
            [
                rng.random(len(unit)) < 0.2 + 0.7 * knows,
                rng.lognormal(3.4 - 0.5 * knows, 0.5).round(),
            ]
        )
        score = (rng.random(known.shape) < 0.1 + 0.85 * known).sum(1) * (step == self.horizon)
        return (known, step), readings, score, np.full(len(unit), step == self.horizon)

    def operator(self, n):
        return lambda *seen: np.full((n, 4), 0.25)


class Stock:
    """Demand is high or low for weeks at a time, and sales hide it when the shelf is empty."""

    horizon, actions, columns = (
        40,
        ["order0", "order3", "order6", "order9", "order12"],
        ["on_hand", "sold"],
    )

    def start(self, n, rng):
        return (rng.random(n) < 0.5, np.full(n, 5)), np.tile([5.0, np.nan], (n, 1))

    def step(self, hidden, action, rng):
        busy, stock = hidden
        sold = np.minimum(stock, rng.poisson(np.where(busy, 8, 2)))
        left = stock - sold
        stock = np.minimum(left + 3 * action, 25)
        busy = busy ^ (rng.random(len(busy)) < 0.06)
        reward = 2.0 * sold - 0.35 * left - 3 * action - 1.0 * (action > 0)
        return (
            (busy, stock),
            np.column_stack([stock, sold]).astype(float),
            reward,
            np.zeros(len(busy), bool),
        )

    def operator(self, n):
        return lambda hidden, readings, *rest: mostly(
            ((13 - readings[:, 0]) // 3).clip(0, 4).astype(int), 5, 0.3
        )


class Placebo:
    """No action does anything. The operator treats those who look ill, and rewards have heavy
    tails."""

    horizon, actions, columns = (
        10,
        ["none", "red", "blue", "green"],
        [f"test{i}" for i in range(20)],
    )

    def _read(self, health, rng):
        return (rng.normal(size=(len(health), 20)) + health[:, None] * (np.arange(20) < 3)).round(2)

    def start(self, n, rng):
        health = rng.normal(size=n)
        return health, self._read(health, rng)

    def step(self, health, action, rng):
        health = 0.9 * health + rng.normal(0, 0.44, len(health))
        return (
            health,
            self._read(health, rng),
            health + rng.standard_t(3, len(health)),
            np.zeros(len(health), bool),
        )

    def operator(self, n):
        return lambda hidden, readings, *rest: mostly(
            np.digitize(-readings[:, 0], [0, 0.7, 1.4]), 4, 0.3
        )


class Promotion:
    """A promotion pays 1 now, and costs 2.5 eight steps later."""

    horizon, actions, columns = 40, ["none", "promote"], ["footfall"]

    def start(self, n, rng):
        return np.zeros((n, 8)), rng.normal(size=(n, 1)).round(2)

    def step(self, recent, action, rng):
        reward = action - 2.5 * recent[:, 0] + rng.normal(0, 0.5, len(action))
        recent = np.column_stack([recent[:, 1:], action])
        return (
            recent,
            rng.normal(size=(len(action), 1)).round(2),
            reward,
            np.zeros(len(action), bool),
        )

    def operator(self, n):
        return lambda *seen: np.tile([0.7, 0.3], (n, 1))


class Course:
    """Each dose costs 0.2 now, and adds 0.4 to the last reward."""

    horizon, actions, columns = 20, ["skip", "dose"], ["pulse"]

    def start(self, n, rng):
        return (np.zeros(n), 0), rng.normal(size=(n, 1)).round(2)

    def step(self, hidden, action, rng):
        doses, step, n = hidden[0] + action, hidden[1] + 1, len(action)
        reward = -0.2 * action + (step == self.horizon) * (0.4 * doses + rng.normal(0, 2, n))
        return (
            (doses, step),
            rng.normal(size=(n, 1)).round(2),
            reward,
            np.full(n, step == self.horizon),
        )

    def operator(self, n):
        return lambda *seen: np.tile([0.4, 0.6], (n, 1))


class Favourites:
    """Units differ in level. The operator can tell, and treats the good ones more, which only
    costs."""

    horizon, actions, columns = 5, ["wait", "treat"], ["size"]

    def start(self, n, rng):
        return rng.normal(size=n), rng.normal(size=(n, 1)).round(2)

    def step(self, level, action, rng):
        n = len(action)
        return (
            level,
            rng.normal(size=(n, 1)).round(2),
            level - 0.3 * action + rng.normal(size=n),
            np.zeros(n, bool),
        )

    def operator(self, n):
        def choose(level, *seen):
            chance = expit(1.5 * level).clip(0.1, 0.9)
            return np.column_stack([1 - chance, chance])

        return choose


class Alarms:
    """Four parts age. An old one about to fail raises its own error codes, and so does chance."""

    horizon, actions = 120, ["run", "part1", "part2", "part3", "part4"]
    columns = [*(f"error{i}" for i in range(1, 6)), *(f"age{i}" for i in range(1, 5))]
    _codes = np.array([[1, 0, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]])

    def _read(self, age, rng):
        doomed = (age > 25) & (rng.random(age.shape) < 0.01)
        errors = (doomed @ self._codes > 0) | (rng.random((len(age), 5)) < 0.015)
        return (age, doomed), np.column_stack([errors, age]).astype(float)

    def start(self, n, rng):
        return self._read(rng.integers(60, size=(n, 4)), rng)

    def step(self, hidden, action, rng):
        age, doomed = hidden
        replaced = action[:, None] == np.arange(1, 5)
        cost = replaced.sum(1) + 10 * (doomed & ~replaced).sum(1)
        return (
            *self._read(np.where(replaced | doomed, 0, age + 1), rng),
            -1.0 * cost,
            np.zeros(len(age), bool),
        )

    def operator(self, n):
        return lambda hidden, readings, *rest: np.where(
            readings[:, :5].any(1, keepdims=True), 0.2, [0.944, *[0.014] * 4]
        )
