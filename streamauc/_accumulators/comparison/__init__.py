"""The kind that compares several models on the same rows."""
