"""Ways to switch one mechanism off, so that the source needs no option for it."""

import contextlib
import inspect
import sys
import textwrap
from unittest.mock import patch

nothing = contextlib.nullcontext


def setting(owner, name, value):
    return lambda: patch.object(owner, name, value)


def returning(owner, name, value):
    return setting(owner, name, lambda *_: value)


def rewriting(owner, name, old, new):
    """The function, method or property, with `new` in place of `old` in its source."""
    found = inspect.getattr_static(owner, name)
    function = getattr(found, "func", None) or getattr(found, "fget", None) or inspect.unwrap(found)
    source, made = textwrap.dedent(inspect.getsource(function)), {}
    assert old in source, f"{name} no longer says {old!r}"
    exec(source.replace(old, new), vars(sys.modules[function.__module__]), made)
    if hasattr(made[name], "__set_name__"):
        made[name].__set_name__(owner, name)
    return setting(owner, name, made[name])


def together(*switches):
    @contextlib.contextmanager
    def all_off():
        with contextlib.ExitStack() as stack:
            for switch in switches:
                stack.enter_context(switch())
            yield

    return all_off
