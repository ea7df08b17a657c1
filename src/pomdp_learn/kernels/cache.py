"""Where compiled kernels are kept."""

import atexit
import functools
import hashlib
import re
import shutil
import tempfile
from pathlib import Path

import numba
import platformdirs

from pomdp_learn.kernels.options import BOUNDS_CHECKED, LANES

_NAME = "pomdp-learn"
_SOURCES = Path(__file__).parents[2]


def folder_for(module: str) -> Path:
    """The folder for a module's kernels, which changes with anything that they are built from."""
    return _root() / f"{_fingerprint(module)}-{LANES}{'-checked' * BOUNDS_CHECKED}"


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash a module with all that it imports, as Numba misses changes to a callee's file."""
    source = _SOURCES.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imported = re.findall(rb"^from (pomdp_learn\.\w+\.[\w.]+) import", source, re.MULTILINE)
    parts = [source, *(_fingerprint(name.decode()).encode() for name in imported)]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


@functools.cache
def _root() -> Path:
    """The user's cache folder or, where none can be written to, one for this process alone."""
    try:
        chosen = numba.config.CACHE_DIR
        # With no home, expanduser raises where platformdirs has left a "~" in place.
        root = Path(chosen, _NAME) if chosen else platformdirs.user_cache_path(_NAME).expanduser()
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except (OSError, RuntimeError):
        root = Path(tempfile.mkdtemp(prefix=f"{_NAME}-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
