"""Opens all the files that a report reads, and makes one stream of their rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from streamauc._cli import column_names, wording
from streamauc._cli.flags import ReportOptions
from streamauc._cli.reading import converters, database, labelled_scores, opening, paths, refusals
from streamauc._cli.reading.confidence import Confidence
from streamauc._cli.reading.file_rows import CleanRows, FileReader
from streamauc._cli.reading.label_file import FileWithIds, LabelFile, likely_ids
from streamauc._cli.reading.layout import Layout
from streamauc._cli.reading.sources import Source

#: The reasons for leaving out a line that holds no prediction.
_NOT_ROWS = ("title_lines", "empty")


class ReadStep(NamedTuple):
    """One batch of the stream, with where it came from."""

    reader: FileReader
    batch: CleanRows
    #: How much of all the files has been read, from 0 to 1.
    share_done: float


class Inputs:
    """The files of one report, opened and checked against each other."""

    def __init__(self, options: ReportOptions, scratch: Path, stack: ExitStack) -> None:
        """Temporary files go in `scratch`, and connections stay open as long as the `stack`."""
        _check_flags(options)
        self._options = options
        self._scratch = scratch
        self._stack = stack
        self._connection = self._connect()
        #: The files that are read, which no output may replace.
        self.paths: list[Path] = []

        labels = self._open_labels(options.label_file) if options.label_file else None
        #: A reader for each file of scores.
        self.readers = self._open_readers(labels)
        #: The first file's layout, which the others are like.
        self.layout = self.readers[0].layout
        self._match_layouts()

        #: With --predicted, what turns confidences into scores.
        self.confidence = None
        if options.predicted:
            self.confidence = Confidence.of([reader.layout for reader in self.readers], options)
        #: If there is a score for each class, the classes in the order of the scores.
        self.classes = self._classes()
        #: If each row has several labels, what to call them.
        self.label_names = self._label_names()
        self._label_file = self._line_up(labels) if labels else None

    def batches(self, left_out: Counter[str]) -> Iterator[ReadStep]:
        """Read every file, and add the rows that are left out to `left_out`."""
        if self._label_file:
            left_out["title_lines"] += self._label_file.source.title_lines
            left_out["unscored"] += self._label_file.unscored
        clean_rows = 0
        for files_done, reader in enumerate(self.readers):
            for batch in reader.batches(self.classes, self._label_file, left_out):
                clean_rows += len(batch.row_numbers)
                # DuckDB gives a percentage, or -1 if it has none.
                share_of_file = max(self._connection.query_progress(), 0) / 100
                yield ReadStep(reader, batch, (files_done + share_of_file) / len(self.readers))
        if self._label_file:
            self._label_file.check_end()
        if not clean_rows:
            self._check_any_rows(left_out)

    def explained(self, error: ValueError, reader: FileReader, batch: CleanRows) -> ValueError:
        """Put an accumulator's refusal of a batch in terms of the file that it came from."""
        is_binary = not self.classes and not self.label_names
        return refusals.explained(error, batch, reader.layout, self._options, is_binary)

    def _check_any_rows(self, left_out: Counter[str]) -> None:
        """Refuse files that gave no row, unless a flag has left their rows out on purpose."""
        names = wording.listing([reader.source.name for reader in self.readers])
        if left_out["unlabelled"] and left_out["unscored"]:
            raise ValueError(
                f"no row of {names} has a label in {self.layout.label_source.name}; check that "
                "--id names the right columns, and that both files write their ids alike"
            )
        if not any(count for reason, count in left_out.items() if reason not in _NOT_ROWS):
            raise ValueError(f"there are no rows in {names}, but at most the names of columns")

    def _connect(self) -> DuckDBPyConnection:
        """Open a connection that closes with the stack."""
        options = self._options
        connection = self._stack.enter_context(database.connect())
        # Setting the zone takes a while, and only these columns can hold times.
        if options.time or options.by or options.id or options.cluster:
            connection.execute("SET TimeZone = 'UTC'")
        return connection

    def _open_labels(self, pattern: str) -> Source:
        """Open the --label-file."""
        files = paths.find_files([pattern], self._scratch)
        if len(files) > 1:
            raise ValueError(f"--label-file takes one file, but {pattern!r} matches {len(files):,}")
        name, path = files[0]
        self.paths.append(path)
        # A connection streams one result at a time, so this file needs another.
        connection = self._connect()
        connection.execute("SET threads = 1")  # the other threads are busy with the scores
        options = replace(self._options, kind=None, sheet=self._options.label_sheet)
        return opening.open_labels(
            connection, name, path, options, self._scratch, options.pos_label
        )

    def _open_readers(self, labels: Source | None) -> list[FileReader]:
        """Open each file of scores, and work out its layout."""
        options = self._options
        # A file of one class gives all its rows a label. Other files have None here.
        patterns_by_label = {None: options.files, 1: options.positives, 0: options.negatives}
        label_of: dict[Source, int | None] = {}
        for label, patterns in patterns_by_label.items():
            for name, path in paths.find_files(patterns, self._scratch):
                self.paths.append(path)
                source = opening.open_table(self._connection, name, path, options, self._scratch)
                label_of[source] = label

        ids = None
        if labels and not options.id:
            first_source = next(iter(label_of))
            ids = likely_ids(first_source, labels)
        readers = [
            FileReader(Layout(source, labels, options, ids), options, label)
            for source, label in label_of.items()
        ]
        if options.positives and len(set(self.paths)) < len(self.paths):
            raise ValueError("one file is among both the --positives and the --negatives")
        return readers

    def _match_layouts(self) -> None:
        """Refuse a file whose columns differ from the first file's, and read the rest alike."""
        first = self.layout
        for reader in self.readers:
            if not _are_alike(reader.layout, first, bool(self._options.positives)):
                raise ValueError(
                    f"{reader.source.name} has other label or score columns than "
                    f"{first.source.name}; name those that both have with --label and --score"
                )
            # All files read clusters as the first does, or 7 and "7" would be two clusters.
            reader.layout.has_integer_clusters = first.has_integer_clusters

    def _classes(self) -> list[Any] | None:
        """Return the class of each score, or None if the task is not multiclass."""
        layout = self.layout
        options = self._options
        several_scores = len(layout.scores) > 1
        if options.positives and several_scores and layout.scores_are_lists:
            raise ValueError(f"say which score to read, as in --score '{layout.scores[-1]}'")
        if len(layout.labels) != 1 or self.confidence:
            return None
        if not (several_scores or options.multiclass or options.softmax or options.classes):
            return None

        sample = layout.label_source.sample(layout.chosen.labels[0])
        if not layout.scores_are_lists:
            return column_names.classes_of_columns(layout.scores, sample, options)
        if options.pos_label is not None:
            raise ValueError(
                "a list is a score for each class, so leave --pos-label out. If it has "
                "probabilities, you can name one class's place, as in "
                f"--score '{layout.scores[-1]}'"
            )
        if layout.labelled:
            return labelled_scores.classes_for(layout.labelled.labels, sample, options)
        return column_names.classes_of_list(len(layout.scores), sample, options)

    def _label_names(self) -> list[Any] | None:
        """Return the names of a multilabel task's labels, or None for any other task."""
        layout = self.layout
        if len(layout.labels) <= 1:
            return None
        if layout.labelled:
            raise ValueError(
                f"{layout.chosen.scores[0]!r} has a score for each class, so it needs one true "
                "class for each row; for several labels, give each a --label and a --score"
            )
        if layout.scores_are_lists:
            return column_names.classes_of_list(len(layout.scores), [], self._options)
        return layout.labels

    def _line_up(self, labels: Source) -> LabelFile:
        """Line the file of labels up with the scores, by --id or else by the order of the rows."""
        to_convert = converters.for_layout(self.layout, self._options, self.classes)
        label_file = LabelFile(labels, converters.expressions_for(labels, to_convert))
        if self._options.id and self.layout.chosen.ids:
            score_files = []
            for reader in self.readers:
                if reader.layout.chosen.ids:
                    id_column = reader.layout.chosen.ids.in_scores
                    score_files.append(FileWithIds(reader.source, id_column))
            id_column = self.layout.chosen.ids.in_labels
            label_file.join(id_column, score_files, self._scratch, self._options.drop_missing)
        return label_file


