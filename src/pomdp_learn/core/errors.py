"""The errors that this package raises on purpose."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


class PomdpError(ValueError):
    """Bad input. The message names the cause."""


class LimitError(PomdpError):
    """Input beyond a stated limit."""


class StoppedError(PomdpError):
    """A run could not go on. `run` holds what it had learned."""

    run: Any = None


class PomdpWarning(UserWarning):
    """A result that should be read with care."""


def explained(error: BaseException) -> str:
    """One of our own messages as it is, and any other with the name of its kind."""
    return str(error) if isinstance(error, PomdpError) else f"{type(error).__name__}: {error}"


def unknown(kind: str, name: object, choices: Iterable[str]) -> PomdpError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    options = list(choices)
    nearest = difflib.get_close_matches(str(name).lower(), options[:1000], n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(options[:20]) + (", ..." if len(options) > 20 else "")
    return PomdpError(f"unknown {kind} {name!r}.{hint} Choose from: {listed}")


def check_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not (math.isfinite(value) and low <= float(value) <= high)
    ):
        raise PomdpError(f"{name} must be a number {_span(low, high)}, not {value!r}")


def check_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise PomdpError(f"{name} must be a whole number {_span(low, high)}, not {value!r}")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise unknown(name, value, map(str, choices))


def _span(low: float, high: float) -> str:
    if low == -math.inf:
        return "that is finite"
    return f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
