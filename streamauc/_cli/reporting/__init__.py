"""The commands that end in a report: `report`, `show` and `merge`."""
