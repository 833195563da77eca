/* The two passes that merge adaptive tables. `reference.py` defines them. */

INLINE double mass_in(const Table *table, size_t i, const double *scales, bool weighted) {
    Amount neg = table->neg[i], pos = table->pos[i];
    return weighted ? float_of(neg) * scales[0] + float_of(pos) * scales[1]
                    : (double)(int64_t)neg * scales[0] + (double)(int64_t)pos * scales[1];
}

/* `below` has room for one more than the buckets. */
INLINE void sum_masses(const Table *table, const double *scales, bool weighted, double *below) {
    double sum = below[0] = 0;
    for (size_t i = 0; i < table->n; i++) below[i + 1] = sum += mass_in(table, i, scales, weighted);
}

/* As `rank_among`, where that is known to be `at` or more. Usually it is a few steps away. */
INLINE size_t rank_from(const Table *table, size_t at, double score, bool or_equal) {
    if (at + 2 * LEAP > table->n || table->lo[at + 2 * LEAP - 1] <= score)
        return at + rank_among(table->lo + at, table->n - at, score, or_equal, false);
    size_t steps = 0;
#pragma omp simd reduction(+ : steps)
    for (size_t k = at; k < at + 2 * LEAP; k++)
        steps += or_equal ? table->lo[k] <= score : table->lo[k] < score;
    return at + steps;
}

INLINE void mark_wide(const Table *own, const double *own_below, const Table *other,
                      const double *other_below, double heavy, uint8_t *restrict wide) {
    if (own->lo == own->hi) return;
    for (size_t i = 0, start = 0, other_start = 0; i < own->n; i++) {
        double lo = own->lo[i], hi = own->hi[i];
        start = lo == own->lo[start] ? start : i;
        other_start = rank_from(other, other_start, lo, false);
        size_t stop = i + 1 < own->n && own->lo[i + 1] <= hi ? rank_from(own, i, hi, true) : i + 1;
        double up_to = own_below[stop] + other_below[rank_from(other, other_start, hi, true)];
        wide[i] = (lo < hi) & (up_to - (own_below[start] + other_below[other_start]) > heavy);
    }
}

/* The last bucket of a table that is being written. */
typedef struct {
    size_t at;
    double lo, hi;
    Amount neg, pos;
} Open;

INLINE void join_on(Open *open, Table out, const Table *from, size_t i, bool fresh, bool weighted) {
    uint64_t kept = (uint64_t)fresh - 1;
    open->at += fresh;
    out.lo[open->at] = open->lo =
        float_of((bits_of(open->lo) & kept) | (bits_of(from->lo[i]) & ~kept));
    out.hi[open->at] = open->hi = GREATER(open->hi, from->hi[i]);
    out.neg[open->at] = open->neg = plus(open->neg & kept, from->neg[i], weighted);
    out.pos[open->at] = open->pos = plus(open->pos & kept, from->pos[i], weighted);
}

INLINE void overlay_as(const Table *given, const double *scales, double heavy, bool weighted,
                       double *scratch, Table *fine, size_t *wide) {
    const Table both[2] = {given[0], given[1]}, out = *fine;
    size_t n = both[0].n + both[1].n, next[2] = {0, 0}, aside = n;
    double *below[2] = {scratch, scratch + both[0].n + 1};
    uint8_t *marks[2] = {(uint8_t *)(scratch + n + 2), (uint8_t *)(scratch + n + 2) + both[0].n};
    memset(marks[0], 0, n);
    for (int side = 0; heavy < INFINITY && side < 2; side++)
        sum_masses(both + side, scales, weighted, below[side]);
    for (int side = 0; heavy < INFINITY && side < 2; side++)
        mark_wide(both + side, below[side], both + !side, below[!side], heavy, marks[side]);

    /* Which table each bucket comes from is worked out first, so neither loop waits for the other.
     */
    uint8_t *sides = marks[0] + n;
    size_t a = 0, b = 0;
    while (a < both[0].n && b < both[1].n) {
        bool second = both[1].lo[b] < both[0].lo[a];
        sides[a + b] = second;
        a += !second, b += second;
    }
    memset(sides + a + b, a == both[0].n, n - a - b);

    Open open = {SIZE_MAX, 0, -INFINITY, 0, 0};
    for (size_t k = 0; k < n; k++) {
        const Table *own = both + sides[k];
        size_t i = next[sides[k]]++;
        if (RARELY(marks[sides[k]][i])) {
            out.lo[--aside] = own->lo[i];
            out.hi[aside] = own->hi[i], out.neg[aside] = own->neg[i], out.pos[aside] = own->pos[i];
        } else
            join_on(&open, out, own, i, (own->lo[i] > open.hi) | (open.at == SIZE_MAX), weighted);
    }
    fine->n = open.at + 1, *wide = n - aside;
}

