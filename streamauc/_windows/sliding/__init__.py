"""The window of the last so many rows, which is always exact.

`window` has the public class, and `row_log` the rows in the order that they came. Queries need them
in order of score, and there are two caches of that. `ranks` takes one row at a time in O(log size).
`sorted_rows` takes a whole batch in one pass. `value` adds a batch, or stages one that is on a
device.
"""
