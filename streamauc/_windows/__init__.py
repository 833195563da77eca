"""Windows over the newest rows: the last so many, or those of the last so much time."""
