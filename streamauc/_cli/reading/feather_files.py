"""Copies a Feather file, which is Arrow's own format, to a Parquet file that DuckDB can read."""

from pathlib import Path

import pyarrow as pa

from streamauc._cli.reading.paths import temporary_path


def copy_to_parquet(name: str, path: Path, scratch: Path) -> Path:
    """Copy the file one batch at a time, in the batches that it was saved in."""
    from pyarrow import parquet

    copy = temporary_path(scratch, ".parquet")
    try:
        with pa.OSFile(str(path)) as file, pa.ipc.open_file(file) as reader:
            schema = pa.schema(map(_writable, reader.schema))
            with parquet.ParquetWriter(copy, schema, compression="none") as writer:
                for number in range(reader.num_record_batches):
                    writer.write_batch(reader.get_batch(number).cast(schema))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(
            f"{name} cannot be read as Feather: {error!s:.300}. Save it again, or as Parquet"
        ) from None
    return copy


def _writable(field: pa.Field) -> pa.Field:
    """Return a column's field, with another type if it is a categorical as Polars saves them."""
    if pa.types.is_dictionary(field.type) and field.type.value_type == pa.string_view():
        return field.with_type(pa.dictionary(field.type.index_type, pa.large_string()))
    return field
