/* The (positive, negative) pairs of a table, from which the AUC comes.
 * Without weights the caller keeps to under 2^32 rows, so that no sum reaches 2^62. */

/* The pairs in the right order, in one bucket, in the wrong order, and in one spread bucket. */
typedef struct {
    Amount won, shared, lost, in_doubt;
} Pairs;

typedef struct {
    Amount neg, pos, won, shared, in_doubt;
} Sums;

/* Here and with weights, neighbours of one score count as one bucket. */
INLINE Sums sums_of(Table table) {
    Sums sums = {0};
    for (size_t i = 0; i < table.n; i++) {
        Amount neg = table.neg[i], pos = table.pos[i];
        while (i + 1 < table.n && table.lo[i + 1] == table.lo[i])
            i++, neg += table.neg[i], pos += table.pos[i];
        Amount shared = neg * pos;
        sums.won += sums.neg * pos;
        sums.shared += shared;
        sums.in_doubt += shared & -(Amount)(table.lo[i] < table.hi[i]);
        sums.neg += neg, sums.pos += pos;
    }
    return sums;
}

INLINE Pairs pairs_in(Sums sums) {
    return (Pairs){sums.won, sums.shared, sums.neg * sums.pos - sums.won - sums.shared,
                   sums.in_doubt};
}

/* A power of 2 that brings a class's greatest count near 1, so that products of tiny weights
 * survive. */
VECTORISED double scale_for(const Amount *weights, size_t n) {
    int32_t exponent = 0;
    for (size_t i = 0; i < n; i++) exponent = GREATER(exponent, (int32_t)(weights[i] >> 52));
    return float_of((uint64_t)(2046 - LESSER(exponent, 2045)) << 52);
}

/* The lost pairs are summed too, and not found from totals, so a perfect ranking gives exactly 1.
 */
static Pairs weighted_pairs(Table table) {
    double neg_scale = scale_for(table.neg, table.n), pos_scale = scale_for(table.pos, table.n);
    double negatives = 0, positives = 0, won = 0, shared = 0, lost = 0, in_doubt = 0;
    for (size_t i = 0; i < table.n; i++) {
        double neg = float_of(table.neg[i]), pos = float_of(table.pos[i]);
        while (i + 1 < table.n && table.lo[i + 1] == table.lo[i])
            i++, neg += float_of(table.neg[i]), pos += float_of(table.pos[i]);
        neg *= neg_scale, pos *= pos_scale;
        won += pos * negatives, shared += pos * neg, lost += neg * positives;
        in_doubt += float_of(bits_of(pos * neg) & -(uint64_t)(table.lo[i] < table.hi[i]));
        negatives += neg, positives += pos;
    }
    return (Pairs){bits_of(won), bits_of(shared), bits_of(lost), bits_of(in_doubt)};
}
