/* Merges two tables of cells into one. `reference.merge` defines the result.
 *
 * It takes three passes: `interleave` puts the buckets' lowest scores in order, `cut` flags those
 * that start a new bucket, and `sum_buckets` adds up the counts. Usually one table is much the
 * longer, so each pass has a quick step for LANES buckets in a row that are all treated alike. */
#pragma once

#include "cells.h"
#include "common.h"

/* Each bucket of the two tables gets a tag of one byte, with these flags. */
enum {
    FROM_FIRST = 0,
    FROM_SECOND = 1,
    /* Its lowest score is above that of the bucket before it. */
    DISTINCT = 2,
};

/* Say whether the next LANES bytes all have this value. */
INLINE bool all_are(const uint8_t *bytes, uint64_t value) {
    uint64_t word;
    memcpy(&word, bytes, LANES);
    return word == value * (UINT64_MAX / 255); /* The factor is 0x0101010101010101. */
}

/* Say whether the next LANES + 1 scores rise strictly, starting above `last`. */
INLINE bool all_rise(const double *scores, double last) {
    uint64_t repeats = scores[0] <= last;
#pragma omp simd reduction(| : repeats)
    for (int k = 0; k < LANES; k++) {
        repeats |= mask_if(scores[k + 1] <= scores[k]);
    }
    return !repeats;
}

/* What `interleave` has written so far. */
typedef struct {
    double *scores;
    size_t n_distinct;
    double last_score;
    uint8_t *next_tag;
} Interleaved;

/* Append one bucket's tag, and its lowest score unless that repeats the last. */
INLINE void append_one(Interleaved *out, double score, int source) {
    bool is_distinct = !(score <= out->last_score);
    out->scores[out->n_distinct] = score;
    out->n_distinct += is_distinct;
    out->last_score = score;
    *out->next_tag = (uint8_t)(source + DISTINCT * is_distinct);
    out->next_tag++;
}

/* Append LANES buckets of one table, which has at least one more after them. */
INLINE void append_lanes(Interleaved *out, const double *scores, int source) {
    if (all_rise(scores, out->last_score)) {
        memcpy(out->scores + out->n_distinct, scores, LANES * sizeof(double));
        memset(out->next_tag, source + DISTINCT, LANES);
        out->n_distinct += LANES;
        out->next_tag += LANES;
        out->last_score = scores[LANES - 1];
    } else {
        for (int k = 0; k < LANES; k++) {
            append_one(out, scores[k], source);
        }
    }
}

/* Write the distinct lowest scores of both tables in order, and a tag for each bucket. Return how
 * many scores are distinct. */
INLINE size_t interleave(const Table *both, double *restrict scores, uint8_t *restrict tags) {
    const double *a = both[0].lo;
    const double *b = both[1].lo;
    const double *a_end = a + both[0].length;
    const double *b_end = b + both[1].length;
    /* After NaN, the first score is distinct whatever it is. */
    Interleaved out = {.scores = scores, .last_score = NAN, .next_tag = tags};
    while (a < a_end || b < b_end) {
        if (a_end - a > LANES && (b == b_end || a[LANES - 1] <= *b)) {
            append_lanes(&out, a, FROM_FIRST);
            a += LANES;
        } else if (b_end - b > LANES && (a == a_end || b[LANES - 1] < *a)) {
            append_lanes(&out, b, FROM_SECOND);
            b += LANES;
        } else if (a_end - a >= LANES && b_end - b >= LANES) {
            UNROLLED
            for (int k = 0; k < LANES; k++) {
                bool from_second = *b < *a;
                append_one(&out, LESSER(*b, *a), from_second);
                a += !from_second;
                b += from_second;
            }
        } else if (b == b_end || (a < a_end && !(*b < *a))) {
            append_one(&out, *a, FROM_FIRST);
            a++;
        } else {
            append_one(&out, *b, FROM_SECOND);
            b++;
        }
    }
    return out.n_distinct;
}

/* Keep only the scores that start a bucket, in place. Return how many they are. */
INLINE size_t keep_starts(double *scores, size_t n, const uint8_t *starts) {
    size_t kept = 0;
    for (size_t first = 0; first < n; first += LANES) {
        bool is_whole_step = first + LANES <= n;
        if (is_whole_step && all_are(starts + first, 1)) {
            double lanes[LANES]; /* The two ranges may overlap. */
            memcpy(lanes, scores + first, sizeof lanes);
            memcpy(scores + kept, lanes, sizeof lanes);
            kept += LANES;
        } else if (!is_whole_step || !all_are(starts + first, 0)) {
            for (size_t i = first; i < LESSER(first + LANES, n); i++) {
                scores[kept] = scores[i];
                kept += starts[i];
            }
        }
    }
    return kept;
}

/* The last bucket that `sum_buckets` has written, which may still grow. */
typedef struct {
    size_t place;
    double hi;
    Count neg;
    Count pos;
} BucketSum;

