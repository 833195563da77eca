"""Computes a report from accumulators. Nothing here prints.

`report` defines the report as a typed value, and `building` fills one in from the accumulators of
`models`. The `rendering` package turns it into text, JSON or a page.
"""
