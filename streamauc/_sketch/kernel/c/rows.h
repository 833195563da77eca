/* The figures of each row that has a score for every class or label. */

/* How many columns come before the true one. As in arg-max, a tie goes to the first. */
#define RANK_CLASS(type) \
    { \
        const type *row = (const type *)scores + i * width, own = row[truth]; \
        int32_t ahead = 0; \
        for (size_t k = 0; k < truth; k++) ahead += row[k] >= own; \
        for (size_t k = truth; k < width; k++) ahead += row[k] > own; \
        ranks[i] = ahead; \
    }

VECTORISED bool rank_classes(const void *scores, bool narrow, size_t height, size_t width,
                             const int64_t *classes, int64_t *ranks) {
    for (size_t i = 0; i < height; i++) {
        size_t truth = (size_t)classes[i];
        if (truth >= width) return false;
        if (narrow) RANK_CLASS(float)
        else RANK_CLASS(double)
    }
    return true;
}

/* One multilabel row's pairs, and the terms of its average precision. Those lie where `_metrics`
 * puts them for the table of `problems.per_row`, so that their sum has the very same bits.
 * `sorted` has the scores in order, `room` holds 4 * (width + 1), and the results start as zeros.
 */
INLINE Pairs rank_labels(const void *scores, const void *sorted, bool narrow, const int8_t *truth,
                         size_t width, uint32_t *room, double *shares, double *terms) {
    uint32_t *positive = room, *ignored = room + width + 1;
    uint32_t *list = room + 2 * (width + 1), *ignored_below = room + 3 * (width + 1);
    memset(room, 0, 2 * (width + 1) * sizeof *room);

    /* Only the entries that are no negatives are looked up, each at the first of its ties. */
    size_t listed = 0, positives = 0;
    for (size_t k = 0; k < width; k++) list[listed] = (uint32_t)k, listed += truth[k] != 0;
    for (size_t k = 0; k < listed; k++) {
        size_t rank = rank_among(sorted, width, score_at(scores, list[k], narrow), false, narrow);
        (truth[list[k]] > 0 ? positive : ignored)[rank]++;
        positives += truth[list[k]] > 0;
    }
    size_t negatives = width - listed, held = 0;
    for (uint32_t rank = 0, passed = 0; rank < width; passed += ignored[rank++])
        list[held] = rank, ignored_below[held] = passed, held += positive[rank] != 0;

    Sums sums = {.neg = negatives};
    for (size_t k = 0, bucket = 0, stop = 0; k < held && bucket < width; k++, bucket++) {
        size_t rank = list[k];
        bucket += rank > stop && bucket + 1 < width;
        for (stop = rank + 1; stop < width; stop++)
            if (score_at(sorted, stop, narrow) != score_at(sorted, rank, narrow)) break;
        size_t pos = positive[rank], neg = stop - rank - pos - ignored[rank];
        size_t below = rank - sums.pos - ignored_below[k], tp = positives - sums.pos;
        double share = shares[width - 1 - bucket] = (double)(uint32_t)pos / (uint32_t)positives;
        terms[width - 1 - bucket] =
            share * ((double)(uint32_t)tp / (uint32_t)(tp + negatives - below));
        sums.won += pos * below, sums.shared += pos * neg, sums.pos += pos;
    }
    return pairs_in(sums);
}
