"""How objects show themselves in a notebook, though the layer that draws them lies above."""

from functools import singledispatch


@singledispatch
def as_html(shown: object) -> str | None:
    """report/notebook.py registers each type. None makes a notebook print the `repr`."""
    return None


class Displayed:
    def _repr_html_(self) -> str | None:
        return as_html(self)
