"""A short stretch of experience, step by step, with what was believed and done."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.text import shortened
from pomdp_learn.core.validation import require
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.phrases import action_names

_LENGTH = 40
_RUN_UP = 500  # steps before the stretch, from which a stream's beliefs are found
_CANDIDATES = 50
_MOST_LANES = 11


@storable("lane")
@dataclass(frozen=True)
class Lane:
    """How far one observation, state or action holds at each step, from 0 to 1.

    `index` is its number, or -1 for the lane that gathers the rest.
    """

    name: str
    index: int
    levels: tuple[float, ...]


@storable("timeline")
@dataclass(frozen=True)
class Timeline:
    """`times` counts each step from its episode's start. `beliefs` are those before the action.
    `taken` and `advised`, the policy's own choice, have a lane for the same actions."""

    times: tuple[int, ...]
    observations: tuple[Lane, ...]
    beliefs: tuple[Lane, ...]
    taken: tuple[Lane, ...]
    advised: tuple[Lane, ...]
    rewards: tuple[float, ...]

    def validate(self) -> None:
        lanes = *self.observations, *self.beliefs, *self.taken, *self.advised
        lengths = {len(self.times), len(self.rewards), *(len(lane.levels) for lane in lanes)}
        is_sound = len(lengths) == 1 and len(self.taken) == len(self.advised)
        require(self.times and is_sound, "its lanes do not match")

    @classmethod
    def of(
        cls,
        steps: Array,
        probabilities: Array | None,
        policy: Policy,
        model: HiddenModel | None,
        is_log: bool,
    ) -> "Timeline":
        """Of the latest stretches, the most varied and, in a run by acting, the least exploratory.

        The policy acts by `probabilities[step, action]`. Where those are not known, nothing is
        advised.
        """
        time = steps["time"]
        advised = (
            np.full(len(steps), UNKNOWN) if probabilities is None else probabilities.argmax(axis=1)
        )
        begins = np.flatnonzero(time == 0 if not policy.continuing else time % _LENGTH == 0)
        begins = np.r_[0, begins[begins + _LENGTH <= len(steps)]][-_CANDIDATES:][::-1]

        def interest(begin: int) -> tuple[int, int]:
            own, taken = advised[begin:][:_LENGTH], steps["action"][begin:][:_LENGTH]
            return len(np.unique(own)), 0 if is_log else int((own == taken).sum())

        begin = max(begins, key=interest)
        shown, beliefs = slice(begin, begin + _LENGTH), tuple[Lane, ...]()
        own = steps[shown]
        if model is not None:
            before = min(time[begin], _RUN_UP)
            followed = steps[begin - before : shown.stop].copy()
            followed["time"][0] = 0
            believed = sparse.csr_array(model.beliefs(followed))[before:]
            beliefs = _lanes(model.states, believed, believed.sum(axis=0))
        seen = _marks(own["observation"], len(policy.observations))
        taken, chosen = (_marks(at, len(policy.actions)) for at in (own["action"], advised[shown]))
        uses = (taken + chosen).sum(axis=0)
        return cls(
            tuple(own["time"].tolist()),
            _lanes(policy.observations.names, seen, seen.sum(axis=0)),
            beliefs,
            _lanes(action_names(policy.actions), taken, uses),
            _lanes(action_names(policy.actions), chosen, uses),
            tuple(own["reward"].tolist()),
        )


def _marks(indices: Array, count: int) -> sparse.csr_array:
    """[step, index]: 1 where the step has that index."""
    known = np.flatnonzero(indices >= 0)
    return sparse.csr_array((np.ones(len(known)), (known, indices[known])), (len(indices), count))


def _lanes(names: Sequence[str], levels: sparse.csr_array, uses: Array) -> tuple[Lane, ...]:
    """Lanes for the columns of `levels` [step, name] with most `uses`, and one for the rest."""
    used = np.count_nonzero(uses > 0.05)
    kept = np.sort(
        np.argsort(-uses, kind="stable")[: used if used <= _MOST_LANES + 1 else _MOST_LANES]
    )
    table = levels[:, kept].toarray().T.astype(float)
    lanes = [
        (shortened(names[at], 90), at, row) for at, row in zip(kept.tolist(), table, strict=True)
    ]
    if used > len(kept):
        lanes.append(("others", -1, np.maximum(levels.sum(axis=1) - table.sum(axis=0), 0)))
    return tuple(Lane(name, at, tuple(row.round(2).tolist())) for name, at, row in lanes)
