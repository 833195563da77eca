"""The kind that holds another kind for each group."""
