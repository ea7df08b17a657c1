"""AALpy's IOAlergia with value iteration, as a peer. It learns from a random policy's episodes."""

import time

import numpy as np
from aalpy.learning_algs import run_Alergia

import pomdp_learn as pl
from pomdp_learn.data.experience import episode_starts
from pomdp_learn.data.symbols import choose_edges, reward_classes
from pomdp_learn.models.moves import OTHER, build_moves


def curve(make, discount, seed, budgets, rounds):
    for steps in budgets:
        began = time.process_time()
        policy = learn(pl.simulate(make(), steps=steps, seed=seed), min(discount, 0.99))
        seconds = time.process_time() - began
        yield steps, seconds, pl.evaluate(policy, make(), discount=discount).value


def learn(log, discount):
    """An output is (observation, reward, ended). A first input, "begin", shows the first one."""
    traces = [
        [
            "root",
            ("begin", (episode[0]["observation"].item(), 0, False)),
            *(
                (a, (o, r, end))
                for a, o, r, end in episode[
                    ["action", "next_observation", "reward", "terminated"]
                ].tolist()
            ),
        ]
        for episode in np.split(log.steps, episode_starts(log.steps)[1:])
    ]
    learned = run_Alergia(traces, automaton_type="mdp")
    number, actions = {state: at for at, state in enumerate(learned.states)}, len(log.actions)
    edges = [
        (number[state] * actions + action, number[after], chance, *after.output)
        for state in number
        for action, listed in state.transitions.items()
        if action != "begin"
        for after, chance in listed
    ]
    row, target, chance, seen, reward, ended = map(np.array, zip(*edges, strict=True))
    values, tried = np.zeros(len(number)), np.bincount(row, minlength=len(number) * actions) > 0
    for _ in range(300):
        worth = np.bincount(row, chance * (reward + discount * values[target] * ~ended), len(tried))
        worth = np.where(tried, worth, -np.inf).reshape(-1, actions)
        values = np.nan_to_num(worth.max(axis=1), neginf=0)
    cuts, firsts = (
        choose_edges(reward),
        [after for after, _ in learned.initial_state.transitions["begin"]],
    )
    symbol = seen * (len(cuts) + 1) + reward_classes(cuts, reward)
    moves = build_moves(
        len(tried),
        (row[~ended], symbol[~ended], target[~ended], 1.0),
        (
            len(tried),
            [after.output[0] for after in firsts],
            [number[after] for after in firsts],
            1.0,
        ),
        (len(tried), OTHER, number[firsts[0]], 1.0),
    )
    choices = np.eye(actions)[worth.argmax(axis=1)]
    return pl.Controller(
        actions=log.actions,
        observations=log.observations,
        moves=moves,
        reward_edges=cuts,
        choices=choices,
    )
