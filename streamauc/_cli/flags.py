"""Each command's options, as `commands` has parsed them. Durations are in seconds."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class RowOptions:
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
    """The library's `softmax`. With neither flag, it refuses scores that may be logits."""
    if options.softmax:
        return True
    return False if options.as_is else None


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    thresholds: tuple[float, ...]
    as_json: bool
    html: Path | None
    min_auc: float | None
    fail_if_worse: bool


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a file is written. What is None is found from the file."""

    as_is: bool
    kind: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    quote: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


@dataclass(frozen=True, kw_only=True)
class ReportOptions(RowOptions, OutputOptions, FileOptions):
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
    by: tuple[str, ...]
    cluster: str | None
    drop_missing: bool
    multiclass: bool
    classes: str | None
    exact: bool
    adaptive: bool
    save: Path | None


@dataclass(frozen=True, kw_only=True)
class WatchOptions(RowOptions):
    """A setting of the monitor that is None keeps the checkpoint's value, or else the default."""

    file: str
    label: str | None
    score: tuple[str, ...]
    id: str | None
    by: tuple[str, ...]
    cluster: str | None
    classes: str | None
    kafka: str | None
    topics: tuple[str, ...]
    kafka_options: tuple[str, ...]
    kafka_share: str
    keep: float | None
    relabel: bool | None
    wait_for_labels: bool | None
    label_file: str | None
    max_skew: str | None
    reference: str | None
    max_psi: float | None
    min_expected_auc: float | None
    challengers: bool
    size: int | None
    span: float | None
    step: float | None
    delay: float | None
    label_timeout: float | None
    timeout_label: float | str | None
    max_pending: int | None
    min_auc: float | None
    baseline: str | None
    min_precision: float | None
    min_recall: float | None
    no_labels: float | None
    checkpoint: Path | None
    checkpoint_every: float
    interval: float
    follow: bool
    metrics_port: int | None
    metrics_host: str
