"""The `report` command."""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamauc._cli.flags import ReportOptions
from streamauc._cli.periods import Periods
from streamauc._cli.reading.file_rows import LEFT_OUT
from streamauc._cli.reading.inputs import Inputs
from streamauc._cli.rendering import doubts, output
from streamauc._cli.rendering.contents import Model, Report
from streamauc._cli.rendering.paired import Paired
from streamauc._cli.reporting.models import feed, models_for, paired_for


def report(options: ReportOptions) -> bool:
    every = Periods.of(options.every or "1d", options.week_start) if options.time else None
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        inputs = Inputs(options, Path(scratch), stack)
        output.check_apart([options.save, options.html], inputs.paths)
        if inputs.confidence and inputs.confidence.positive is None:
            options = replace(options, ignore_label=None)  # the labels are now right and wrong
        task = inputs.layout.scores, inputs.classes, inputs.label_names, every
        first = models = models_for(*task, options)
        if options.save and len(models) > 1:
            raise ValueError("--save holds one model; run once for each --score")

        for passes in (1, 2):
            paired = paired_for(models, options)
            left_out = _fill(models, paired, inputs, "Reading" if passes == 1 else "Zooming in")
            result = Report.of(models, options.thresholds, paired)
            if not result.wide or options.adaptive:
                break
            options = replace(options, adaptive=True)
            models = models_for(*task, options)
    if options.save:
        # Only the first pass is sure to give the same bytes however the rows were split in files.
        first[0].state.save(options.save)
    result.read, result.left_out = _description(inputs, result, options), left_out
    result.warnings[:0] = inputs.warnings
    if not options.label and len(labels := inputs.layout.labels) == 1:
        others = [c for c in inputs.layout.label_source.columns if c not in inputs.layout.scores]
        result.warnings[:0] = doubts.of_guessed_label(result, labels[0], others)
    title = Path(inputs.layout.source.name).name
    title += f" and {len(inputs.readers) - 1:,} more" * (len(inputs.readers) > 1)
    return output.deliver(result, title, options, passes=passes)


def _fill(models: list[Model], paired: Paired | None, inputs: Inputs, doing: str) -> dict[str, int]:
    """Feed every file to the models, and count the rows left out."""
    left_out: Counter[str] = Counter()
    with _progress(doing) as show:
        for reader, batch, share in inputs.batches(left_out):
            try:
                feed(
                    models, paired, inputs.confidence.applied(batch) if inputs.confidence else batch
                )
            except ValueError as error:
                raise reader.explained(error, batch) from None
            show(share)
    return {reason: left_out[reason] for reason in LEFT_OUT}


@contextmanager
def _progress(doing: str) -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=1)
        yield lambda share: bar.update(task, completed=share)


def _description(inputs: Inputs, result: Report, options: ReportOptions) -> dict[str, Any]:
    """What was read as what, by the names of the flags that would say so."""
    layout, chosen, every = inputs.layout, inputs.layout.chosen, result.models[0].every
    positive = (
        inputs.confidence.positive if inputs.confidence else result.figures[0].get("pos_label")
    )
    return {
        "label": chosen.labels,
        "score": chosen.scores,
        "pos_label": None if options.positives else positive,
        "classes": inputs.classes,
        "softmax": options.softmax,
        **{
            role: getattr(chosen, role) for role in ("predicted", "weight", "by", "cluster", "time")
        },
        "time_format": layout.time_format,
        "every": every and (options.every or "1d"),
        "week_start": every and every.week_start,
        "label_file": options.label_file,
        "id": chosen.ids[0] if chosen.ids and options.id else None,
        "positives": list(options.positives),
        "negatives": list(options.negatives),
    }
