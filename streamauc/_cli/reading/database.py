"""Connects to DuckDB, which reads every file, so that it downloads nothing and stays small."""

import os
from contextlib import suppress
from typing import Any

import duckdb

#: Each thread takes memory, and a few already read faster than an accumulator counts.
_MAX_THREADS = 4

# By default DuckDB reads far ahead and hoards what it frees, so memory would grow with the file.
_MEMORY_SETTINGS = {
    "read_ahead_depth": "0",
    # With less, threads wait for each other. With much more, one gets so far ahead that the other's
    # CSV buffers are never freed.
    "streaming_buffer_size": "12MB",
    "allocator_flush_threshold": "8MB",
    "allocator_bulk_deallocation_flush_threshold": "8MB",
}


def connect() -> duckdb.DuckDBPyConnection:
    """Open a connection to an empty database in memory."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "enable_external_file_cache": False,
        "temp_directory": "",
        "threads": min(os.cpu_count() or 1, _MAX_THREADS),
    }
    connection = duckdb.connect(config=config)
    # DuckDB tracks a query's progress, and the command draws the bar.
    connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    for name, value in _MEMORY_SETTINGS.items():
        with suppress(duckdb.CatalogException):  # not every release has all of them
            connection.execute(f"SET {name} = '{value}'")
    return connection


def run(connection: duckdb.DuckDBPyConnection, query: str, parameters: dict[str, Any]) -> Any:
    """Start a query, and return a result that can be streamed."""
    # Python 3.10 gets DuckDB 1, whose `sql` does not stream a query with parameters.
    if duckdb.__version__.startswith("1."):
        return connection.execute(query, parameters)
    return connection.sql(query, params=parameters)


def literal(text: str) -> str:
    """Quote text as SQL, for the places that take no parameter."""
    return "'" + text.replace("'", "''") + "'"
