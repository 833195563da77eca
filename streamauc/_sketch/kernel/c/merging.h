/* Merging two tables, and cutting the result into cells. `_buckets/cells.py` defines the cut. */

enum { TOP_LEVEL = 63, ZONE_BITS = 57, MOST_ZONES = 64 };

typedef struct {
    double start, anchor;
    uint64_t origin, dropped;
} Zone;

typedef struct {
    const Zone *zones;
    const double *pins;
    size_t n_zones, n_pins, budget;
    /* The least to consider, and afterwards the one that was taken. */
    unsigned level;
} Grid;

INLINE uint64_t position_in(const Zone *zone, size_t number, double score) {
    uint64_t distance = bits_of(fabs(score - zone->anchor));
    uint64_t offset = GREATER(distance, zone->origin) - LESSER(distance, zone->origin);
    return (offset >> (zone->dropped & 63)) + ((uint64_t)number << ZONE_BITS);
}

INLINE size_t zone_of(const Grid *grid, double score) {
    size_t number = 0;
    for (size_t next = 1; next < grid->n_zones; next++) number += grid->zones[next].start <= score;
    return number;
}

static bool share_a_cell(const Grid *grid, double a, double b) {
    size_t zone_a = zone_of(grid, a), zone_b = zone_of(grid, b);
    uint64_t apart =
        position_in(grid->zones + zone_a, zone_a, a) ^ position_in(grid->zones + zone_b, zone_b, b);
    return grid->level ? apart >> grid->level == 0 : a == b;
}

/* gaps[i] lies just below scores[i], and parts two cells at each level below its value. A bucket
 * starts at the first, the second and the last score of a cell. */
INLINE bool starts_bucket(const uint8_t *gaps, size_t i, uint8_t level) {
    return ((gaps - 1)[i] > level) | (gaps[i] > level) | (gaps[i + 1] > level);
}

INLINE size_t buckets_at(const uint8_t *gaps, size_t n, unsigned level) {
    size_t buckets = 0;
    for (size_t first = 0; first < n; first += 224) {
        uint8_t some = 0;
        for (size_t i = first; i < LESSER(first + 224, n); i++)
            some = (uint8_t)(some + starts_bucket(gaps, i, (uint8_t)level));
        buckets += some;
    }
    return buckets;
}

/* Mark the rising, distinct scores that start a bucket, at the first level that fits. Return how
 * many would without the pins. `gaps` has room from -1 to n. */
VECTORISED size_t cut(const double *scores, size_t n, Grid *grid, uint8_t *restrict gaps,
                      uint8_t *restrict starts) {
    if (n == 0 || (grid->level == 0 && n <= grid->budget)) {
        memset(starts, 1, n);
        return n;
    }
    uint64_t positions[256 + 1];
    positions[0] = 0;
    for (size_t i = 0, number = zone_of(grid, scores[0]); i < n; number++) {
        const Zone zone = grid->zones[number];
        size_t stop = n;
        if (number + 1 < grid->n_zones)
            stop = i + rank_among(scores + i, n - i, grid->zones[number + 1].start, false, false);
        for (size_t size; i < stop; i += size, positions[0] = positions[size]) {
            size = LESSER(stop - i, 256);
            for (size_t k = 0; k < size; k++)
                positions[k + 1] = position_in(&zone, number, scores[i + k]);
            for (size_t k = 0; k < size; k++)
                gaps[i + k] = (uint8_t)bit_length(positions[k] ^ positions[k + 1]);
        }
    }
    gaps[-1] = gaps[0] = gaps[n] = TOP_LEVEL + 1;

    unsigned level = GREATER(grid->level, 1);
    size_t unpinned = buckets_at(gaps, n, level);
    if (unpinned > grid->budget) {
        unsigned fits = TOP_LEVEL;
        while (level + 1 < fits) {
            unsigned middle = (level + fits) / 2;
            *(buckets_at(gaps, n, middle) <= grid->budget ? &fits : &level) = middle;
        }
        unpinned = buckets_at(gaps, n, level = fits);
    }
    grid->level = level;

    size_t pin = rank_among(grid->pins, grid->n_pins, scores[0], false, false);
    for (; pin < grid->n_pins && grid->pins[pin] <= scores[n - 1]; pin++) {
        size_t at = rank_among(scores, n, grid->pins[pin], false, false);
        gaps[at] = gaps[at + (at < n && scores[at] == grid->pins[pin])] = TOP_LEVEL + 1;
    }
    for (size_t i = 0; i < n; i++) starts[i] = starts_bucket(gaps, i, (uint8_t)level);
    return unpinned;
}

/* Tags and starts are bytes. Where a LEAP of them are alike, one step does for all. */
enum { FROM_SECOND = 1, DISTINCT = 2 };

INLINE bool all_are(const uint8_t *bytes, uint64_t value) {
    uint64_t some;
    memcpy(&some, bytes, LEAP);
    return some == value * (UINT64_MAX / 255);
}

INLINE bool all_rise(const double *scores, double last) {
    uint64_t repeats = *scores <= last;
#pragma omp simd reduction(| : repeats)
    for (int k = 0; k < LEAP; k++) repeats |= -(uint64_t)(scores[k + 1] <= scores[k]);
    return !repeats;
}

