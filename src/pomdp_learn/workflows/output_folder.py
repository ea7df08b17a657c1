"""A locked folder for results, which never replaces or removes a file that it did not write."""

import hashlib
import itertools
import json
import re
import shutil
import warnings
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import ClassVar, Self

from filelock import FileLock, Timeout

from pomdp_learn.core import archive
from pomdp_learn.core.archive import PathLike
from pomdp_learn.core.errors import PomdpError, PomdpWarning

_LOCK, _PRIVATE = ".lock", ".pomdp-learn"


class OutputFolder:
    """Files are written to `staging`, and `publish` moves them in once all are on disk.

    A record lists the digest of each published file. One that is not listed, or has been edited
    since, is the user's. The lock dies with the process.
    """

    kind: ClassVar[str]

    def __init__(self, path: PathLike, check: Callable[[Self], None] = lambda _: None) -> None:
        """`check` raises if the folder will not do, and the folder is then left as it was."""
        self.path = Path(path)
        self.staging = self.staging_in(path)
        self._record = self.path / _PRIVATE / f"{self.kind}.json"
        if self.path.exists() and not self.path.is_dir():
            raise PomdpError(f"{path} is a file, not a folder")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = self.path / _LOCK
        if not lock.exists():
            check(self)
        elif not lock.is_file() or lock.stat().st_size:  # locking it could empty it
            raise PomdpError(f"{lock} is another program's: choose another folder")
        self._lock = FileLock(lock)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise PomdpError(f"{path} is in use by another run") from None
        try:
            check(self)
        except BaseException:
            self._lock.release()
            raise

    @classmethod
    def staging_in(cls, path: PathLike) -> Path:
        return Path(path, _PRIVATE, f"next-{cls.kind}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @property
    def is_empty(self) -> bool:
        return all(entry.name in (_LOCK, _PRIVATE) for entry in self.path.iterdir())

    def own_files(self) -> dict[str, str]:
        """The digests, by name, of the published files that are still as they were written."""
        if not self._record.exists():
            return {}
        try:
            listed = json.loads(self._record.read_bytes())
            found = {
                entry.name: _digest(entry)
                for entry in self.path.iterdir()
                if entry.name in listed and is_plain_file(entry)
            }
            return {name: digest for name, digest in found.items() if digest in listed[name]}
        except (ValueError, TypeError):
            raise PomdpError(f"{self._record} is damaged: delete it to go on") from None

    def claim(self, name: str) -> None:
        """Begin the record with this file, if there is none."""
        if not self._record.exists():
            self._record.parent.mkdir(exist_ok=True)
            archive.write_text(self._record, json.dumps({name: [_digest(self.path / name)]}))

    def clear_staging(self) -> None:
        if self.staging.exists():
            shutil.rmtree(self.staging)
        self.staging.mkdir(parents=True)

    def publish(self, names: Sequence[str], kept: Container[str] | None = None) -> dict[str, Path]:
        """Move these staged files in, and say where each went.

        If `kept` is given, our other files are removed, but for those with these names.
        """
        own = self.own_files()
        targets = {name: self._place_for(name, own) for name in names}
        # Both versions of a file are listed, so that a crash in between disowns neither.
        record = {name: [digest] for name, digest in own.items()}
        for name, target in targets.items():
            record.setdefault(target.name, []).append(_digest(self.staging / name))
        archive.write_text(self._record, json.dumps(record, indent=2) + "\n")
        for name, target in targets.items():
            (self.staging / name).replace(target)
        for name in own.keys() - {target.name for target in targets.values()}:
            usual = re.sub(r"-\d+\.", ".", name)  # result-2.json stands for result.json
            if usual in targets or (kept is not None and usual not in kept):
                (self.path / name).unlink()
        archive.sync_folder(self.path)
        for name, target in targets.items():
            if target.name != name:
                message = f"{self.path / name} is yours, so the {self.kind}'s is {target.name}"
                warnings.warn(message, PomdpWarning, stacklevel=2)
        return targets

    def _place_for(self, name: str, own: dict[str, str]) -> Path:
        wanted = self.path / name
        spares = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
        places = itertools.chain([wanted], spares)
        return next(place for place in places if place.name in own or not is_taken(place))


def is_taken(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
