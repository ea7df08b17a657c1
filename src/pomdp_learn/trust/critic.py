"""A model's one-step forecasts along recorded steps, and their errors."""

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.data.symbols import NO_EDGES
from pomdp_learn.inference.hidden_model import Beliefs, HiddenModel
from pomdp_learn.planning.chains import policy_values


def _expected(beliefs: Beliefs, amounts: Array) -> Array:
    shared = amounts.mean()
    return shared + (beliefs @ (amounts - shared).astype(beliefs.dtype)).astype(float)


class Critic:
    """Values the hidden states under a policy that takes actions as often as `uses[state, action]`.

        v(s) = sum_a share(s, a) Q(s, a),   Q(s, a) = R(s, a) + discount sum_s' P(s' | s, a) v(s')

    With the beliefs b and b' around a step, `values[step]` is b.v, and `errors[step]` is
    r + discount b'.v - b.Q(a). If the model is right, their mean is 0 after any history.
    `advantages[step]` is b.Q(a) - b.v. `stakes` says how much worse, and how much better, than
    usual a step could turn out.
    """

    def __init__(
        self, model: HiddenModel, uses: Array, beliefs: Beliefs, steps: Array, horizon: int | None
    ) -> None:
        task = model.task
        self._steps, self._horizon, self._task = steps, horizon, task
        usual = float((uses * model.rewards).sum() / uses.sum())
        offset = usual if task.continuing else 0
        discount = min(
            planning_discount(task.discount, task.continuing), planning_discount(1, True)
        )
        discount *= 1 - 1 / horizon if horizon else 1
        moved = model.dynamics(NO_EDGES).state_transitions()
        shares = uses + 1e-9 * (model.visits + 1e-9)
        values = policy_values(moved, model.rewards - offset, shares, discount)
        # Beliefs are in single precision, so what all states share is added apart from them.
        now = usual + (beliefs @ (model.rewards - usual).astype(beliefs.dtype)).astype(float)
        ahead = discount * _expected(beliefs, (moved @ values).reshape(uses.shape))
        self._worth, taken = now + ahead, (np.arange(len(steps)), steps["action"])
        self.values = _expected(beliefs, values)
        self.advantages = self._worth[taken] - offset - self.values
        after = discount * np.roll(self.values, -1) * ~steps["terminated"]
        # Nothing is known of what follows a truncation, or the last step.
        self._is_cut = steps["truncated"] | (np.roll(steps["time"], -1) == 0) & ~steps["terminated"]
        self.errors = steps["reward"] - now[taken] + np.where(self._is_cut, 0, after - ahead[taken])

        futures = (values - uses.sum(axis=1) @ values / uses.sum()) * steps["time"].any()
        surprises = np.r_[steps["reward"].min() - usual, steps["reward"].max() - usual, futures]
        self.stakes = np.maximum([-surprises.min(), surprises.max()], steps["reward"].std())

    def temporal_differences(self, chances: Array) -> tuple[Array, Array]:
        """For a policy that acts by `chances[step, action]`: each step's V(h) = chances . Q(h),
        and its r + discount V(h') - Q(h, a)."""
        steps, values = self._steps, (chances * self._worth).sum(axis=1)
        ended = steps["terminated"] | (steps["time"] + 1 == self._horizon)
        errors = steps["reward"] - self._worth[np.arange(len(steps)), steps["action"]]
        errors += self._task.discount * np.roll(values, -1) * ~ended
        return values, np.where(self._is_cut & ~ended, self.errors, errors)
