"""Copies a Feather file, which is Arrow's own format, to a Parquet file that DuckDB can read."""

from pathlib import Path

import pyarrow as pa

from streamauc._cli.reading.paths import temporary_path


def copy_to_parquet(name: str, path: Path, scratch: Path) -> Path:
    """Copy the file one batch at a time, in the batches that it was saved in."""
    from pyarrow import parquet

    copy = temporary_path(scratch, ".parquet")
    try:
        with (
            pa.OSFile(str(path)) as file,
            pa.ipc.open_file(file) as reader,
            parquet.ParquetWriter(
                copy, reader.schema, compression="none", use_dictionary=False
            ) as writer,
        ):
            for number in range(reader.num_record_batches):
                writer.write_batch(reader.get_batch(number))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(
            f"{name} cannot be read as Feather: {error!s:.300}. Save it again, or as Parquet"
        ) from None
    return copy
