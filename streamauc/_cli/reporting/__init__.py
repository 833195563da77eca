"""The commands that end in a report or a saved state: `report`, `show` and `merge`.

Each gathers accumulators, from files of rows or from saved states. `results` computes the report
from those, and `rendering` shows it.
"""