#define OVERLAY_SCRATCH(n) ((n) + 3 + (n) / 4)

/* `fine` has room for all the buckets. The wide ones go at its end,
 * backwards. */
VECTORISED void overlay(const Table *both, const double *scales, double heavy, bool weighted,
                        double *scratch, Table *fine, size_t *wide) {
    if (weighted) overlay_as(both, scales, heavy, true, scratch, fine, wide);
    else overlay_as(both, scales, heavy, false, scratch, fine, wide);
}

INLINE size_t thin_as(Table table, const double *scales, const double *aside, double room,
                      const double *pins, size_t n_pins, bool weighted, double *scratch) {
    /* Gap i lies just below bucket i. */
    size_t n = table.n;
    double *stretch = scratch;
    uint8_t *restrict kept = memset(scratch + n + 1, 0, n + 1);
    double total = stretch[0] = 0;
    for (size_t i = 0; i < n; i++) {
        total += mass_in(&table, i, scales, weighted) + aside[i];
        stretch[i + 1] = total;
    }
    for (size_t i = 0; i <= n; i++) {
        double share = stretch[i] / total, from_end = sqrt(LESSER(share, 1 - share) / 2);
        double along = floor((share + (share < 0.5 ? from_end : 1 - from_end)) * ((room - 1) / 2));
        stretch[i] = LESSER(along, room - 2);
    }
    uint64_t most = 0;
    for (size_t i = 1, roundest = 0; i < n; i++) {
        uint64_t roundness = wide_key(table.hi[i - 1]) ^ wide_key(table.lo[i]);
        bool goes_on = (i > 1) & (stretch[i] == stretch[i - 1]);
        most &= -(uint64_t)goes_on;
        bool wins = roundness > most;
        kept[roundest] = !(goes_on & wins), kept[i] = wins;
        roundest ^= (roundest ^ i) & -(size_t)wins, most = GREATER(most, roundness);
    }
    for (size_t i = 0; i < n; i++)
        if (RARELY(stretch[i + 1] - stretch[i] > 2) && table.lo[i] == table.hi[i])
            kept[i] = kept[i + 1] = 1;
    for (size_t pin = 0; pin < n_pins; pin++)
        for (int side = 0; side < 2; side++)
            kept[rank_among(table.lo, n, pins[pin], side, false)] = 1;

    Open open = {SIZE_MAX, 0, -INFINITY, 0, 0};
    kept[0] = 1;
    for (size_t i = 0; i < n; i++) join_on(&open, table, &table, i, kept[i], weighted);
    return open.at + 1;
}

#define THIN_SCRATCH(n) ((n) + 2 + (n) / 8)

/* In place. Return how many buckets are left. */
VECTORISED size_t thin(Table table, const double *scales, const double *aside, double room,
                       const double *pins, size_t n_pins, bool weighted, double *scratch) {
    return weighted ? thin_as(table, scales, aside, room, pins, n_pins, true, scratch)
                    : thin_as(table, scales, aside, room, pins, n_pins, false, scratch);
}
