"""Decides when the pending labels of files are due, and logs them with the monitor.

The package's docstring says why labels must wait at all. `loader` reads the files.
"""

from __future__ import annotations

import itertools
import os
import statistics
import time
from collections.abc import Collection

from streamauc import Monitor
from streamauc._cli import wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.watching.checkpoints import Position
from streamauc._cli.watching.label_files.loader import LabelLoader, WaitingFile
from streamauc._cli.watching.label_files.pending import PendingLabel, PendingLabels
from streamauc._cli.watching.sources import EventSource, FileLines, PipeLines

#: A pipe does not show where its backlog of old events ends. That is taken to be once no pending
#: label has met its prediction for this many seconds.
_PATIENCE = 5.0
#: A file that came before all predictions waits instead for a pause in the predictions: this long
#: on a pipe, and `_PATIENCE` on other sources.
_LONG_PATIENCE = 60.0
#: The events count as having reached the median time of this many predictions, so that a few wrong
#: clocks do not matter.
_RECENT_PREDICTIONS = 15
#: A file that is logged within this many seconds of its arrival is on time.
_ON_TIME_WITHIN = 120.0


class LabelSchedule:
    """Logs the labels of `--label-file` between the events of a source.

    In each turn of the main loop, call `prepare` outside the monitor's transaction. Within the
    transaction, call `log_due`, then `after_prediction` for each prediction, and last `position`.
    """

    def __init__(
        self,
        monitor: Monitor,
        source: EventSource,
        options: WatchOptions,
        position: Position,
        excluded: Collection[str],
    ) -> None:
        """Start from a checkpoint's position. `excluded` has the real paths of files to skip."""
        self._monitor = monitor
        self._source = source
        self._has_checkpoint = bool(options.checkpoint)
        self._pending = PendingLabels()
        self._loader = LabelLoader(monitor, source, options, position, excluded, self._pending)

        #: The monitor's time, and whether it has had a prediction, as of the last `prepare`.
        self._monitor_time: float | None = None
        self._has_predictions = False
        self._recent_times: list[float] = []
        #: When the last prediction came, and when one last made a label due. Both are monotonic.
        self._last_prediction_at = time.monotonic()
        self._last_match_at = time.monotonic()
        self._has_logged = False

    @property
    def is_starting(self) -> bool:
        """Whether the first files are still being read.

        Events must wait for that, or a backlog would pass by without its labels.
        """
        return self._loader.is_starting

    @property
    def is_finished(self) -> bool:
        """Whether the events have ended, and all labels that can be logged have been."""
        has_due_files = any(waiting.is_due for waiting in self._loader.waiting.values())
        return self._loader.is_finished and not has_due_files

    @property
    def pending_count(self) -> int:
        """How many labels have been read, and not yet logged."""
        return sum(waiting.file.pending_count for waiting in self._loader.waiting.values())

    @property
    def label_columns(self) -> list[str]:
        """The column that the latest labels were in, or an empty list before there are any."""
        return self._loader.label_columns

    def has_logged_since_asked(self) -> bool:
        """Return whether a label has been logged since the last call of this method."""
        has_logged = self._has_logged
        self._has_logged = False
        return has_logged

    def position(self) -> Position:
        """Return the checkpoint's entry that says which rows of each file have been logged."""
        return self._loader.position()

    def close(self) -> None:
        """Stop reading, and delete the temporary files."""
        self._loader.close()
        self._pending.clear()

    def prepare(self, deadline: float) -> None:
        """Read new files until the deadline, and settle which files are due."""
        self._loader.read_until(deadline)
        if not self._loader.waiting:
            if not self._loader.is_reading:
                self._pending.clear()
            return

        self._monitor_time = self._monitor.now
        if not self._has_predictions:
            self._has_predictions = self._monitor.counts()["predictions"] > 0
        # Files are logged in their order, so that a correction comes after what it corrects. So if
        # one file is due, all earlier ones are as well.
        is_due = False
        for waiting in reversed(self._loader.waiting.values()):
            is_due = is_due or waiting.is_due or self._has_become_due(waiting)
            waiting.is_due = is_due

    def log_due(self, deadline: float, *, has_times: bool) -> None:
        """Log the due files until the deadline. `has_times` is whether events carry times."""
        for waiting in list(self._loader.waiting.values()):
            timestamp = self._backdated_time(waiting) if has_times else None
            while waiting.is_due and waiting.file.path in self._loader.waiting:
                self._log(self._pending.take_from(waiting.file), timestamp)
                if time.monotonic() >= deadline:
                    return

    def after_prediction(self, event_id: str, timestamp: float | None) -> None:
        """Log the pending labels that a prediction has made due, by its id or by its time."""
        if not self._loader.waiting:
            return
        self._last_prediction_at = time.monotonic()
        labels = self._pending.take_by_id(event_id)
        if timestamp is not None:
            labels += self._take_by_time(timestamp)
        if labels:
            self._last_match_at = self._last_prediction_at
            self._log(labels, timestamp)

    def _take_by_time(self, prediction_time: float) -> list[PendingLabel]:
        """Note a prediction's time, and take the labels whose times the events have reached."""
        earliest_time = self._pending.earliest_time
        if earliest_time is None or self._loader.is_reading:
            return []
        self._recent_times.append(prediction_time)
        if len(self._recent_times) < _RECENT_PREDICTIONS:
            return []
        reached_time = statistics.median(self._recent_times)
        self._recent_times.clear()
        if earliest_time > reached_time:
            return []
        return self._pending.take_until(reached_time)

    def _has_become_due(self, waiting: WaitingFile) -> bool:
        """Whether the rest of a file's labels have no more reason to wait for their predictions."""
        source = self._source
        if not self._has_predictions:
            # With a checkpoint, a later run may bring the predictions.
            return source.ended and not self._has_checkpoint
        if source.ended:
            return True
        if self._monitor_time is not None and self._monitor_time >= waiting.modified:
            return True
        if not self._has_read_backlog(waiting):
            return False

        now = time.monotonic()
        is_pipe = isinstance(source, PipeLines)
        if waiting.progress.is_early:
            patience = _LONG_PATIENCE if is_pipe else _PATIENCE
            return now - self._last_prediction_at >= patience
        if is_pipe:
            return now - max(self._last_match_at, self._loader.last_loaded_at) >= _PATIENCE
        return True

    def _has_read_backlog(self, waiting: WaitingFile) -> bool:
        """Whether the source has given the events that it had when a file began to wait."""
        source = self._source
        if not isinstance(source, FileLines):
            return source.caught_up
        if waiting.end_of_log is None:
            waiting.end_of_log = source.end_of_log()
        return source.has_reached(waiting.end_of_log)

    def _backdated_time(self, waiting: WaitingFile) -> float | None:
        """Return the time of a file's arrival if that is long past, and otherwise None.

        Labels without a time get this one, so that waiting for a backlog does not make them late.
        """
        arrival = max(waiting.modified, waiting.found_at or 0)
        if self._monitor_time is not None and arrival < self._monitor_time - _ON_TIME_WITHIN:
            return arrival
        return None

    def _log(self, labels: list[PendingLabel], default_time: float | None) -> None:
        """Log labels in their order. Those that have no time get the `default_time`."""
        self._has_logged = True
        for (path, _), run in itertools.groupby(labels, _file_and_lack_of_time):
            if path not in self._loader.waiting:
                continue
            try:
                self._log_run(list(run), default_time)
            except ValueError as error:  # For example, earlier negatives had another label.
                cause = wording.in_flags(error, argument="it", at="in some row")
                self._loader.reject(path, f"{os.path.relpath(path)}: {cause}")

        finished_paths = {label.file.path for label in labels if label.file.pending_count == 0}
        for path in finished_paths:
            self._loader.stop_waiting(path)

    def _log_run(self, labels: list[PendingLabel], default_time: float | None) -> None:
        """Log some labels of one file in one call. Either all of them have times, or none has."""
        first = labels[0]
        if len(labels) == 1:
            timestamp = default_time if first.time is None else first.time
            self._monitor.log_label(first.id, first.value, timestamp=timestamp)
            return
        ids = [label.id for label in labels]
        values = [label.value for label in labels]
        times = default_time if first.time is None else [label.time for label in labels]
        self._monitor.log_labels(ids, values, timestamp=times)


def _file_and_lack_of_time(label: PendingLabel) -> tuple[str, bool]:
    """Return what labels must have in common to be logged in one call."""
    return label.file.path, label.time is None
