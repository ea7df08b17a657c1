"""Checks on what a saved file holds, made before any of it reaches a kernel."""

import math
from collections.abc import Sequence
from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import PomdpError

LARGEST = 1e100
"""The usual bound on a stored number: far above any real total, and its square is finite."""


def require(condition: Any, complaint: str) -> None:
    if not condition:
        raise PomdpError(complaint)


def check_array(
    name: str,
    array: Any,
    dtype: Any,
    shape: tuple[int | None, ...],
    low: float = -LARGEST,
    high: float = LARGEST,
) -> None:
    """Require this dtype, this shape (None is any length) and `low <= entry <= high`."""
    require(isinstance(array, np.ndarray), f"{name} must be an array")
    require(array.dtype == dtype, f"{name} must hold {np.dtype(dtype)}, not {array.dtype}")
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    require(fits, f"{name} must have shape {shape}, not {array.shape}".replace("None", "any"))
    if array.size and not array.dtype.names:
        check_range(name, array, low, high)


def check_range(name: str, numbers: Any, low: float = -LARGEST, high: float = LARGEST) -> None:
    """Require `low <= number <= high`, which NaN never meets, of one number or of many."""
    numbers = np.asarray(numbers)
    if numbers.size and not low <= float(numbers.min()) <= float(numbers.max()) <= high:
        raise PomdpError(f"{name} must be from {low:g} to {high:g}")


def conformed(name: str, value: Any, annotation: Any) -> Any:
    """A decoded value as its annotated type, with the items of containers checked too."""
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if annotation is Any:
        return value
    if annotation == Array:
        origin = np.ndarray
    if origin in (Union, UnionType):
        if value is None and NoneType in parts:
            return None
        for option in parts:
            with suppress(PomdpError):
                return conformed(name, value, option)
    elif origin is bool:
        # A flag is stored as its user gave it, which may be 1 or None.
        if isinstance(value, int | float | str | None):
            return bool(value)
    elif origin is float:
        if type(value) in (int, float) and not math.isnan(value):
            return float(value)
    elif origin is int:
        if type(value) is int:
            return value
    elif isinstance(value, origin):
        if origin is dict:
            return {key: conformed(name, item, parts[1]) for key, item in value.items()}
        if origin not in (list, tuple, Sequence):
            return value
        kinds = parts if origin is tuple and ... not in parts else parts[:1] * len(value)
        if type(value) in (list, tuple) and len(kinds) == len(value):
            return type(value)(map(conformed, [name] * len(value), value, kinds))
    raise PomdpError(f"{name} is of the wrong type")
