"""The position in a log that a checkpoint keeps, and the search for the place to go on from.

The log may have been rotated, rewritten or replaced since the position was taken. Wherever that
may have cost rows, the functions here say so.
"""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from streamauc._cli.rendering.terminal import note
from streamauc._cli.watching.checkpoints import Position
from streamauc._cli.watching.sources.rotation import FilePrefix, LogFile, LogFolder


class LogPosition(NamedTuple):
    """How far a log has been read. The checkpoints of earlier releases have only some fields."""

    #: The log's absolute path, or None for standard input.
    path: str | None
    #: The whole lines that have been read from the current file, and how many they are.
    prefix: FilePrefix
    line_count: int
    #: The first bytes of those lines, and the file's inode and time. Each may be unknown: then it
    #: is None, or for the time, 0.
    head: FilePrefix | None
    inode: int | None
    modified_ns: int
    #: The last few files that were read to their ends.
    finished: list[FilePrefix]

    @classmethod
    def from_checkpoint(cls, position: Position, log_path: str) -> LogPosition | None:
        """Read a checkpoint's entries, if it has any. One that names no log is of `log_path`."""
        if "offset" not in position:
            return None
        return cls(
            path=position.get("path", os.path.abspath(log_path)),
            prefix=FilePrefix(position["offset"], position["fingerprint"]),
            line_count=position.get("line", 0),
            head=FilePrefix(*position["head"]) if "head" in position else None,
            inode=position.get("inode"),
            modified_ns=position.get("modified", 0),
            finished=[FilePrefix(*fields) for fields in position.get("finished", [])],
        )

    def to_checkpoint(self) -> Position:
        """Return the entries for a checkpoint's position. These keys must not change."""
        return {
            "path": self.path,
            "offset": self.prefix.size,
            "fingerprint": self.prefix.fingerprint,
            "line": self.line_count,
            "head": self.head,
            "inode": self.inode,
            "modified": self.modified_ns,
            "finished": self.finished,
        }


class ResumePoint(NamedTuple):
    """A file to go on with, and how many of its bytes and lines have already been read."""

    file: LogFile
    offset: int = 0
    line_count: int = 0


def find_resume_point(
    path: str, file: LogFile | None, folder: LogFolder | None, saved: LogPosition | None
) -> ResumePoint:
    """Find where a run should start. It may raise `StillRotatingError`.

    Args:
        path: The log's path.
        file: The file at that path, if there is one.
        folder: The log's folder, or None for standard input.
        saved: The checkpoint's position, if it has one.
    """
    if saved is None:
        return _start_of(file, path)

    # The folder is searched only if the position is of this very log.
    if folder is not None and saved.path != os.path.abspath(path):
        folder = None

    if file is not None and _is_the_saved_file(file, folder, saved):
        return ResumePoint(file, saved.prefix.size, saved.line_count)
    if folder is not None:
        return find_in_rotated_files(folder, file, saved) or _start_of(file, path)
    if saved.prefix.size:
        note(f"{path} is not the file of the checkpoint, so it is read from its start")
    return _start_of(file, path)


def find_in_rotated_files(
    folder: LogFolder, file: LogFile | None, position: LogPosition
) -> ResumePoint | None:
    """Find a rotated file to go on with, when the `file` at the log's path is not the position's.

    That is the position's file if it is still in the folder, or else the next one after it.
    """
    path = folder.log_path
    old_file = folder.find(position.prefix, position.inode, position.modified_ns)
    if old_file is not None:
        if file is not None and file.status().st_ino == position.inode:
            _tell_of_copying(path, old_file)
        return ResumePoint(old_file, position.prefix.size, position.line_count)

    next_file = None
    if position.head is not None:
        already_read = [*position.finished, position.head]
        next_file = folder.find_next(None, position.modified_ns, already_read)
    if position.prefix.size:
        note(
            f"Warning: {path} is not the file of the checkpoint, and that is no longer "
            f"in its folder, so any rows after its line {position.line_count:,} were lost; "
            "rotate by renaming, and keep old files until they are read"
        )
    return None if next_file is None else ResumePoint(next_file)


def _start_of(file: LogFile | None, path: str) -> ResumePoint:
    """Start at the first line of the file at the log's path, which must exist."""
    if file is None:
        raise ValueError(f"there is no file {path!r}")
    return ResumePoint(file)


def _is_the_saved_file(file: LogFile, folder: LogFolder | None, saved: LogPosition) -> bool:
    """Whether the file at the log's path is the one that the position was taken in."""
    if file.is_identified_by(saved.prefix):
        return True
    if not file.starts_with(saved.prefix):
        return False
    if folder is None:
        return True
    # So short a prefix may be just a first line that every file of the log has. Then the saved
    # file has been renamed, and is found by its inode.
    old_file = folder.find(saved.prefix, saved.inode, saved.modified_ns)
    if old_file is None:
        return True
    with contextlib.closing(old_file):
        return old_file.status().st_ino != saved.inode


def _tell_of_copying(path: str, copy: LogFile) -> None:
    """Say what was lost if the log has kept its inode, while its lines have moved to a copy."""
    if copy.name.endswith(".gz"):
        # Compression frees the old inode, so a new log may have been given it by chance.
        note(
            f"{path} goes on in {copy.name}. If that was made by copytruncate, rows "
            "written after the copy were lost"
        )
    else:
        note(
            f"Warning: {path} was copied to {copy.name} and rewritten. The copy is "
            "read, but rows written after it was made were lost; rotate by renaming"
        )
