"""A policy at work, in its user's own values."""

import warnings
from typing import Any

from pomdp_learn.core.errors import PomdpError, PomdpWarning, check_count
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.symbols import finite_reward
from pomdp_learn.data.validation import check_alphabet
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.policies.memory import (
    UNMASKED,
    Machine,
    act,
    begin,
    blank_memory,
    remember,
)


class Actor:
    """A policy at work: `reset` at each episode's start, then `step` after each action.

    `Policy.actor` makes one. It holds the memory of one episode, so use one for each system.

    machine: the policy's arrays.
    actions, observations: the values that the machine's indices stand for.
    seed: fixes the random choices of a stochastic policy.
    """

    def __init__(
        self, machine: Machine, actions: Alphabet, observations: Alphabet, seed: int
    ) -> None:
        check_count("seed", seed, 0)
        check_alphabet("policy's actions", actions)
        self._machine, self._actions, self._observations = machine, actions, observations
        self._memory = blank_memory(self._machine)
        self._rng = stream(seed)
        self._action: int | None = None

    def reset(self, observation: Any) -> Any:
        """Forget the last episode, and return the first action of a new one.

        observation: what is seen first, as the environment's or the log's own value, or its name.
        """
        begin(self._machine, self._memory, self._index(observation), self._rng)
        return self._act()

    def step(self, observation: Any, reward: float | None = None) -> Any:
        """Take in what followed the last action, and return the next.

        observation: what is seen now. If the policy came from a log that never held it, there is
            a warning, and otherwise an unknown observation is an error.
        reward: what the last action paid. It may be left out if the policy ignores rewards.
        """
        if self._action is None:
            raise PomdpError("call reset(observation) before step")
        if reward is None and len(self._machine.reward_edges):
            raise PomdpError("this policy acts on rewards too: call step(observation, reward)")
        seen = self._index(observation), finite_reward(0.0 if reward is None else reward)
        remember(self._machine, self._memory, self._action, *seen, self._rng)
        return self._act()

    def _act(self) -> Any:
        self._action = act(self._machine, self._memory, UNMASKED, self._rng)
        return self._actions.value(self._action)

    def _index(self, observation: Any) -> int:
        known = self._observations
        if known.open_ended and known.find(observation) == UNKNOWN:
            message = f"observation {observation!r} was not in the log; acting without it"
            warnings.warn(message, PomdpWarning, stacklevel=3)
            return UNKNOWN
        return known.index(observation, "observation")
