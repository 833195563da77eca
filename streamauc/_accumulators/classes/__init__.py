"""The two kinds that have a column of scores for each of several classes or labels.

`multiclass` and `multilabel` each have a kind's batch, state and public class. Both keep a binary
table for each column, and what follows from that is shared: the checks of shapes in `batch`, the
tables in `state`, and the queries in `per_column`.
"""
