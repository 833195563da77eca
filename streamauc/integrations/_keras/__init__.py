"""The parts of `streamauc.integrations.keras`.

The metric finds each score's cell with `fixed_cells.py`, counts it in `cell_counts.py` and
`ties.py`, and gets its result from `areas.py`. All of those run inside a compiled step, so they use
only the operations of `backends.py`, and never branch on the value of a tensor.

The callback reads its data with `validation_data.py`.
"""
