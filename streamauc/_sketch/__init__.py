"""The sketch: how scores map to cells, and how rows get into a table of sorted buckets."""
