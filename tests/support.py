"""Small models, policies and environments that many tests share."""

from pathlib import Path

import gymnasium
import numpy as np

import pomdp_learn as pl
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.models.moves import OTHER, build_moves

ROOT = Path(__file__).parents[1]


def dense_tables(seed, states=3, actions=2, observations=2):
    rng = np.random.default_rng(seed)
    return {
        "transitions": rng.dirichlet(np.ones(states), (actions, states)),
        "emissions": rng.dirichlet(np.ones(observations), (actions, states)),
        "rewards": rng.random((actions, states)),
        "start": rng.dirichlet(np.ones(states)),
    }


def model_from(tables, **options):
    actions, states, observations = np.shape(tables["emissions"])
    return pl.Model.build(
        states=[f"s{i}" for i in range(states)],
        actions=[f"a{i}" for i in range(actions)],
        observations=[f"o{i}" for i in range(observations)],
        **(tables | options),
    )


def controller_from(model, start, choices, moves):
    """`moves` is [action, observation, node, next node]."""
    nodes, actions = choices.shape
    action, seen, node, after = np.indices(moves.shape, sparse=True)
    rows = (
        (node * actions + action, seen, after, moves),
        (nodes * actions, OTHER, np.arange(nodes), start),
    )
    return pl.Controller(
        actions=model.actions,
        observations=model.observations,
        moves=build_moves(nodes * actions, *rows),
        choices=choices,
        reward_edges=NO_EDGES,
    )


def random_controller_tables(seed, nodes=2, actions=2, observations=2):
    rng = np.random.default_rng([seed, 1])
    sizes = (nodes, ()), (actions, nodes), (nodes, (actions, observations, nodes))
    return tuple(rng.dirichlet(np.ones(width), shape) for width, shape in sizes)


def uniform_policy(problem, continuing=False):
    model = pl.make(problem, continuing).model
    return pl.Controller.uniform(model.actions, model.observations)


def same_policy(one, other):
    arrays = [
        (*policy.moves, policy.machine().table, policy.reward_edges) for policy in (one, other)
    ]
    return all(map(np.array_equal, *arrays))


class Counted(gymnasium.Wrapper):
    """Counts calls. Being a wrapper, it also puts a run on the step-by-step path."""

    resets = steps = 0

    def reset(self, **options):
        self.resets += 1
        return super().reset(**options)

    def step(self, action):
        self.steps += 1
        return super().step(action)


def drive(agent, env, steps, seed=None):
    """Run an agent in an environment, from a reset if given a seed. Returns its actions."""
    if seed is not None:
        agent.start(env.reset(seed=seed)[0])
    taken = []
    for _ in range(steps):
        taken.append(agent.act())
        observation, reward, terminated, truncated, _ = env.step(taken[-1])
        agent.observe(observation, reward, terminated, truncated)
        if terminated or truncated:
            agent.start(env.reset()[0])
    return taken


def decisions(observation, action, reward, **more):
    """A log in which each row is an episode of its own."""
    columns = {"observation": observation, "action": action, "reward": 1.0 * np.asarray(reward)}
    return {"episode": np.arange(len(action)), **columns, **more}


def first_actions(policy, observations):
    return [policy.actor().reset(seen) for seen in observations]


def visible_model(transitions, rewards, **options):
    """A model that shows its state, and starts in the first. `rewards` is [action, state]."""
    actions, states = np.shape(rewards)
    eye = np.eye(states)
    tables = {"transitions": transitions, "emissions": [eye] * actions, "rewards": rewards}
    return model_from(tables, start=eye[0], first_observations=eye, **options)


def covers(estimate, truth):
    return estimate.interval[0] - 1e-9 <= truth <= estimate.interval[1] + 1e-9
