"""Counts torch tensors on their accelerator. It is imported only once such a tensor has come."""
