"""Input checking: whatever users pass becomes checked rows here, or an error."""
