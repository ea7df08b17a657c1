"""A learner inside someone else's loop."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike, storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import DEFAULT_DISCOUNT
from pomdp_learn.core.errors import (
    LimitError,
    PomdpError,
    PomdpWarning,
    check_count,
    check_number,
    explained,
)
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.masks import allowed_actions
from pomdp_learn.data.symbols import finite_reward
from pomdp_learn.learners.base import Method, Task
from pomdp_learn.learners.registry import as_method
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.spaces import actions_of, observed_in, renamed
from pomdp_learn.running.stepping import FILLED
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.session import Session, starting_log


@storable("agent")
@dataclass(eq=False)
class AgentState:
    """`action` is the one awaiting its outcome, if any."""

    session: Session
    action: int | None = None
    wants_expert: bool = False
    advised: bool = False

    def validate(self) -> None:
        if self.action is not None:
            self.session.runner.check_chosen(self.action)


class Agent:
    """Call `start`, then `act` and `observe` in turn. A call that raises changes nothing.

    learner: a learner's settings or name; by default `Latent()`.
    actions: a list of the values that the agent may choose, or a Gymnasium space.
    observations: a list of the values that it may be shown, a Gymnasium space, or a dict from each
        column's name to "number", "label" or a list of its labels.
    action_names, observation_names: what to call a space's actions and columns, as for `make`.
    discount: how much a reward one step later is worth, from 0 to 1.
    continuing: aim at average reward in one unbroken stream. By default only homing does.
    query_cost: gives the agent an expert, at this price in reward. When `wants_expert` is true
        after `act`, the agent would pay it for a better action, which `advise` gives it.
    query_budget: the most answers to ask the expert for.
    log: earlier experience to start from, as for `read_log`.
    seed: the same seed and the same calls give the same actions.
    """

    def __init__(
        self,
        learner: Method | str | None = None,
        *,
        actions: Any,
        observations: Any,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
        discount: float = DEFAULT_DISCOUNT,
        continuing: bool | None = None,
        query_cost: float | None = None,
        query_budget: int | None = None,
        log: Any = None,
        seed: int = 0,
    ) -> None:
        method = as_method(learner)
        continuing = not method.episodic if continuing is None else continuing
        listed, observed = actions_of(actions), observed_in(observations, not method.takes_rows)
        method.check_observed(observed)
        if action_names is not None:
            listed = renamed(listed, action_names, "action")
        if observation_names is not None:
            columns = renamed(observed_in(observations), observation_names, "observation")
            observed = columns if type(columns) is type(observed) else observed
        task = Task.of(listed, observed, discount, continuing, query_cost, seed=seed)
        self.state = AgentState(Session.of(method, task, query_budget, starting_log(log, task)))

    @classmethod
    def load(cls, path: PathLike) -> "Agent":
        """Open a saved agent.

        path: a file that `save` wrote.
        """
        return cls.from_state(archive.load(path, "agent"))

    @classmethod
    def from_state(cls, state: AgentState) -> "Agent":
        """An agent around what a saved file held.

        state: becomes the agent's own, and is not copied.
        """
        agent = cls.__new__(cls)
        agent.state = state
        return agent

    def save(self, path: PathLike) -> None:
        """Save everything. The loaded agent goes on exactly as this one would.

        path: the file to write. If this fails, as on a full disk,
            the file that was there is kept and the agent can go on.
        """
        self.state.session.runner.trim()
        archive.save(path, "agent", self.state)

    @property
    def steps(self) -> int:
        """The number of steps observed."""
        return self.state.session.steps

    @property
    def wants_expert(self) -> bool:
        """Whether the agent would pay for advice on the action that `act` has just given."""
        return self.state.wants_expert

    @property
    def policy(self) -> Policy:
        """The best policy as of the last refit. `result().policy` uses every step."""
        return self.state.session.learner.policy()

    def result(self) -> Run:
        """The policy and its estimated value, from all the steps so far. This takes a refit."""
        return Run.of(*self.state.session.conclude())

    def start(self, observation: Any, restart: bool = False, allowed: Any = None) -> None:
        """Begin an episode.

        observation: what is seen before the first action. A row of columns may be the space's own
            value, a dict by name or a sequence in order, and None or NaN is a missing cell.
        restart: give up any episode under way, as after a fault.
        allowed: the actions that may be taken first, as a boolean or a 0 or 1 for each action, or
            a list of names. By default all are.
        """
        state, session = self.state, self.state.session
        if session.runner.in_episode and not restart:
            raise PomdpError(
                "an episode is under way: end it in observe, or start with restart=True"
            )
        mask = self._mask(allowed)
        seen = self._index(observation)
        session.runner.abandon_episode()
        session.runner.start(seen, mask)
        state.action, state.wants_expert, state.advised = None, False, False

    def act(self) -> Any:
        """The action to take now."""
        state, session = self.state, self.state.session
        if not session.runner.in_episode:
            raise PomdpError("no episode is under way: call start before act")
        if state.action is not None:
            raise PomdpError("the last action has no outcome yet: call observe before act")
        state.action, state.wants_expert = session.runner.choose()
        return session.task.actions.value(state.action)

    def advise(self, action: Any) -> Any:
        """Take the expert's action in place of the one that `act` gave, and return it.

        action: what the expert chose.
        """
        state, session = self.state, self.state.session
        if state.action is None or state.advised:
            raise PomdpError("advice comes once a step, between act and observe")
        if session.task.query_cost is None:
            raise PomdpError("this agent has no expert: make it with a query_cost")
        index = session.task.actions.index(action, "action")
        session.runner.take_answer(index)
        state.action, state.wants_expert, state.advised = index, False, True
        return session.task.actions.value(index)

    def observe(
        self,
        observation: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        allowed: Any = None,
    ) -> None:
        """Report what followed the action. Now and then this refits, which takes longer.

        If the refit fails, the step is kept all the same, with a warning.

        observation: what is seen after the action.
        reward: what the action earned.
        terminated: the episode has reached a real end, after which no reward could follow.
        truncated: the episode has been cut short, as by a time limit.
        allowed: the actions that may be taken next, as for `start`. It is not read at an end.
        """
        state, session = self.state, self.state.session
        if state.action is None:
            raise PomdpError("there is no action to observe the outcome of: call act first")
        paid = finite_reward(reward)
        if terminated not in (True, False) or truncated not in (True, False):
            raise PomdpError("terminated and truncated must be true or false")
        if terminated and session.task.continuing:
            raise PomdpError(
                "a continuing agent's episode cannot terminate; use truncated for a break"
            )
        mask = None if terminated or truncated else self._mask(allowed)
        undo = session.runner.met.savepoint()
        outcome = self._index(observation), paid, bool(terminated), bool(truncated), mask
        if session.completes_batch(1, int(terminated or truncated)):
            try:
                state.session = _after_refit(session, outcome)
            except BaseException:
                undo()
                raise
        else:
            _record(session, *outcome)
        state.action, state.wants_expert, state.advised = None, False, False

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block raises, undo its calls. They may observe at most one step."""
        before, undo = copy.copy(self.state), self.state.session.savepoint()
        try:
            yield
        except BaseException:
            undo()
            self.state = before
            raise

    def decision(self) -> dict[str, Any] | None:
        """The action awaiting its outcome, by index, and how it was chosen."""
        if self.state.action is None:
            return None
        step = self._open_step()
        return {
            "action": int(self.state.action),
            "probability": float(step["probability"]),
            "explored": bool(step["explored"]),
            "wants_expert": bool(self.wants_expert),
        }

    def restore_decision(
        self, action: int, probability: float, explored: bool, wants_expert: bool
    ) -> None:
        """Put back a `decision` in a replay, where a refit may have come out differently.

        action, probability, explored, wants_expert: the entries of that decision.
        """
        check_count("the action", action, 0, len(self.state.session.task.actions) - 1)
        check_number("the probability", probability, 0, 1 + 1e-6)
        if self.state.action is None:
            raise PomdpError("no action is awaited")
        if not self.state.session.runner.allowed[action]:
            raise PomdpError("the action was not allowed")
        step = self._open_step()
        step["action"], step["probability"], step["explored"] = action, probability, explored
        self.state.action, self.state.wants_expert = action, bool(wants_expert)

    def _mask(self, allowed: Any) -> Array | None:
        actions = self.state.session.task.actions
        return None if allowed is None else allowed_actions(allowed, actions)

    def _index(self, observation: Any) -> int:
        session = self.state.session
        if session.task.columns is None:
            return session.task.observations.index(observation, "observation")
        return session.runner.met.row_index(observation)

    def _open_step(self) -> Any:
        runner = self.state.session.runner
        return runner.steps[runner.cursor[FILLED]]


