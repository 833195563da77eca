"""Metrics, each a pure function of a bucket table."""
