"""Work on torch tensors where they lie. Imported only once such a tensor has come."""