/* Add a bucket of `from` to the last one of `out`, or if `is_start` is 1, start a new one. */
INLINE void add_bucket(BucketSum *last, Table out, const Table *from, size_t i, size_t is_start,
                       bool weighted) {
    last->place += is_start;
    last->hi = GREATER(last->hi, from->hi[i]);
    out.hi[last->place] = last->hi;
    last->neg = add_counts(last->neg & mask_unless(is_start), from->neg[i], weighted);
    out.neg[last->place] = last->neg;
    last->pos = add_counts(last->pos & mask_unless(is_start), from->pos[i], weighted);
    out.pos[last->place] = last->pos;
}

/* Add LANES buckets of one table, whose lowest scores are all distinct. */
INLINE void add_lanes(BucketSum *last, Table out, Table from, const uint8_t *starts,
                      bool weighted) {
    if (all_are(starts, 1)) {
        size_t next = last->place + 1;
        memcpy(out.hi + next, from.hi, LANES * sizeof(double));
        memcpy(out.neg + next, from.neg, LANES * sizeof(Count));
        memcpy(out.pos + next, from.pos, LANES * sizeof(Count));
        last->place += LANES;
        last->hi = from.hi[LANES - 1];
        last->neg = from.neg[LANES - 1];
        last->pos = from.pos[LANES - 1];
    } else if (all_are(starts, 0)) {
        for (size_t k = 0; k < LANES - 1; k++) {
            last->neg = add_counts(last->neg, from.neg[k], weighted);
            last->pos = add_counts(last->pos, from.pos[k], weighted);
        }
        add_bucket(last, out, &from, LANES - 1, 0, weighted);
    } else {
        UNROLLED
        for (size_t k = 0; k < LANES; k++) {
            add_bucket(last, out, &from, k, starts[k], weighted);
        }
    }
}

/* Sum the buckets of both tables into `out`, all but its `lo`. There is a tag for each bucket, and
 * a flag in `starts` for each distinct score. */
INLINE void sum_buckets(const Table *both, const uint8_t *tags, const uint8_t *starts, Table out,
                        bool weighted) {
    /* A local copy cannot be changed by the writes to `out`, so it need not be read again. */
    const Table tables[2] = {both[0], both[1]};
    size_t n = both[0].length + both[1].length;
    size_t next[2] = {0, 0};
    /* The place stands for -1: the first bucket adds 1, which wraps it to 0. */
    BucketSum last = {.place = SIZE_MAX, .hi = -INFINITY};
    for (size_t first = 0; first < n; first += LANES) {
        size_t source = tags[first] & FROM_SECOND;
        if (first + LANES <= n && all_are(tags + first, DISTINCT + source)) {
            Table lanes = slice_table(tables[source], next[source], next[source] + LANES);
            add_lanes(&last, out, lanes, starts, weighted);
            next[source] += LANES;
            starts += LANES;
            continue;
        }
        for (size_t k = first; k < LESSER(first + LANES, n); k++) {
            source = tags[k] & FROM_SECOND;
            size_t bucket = next[source]++;
            size_t is_distinct = tags[k] / DISTINCT;
            /* A repeated score has no flag in `starts`, and never starts a bucket. */
            size_t is_start = is_distinct & *starts;
            starts += is_distinct;
            add_bucket(&last, out, tables + source, bucket, is_start, weighted);
        }
    }
}

/* The doubles of scratch that `merge` needs for n buckets in all. It keeps n + 1 scores there, and
 * then 3n + 3 bytes of tags, starts and gaps. */
#define MERGE_SCRATCH(n) ((n) + 1 + (3 * (n) + 3 + 7) / 8)

/* `merge` returns this if the result does not fit. */
#define NO_ROOM SIZE_MAX

/* Merge two tables into `out`. Return how many buckets there would be without pins, or NO_ROOM.
 *
 * Beforehand, `out->length` says how many buckets there is room for. If `out->pos` is NULL, the
 * positives go right after the negatives. */
VECTORISED size_t merge(const Table *both, Grid *grid, bool weighted, double *scratch, Table *out) {
    size_t n = both[0].length + both[1].length;
    double *scores = scratch;
    uint8_t *tags = (uint8_t *)(scores + n + 1);
    uint8_t *starts = tags + n;
    uint8_t *gaps = starts + n + 2;

    /* A cell's lowest and highest scores are buckets of their own in the table they came from, so
     * the buckets' lowest scores alone tell how the rows themselves would be cut. */
    size_t n_distinct = interleave(both, scores, tags);
    size_t unpinned = cut(scores, n_distinct, grid, gaps, starts);
    starts[n_distinct] = 0; /* `sum_buckets` reads this if the last score repeats. */
    size_t buckets = keep_starts(scores, n_distinct, starts);
    if (buckets > out->length) {
        return NO_ROOM;
    }

    out->length = buckets;
    if (!out->pos) {
        out->pos = out->neg + buckets;
    }
    memcpy(out->lo, scores, buckets * sizeof(double));
    if (weighted) {
        sum_buckets(both, tags, starts, *out, true);
    } else {
        sum_buckets(both, tags, starts, *out, false);
    }
    return unpinned;
}
