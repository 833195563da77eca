"""Each command's flags as typed fields, once `commands.py` has parsed them.

A field has the name that `commands.py` gives its flag, whose help says what it means. A flag that
was not given is None, False or empty, unless it has a default. Durations are in seconds, except for
`every` and `max_skew`, which are still text.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamauc._cli.zones import Zone


class MissingFlagError(ValueError):
    """A file needs one more flag, or several.

    `report` tries the file again with the `likely` values, only to tell what else it would need.
    """

    def __init__(self, message: str, **likely: Any) -> None:
        super().__init__(message)
        #: A likely value for each flag, by its field in `ReportOptions`.
        self.likely = likely

    def reworded(self, message: str) -> "MissingFlagError":
        """Return the same need with another message."""
        return MissingFlagError(message, **self.likely)

    def as_typed(self) -> list[str]:
        """Write each flag with its likely value, as a shell would take it."""
        flags = []
        for field, value in self.likely.items():
            flag = "--" + field.replace("_", "-")
            if isinstance(value, bool):
                flags.append(flag if value else flag.replace("--", "--no-"))
            else:
                text = ",".join(value) if isinstance(value, tuple) else str(value)
                flags.append(f"{flag} {shlex.quote(text)}")
        return flags


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """How to read and count rows, for both `report` and `watch`."""

    weight: str | None
    pos_label: float | str | None
    ignore_label: float | str | None
    time: str | None
    time_format: str | None
    max_buckets: int | None
    thresholds: tuple[float, ...]
    softmax: bool
    as_is: bool


def softmax_of(options: RowOptions) -> bool | None:
    """Return the library's `softmax` argument. With None, it refuses scores that may be logits."""
    if options.softmax:
        return True
    if options.as_is:
        return False
    return None


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """How to deliver and check a report. These are all the flags of `show`."""

    thresholds: tuple[float, ...]
    as_json: bool
    html: Path | None
    min_precision: float | None
    min_recall: float | None
    max_fpr: float | None
    confidence: float | None
    min_auc: float | None
    fail_if_worse: bool

    @property
    def goal(self) -> dict[str, float]:
        """The arguments for `operating_point`. It is empty if no threshold is to be chosen."""
        flags = {
            "min_precision": self.min_precision,
            "min_recall": self.min_recall,
            "max_fpr": self.max_fpr,
            "confidence": self.confidence,
        }
        goal = {name: value for name, value in flags.items() if value is not None}
        if list(goal) == ["confidence"]:
            raise ValueError(
                "--confidence is that of a threshold's limits; add --min-precision, --min-recall "
                "or --max-fpr"
            )
        return goal


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a file is written. A field that is None is found from the file."""

    as_is: bool
    #: This is `--format`.
    kind: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    quote: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def columns_named(self) -> dict[str, list[str]]:
        """Return the names of columns that each flag gives, by the flag's own name."""
        return {}


@dataclass(frozen=True, kw_only=True)
class ReportOptions(RowOptions, OutputOptions, FileOptions):
    """The flags of `report`."""

    files: tuple[str, ...]
    label: tuple[str, ...]
    score: tuple[str, ...]
    predicted: str | None
    label_file: str | None
    label_sheet: str | None
    id: str | None
    positives: tuple[str, ...]
    negatives: tuple[str, ...]
    every: str | None
    week_start: str | None
    #: It is None for UTC.
    zone: Zone | None
    by: tuple[str, ...]
    cluster: str | None
    drop_missing: bool
    multiclass: bool
    classes: str | None
    exact: bool
    adaptive: bool
    save: Path | None

    def columns_named(self) -> dict[str, list[str]]:
        """Return the names of columns that each flag gives, by the flag's own name."""
        names = {"label": list(self.label), "score": list(self.score), "by": list(self.by)}
        for flag in ("predicted", "weight", "time", "cluster"):
            value = getattr(self, flag)
            names[flag] = [value] if value else []
        names["id"] = [self.id, *self.id.split("=")] if self.id else []
        return names


@dataclass(frozen=True, kw_only=True)
class WatchOptions(RowOptions):
    """The flags of `watch`.

    A setting of the monitor that is None keeps the checkpoint's value, or else has its default.
    """

    # The fields of an event
    label: str | None
    score: tuple[str, ...]
    classes: str | None
    by: tuple[str, ...]
    cluster: str | None

    # The window
    size: int | None
    span: float | None
    step: float | None
    delay: float | None
    keep: float | None
    max_skew: str | None

    # Labels that come later
    label_file: str | None
    id: str | None
    label_timeout: float | None
    timeout_label: float | str | None
    relabel: bool | None
    wait_for_labels: bool | None
    max_pending: int | None

    # Alerts
    min_auc: float | None
    baseline: str | None
    min_precision: float | None
    min_recall: float | None
    reference: str | None
    max_psi: float | None
    min_expected_auc: float | None
    challengers: bool
    no_labels: float | None

    # Output
    interval: float
    metrics_port: int | None
    metrics_host: str

    # Reading and resuming
    file: str
    follow: bool
    checkpoint: Path | None
    checkpoint_every: float
    kafka: str | None
    topics: tuple[str, ...]
    kafka_options: tuple[str, ...]
    kafka_share: str
