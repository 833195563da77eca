"""Reads JSON files whose rows are objects, either one to a line or all in an array.

`json_documents` first makes such a file of one object that holds a whole table.
"""

from pathlib import Path

import duckdb

from streamauc._cli.reading.sources import Source

#: Each distinct key is a column. More than these are likelier ids than names.
_MAX_KEYS = 100_000
_SAMPLING = {
    # By default, DuckDB makes a single column of objects that have many or varying keys.
    "map_inference_threshold": -1,
    "field_appearance_threshold": 0,
    # Anything deeper stays JSON, as only the columns' own types are wanted.
    "maximum_depth": 2,
}
_SAVE_LINES = 'save a line such as {"label": 1, "score": 0.9} for each row'


class JsonSource(Source):
    """A file of JSON objects. Every key that any of them has is a column."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, name: str, path: Path) -> None:
        super().__init__(connection, name, path, "read_json")
        with self._explaining_errors():
            keys = self._all_keys()
            self._arguments |= _SAMPLING
            sampled = self._describe()
        self._likely_types = {key: sampled[key] for key in sampled if key in keys}
        # The keys of the first rows keep their order, and the later ones follow.
        self._set_columns([*self._likely_types, *sorted(keys - sampled.keys())])

    def _set_columns(self, keys: list[str]) -> None:
        """Make a column of each key. DuckDB can read only one of two that differ just in case."""
        spellings: dict[str, str] = {}
        for key in keys:
            first = spellings.setdefault(key.casefold(), key)
            if first == key:
                self.columns[key] = "VARCHAR"
                continue
            # DuckDB renames such a column in a CSV file in this way, and `ColumnFinder` knows that.
            renamed = f"{key}_1"
            if spellings.setdefault(renamed.casefold(), renamed) == renamed:
                self.columns[renamed] = "VARCHAR"
                self.unusable[renamed] = f"{key!r} differs from {first!r} only in case; rename one"
        self._arguments["columns"] = self.columns

    def _all_keys(self) -> set[str]:
        """Search the whole file for keys, since DuckDB would look only at its first rows."""
        objects = self._table_sql("read_json_objects")
        query = f"SELECT DISTINCT unnest(json_keys(json)) FROM {objects} LIMIT {_MAX_KEYS + 1}"
        keys = {key for (key,) in self._run(query).fetchall()}
        if len(keys) > _MAX_KEYS:
            raise ValueError(f"{self.name} has over {_MAX_KEYS:,} different keys; {_SAVE_LINES}")
        if not keys:
            raise ValueError(f"{self.name} has no rows that are JSON objects; {_SAVE_LINES}")
        return keys
