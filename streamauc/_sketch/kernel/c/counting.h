/* Counts the rows that fall within a table's buckets, so that few need sorting. index.h builds the
 * index, and says what its slots and bins are.
 *
 * Each bin has two counters, for the negatives and then the positives. They are uint32 for rows
 * without weights, and float64 for rows with them. */
#pragma once

#include "common.h"
#include "index.h"

enum {
    /* Rows are looked up this many at a time. What can be vectorised is done for all of them first,
     * and then each row takes only a few steps. */
    LOOKUP_CHUNK = 512,
};

/* A key or a bin for each row of a chunk. `load_key` and `store_key` choose the member. */
typedef union {
    uint32_t for_float32[LOOKUP_CHUNK];
    uint64_t for_float64[LOOKUP_CHUNK];
} ChunkKeys;

/* Return the bucket that the index guesses for a relative key. */
INLINE size_t guess_bucket(const Index *index, uint64_t key) {
    size_t bucket = index->buckets[slot_of(index, key)];
    while (RARELY(bucket >= MAX_INDEXED)) {
        key += index->origin;
        index = index->inner[bucket - MAX_INDEXED];
        key = LESSER(key - index->origin, index->last_key);
        bucket = index->buckets[slot_of(index, key)];
    }
    return bucket;
}

/* Return the bin that the index guesses for a relative key. */
INLINE size_t guess_bin(const Index *index, uint64_t key, bool adaptive) {
    return adaptive ? guess_bucket(index, key) : slot_of(index, key);
}

/* Say whether a score's key lies within the range of a bin, which confirms a guess. */
INLINE bool bin_holds(const Index *index, size_t bin, uint64_t key, bool is_float32) {
    /* Below the range, the difference wraps around to a large number. */
    uint64_t offset = key - load_key(index->ranges, 2 * bin, is_float32);
    uint64_t n_keys = load_key(index->ranges, 2 * bin + 1, is_float32);
    return is_float32 ? (uint32_t)offset < (uint32_t)n_keys : offset < n_keys;
}

/* Say whether a bin's bucket holds several distinct scores. */
INLINE bool bin_is_spread(const Index *index, size_t bin) {
    return load_key(index->ranges, 2 * bin + 1, index->is_float32) > 1;
}

/* Write two keys for each score of a chunk: its own, and the relative one that finds its slot. */
INLINE void make_keys(const Index *index, const void *scores, bool is_float32, size_t first,
                      size_t size, ChunkKeys *keys, ChunkKeys *relative_keys) {
    for (size_t i = 0; i < size; i++) {
        if (is_float32) {
            uint32_t key = float32_key(((const float *)scores)[first + i]);
            uint32_t relative = key - (uint32_t)index->origin;
            keys->for_float32[i] = key;
            relative_keys->for_float32[i] = LESSER(relative, (uint32_t)index->last_key);
        } else {
            double score = ((const double *)scores)[first + i];
            uint64_t relative = stretched_key(score) - index->origin;
            keys->for_float64[i] = float64_key(score);
            relative_keys->for_float64[i] = LESSER(relative, index->last_key);
        }
    }
}

/* Write the key of each score of a chunk, and the bin that the index guesses for it. */
INLINE void guess_bins(const Index *index, const void *scores, bool is_float32, bool adaptive,
                       size_t first, size_t size, ChunkKeys *keys, ChunkKeys *bins) {
    /* Each bin takes the place of the relative key from which it comes. */
    make_keys(index, scores, is_float32, first, size, keys, bins);
    UNROLLED
    for (size_t i = 0; i < size; i++) {
        size_t bin = guess_bin(index, load_key(bins, i, is_float32), adaptive);
        store_key(bins, i, bin, is_float32);
    }
}

/* This is the loop of `count_rows`. The index comes by value, so that it stays in registers. */
INLINE size_t count_chunks(Index index, bool is_float32, bool adaptive, Rows rows,
                           const uint8_t *closed, void *counters, int64_t *missed) {
    size_t n_missed = 0;
    for (size_t first = 0; first < rows.length; first += LOOKUP_CHUNK) {
        size_t size = LESSER(rows.length - first, LOOKUP_CHUNK);
        const uint8_t *truth = rows.truth + first;
        ChunkKeys keys;
        ChunkKeys bins;
        guess_bins(&index, rows.scores, is_float32, adaptive, first, size, &keys, &bins);
        UNROLLED
        for (size_t i = 0; i < size; i++) {
            size_t bin = (size_t)load_key(&bins, i, is_float32);
            bool is_inside = bin_holds(&index, bin, load_key(&keys, i, is_float32), is_float32);
            if (RARELY(!is_inside || (closed && closed[bin]))) {
                missed[n_missed] = (int64_t)(first + i);
                n_missed++;
            } else if (rows.weights) {
                ((double *)counters)[2 * bin + (truth[i] & 1)] += rows.weights[first + i];
            } else {
                ((uint32_t *)counters)[2 * bin + (truth[i] & 1)]++;
            }
        }
    }
    return n_missed;
}

/* This is the body of `count_rows`, for one type of score and one sort of table. The branches look
 * alike, but each gets a loop of its own, which tests only what it must. */
INLINE size_t count_rows_as(Index index, bool is_float32, bool adaptive, Rows rows,
                            const uint8_t *closed, void *counters, int64_t *missed) {
    if (rows.weights && closed) {
        return count_chunks(index, is_float32, adaptive, rows, closed, counters, missed);
    }
    if (rows.weights) {
        return count_chunks(index, is_float32, adaptive, rows, NULL, counters, missed);
    }
    rows.weights = NULL;
    if (closed) {
        return count_chunks(index, is_float32, adaptive, rows, closed, counters, missed);
    }
    return count_chunks(index, is_float32, adaptive, rows, NULL, counters, missed);
}

