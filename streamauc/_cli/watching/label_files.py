"""`--label-file`: gives a monitor each label of some files once, and at the right moment."""

from __future__ import annotations

import dataclasses
import itertools
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from streamauc import Monitor
from streamauc._cli import wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.reading.opening import is_read_by_line
from streamauc._cli.rendering.terminal import note
from streamauc._cli.watching import label_paths
from streamauc._cli.watching.held_labels import HeldFile, HeldLabels, Label, NoRoomError, RowSet
from streamauc._cli.watching.label_paths import LONG_REST, Arrivals, Contents, Version
from streamauc._cli.watching.label_rows import label_batches
from streamauc._cli.watching.lines import FileLines, PipeLines
from streamauc._cli.watching.topics import Topics

#: A pipe does not show where its backlog ends. That is taken to be once no held label has met its
#: prediction for so many seconds.
_PATIENCE = 5.0
#: For a file that came before all predictions, it is once the pipe has paused for so long.
_LONG_PATIENCE = 60.0
#: The events have reached the median time of so many predictions, whatever a few clocks say.
_RECENT = 15
#: A file that is read within so many seconds of its arrival is on time.
_PROMPT = 120.0


@dataclasses.dataclass
class _Record:
    """What a checkpoint keeps of a file."""

    #: None if it must be looked at again, for its last line.
    version: Version | None
    contents: Contents
    rows: int
    #: The rows that the monitor has had, as text; or None if it has had them all.
    logged: str | None
    #: Whether it came before any prediction, so that its labels lose nothing by waiting.
    is_early: bool

    @classmethod
    def of(cls, saved: dict[str, Any]) -> _Record:
        version = Version(*saved["version"]) if saved["version"] else None
        contents = Contents(*saved["contents"])
        return cls(version, contents, saved["rows"], saved["logged"], saved["is_early"])


@dataclasses.dataclass
class _Waiting:
    """A file whose labels are held."""

    file: HeldFile
    record: _Record
    modified: float
    #: The monitor's time when the file was found.
    found_at: float | None
    #: Where a log of events ended when the file began to wait for it.
    end_of_log: os.stat_result | None = None
    #: Whether the rest of its labels should now be logged, with or without their predictions.
    is_due: bool = False


class _PutOff(NamedTuple):
    """A bad file, or one with an unfinished line, and when to try that version of it again."""

    version: Version
    until: float


