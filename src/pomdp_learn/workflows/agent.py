"""A learner inside someone else's loop."""

import warnings
from dataclasses import dataclass
from typing import Any

from pomdp_learn.core import archive, limits
from pomdp_learn.core.archive import PathLike, storable
from pomdp_learn.core.discounts import DEFAULT_DISCOUNT
from pomdp_learn.core.errors import LimitError, PomdpError, PomdpWarning
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.data.symbols import finite_reward
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.learners.base import Method, Task
from pomdp_learn.learners.registry import as_method
from pomdp_learn.policies.policy import Policy
from pomdp_learn.running.spaces import alphabet_of
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.session import Session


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

    `actions` and `observations` are lists of values, or Gymnasium spaces. With a `query_cost`
    the agent has an expert: when `wants_expert` is true after `act`, it would pay that much
    for a better action, which `advise` gives it.
    """

    def __init__(
        self,
        learner: Method | str | None = None,
        *,
        actions: Any,
        observations: Any,
        discount: float = DEFAULT_DISCOUNT,
        continuing: bool | None = None,
        query_cost: float | None = None,
        query_budget: int | None = None,
        log: Any = None,
        seed: int = 0,
    ) -> None:
        method = as_method(learner)
        continuing = not method.episodic if continuing is None else continuing
        task = Task(
            alphabet_of(actions, "actions", limits.ACTIONS),
            alphabet_of(observations, "observations", limits.OBSERVATIONS),
            discount,
            continuing,
            query_cost,
            seed=seed,
        )
        if log is not None:
            log = (
                read_log(log, continuing=continuing)
                .relabelled(task.actions, task.observations)
                .steps
            )
        self.state = AgentState(Session.of(method, task, query_budget, log))

    @classmethod
    def load(cls, path: PathLike) -> "Agent":
        return cls.from_state(archive.load(path, "agent"))

    @classmethod
    def from_state(cls, state: AgentState) -> "Agent":
        agent = cls.__new__(cls)
        agent.state = state
        return agent

    def save(self, path: PathLike) -> None:
        """Save everything. The loaded agent goes on exactly as this one would."""
        archive.save(path, "agent", self.state)

    @property
    def steps(self) -> int:
        return self.state.session.steps

    @property
    def wants_expert(self) -> bool:
        return self.state.wants_expert

    @property
    def policy(self) -> Policy:
        """The best policy as of the last refit. `result().policy` uses every step."""
        return self.state.session.learner.policy()

    def result(self) -> Run:
        """The policy and its estimated value, from all the steps so far. This takes a refit."""
        return Run.of(*self.state.session.conclude())

    def start(self, observation: Any, restart: bool = False) -> None:
        """Begin an episode. `restart` gives up the one under way, as after a fault."""
        state, session = self.state, self.state.session
        if session.runner.in_episode and not restart:
            raise PomdpError(
                "an episode is under way: end it in observe, or start with restart=True"
            )
        seen = session.task.observations.index(observation, "observation")
        session.runner.abandon_episode()
        session.runner.start(seen)
        state.action, state.wants_expert, state.advised = None, False, False

    def act(self) -> Any:
        state, session = self.state, self.state.session
        if not session.runner.in_episode:
            raise PomdpError("no episode is under way: call start before act")
        if state.action is not None:
            raise PomdpError("the last action has no outcome yet: call observe before act")
        state.action, state.wants_expert = session.runner.choose()
        return session.task.actions.value(state.action)

    def advise(self, action: Any) -> Any:
        """Take the expert's action in place of the one that `act` gave, and return it."""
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
        self, observation: Any, reward: float, terminated: bool = False, truncated: bool = False
    ) -> None:
        """Report what followed the action. Now and then this refits, which takes longer."""
        state, session = self.state, self.state.session
        if state.action is None:
            raise PomdpError("there is no action to observe the outcome of: call act first")
        seen, paid = (
            session.task.observations.index(observation, "observation"),
            finite_reward(reward),
        )
        if terminated not in (True, False) or truncated not in (True, False):
            raise PomdpError("terminated and truncated must be true or false")
        if terminated and session.task.continuing:
            raise PomdpError(
                "a continuing agent's episode cannot terminate; use truncated for a break"
            )
        session.runner.record(seen, paid, terminated, truncated)
        state.action, state.wants_expert, state.advised = None, False, False
        try:
            if session.count(1, int(terminated or truncated)) and session.curve.point_is_due():
                session.curve.mark(None)
        except LimitError as error:
            session.steps_due = session.episodes_due = UNLIMITED
            warnings.warn(
                f"{error}. The agent goes on acting, but has stopped learning",
                PomdpWarning,
                stacklevel=2,
            )
