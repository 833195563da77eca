"""Writes logs of events, and runs `watch` on them, in this process or as another."""

import contextlib
import json
import subprocess
import sys
import time

import families
from command import run, strictly

import streamauc

Y, S = families.draw("balanced", 30_000, dtype=float)
COMMAND = [sys.executable, "-m", "streamauc", "watch"]
HOUR = 3600
DAY = 86_400
#: A midnight in 2023.
START = 19_600 * DAY


def lines(start, stop):
    pairs = zip(Y[start:stop].tolist(), S[start:stop].tolist(), strict=True)
    return as_text({"label": label, "score": score} for label, score in pairs)


def as_text(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def append(text, name="log"):
    with open(name, "a") as file:
        file.write(text)


def write(events):
    append(as_text(events))


def once(*flags):
    """Read the log to its end. Give the lines of JSON, and standard error."""
    result = run("watch", "log", "--no-follow", *flags)
    return list(map(strictly, result.stdout.splitlines())), result.stderr


def last_report(*flags):
    reports, _ = once(*flags)
    return reports[-1]


@contextlib.contextmanager
def watching(*flags, **options):
    """A process that is killed at the end of the block."""
    command = [*COMMAND, "--interval", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def first_report(process, **least):
    """Wait for the first summary in which these counts are reached."""
    report = None
    deadline = time.monotonic() + 60
    for line in process.stdout:
        report = strictly(line)
        if all(report.get(name, -1) >= count for name, count in least.items()):
            return report
        if time.monotonic() > deadline:
            break
    raise AssertionError(f"{least} is never reached; the last line is {report}")


def holds(rows):
    """Whether the checkpoint called "state" has just the first of the `lines`."""
    expected = streamauc.BinaryAccumulator(max_buckets=None).update(Y[:rows], S[:rows])
    with streamauc.load("state") as monitor:
        return monitor.window.snapshot() == expected and monitor.counts()["predictions"] == rows


def fired(reports):
    return {(own["name"], own["group"]) for own in reports if own.get("state") == "firing"}
