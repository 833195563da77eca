"""The `report` command: it reads files into accumulators, and delivers the report of those."""

import math
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from streamauc._cli.flags import MissingFlagError, ReportOptions
from streamauc._cli.periods import Periods
from streamauc._cli.reading.file_rows import LEFT_OUT
from streamauc._cli.reading.inputs import Inputs
from streamauc._cli.reading.sources import SAMPLE_ROWS
from streamauc._cli.rendering import output
from streamauc._cli.reporting import misreadings
from streamauc._cli.reporting.accumulators import empty_comparisons, empty_models, feed
from streamauc._cli.reporting.missing_flags import with_all_flags
from streamauc._cli.reporting.state_files import StateFile
from streamauc._cli.results.building import build_report
from streamauc._cli.results.models import Comparisons, ModelAccumulators
from streamauc._cli.results.report import InputDescription, Report, WantedThresholds

_DEFAULT_EVERY = "1d"


class _Counted(NamedTuple):
    """What has been made of the files."""

    report: Report
    state: StateFile
    title: str


class _EndOfTrial(Exception):
    """A trial has read as many rows as it should, and found no fault."""


def report_on_files(options: ReportOptions) -> bool:
    """Run the command, and return whether the report passes its checks."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        try:
            counted = _count(options, scratch)
        except MissingFlagError as error:
            raise with_all_flags(
                error, options, partial(_try_first_rows, scratch=scratch)
            ) from None
    if options.save:
        counted.state.save(options.save)
    return output.deliver(counted.report, counted.title, options)


def _try_first_rows(options: ReportOptions, scratch: Path) -> None:
    """Raise whatever a report would in the first rows of the files."""
    with suppress(_EndOfTrial):
        _count(options, scratch, most_rows=SAMPLE_ROWS)


def _count(options: ReportOptions, scratch: Path, most_rows: float = math.inf) -> _Counted:
    """Read the files into accumulators, and build their report. Past `most_rows`, end the trial."""
    wanted = WantedThresholds(options.thresholds, options.goal)
    every = None
    if options.time:
        every = Periods.of(options.every or _DEFAULT_EVERY, options.week_start, options.zone)

    with ExitStack() as stack:
        inputs = Inputs(options, scratch, stack)
        output.check_apart([options.save, options.html], inputs.paths)
        confidence = inputs.confidence
        if confidence and confidence.positive is None:
            # The accumulators get "right" and "wrong" as labels, and must ignore neither.
            options = replace(options, ignore_label=None)

        scores = inputs.layout.scores
        models = empty_models(scores, inputs.classes, inputs.label_names, every, options)
        comparisons = empty_comparisons(models, options)
        left_out = _read_all(inputs, models, comparisons, most_rows)
        report = build_report(
            models,
            comparisons,
            wanted,
            read=_description(inputs, models[0], options),
            left_out=left_out,
            input_warnings=confidence.warnings() if confidence else (),
        )
        if not options.as_is:
            misreadings.check(report, inputs, options)
    return _Counted(report, StateFile.of(models, comparisons), _title(inputs))


def _read_all(
    inputs: Inputs,
    models: list[ModelAccumulators],
    comparisons: Comparisons | None,
    most_rows: float,
) -> dict[str, int]:
    """Feed every file to the accumulators. Return how many rows were left out for each reason."""
    left_out: Counter[str] = Counter()
    rows_read = 0
    with _progress_bar() as show_progress:
        for reader, batch, share_read in inputs.batches(left_out):
            try:
                rows = inputs.confidence.applied(batch) if inputs.confidence else batch
                feed(models, comparisons, rows)
            except ValueError as error:
                raise inputs.explained(error, reader, batch) from None
            rows_read += len(batch.row_numbers)
            if rows_read > most_rows:
                raise _EndOfTrial
            show_progress(share_read)
    return {reason: left_out[reason] for reason in LEFT_OUT}


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    """Give a function that shows the share that has been read, if there is a terminal to see it."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=1)
        yield lambda share: bar.update(task, completed=share)


def _description(
    inputs: Inputs, model: ModelAccumulators, options: ReportOptions
) -> InputDescription:
    """Say what was read as what, whether flags chose it or it was guessed."""
    if options.positives:
        pos_label = None
    elif inputs.confidence:
        pos_label = inputs.confidence.positive
    else:
        pos_label = model.pos_label
    every = None
    week_start = None
    if model.every is not None:
        every = options.every or _DEFAULT_EVERY
        week_start = model.every.week_start

    chosen = inputs.layout.chosen
    return InputDescription(
        label=chosen.labels,
        score=chosen.scores,
        pos_label=pos_label,
        classes=inputs.classes,
        softmax=options.softmax,
        predicted=chosen.predicted,
        weight=chosen.weight,
        by=chosen.by,
        cluster=chosen.cluster,
        time=chosen.time,
        time_format=inputs.layout.time_format,
        every=every,
        week_start=week_start,
        label_file=options.label_file,
        id=chosen.ids[0] if chosen.ids and options.id else None,
        positives=list(options.positives),
        negatives=list(options.negatives),
        zone=options.zone.name if options.zone else None,
    )


def _title(inputs: Inputs) -> str:
    """Return the page's title, which names the first file."""
    title = Path(inputs.layout.source.name).name
    if len(inputs.readers) > 1:
        title += f" and {len(inputs.readers) - 1:,} more"
    return title
