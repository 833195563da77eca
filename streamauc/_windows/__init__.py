"""Windows over the newest rows: `sliding` for the last so many, and `timed` for a span of time."""
