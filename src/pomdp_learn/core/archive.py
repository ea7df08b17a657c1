"""Saved files: an .npz of plain arrays with a versioned JSON header, replaced atomically."""

import dataclasses
import functools
import json
import os
import re
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from types import GenericAlias
from typing import IO, Any, TypeVar, get_type_hints

import numpy as np

from pomdp_learn.core import limits
from pomdp_learn.core.errors import PomdpError, check_count
from pomdp_learn.core.migrations import upgraded
from pomdp_learn.core.validation import conformed

VERSION = 3
PathLike = str | os.PathLike[str]
Class = TypeVar("Class", bound=type)

_BY_TAG: dict[str, Any] = {}
_TAG_OF: dict[type, str] = {}
# What a file of each kind holds, by tag or type. `load_policy` checks for either kind of policy.
_CONTENTS: dict[str, Any] = {
    "agent": "agent",
    "findings": "findings",
    "live agent": ("agent", int),
    "checkpoint": ("job", "session", dict[str, Any]),
}
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def storable(tag: str) -> Callable[[Class], Class]:
    """Allow a dataclass or NamedTuple in saved files. The tag and its fields become file format.

    On loading, each field must fit its annotation. Then the object's `validate` method, if it has
    one, raises PomdpError for whatever else is unsound. An object's parts are validated before it.
    """

    def register(cls: Class) -> Class:
        _BY_TAG[tag], _TAG_OF[cls] = cls, tag
        return cls

    return register


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def check_not_input(path: PathLike, *inputs: PathLike) -> None:
    """Refuse to write to one of the files that are read, under whatever name.

    An input need not be a file at all: os.path says no where pathlib would raise.
    """
    for name in filter(os.path.isfile, inputs if os.path.isfile(path) else ()):  # noqa: PTH113
        if Path(path).samefile(name):
            raise PomdpError(f"{path} would replace the input {name}: choose another name")


def sync_folder(path: Path) -> None:
    """Make the renamings in a folder survive a power cut. Only POSIX can open a folder."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_partials(path: Path) -> None:
    """Remove what a process that was killed in `replacing(path)` left behind."""
    for partial in path.parent.glob(f".{path.name}.{'[0-9a-f]' * 8}.partial"):
        partial.unlink()


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def open_input(path: PathLike, limit: int) -> IO[bytes]:
    """Open a user's file, of at most `limit` bytes."""
    try:
        limits.check_limit(f"bytes in {path}", Path(path).stat().st_size, limit)
        return Path(path).open("rb")
    except OSError as error:
        raise PomdpError(f"{path}: {error.strerror}") from None


def save(path: PathLike, kind: str, content: Any) -> None:
    """Nothing is compressed, so `load` takes the file at any size."""
    arrays: dict[str, Any] = {}
    header = {"format": "pomdp-learn", "version": VERSION, "kind": kind}
    text = json.dumps(header | {"content": _encode(content, arrays)})
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def saved_as(path: Path) -> tuple[str, int] | None:
    """A saved file's kind and version. Its first bytes tell, so a damaged one is known too."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(512)
    found = re.search(rb'{"format": "pomdp-learn", "version": (\d+), "kind": "([a-z ]+)"', head)
    return (found[2].decode(), int(found[1])) if found and head.startswith(b"PK") else None


def load(path: PathLike, kind: str) -> Any:
    """The validated content of a file that `save` wrote as this `kind`, in any release so far."""
    with open_input(path, limits.UNLIMITED) as file:
        try:
            unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            gained = unpacked - os.fstat(file.fileno()).st_size
            limits.check_limit("bytes gained once unpacked", gained, limits.EXPANSION_BYTES)
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["version"] > VERSION:
                    raise PomdpError(
                        f"format version {header['version']} is newer than this release reads "
                        f"({VERSION}); upgrade pomdp-learn"
                    )
                check_count("the format version", header["version"])
                if header["kind"] != kind:
                    raise PomdpError(f"this is a saved {header['kind']}, not a {kind}")
                named = dict(arrays)
                content = _decode(upgraded(header["content"], named, header["version"]), named)
                return conformed("its content", content, _annotation(_CONTENTS.get(kind, Any)))
        except PomdpError as error:
            raise type(error)(f"{path}: {error}") from None
        except MemoryError:
            raise PomdpError(f"{path}: too large for the memory that is free, or damaged") from None
        except _DAMAGE as error:
            raise PomdpError(f"{path}: not a pomdp-learn {kind}, or a damaged one") from error


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if type(value) in _TAG_OF:
        names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
        fields = {name: _encode(getattr(value, name), arrays) for name in names}
        return {"tag": _TAG_OF[type(value)], "fields": fields}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple):
        is_plain = set(map(type, value)) <= {str, int}  # as are the labels of a large problem
        return {"tuple": value if is_plain else [_encode(item, arrays) for item in value]}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        # Each array serves once, so that no two fields share one that a kernel writes to.
        return np.asarray(arrays.pop(value["array"]), order="C")
    if "tuple" in value:
        return tuple(_decode(value["tuple"], arrays))
    if "dict" in value:
        return {key: _decode(item, arrays) for key, item in value["dict"].items()}
    fields = {name: _decode(item, arrays) for name, item in value["fields"].items()}
    return _validated(value["tag"], fields)


def _validated(tag: str, fields: dict[str, Any]) -> Any:
    cls = _BY_TAG[tag]
    types = _field_types(cls)
    try:
        built = cls(**{name: conformed(name, item, types[name]) for name, item in fields.items()})
        if hasattr(built, "validate"):
            built.validate()
    except PomdpError as error:
        raise type(error)(f"its {tag} is damaged: {error}") from None
    return built


_field_types = functools.cache(get_type_hints)


def _annotation(content: Any) -> Any:
    if isinstance(content, tuple):
        return GenericAlias(tuple, tuple(map(_annotation, content)))
    return _BY_TAG.get(content, content)
