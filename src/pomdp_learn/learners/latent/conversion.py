"""A fit as dynamics to plan in, or as a model to hand to the user."""

import numpy as np
from scipy import sparse

from pomdp_learn.core.arrays import Array, spans
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.data.symbols import reward_classes
from pomdp_learn.learners.base import Task
from pomdp_learn.learners.latent.fit import Fit
from pomdp_learn.learners.latent.fitting import probabilities
from pomdp_learn.learners.latent.inference import MOVE_PRIOR
from pomdp_learn.learners.latent.sequences import OPENING
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.model import Model
from pomdp_learn.models.moves import build_moves

_NEGLIGIBLE = 1e-3


def dynamics_of(fit: Fit, task: Task, first_observations: Array, edges: Array) -> Dynamics:
    """For a policy that sorts rewards into classes at `edges`."""
    coding, actions = fit.coding, fit.coding.actions
    moves, views, rewards = _tables(fit)
    moves[coding.ends] = 0
    event, state, after = np.nonzero(moves[OPENING + 1 :])
    event += OPENING + 1
    shown = sparse.csr_array(views.transpose(0, 2, 1).reshape(-1, views.shape[1]))
    source = coding.action[event] * fit.states + after
    lengths = np.diff(shown.indptr)[source]
    picked = spans(shown.indptr[source], lengths)
    event, state, after = (np.repeat(part, lengths) for part in (event, state, after))
    symbol = coding.observations[shown.indices[picked]] * (len(edges) + 1)
    symbol = symbol + reward_classes(edges, coding.reward)[event]
    first, start = _start(fit, task, first_observations, moves, views)
    joined = build_moves(
        fit.states * actions,
        (
            state * actions + coding.action[event],
            symbol,
            after,
            moves[event, state, after] * shown.data[picked],
        ),
        (fit.states * actions, first[:, None], np.arange(fit.states), start),
    )
    return Dynamics(joined, rewards, planning_discount(task.discount, task.continuing))


def pomdp_of(fit: Fit, task: Task, first_observations: Array, show_rewards: bool) -> Model:
    """The fit as a POMDP. A state also holds the class of the reward that led to it.

    With `show_rewards` that class is part of the observation too, as the policy sees it.
    """
    coding, actions = fit.coding, fit.coding.actions
    moves, views, rewards = _tables(fit)
    first, start = _start(fit, task, first_observations, moves, views)
    classes = reward_classes(coding.edges, coding.reward)
    event, state, after = np.nonzero(moves[OPENING + 1 :])
    event += OPENING + 1
    # The last state is the end of the episode, and the first ones are for its start.
    arrival = np.where(coding.ends[event], -1, classes[event] * fit.states + after)
    arrivals = np.unique(np.r_[np.arange(fit.states), arrival[arrival >= 0]])
    size, origin = len(arrivals) + 1, np.r_[arrivals % fit.states, 0]
    target = np.where(arrival < 0, size - 1, np.searchsorted(arrivals, arrival))
    cells = coding.action[event] * fit.states + state, target
    moved = sparse.csr_array((moves[event, state, after], cells), (actions * fit.states, size))
    moved = moved[(np.arange(actions)[:, None] * fit.states + origin).ravel()].tolil()
    moved[size - 1 :: size] = np.eye(size)[-1]

    kinds = len(coding.edges) + 1 if show_rewards else 1
    observed = np.union1d(coding.observations, first)
    place = np.searchsorted(observed, coding.observations)[None, :] * kinds
    place = place + np.r_[arrivals // fit.states % kinds, 0][:, None]
    emitted = np.zeros((actions + 1, size, len(observed) * kinds))
    emitted[:, np.arange(size)[:, None], place] = views.transpose(0, 2, 1)[:, origin]
    names = [task.observations.names[index] for index in observed]
    shown_first = len(first) > 1
    used = np.flatnonzero(emitted[: actions + shown_first].any(axis=(0, 1)))
    names = [f"{name}-r{kind}" if kinds > 1 else name for name in names for kind in range(kinds)]
    return Model.build(
        states=[f"s{at % fit.states}-r{at // fit.states}" for at in arrivals] + ["end"],
        actions=task.actions.names,
        observations=[names[index] for index in used],
        transitions=moved,
        emissions=emitted[:actions][..., used],
        rewards=np.vstack([rewards[origin[:-1]], np.zeros(actions)]).T,
        ends=lambda _, __, after, ___: after == size - 1,
        discount=task.discount,
        start=np.r_[start.sum(axis=0), np.zeros(size - fit.states)],
        first_observations=emitted[actions][:, used] if shown_first else None,
    )


def _tables(fit: Fit) -> tuple[Array, Array, Array]:
    """Moves and views without their negligible entries, and rewards [state, action]."""
    coding = fit.coding
    moves, views = probabilities(fit)
    by_action = np.eye(coding.actions + 1)[coding.action]
    expected = (moves.sum(axis=2) * coding.reward[:, None]).T @ by_action
    rewards = expected[:, :-1] + (fit.residuals.T @ by_action)[:, :-1] / (fit.tries + MOVE_PRIOR)
    # Each event keeps its chance: what is dropped goes to its likelier next states.
    chances = moves.sum(axis=2, keepdims=True)
    moves[(moves < _NEGLIGIBLE) & (moves < moves.max(axis=2, keepdims=True))] = 0
    moves *= chances / moves.sum(axis=2, keepdims=True)
    moves /= (by_action @ (by_action.T @ moves.sum(axis=2)))[..., None]
    views[views < _NEGLIGIBLE * views.max(axis=1, keepdims=True)] = 0
    return moves, views / views.sum(axis=1, keepdims=True), rewards


def _start(fit: Fit, task: Task, first: Array, moves: Array, views: Array) -> tuple[Array, Array]:
    """The first observations, and P(first observation, state).

    A stream opens only once, so its policy is made to start wherever the stream has been.
    """
    if task.continuing:
        return first[:1], (fit.occupancy / fit.occupancy.sum())[None]
    if len(first) == 1:
        return first, moves[OPENING, :1]
    return fit.coding.observations, views[-1] * moves[OPENING, 0]
