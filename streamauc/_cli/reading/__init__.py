"""From files to batches of clean rows."""
