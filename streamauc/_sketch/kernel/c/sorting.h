/* Makes an exact table of rows with weights, by a radix sort. NumPy's quick sorts cannot carry a
 * weight along. packing.h has the way for rows without weights.
 *
 * What is sorted is one 64-bit item for each row. From the top, it has up to 33 bits of the score's
 * key, 30 bits for the row's number, and one bit that says whether the row is positive. */
#pragma once

#include "common.h"

enum {
    MAX_SORTED_ROWS = 1 << 30,
    /* An item's key lies above this many bits. */
    ROW_BITS = 31,
    DIGITS = 3,
    MAX_DIGIT_BITS = 11,
    MAX_INSERTION_SORT = 24,
    /* A radix sort gets over 24 items, so it takes 3 digits of 5 or more of a key's 64 bits. This
     * depth is thus never passed, unless another thread changes the scores during the sort. */
    MAX_SORT_DEPTH = 5,
};

/* Return an item without its key. */
INLINE uint64_t row_and_label_of(uint64_t item) {
    return item & (((uint64_t)1 << ROW_BITS) - 1);
}

/* Return the number of an item's row. */
INLINE size_t row_of(uint64_t item) {
    return row_and_label_of(item) >> 1;
}

/* Sort items by the digits of their keys, the lowest digit first. The result is in `spare`. */
static void radix_sort(uint64_t *items, uint64_t *spare, size_t n, unsigned digit_bits) {
    uint32_t histograms[DIGITS][1 << MAX_DIGIT_BITS];
    uint32_t mask = (1u << digit_bits) - 1;
    for (unsigned pass = 0; pass < DIGITS; pass++) {
        memset(histograms[pass], 0, (mask + 1) * sizeof(uint32_t));
    }
    for (size_t i = 0; i < n; i++) {
        for (unsigned pass = 0; pass < DIGITS; pass++) {
            histograms[pass][items[i] >> (ROW_BITS + pass * digit_bits) & mask]++;
        }
    }
    for (unsigned pass = 0; pass < DIGITS; pass++) {
        /* Turn each digit's count into the place of its first item. */
        uint32_t *places = histograms[pass];
        uint32_t below = 0;
        UNROLLED
        for (uint32_t value = 0; value <= mask; value++) {
            uint32_t count = places[value];
            places[value] = below;
            below += count;
        }
        uint32_t shift = ROW_BITS + pass * digit_bits;
        for (size_t i = 0; i < n; i++) {
            uint64_t item = items[i];
            uint32_t place = places[item >> shift & mask]++;
            spare[place] = item;
        }
        uint64_t *sorted = spare;
        spare = items;
        items = sorted;
    }
}

/* Sort a few items by their full keys. */
INLINE void insertion_sort(uint64_t *items, uint64_t *keys, size_t n) {
    for (size_t i = 1; i < n; i++) {
        uint64_t key = keys[i];
        uint64_t item = items[i];
        size_t place = i;
        while (place > 0 && keys[place - 1] > key) {
            keys[place] = keys[place - 1];
            items[place] = items[place - 1];
            place--;
        }
        keys[place] = key;
        items[place] = item;
    }
}

/* Reverse items in place. */
INLINE void reverse_items(uint64_t *items, size_t n) {
    for (size_t i = 0; i < n / 2; i++) {
        uint64_t item = items[i];
        items[i] = items[n - 1 - i];
        items[n - 1 - i] = item;
    }
}

/* Write the full key of each item's score. At depth 0 the items are still in the rows' order. */
INLINE void load_keys(const void *scores, bool is_float32, const uint64_t *items, size_t n,
                      unsigned depth, uint64_t *keys) {
    if (depth > 0) {
        for (size_t i = 0; i < n; i++) {
            keys[i] = key_at(scores, row_of(items[i]), is_float32);
        }
    } else if (is_float32) {
        for (size_t i = 0; i < n; i++) {
            keys[i] = key_at(scores, i, true);
        }
    } else {
        for (size_t i = 0; i < n; i++) {
            keys[i] = key_at(scores, i, false);
        }
    }
}

/* Sort items by the leading bits in which their full keys differ, and overwrite `keys`. Return how
 * many lower bits were left out. */
