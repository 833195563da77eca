"""All that a report reads: it opens the files, and makes one stream of their rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamauc._cli import column_names
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import database, labelled_scores, opening, paths
from streamauc._cli.reading.confidence import Confidence
from streamauc._cli.reading.file_rows import Batch, Reader
from streamauc._cli.reading.layout import Layout, likely_ids
from streamauc._cli.reading.sources import Source

if TYPE_CHECKING:
    from streamauc._cli.reading.label_file import LabelFile


class Inputs:
    def __init__(self, options: ReportOptions, scratch: Path, stack: ExitStack) -> None:
        """Connections stay open as long as the `stack`."""
        _check(options)
        self._options, self._scratch, self._stack = options, scratch, stack
        #: The files that are read, which no output may replace.
        self.paths: list[Path] = []
        self._connection, labels = self._connect(), None
        if options.label_file:
            labels = self._label_source(options.label_file)
        named = {None: options.files, 1: options.positives, 0: options.negatives}
        sources = [
            (self._open(*file), label)
            for label, names in named.items()
            for file in paths.paths_of(names, scratch)
        ]
        ids = likely_ids(sources[0][0], labels) if labels and not options.id else None
        self.readers = [
            Reader(Layout(source, labels, options, ids), options, label)
            for source, label in sources
        ]
        if options.positives and len(set(self.paths)) < len(self.paths):
            raise ValueError("one file is among both the --positives and the --negatives")
        self.layout = first = self.readers[0].layout
        for reader in self.readers:
            if not _alike(reader.layout, first, by_name=not options.positives):
                raise ValueError(
                    f"{reader.source.name} has other label or score columns than "
                    f"{first.source.name}; name those that both have with --label and --score"
                )
            # One file may have as 7 the user whom another has as "7".
            reader.layout.numbered_clusters = first.numbered_clusters
        self.confidence = None
        if options.predicted:
            self.confidence = Confidence.of([reader.layout for reader in self.readers], options)
        self.classes = self._classes()
        #: With several labels for each row, what to call them.
        self.label_names: list[Any] | None = first.labels if len(first.labels) > 1 else None
        if self.label_names and first.labelled:
            raise ValueError(
                f"{first.chosen.scores[0]!r} has a score for each class, so it needs one true "
                "class for each row; for several labels, give each a --label and a --score"
            )
        if self.label_names and first.in_a_list:
            self.label_names = column_names.classes_of(first.scores, [], options, in_a_list=True)
        self._labels = self._label_file(labels) if labels else None

    def _connect(self) -> Any:
        connection = self._stack.enter_context(database.connect())
        if self._options.time or self._options.by or self._options.id or self._options.cluster:
            connection.execute("SET TimeZone = 'UTC'")  # it takes a while, and only times need it
        return connection

    def _open(self, name: str, path: Path) -> Source:
        self.paths.append(path)
        return opening.open_table(self._connection, name, path, self._options, self._scratch)

    def _label_source(self, pattern: str) -> Source:
        # A connection streams one result at a time, so this file has its own.
        connection = self._connect()
        options = replace(self._options, kind=None, sheet=self._options.label_sheet)
        connection.execute("SET threads = 1")  # the others are busy with the scores
        if len(files := paths.paths_of([pattern], self._scratch)) > 1:
            raise ValueError(f"--label-file takes one file, but {pattern!r} matches {len(files):,}")
        name, path = files[0]
        self.paths.append(path)
        return opening.open_labels(
            connection, name, path, options, self._scratch, options.pos_label
        )

    def _classes(self) -> list[Any] | None:
        layout, options = self.layout, self._options
        wanted = len(layout.scores) > 1 or options.multiclass or options.softmax or options.classes
        if options.positives and len(layout.scores) > 1 and layout.in_a_list:
            raise ValueError(f"say which score to read, as in --score '{layout.scores[-1]}'")
        if len(layout.labels) != 1 or not wanted or self.confidence:
            return None
        sample = layout.label_source.sample(layout.chosen.labels[0])
        if layout.labelled and options.pos_label is None:
            return labelled_scores.classes_for(layout.labelled.labels, sample, options)
        if layout.in_a_list and options.pos_label is not None:
            raise ValueError(
                "a list is a score for each class, so leave --pos-label out. If it has "
                f"probabilities, you can name one class's place, as in "
                f"--score '{layout.scores[-1]}'"
            )
        return column_names.classes_of(layout.scores, sample, options, in_a_list=layout.in_a_list)

    def _label_file(self, source: Source) -> LabelFile:
        from streamauc._cli.reading.label_file import LabelFile

        fields = self.layout.fields(self.classes)
        parts = [part for field in fields if field.source is source for part in field.parts]
        labels = LabelFile(source, parts)
        if self._options.id and (ids := self.layout.chosen.ids):
            scores = [(own.source, own.chosen.ids[0]) for own in self.readers if own.chosen.ids]
            labels.join(ids[1], scores, self._scratch)
        return labels

    def batches(self, left_out: Counter[str]) -> Iterator[tuple[Reader, Batch, float]]:
        """Read every file. With each batch comes the share of all that is done."""
        if self._labels:
            left_out["title_lines"] += self._labels.source.title_lines
        for done, reader in enumerate(self.readers):
            for batch in reader.batches(self.classes, self._labels, left_out):
                share = max(self._connection.query_progress(), 0) / 100
                yield reader, batch, (done + share) / len(self.readers)
        if self._labels:
            self._labels.check_end()


def _alike(one: Layout, other: Layout, *, by_name: bool) -> bool:
    """Whether two files' rows can go together. A lone score needs its name only if `by_name`."""
    shapes = {(len(own.scores), own.chosen.with_labels, not own.chosen.ids) for own in (one, other)}
    named = one.chosen.same_as(other.chosen) or (len(one.scores) == 1 and not by_name)
    if (one.labelled or other.labelled) and one.scores != other.scores:
        return False
    return len(shapes) == 1 and named


def _check(options: ReportOptions) -> None:
    if options.positives or options.negatives:
        if options.files or not (options.positives and options.negatives):
            raise ValueError("give both --positives and --negatives, in place of any other FILE")
        for flag in ("label", "label_file", "pos_label", "ignore_label", "predicted", "classes"):
            if getattr(options, flag) not in (None, ()):
                name = flag.replace("_", "-")
                raise ValueError(f"--positives and --negatives are the labels; leave --{name} out")
    elif not options.files:
        raise ValueError("name a FILE of predictions, or - for standard input")
    if options.id and not options.label_file:
        raise ValueError("--id joins the scores to a --label-file; name that too")
    if not options.time and (options.every or options.time_format or options.week_start):
        raise ValueError("--every, --week-start and --time-format need --time, the column of dates")
