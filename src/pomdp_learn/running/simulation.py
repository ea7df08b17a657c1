"""A fixed policy's value, estimated by running it."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.experience import discounted_rewards, episodes_ended
from pomdp_learn.running.runner import CHUNK, Runner

_BATCHES = 20
_ROWS_AT_ONCE = 2000
_SPENT_WEIGHT = 1e-6

Stepper = Callable[[Runner, int, int], int]
"""Steps a runner for at most so many steps and episodes, as `Connection.run` does."""


class Reseeded(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Seeds each episode by its number, so that any two policies meet the same luck in it."""

    def __init__(self, env: gymnasium.Env[Any, Any], seed: int) -> None:
        super().__init__(env)
        self._seeds = np.random.default_rng([seed, 6])

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.env.reset(seed=int(self._seeds.integers(2**31)))


def simulated_returns(
    runner: Runner, run: Stepper, discount: float | None, steps: int, episodes: int | None = None
) -> Array:
    """The discounted return of each whole episode or, with no discount, each batch's mean reward.

    They are from about `steps` steps or, if they are given, exactly `episodes` episodes.
    """
    if discount is None:
        return _average_reward(runner, run, steps)
    returns: list[float] = []
    taken, carried, chunk = 0, 0.0, _chunk(runner)
    least_steps, least_episodes = (steps, _BATCHES) if episodes is None else (0, episodes)
    # The episode under way is finished, or long ones would be under-counted.
    while taken < least_steps or runner.in_episode or len(returns) < least_episodes:
        if episodes is not None:
            run(runner, min(chunk, steps), episodes - len(returns))
        elif taken < steps:
            run(runner, min(chunk, steps - taken), UNLIMITED)
        else:
            run(runner, min(chunk, steps), 1)
        runner.forget_rows()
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
    return np.array(returns)


def _chunk(runner: Runner) -> int:
    return _ROWS_AT_ONCE if runner.met.columns else CHUNK


def _average_reward(runner: Runner, run: Stepper, steps: int) -> Array:
    """The method of batch means, after one batch of warming up."""
    length, means = max(steps // (_BATCHES + 1), 1), []
    chunk = _chunk(runner)
    for _ in range(_BATCHES + 1):
        total = 0.0
        for done in range(0, length, chunk):
            run(runner, min(chunk, length - done), 1)
            runner.forget_rows()
            batch = runner.take()
            if episodes_ended(batch):
                raise PomdpError("the environment ended an episode, so it has no average reward")
            total += batch["reward"].sum()
        means.append(total / length)
    return np.array(means[1:])
