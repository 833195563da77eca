"""Reads new and changed files of labels, and keeps track of the rows that have been logged.

A file may be touched, renamed, added to or replaced, and a run may be killed halfway through one.
The checkpoint keeps a `FileProgress` for each file, so that no row is lost or logged twice. A label
is *pending* from when it is read until it is *logged*, which means given to the monitor.
"""

from __future__ import annotations

import dataclasses
import math
import os
import tempfile
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from streamauc import Monitor
from streamauc._cli import wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.reading.opening import is_read_by_line
from streamauc._cli.rendering.terminal import note
from streamauc._cli.watching.checkpoints import Position
from streamauc._cli.watching.label_files.paths import (
    LONG_REST,
    FileDigest,
    FileVersion,
    LabelFileFinder,
    copy_file,
)
from streamauc._cli.watching.label_files.pending import (
    NoRoomError,
    PendingFile,
    PendingLabels,
    RowBitmap,
)
from streamauc._cli.watching.label_files.rows import label_batches
from streamauc._cli.watching.sources import EventSource


@dataclasses.dataclass
class FileProgress:
    """What a checkpoint keeps of a file of labels."""

    #: The version that was read. It is None if the file must be read again, for its last line.
    version: FileVersion | None
    digest: FileDigest
    row_count: int
    #: The rows that the monitor has had, as the text of a `RowBitmap`, or None if it has had all.
    #: While the file waits, this lags behind, until `position` or `stop_waiting` updates it.
    logged: str | None
    #: Whether the file came before any prediction, so that its labels lose nothing by waiting.
    is_early: bool

    @classmethod
    def from_checkpoint(cls, saved: dict[str, Any]) -> FileProgress:
        """Read what `to_checkpoint` returned, after it has been through JSON."""
        return cls(
            version=FileVersion(*saved["version"]) if saved["version"] else None,
            digest=FileDigest(*saved["contents"]),
            row_count=saved["rows"],
            logged=saved["logged"],
            is_early=saved["is_early"],
        )

    def to_checkpoint(self) -> dict[str, Any]:
        """Return the stored form. Later releases must read it, so these keys must not change."""
        return {
            "version": self.version,
            "contents": self.digest,
            "rows": self.row_count,
            "logged": self.logged,
            "is_early": self.is_early,
        }

    def logged_rows_in(self, digest: FileDigest) -> RowBitmap:
        """Return the rows that the monitor has had, of this file or of a longer version of it."""
        if self.logged is None:
            rows = RowBitmap.of_first(self.row_count)
        else:
            rows = RowBitmap.from_text(self.logged)
        if digest != self.digest and not self.digest.ends_a_line:
            rows.discard(self.row_count - 1)  # That line may have been unfinished.
        return rows


@dataclasses.dataclass
class WaitingFile:
    """A file that has been read, and some of whose labels are still pending."""

    file: PendingFile
    progress: FileProgress
    #: When the file was modified, in epoch seconds.
    modified: float
    #: The monitor's time when the file was found.
    found_at: float | None
    #: Where the file of events ended when this one began to wait. `schedule` sets it, and `is_due`.
    end_of_log: os.stat_result | None = None
    #: Whether the rest of its labels should be logged, with or without their predictions.
    is_due: bool = False


class _PostponedFile(NamedTuple):
    """A version of a file that is bad or has an unfinished line, and when to try it again."""

    version: FileVersion
    #: A monotonic time. It is infinite for a bad file.
    retry_at: float


