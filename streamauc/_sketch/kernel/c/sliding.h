/* The rows of a sliding window in order. Each is a bucket, whose `hi` says when it came. */

INLINE size_t keep_row(Table from, size_t at, double oldest, Table out, size_t kept) {
    if (kept == out.n) return kept;
    out.lo[kept] = from.lo[at], out.hi[kept] = from.hi[at];
    out.neg[kept] = from.neg[at], out.pos[kept] = from.pos[at];
    return kept + (from.hi[at] >= oldest);
}

/* Let the rows that came before `oldest` go, and put the new ones among the rest. Return how many
 * stay, or as many as `out` has room for. */
VECTORISED size_t slide(Table old, Table new, double oldest, Table out) {
    size_t kept = 0;
    for (size_t i = 0, j = 0; j <= new.n; j++) {
        double next = j < new.n ? new.lo[j] : INFINITY;
        while (i + LEAP <= old.n && kept + LEAP <= out.n && old.lo[i + LEAP - 1] <= next) {
            int64_t leaving = 0;
#pragma omp simd reduction(+ : leaving)
            for (size_t k = 0; k < LEAP; k++) leaving += old.hi[i + k] < oldest;
            if (leaving)
                for (size_t k = 0; k < LEAP; k++) kept = keep_row(old, i + k, oldest, out, kept);
            else {
                memcpy(out.lo + kept, old.lo + i, LEAP * sizeof(double));
                memcpy(out.hi + kept, old.hi + i, LEAP * sizeof(double));
                memcpy(out.neg + kept, old.neg + i, LEAP * sizeof(Amount));
                memcpy(out.pos + kept, old.pos + i, LEAP * sizeof(Amount));
                kept += LEAP;
            }
            i += LEAP;
        }
        for (; i < old.n && old.lo[i] <= next; i++) kept = keep_row(old, i, oldest, out, kept);
        if (j < new.n) kept = keep_row(new, j, oldest, out, kept);
    }
    return kept;
}
