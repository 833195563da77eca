"""The kinds with a score for each of several classes or labels."""
