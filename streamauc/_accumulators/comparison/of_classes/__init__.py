"""Comparisons of models that score several classes or labels, which `of=` asks for.

Each model has a whole state of the template's kind, and every value comes from that. The noise
comes from replicates: the same rows, with less weight on half of the folds. For those, `state` also
keeps the rows while they are few (`kept_rows`), and after that coarse counts by fold (`folds`).
`batch` reads the input, and `metrics` names what can be compared. `replicates` makes the states,
and `resampling` the intervals.
"""
