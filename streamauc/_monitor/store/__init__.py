"""A monitor's store: the SQLite file, and typed access to all that it holds.

- `contents` has `Store`, through which all the rest is reached. Start there.
- `database` has the schema, the connection and transactions.
- `settings` and `progress` have the small values that are kept beside the tables.
- `record_table` has the records, and `pane_table` has each pane's totals.
- `pane_counts` has a time window's counts, and `last_rows` has a sliding window's rows.
- `span` works out which panes a time window's metrics cover.
"""
