"""Values as text for people."""

from typing import Any


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{round(cell, 12) + 0:.4g}"
    return "" if cell is None else f"{cell:,}" if type(cell) is int else str(cell)


def printable(text: str) -> str:
    """Control characters spelled out, so that a label cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
