"""Functions of whole arrays. They keep every score, so they are always exact."""
