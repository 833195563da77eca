"""The monitor: it stores events, joins them by id, and counts the rows in a window."""
