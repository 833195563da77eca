"""Public functions that take whole arrays. They keep every score, so they are always exact.

`ranking` has the four that mirror scikit-learn's, and `comparison` has DeLong's test.
"""
