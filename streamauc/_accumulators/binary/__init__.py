"""The kind for two classes, which the other kinds build on.

`accumulator` has the public class, and `queries` the longer answers with their warnings. `state`
holds the one table, and `pending` the rows that have been counted beside it. `huge_batch` spreads
one very large batch over threads, and `given_buckets` reads buckets that were counted elsewhere.
"""
