/* The spread bucket that holds the most of a class. `reference.py` defines the result. */

enum { FULLEST_BLOCK = 256 };

VECTORISED double total_of(const Amount *counts, size_t n, bool weighted) {
    if (weighted) {
        double total = 0;
#pragma omp simd reduction(+ : total)
        for (size_t i = 0; i < n; i++) total += float_of(counts[i]);
        return total;
    }
    Amount total = 0;
    for (size_t i = 0; i < n; i++) total += counts[i];
    return (double)(int64_t)total;
}

/* The bits of weights rise as the weights do, so this serves both kinds of count. Few blocks hold
 * a new record, and the ends of the others' buckets need not be read. */
VECTORISED int64_t fullest_of(const Table *table, const Amount *counts) {
    Amount record = 0;
    int64_t place = -1;
    /* Start just under the best of a sample, or counts that rise would set a record in each block.
     */
    for (size_t i = 0; i < table->n; i += FULLEST_BLOCK) {
        if (counts[i] > record && table->lo[i] < table->hi[i]) record = counts[i] - 1;
    }
    for (size_t first = 0; first < table->n; first += FULLEST_BLOCK) {
        size_t stop = LESSER(first + FULLEST_BLOCK, table->n);
        Amount margins = 0;
        for (size_t i = first; i < stop; i++) margins |= record - counts[i];
        bool any_is_negative = margins >> 63;
        if (!any_is_negative) continue;
        for (size_t i = first; i < stop; i++) {
            if (counts[i] > record && table->lo[i] < table->hi[i]) {
                record = counts[i];
                place = (int64_t)i;
            }
        }
    }
    return place;
}

static void fullest_buckets(const Table *table, bool weighted, double *totals, int64_t *places) {
    const Amount *sides[2] = {table->neg, table->pos};
    for (int side = 0; side < 2; side++) {
        totals[side] = total_of(sides[side], table->n, weighted);
        places[side] = fullest_of(table, sides[side]);
    }
}
