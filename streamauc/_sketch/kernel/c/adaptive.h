/* The two passes that merge adaptive tables: `overlay` and `thin`. reference.py has both in NumPy.
 * adaptive_buckets.py says what they are for, and defines mass, `scales` and round scores.
 * common.h defines a Table, and spread buckets, ties and pins.
 *
 * A wide bucket is one whose range covers too much mass, however close together its ends are. It is
 * set aside, and may overlap others. The rest are fine, and `overlay` leaves no two overlapping. */
#pragma once

#include "common.h"

/* Return a bucket's mass, which is the sum of its two counts, each times its class's scale. */
INLINE double mass_of(const Table *table, size_t i, const double *scales, bool weighted) {
    double neg = count_as_double(table->neg[i], weighted);
    double pos = count_as_double(table->pos[i], weighted);
    return neg * scales[0] + pos * scales[1];
}

/* The last bucket of a table that is being written, which may still grow. */
typedef struct {
    size_t place;
    double lo;
    double hi;
    Count neg;
    Count pos;
} LastBucket;

/* Return the state before the first bucket. Its place stands for -1: adding 1 wraps it to 0. */
INLINE LastBucket no_bucket_yet(void) {
    return (LastBucket){.place = SIZE_MAX, .hi = -INFINITY};
}

/* Join a bucket of `from` to the last one of `out`, or if `is_start`, start a new one with it. */
INLINE void join_bucket(LastBucket *last, Table out, const Table *from, size_t i, bool is_start,
                        bool weighted) {
    /* The masks give `is_start ? from->lo[i] : last->lo`, and `is_start ? 0 : last->neg`. */
    uint64_t if_joined = mask_unless(is_start);
    last->place += is_start;
    last->lo = float_of((bits_of(last->lo) & if_joined) | (bits_of(from->lo[i]) & ~if_joined));
    out.lo[last->place] = last->lo;
    last->hi = GREATER(last->hi, from->hi[i]);
    out.hi[last->place] = last->hi;
    last->neg = add_counts(last->neg & if_joined, from->neg[i], weighted);
    out.neg[last->place] = last->neg;
    last->pos = add_counts(last->pos & if_joined, from->pos[i], weighted);
    out.pos[last->place] = last->pos;
}

/* Write the mass below each bucket, and then that of the whole table. */
INLINE void sum_masses(const Table *table, const double *scales, bool weighted, double *below) {
    double sum = 0;
    below[0] = 0;
    for (size_t i = 0; i < table->length; i++) {
        sum += mass_of(table, i, scales, weighted);
        below[i + 1] = sum;
    }
}

/* Do as `search_sorted` does on the table's `lo`, where the answer is known to be `first` or more.
 * It is usually a few steps away, and then counting is quicker than bisecting. */
INLINE size_t search_from(const Table *table, size_t first, double score, Side side) {
    size_t stop = first + 2 * LANES;
    if (stop > table->length || table->lo[stop - 1] <= score) {
        return first + search_sorted(table->lo + first, table->length - first, score, side);
    }
    size_t steps = 0;
#pragma omp simd reduction(+ : steps)
    for (size_t k = first; k < first + 2 * LANES; k++) {
        steps += comes_before(table->lo[k], score, side);
    }
    return first + steps;
}

/* Flag the wide buckets of `table`. A spread bucket is wide if the buckets of both tables that
 * start between its ends, itself included, have more than `max_mass` in all. `below` and
 * `other_below` come from `sum_masses`. */
INLINE void flag_wide(const Table *table, const double *below, const Table *other,
                      const double *other_below, double max_mass, uint8_t *restrict is_wide) {
    if (table->lo == table->hi) {
        return; /* An exact table has one array for both ends, and no spread bucket. */
    }
    size_t start = 0;
    size_t other_start = 0;
    for (size_t i = 0; i < table->length; i++) {
        double lo = table->lo[i];
        double hi = table->hi[i];
        /* The buckets that count run from `start` up to `stop`, and likewise in `other`. */
        start = lo == table->lo[start] ? start : i;
        other_start = search_from(other, other_start, lo, LEFT);
        size_t stop = i + 1;
        if (stop < table->length && table->lo[stop] <= hi) {
            stop = search_from(table, i, hi, RIGHT);
        }
        size_t other_stop = search_from(other, other_start, hi, RIGHT);
        double mass_to_hi = below[stop] + other_below[other_stop];
        double mass_to_lo = below[start] + other_below[other_start];
        is_wide[i] = (lo < hi) & (mass_to_hi - mass_to_lo > max_mass);
    }
}

