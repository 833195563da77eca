"""The window of the last so many rows."""
