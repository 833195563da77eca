/* Counts a table's (positive, negative) pairs, from which the AUC comes.
 *
 * Neighbouring buckets of the same score count as one. Without weights, the caller keeps to under
 * 2^32 rows, so that no sum reaches 2^62. */
#pragma once

#include "common.h"

/* The first four fields of `interface.PairSums`. */
typedef struct {
    /* The positive is in a higher bucket than the negative. */
    Count won;
    /* Both are in one bucket. */
    Count shared;
    /* The positive is in a lower bucket. */
    Count lost;
    /* Both are in one spread bucket. These are among the shared pairs too. */
    Count in_doubt;
} PairSums;

/* The rows and pairs of some buckets without weights. The lost pairs follow from these. */
typedef struct {
    Count neg;
    Count pos;
    Count won;
    Count shared;
    Count in_doubt;
} PartialSums;

/* Sum the rows and pairs of a table without weights. */
INLINE PartialSums partial_sums(Table table) {
    PartialSums sums = {0};
    for (size_t i = 0; i < table.length; i++) {
        Count neg = table.neg[i];
        Count pos = table.pos[i];
        while (i + 1 < table.length && table.lo[i + 1] == table.lo[i]) {
            i++;
            neg += table.neg[i];
            pos += table.pos[i];
        }
        Count shared = neg * pos;
        sums.won += sums.neg * pos;
        sums.shared += shared;
        sums.in_doubt += shared & mask_if(table.lo[i] < table.hi[i]);
        sums.neg += neg;
        sums.pos += pos;
    }
    return sums;
}

/* Work out the lost pairs, which are all the others. */
INLINE PairSums complete_sums(PartialSums sums) {
    Count lost = sums.neg * sums.pos - sums.won - sums.shared;
    return (PairSums){sums.won, sums.shared, lost, sums.in_doubt};
}

enum {
    MANTISSA_BITS = 52,
    EXPONENT_BIAS = 1023,
};

/* Return a power of 2 that brings the greatest of these weights near 1. Scaling by it is exact, and
 * keeps products of tiny weights from vanishing. */
VECTORISED double scale_for(const Count *weights, size_t n) {
    int32_t exponent = 0;
    for (size_t i = 0; i < n; i++) {
        exponent = GREATER(exponent, (int32_t)(weights[i] >> MANTISSA_BITS));
    }
    /* 2^e is stored as BIAS + e, so 2^-e is stored as 2 * BIAS minus that. */
    int32_t inverse = GREATER(2 * EXPONENT_BIAS - exponent, 1);
    return float_of((uint64_t)inverse << MANTISSA_BITS);
}

/* Sum the pairs of a table with weights. The lost pairs are summed too, and not found from the
 * totals, so that a perfect ranking gives exactly 1. */
static PairSums weighted_pair_sums(Table table) {
    double neg_scale = scale_for(table.neg, table.length);
    double pos_scale = scale_for(table.pos, table.length);
    double neg_below = 0;
    double pos_below = 0;
    double won = 0;
    double shared = 0;
    double lost = 0;
    double in_doubt = 0;
    for (size_t i = 0; i < table.length; i++) {
        double neg = float_of(table.neg[i]);
        double pos = float_of(table.pos[i]);
        while (i + 1 < table.length && table.lo[i + 1] == table.lo[i]) {
            i++;
            neg += float_of(table.neg[i]);
            pos += float_of(table.pos[i]);
        }
        neg *= neg_scale;
        pos *= pos_scale;
        won += pos * neg_below;
        shared += pos * neg;
        lost += neg * pos_below;
        in_doubt += float_of(bits_of(pos * neg) & mask_if(table.lo[i] < table.hi[i]));
        neg_below += neg;
        pos_below += pos;
    }
    return (PairSums){bits_of(won), bits_of(shared), bits_of(lost), bits_of(in_doubt)};
}

/* Write the pair sums of several tables, each of which lies in `all` between two of `starts`. */
static void count_pairs(Table all, bool weighted, const uint64_t *starts, size_t n_tables,
                        PairSums *sums) {
    for (size_t i = 0; i < n_tables; i++) {
        Table table = slice_table(all, (size_t)starts[i], (size_t)starts[i + 1]);
        sums[i] = weighted ? weighted_pair_sums(table) : complete_sums(partial_sums(table));
    }
}