/* Write which table, 0 or 1, each bucket comes from when both are put in order. This is a separate
 * pass so that the comparisons and the joining of buckets need not wait for each other. */
INLINE void order_sources(Table first, Table second, uint8_t *sources) {
    size_t a = 0;
    size_t b = 0;
    while (a < first.length && b < second.length) {
        bool from_second = second.lo[b] < first.lo[a];
        sources[a + b] = from_second;
        a += !from_second;
        b += from_second;
    }
    bool rest_from_second = a == first.length;
    memset(sources + a + b, rest_from_second, first.length + second.length - a - b);
}

/* The doubles of scratch that `overlay` needs for n buckets in all. It keeps n + 2 masses there,
 * and then 2n bytes of flags and sources. */
#define OVERLAY_SCRATCH(n) ((n) + 3 + (n) / 4)

/* How many buckets of each sort `overlay` has written. */
typedef struct {
    size_t fine;
    size_t wide;
} OverlayLengths;

/* This is the body of `overlay`, for one type of count. */
INLINE OverlayLengths overlay_as(const Table *given, const double *scales, double max_mass,
                                 bool weighted, double *scratch, Table out) {
    /* A local copy cannot be changed by the writes to `out`, so it need not be read again. */
    const Table both[2] = {given[0], given[1]};
    size_t n = both[0].length + both[1].length;
    double *below[2] = {scratch, scratch + both[0].length + 1};
    uint8_t *flags = (uint8_t *)(scratch + n + 2);
    uint8_t *is_wide[2] = {flags, flags + both[0].length};
    uint8_t *sources = flags + n;

    memset(flags, 0, n);
    if (max_mass < INFINITY) {
        sum_masses(&both[0], scales, weighted, below[0]);
        sum_masses(&both[1], scales, weighted, below[1]);
        flag_wide(&both[0], below[0], &both[1], below[1], max_mass, is_wide[0]);
        flag_wide(&both[1], below[1], &both[0], below[0], max_mass, is_wide[1]);
    }
    order_sources(both[0], both[1], sources);

    LastBucket last = no_bucket_yet();
    size_t next[2] = {0, 0};
    size_t first_wide = n;
    for (size_t k = 0; k < n; k++) {
        size_t source = sources[k];
        const Table *from = &both[source];
        size_t i = next[source]++;
        if (RARELY(is_wide[source][i])) {
            first_wide--;
            copy_bucket(*from, i, out, first_wide);
        } else {
            bool is_start = (from->lo[i] > last.hi) | (last.place == SIZE_MAX);
            join_bucket(&last, out, from, i, is_start, weighted);
        }
    }
    return (OverlayLengths){.fine = last.place + 1, .wide = n - first_wide};
}

/* Set aside the wide buckets of two tables, and join the fine ones where they overlap. `out` has
 * room for all. The fine ones go at its start, and the wide ones backwards from its end. */
VECTORISED OverlayLengths overlay(const Table *both, const double *scales, double max_mass,
                                  bool weighted, double *scratch, Table out) {
    if (weighted) {
        return overlay_as(both, scales, max_mass, true, scratch, out);
    }
    return overlay_as(both, scales, max_mass, false, scratch, out);
}

/* The arguments of `reference.thin`, besides the table. */
typedef struct {
    const double *scales;
    /* Each bucket's mass gets this much more, for the wide buckets that have an end there. */
    const double *extra_mass;
    double max_buckets;
    const double *pins;
    size_t n_pins;
} Thinning;

