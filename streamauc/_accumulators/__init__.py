"""Accumulators: checked input, bucket tables and metrics put together for users."""
