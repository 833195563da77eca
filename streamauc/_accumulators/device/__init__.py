"""Counts torch tensors where they lie. It is imported only once such a tensor has come."""