class LabelLoader:
    """Moves the labels of files into `PendingLabels`, a batch at a time."""

    def __init__(
        self,
        monitor: Monitor,
        source: EventSource,
        options: WatchOptions,
        position: Position,
        excluded: Collection[str],
        pending: PendingLabels,
    ) -> None:
        """Start from a checkpoint's position. `excluded` has the real paths of files to skip."""
        assert options.label_file is not None
        self._monitor = monitor
        self._source = source
        self._options = options
        self._pending = pending
        self._finder = LabelFileFinder(options.label_file, excluded)
        self._progress = {
            path: FileProgress.from_checkpoint(saved)
            for path, saved in position.get("label_files", {}).items()
        }
        self._postponed: dict[str, _PostponedFile] = {}

        #: The files that have pending labels, by their paths, in the order in which they were read.
        self.waiting: dict[str, WaitingFile] = {}
        #: The monotonic time at which a file last began to wait.
        self.last_loaded_at = -math.inf
        #: The column that the latest labels were in, once there is one.
        self.label_columns: list[str] = []
        #: Whether the files that were there at the start are still being read.
        self.is_starting = True

        #: The remaining steps of reading the files that were found last, if there are any.
        self._steps: Iterator[None] | None = self._read_new_files(wait=True)
        self._has_begun_last_look = False
        if self._finder.is_empty():
            note(f"--label-file {options.label_file} has no files yet")

    @property
    def is_reading(self) -> bool:
        """Whether some file may be half read."""
        return self._steps is not None

    @property
    def is_finished(self) -> bool:
        """Whether the events have ended, and the files that were there by then have been read."""
        return self._has_begun_last_look and not self.is_reading

    def read_until(self, deadline: float) -> None:
        """Go on reading, or look for more files. Call this outside the monitor's transaction."""
        if self._steps is None:
            self._steps = self._next_look()
        if self._steps is None:
            return
        for _ in self._steps:
            if time.monotonic() >= deadline:
                return
        self._steps = None
        self.is_starting = False

    def position(self) -> Position:
        """Return the checkpoint's entry that says which rows of each file have been logged."""
        for waiting in self.waiting.values():
            waiting.progress.logged = waiting.file.logged.to_text()
        saved = {path: progress.to_checkpoint() for path, progress in self._progress.items()}
        return {"label_files": saved}

    def stop_waiting(self, path: str) -> None:
        """Drop a file's pending labels, if it has any, and note which of its rows were logged."""
        waiting = self.waiting.pop(path, None)
        if waiting is None:
            return
        file = waiting.file
        waiting.progress.logged = file.logged.to_text() if file.pending_count else None
        self._pending.drop(file)

    def reject(self, path: str, cause: str) -> None:
        """Give up on a waiting file whose labels the monitor has refused."""
        self.stop_waiting(path)
        progress = self._progress.pop(path)
        self._leave_out(path, progress.version, cause)

    def close(self) -> None:
        """Abandon a half-read file, which deletes its copy."""
        self._steps = None

    # Choosing the files to read.

    def _next_look(self) -> Iterator[None] | None:
        """Look for files again if it is time to. After the events have ended, look just once."""
        if not self._source.ended:
            return self._read_new_files(wait=False) if self._finder.is_time_to_look() else None
        if self._has_begun_last_look:
            return None
        self._has_begun_last_look = True
        return self._read_new_files(wait=True)

    def _read_new_files(self, *, wait: bool) -> Iterator[None]:
        """Read the new and changed files, yielding after each batch.

        With `wait`, a file that has only just been written gets a moment to show that it is done.
        """
        for path, version in self._finder.ready_files(self._is_wanted, wait=wait).items():
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    yield from self._read_file(path, version, Path(scratch))
            except NoRoomError:
                raise
            except (ValueError, OSError) as error:
                # A file that has changed meanwhile is not to blame, and is read again.
                if FileVersion.of(path) == version:
                    self._leave_out(path, version, wording.in_flags(error))

    def _is_wanted(self, path: str, version: FileVersion) -> bool:
        """Whether this version of a file may have labels that are neither logged nor pending."""
        if self._is_postponed(path, version):
            retry_at = self._postponed[path].retry_at
            if retry_at == math.inf:
                return False
            return time.monotonic() >= retry_at or self._source.ended
        progress = self._progress.get(path)
        if progress is None or progress.version != version:
            return True
        return progress.logged is not None and path not in self.waiting

    def _is_postponed(self, path: str, version: FileVersion) -> bool:
        """Whether this very version of a file has been tried before, and put off."""
        return path in self._postponed and self._postponed[path].version == version

    def _leave_out(self, path: str, version: FileVersion | None, cause: str) -> None:
        """Warn of a bad file, and do not read this version of it again."""
        note(f"Warning: {cause.rstrip('.')}. This file is left out until it is replaced")
        # A file that was read without its unfinished last line keeps its retry, with that line.
        if version is not None and not self._is_postponed(path, version):
            self._postponed[path] = _PostponedFile(version, math.inf)

    # Reading one file.

    def _read_file(self, path: str, version: FileVersion, scratch: Path) -> Iterator[None]:
        """Make pending the labels of a file that have not been logged. Yield after each batch."""
        # The file is read from a copy, which cannot change meanwhile.
        copy = scratch / os.path.basename(path)
        digest = self._take_copy(path, version, copy)
        if digest is None:
            return
        version_read = version if digest.size == version.size else None

        self.stop_waiting(path)
        earlier = self._earlier_progress(path, copy, digest)
        was_early = False
        if earlier is not None and earlier.digest == digest:
            if earlier.logged is None:  # The file has only been touched or renamed.
                earlier.version = version_read
                self._progress[path] = earlier
                return
            was_early = earlier.is_early

        found_at = self._monitor.now
        is_early = was_early or self._monitor.counts()["predictions"] == 0
        logged = RowBitmap() if earlier is None else earlier.logged_rows_in(digest)
        file = self._pending.start_file(path, logged)
        yield from self._read_rows(file, copy, scratch)

        self._forget_deleted_files()
        progress = FileProgress(version_read, digest, file.row_count, None, is_early)
        self._progress[path] = progress
        if file.pending_count:
            self._pending.release(file)
            self.waiting[path] = WaitingFile(file, progress, version.modified, found_at)
            self.last_loaded_at = time.monotonic()

    def _take_copy(self, path: str, version: FileVersion, copy: Path) -> FileDigest | None:
        """Copy a file, and return the copy's digest. Return None if there is nothing to read yet.

        If the file is text that may still grow, a last line without a line end is left for later.
        """
        has_rested = version.age >= LONG_REST or self._is_postponed(path, version)
        self._postponed.pop(path, None)
        is_following = self._options.follow and not self._source.ended
        may_grow = is_read_by_line(copy) and is_following and not has_rested

        copy_file(path, copy, whole_lines=may_grow)
        if FileVersion.of(path) != version and not may_grow:
            return None
        digest = FileDigest.of(copy)
        if digest.size != version.size:
            self._postponed[path] = _PostponedFile(version, time.monotonic() + LONG_REST)
        return digest if digest.size > 0 else None

    def _read_rows(self, file: PendingFile, copy: Path, scratch: Path) -> Iterator[None]:
        """Add the rows of a file's copy to the pending labels. Yield after each batch."""
        name = os.path.relpath(file.path)
        usable_count = 0
        for batch in label_batches(name, copy, self._options, scratch):
            self._pending.add(file, batch)
            self.label_columns = [batch.label_column]
            usable_count += len(batch.rows)
            yield
        skipped_count = file.row_count - usable_count
        if skipped_count > 0:
            note(
                f"{name}: {skipped_count:,} of {file.row_count:,} rows lack an id or a label, and "
                "are skipped"
            )

    def _earlier_progress(self, path: str, copy: Path, digest: FileDigest) -> FileProgress | None:
        """Find the progress of a file that has at most been touched, renamed or added to."""
        progress = self._progress.get(path)
        if progress is None:
            return self._take_progress_of_renamed(digest)
        if progress.digest == digest:
            return progress
        if is_read_by_line(copy) and FileDigest.of(copy, progress.digest.size) == progress.digest:
            return progress
        return None

    def _take_progress_of_renamed(self, digest: FileDigest) -> FileProgress | None:
        """Remove and return the progress of a file that had these bytes, and is gone."""
        for old_path, progress in self._progress.items():
            if progress.digest == digest and not self._finder.has(old_path):
                self.stop_waiting(old_path)
                return self._progress.pop(old_path)
        return None

    def _forget_deleted_files(self) -> None:
        """Drop the progress of the files that are gone, unless they have pending labels."""
        self._progress = {
            path: progress
            for path, progress in self._progress.items()
            if path in self.waiting or self._finder.has(path)
        }
