"""How kernels are compiled.

Kernels allocate nothing and check no bounds: Python validates the input and owns the buffers.
"""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from pomdp_learn.kernels.cache import cache_folder

Index = Any
"""An index in a kernel. Casting one to np.int64 keeps Numba from compiling a callee again for
each literal or narrower integer, and an unsigned one skips the check for negative indices."""

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime (_nrt) arrays are not reference-counted, which would otherwise
# cost more than a simulation step does.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function, forceinline: bool = False) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    shared_setting = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder())
    try:
        return cast(Function, numba.njit(cache=True, forceinline=forceinline, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = shared_setting


def step_kernel(function: Function) -> Function:
    """A kernel that others inline, as it takes less time than passing its arguments would."""
    return kernel(function, forceinline=True)


def subkernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    compiled = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    return cast(Function, compiled)


class _RunningClock(event.Listener):
    """A clock that stands still while Numba compiles or loads machine code, in any thread.

    No update calls anything half way, so Python cannot switch threads in one.
    """

    def __init__(self) -> None:
        self._depth, self._paused_at, self._paused_for = 0, 0.0, 0.0

    def __call__(self) -> float:
        return (self._paused_at if self._depth else time.perf_counter()) - self._paused_for

    def on_start(self, _: Any) -> None:
        now = time.perf_counter()
        if not self._depth:
            self._paused_at = now
        self._depth += 1

    def on_end(self, _: Any) -> None:
        now = time.perf_counter()
        self._depth -= 1
        if not self._depth:
            self._paused_for += now - self._paused_at


class _CompileNotice(event.Listener):
    """Explains the pause, once a process."""

    said = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("pomdp_learn"):
            self.said = True
            logging.getLogger("pomdp_learn").info("Compiling kernels; later runs will reuse them.")

    def on_end(self, compilation: Any) -> None:
        """Nothing more needs saying."""


running_seconds = _RunningClock()
event.register("numba:compiler_lock", running_seconds)
event.register("numba:compile", _CompileNotice())
