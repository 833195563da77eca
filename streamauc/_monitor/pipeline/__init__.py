"""What a transaction does to the store. Each function here runs on the store's worker thread.

- `ingest` is the main path for new events, and for time that passes. It calls the next four.
- `window_rows` passes the joined rows to the stored window.
- `slow_labels` notes what those rows tell of how long labels take.
- `alert_checks` decides when the alerts are checked, and queues their changes.
- `retention` evicts ids when too many wait, and deletes old events.
- `window_changes` has the changes that come through the window, and not as events.
- `subscribers` tracks which processes announce each alert.
"""
