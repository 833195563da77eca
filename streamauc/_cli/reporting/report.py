"""The `report` command."""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from streamauc._cli.column_names import classes_of
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import sources
from streamauc._cli.reading.file_rows import LEFT_OUT, Reader
from streamauc._cli.rendering import output
from streamauc._cli.rendering.contents import Model, Report
from streamauc._cli.rendering.paired import Paired
from streamauc._cli.reporting.models import feed, models_for, paired_for


def report(options: ReportOptions) -> bool:
    if not options.time and (options.every is not None or options.time_format):
        raise ValueError("--every and --time-format need --time, the column of dates")
    with tempfile.TemporaryDirectory() as scratch, sources.connect() as connection:
        paths = sources.paths_of(options.files, Path(scratch))
        output.check_apart([options.save, options.html], [path for _, path in paths])
        readers = [
            Reader(sources.Source.open(connection, *path, options), options) for path in paths
        ]
        source, chosen = readers[0].source, readers[0].chosen
        for reader in readers:
            if not reader.chosen.same_as(chosen):
                raise ValueError(
                    f"{reader.source.name} has other label or score columns than {source.name}; "
                    "name those that both have with --label and --score"
                )
        classes = None
        wanted = len(chosen.scores) > 1 or options.multiclass or options.softmax or options.classes
        if len(chosen.labels) == 1 and wanted:
            classes = classes_of(chosen.scores, source.sample(chosen.labels[0]), options)
        first = models = models_for(chosen.labels, chosen.scores, classes, options)
        if options.save and len(models) > 1:
            raise ValueError("--save holds one model; run once for each --score")

        for passes in (1, 2):
            paired = paired_for(models, options)
            left_out = _fill(models, paired, readers, classes, passes)
            result = Report.of(models, options.thresholds, paired)
            if not result.wide or options.adaptive:
                break
            options = replace(options, adaptive=True)
            models = models_for(chosen.labels, chosen.scores, classes, options)
    if options.save:
        # Only the first pass is sure to give the same bytes however the rows were split in files.
        first[0].state.save(options.save)
    title = Path(source.name).name + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    return output.deliver(result, title, options, passes=passes, left_out=left_out)


def _fill(
    models: list[Model],
    paired: Paired | None,
    readers: list[Reader],
    classes: list[Any] | None,
    passes: int,
) -> dict[str, int]:
    """Feed every file to the models, and count the rows left out."""
    left_out: Counter[str] = Counter()
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Reading" if passes == 1 else "Zooming in", total=len(readers))
        for done, reader in enumerate(readers):
            for batch in reader.batches(classes, left_out):
                try:
                    feed(models, paired, batch)
                except ValueError as error:
                    raise reader.explained(error, batch) from None
                share = max(reader.source.connection.query_progress(), 0) / 100
                bar.update(task, completed=done + share)
    return {reason: left_out[reason] for reason in LEFT_OUT}
