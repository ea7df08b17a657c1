"""A fixed policy's value, estimated by running it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pomdp_learn.core.alphabet import Alphabet
from pomdp_learn.core.dynamics import Dynamics
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.experience import discounted_rewards, episodes_ended
from pomdp_learn.core.model import Outcomes
from pomdp_learn.core.policy import Policy
from pomdp_learn.core.randomness import stream
from pomdp_learn.core.rewards import NO_EDGES
from pomdp_learn.running.runner import CHUNK, Behaviour, Runner
from pomdp_learn.running.stepping import World

_BATCHES = 20
_NO_LIMIT = 2**62
_SPENT_WEIGHT = 1e-6

Run = Callable[[Runner, int, int], int]
"""Steps a runner for at most so many steps and episodes, as `Connection.run` does."""


def simulated_value(
    behaviour: Behaviour, run: Run, discount: float | None, steps: int, seed: int
) -> Estimate:
    """The mean discounted return of whole episodes or, with no discount, the average reward."""
    runner = Runner.of(behaviour, seed)
    if discount is None:
        return _average_reward(runner, run, steps)
    returns: list[float] = []
    taken, carried = 0, 0.0
    # The episode under way is finished, or long ones would be under-counted.
    while taken < steps or runner.in_episode or len(returns) < _BATCHES:
        overtime = taken >= steps
        run(runner, min(CHUNK, steps if overtime else steps - taken), 1 if overtime else _NO_LIMIT)
        batch = runner.take()
        taken += len(batch)
        totals = carried + np.cumsum(discounted_rewards(batch, discount))
        finished = np.r_[0, totals[batch["terminated"] | batch["truncated"]]]
        returns.extend(np.diff(finished))
        carried = totals[-1] - finished[-1]
        if runner.in_episode and discount ** float(batch["time"][-1]) < _SPENT_WEIGHT:
            returns.append(carried)
            carried = 0.0
            runner.abandon_episode()
        elif runner.in_episode and batch["time"][-1] > max(10 * steps, CHUNK):
            raise PomdpError(
                "at discount 1 episodes must end, and this one does not: set max_steps"
            )
    return Estimate.of_mean(np.array(returns), "simulated")


def value_in(
    acting: Policy | Behaviour,
    dynamics: Dynamics,
    continuing: bool,
    steps: int,
    seed: int,
    horizon: int | None = None,
) -> Estimate:
    """A policy's or a behaviour's simulated value in dynamics that share its symbols."""
    behaviour = acting if isinstance(acting, Behaviour) else Behaviour(acting)
    policy = behaviour.policy
    limit = _NO_LIMIT if continuing else horizon or int(9 / (1 - dynamics.discount))
    world = World(
        _outcomes(dynamics), len(policy.actions), limit, np.zeros(2, np.int64), stream(seed, 2)
    )
    # Each symbol, reward class included, is shown to the policy as an observation.
    symbols = Alphabet.of(range(len(policy.observations) * policy.reward_classes))
    policy = replace(policy, observations=symbols, reward_edges=NO_EDGES)
    discount = None if continuing else dynamics.discount
    return simulated_value(
        replace(behaviour, policy=policy),
        lambda runner, *most: runner.run(world, *most),
        discount,
        steps,
        seed,
    )


def _average_reward(runner: Runner, run: Run, steps: int) -> Estimate:
    """The method of batch means, after one batch of warming up."""
    length, means = max(steps // (_BATCHES + 1), 1), []
    for _ in range(_BATCHES + 1):
        total = 0.0
        for done in range(0, length, CHUNK):
            run(runner, min(CHUNK, length - done), 1)
            batch = runner.take()
            if episodes_ended(batch):
                raise PomdpError("the environment ended an episode, so it has no average reward")
            total += batch["reward"].sum()
        means.append(total / length)
    return Estimate.of_mean(np.array(means[1:]), "simulated")


def _outcomes(dynamics: Dynamics) -> Outcomes:
    """Each step pays its expected reward, and a row's missing probability ends the episode."""
    moves, rows = dynamics.moves, dynamics.moves.start_row
    missing = 1 - np.bincount(moves.row, moves.weight, rows + 1)
    ending = np.flatnonzero(missing > 1e-9)
    at = moves.offsets[ending + 1]
    row = np.insert(moves.row, at, ending)
    return Outcomes(
        np.searchsorted(row, np.arange(rows + 2)).astype(np.int64),
        np.insert(moves.target, at, 0),
        np.insert(moves.symbol, at, 0),
        np.insert(moves.weight, at, missing[ending]),
        np.r_[dynamics.rewards.ravel(), 0][row],
        np.insert(np.zeros(len(moves.weight), bool), at, True),
    )
