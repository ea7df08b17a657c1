"""A file of JSON lines that only ever holds entries that are whole and on disk."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pomdp_learn.core import archive


class Journal:
    """Read its `lines`, or `clear` it, before appending: that finds where the last one ends."""

    def __init__(self, path: Path) -> None:
        self.path, self._end = path, 0

    def lines(self) -> Iterator[bytes]:
        """What follows the last newline was cut short, and so was never acknowledged."""
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in file:
                    if line.endswith(b"\n"):
                        self._end += len(line)
                        yield line

    def append(self, entry: Any) -> None:
        """If this raises, the entry is not in the journal."""
        line = json.dumps(entry).encode() + b"\n"
        try:
            with self.path.open("ab") as file:
                file.truncate(self._end)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
            if not self._end:  # the file may be new
                archive.sync_folder(self.path.parent)
        except BaseException:
            with suppress(OSError):
                os.truncate(self.path, self._end)
            raise
        self._end += len(line)

    def clear(self) -> None:
        self.path.write_bytes(b"")
        self._end = 0
