/* The exact tables of many groups. */

/* Number the keys as they first come and count their rows, by a hash table of 2^bits entries that
 * starts as zeros. Return how many are distinct, or SIZE_MAX once they would fill half of it. */
static size_t number_keys(const uint64_t *keys, size_t n, uint64_t salt, unsigned bits,
                          uint32_t *entries, uint64_t *distinct, int32_t *numbers,
                          uint64_t *sizes) {
    size_t met = 0, last = ((size_t)1 << bits) - 1;
    for (size_t i = 0; i < n; i++) {
        uint64_t mixed = (keys[i] ^ salt) * 0x9E3779B97F4A7C15u;
        size_t at = (size_t)((mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15u >> (64 - bits));
        while (entries[at] && distinct[entries[at] - 1] != keys[i]) at = (at + 1) & last;
        if (!entries[at]) {
            if (met > last / 2) return SIZE_MAX;
            distinct[met] = keys[i], sizes[met] = 0;
            entries[at] = (uint32_t)++met;
        }
        sizes[numbers[i] = (int32_t)entries[at] - 1]++;
    }
    return met;
}

INLINE void move_buckets(Table table, Table out) {
    memmove(out.lo, table.lo, table.n * sizeof(double));
    memmove(out.neg, table.neg, table.n * sizeof(Amount));
    memmove(out.pos, table.pos, table.n * sizeof(Amount));
}

/* Copy each table to its owner's cursor, and move that on. */
static bool deal_tables(Table all, const uint64_t *starts, const int32_t *owners, size_t n,
                        uint64_t *cursors, size_t n_owners, Table out) {
    for (size_t i = 0; i < n; i++) {
        size_t owner = (uint32_t)owners[i];
        Table part = part_of(all, (size_t)starts[i], (size_t)starts[i + 1]);
        if (owner >= n_owners || part.n > out.n || cursors[owner] > out.n - part.n) return false;
        move_buckets(part, part_of(out, (size_t)cursors[owner], out.n));
        cursors[owner] += part.n;
    }
    return true;
}

/* Give each row a bucket at its owner's cursor, and move that on. */
static bool deal_rows(const int32_t *owners, const void *scores, bool narrow, const uint8_t *truth,
                      const double *weights, Amount one, size_t n, uint64_t *cursors,
                      size_t n_owners, Table out) {
    for (size_t i = 0; i < n; i++) {
        size_t owner = (uint32_t)owners[i], at;
        if (owner >= n_owners || cursors[owner] >= out.n) return false;
        at = (size_t)cursors[owner]++;
        out.lo[at] = score_at(scores, i, narrow) + 0.0;
        Amount amount = weights ? bits_of(weights[i]) : one, positive = -(Amount)(truth[i] & 1);
        out.neg[at] = amount & ~positive, out.pos[at] = amount & positive;
    }
    return true;
}

enum { FEW = 96 };

/* Put a few buckets of one score each in order, by counting the scores below each. Equal ones
 * come to the same place, and add up. `out` may start at or before `table`. */
VECTORISED size_t sort_few(Table table, bool weighted, Table out) {
    double scores[FEW + 8], sorted[FEW];
    Amount neg[FEW], pos[FEW];
    size_t n = table.n, buckets = 0;
    for (size_t i = 0; i < n; i++) scores[i] = table.lo[i], neg[i] = pos[i] = 0, sorted[i] = NAN;
    for (size_t i = n; i < n + 8; i++) scores[i] = NAN;
    for (size_t first = 0; first < n; first += 8) {
        int64_t below[8] = {0};
        for (size_t j = 0; j < n; j++)
#pragma omp simd
            for (size_t k = 0; k < 8; k++) below[k] += scores[j] < scores[first + k];
        for (size_t i = first; i < LESSER(first + 8, n); i++) {
            size_t at = (size_t)below[i - first];
            sorted[at] = scores[i];
            neg[at] = plus(neg[at], table.neg[i], weighted),
            pos[at] = plus(pos[at], table.pos[i], weighted);
        }
    }
    for (size_t i = 0; i < n; i++) {
        out.lo[buckets] = sorted[i], out.neg[buckets] = neg[i], out.pos[buckets] = pos[i];
        buckets += sorted[i] == sorted[i];
    }
    return buckets;
}

/* The doubles of scratch that `sort_small` needs. */
#define SORT_SCRATCH(n) (4 * (n) + MERGE_SCRATCH(n))

/* The same for any number. `out.hi` is not used. Return how many buckets there are. */
static size_t sort_small(Table table, bool weighted, double *scratch, Table out) {
    size_t n = table.n, rising = 1;
    if (n <= FEW) return sort_few(table, weighted, out);
    while (rising < n && table.lo[rising - 1] < table.lo[rising]) rising++;
    Table sorted = table;
    if (rising < n) {
        size_t middle = GREATER(rising, n / 2);
        Table halves[] = {part_of(table, 0, middle), part_of(table, middle, n)};
        for (int k = 0; k < 2; k++)
            halves[k].n = sort_small(halves[k], weighted, scratch, halves[k]);
        sorted =
            (Table){scratch, scratch + n, (Amount *)scratch + 2 * n, (Amount *)scratch + 3 * n, n};
        Grid exact = {.budget = SIZE_MAX};
        if (merge(halves, &exact, weighted, scratch + 4 * n, &sorted) == SIZE_MAX) return 0;
    }
    move_buckets(sorted, out);
    return sorted.n;
}
