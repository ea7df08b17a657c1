"""A wide suite of problems, from several generators, each with a good policy to log."""

import dataclasses
import functools
import itertools

import numpy as np
from scipy.stats import binom

import pomdp_learn as pl
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.models.moves import OTHER, build_moves
from pomdp_learn.offpolicy.importance import measured
from pomdp_learn.policies.task import Task
from pomdp_learn.problems.rules import evenly, from_rules
from pomdp_learn.running.environment import interface_of


def rock_sample(rocks=((3, 1), (2, 1), (1, 3), (1, 0))):
    """Smith and Simmons, "Heuristic search value iteration for POMDPs", on their 4 by 4 map."""
    places = list(itertools.product(range(4), repeat=2))
    qualities = list(itertools.product((False, True), repeat=len(rocks)))
    strides = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}

    def move(state, action):
        (x, y), good = state
        if action == "sample":
            good = tuple(
                is_good and rock != (x, y) for is_good, rock in zip(good, rocks, strict=True)
            )
        across, up = strides.get(action, (0, 0))
        return {((min(max(x + across, 0), 3), min(max(y + up, 0), 3)), good): 1}

    def see(action, state):
        place, good = state
        if not action.startswith("check"):
            return {f"{place}": 1}
        rock = int(action[-1])
        truthful = (1 + np.exp(-np.hypot(*np.subtract(rocks[rock], place)))) / 2
        return {f"{place} {good[rock]}": truthful, f"{place} {not good[rock]}": 1 - truthful}

    def leaves(state, action, *_):
        return action == "east" and state[0][0] == 3

    def pay(state, action, *_):
        if action == "sample" and state[0] in rocks:
            return 10 if state[1][rocks.index(state[0])] else -10
        return 10 * leaves(state, action)

    model = from_rules(
        states=list(itertools.product(places, qualities)),
        actions=[*strides, "sample", *(f"check{rock}" for rock in range(len(rocks)))],
        observations=[f"{place}{result}" for place in places for result in ("", " True", " False")],
        start=evenly([((0, 2), good) for good in qualities]),
        move=move,
        see=see,
        pay=pay,
        ends=leaves,
    )
    return pl.make(model, max_steps=100)


def relabelled(name, seed=None):
    """A built-in whose actions mean other things in different states.

    With no seed, east and west are swapped in every other cell of a T-maze.
    """
    model = pl.make(name).model
    state, action, step = model.steps()
    states, actions = len(model.states), len(model.actions)
    meaning = np.tile(np.arange(actions), (states, 1))
    if seed is None:
        swapped = [model.actions.find("east"), model.actions.find("west")]
        cells = [int("".join(filter(str.isdigit, label)) or 0) for label in model.states.names]
        meaning[np.ix_(np.flatnonzero(np.array(cells) % 2), swapped)] = swapped[::-1]
    else:
        meaning = np.random.default_rng(seed).permuted(meaning, axis=1)
    row = state * actions + meaning[state, action]
    order = np.r_[np.argsort(row, kind="stable"), len(row) : len(model.outcomes.reward)]
    offsets = np.r_[np.searchsorted(np.sort(row), np.arange(states * actions + 1)), len(order)]
    outcomes = type(step)(offsets, *(part[order] for part in model.outcomes[1:]))
    return pl.make(dataclasses.replace(model, outcomes=outcomes))


def shop(seed):
    """Stock a shelf for a demand that is high or low by spells, and shows only in the sales."""
    rng = np.random.default_rng(seed)
    rates, change = (rng.uniform(0.1, 0.3), rng.uniform(0.7, 0.9)), rng.uniform(0.02, 0.06)
    states = list(itertools.product(range(2), range(4)))

    def move(state, action):
        return {
            (spell, sold): (1 - change if spell == state[0] else change)
            * (binom.pmf if sold < int(action) else lambda k, *a: binom.sf(k - 1, *a))(
                sold, 3, rates[spell]
            )
            for spell, sold in states
            if sold <= int(action)
        }

    model = from_rules(
        states=states,
        actions=list("0123"),
        observations=[f"sold{count}" for count in range(4)],
        start={(0, 0): 1},
        move=move,
        see=lambda _, state: {f"sold{state[1]}": 1},
        pay=lambda _, action, after, __: 100 + 5.3 * after[1] - 2.1 * int(action),
    )
    return pl.make(model, continuing=True)


def adverts(seed, kinds=6, offers=5, effect=1.0):
    """One decision for each visitor, who seldom clicks. With no `effect`, offers are all alike."""
    rng = np.random.default_rng(seed)
    rates = rng.uniform(0.02, 0.08, (kinds, 1)) * np.exp(
        effect * rng.normal(size=(kinds, offers)) / 2
    )
    model = from_rules(
        states=[*range(kinds), "click", "pass"],
        actions=[f"offer{offer}" for offer in range(offers)],
        observations=[*map(str, range(kinds)), "click", "pass"],
        start=evenly(range(kinds)),
        move=lambda kind, offer: (
            {"pass": 1}
            if isinstance(kind, str)
            else {"click": (rate := rates[kind, int(offer[-1])]), "pass": 1 - rate}
        ),
        see=lambda _, state: {str(state): 1},
        see_first=lambda state: {str(state): 1},
        pay=lambda _, __, after, ___: after == "click",
        ends=lambda *_: True,
    )
    return pl.make(model)


