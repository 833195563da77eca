"""The statistics behind a report's verdicts, as plain functions of numbers.

A *segment* is a class, a group or a period. `aucs` holds the AUCs of many segments, and tests one
mean of those against another. With that, `outliers` finds the segments that stand out, and
`stretches` and `block_search` the runs of periods that do. `winners` says when one model is better
than another.
"""
