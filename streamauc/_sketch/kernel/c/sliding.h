/* Keeps the rows of a sliding window in order of score. `reference.slide` defines the result.
 *
 * Each row is a bucket, whose `hi` is not a score but the row's number in order of arrival. */
#pragma once

#include "common.h"

/* Append a row to the `kept` rows of `out`, unless it came before `oldest` or there is no room.
 * Return how many rows `out` then has. */
INLINE size_t keep_row(Table from, size_t row, double oldest, Table out, size_t kept) {
    if (kept == out.length) {
        return kept;
    }
    copy_bucket(from, row, out, kept);
    return kept + (from.hi[row] >= oldest);
}

/* Do as `keep_row` does for LANES rows from `first` on. There must be room for them all. */
INLINE size_t keep_lanes(Table from, size_t first, double oldest, Table out, size_t kept) {
    int64_t leaving = 0;
#pragma omp simd reduction(+ : leaving)
    for (size_t k = 0; k < LANES; k++) {
        leaving += from.hi[first + k] < oldest;
    }
    if (leaving) {
        for (size_t k = 0; k < LANES; k++) {
            kept = keep_row(from, first + k, oldest, out, kept);
        }
        return kept;
    }
    memcpy(out.lo + kept, from.lo + first, LANES * sizeof(double));
    memcpy(out.hi + kept, from.hi + first, LANES * sizeof(double));
    memcpy(out.neg + kept, from.neg + first, LANES * sizeof(Count));
    memcpy(out.pos + kept, from.pos + first, LANES * sizeof(Count));
    return kept + LANES;
}

/* Drop the rows that came before `oldest`, and put the added ones among the rest. Return how many
 * rows stay, or as many as `out` has room for. */
VECTORISED size_t slide(Table old, Table added, double oldest, Table out) {
    size_t kept = 0;
    size_t next_old = 0;
    /* Each step takes the old rows up to one added row, and then that row. One more step takes the
     * old rows that are left. */
    for (size_t next_added = 0; next_added <= added.length; next_added++) {
        double up_to = next_added < added.length ? added.lo[next_added] : INFINITY;
        while (next_old + LANES <= old.length && kept + LANES <= out.length &&
               old.lo[next_old + LANES - 1] <= up_to) {
            kept = keep_lanes(old, next_old, oldest, out, kept);
            next_old += LANES;
        }
        while (next_old < old.length && old.lo[next_old] <= up_to) {
            kept = keep_row(old, next_old, oldest, out, kept);
            next_old++;
        }
        if (next_added < added.length) {
            kept = keep_row(added, next_added, oldest, out, kept);
        }
    }
    return kept;
}