def _record(
    session: Session,
    seen: int,
    paid: float,
    terminated: bool,
    truncated: bool,
    allowed: Array | None,
) -> None:
    session.runner.record(seen, paid, terminated, truncated, allowed)
    if session.count(1, int(terminated or truncated)):
        session.refit()
        if session.curve.point_is_due():
            session.curve.mark(None)


def _after_refit(session: Session, outcome: tuple[int, float, bool, bool, Array | None]) -> Session:
    """The session after a batch's last step. A copy is refitted, so none is ever half done."""
    try:
        refitted = session.copy()
        _record(refitted, *outcome)
        return refitted
    except LimitError as error:
        due = UNLIMITED, UNLIMITED
        message = f"{error}. The agent goes on acting, but has stopped learning"
    except Exception as error:  # refusing the step would leave the agent stuck at it
        # The batch is made longer in its own unit, as some learners need whole episodes.
        by_steps = session.completes_batch(1, 0)
        longer = 2 + (session.steps if by_steps else session.episodes) // 4
        due = (longer, UNLIMITED) if by_steps else (UNLIMITED, longer)
        message = (
            f"a refit failed ({explained(error)}). The agent keeps every step, goes on acting, "
            "and will try again when it has a quarter more"
        )
    warnings.warn(message, PomdpWarning, stacklevel=3)  # first, as warnings may be set to raise
    session.steps_due, session.episodes_due = due
    _record(session, *outcome)
    return session
