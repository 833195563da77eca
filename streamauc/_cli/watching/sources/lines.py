"""Reads whole lines from a pipe, or from a log file that grows and is rotated.

`sources/__init__.py` lists what each source must offer. `resuming` finds the place in a log to
start from. `rotation` finds its other files, and defines the *prefix* that identifies each.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import stat
import time
from collections.abc import Collection, Iterator

from streamauc._cli.rendering.terminal import note
from streamauc._cli.watching.checkpoints import Position
from streamauc._cli.watching.sources.resuming import (
    LogPosition,
    ResumePoint,
    find_in_rotated_files,
    find_resume_point,
)
from streamauc._cli.watching.sources.rotation import LogFile, LogFolder, StillRotatingError

#: The most bytes that the line of an event may have.
MAX_LINE = 1 << 20
_CHUNK_BYTES = 1 << 16
#: How long a read waits for more, in seconds.
_WAIT = 0.1
#: This many finished files are remembered, so that none is read twice under a new name.
_MOST_FINISHED = 8
_STDIN = 0


def open_lines(
    path: str, follow: bool, position: Position, excluded: Collection[str]
) -> PipeLines | FileLines:
    """Open a log or a pipe, or standard input for the path "-".

    `excluded` has the real paths of the files that a search of the log's folder must not open.
    """
    if path == "-":
        file = LogFile("standard input", os.dup(_STDIN))
        # A file that is sent in with < can be resumed too, but it ends as a pipe does.
        if stat.S_ISREG(file.status().st_mode) and os.lseek(_STDIN, 0, os.SEEK_CUR) == 0:
            return FileLines(file.name, file, None, position, follow=False)
        return PipeLines(file)

    folder = LogFolder(path, excluded)
    if not os.path.exists(path):
        return FileLines(path, None, folder, position, follow=follow)
    file = LogFile.open(path)
    if stat.S_ISREG(file.status().st_mode):
        return FileLines(path, file, folder, position, follow=follow)
    return PipeLines(file)


class _LineSplitter:
    """What pipes and files share: cutting chunks of bytes into lines, and numbering those."""

    #: Unlike Kafka's messages, lines have no timestamp.
    timestamp = None
    #: A pipe or a file that gives no line has none on its way.
    caught_up = True

    def __init__(self, file: LogFile) -> None:
        self._file = file
        self.ended = False
        #: How many lines of the file have been yielded.
        self._line_count = 0
        #: The start of a line whose end has not come yet.
        self._partial_line = b""

    @property
    def place(self) -> str:
        """Where the last line lay, in words."""
        return f"Line {self._line_count:,}"

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def _split(self, chunk: bytes) -> Iterator[bytes]:
        """Yield the lines that end in this chunk, and keep the rest for the next one."""
        *lines, rest = (self._partial_line + chunk).split(b"\n")
        # An endless line keeps just enough of itself to be refused as too long.
        self._partial_line = rest[: MAX_LINE + 1]
        for line in lines:
            self._line_count += 1
            yield line


class PipeLines(_LineSplitter):
    """The lines of a pipe."""

    def read(self) -> Iterator[bytes]:
        """Yield the lines that have come, after a short wait if need be. Take them all."""
        readable, _, _ = select.select([self._file.descriptor], [], [], _WAIT)
        if not readable:
            return
        chunk = os.read(self._file.descriptor, _CHUNK_BYTES)
        if not chunk:
            self.ended = True
            chunk = b"\n"  # The last line may lack its line end.
        yield from self._split(chunk)

    def position(self) -> Position:
        """Return no entries, since a pipe cannot be resumed."""
        return {}


class FileLines(_LineSplitter):
    """The lines of a log: first what is left of its rotated files, and then the one at its path."""

    def __init__(
        self,
        path: str,
        file: LogFile | None,
        folder: LogFolder | None,
        position: Position,
        *,
        follow: bool,
    ) -> None:
        """Resume a log at the checkpoint's position.

        `file` is the one at the `path`, if there is one. Standard input has no `folder`.
        """
        self._path = path
        self._folder = folder
        self._follow = follow
        saved = LogPosition.from_checkpoint(position, path)
        self._finished = [] if saved is None else saved.finished

        start = None
        while start is None:
            with contextlib.suppress(StillRotatingError):
                start = find_resume_point(path, file, folder, saved)
        if file is not None and file is not start.file:
            file.close()
        super().__init__(start.file)
        self._go_to(start)

    def read(self) -> Iterator[bytes]:
        """Yield the lines that have come, after a short wait if need be. Take them all."""
        try:
            if self._file.prefix(self._prefix.size) != self._prefix:
                self._leave_rewritten_file()
            if self._has_unread_bytes():
                yield from self._read_chunk()
                return
            next_file = None if self._is_at_path() else self._open_next_file()
        except StillRotatingError:
            return  # The next call looks again.

        if next_file is None:
            yield from self._wait_at_end()
        elif self._has_unread_bytes():  # The old file was written to during the search.
            next_file.close()
        else:
            yield from self._finish_file()
            self._switch_to(next_file)

    def position(self) -> Position:
        """Return the place after the lines that have been yielded. Ask between calls of `read`."""
        return self._log_position().to_checkpoint()

    @property
    def place(self) -> str:
        """Where the last line lay, in words. A rotated file is named."""
        if self._file.name == self._path:
            return super().place
        return f"{super().place} of {os.path.basename(self._file.name)}"

    def end_of_log(self) -> os.stat_result | None:
        """Return the status of the log's newest file, or None if there is no file at its path."""
        try:
            return os.stat(self._path) if self._folder else self._file.status()
        except FileNotFoundError:
            return None

    def has_reached(self, end: os.stat_result | None) -> bool:
        """Whether all has been read that the log had when `end_of_log` returned this."""
        if self._is_at_end:
            return True
        if end is None:
            return False
        return end.st_ino == self._status.st_ino and end.st_size <= self._bytes_read

    # Reading one file.

    def _go_to(self, start: ResumePoint) -> None:
        """Read on from a place in this file or in another."""
        self._file = start.file
        self._line_count = start.line_count
        self._partial_line = b""
        #: This counts the bytes of `_partial_line` too, whereas `_prefix` ends before them.
        self._bytes_read = start.offset
        #: Whether the last read found the end of the log.
        self._is_at_end = False
        self._move_position(start.offset)

    def _move_position(self, offset: int) -> None:
        """Note that the lines before this offset count as yielded."""
        self._prefix = self._file.prefix(offset)
        self._head = self._file.head(offset)
        self._status = self._file.status()

    def _log_position(self) -> LogPosition:
        """Return the place after the lines that have been yielded."""
        return LogPosition(
            path=os.path.abspath(self._path) if self._folder else None,
            prefix=self._prefix,
            line_count=self._line_count,
            head=self._head,
            inode=self._status.st_ino,
            modified_ns=self._status.st_mtime_ns,
            finished=self._finished,
        )

    def _has_unread_bytes(self) -> bool:
        """Whether the open file is longer than what has been read of it."""
        return self._file.status().st_size > self._bytes_read

    def _read_chunk(self) -> Iterator[bytes]:
        """Yield the whole lines in the file's next chunk."""
        self._is_at_end = False
        chunk = os.pread(self._file.descriptor, _CHUNK_BYTES, self._bytes_read)
        if b"\n" in chunk:
            self._move_position(self._bytes_read + chunk.rindex(b"\n") + 1)
        self._bytes_read += len(chunk)
        yield from self._split(chunk)

    def _wait_at_end(self) -> Iterator[bytes]:
        """Yield a last line that lacks only its line end. Otherwise wait for more, or end."""
        if _is_whole_event(self._partial_line):
            line = self._partial_line
            self._partial_line = b""
            self._move_position(self._bytes_read)
            yield line
            return
        self._is_at_end = True
        if self._follow:
            time.sleep(_WAIT)
            return
        self.ended = True
        if self._partial_line.strip():
            note(f"line {self._line_count + 1:,} is unfinished, and is left for the next run")

    # Going from one file to the next.

    def _leave_rewritten_file(self) -> None:
        """Go on in a copy of the open file, whose bytes have changed, or else at its new start."""
        start = None
        if self._folder is None:
            note("Warning: the input was rewritten, so rows that were not yet read were lost")
        else:
            start = find_in_rotated_files(self._folder, self._file, self._log_position())
        if start is None:
            self._go_to(ResumePoint(self._file))
        else:
            self._file.close()
            self._go_to(start)

    def _is_at_path(self) -> bool:
        """Whether the open file is still the one at the log's path."""
        newest = self.end_of_log()
        return newest is not None and os.path.samestat(newest, self._status)

    def _open_next_file(self) -> LogFile | None:
        """Open the file that comes after the open one, which has been rotated, if it has begun."""
        assert self._folder is not None
        newest = self.end_of_log()
        # Until the new file has a line, the writer may still be on the old one.
        if newest is not None and newest.st_size == 0:
            newest = None
        if newest is None and self._is_at_end:
            return None

        modified_ns = self._file.status().st_mtime_ns
        rotated_path = None
        rotated_file = self._folder.find(self._prefix, self._status.st_ino, modified_ns)
        if rotated_file is not None:
            rotated_path = rotated_file.name
            rotated_file.close()

        already_read = [*self._finished, self._prefix]
        next_file = self._folder.find_next(rotated_path, modified_ns, already_read)
        if next_file is None and newest is not None:
            next_file = self._open_at_path(newest)
        if next_file is None:
            return None

        was_removed_while_behind = rotated_path is None and not self._is_at_end
        if was_removed_while_behind and not next_file.starts_with(self._prefix):
            note(
                f"Warning: {self._path} was removed while it was being read. If other files came "
                "and went meanwhile, their rows were lost; keep old files until they are read"
            )
        return next_file

    def _open_at_path(self, expected: os.stat_result) -> LogFile:
        """Open the file at the log's path, provided that it has not been rotated in its turn."""
        try:
            file = LogFile.open(self._path)
        except FileNotFoundError:
            raise StillRotatingError from None
        if not os.path.samestat(file.status(), expected):
            file.close()
            raise StillRotatingError
        return file

    def _finish_file(self) -> Iterator[bytes]:
        """Yield a rotated file's last line if that has no line end, and remember the file."""
        if self._partial_line:
            yield from self._split(b"\n")
        finished = [*self._finished, self._file.prefix(self._bytes_read)]
        self._finished = finished[-_MOST_FINISHED:]

    def _switch_to(self, next_file: LogFile) -> None:
        """Close the open file, and go on with the next one."""
        # Programs such as rsync replace a file with a longer copy of itself.
        is_deleted = self._file.status().st_nlink == 0
        is_longer_copy = is_deleted and next_file.is_identified_by(self._prefix)
        self._file.close()
        if is_longer_copy:
            self._go_to(ResumePoint(next_file, self._prefix.size, self._line_count))
        else:
            self._go_to(ResumePoint(next_file))


def _is_whole_event(line: bytes) -> bool:
    """Whether a line is a complete JSON object."""
    try:
        return line.rstrip().endswith(b"}") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
