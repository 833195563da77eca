"""Writes logs of events, and runs `watch` on them, in this process or as another.

The log is a file called "log" in the current folder, and the checkpoint is one called "state".
"""

import collections
import contextlib
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import families
from command import run, strictly

import streamauc
from streamauc._cli.watching import monitors, watch
from streamauc._cli.watching.sources import lines

LABELS, SCORES = families.draw("balanced", 30_000, dtype=float)
COMMAND = [sys.executable, "-m", "streamauc", "watch"]
CHECKPOINT = "--checkpoint=state"
HOUR = 3600
DAY = 86_400
#: A midnight in 2023.
START = 19_600 * DAY


def row_event(index, **fields):
    """Make the event of a whole row, from `LABELS` and `SCORES`."""
    return {"label": int(LABELS[index]), "score": SCORES[index], **fields}


def prediction_event(index, **fields):
    return {"id": index, "score": SCORES[index], **fields}


def label_event(index, **fields):
    return {"id": index, "label": int(LABELS[index]), **fields}


def as_lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def row_lines(start, stop):
    """Return the text of a range of whole rows."""
    return as_lines(row_event(index) for index in range(start, stop))


def append(text, name="log"):
    with open(name, "a") as file:
        file.write(text)


def write(events):
    """Add events to the log."""
    append(as_lines(events))


class WatchOutput(NamedTuple):
    #: The summaries and alerts, each of which was a line of JSON.
    reports: list[dict]
    #: Standard error.
    notes: str

    @property
    def summary(self):
        """The last report, which is always a summary."""
        return self.reports[-1]

    @property
    def alerts(self):
        return [report for report in self.reports if report["type"] == "alert"]

    @property
    def fired(self):
        """The name and the group of each alert that fired."""
        firing = [alert for alert in self.alerts if alert["state"] == "firing"]
        return {(alert["name"], alert["group"]) for alert in firing}


def watch_once(*flags):
    """Read the log to its end, in this process."""
    result = run("watch", "log", "--no-follow", *flags)
    reports = [strictly(line) for line in result.stdout.splitlines()]
    return WatchOutput(reports, result.stderr)


class SteppedWatch(NamedTuple):
    """A `watch` in this process, which takes a turn only when the test says so."""

    monitor: streamauc.Monitor
    take_turn: Callable[[], None]

    def run_until(self, **least):
        """Take turns until these counts are reached, and return the summary that has them."""
        monitor = self.monitor
        deadline = time.monotonic() + 60
        while True:
            summary = monitor.summary() | monitor.counts() | {"problems": monitor.problems()}
            if all(summary[name] >= count for name, count in least.items()):
                return summary
            assert time.monotonic() < deadline, f"{least} is never reached, but only {summary}"
            self.take_turn()


@contextlib.contextmanager
def stepped_watch(*flags):
    """Follow the log in this process, with no waits. A turn reads at most one chunk or batch."""
    with mock.patch.object(watch, "watch") as command:
        run("watch", "log", "--interval=0", *flags)
    (options,) = command.call_args.args
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter("ignore", UserWarning)  # The command would only print them.
        stack.enter_context(mock.patch.object(lines, "_WAIT", 0))
        alert_events = collections.deque()
        monitor, options = stack.enter_context(monitors.opened(options, alert_events.append))
        watcher = watch._Watcher(monitor, options, alert_events, None, stack)
        yield SteppedWatch(monitor, watcher._take_turn)


@contextlib.contextmanager
def watch_process(*flags, **options):
    """Start a process that reports after each turn. It is killed at the end of the block."""
    command = [*COMMAND, "--interval", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(process, **least):
    """Return the process's next summary in which these counts are reached."""
    report = None
    deadline = time.monotonic() + 60
    for line in process.stdout:
        report = strictly(line)
        if all(report.get(name, -1) >= count for name, count in least.items()):
            return report
        if time.monotonic() > deadline:
            break
    raise AssertionError(f"{least} is never reached; the last line is {report}")


def assert_checkpoint_has(rows):
    """Check that the checkpoint has the first `rows` of the rows, and each of them once."""
    expected = streamauc.BinaryAccumulator(max_buckets=None).update(LABELS[:rows], SCORES[:rows])
    with streamauc.load("state") as monitor:
        assert monitor.counts()["predictions"] == rows
        assert monitor.window.snapshot() == expected
