"""What is known of a problem before any experience of it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array
from pomdp_learn.core.discounts import DEFAULT_DISCOUNT
from pomdp_learn.core.errors import check_count, check_number
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.data.columns import Column, Observed
from pomdp_learn.data.seen import Seen
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.policy import Controller


@storable("task")
@dataclass(frozen=True)
class Task:
    """All that a learner knows in advance.

    `query_cost` is None without an oracle, `steps` is the budget if there is one, and `offline`
    says that no experience will follow the log. `complete` is the user's word that the log holds
    everything that its decisions were based on.

    Where observations are rows, `columns` is set and steps hold the indices of rows in a table.
    `observations` then has the symbols of `encoder`, or one symbol if there is none. `encoder` and
    `masks` [mask, action] are set only on the task that a learner makes for its encoded steps.
    """

    actions: Alphabet
    observations: Alphabet
    discount: float = DEFAULT_DISCOUNT
    continuing: bool = False
    query_cost: float | None = None
    steps: int | None = None
    offline: bool = False
    seed: int = 0
    columns: tuple[Column, ...] | None = None
    encoder: Encoder | None = None
    masks: Array | None = field(default=None, compare=False)
    complete: bool = False

    @classmethod
    def of(cls, actions: Alphabet, observed: Observed, *rest: Any, **more: Any) -> "Task":
        """A task whose observations are labels or rows. The other fields follow as usual."""
        if isinstance(observed, Alphabet):
            return cls(actions, observed, *rest, **more)
        more["columns"] = observed
        return cls(actions, Encoder.blind(observed).symbols, *rest, **more)

    def __post_init__(self) -> None:
        check_number("discount", self.discount, 0, 1)
        check_count("seed", self.seed, 0)
        if self.query_cost is not None:
            check_number("query_cost", self.query_cost, 0)

    def __deepcopy__(self, memo: Any) -> "Task":
        return self

    def validate(self) -> None:
        if encoder := self.policy_fields["encoder"]:
            require(len(self.observations) == len(encoder.combinations), "its symbols are wrong")
        if self.masks is not None:
            check_array("masks", self.masks, bool, (None, len(self.actions)))
            Seen(None, self.masks).validate()

    @property
    def observed(self) -> Observed:
        """The columns of a row task, or the labels of any other."""
        return self.observations if self.columns is None else self.columns

    @property
    def policy_fields(self) -> dict[str, Any]:
        """What any policy for this task says about it."""
        names = "actions", "observations", "discount", "continuing"
        encoder = self.encoder or self._blind
        return {name: getattr(self, name) for name in names} | {"encoder": encoder}

    @cached_property
    def _blind(self) -> Encoder | None:
        return None if self.columns is None else Encoder.blind(self.columns)

    def random_policy(self) -> Controller:
        return Controller.uniform(**self.policy_fields)

    def constant_policy(self, action: int) -> Controller:
        return Controller.blind(np.arange(len(self.actions)) == action, **self.policy_fields)
