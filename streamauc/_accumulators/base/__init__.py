"""What all kinds share: the state contract, the buffer, the lock, merging and saving."""
