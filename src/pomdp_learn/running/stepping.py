"""The kernels that take one step, and the compiled loop that strings them together.

The step-by-step path calls the same `open_episode`, `choose` and `record`, so both paths give
the same run for the same seed.
"""

from typing import NamedTuple

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.kernels.jit import Index, kernel, step_kernel, subkernel
from pomdp_learn.kernels.randomness import sample_index, uniform
from pomdp_learn.models.model import Outcomes
from pomdp_learn.policies.memory import (
    Machine,
    Memory,
    act,
    advance,
    begin,
    count_allowed,
    remember,
    weigh_actions,
)

OBSERVATION, TIME, FILLED, QUERIES_LEFT = range(4)
STATE, ELAPSED = range(2)
BETWEEN_EPISODES = -1


class World(NamedTuple):
    """A simulator: `position` holds its STATE and the steps ELAPSED in this episode."""

    outcomes: Outcomes
    actions: int
    max_steps: int
    position: Array
    rng: Array


class Driver(NamedTuple):
    """A behaviour at work. `cursor` holds the OBSERVATION, TIME, steps FILLED and QUERIES_LEFT."""

    machine: Machine
    memory: Memory
    switch: Array
    asks: bool
    temperature: float
    impatience: float
    exploratory: bool
    cursor: Array
    rng: Array


class Adviser(NamedTuple):
    """An oracle that is a policy. It follows every step, and answers when asked."""

    present: bool
    machine: Machine
    memory: Memory
    rng: Array


@subkernel
def _sample_outcome(world: World, row: int) -> int:
    outcomes = world.outcomes
    outcome = sample_index(
        outcomes.probability, outcomes.offsets[row], outcomes.offsets[row + 1], world.rng
    )
    world.position[STATE] = outcomes.next_state[outcome]
    return outcome


@kernel
def reset_world(world: World) -> Index:
    world.position[ELAPSED] = 0
    return np.int64(
        world.outcomes.observation[_sample_outcome(world, len(world.outcomes.offsets) - 2)]
    )


@step_kernel
def step_world(world: World, action: int) -> tuple[Index, float, bool, bool]:
    outcome = _sample_outcome(world, world.position[STATE] * world.actions + action)
    world.position[ELAPSED] += 1
    terminated = world.outcomes.ends[outcome]
    truncated = world.position[ELAPSED] >= world.max_steps and not terminated
    observation = np.int64(world.outcomes.observation[outcome])
    return observation, world.outcomes.reward[outcome], terminated, truncated


@step_kernel
def open_episode(driver: Driver, observation: int, symbol: int) -> None:
    """The steps keep the `observation`, and the policy is shown its `symbol`."""
    driver.cursor[OBSERVATION], driver.cursor[TIME] = observation, 0
    begin(driver.machine, driver.memory, symbol, driver.rng)


@subkernel
def _nth_allowed(allowed: Array, place: int) -> int:
    action = 0
    while action <= place and len(allowed):
        place += not allowed[action]
        action += 1
    return place


@step_kernel
def choose(driver: Driver, steps: Array, mask: Index, allowed: Array) -> tuple[int, bool]:
    """Begin the next record. Returns the action, and whether the oracle's is wanted instead.

    `allowed` [action] is the mask whose index is `mask`.

    With e = sum_n weight(n) switch(n) the chance of exploring at random, the record's
    probability is (1 - e) P(action | memory) + e / allowed actions.
    """
    memory, actions = driver.memory, driver.machine.actions
    temperature = driver.temperature
    if driver.impatience > 1:
        temperature *= min(driver.impatience ** float(driver.cursor[TIME]), 1e9)
    best = weigh_actions(driver.machine, memory, temperature, allowed)
    exploring = 0.0
    if len(driver.switch):
        for i in range(memory.size[0]):
            exploring += memory.weights[i] * driver.switch[memory.nodes[i]]
    explores = exploring > 0 and uniform(driver.rng) < exploring
    if driver.asks:
        exploring = 0.0
    choices = count_allowed(allowed, actions)
    if explores and not driver.asks:
        action = _nth_allowed(allowed, int(uniform(driver.rng) * choices))
    else:
        action = sample_index(memory.chances, np.int64(0), actions, driver.rng)
    step = steps[driver.cursor[FILLED]]
    step["observation"], step["time"] = driver.cursor[OBSERVATION], driver.cursor[TIME]
    step["action"], step["node"], step["asked"] = action, memory.nodes[0], False
    step["mask"] = mask
    step["probability"] = (1 - exploring) * memory.chances[action] + exploring / choices
    strayed = (explores and not driver.asks) or (best >= 0 and action != best)
    step["explored"] = strayed or driver.exploratory
    return action, explores and driver.asks and driver.cursor[QUERIES_LEFT] > 0


@kernel
def take_answer(driver: Driver, steps: Array, action: int) -> None:
    """Replace the chosen action by the oracle's, which is certain once it has been asked."""
    step = steps[driver.cursor[FILLED]]
    step["action"], step["probability"], step["explored"], step["asked"] = action, 1.0, True, True
    driver.cursor[QUERIES_LEFT] -= 1


@step_kernel
def record(
    driver: Driver,
    steps: Array,
    observation: int,
    symbol: int,
    reward: float,
    terminated: bool,
    truncated: bool,
) -> None:
    """Finish the record that `choose` began."""
    cursor = driver.cursor
    step = steps[cursor[FILLED]]
    step["next_observation"], step["reward"] = observation, reward
    step["terminated"], step["truncated"] = terminated, truncated
    cursor[FILLED] += 1
    cursor[OBSERVATION] = observation
    if terminated or truncated:
        cursor[TIME] = BETWEEN_EPISODES
    else:
        cursor[TIME] += 1
        advance(driver.machine, driver.memory, np.int64(step["action"]), symbol, reward, driver.rng)


@kernel
def run_world(
    driver: Driver,
    adviser: Adviser,
    world: World,
    steps: Array,
    allowed: Array,
    most_steps: int,
    most_episodes: int,
) -> int:
    """Step until either count is reached, and return the number of episodes that ended."""
    episodes, allowed = 0, allowed[:0]  # a simulator masks nothing, which the compiler can now see
    for _ in range(most_steps):
        if driver.cursor[TIME] == BETWEEN_EPISODES:
            first = reset_world(world)
            open_episode(driver, first, first)
            if adviser.present:
                begin(adviser.machine, adviser.memory, first, adviser.rng)
        action, wants_answer = choose(driver, steps, np.int64(0), allowed)
        if wants_answer and adviser.present:
            action = act(adviser.machine, adviser.memory, allowed, adviser.rng)
            take_answer(driver, steps, action)
        observation, reward, terminated, truncated = step_world(world, action)
        record(driver, steps, observation, observation, reward, terminated, truncated)
        if adviser.present:
            remember(adviser.machine, adviser.memory, action, observation, reward, adviser.rng)
        episodes += terminated or truncated
        if episodes == most_episodes:
            break
    return episodes
