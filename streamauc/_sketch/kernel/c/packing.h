/* Makes an exact table of rows without weights. NumPy does the sorting, with vector instructions.
 *
 * NumPy's quick sorts take bare numbers, so each row is packed into one unsigned integer that is as
 * wide as its score. That leaves no room for the score's sign. So the rows with scores below zero
 * are put first, and the two parts are sorted apart.
 *
 * An item has the bits of the score's size, flipped if the score is below zero. Then comes one bit
 * that is 1 for a negative row. So among equal scores, the positives sort first. */
#pragma once

#include "common.h"

/* Return the item of a row. An item of float32 scores is the low half of this. */
INLINE uint64_t item_of(Rows rows, size_t i, bool is_float32, bool below_zero) {
    uint64_t bits = is_float32 ? bits_of_float32(((const float *)rows.scores)[i])
                               : bits_of(((const double *)rows.scores)[i]);
    uint64_t is_negative = !rows.truth[i];
    return (bits ^ mask_if(below_zero)) << 1 | is_negative;
}

/* Return the score of an item. */
INLINE double score_of_item(uint64_t item, bool is_float32, bool below_zero) {
    uint64_t bits = (item >> 1) ^ mask_if(below_zero);
    if (!is_float32) {
        return float_of(bits);
    }
    uint32_t low_half = (uint32_t)bits;
    float score;
    memcpy(&score, &low_half, sizeof score);
    return score;
}

/* Say whether a row's score is below zero, which -0.0 is not. */
INLINE bool is_below_zero(Rows rows, size_t i, bool is_float32) {
    return is_float32 ? ((const float *)rows.scores)[i] < 0 : ((const double *)rows.scores)[i] < 0;
}

/* This is the body of `pack_rows`, for one type of score. */
INLINE size_t pack_rows_as(Rows rows, bool is_float32, void *restrict items) {
    /* Most scores are probabilities, for which this first loop is enough. It can be vectorised. */
    unsigned any_below_zero = 0;
    for (size_t i = 0; i < rows.length; i++) {
        store_key(items, i, item_of(rows, i, is_float32, false), is_float32);
        any_below_zero |= is_below_zero(rows, i, is_float32);
    }
    if (!any_below_zero) {
        return 0;
    }
    size_t n_below_zero = 0;
    for (size_t i = 0; i < rows.length; i++) {
        bool below_zero = is_below_zero(rows, i, is_float32);
        uint64_t item = item_of(rows, i, is_float32, below_zero);
        /* One part grows from the start, and the other from the end. */
        size_t n_others = i - n_below_zero;
        store_key(items, n_below_zero, item, is_float32);
        store_key(items, rows.length - 1 - n_others, item, is_float32);
        n_below_zero += below_zero;
    }
    return n_below_zero;
}

/* Write an item for each row. Return how many have scores below zero, which come first. */
VECTORISED size_t pack_rows(Rows rows, void *restrict items) {
    if (rows.is_float32) {
        return pack_rows_as(rows, true, items);
    }
    return pack_rows_as(rows, false, items);
}

/* The sorted items of one of the two parts. */
typedef struct {
    const void *values;
    size_t length;
    bool below_zero;
} Items;

/* Say whether LANES items in a row are all negatives. */
INLINE bool all_negatives(Items items, size_t first, bool is_float32) {
    uint64_t shared_bits = 1;
    for (size_t k = 0; k < LANES; k++) {
        shared_bits &= load_key(items.values, first + k, is_float32);
    }
    return shared_bits;
}

/* This is the body of `unpack_items`, for one type of score and one sort of table. */
INLINE size_t unpack_items_as(Items items, bool is_float32, bool joins_negatives, Table out) {
    size_t bucket = SIZE_MAX; /* The first item adds 1, which wraps this to 0. */
    uint64_t last_key = UINT64_MAX;
    Count rows = 0;
    Count neg = 0;
    for (size_t first = 0; first < items.length; first += LANES) {
        size_t stop = LESSER(first + LANES, items.length);
        bool may_skip = joins_negatives && first > 0 && stop == first + LANES;
        if (may_skip && ((rows == neg) & all_negatives(items, first, is_float32))) {
            /* A positive that follows these has a higher score, so `last_key` may stay. */
            rows += LANES;
            neg += LANES;
            out.neg[bucket] = neg;
            continue;
        }
        for (size_t i = first; i < stop; i++) {
            uint64_t item = load_key(items.values, i, is_float32);
            uint64_t is_negative = item & 1;
            uint64_t is_start = item >> 1 != last_key;
            if (joins_negatives) {
                uint64_t joins = is_negative & (rows == neg) & (i > 0);
                is_start &= !joins;
            }
            last_key = item >> 1;
            bucket += is_start;
            rows = (rows & mask_unless(is_start)) + 1;
            neg = (neg & mask_unless(is_start)) + is_negative;
            out.lo[bucket] = score_of_item(item, is_float32, items.below_zero);
            out.neg[bucket] = neg;
            out.pos[bucket] = rows - neg;
        }
    }
    return bucket + 1;
}

/* Add up sorted items in one bucket for each distinct score, and return how many those are. `out`
 * has room for a bucket for each item. `reference.tabulate` explains `joins_negatives`. */
VECTORISED size_t unpack_items(Items items, bool is_float32, bool joins_negatives, Table out) {
    if (is_float32 && joins_negatives) {
        return unpack_items_as(items, true, true, out);
    }
    if (is_float32) {
        return unpack_items_as(items, true, false, out);
    }
    if (joins_negatives) {
        return unpack_items_as(items, false, true, out);
    }
    return unpack_items_as(items, false, false, out);
}

/* Make an exact table of both parts of the sorted items, and return its length. `lo` has room for
 * each item, and `counts` for two. It gets the negatives, and right after them the positives. */
static size_t unpack_rows(const void *items, bool is_float32, size_t n, size_t n_below_zero,
                          bool joins_negatives, double *lo, Count *counts) {
    Table out = {lo, lo, counts, counts + n, n};
    Items below = {items, n_below_zero, true};
    Items others = {(const char *)items + n_below_zero * score_size(is_float32), n - n_below_zero,
                    false};
    size_t buckets = unpack_items(below, is_float32, joins_negatives, out);
    buckets += unpack_items(others, is_float32, joins_negatives, slice_table(out, buckets, n));
    if (buckets < n) {
        memmove(counts + buckets, out.pos, buckets * sizeof(Count));
    }
    return buckets;
}
