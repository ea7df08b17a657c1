"""Which discount a job uses."""

from pomdp_learn.core.errors import check_number

DEFAULT_DISCOUNT = 0.95


def chosen_discount(*preferred: float | None) -> float:
    """The first that is not None, in the order: given, the problem's, the policy's. Else 0.95."""
    discount = next((option for option in preferred if option is not None), DEFAULT_DISCOUNT)
    check_number("discount", discount, 0, 1)
    return discount


def planning_discount(discount: float | None, continuing: bool) -> float:
    """Average reward, and undiscounted return, are first planned for over about 100 steps."""
    return 0.99 if continuing or discount is None or discount == 1 else discount
