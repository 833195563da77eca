"""The kind that compares several models on the same rows.

A comparison keeps its rows while they are few (`kept_rows`, `arrangement`). Past a limit
(`row_limit`) it deals them into folds and counts those in buckets (`fold_counts`, `fold_table`),
and keeps a random sample beside them (`row_sample`). `state` holds whichever of the two it has, and
`batch` reads the input.

`accumulator` has the public class. Its intervals and tests follow the steps in `inference`. Those
of a rate at a threshold are in `at_threshold`, which takes their noise from `dependence`. The
others are in `resampling`, which takes the AUC's noise from `noise` and what it needs to know of
any other metric from `metrics`. `one_model` answers `acc[model]`. The folder `of_classes` has all
that differs for models of several classes or labels.

A *unit* is a part of the rows that is independent of the rest, as far as can be told: a row, a
cluster, or a fold.
"""
