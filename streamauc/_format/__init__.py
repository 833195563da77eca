"""The saved format: a container for any kind of state, and the files that hold it."""
