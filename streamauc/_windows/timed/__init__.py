"""The window of the last so much event time."""
