"""The tables of many groups as part of a saved state."""

import numpy as np

from streamauc._arrays import Ints
from streamauc._buckets.cells import Grid
from streamauc._buckets.flat import Flat
from streamauc._buckets.groups import Groups, PinsOf
from streamauc._buckets.store import MAX_ROWS, Store
from streamauc._format.container import State
from streamauc._format.tables import check_counts, store_from_state, store_to_state


def groups_to_state(groups: Groups, ranks: Ints, grid: Grid) -> State:
    """Save the groups in the order of their `ranks`, which unlike their numbers has no history."""
    order = ranks.argsort()
    flat = groups.flat.take(ranks.take(groups.flat.owners).argsort(kind="stable"))
    large = sorted(groups.large, key=ranks.__getitem__)
    squares = groups.squares if groups.weighted else groups.totals().astype(np.float64)
    return {
        "sizes": groups.flat.sizes(len(ranks)).take(order).astype(np.int64),
        "scores": flat.scores,
        "counts": flat.counts,
        "rows": groups.rows.take(order),
        "squared_weights": squares.take(order, axis=1),
        "large": [store_to_state(Store(grid, groups.table(g), squares[:, g])) for g in large],
    }


def groups_from_state(state: State, size: int, max_buckets: int | None, pins_of: PinsOf) -> Groups:
    sizes, scores, counts, rows, squares = (
        state[name] for name in ("sizes", "scores", "counts", "rows", "squared_weights")
    )
    limit = Groups(max_buckets).flat_limit
    if not (
        sizes.shape == rows.shape == (size,)
        and sizes.dtype == rows.dtype == np.int64
        and scores.dtype == squares.dtype == np.float64
        and ((sizes >= 0) & (sizes <= limit) & (sizes <= rows)).all()
        and rows.sum(dtype=float) <= MAX_ROWS + 1
        and scores.shape == (sizes.sum(),)
        and squares.shape == (2, size)
        and (np.isfinite(squares) & (squares >= 0)).all()
    ):
        raise ValueError("the groups' parts do not fit together")
    check_counts(counts, len(scores))
    owners = np.arange(size, dtype=np.int32).repeat(sizes)
    if np.isnan(scores).any() or not ((scores[:-1] < scores[1:]) | (np.diff(owners) > 0)).all():
        raise ValueError("the buckets are out of order")

    large = {}
    for group, node in zip((sizes == 0).nonzero()[0].tolist(), state["large"], strict=True):
        large[group] = table = store_from_state(node, Grid(max_buckets, pins_of(group))).table()
        fits = table.rows == rows[group] and table.counts.dtype == counts.dtype
        if not (fits and (table.level or len(table) > limit)):
            raise ValueError("a large group does not fit the rest")
    groups = Groups(max_buckets, Flat(owners, scores, counts), large, rows, squares)
    if not groups.weighted and (groups.totals().sum(axis=0) != rows).any():
        raise ValueError("the counts do not add up to the number of rows")
    return groups
