/* Cuts sorted scores into cells and buckets. cells.py defines zones, positions, levels and the
 * cut. The mapping is part of the saved format, so the two must agree bit for bit.
 *
 * Here `gaps[i]` describes the gap just below `scores[i]`. It is the number of levels at which that
 * gap parts two cells, so it does so at each level below its value. */
#pragma once

#include "common.h"

enum {
    TOP_LEVEL = 63,
    ZONE_BITS = 57,
    MAX_ZONES = 64,
    /* A gap of this value parts two cells at every level. */
    ALWAYS_CUT = TOP_LEVEL + 1,
    /* Positions are worked out for this many scores at a time. */
    POSITIONS_CHUNK = 256,
    /* Flags are added up this many at a time: the greatest multiple of 32 that fits a byte. */
    FLAGS_CHUNK = 224,
};

/* One row of `cells.ZONES`. */
typedef struct {
    double start;
    double anchor;
    uint64_t origin;
    uint64_t dropped_bits;
} Zone;

/* What decides a table's cells, besides its rows. */
typedef struct {
    const Zone *zones;
    size_t n_zones;
    const double *pins;
    size_t n_pins;
    size_t max_buckets;
    /* Before a cut, this is the lowest level to consider. Afterwards it is the level chosen. */
    unsigned level;
} Grid;

/* Return the number of the zone in which a score lies. */
INLINE size_t zone_of(const Grid *grid, double score) {
    size_t number = 0;
    for (size_t next = 1; next < grid->n_zones; next++) {
        number += grid->zones[next].start <= score;
    }
    return number;
}

/* Return the position of a score that lies in this zone, as `cells.positions` does. */
INLINE uint64_t position_in(const Zone *zone, size_t zone_number, double score) {
    uint64_t distance = bits_of(fabs(score - zone->anchor));
    uint64_t offset = GREATER(distance, zone->origin) - LESSER(distance, zone->origin);
    return (offset >> (zone->dropped_bits & 63)) + ((uint64_t)zone_number << ZONE_BITS);
}

/* Return the position of any score. */
INLINE uint64_t position_of(const Grid *grid, double score) {
    size_t number = zone_of(grid, score);
    return position_in(grid->zones + number, number, score);
}

/* Say whether two scores lie in one cell at the grid's level, if the pins are left aside. */
static bool share_a_cell(const Grid *grid, double a, double b) {
    if (grid->level == 0) {
        return a == b;
    }
    return (position_of(grid, a) ^ position_of(grid, b)) >> grid->level == 0;
}

/* Write the gaps between one or more rising scores. `gaps` has room from -1 to n. */
INLINE void measure_gaps(const double *scores, size_t n, const Grid *grid, uint8_t *restrict gaps) {
    /* The first of these is the position of the score before the chunk. */
    uint64_t positions[POSITIONS_CHUNK + 1];
    positions[0] = 0;
    size_t first = 0;
    for (size_t number = zone_of(grid, scores[0]); first < n; number++) {
        const Zone zone = grid->zones[number];
        size_t stop = n;
        if (number + 1 < grid->n_zones) {
            double zone_end = grid->zones[number + 1].start;
            stop = first + search_sorted(scores + first, n - first, zone_end, LEFT);
        }
        while (first < stop) {
            size_t size = LESSER(stop - first, POSITIONS_CHUNK);
            for (size_t k = 0; k < size; k++) {
                positions[k + 1] = position_in(&zone, number, scores[first + k]);
            }
            for (size_t k = 0; k < size; k++) {
                gaps[first + k] = (uint8_t)bit_length(positions[k] ^ positions[k + 1]);
            }
            positions[0] = positions[size];
            first += size;
        }
    }
    gaps[-1] = ALWAYS_CUT;
    gaps[0] = ALWAYS_CUT;
    gaps[n] = ALWAYS_CUT;
}

/* Say whether score i starts a bucket. The first, the second and the last of each cell do. */
INLINE bool starts_bucket(const uint8_t *gaps, size_t i, uint8_t level) {
    bool is_second = (gaps - 1)[i] > level;
    bool is_first = gaps[i] > level;
    bool is_last = gaps[i + 1] > level;
    return is_second | is_first | is_last;
}

/* Return how many buckets there would be at this level. */
INLINE size_t buckets_at(const uint8_t *gaps, size_t n, unsigned level) {
    size_t buckets = 0;
    for (size_t first = 0; first < n; first += FLAGS_CHUNK) {
        uint8_t in_chunk = 0;
        for (size_t i = first; i < LESSER(first + FLAGS_CHUNK, n); i++) {
            in_chunk = (uint8_t)(in_chunk + starts_bucket(gaps, i, (uint8_t)level));
        }
        buckets += in_chunk;
    }
    return buckets;
}

/* Return the first level with at most `max_buckets` buckets, given that `too_fine` has more. */
INLINE unsigned first_fitting_level(const uint8_t *gaps, size_t n, unsigned too_fine,
                                    size_t max_buckets) {
    unsigned fitting = TOP_LEVEL;
    while (too_fine + 1 < fitting) {
        unsigned middle = (too_fine + fitting) / 2;
        if (buckets_at(gaps, n, middle) <= max_buckets) {
            fitting = middle;
        } else {
            too_fine = middle;
        }
    }
    return fitting;
}

/* Make the gaps on both sides of each pin part two cells. */
INLINE void cut_at_pins(const double *scores, size_t n, const Grid *grid, uint8_t *restrict gaps) {
    size_t first = search_sorted(grid->pins, grid->n_pins, scores[0], LEFT);
    for (size_t i = first; i < grid->n_pins && grid->pins[i] <= scores[n - 1]; i++) {
        double pin = grid->pins[i];
        size_t place = search_sorted(scores, n, pin, LEFT);
        gaps[place] = ALWAYS_CUT;
        if (place < n && scores[place] == pin) {
            gaps[place + 1] = ALWAYS_CUT;
        }
    }
}

/* Flag in `starts` which of the rising, distinct scores start a bucket, at the first level that
 * fits. Return how many would without the pins. `gaps` is scratch, with room from -1 to n. */
VECTORISED size_t cut(const double *scores, size_t n, Grid *grid, uint8_t *restrict gaps,
                      uint8_t *restrict starts) {
    if (n == 0 || (grid->level == 0 && n <= grid->max_buckets)) {
        memset(starts, 1, n);
        return n;
    }
    measure_gaps(scores, n, grid, gaps);

    /* Pins come on top of `max_buckets`, so they have no say in the level. */
    unsigned level = GREATER(grid->level, 1);
    size_t unpinned = buckets_at(gaps, n, level);
    if (unpinned > grid->max_buckets) {
        level = first_fitting_level(gaps, n, level, grid->max_buckets);
        unpinned = buckets_at(gaps, n, level);
    }
    grid->level = level;

    cut_at_pins(scores, n, grid, gaps);
    for (size_t i = 0; i < n; i++) {
        starts[i] = starts_bucket(gaps, i, (uint8_t)level);
    }
    return unpinned;
}