/* Add each row to its bin's counters. Write the numbers of the rows that are left out to `missed`,
 * and return how many they are. Unless `closed` is NULL, it flags bins that take no rows. */
VECTORISED size_t count_rows(const Index *index, Rows rows, const uint8_t *closed, void *counters,
                             int64_t *missed) {
    if (index->is_float32 && index->adaptive) {
        return count_rows_as(*index, true, true, rows, closed, counters, missed);
    }
    if (index->is_float32) {
        return count_rows_as(*index, true, false, rows, closed, counters, missed);
    }
    if (index->adaptive) {
        return count_rows_as(*index, false, true, rows, closed, counters, missed);
    }
    return count_rows_as(*index, false, false, rows, closed, counters, missed);
}

/* This is the loop of `locate`, for one type of score and one sort of table. */
INLINE void locate_as(Index index, bool is_float32, bool adaptive, const void *scores, size_t n,
                      uint64_t *restrict buckets) {
    for (size_t first = 0; first < n; first += LOOKUP_CHUNK) {
        size_t size = LESSER(n - first, LOOKUP_CHUNK);
        ChunkKeys keys;
        ChunkKeys bins;
        guess_bins(&index, scores, is_float32, adaptive, first, size, &keys, &bins);
        UNROLLED
        for (size_t i = 0; i < size; i++) {
            size_t bin = (size_t)load_key(&bins, i, is_float32);
            size_t bucket = adaptive ? bin : index.buckets[bin];
            bool is_inside = bin_holds(&index, bin, load_key(&keys, i, is_float32), is_float32);
            buckets[first + i] = is_inside ? bucket : index.n_buckets;
        }
    }
}

/* Write each score's bucket, or the number of buckets if the index finds none. */
VECTORISED void locate(const Index *index, const void *scores, size_t n,
                       uint64_t *restrict buckets) {
    if (index->is_float32 && index->adaptive) {
        locate_as(*index, true, true, scores, n, buckets);
    } else if (index->is_float32) {
        locate_as(*index, true, false, scores, n, buckets);
    } else if (index->adaptive) {
        locate_as(*index, false, true, scores, n, buckets);
    } else {
        locate_as(*index, false, false, scores, n, buckets);
    }
}

/* Flag the bins whose weights of either class are above that class's limit. */
INLINE void flag_weights_above(const double *counters, size_t n_bins, const double *limits,
                               uint8_t *restrict flags) {
    for (size_t bin = 0; bin < n_bins; bin++) {
        flags[bin] = (counters[2 * bin] > limits[0]) | (counters[2 * bin + 1] > limits[1]);
    }
}

/* Return a limit as a whole number of rows. One that is out of range is never passed. */
INLINE int32_t limit_in_rows(double limit) {
    return limit >= 0 && limit < INT32_MAX ? (int32_t)limit : INT32_MAX;
}

/* Flag the bins whose rows of either class are above that class's limit. The counters stay below
 * 2^31, and vectors compare signed integers more quickly. */
INLINE void flag_rows_above(const int32_t *counters, size_t n_bins, const double *limits,
                            uint8_t *restrict flags) {
    int32_t max_neg = limit_in_rows(limits[0]);
    int32_t max_pos = limit_in_rows(limits[1]);
    for (size_t bin = 0; bin < n_bins; bin++) {
        flags[bin] = (counters[2 * bin] > max_neg) | (counters[2 * bin + 1] > max_pos);
    }
}

/* Flag the spread bins that have more of a class than its limit, as `closed` for `count_rows`. Say
 * whether there are any. */
VECTORISED bool close_overfull(const Index *index, const void *counters, bool with_weights,
                               const double *limits, uint8_t *restrict closed) {
    size_t n_bins = index->n_bins;
    if (with_weights) {
        flag_weights_above(counters, n_bins, limits, closed);
    } else {
        flag_rows_above(counters, n_bins, limits, closed);
    }
    /* Few bins are flagged, so only those are looked up to see whether they are spread. */
    bool any_closed = false;
    uint8_t *flag = memchr(closed, 1, n_bins);
    while (flag) {
        size_t bin = (size_t)(flag - closed);
        bool is_spread = bin_is_spread(index, bin);
        *flag = is_spread;
        any_closed |= is_spread;
        flag = memchr(flag + 1, 1, n_bins - bin - 1);
    }
    return any_closed;
}

/* Return one counter as a table's count. `with_weights` says that the counters are float64, and
 * `weighted` that the table's counts are. The first implies the second. */
INLINE Count counter_as_count(const void *counters, size_t i, bool with_weights, bool weighted) {
    if (with_weights) {
        return ((const Count *)counters)[i];
    }
    uint32_t rows = ((const uint32_t *)counters)[i];
    return weighted ? bits_of((double)rows) : rows;
}

/* Add each bin's counters to its bucket. `counts` has the negatives and then the positives. */
VECTORISED void add_counters(Index index, const void *counters, bool with_weights, Count *counts,
                             bool weighted) {
    Count *neg = counts;
    Count *pos = counts + index.n_buckets;
    for (size_t bin = 0; bin < index.n_bins; bin++) {
        size_t bucket = bucket_of_bin(&index, bin);
        Count more_neg = counter_as_count(counters, 2 * bin, with_weights, weighted);
        Count more_pos = counter_as_count(counters, 2 * bin + 1, with_weights, weighted);
        neg[bucket] = add_counts(neg[bucket], more_neg, weighted);
        pos[bucket] = add_counts(pos[bucket], more_pos, weighted);
    }
}