def tiers(count=9):
    """The reward is mostly the visitor's tier, and a little for picking their side."""
    visitors = list(itertools.product(range(count), "ab"))
    model = from_rules(
        states=visitors,
        actions=list("ab"),
        observations=list(map(str, visitors)),
        start=evenly(visitors),
        move=lambda visitor, _: {visitor: 1},
        see=lambda _, visitor: {str(visitor): 1},
        see_first=lambda visitor: {str(visitor): 1},
        pay=lambda visitor, side, *_: 10 * visitor[0] + (side == visitor[1]),
        ends=lambda *_: True,
    )
    return pl.make(model)


def drifting_arms():
    """Two arms that pay 3 times in 4 and 1 in 4, and now and then change places."""
    model = from_rules(
        states=list(itertools.product("ab", (0, 1))),
        actions=list("ab"),
        observations=["nothing"],
        start=evenly([("a", 0), ("b", 0)]),
        move=lambda state, arm: {
            (best, paid): (0.98 if best == state[0] else 0.02)
            * (0.75 if paid == (arm == state[0]) else 0.25)
            for best in "ab"
            for paid in (0, 1)
        },
        see=lambda *_: {"nothing": 1},
        pay=lambda _, __, after, ___: after[1],
    )
    return pl.make(model, continuing=True)


def echo(lag=3):
    """Say which of two signs was shown `lag` steps ago."""
    model = from_rules(
        states=list(itertools.product("ab", repeat=lag + 1)),
        actions=list("ab"),
        observations=list("ab"),
        start={("a",) * (lag + 1): 1},
        move=lambda signs, _: evenly([(*signs[1:], sign) for sign in "ab"]),
        see=lambda _, signs: {signs[-1]: 1},
        pay=lambda signs, said, *_: said == signs[0],
    )
    return pl.make(model, continuing=True)


def battleship():
    from popgym.envs.battleship import BattleshipEasy

    return BattleshipEasy()


def sweep(env):
    """Fire at every cell in turn."""
    actions, observations = interface_of(env, prefer_labels=True)
    node = np.arange(len(actions))
    rows = node * len(node) + node, OTHER, (node + 1) % len(node), 1.0
    return pl.Controller(
        actions=actions,
        observations=observations,
        moves=build_moves(len(node) ** 2, rows, (len(node) ** 2, OTHER, 0, 1.0)),
        reward_edges=NO_EDGES,
        choices=np.eye(len(node)),
    )


PROBLEMS = {
    "tiger": lambda: pl.make("tiger"),
    "shuttle": lambda: pl.make("shuttle"),
    "grid4x3": lambda: pl.make("grid4x3"),
    "maintenance": lambda: pl.make("maintenance"),
    "maintenance, 12 steps": lambda: pl.make("maintenance", max_steps=12),
    "cheese stream": lambda: pl.make("cheese", continuing=True),
    "t-maze-5": lambda: pl.make("t-maze-5"),
    "t-maze-10, swapped": lambda: relabelled("t-maze-10"),
    "cheese, relabelled": lambda: relabelled("cheese", 0),
    "random-10-1": lambda: pl.make("random-10-1"),
    "random-16-2 stream": lambda: pl.make("random-16-2", continuing=True),
    "shop": lambda: shop(0),
    "adverts": lambda: adverts(0),
    "adverts, all alike": lambda: adverts(1, effect=0),
    "drifting arms": drifting_arms,
    "echo": echo,
    "RockSample": rock_sample,
    "Battleship": battleship,
    "tiers": tiers,
}
LONG_MEMORY = {name: functools.partial(pl.make, name) for name in ("t-maze-20", "heaven-hell")}


class Case:
    """A problem with a `good` policy, worth `best`. The random policy is worth `chance`."""

    def __init__(self, name):
        self.env = (PROBLEMS | LONG_MEMORY)[name]()
        known = hasattr(self.env, "model")
        self.continuing = known and self.env.continuing
        self.aim = {"continuing": self.continuing, "discount": 0.95 if known else 1}
        self.steps = 100_000 if known else 6000
        if known:
            options = {"discount": 0.99} if self.continuing else {}
            plan = pl.solve(
                self.env, observe_rewards=True, time=None, rounds=12, threads=1, **options
            ).policy
            self.good = plan
        else:
            self.good = sweep(self.env)
        self.best, self.chance = self.value(self.good), self.logger_value(1)

    def value(self, policy):
        return pl.evaluate(policy, self.env, steps=self.steps, **self.aim)

    @functools.cache  # noqa: B019
    def logger_value(self, explore):
        """That of the good policy, when it acts at random with chance `explore`."""
        if explore in (0, 1):
            return (
                self.value(pl.Controller.uniform(*interface_of(self.env, prefer_labels=True)))
                if explore
                else self.best
            )
        steps = pl.simulate(self.env, self.good, steps=5 * self.steps, explore=explore).steps
        task = Task(*interface_of(self.env, prefer_labels=True), **self.aim)
        return measured(steps, task, "simulated")

    def clearly_below(self, value, other):
        """By more than their noise, and a twentieth of the way from random to the good policy."""
        slack = np.hypot(value.margin, other.margin) + abs(self.best.value - self.chance.value) / 20
        return value.value < other.value - slack - 1e-9


@functools.cache
def case_of(name):
    return Case(name)