INLINE unsigned sort_by_leading_bits(uint64_t *items, uint64_t *keys, size_t n) {
    uint64_t lowest = UINT64_MAX;
    uint64_t highest = 0;
    for (size_t i = 0; i < n; i++) {
        lowest = LESSER(lowest, keys[i]);
        highest = GREATER(highest, keys[i]);
    }
    unsigned range_bits = bit_length(highest - lowest);
    unsigned digit_bits = LESSER(bit_length(n), MAX_DIGIT_BITS);
    digit_bits = LESSER(digit_bits, (range_bits + DIGITS - 1) / DIGITS);
    unsigned dropped_bits = range_bits - LESSER(range_bits, DIGITS * digit_bits);
    for (size_t i = 0; i < n; i++) {
        uint64_t leading = (keys[i] - lowest) >> dropped_bits;
        keys[i] = leading << ROW_BITS | row_and_label_of(items[i]);
    }
    radix_sort(keys, items, n, digit_bits);
    return dropped_bits;
}

/* Sort items by their rows' scores. `spare` has room for as many items. The keys' leading bits are
 * sorted first, and then, one depth down, each run of items that those leave tied. */
VECTORISED void sort_items(const void *scores, bool is_float32, uint64_t *items, uint64_t *spare,
                           size_t n, unsigned depth) {
    uint64_t *keys = spare;
    load_keys(scores, is_float32, items, n, depth, keys);
    uint64_t rises = 0;
    uint64_t falls = 0;
    for (size_t i = 1; i < n; i++) {
        rises |= keys[i - 1] < keys[i];
        falls |= keys[i] < keys[i - 1];
    }
    if (!falls || depth > MAX_SORT_DEPTH) {
        return;
    }
    if (!rises) {
        reverse_items(items, n);
        return;
    }
    if (n <= MAX_INSERTION_SORT) {
        insertion_sort(items, keys, n);
        return;
    }
    unsigned dropped_bits = sort_by_leading_bits(items, keys, n);
    if (dropped_bits == 0) {
        return;
    }
    size_t first = 0;
    for (size_t stop = 1; stop <= n; stop++) {
        if (stop < n && items[stop] >> ROW_BITS == items[stop - 1] >> ROW_BITS) {
            continue;
        }
        if (stop - first > 1) {
            sort_items(scores, is_float32, items + first, spare, stop - first, depth + 1);
        }
        first = stop;
    }
}

/* Add up sorted items in one bucket for each distinct score, and return how many those are.
 * `items` may be `out.neg`, since each item is read before its place is written. */
INLINE size_t sum_items(const void *scores, bool is_float32, const double *weights,
                        const uint64_t *items, Table out) {
    size_t bucket = SIZE_MAX; /* The first item adds 1, which wraps this to 0. */
    uint64_t last_bits = 0;
    Count neg = 0;
    Count pos = 0;
    for (size_t i = 0; i < out.length; i++) {
        size_t row = row_of(items[i]);
        size_t later_row = row_of(items[LESSER(i + PREFETCH_ROWS, out.length - 1)]);
        PREFETCH((const char *)scores + later_row * score_size(is_float32));

        double score = without_negative_zero(score_at(scores, row, is_float32));
        Count count = bits_of(weights[row]);
        uint64_t if_positive = mask_if(items[i] & 1);
        uint64_t is_new = (bits_of(score) != last_bits) | (i == 0);
        last_bits = bits_of(score);
        bucket += is_new;
        neg = add_counts(neg & mask_unless(is_new), count & ~if_positive, true);
        pos = add_counts(pos & mask_unless(is_new), count & if_positive, true);
        out.lo[bucket] = score;
        out.neg[bucket] = neg;
        out.pos[bucket] = pos;
    }
    return bucket + 1;
}

/* Make an exact table of at most MAX_SORTED_ROWS rows, and return its length. `counts` has room for
 * twice the rows. It gets the negatives, and right after them the positives. */
VECTORISED size_t tabulate_weighted(Rows rows, double *lo, Count *counts) {
    size_t n = rows.length;
    uint64_t *items = counts;
    for (size_t i = 0; i < n; i++) {
        items[i] = 2 * (uint64_t)i + (rows.truth[i] & 1);
    }
    sort_items(rows.scores, rows.is_float32, items, counts + n, n, 0);

    Table out = {lo, lo, counts, counts + n, n};
    size_t buckets = sum_items(rows.scores, rows.is_float32, rows.weights, items, out);
    if (buckets < n) {
        memmove(counts + buckets, out.pos, buckets * sizeof(Count));
    }
    return buckets;
}
