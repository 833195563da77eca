"""Lines a file of labels up with the rows of the scores, by their ids or their order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from streamauc._cli.reading import database, sql_cells
from streamauc._cli.reading.paths import fresh
from streamauc._cli.reading.sources import BATCH_ROWS, Source

#: Beyond this, a sort goes on in temporary files.
_SORT_MEMORY = "96MB"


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
    def __init__(
        self,
        labels: tuple[Source, str | None],
        expressions: list[str],
        scores: list[tuple[Source, str, str]] | None,
        scratch: Path,
    ) -> None:
        """The arguments are as for `_by_id`. Without `scores`, rows pair up in their order."""
        self.source, self._expressions = labels[0], expressions
        self._joined = scores and _by_id(
            (self.source, str(labels[1])), expressions, scores, scratch
        )
        self.rewind()

    def rewind(self) -> None:
        joined, source = self._joined, self.source
        self._rows = _Rows(
            _in_order(joined) if joined else _numbered(source, self._expressions, "")
        )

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
            "only one has, or join them with --id"
        )


def _has_values(columns: list[Any]) -> bool:
    return any(column.null_count < len(column) for column in columns)


def _numbered(
    source: Source, expressions: list[str], landmark: str, start: int = 1
) -> Iterator[Any]:
    """The file's batches, with the number of each row in front as "row"."""
    done = 0
    for batch in source.batches([f"{part} AS part{i}" for i, part in enumerate(expressions)]):
        yield batch.add_column(0, "row", pa.array(np.arange(len(batch)) + start + done))
        done += len(batch)
    source.check_whole(done, landmark)


def _by_id(
    labels: tuple[Source, str],
    expressions: list[str],
    scores: list[tuple[Source, str, str]],
    scratch: Path,
) -> Path:
    """Write the label file's `expressions` for each row of the scores, to be read by `_in_order`.

    Each source comes with its column of ids, and those of `scores` with a column of numbers too.
    """
    source, column = labels
    ours = _numbered(source, [sql_cells.id_sql(source.sql(column)), *expressions], "")
    theirs = _ids_of(scores)
    files = {
        "labels": _written(ours, source.name, scratch),
        "scores": _written(theirs, scores[0][0].name, scratch),
    }
    filled = " OR ".join(f"part{i} IS NOT NULL" for i in range(len(expressions) + 1))
    both = (
        "FROM (SELECT *, false AS labelled FROM read_parquet($scores) WHERE part0 IS NOT NULL "
        f"UNION ALL BY NAME SELECT *, true AS labelled FROM read_parquet($labels) WHERE {filled})"
    )

    def pairs(connection: Any) -> Iterator[Any]:
        # Once sorted, each id must stand twice: among the scores, and then among the labels.
        ordered = database.run(connection, f"{both} ORDER BY part0, labelled", **files)
        rows = _Rows(ordered.to_arrow_reader(BATCH_ROWS))
        while batch := rows.take(BATCH_ROWS):
            ids, labelled = batch["part0"], batch["labelled"].to_numpy(zero_copy_only=False)
            first, second = np.arange(0, len(batch), 2), np.arange(1, len(batch) + 1, 2)
            second = second.clip(max=len(batch) - 1)
            same = pc.equal(ids.take(first), ids.take(second)).fill_null(False)
            fits = same.to_numpy(zero_copy_only=False) & ~labelled[first] & labelled[second]
            if not fits.all():
                bad = ids[first[fits.argmin()]].as_py()
                query = f"SELECT count_if(NOT labelled), count_if(labelled) {both} WHERE part0 "
                found = database.run(
                    connection, query + "IS NOT DISTINCT FROM $id", id=bad, **files
                )
                raise ValueError(_mismatch(source.name, bad, *found.fetchall()[0]))
            paired = batch.take(second).drop_columns(["part0", "labelled"])
            yield paired.append_column("place", batch["row"].take(first))

    with _sorter(scratch) as connection:
        paired = _written(pairs(connection), source.name, scratch)
        # Rows without an id get no label, and so count as empty or as missing one.
        query = (
            "SELECT * EXCLUDE place FROM (FROM read_parquet($paired) UNION ALL BY NAME SELECT row "
            "AS place FROM read_parquet($scores) WHERE part0 IS NULL) ORDER BY place"
        )
        ordered = database.run(connection, query, paired=paired, scores=files["scores"])
        return Path(_written(ordered.to_arrow_reader(BATCH_ROWS), source.name, scratch))


def _in_order(path: Path) -> Iterator[Any]:
    with parquet.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group, use_threads=False).to_batches()


def _ids_of(scores: list[tuple[Source, str, str]]) -> Iterator[Any]:
    start = 1
    for source, column, landmark in scores:
        for batch in _numbered(source, [sql_cells.id_sql(source.sql(column))], landmark, start):
            start += len(batch)
            yield batch


def _sorter(scratch: Path) -> duckdb.DuckDBPyConnection:
    return database.connect(
        memory_limit=_SORT_MEMORY, temp_directory=str(fresh(scratch)), threads=2
    )


def _written(batches: Iterable[Any], name: str, scratch: Path) -> str:
    path, stream = str(fresh(scratch, ".parquet")), iter(batches)
    try:
        if (first := next(stream, None)) is None:
            raise ValueError(f"{name} has no rows to join")
        with parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
            writer.write_batch(first)
            for batch in stream:
                writer.write_batch(batch)
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise ValueError(
            f"{name} cannot be joined: {cause}. TMPDIR must have room for it"
        ) from None
    return path


def _mismatch(name: str, key: str | None, scored: int, labelled: int) -> str:
    if key is None:
        return f"a row of {name} has no id; give it one, or remove it"
    if max(scored, labelled) > 1:
        where = name if labelled > 1 else "the scores"
        return f"the id {key!r:.80} is repeated in {where}; --id must name one row in each file"
    has, lacks = ("a score", f"no row in {name}") if scored else (f"a row in {name}", "no score")
    return f"the id {key!r:.80} has {has} but {lacks}; both files must have the same ids"
