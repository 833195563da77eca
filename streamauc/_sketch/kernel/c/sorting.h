/* Making an exact table of rows, by a radix sort. NumPy's own sort cannot carry a label along,
 * takes as long on sorted scores, and is ten times slower on some processors than on others. */

/* An item is some bits of a score's key, then its row's number, then whether that is positive. */
enum { ROW_BITS = 31, DIGIT_BITS = 11, SORT_BY_HAND = 24, MOST_SORTED = 1 << 30 };

INLINE size_t row_of(uint64_t item) { return (item & (((uint64_t)1 << ROW_BITS) - 1)) >> 1; }

/* Sort by the three digits of the keys. The result is in `spare`. */
static void sort_digits(uint64_t *items, uint64_t *spare, size_t n, unsigned digit_bits) {
    uint32_t places[3][1 << DIGIT_BITS], mask = (1u << digit_bits) - 1;
    for (unsigned k = 0; k < 3; k++) memset(places[k], 0, (mask + 1) * sizeof(uint32_t));
    for (size_t i = 0; i < n; i++)
        for (unsigned k = 0; k < 3; k++)
            places[k][items[i] >> (ROW_BITS + k * digit_bits) & mask]++;
    for (unsigned k = 0; k < 3; k++) {
        uint32_t *place = places[k], shift = ROW_BITS + k * digit_bits, below = 0;
        for (uint32_t digit = 0; digit <= mask; digit++) {
            uint32_t count = place[digit];
            place[digit] = below, below += count;
        }
        for (size_t i = 0; i < n; i++) spare[place[items[i] >> shift & mask]++] = items[i];
        uint64_t *sorted = spare;
        spare = items, items = sorted;
    }
}

/* The leading bits in which keys differ are sorted first, and then each run that they leave tied.
 * Each depth takes 15 bits or more. Its limit holds even if another thread changes the scores. */
VECTORISED void sort_items(const void *scores, bool narrow, uint64_t *items, uint64_t *spare,
                           size_t n, unsigned depth) {
    uint64_t least = UINT64_MAX, most = 0, *keys = spare, rises = 0, falls = 0;
    if (depth)
        for (size_t i = 0; i < n; i++) keys[i] = key_at(scores, row_of(items[i]), narrow);
    else if (narrow)
        for (size_t i = 0; i < n; i++) keys[i] = key_at(scores, i, true);
    else
        for (size_t i = 0; i < n; i++) keys[i] = key_at(scores, i, false);
    for (size_t i = 1; i < n; i++) rises |= keys[i - 1] < keys[i], falls |= keys[i] < keys[i - 1];
    if (!falls || depth > 5) return;
    if (!rises) {
        for (size_t i = 0; i < n / 2; i++) {
            uint64_t item = items[i];
            items[i] = items[n - 1 - i], items[n - 1 - i] = item;
        }
        return;
    }
    if (n <= SORT_BY_HAND) {
        for (size_t i = 1, at; i < n; i++) {
            uint64_t key = keys[i], item = items[i];
            for (at = i; at && keys[at - 1] > key; at--)
                keys[at] = keys[at - 1], items[at] = items[at - 1];
            keys[at] = key, items[at] = item;
        }
        return;
    }
    for (size_t i = 0; i < n; i++) least = LESSER(least, keys[i]), most = GREATER(most, keys[i]);
    unsigned range = bit_length(most - least), digit_bits = LESSER(bit_length(n), DIGIT_BITS);
    digit_bits = LESSER(digit_bits, (range + 2) / 3);
    unsigned dropped = range - LESSER(range, 3 * digit_bits);
    for (size_t i = 0; i < n; i++)
        keys[i] =
            (keys[i] - least) >> dropped << ROW_BITS | (items[i] & (((uint64_t)1 << ROW_BITS) - 1));
    sort_digits(keys, items, n, digit_bits);
    for (size_t first = 0, stop = 1; dropped && stop <= n; stop++) {
        if (stop < n && items[stop] >> ROW_BITS == items[stop - 1] >> ROW_BITS) continue;
        if (stop - first > 1)
            sort_items(scores, narrow, items + first, spare, stop - first, depth + 1);
        first = stop;
    }
}

/* `items` may be `out.neg`, as each is read before its place is written. */
INLINE size_t buckets_of(const void *scores, bool narrow, const double *weights,
                         const uint64_t *items, Table out) {
    size_t bucket = SIZE_MAX;
    uint64_t last = 0;
    Amount neg = 0, pos = 0;
    for (size_t i = 0; i < out.n; i++) {
        size_t row = row_of(items[i]), ahead = row_of(items[LESSER(i + 24, out.n - 1)]);
        PREFETCH((const char *)scores + ahead * (narrow ? 4 : 8));
        double score = score_at(scores, row, narrow) + 0.0; /* -0.0 becomes 0.0 */
        Amount amount = weights ? bits_of(weights[row]) : 1, positive = -(items[i] & 1);
        uint64_t fresh = (bits_of(score) != last) | (i == 0);
        bucket += fresh, last = bits_of(score);
        out.lo[bucket] = score;
        out.neg[bucket] = neg = plus(neg & (fresh - 1), amount & ~positive, weights);
        out.pos[bucket] = pos = plus(pos & (fresh - 1), amount & positive, weights);
    }
    return bucket + 1;
}

/* For at most MOST_SORTED rows. `counts` has room for twice as many, and gets the negatives and
 * right after them the positives. Return how many buckets there are. */
VECTORISED size_t tabulate(const void *scores, bool narrow, const uint8_t *truth,
                           const double *weights, size_t n, double *lo, Amount *counts) {
    Table out = {lo, lo, counts, counts + n, n};
    for (size_t i = 0; i < n; i++) counts[i] = 2 * (uint64_t)i + (truth[i] & 1);
    sort_items(scores, narrow, counts, counts + n, n, 0);
    size_t buckets = weights  ? buckets_of(scores, narrow, weights, counts, out)
                     : narrow ? buckets_of(scores, true, NULL, counts, out)
                              : buckets_of(scores, false, NULL, counts, out);
    if (buckets < n) memmove(counts + buckets, out.pos, buckets * sizeof(Amount));
    return buckets;
}
