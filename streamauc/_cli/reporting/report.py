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
from streamauc._cli.rendering import output
from streamauc._cli.rendering.contents import Model, Report
from streamauc._cli.rendering.paired import Paired
from streamauc._cli.reporting import misreadings
from streamauc._cli.reporting.models import feed, models_for, paired_for
from streamauc._cli.reporting.state_files import StateFile


def report(options: ReportOptions) -> bool:
    every = Periods.of(options.every or "1d", options.week_start) if options.time else None
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        inputs = Inputs(options, Path(scratch), stack)
        output.check_apart([options.save, options.html], inputs.paths)
        if inputs.confidence and inputs.confidence.positive is None:
            options = replace(options, ignore_label=None)  # the labels are now right and wrong
        scores = inputs.layout.scores
        models = models_for(scores, inputs.classes, inputs.label_names, every, options)
        paired = paired_for(models, options)
        left_out = _fill(models, paired, inputs)
        result = Report.of(models, options.thresholds, paired)
        result.read = _description(inputs, result, options)
        result.left_out = left_out
        if not options.as_is:
            misreadings.check(result, inputs, options)
    if options.save:
        StateFile.of(models, paired).save(options.save)
    if inputs.confidence:
        result.warnings[:0] = inputs.confidence.warnings()
    title = Path(inputs.layout.source.name).name
    if len(inputs.readers) > 1:
        title += f" and {len(inputs.readers) - 1:,} more"
    return output.deliver(result, title, options)


def _fill(models: list[Model], paired: Paired | None, inputs: Inputs) -> dict[str, int]:
    """Feed every file to the models, and count the rows left out."""
    left_out: Counter[str] = Counter()
    with _progress() as show:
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
def _progress() -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=1)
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
