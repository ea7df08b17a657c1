"""How kernels are compiled.

Kernels allocate nothing and check no bounds: Python validates the input and owns the buffers.
"""

import gc
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.registry import CPUDispatcher

from pomdp_learn.kernels.cache import cache_folder
from pomdp_learn.kernels.pipeline import CalleeCompiler, EntryCompiler

Index = Any
"""An index in a kernel. Casting one to np.int64 keeps Numba from compiling a callee again for
each literal or narrower integer, and an unsigned one skips the check for negative indices."""

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime (_nrt) arrays are not reference-counted, which would otherwise
# cost more than a simulation step does.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Kernel(CPUDispatcher):
    """Python calls this, and other kernels call its `callee`, which needs no unboxing code."""

    callee: CPUDispatcher

    @property
    def _numba_type_(self) -> Any:
        return self.callee._numba_type_

    def compile(self, signature: Any) -> Any:
        """Numba makes millions of objects, and collecting meanwhile takes a tenth of its time."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if was_collecting:
                gc.enable()


def kernel(function: Function, forceinline: bool = False) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    entry = _Kernel(
        function, targetoptions={"nopython": True, **_OPTIONS}, pipeline_class=EntryCompiler
    )
    entry.callee = subkernel(function, forceinline)
    shared_setting = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder())
    try:
        entry.enable_caching()
    finally:
        numba.config.CACHE_DIR = shared_setting
    return cast(Function, entry)


def step_kernel(function: Function) -> Function:
    """A kernel that others inline, as it takes less time than passing its arguments would."""
    return kernel(function, forceinline=True)


def subkernel(function: Function, forceinline: bool = True) -> Function:
    """Compile a function that only other kernels call."""
    options = {"no_cpython_wrapper": True, "pipeline_class": CalleeCompiler, **_OPTIONS}
    return cast(Function, numba.njit(forceinline=forceinline, **options)(function))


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
