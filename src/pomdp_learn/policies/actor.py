"""A policy at work, in its user's own values."""

import warnings
from typing import Any

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError, PomdpWarning, check_count
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.masks import allowed_actions
from pomdp_learn.data.symbols import finite_reward
from pomdp_learn.data.validation import check_alphabet
from pomdp_learn.kernels.randomness import stream
from pomdp_learn.policies.memory import UNMASKED, Machine, act, begin, blank_memory, remember
from pomdp_learn.policies.recognising import Recogniser, RowRecogniser


class Actor:
    """A policy at work: `reset` at each episode's start, then `step` after each action.

    `Policy.actor` makes one. It holds the memory of one episode, so use one for each system. A call
    that raises changes nothing.

    machine: the policy's arrays.
    actions: the values that the machine's actions stand for.
    recogniser: turns observations into the machine's symbols.
    seed: fixes the random choices of a stochastic policy.
    """

    def __init__(
        self, machine: Machine, actions: Alphabet, recogniser: Recogniser, seed: int
    ) -> None:
        check_count("seed", seed, 0)
        check_alphabet("policy's actions", actions)
        self._machine, self._actions, self._recogniser = machine, actions, recogniser
        self._memory = blank_memory(self._machine)
        self._rng = stream(seed)
        self._action: int | None = None
        self._warns = True

    def reset(self, observation: Any, allowed: Any = None) -> Any:
        """Forget the last episode, and return the first action of a new one.

        observation: what is seen first, as the environment's or the log's own value, or its name.
            A row of columns may also be a dict by name or a sequence in order, and None or NaN
            is a missing cell.
        allowed: the actions that may be taken now, as a boolean or a 0 or 1 for each action, or
            a list of names. By default all are.
        """
        mask = self._mask(allowed)
        begin(self._machine, self._memory, self._symbol(observation), self._rng)
        return self._act(mask)

    def step(
        self, observation: Any, reward: float | None = None, allowed: Any = None, taken: Any = None
    ) -> Any:
        """Take in what followed the last action, and return the next.

        observation: what is seen now, as for `reset`. A label that the policy's log never held
            brings a warning, as does the first reading that is far outside those seen. Any other
            unknown observation is an error.
        reward: what the last action paid. It may be left out if the policy ignores rewards.
        allowed: the actions that may be taken now, as for `reset`.
        taken: the action that was really taken, if it was not the one returned.
        """
        if self._action is None:
            raise PomdpError("call reset(observation) before step")
        if reward is None and len(self._machine.reward_edges):
            raise PomdpError("this policy acts on rewards too: call step(observation, reward)")
        action = self._action if taken is None else self._actions.index(taken, "action")
        mask, paid = self._mask(allowed), finite_reward(0.0 if reward is None else reward)
        remember(self._machine, self._memory, action, self._symbol(observation), paid, self._rng)
        return self._act(mask)

    def _act(self, mask: Array) -> Any:
        self._action = act(self._machine, self._memory, mask, self._rng)
        return self._actions.value(self._action)

    def _mask(self, allowed: Any) -> Array:
        return UNMASKED if allowed is None else allowed_actions(allowed, self._actions)

    def _symbol(self, observation: Any) -> int:
        symbol, warning = self._recogniser.recognise(observation)
        if warning and self._warns:
            warnings.warn(warning, PomdpWarning, stacklevel=3)
            # Readings differ each time, so Python would not know their warnings for repeats.
            self._warns = not isinstance(self._recogniser, RowRecogniser)
        return symbol
