"""How kernels are compiled and cached.

Kernels allocate nothing and check no bounds: Python validates the input and owns the buffers.
"""

import atexit
import functools
import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Index = Any
"""An index in a kernel. Casting one to np.int64 keeps Numba from compiling a callee again for
each literal or narrower integer, and an unsigned one skips the check for negative indices."""

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime (_nrt) arrays are not reference-counted, which would otherwise
# cost more than a simulation step does.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = Path(__file__).parents[2]


def kernel(function: Function, forceinline: bool = False) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    shared_setting = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_folder() / _fingerprint(function.__module__))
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


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash a module with all that it imports, as Numba misses changes to a callee's file."""
    source = _SOURCES.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imported = re.findall(rb"^from (pomdp_learn\.\w+\.[\w.]+) import", source, re.MULTILINE)
    parts = [source, *(_fingerprint(name.decode()).encode() for name in imported)]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


@functools.cache
def _cache_folder() -> Path:
    """The user's cache folder or, where that is read-only, a private one for this process."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(numba.config.CACHE_DIR or home) / "pomdp-learn"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="pomdp-learn-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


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


event.register("numba:compile", _CompileNotice())
