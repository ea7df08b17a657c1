"""What is known of a problem before any experience of it."""

from dataclasses import dataclass
from typing import Any

from pomdp_learn.core.archive import storable
from pomdp_learn.core.discounts import DEFAULT_DISCOUNT
from pomdp_learn.core.errors import check_count, check_number
from pomdp_learn.data.alphabet import Alphabet
from pomdp_learn.policies.policy import Controller


@storable("task")
@dataclass(frozen=True)
class Task:
    """All that a learner knows in advance.

    `query_cost` is None without an oracle, `steps` is the budget if there is one, and `offline`
    says that no experience will follow the log.
    """

    actions: Alphabet
    observations: Alphabet
    discount: float = DEFAULT_DISCOUNT
    continuing: bool = False
    query_cost: float | None = None
    steps: int | None = None
    offline: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("discount", self.discount, 0, 1)
        check_count("seed", self.seed, 0)
        if self.query_cost is not None:
            check_number("query_cost", self.query_cost, 0)

    @property
    def policy_fields(self) -> dict[str, Any]:
        """What any policy for this task says about it."""
        names = "actions", "observations", "discount", "continuing"
        return {name: getattr(self, name) for name in names}

    def random_policy(self) -> Controller:
        return Controller.uniform(**self.policy_fields)
