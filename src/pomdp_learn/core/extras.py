"""Packages that only some jobs need, which are installed as extras."""

import importlib
from typing import Any

from pomdp_learn.core.errors import PomdpError


def optional_module(name: str, extra: str) -> Any:
    """The module `name`, or else an error that says which `extra` installs it."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise PomdpError(f"this needs the {extra} extra: pip install '.[{extra}]'") from None
