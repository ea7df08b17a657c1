"""A policy played out in dynamics that share its symbols."""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.experience import STEP, episode_starts
from pomdp_learn.data.symbols import class_examples, unpack
from pomdp_learn.kernels.jit import kernel, subkernel
from pomdp_learn.kernels.randomness import sample_index, stream, uniform
from pomdp_learn.models.dynamics import ALWAYS, Availability, Dynamics
from pomdp_learn.models.moves import Moves
from pomdp_learn.policies.memory import (
    Machine,
    Memory,
    act,
    begin,
    blank_memory,
    remember,
)
from pomdp_learn.policies.policy import BeliefPolicy, Policy

_BATCHES = 20
_LONGEST_EPISODE = 20_000
_unpack = subkernel(unpack)


class Rollout(NamedTuple):
    """Simulated `steps`, whose rewards only stand for their classes.

    `earned[step]` is the expected reward in `states[step]`. `weights[step]` is its part in the
    value, so that the value is `weights @ earned`, and `part[step]` its episode or stretch.
    """

    steps: Array
    states: Array
    earned: Array
    weights: Array
    part: Array

    def value(self) -> Estimate:
        totals = np.bincount(self.part, self.weights * self.earned)
        return Estimate.of_mean(totals * len(totals), "simulated")


def roll_out(
    policy: Policy,
    dynamics: Dynamics,
    continuing: bool,
    steps: int,
    seed: int,
    horizon: int | None = None,
) -> Rollout:
    """About `steps` steps of whole episodes, cut at any `horizon`, or of one stream."""
    spent = int(9 / max(1 - dynamics.discount, 9 / _LONGEST_EPISODE))
    limit = UNLIMITED if continuing else min(horizon or spent, max(spent, _LONGEST_EPISODE))
    least = steps - steps % (_BATCHES + 1) if continuing else max(steps, 2 * min(limit, steps))
    records = np.zeros(least + (0 if continuing else 2 * limit), STEP)
    states = np.zeros(len(records), np.int32)
    # A controller takes only its own actions here, and a belief rules nothing out in its own model.
    machine = policy.machine(
        recovers=isinstance(policy, BeliefPolicy) and policy.moves is not dynamics.moves
    )
    examples = class_examples(policy.reward_edges)
    player = (
        machine,
        blank_memory(machine),
        dynamics.availability or ALWAYS,
        examples,
        stream(seed, 0),
    )
    count = _play(*player, dynamics.moves, stream(seed, 2), limit, least, records, states)
    records, states = records[:count], states[:count]
    earned = dynamics.rewards[states, records["action"]]
    if continuing:  # batch means, after one batch of warming up
        part = np.arange(count) * (_BATCHES + 1) // count
        return Rollout(
            records, states, earned, (part > 0) / (part > 0).sum(), np.maximum(part - 1, 0)
        )
    time, episodes = records["time"], len(episode_starts(records))
    weights = (dynamics.discount ** np.arange(time.max() + 1.0))[time] / episodes
    return Rollout(records, states, earned, weights, np.cumsum(time == 0) - 1)


@kernel
def _play(
    machine: Machine,
    memory: Memory,
    availability: Availability,
    class_rewards: Array,
    policy_rng: Array,
    moves: Moves,
    rng: Array,
    limit: int,
    least: int,
    steps: Array,
    states: Array,
) -> int:
    """Fill at least `least` steps and two episodes, as far as there is room; return the count."""
    origin, count, episodes = rng[0], 0, 0
    while count < len(steps) and (count < least or episodes < 2):
        # Each episode has its own stream, so that runs in similar dynamics stay in step.
        rng[0] = origin + np.uint64(episodes) * np.uint64(0xD1342543DE82EF95)
        episodes += 1
        move = sample_index(moves.weight, moves.offsets[-2], moves.offsets[-1], rng)
        observation = np.int64(moves.symbol[move])
        begin(machine, memory, observation, policy_rng)
        for time in range(min(limit, len(steps) - count)):
            step, state = steps[count], moves.target[move]
            draws = availability.drawn.shape[1]
            mask = availability.drawn[state, int(uniform(rng) * draws)] if draws else 0
            action = act(machine, memory, availability.masks[mask], policy_rng)
            step["time"], step["observation"], step["action"] = time, observation, action
            step["mask"] = mask
            states[count] = state
            count += 1
            row, left = state * machine.actions + action, uniform(rng)
            for move in range(moves.offsets[row], moves.offsets[row + 1]):
                left -= moves.weight[move]
                if left < 1e-9:
                    break
            if left >= 1e-9:  # a row's missing probability is that of the episode's end
                step["terminated"], step["next_observation"] = True, UNKNOWN
                break
            observation, reward_class = _unpack(np.int64(moves.symbol[move]), len(class_rewards))
            step["next_observation"], step["reward"] = observation, class_rewards[reward_class]
            remember(machine, memory, action, observation, step["reward"], policy_rng)
    return count
