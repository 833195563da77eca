/* Finds the spread bucket that holds the most of each class. `reference.fullest_buckets` defines
 * the result. */
#pragma once

#include "common.h"

enum {
    FULLEST_CHUNK = 256,
};

/* Return the sum of one class's counts. */
VECTORISED double total_of(const Count *counts, size_t n, bool weighted) {
    if (weighted) {
        double total = 0;
#pragma omp simd reduction(+ : total)
        for (size_t i = 0; i < n; i++) {
            total += float_of(counts[i]);
        }
        return total;
    }
    Count total = 0;
    for (size_t i = 0; i < n; i++) {
        total += counts[i];
    }
    return count_as_double(total, false);
}

/* Say whether any count from `first` up to `stop` is above `limit`. */
INLINE bool any_above(const Count *counts, size_t first, size_t stop, Count limit) {
    /* Counts are below 2^63, so only a count above the limit sets a difference's top bit. */
    Count margins = 0;
    UNROLLED
    for (size_t i = first; i < stop; i++) {
        margins |= limit - counts[i];
    }
    bool any_is_negative = margins >> 63;
    return any_is_negative;
}

/* Return the first spread bucket with the greatest of these counts, or -1 if none has any.
 *
 * The bits of weights rise as the weights do, so this serves both types of count. Few chunks hold a
 * new maximum, and the ends of the other chunks' buckets need not be read. */
VECTORISED int64_t fullest_of(const Table *table, const Count *counts) {
    /* Start just under the best of the chunks' first buckets. From a start of 0, counts that rise
     * along the table would give a new maximum in every chunk. */
    Count maximum = 0;
    for (size_t i = 0; i < table->length; i += FULLEST_CHUNK) {
        if (counts[i] > maximum && table->lo[i] < table->hi[i]) {
            maximum = counts[i] - 1;
        }
    }
    int64_t fullest = -1;
    for (size_t first = 0; first < table->length; first += FULLEST_CHUNK) {
        size_t stop = LESSER(first + FULLEST_CHUNK, table->length);
        if (!any_above(counts, first, stop, maximum)) {
            continue;
        }
        for (size_t i = first; i < stop; i++) {
            if (counts[i] > maximum && table->lo[i] < table->hi[i]) {
                maximum = counts[i];
                fullest = (int64_t)i;
            }
        }
    }
    return fullest;
}

/* Write each class's total and its fullest spread bucket, first for the negatives. */
static void fullest_buckets(const Table *table, bool weighted, double *totals, int64_t *buckets) {
    totals[0] = total_of(table->neg, table->length, weighted);
    buckets[0] = fullest_of(table, table->neg);
    totals[1] = total_of(table->pos, table->length, weighted);
    buckets[1] = fullest_of(table, table->pos);
}
