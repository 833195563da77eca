"""Sorted score buckets: how scores map to cells, and how rows get into a table."""
