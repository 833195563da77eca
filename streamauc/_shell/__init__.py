"""What turns a state into a public object: the lock, the commit, warnings and saving."""
