"""Cells that hold lists, arrays or dicts, spread over a column for each of their entries."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pomdp_learn.data.rows import KeyPath, place_of
from pomdp_learn.formats.roles import check_width, is_observation_header

_SEQUENCES = list, tuple, np.ndarray


def part_name(header: str, path: KeyPath) -> str:
    """What the part at `path` of a column's cells is called, as an environment would call it."""
    if not path:
        return header
    return place_of(path if is_observation_header(header) else (header, *path))


def spread(cells: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """The path and the cells of each column that is within a column.

    A list of one entry is that entry, and lists of differing lengths stay as they are.
    """
    if hasattr(cells, "to_arrow") and "Object" not in str(cells.dtype):  # Polars
        cells = cells.to_arrow()
    parts = _arrow_parts(cells) if hasattr(cells, "null_count") else _python_parts(cells)
    if not parts:
        yield path, cells
        return
    check_width(len(parts))
    for key, part in parts.items():
        yield from spread(part, path if key == 0 and len(parts) == 1 else (*path, key))


def _arrow_parts(cells: Any) -> dict[Any, Any]:
    import pyarrow.compute as pc

    kind = str(getattr(cells, "type", ""))
    if kind.startswith("struct"):
        return dict(zip((field.name for field in cells.type), cells.flatten(), strict=True))
    if not kind.startswith(("list", "large_list", "fixed_size_list")):
        return {}
    lengths = pc.unique(pc.list_value_length(cells)).drop_null().to_pylist()
    if len(lengths) != 1:
        return {}
    check_width(lengths[0])
    return {at: pc.list_element(cells, at) for at in range(lengths[0])}


def _python_parts(cells: Any) -> dict[Any, Any]:
    if isinstance(cells, np.ndarray) and cells.ndim > 1:
        check_width(math.prod(cells.shape[1:]))
        return dict(enumerate(cells.swapaxes(0, 1)))
    if getattr(getattr(cells, "dtype", None), "kind", "O") != "O":
        return {}
    first = next((cell for cell in cells if not _is_missing(cell)), None)
    kind = Mapping if isinstance(first, Mapping) else _SEQUENCES
    if not isinstance(first, kind) or getattr(first, "ndim", 1) == 0:
        return {}
    check_width(getattr(first, "size", len(first)))
    rows: list[Any] = [None if _is_missing(cell) else cell for cell in cells]
    filled = [row for row in rows if row is not None]
    if not all(isinstance(row, kind) for row in filled):
        return {}
    if kind is Mapping:
        keys = dict.fromkeys(key for row in filled for key in row)
        check_width(len(keys))
        return {str(key): [(row or {}).get(key) for row in rows] for key in keys}
    if len(set(map(len, filled))) > 1:
        return {}
    if len(filled) == len(rows) and isinstance(first, np.ndarray):
        with suppress(ValueError):
            return _python_parts(np.stack(rows))
    blank = [None] * len(first)
    return dict(enumerate(zip(*(blank if row is None else row for row in rows), strict=True)))


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell)
