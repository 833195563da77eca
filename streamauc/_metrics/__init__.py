"""The formulas: each metric is written once, as a pure function of a bucket `Table`.

Start with `auc`. Most formulas return a `BoundedValue` (see `bounds`), and leave adaptive buckets
to `overlap`. `registry` lists the metrics that summaries and alerts know by name. The modules
`delong`, `auc_interval`, `rate_interval`, `bands`, `confident_threshold`, `clusters`, `gap`,
`paired`, `replication`, `repeated_tests` and `student` hold the statistics behind confidence
intervals and tests. Nothing here warns, or checks its arguments.
"""
