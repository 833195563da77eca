"""The monitor: it stores events, joins them by id, and counts the rows in a window.

The stored records are the truth. The window, the counts and the panes' totals are summaries of
them. Each part below imports only from those that follow it.

- `monitor` has the public class. Start there.
- `reports` builds its summary and history, and `window_link` keeps the caller's window up to date.
- `persistence` opens, copies, saves and upgrades a store.
- `process` checks each call, buffers its events, and commits them on a worker thread.
- `pipeline` has what a commit does to the store, from the clock to the alerts.
- `store` has the SQLite file, its tables, and the values kept beside them.
- `events` has the records, and the rules for their times and their join.
- `alerts` has the rules of the alerts, and their states.
"""
