"""Live monitoring: windows, the join of predictions with labels, and alerts."""
