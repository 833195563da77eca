"""Opens a file of any format as a `Source`. The file's suffix, or --format, picks the reader."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from streamauc._cli import column_names
from streamauc._cli.flags import FileOptions, MissingFlagError
from streamauc._cli.reading import feather_files, json_documents, numpy_files, workbooks
from streamauc._cli.reading.json_files import JsonSource
from streamauc._cli.reading.plain_text import MAX_LINE_BYTES, long_line_error
from streamauc._cli.reading.sources import ParquetSource, Source
from streamauc._cli.reading.text_tables import TextSource

#: A file with any other suffix is a text table, whose format is called "csv".
_FORMAT_BY_SUFFIX = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".feather": "feather",
    ".arrow": "feather",
    ".ipc": "feather",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".npy": "npy",
    ".npz": "npz",
}
_CODEC_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd"}
_UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".zip", ".bz2", ".xz", ".pkl", ".pickle", ".pt")


def is_read_by_line(path: Path) -> bool:
    """Return whether a file's name says that it is plain text, with a row on each line."""
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return True
    return suffix not in (*_FORMAT_BY_SUFFIX, *_UNSUPPORTED_SUFFIXES, *_CODEC_BY_SUFFIX)


def open_table(
    connection: DuckDBPyConnection,
    name: str,
    path: Path,
    options: FileOptions,
    scratch: Path,
    role: str = "score",
) -> Source:
    """Open one file.

    `name` is what messages call it, and `role` is "label" for a file that has only the labels.
    Converted copies go in the folder `scratch`.
    """
    if path.stat().st_size == 0:
        raise ValueError(f"{name} is empty")
    file_format = _format_of(name, path, options)
    _check_whole(name, path, file_format)

    if file_format == "parquet":
        return ParquetSource(connection, name, path)
    if file_format == "feather":
        return ParquetSource(connection, name, feather_files.copy_to_parquet(name, path, scratch))
    if file_format == "json":
        return JsonSource(connection, name, json_documents.copy_to_lines(name, path, scratch))
    if file_format in ("npy", "npz"):
        wanted = partial(_wanted_columns, options=options, role=role)
        arrays = numpy_files.copy_to_parquet(name, path, scratch, wanted)
        source = ParquetSource(connection, name, arrays.path)
        if arrays.left_out:
            source.hint = f". Not among them: {'; '.join(arrays.left_out):.500}"
        return source
    if file_format == "xlsx":
        return _open_sheet(connection, name, path, options, scratch, role)
    return TextSource(connection, name, path, options, scratch)


def _wanted_columns(columns: list[str], options: FileOptions, role: str) -> set[str]:
    """Return the columns that the flags name, and those that would be taken without a flag."""
    finder = column_names.ColumnFinder("", columns)
    flags = options.columns_named()
    wanted = finder.mentioned([name for names in flags.values() for name in names])
    for main_role in {"label", role}:
        if not flags.get(main_role):
            wanted.update(column_names.by_usual_name(main_role, columns))
    rest = [
        column for column in columns if column not in wanted and not column_names.has_role(column)
    ]
    if len(rest) == 1 and not flags.get(role) and not column_names.by_usual_name(role, columns):
        wanted.update(rest)
    return wanted


def _open_sheet(
    connection: DuckDBPyConnection,
    name: str,
    path: Path,
    options: FileOptions,
    scratch: Path,
    role: str,
) -> Source:
    """Open the sheet of a workbook that a flag names, or else its only one with a table."""
    sheet = workbooks.copy_to_csv(name, path, options.sheet, scratch)
    if len(sheet.candidates) > 1 and not options.as_is:
        field = "label_sheet" if role == "label" else "sheet"
        flag = "--" + field.replace("_", "-")
        choices = " or ".join(f"{flag} {title!r}" for title in sheet.candidates)
        message = f"{name} has several sheets with rows; pass {choices:.500}"
        raise MissingFlagError(message, **{field: sheet.candidates[0]})

    plain_csv = replace(options, delimiter=",", quote='"', encoding="utf-8")
    source = TextSource(connection, name, sheet.path, plain_csv, scratch)
    for position, column in enumerate(source.columns):
        if position in sheet.uncomputed:
            source.unusable[column] = (
                f"its formulas, as in cell {sheet.uncomputed[position]}, were saved without their "
                "values. Open the workbook in Excel or LibreOffice, recalculate it, and save it"
            )
    return source


def open_labels(
    connection: DuckDBPyConnection,
    name: str,
    path: Path,
    options: FileOptions,
    scratch: Path,
    pos_label: object,
) -> Source:
    """Open a file of labels. If DuckDB takes a label such as "cat" for a header, undo that."""
    source = open_table(connection, name, path, options, scratch, "label")
    if options.header is None and _header_is_a_row(source, pos_label):
        options = replace(options, header=False)
        return open_table(connection, name, path, options, scratch, "label")
    return source


def _header_is_a_row(source: Source, pos_label: object) -> bool:
    """Return whether the name of a text table's last column is one of the labels."""
    if not source.is_text or not source.has_header:
        return False
    if column_names.obvious("label", source.columns):
        return False
    last = list(source.columns)[-1]
    return last == pos_label or last in source.sample(last)


def _format_of(name: str, path: Path, options: FileOptions) -> str:
    """Return the file's format, by the name that --format has for it."""
    if path.suffix.lower() in _CODEC_BY_SUFFIX:
        path = path.with_suffix("")
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise ValueError(f"{name}: {suffix} files are not read; save or unpack it as CSV")
    return options.kind or _FORMAT_BY_SUFFIX.get(suffix, "csv")


def _check_whole(name: str, path: Path, file_format: str) -> None:
    """Refuse a file of which DuckDB would silently read only a part.

    It does that with a compressed file that is cut short, and with a huge last line of a table.
    """
    codec = _CODEC_BY_SUFFIX.get(path.suffix.lower())
    if codec and file_format in ("feather", "npy", "npz", "xlsx"):
        raise ValueError(f"{name}: only text is read compressed; unpack it first")
    if not codec and file_format != "csv":
        return
    try:
        with pa.input_stream(path, compression=codec) as stream:
            if not codec:
                stream.seek(max(stream.size() - MAX_LINE_BYTES, 0))
            for chunk in iter(lambda: stream.read(MAX_LINE_BYTES), b""):
                is_one_line = b"\n" not in chunk and b"\r" not in chunk
                if file_format == "csv" and is_one_line and len(chunk) == MAX_LINE_BYTES:
                    raise long_line_error(name)
    except OSError as error:
        if not codec:
            raise
        raise ValueError(
            f"{name} is cut short or damaged ({error}); copy or compress it again"
        ) from None
