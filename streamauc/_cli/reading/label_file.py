"""Lines a file of labels up with the rows of the scores, by their ids or their order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamauc._cli.reading import sql_cells
from streamauc._cli.reading.join import Joined, MismatchError
from streamauc._cli.reading.sources import BATCH_ROWS, Source
from streamauc._cli.reading.sql_cells import all_null


class _Rows:
    """A stream of Arrow batches that is taken in any portions."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self._batches = iter(batches)
        self._held: list[Any] = []
        self.taken = 0

    def take(self, count: int) -> Any:
        """A batch of `count` rows, or of fewer at the end. None if there are none."""
        while sum(map(len, self._held)) < count and (batch := next(self._batches, None)):
            self._held.append(batch)
        if not sum(map(len, self._held)):
            return None
        whole = pa.concat_batches(self._held) if len(self._held) > 1 else self._held[0]
        self._held = [whole.slice(count)]
        self.taken += min(count, len(whole))
        return whole.slice(0, count)


class LabelFile:
    def __init__(self, source: Source, expressions: list[str]) -> None:
        """Its rows pair up with the scores' in their order, unless it is then joined to them."""
        self.source, self._expressions = source, expressions
        self._rows = _Rows(_numbered(source, expressions))

    def join(self, column: str, scores: list[tuple[Source, str]], scratch: Path) -> None:
        """Each of the `scores` comes with its column of ids."""
        filled = map(_without_empty, _with_ids([(self.source, column)], self._expressions))
        try:
            self._rows = _Rows(Joined(_with_ids(scores, []), filled, scratch))
        except MismatchError as error:
            raise ValueError(_mismatch(self.source.name, *error.args)) from None

    def beside(self, scores: Any) -> tuple[Any, Any]:
        """A batch of the scores' file, and that of these rows. Its first column numbers them."""
        labels = self._rows.take(len(scores))
        count = 0 if labels is None else len(labels)
        if _has_values(scores.slice(count).columns):
            raise self._unequal(
                f"{self.source.name} has {self._rows.taken:,} rows, and the scores more"
            )
        return scores.slice(0, count), labels

    def check_end(self) -> None:
        count = self._rows.taken
        while rest := self._rows.take(BATCH_ROWS):
            if _has_values(rest.columns[1:]):
                raise self._unequal(f"the scores have {count:,} rows, and {self.source.name} more")

    def _unequal(self, lengths: str) -> ValueError:
        return ValueError(
            f"{lengths}. To pair up by row they must be of one length; check for a header that "
            "only one has (--header, --no-header), or join them with --id"
        )


def _has_values(columns: list[Any]) -> bool:
    return any(column.null_count < len(column) for column in columns)


def _without_empty(batch: Any) -> Any:
    empty = all_null(batch.columns[2:])
    return batch if empty is None else batch.filter(~empty)


def _numbered(source: Source, expressions: list[str], start: int = 1) -> Iterator[Any]:
    """The file's batches, with the number of each row in front."""
    done = 0
    for batch in source.batches(expressions):
        yield batch.add_column(0, "row", pa.array(np.arange(len(batch)) + start + done))
        done += len(batch)
    source.check_whole(done, "")


def _with_ids(files: list[tuple[Source, str]], expressions: list[str]) -> Iterator[Any]:
    rows = 0
    for source, column in files:
        key = sql_cells.id_sql(source.sql(column))
        named = (f"{part} AS part{place}" for place, part in enumerate(expressions))
        for batch in _numbered(source, [f"hash({key}) AS hash", f"{key} AS id", *named], rows + 1):
            rows += len(batch)
            yield batch
    if not rows:
        raise ValueError(f"{files[0][0].name} has no rows to join")


def _mismatch(name: str, key: str | None, scored: int, labelled: int) -> str:
    if key is None:
        return f"a row of {name} has no id; give it one, or remove it"
    if max(scored, labelled) > 1:
        where = name if labelled > 1 else "the scores"
        return f"the id {key!r:.80} is repeated in {where}; --id must name one row in each file"
    has, lacks = ("a score", f"no row in {name}") if scored else (f"a row in {name}", "no score")
    return f"the id {key!r:.80} has {has} but {lacks}; both files must have the same ids"
