"""How often `decode` finds the true state of a generated problem, beside the true model."""

import numpy as np
from common import header, main, over_seeds, row
from scipy.optimize import linear_sum_assignment

import pomdp_learn as pl
from pomdp_learn.problems.generated import random_model

PROBLEMS = 10
EPISODES, LENGTH = 200, 100


def random_log(model, rng):
    """Streams of random actions as a table, with each row's true `hidden` state."""
    outcomes, actions, rows = model.outcomes, len(model.actions), []

    def drawn(at):
        low, high = outcomes.offsets[at : at + 2]
        chances = outcomes.probability[low:high].cumsum()
        return low + np.searchsorted(chances, rng.random() * chances[-1])

    for episode in range(EPISODES):
        outcome = drawn(len(model.states) * actions)
        for action in rng.integers(actions, size=LENGTH):
            state, seen = outcomes.next_state[outcome], outcomes.observation[outcome]
            outcome = drawn(state * actions + action)
            rows.append((episode, seen, action, outcomes.reward[outcome], state))
    names = "episode", "observation", "action", "reward", "hidden"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def true_smoothing(model, log):
    """Each row's likeliest state under the true model, by the forward-backward algorithm."""
    outcomes, states, actions = model.outcomes, len(model.states), len(model.actions)
    inner = slice(outcomes.offsets[-2])
    pair = np.repeat(np.arange(states * actions), np.diff(outcomes.offsets[:-1]))
    state, action = np.divmod(pair, actions)
    rewards, paid = np.unique(outcomes.reward[inner], return_inverse=True)
    # P(reward, observation, next state | state, action). The last observation stands for any.
    joint = np.zeros((actions, len(rewards), len(model.observations) + 1, states, states))
    for seen in (outcomes.observation[inner], -1):
        where = action, paid, seen, state, outcomes.next_state[inner]
        np.add.at(joint, where, outcomes.probability[inner])
    after = log["observation"].reshape(EPISODES, LENGTH)
    after = np.c_[after[:, 1:], np.full(EPISODES, -1)].ravel()
    moves = joint[log["action"], np.searchsorted(rewards, log["reward"]), after]
    moves = moves.reshape(EPISODES, LENGTH, states, states)
    forward, backward = np.ones((2, LENGTH + 1, EPISODES, states))  # the start is uniform
    for time, back in zip(range(LENGTH), reversed(range(LENGTH)), strict=True):
        forward[time + 1] = np.einsum("es,est->et", forward[time], moves[:, time])
        backward[back] = np.einsum("est,et->es", moves[:, back], backward[back + 1])
        for messages in (forward[time + 1], backward[back]):
            messages /= messages.sum(axis=1, keepdims=True)
    return (forward * backward)[:-1].argmax(axis=2).T.ravel()


def agreement(found, truth):
    """The percentage of rows that agree, under the best one-to-one matching of states."""
    found = np.unique(found, return_inverse=True)[1]
    together = np.zeros((found.max() + 1, truth.max() + 1))
    np.add.at(together, (found, truth), 1)
    return 100 * together[linear_sum_assignment(together, maximize=True)].sum() / len(truth)


def one_problem(seed, states):
    model = random_model(states, seed, continuing=True)
    log = random_log(model, np.random.default_rng(seed))
    shown = {name: cells for name, cells in log.items() if name != "hidden"}
    run = pl.fit(shown, pl.Latent(threads=1), continuing=True, seed=seed)
    found = pl.decode(run, shown)["state"].to_pylist()
    best = 100 * np.mean(true_smoothing(model, log) == log["hidden"])
    return agreement(found, log["hidden"]), best, len(run.hidden_model.states)


def accuracy():
    header("states", "states found", "decode, %", "true model, %", "largest gap", "within 3 points")
    for states in (4, 8):
        ours, best, found = over_seeds(one_problem, PROBLEMS, states).T
        within = f"{(best - ours <= 3).sum()}/{PROBLEMS}"
        row(states, found.mean(), ours.mean(), best.mean(), (best - ours).max(), within)


if __name__ == "__main__":
    main(accuracy)