def _are_alike(one: Layout, other: Layout, are_of_one_class: bool) -> bool:
    """Return whether the rows of two files can go together."""
    if len(one.scores) != len(other.scores):
        return False
    if (one.labelled or other.labelled) and one.scores != other.scores:
        return False
    if one.chosen.in_label_file != other.chosen.in_label_file:
        return False
    if (one.chosen.ids is None) != (other.chosen.ids is None):
        return False
    if are_of_one_class and len(one.scores) == 1:
        return True  # the files of --positives and --negatives may name their score differently
    return one.chosen.same_as(other.chosen)


def _check_flags(options: ReportOptions) -> None:
    """Refuse flags about the inputs that do not go together."""
    if options.positives or options.negatives:
        if options.files or not (options.positives and options.negatives):
            raise ValueError("give both --positives and --negatives, in place of any other FILE")
        about_labels = {
            "--label": options.label or None,
            "--label-file": options.label_file,
            "--pos-label": options.pos_label,
            "--ignore-label": options.ignore_label,
            "--predicted": options.predicted,
            "--classes": options.classes,
        }
        for flag, value in about_labels.items():
            if value is not None:
                raise ValueError(f"--positives and --negatives are the labels; leave {flag} out")
    elif not options.files:
        raise ValueError("name a FILE of predictions, or - for standard input")
    if options.id and not options.label_file:
        raise ValueError("--id joins the scores to a --label-file; name that too")
    if not options.time and (options.every or options.time_format or options.week_start):
        raise ValueError("--every, --week-start and --time-format need --time, the column of dates")
    if not options.time and options.zone:
        raise ValueError("--zone needs --time, the column of dates")
