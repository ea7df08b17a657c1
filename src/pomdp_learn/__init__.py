"""Learn a small, readable policy for a system that you can only partly observe.

>>> import pomdp_learn as pl
>>> run = pl.learn(pl.make("shuttle"), steps=2_000)
>>> run.value > 7.9
True
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pomdp_learn.running.registration import register_built_ins

if TYPE_CHECKING:
    from pomdp_learn.api import *  # noqa: F403

__version__ = "0.3.0"

register_built_ins()


# The public names are imported on first use, so that importing the package loads no compiler.
def __getattr__(name: str) -> Any:
    if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
        return getattr(import_module("pomdp_learn.api"), name)
    raise AttributeError(f"module 'pomdp_learn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")
