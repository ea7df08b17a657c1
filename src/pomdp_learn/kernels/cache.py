"""Where compiled kernels are kept.

Numba notices a change to a kernel's own file, but not to a callee or a constant in another. So
each version of the kernels' files, of all that they import, and of Numba has a folder of its own.
"""

import atexit
import functools
import hashlib
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numba
import platformdirs

from pomdp_learn.kernels.options import BOUNDS_CHECKED, LANES

_NAME = "pomdp-learn"
_PACKAGE = Path(__file__).parents[1]
_KEY = re.compile(r"[0-9a-f]{16}(-\d+(-checked)?)?")
_KERNEL = re.compile(r"\n@(?:\w*kernel|intrinsic)\b")
_IMPORT = re.compile(r"from pomdp_learn\.([\w.]+) import (.*)")
_KEPT_FOLDERS, _KEPT_SECONDS = 4, 24 * 3600


@functools.cache
def cache_folder() -> Path:
    """The folder in the user's cache or, where none can be written, one for this process alone."""
    try:
        chosen = numba.config.CACHE_DIR
        # With no home, expanduser raises where platformdirs has left a "~" in place.
        root = Path(chosen, _NAME) if chosen else platformdirs.user_cache_path(_NAME).expanduser()
        folder = root / f"{fingerprint(_PACKAGE)}-{LANES}{'-checked' * BOUNDS_CHECKED}"
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        # This proves it writable, and its entry, however brief, dates the folder's last use.
        tempfile.NamedTemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        folder = Path(tempfile.mkdtemp(prefix=f"{_NAME}-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return folder
    if is_new:
        remove_stale(root)
    return folder


def fingerprint(package: Path) -> str:
    """A hash of Numba's version, and of the source files that can affect a kernel."""
    sources = {
        ".".join(path.relative_to(package).with_suffix("").parts): path.read_text("utf-8")
        for path in package.rglob("[!.]*.py")  # editors' lock files begin with a dot
    }
    needed = {name for name, text in sources.items() if _KERNEL.search(text)}
    waiting = list(needed)
    while waiting:
        for module, names in _IMPORT.findall(sources[waiting.pop()]):
            imported = {module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))}
            waiting += (new := imported & sources.keys() - needed)
            needed |= new
    content = numba.__version__, [(name, sources[name]) for name in sorted(needed)]
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def remove_stale(root: Path) -> None:
    """Remove our folders in `root`, but for the four last used, and any used within a day."""
    with suppress(FileNotFoundError):  # another process is doing the same
        used = [
            (each.stat().st_mtime, each) for each in root.iterdir() if _KEY.fullmatch(each.name)
        ]
        for when, folder in sorted(used, reverse=True)[_KEPT_FOLDERS:]:
            if when < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