class LabelFiles:
    def __init__(
        self,
        monitor: Monitor,
        source: FileLines | PipeLines | Topics,
        options: WatchOptions,
        position: dict[str, Any],
        is_private: Callable[[str], bool],
    ) -> None:
        """`source` is that of the events, and `is_private` tells files that hold no labels."""
        assert options.label_file is not None
        self._monitor = monitor
        self._source = source
        self._options = options
        self._arrivals = Arrivals(options.label_file, is_private)
        saved = position.get("label_files", {})
        self._records = {path: _Record.of(record) for path, record in saved.items()}
        self._put_off: dict[str, _PutOff] = {}
        self._held = HeldLabels()
        self._waiting: dict[str, _Waiting] = {}
        self._recent_times: list[float] = []
        self._last_match = time.monotonic()
        self._last_prediction = time.monotonic()
        #: The monitor's time, and whether it has had a prediction, as of the last `prepare`.
        self._clock: float | None = None
        self._has_predictions = False
        self._has_looked_last = False
        self._has_logged = False
        #: The column that the latest labels were in.
        self.columns: list[str] = []

        #: The steps of reading the files that were last found.
        self._reading: Iterator[None] | None = self._read_all(patiently=True)
        #: Events must wait for the first files, or a backlog would pass by without its labels.
        self.is_starting = True
        if not self._arrivals.any():
            note(f"--label-file {options.label_file} has no files yet")

    @property
    def is_finished(self) -> bool:
        """Whether the events have ended, and all labels that can be logged have been."""
        is_due = any(waiting.is_due for waiting in self._waiting.values())
        return self._has_looked_last and self._reading is None and not is_due

    @property
    def held(self) -> int:
        """How many labels have been read, and not yet logged."""
        return sum(waiting.file.count for waiting in self._waiting.values())

    def has_logged(self) -> bool:
        """Whether it has logged a label since this was last asked."""
        has_logged = self._has_logged
        self._has_logged = False
        return has_logged

    def position(self) -> dict[str, Any]:
        for waiting in self._waiting.values():
            waiting.record.logged = waiting.file.logged.to_text()
        return {"label_files": {path: dict(vars(own)) for path, own in self._records.items()}}

    def close(self) -> None:
        self._reading = None
        self._held.clear()

    def prepare(self, deadline: float) -> None:
        """Read new files for a while, and settle which are due. Call it outside a transaction."""
        if self._reading is None:
            if self._source.ended and not self._has_looked_last:
                self._has_looked_last = True
                self._reading = self._read_all(patiently=True)
            elif not self._source.ended and self._arrivals.is_time_to_look():
                self._reading = self._read_all(patiently=False)
        if self._reading is not None:
            for _ in self._reading:
                if time.monotonic() >= deadline:
                    break
            else:
                self._reading = None
                self.is_starting = False

        if not self._waiting:
            if self._reading is None:
                self._held.clear()
            return
        self._look_at_monitor()
        # Files are logged in their order, so that a correction comes after what it corrects.
        is_due = False
        for waiting in reversed(self._waiting.values()):
            is_due = is_due or waiting.is_due or self._is_due(waiting)
            waiting.is_due = is_due

    def log_due(self, deadline: float, *, timed: bool) -> None:
        """Log the labels of due files, for a while. `timed` is whether events have times."""
        for waiting in list(self._waiting.values()):
            # After a backlog, a label is still only as late as its file was.
            arrival = max(waiting.modified, waiting.found_at or 0)
            is_old = self._clock is not None and arrival < self._clock - _PROMPT
            stamp = arrival if timed and is_old else None
            while waiting.is_due and waiting.file.path in self._waiting:
                self._log(self._held.take_from(waiting.file), stamp)
                if time.monotonic() >= deadline:
                    return

    def after_prediction(self, id: str, stamp: float | None) -> None:
        """Log the held labels that this prediction has made due."""
        if not self._waiting:
            return
        self._last_prediction = time.monotonic()
        labels = self._held.take_by_id(id)
        if stamp is not None and self._held.next_time is not None and self._reading is None:
            self._recent_times.append(stamp)
            if len(self._recent_times) == _RECENT:
                reached = sorted(self._recent_times)[_RECENT // 2]
                self._recent_times.clear()
                if self._held.next_time <= reached:
                    labels += self._held.take_until(reached)
        if labels:
            self._last_match = self._last_prediction
            self._log(labels, stamp)

    def _look_at_monitor(self) -> None:
        self._clock = self._monitor.now
        self._has_predictions = self._has_predictions or self._monitor.counts()["predictions"] > 0

    def _is_due(self, waiting: _Waiting) -> bool:
        source = self._source
        if not self._has_predictions:
            # With a checkpoint, a later run may bring them.
            return source.ended and not self._options.checkpoint
        if source.ended or (self._clock is not None and self._clock >= waiting.modified):
            return True
        if isinstance(source, FileLines):
            waiting.end_of_log = waiting.end_of_log or source.end()
            if not source.has_reached(waiting.end_of_log):
                return False
        elif not source.caught_up:
            return False
        is_pipe = isinstance(source, PipeLines)
        if waiting.record.is_early:
            pause = time.monotonic() - self._last_prediction
            return pause >= (_LONG_PATIENCE if is_pipe else _PATIENCE)
        return not is_pipe or time.monotonic() - self._last_match >= _PATIENCE

    def _log(self, labels: list[Label], stamp: float | None) -> None:
        """`stamp` is the time of those that have none."""
        self._has_logged = True
        runs = itertools.groupby(labels, lambda label: (label.file.path, label.time is None))
        for (path, lacks_times), run in runs:
            waiting = self._waiting.get(path)
            if waiting is None:
                continue
            _, ids, values, times = map(list, zip(*run, strict=True))
            try:
                if len(ids) == 1:
                    self._monitor.log_label(
                        ids[0], values[0], timestamp=stamp if lacks_times else times[0]
                    )
                else:
                    self._monitor.log_labels(ids, values, timestamp=stamp if lacks_times else times)
            except ValueError as error:  # such as another negative label than earlier ones had
                cause = wording.in_flags(error, argument="it", at="in some row")
                self._stop_waiting(path)
                self._refuse(path, waiting.record.version, f"{os.path.relpath(path)}: {cause}")
                del self._records[path]
        for path in {label.file.path for label in labels if label.file.count == 0}:
            if path in self._waiting:
                self._stop_waiting(path)

    def _stop_waiting(self, path: str) -> None:
        waiting = self._waiting.pop(path)
        waiting.record.logged = waiting.file.logged.to_text() if waiting.file.count else None
        self._held.drop(waiting.file)

    def _refuse(self, path: str, version: Version | None, cause: str) -> None:
        note(f"Warning: {cause.rstrip('.')}. This file is left out until it is replaced")
        # One whose last line was left out gets another try with that line.
        if version is not None and not self._is_put_off(path, version):
            self._put_off[path] = _PutOff(version, math.inf)

    def _read_all(self, *, patiently: bool) -> Iterator[None]:
        """Read the new and changed files, a batch at each step."""
        for path, version in self._arrivals.ready(self._is_wanted, patiently=patiently):
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    yield from self._read(path, version, Path(scratch))
            except NoRoomError:
                raise
            except (ValueError, OSError) as error:
                if Version.of(path) == version:
                    self._refuse(path, version, wording.in_flags(error))

    def _is_put_off(self, path: str, version: Version) -> bool:
        return path in self._put_off and self._put_off[path].version == version

    def _is_wanted(self, path: str, version: Version) -> bool:
        if self._is_put_off(path, version):
            until = self._put_off[path].until
            return time.monotonic() >= until or (until < math.inf and self._source.ended)
        record = self._records.get(path)
        if record is None or record.version != version:
            return True
        return record.logged is not None and path not in self._waiting

    def _read(self, path: str, version: Version, scratch: Path) -> Iterator[None]:
        # A copy cannot change while it is read.
        copy = scratch / os.path.basename(path)
        by_line = is_read_by_line(copy)
        is_rested = version.age >= LONG_REST or self._is_put_off(path, version)
        self._put_off.pop(path, None)
        may_grow = by_line and not is_rested and self._options.follow and not self._source.ended
        label_paths.copy_file(path, copy, whole_lines=may_grow)
        if Version.of(path) != version and not may_grow:
            return
        contents = label_paths.contents_of(copy)
        is_whole = contents.size == version.size
        if not is_whole:
            self._put_off[path] = _PutOff(version, time.monotonic() + LONG_REST)
        if contents.size == 0:
            return

        if path in self._waiting:
            self._stop_waiting(path)
        earlier = self._earlier_record(path, copy, contents)
        if earlier is not None and earlier.contents == contents and earlier.logged is None:
            earlier.version = version if is_whole else None
            self._records[path] = earlier
            return

        self._look_at_monitor()
        found_at = self._clock
        is_early = earlier.is_early if earlier and earlier.contents == contents else False
        is_early = is_early or not self._has_predictions
        file = self._held.open_file(path, _logged_rows(earlier, contents))
        name = os.path.relpath(path)
        rows = 0
        usable = 0
        for batch in label_batches(name, copy, self._options, scratch):
            self._held.add(file, batch)
            self.columns = [batch.column]
            rows = batch.end
            usable += len(batch.rows)
            yield
        if usable < rows:
            note(
                f"{name}: {rows - usable:,} of {rows:,} rows lack an id or a label, and are skipped"
            )

        record = _Record(version if is_whole else None, contents, rows, None, is_early)
        self._records = {
            own: kept
            for own, kept in self._records.items()
            if own in self._waiting or self._arrivals.has(own)
        }
        self._records[path] = record
        if file.count:
            self._held.admit(file)
            self._waiting[path] = _Waiting(file, record, version.modified, found_at)
            self._last_match = time.monotonic()

    def _earlier_record(self, path: str, copy: Path, contents: Contents) -> _Record | None:
        """The record of this file, if it has been no more than touched, renamed or added to."""
        record = self._records.get(path)
        if record is None:
            gone = (own for own in self._records if not self._arrivals.has(own))
            renamed = next((own for own in gone if self._records[own].contents == contents), None)
            if renamed in self._waiting:
                self._stop_waiting(renamed)
            return self._records.pop(renamed) if renamed else None
        if record.contents == contents:
            return record
        if is_read_by_line(copy):
            start = label_paths.contents_of(copy, record.contents.size)
            return record if start == record.contents else None
        return None


def _logged_rows(earlier: _Record | None, contents: Contents) -> RowSet:
    if earlier is None:
        return RowSet()
    if earlier.logged is None:
        rows = RowSet.of_first(earlier.rows)
    else:
        rows = RowSet.from_text(earlier.logged)
    if earlier.contents != contents and not earlier.contents.ends_a_line:
        rows.discard(earlier.rows - 1)  # that line may have been unfinished
    return rows