/* Write the number of the segment in which each gap lies. Gap i lies just below bucket i.
 *
 * The mass is divided into `max_buckets - 1` segments, each of which will keep one gap. They are
 * equal steps of `along`, the sum of two terms that each rise from 0 to 1. The share of the mass
 * below the gap would give all segments the same mass. The square root is steep at both ends, so
 * it gives the tails smaller segments, and hence more buckets. */
INLINE void number_segments(Table table, Thinning thinning, bool weighted, double *segments) {
    double total = 0;
    segments[0] = 0;
    for (size_t i = 0; i < table.length; i++) {
        total += mass_of(&table, i, thinning.scales, weighted) + thinning.extra_mass[i];
        segments[i + 1] = total;
    }
    for (size_t i = 0; i <= table.length; i++) {
        double share = segments[i] / total;
        double from_end = sqrt(LESSER(share, 1 - share) / 2);
        double along = share + (share < 0.5 ? from_end : 1 - from_end);
        double segment = floor(along * ((thinning.max_buckets - 1) / 2));
        segments[i] = LESSER(segment, thinning.max_buckets - 2);
    }
}

/* In each segment, flag the gap that holds the roundest score, or the first of several. Tables that
 * were thinned apart then tend to be cut at the same scores, so merging them joins few buckets.
 *
 * If the keys on the two sides of a gap first differ at bit k, the gap holds a key that ends in k
 * zeros. That bit is the top one of their XOR, so a greater XOR stands for a rounder score. */
INLINE void keep_roundest_gaps(Table table, const double *segments, uint8_t *restrict kept) {
    size_t best_gap = 0;
    uint64_t best_roundness = 0;
    for (size_t i = 1; i < table.length; i++) {
        uint64_t roundness = float64_key(table.hi[i - 1]) ^ float64_key(table.lo[i]);
        bool same_segment = (i > 1) & (segments[i] == segments[i - 1]);
        best_roundness &= mask_if(same_segment); /* same_segment ? best_roundness : 0 */
        bool is_best = roundness > best_roundness;
        /* The best gap so far loses its flag only to a better one in its own segment. */
        kept[best_gap] = !(same_segment & is_best);
        kept[i] = is_best;
        best_gap ^= (best_gap ^ i) & (size_t)mask_if(is_best); /* is_best ? i : best_gap */
        best_roundness = GREATER(best_roundness, roundness);
    }
}

/* The doubles of scratch that `thin` needs for n buckets: a segment and a flag for each gap. */
#define THIN_SCRATCH(n) ((n) + 2 + (n) / 8)

/* This is the body of `thin`, for one type of count. */
INLINE size_t thin_as(Table table, Thinning thinning, bool weighted, double *scratch) {
    size_t n = table.length;
    double *segments = scratch;
    uint8_t *restrict kept = (uint8_t *)(scratch + n + 1);
    memset(kept, 0, n + 1);
    number_segments(table, thinning, weighted, segments);
    keep_roundest_gaps(table, segments, kept);

    /* If a bucket's two gaps are over 2 segments apart, it covers two whole segments, which have no
     * gap to keep. A tie spends those two on its own gaps, so that no other score joins it. */
    for (size_t i = 0; i < n; i++) {
        if (RARELY(segments[i + 1] - segments[i] > 2) && table.lo[i] == table.hi[i]) {
            kept[i] = 1;
            kept[i + 1] = 1;
        }
    }
    for (size_t i = 0; i < thinning.n_pins; i++) {
        kept[search_sorted(table.lo, n, thinning.pins[i], LEFT)] = 1;
        kept[search_sorted(table.lo, n, thinning.pins[i], RIGHT)] = 1;
    }
    kept[0] = 1;

    LastBucket last = no_bucket_yet();
    for (size_t i = 0; i < n; i++) {
        join_bucket(&last, table, &table, i, kept[i], weighted);
    }
    return last.place + 1;
}

/* Join neighbours in a table of fine buckets, in place, until there are at most `max_buckets` and 2
 * more for each pin. Return how many are left. */
VECTORISED size_t thin(Table table, Thinning thinning, bool weighted, double *scratch) {
    if (weighted) {
        return thin_as(table, thinning, true, scratch);
    }
    return thin_as(table, thinning, false, scratch);
}
