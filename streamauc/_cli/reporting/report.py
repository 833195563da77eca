"""The `report` command: it reads files into accumulators, and delivers the report of those."""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from streamauc._cli.flags import ReportOptions
from streamauc._cli.periods import Periods
from streamauc._cli.reading.file_rows import LEFT_OUT
from streamauc._cli.reading.inputs import Inputs
from streamauc._cli.rendering import output
from streamauc._cli.reporting import misreadings
from streamauc._cli.reporting.accumulators import empty_comparisons, empty_models, feed
from streamauc._cli.reporting.state_files import StateFile
from streamauc._cli.results.building import build_report
from streamauc._cli.results.models import Comparisons, ModelAccumulators
from streamauc._cli.results.report import InputDescription, WantedThresholds

_DEFAULT_EVERY = "1d"


def report_on_files(options: ReportOptions) -> bool:
    """Run the command, and return whether the report passes its checks."""
    wanted = WantedThresholds(options.thresholds, options.goal)
    every = None
    if options.time:
        every = Periods.of(options.every or _DEFAULT_EVERY, options.week_start, options.zone)

    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        inputs = Inputs(options, Path(scratch), stack)
        output.check_apart([options.save, options.html], inputs.paths)
        confidence = inputs.confidence
        if confidence and confidence.positive is None:
            # The accumulators get "right" and "wrong" as labels, and must ignore neither.
            options = replace(options, ignore_label=None)

        scores = inputs.layout.scores
        models = empty_models(scores, inputs.classes, inputs.label_names, every, options)
        comparisons = empty_comparisons(models, options)
        left_out = _read_all(inputs, models, comparisons)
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

    if options.save:
        StateFile.of(models, comparisons).save(options.save)
    return output.deliver(report, _title(inputs), options)


def _read_all(
    inputs: Inputs, models: list[ModelAccumulators], comparisons: Comparisons | None
) -> dict[str, int]:
    """Feed every file to the accumulators. Return how many rows were left out for each reason."""
    left_out: Counter[str] = Counter()
    with _progress_bar() as show_progress:
        for reader, batch, share_read in inputs.batches(left_out):
            try:
                rows = inputs.confidence.applied(batch) if inputs.confidence else batch
                feed(models, comparisons, rows)
            except ValueError as error:
                raise reader.explained(error, batch) from None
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
