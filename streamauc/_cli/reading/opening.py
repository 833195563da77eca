"""Opens a file of any format as a table."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamauc._cli import column_names
from streamauc._cli.flags import FileOptions
from streamauc._cli.reading import conversions, paths
from streamauc._cli.reading.sources import Source
from streamauc._cli.reading.text_tables import TextTable

_KINDS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".npy": "npy",
    ".npz": "npz",
}
_NOT_READ = (".xls", ".ods", ".zip", ".bz2", ".xz", ".pkl", ".pickle", ".pt")


def is_read_by_line(path: Path) -> bool:
    """Whether its name says that it is plain text, with a row on each line."""
    suffix = path.suffix.lower()
    return suffix in (".jsonl", ".ndjson") or suffix not in (*_KINDS, *_NOT_READ, ".gz", ".zst")


def open_table(
    connection: Any,
    name: str,
    path: Path,
    options: FileOptions,
    scratch: Path,
    sheet_flag: str = "--sheet",
) -> Source:
    """`name` is what messages call the file, and `scratch` a folder for converted copies."""
    if path.stat().st_size == 0:
        raise ValueError(f"{name} is empty")
    suffix = Path(re.sub(r"\.(gz|zst)$", "", path.name.lower())).suffix
    if suffix in _NOT_READ:
        raise ValueError(f"{name}: {suffix} files are not read; save or unpack it as CSV")
    kind = options.kind or _KINDS.get(suffix, "csv")
    if kind in ("npy", "npz", "xlsx") and path.suffix.lower() in (".gz", ".zst"):
        raise ValueError(f"{name}: only text is read compressed; unpack it first")
    paths.check_complete(name, path)
    if kind in ("npy", "npz"):
        path, left_out = conversions.arrays_as_parquet(name, path, scratch)
        source = Source(connection, name, path, "parquet")
        if left_out:
            source.hint = f". Not among them: {'; '.join(left_out):.500}"
        return source
    if kind == "xlsx":
        path, sheets = conversions.workbook_as_csv(name, path, options.sheet, scratch)
        if len(sheets) > 1 and not options.as_is:
            choices = " or ".join(f"{sheet_flag} {title!r}" for title in sheets)
            raise ValueError(f"{name} has several sheets with rows; pass {choices:.500}")
        options = replace(options, delimiter=",", quote='"', encoding="utf-8")
    if kind in ("csv", "xlsx"):
        return TextTable(connection, name, path, options, scratch)
    return Source(connection, name, path, kind)


def open_labels(
    connection: Any, name: str, path: Path, options: FileOptions, scratch: Path, pos_label: object
) -> Source:
    """The same for a file of labels, where the first of a column of words may pass for its name."""
    source = open_table(connection, name, path, options, scratch, "--label-sheet")
    last = list(source.columns)[-1]
    named = column_names.obvious("label", source.columns) or options.header is not None
    guessed = source.delimiter and source.header and not named
    if guessed and (last == pos_label or last in source.sample(last)):
        options = replace(options, header=False)
        return open_table(connection, name, path, options, scratch, "--label-sheet")
    return source