/* Give the distinct `lo`s of both tables in order, and a tag for each bucket. Return how many. */
INLINE size_t interleave(const Table *both, double *restrict scores, uint8_t *restrict tags) {
    const double *a = both[0].lo, *b = both[1].lo;
    const double *a_end = a + both[0].n, *b_end = b + both[1].n;
    size_t distinct = 0;
    double last = NAN; /* so the first is distinct, whatever it is */
#define TAKE(value, second) \
    { \
        double score = scores[distinct] = (value); \
        bool fresh = !(score <= last); \
        *tags++ = (uint8_t)((second) + DISTINCT * fresh); \
        distinct += fresh; \
        last = score; \
    }
#define TAKE_LEAP(from, second) \
    if (all_rise(from, last)) { \
        memcpy(scores + distinct, from, LEAP * sizeof(double)); \
        memset(tags, (second) + DISTINCT, LEAP); \
        from += LEAP, distinct += LEAP, tags += LEAP, last = from[-1]; \
    } else \
        for (int k = 0; k < LEAP; k++) TAKE(*from++, second)
    while (a < a_end || b < b_end) {
        if (a_end - a > LEAP && (b == b_end || a[LEAP - 1] <= *b)) {
            TAKE_LEAP(a, 0)
        } else if (b_end - b > LEAP && (a == a_end || b[LEAP - 1] < *a)) {
            TAKE_LEAP(b, FROM_SECOND)
        } else if (a_end - a >= LEAP && b_end - b >= LEAP) {
            UNROLLED for (int k = 0; k < LEAP; k++) {
                bool second = *b < *a;
                TAKE(LESSER(*b, *a), second)
                a += !second, b += second;
            }
        } else if (b == b_end || (a < a_end && !(*b < *a))) TAKE(*a++, 0)
        else TAKE(*b++, FROM_SECOND)
    }
    return distinct;
}

/* Sum the tables' buckets into those that `starts` marks. */
INLINE void gather(const Table *both, const uint8_t *tags, const uint8_t *starts, Table out,
                   bool weighted) {
    const Table tables[2] = {both[0], both[1]};
    size_t next[2] = {0, 0}, bucket = SIZE_MAX, n = both[0].n + both[1].n;
    Amount neg = 0, pos = 0;
    double hi = -INFINITY;
#define ADD(from, at, fresh) \
    { \
        bucket += (fresh); \
        out.hi[bucket] = hi = GREATER(hi, (from).hi[at]); \
        out.neg[bucket] = neg = plus(neg & ((Amount)(fresh) - 1), (from).neg[at], weighted); \
        out.pos[bucket] = pos = plus(pos & ((Amount)(fresh) - 1), (from).pos[at], weighted); \
    }
    for (size_t first = 0; first < n; first += LEAP) {
        size_t side = tags[first] & FROM_SECOND;
        if (first + LEAP > n || !all_are(tags + first, DISTINCT + side)) {
            for (size_t k = first; k < LESSER(first + LEAP, n); k++) {
                size_t own = tags[k] & FROM_SECOND, at = next[own]++;
                size_t fresh = tags[k] / DISTINCT & *starts;
                starts += tags[k] / DISTINCT;
                ADD(tables[own], at, fresh)
            }
            continue;
        }
        const Table from = part_of(tables[side], next[side], next[side] + LEAP);
        if (all_are(starts, 1)) {
            memcpy(out.hi + (bucket + 1), from.hi, LEAP * sizeof(double));
            memcpy(out.neg + (bucket + 1), from.neg, LEAP * sizeof(Amount));
            memcpy(out.pos + (bucket + 1), from.pos, LEAP * sizeof(Amount));
            bucket += LEAP;
            hi = from.hi[LEAP - 1], neg = from.neg[LEAP - 1], pos = from.pos[LEAP - 1];
        } else if (all_are(starts, 0)) {
            for (int k = 0; k < LEAP - 1; k++)
                neg = plus(neg, from.neg[k], weighted), pos = plus(pos, from.pos[k], weighted);
            ADD(from, LEAP - 1, 0)
        } else {
            UNROLLED for (int k = 0; k < LEAP; k++) {
                size_t fresh = starts[k];
                ADD(from, k, fresh)
            }
        }
        next[side] += LEAP, starts += LEAP;
    }
}

/* The doubles of scratch that `merge` needs for so many buckets in all. */
#define MERGE_SCRATCH(n) ((n) + 1 + (3 * (n) + 3 + 7) / 8)

/* `out->n` says how many buckets there is room for, and then how many there are. `out->pos` comes
 * right after `out->neg` unless it is given. Return the buckets that there would be without pins,
 * or SIZE_MAX if there is no room. */
VECTORISED size_t merge(const Table *both, Grid *grid, bool weighted, double *scratch, Table *out) {
    size_t n = both[0].n + both[1].n, buckets = 0;
    uint8_t *tags = (uint8_t *)(scratch + n + 1), *starts = tags + n, *gaps = starts + n + 2;
    size_t distinct = interleave(both, scratch, tags);
    size_t unpinned = cut(scratch, distinct, grid, gaps, starts);
    starts[distinct] = 0;
    /* A cell's lowest and highest scores are buckets of their own in the table they came from, so
     * the buckets' lowest scores alone tell how the rows themselves would be cut. */
    for (size_t i = 0; i < distinct; i += LEAP) {
        bool whole = i + LEAP <= distinct;
        if (whole && all_are(starts + i, 1)) {
            double some[LEAP];
            memcpy(scratch + buckets, memcpy(some, scratch + i, sizeof some), sizeof some);
            buckets += LEAP;
        } else if (!whole || !all_are(starts + i, 0))
            for (size_t k = i; k < LESSER(i + LEAP, distinct); k++)
                scratch[buckets] = scratch[k], buckets += starts[k];
    }
    if (buckets > out->n) return SIZE_MAX;
    out->n = buckets;
    if (!out->pos) out->pos = out->neg + buckets;
    memcpy(out->lo, scratch, buckets * sizeof(double));
    if (weighted) gather(both, tags, starts, *out, true);
    else gather(both, tags, starts, *out, false);
    return unpinned;
}
