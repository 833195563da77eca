"""The sketch: how scores map to cells, and how rows get into a table of sorted buckets.

Start with `table`, the value that every metric scans, and `building`, which adds `rows` to one.
A table's buckets follow the fixed mapping in `cells`, until `crowding` finds that too many rows
share one. From then on `adaptive_buckets` places them. The hot loops are in `kernel`.
"""
