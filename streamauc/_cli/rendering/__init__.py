"""Turns a report, which `results` has computed, into JSON, the terminal's text or the page.

`output` chooses among the three. The text and the page share their `tables` and `sentences`.
"""
