"""Whole lines from a pipe or a growing file, and the place to resume from."""

from __future__ import annotations

import hashlib
import json
import os
import select
import stat
import time
from collections.abc import Callable, Iterator
from typing import Any

MAX_LINE = 1 << 20
_CHUNK, _MARK, _WAIT = 1 << 16, 1024, 0.1


class Lines:
    def __init__(self, path: str, follow: bool, position: Any, note: Callable[[str], None]) -> None:
        self._path, self._follow, self._note = path, follow, note
        self._file = os.dup(0) if path == "-" else os.open(path, os.O_RDONLY)
        self._regular = stat.S_ISREG(os.fstat(self._file).st_mode)
        if path == "-":  # a file sent in with < can be resumed too, but it ends as a pipe does
            self._regular = self._regular and os.lseek(self._file, 0, os.SEEK_CUR) == 0
            self._follow = False
        self.ended = False
        #: Whether it has turned to another file, which the last checkpoint cannot lead to.
        self.turned = False
        self._rewind()
        if self._regular and position and position.get("offset"):
            if self._fingerprint(position["offset"]) == position["fingerprint"]:
                self._offset, self.number = position["offset"], position["line"]
                self._read_to, self._mark = self._offset, position["fingerprint"]
            else:
                note(f"{path} is not the file of the checkpoint, so it is read from its start")

    def _rewind(self) -> None:
        #: The lines given so far, and where they end.
        self.number = self._offset = 0
        self._read_to, self._rest = 0, b""
        self._mark = self._fingerprint(0) if self._regular else ""

    def position(self) -> dict[str, Any]:
        """Ask between calls of `read`."""
        if not self._regular:
            return {}
        return {"offset": self._offset, "line": self.number, "fingerprint": self._mark}

    def read(self) -> Iterator[bytes]:
        """Yield the lines that have come, after a short wait if need be. Use them all."""
        if not self._regular:
            if select.select([self._file], [], [], _WAIT)[0]:
                chunk = os.read(self._file, _CHUNK)
                self.ended = not chunk
                yield from self._split(chunk or b"\n")
            return
        if self._fingerprint(self._offset) != self._mark:
            self._note(f"{self._path} has been rewritten, so it is read from its start")
            self.turned = True
            self._rewind()
        # Asking before the read means that nothing written to the old file until then is missed.
        replaced = self._follow and self._replaced()
        if chunk := os.pread(self._file, _CHUNK, self._read_to):
            yield from self._split(chunk)
        elif replaced:
            yield from self._split(b"\n")
            os.close(self._file)
            self._file, self.turned = os.open(self._path, os.O_RDONLY), True
            self._rewind()
        elif self._rest and _is_whole(self._rest):
            self._offset, rest, self._rest = self._read_to, self._rest, b""
            self._mark = self._fingerprint(self._offset)
            yield rest
        elif self._follow:
            time.sleep(_WAIT)
        else:
            self.ended = True
            if self._rest.strip():
                self._note(f"line {self.number + 1:,} is unfinished, and is left for the next run")

    #: Lines have no time of their own, and a quiet source has nothing on its way.
    timestamp, caught_up = None, True

    @property
    def place(self) -> str:
        return f"Line {self.number:,}"

    def close(self) -> None:
        os.close(self._file)

    def _split(self, chunk: bytes) -> Iterator[bytes]:
        self._read_to += len(chunk)
        *lines, rest = (self._rest + chunk).split(b"\n")
        # An endless line keeps just enough of itself to be refused.
        self._rest = rest[: MAX_LINE + 1]
        if lines:
            self._offset = self._read_to - len(rest)
            self._mark = self._fingerprint(self._offset) if self._regular else ""
        for line in lines:
            self.number += 1
            yield line

    def _fingerprint(self, offset: int) -> str:
        """Stand for the file up to `offset`, by the first and last of those bytes."""
        size = min(offset, _MARK)
        ends = (os.pread(self._file, size, start) for start in (0, offset - size))
        return hashlib.sha256(b"".join(ends)).hexdigest()

    def _replaced(self) -> bool:
        try:
            new = os.stat(self._path)
        except FileNotFoundError:
            return False
        # Until the new file has a line, the writer may still be on the old one.
        return new.st_size > 0 and not os.path.samestat(new, os.fstat(self._file))


def _is_whole(line: bytes) -> bool:
    """Whether a last line lacks only its line end."""
    try:
        return line.rstrip().endswith(b"}") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
