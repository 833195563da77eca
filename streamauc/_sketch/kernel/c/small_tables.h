/* Builds the small exact tables of many groups, which lie one after another in one set of arrays.
 *
 * `number_keys` gives each group a number. The two `scatter` functions copy old buckets and new
 * rows to their groups' parts of the arrays, and `sort_tables` then puts each part in order. Every
 * bucket has one score, so `hi` is not written. */
#pragma once

#include "common.h"
#include "merging.h"

/* Keys that each take `width` bytes. Two are equal if their bytes are. */
typedef struct {
    const char *bytes;
    size_t width;
    size_t length;
} Keys;

/* A hash table that numbers the groups' keys in the order in which they first come. */
typedef struct {
    /* This is random, so that nobody can choose keys that collide. */
    uint64_t salt;
    /* There are 2^bits entries. Each is 0 while it is free, and then a key's number plus 1. */
    unsigned bits;
    uint32_t *entries;
    /* For each number, these have its key's hash, its first row, and how often it has come. */
    uint64_t *hashes;
    uint64_t *first_rows;
    uint64_t *sizes;
} KeyNumbers;

/* Scramble 64 bits. No two numbers give the same result. */
INLINE uint64_t scrambled(uint64_t bits) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15u;
    uint64_t mixed = bits * golden_ratio;
    return (mixed ^ mixed >> 32) * golden_ratio;
}

/* Return the hash of a key whose width is a multiple of 4. Keys of 8 bytes never share one. */
INLINE uint64_t hash_of(const char *key, size_t width, uint64_t salt) {
    uint64_t hash = salt;
    size_t done = 0;
    for (; done + 8 <= width; done += 8) {
        uint64_t word;
        memcpy(&word, key + done, sizeof word);
        hash = scrambled(hash ^ word);
    }
    if (done + 4 <= width) {
        uint32_t word;
        memcpy(&word, key + done, sizeof word);
        hash = scrambled(hash ^ word);
    }
    return hash;
}

/* Say whether a key, which has this hash, is the one that has been given this number. */
INLINE bool has_number(Keys keys, size_t row, uint64_t hash, KeyNumbers table, size_t number) {
    if (table.hashes[number] != hash) {
        return false;
    }
    const char *first = keys.bytes + table.first_rows[number] * keys.width;
    return keys.width == 8 || memcmp(first, keys.bytes + row * keys.width, keys.width) == 0;
}

/* This is the loop of `number_keys`. */
INLINE size_t number_each_key(Keys keys, KeyNumbers table, int32_t *numbers) {
    size_t last_entry = ((size_t)1 << table.bits) - 1;
    size_t n_distinct = 0;
    for (size_t i = 0; i < keys.length; i++) {
        uint64_t hash = hash_of(keys.bytes + i * keys.width, keys.width, table.salt);
        size_t entry = (size_t)(hash >> (64 - table.bits));
        while (table.entries[entry] &&
               !has_number(keys, i, hash, table, table.entries[entry] - 1)) {
            entry = (entry + 1) & last_entry;
        }
        if (!table.entries[entry]) {
            if (n_distinct > last_entry / 2) {
                return NO_ROOM;
            }
            table.hashes[n_distinct] = hash;
            table.first_rows[n_distinct] = i;
            table.sizes[n_distinct] = 0;
            n_distinct++;
            table.entries[entry] = (uint32_t)n_distinct;
        }
        int32_t number = (int32_t)table.entries[entry] - 1;
        numbers[i] = number;
        table.sizes[number]++;
    }
    return n_distinct;
}

/* Write each key's number. Return how many keys are distinct, or NO_ROOM once they would fill more
 * than half of the hash table. Integers get a loop of their own. */
static size_t number_keys(Keys keys, KeyNumbers table, int32_t *numbers) {
    if (keys.width == 8) {
        return number_each_key((Keys){keys.bytes, 8, keys.length}, table, numbers);
    }
    return number_each_key(keys, table, numbers);
}

/* Copy an exact table to the start of `out`, which may overlap it. */
INLINE void move_buckets(Table table, Table out) {
    memmove(out.lo, table.lo, table.length * sizeof(double));
    memmove(out.neg, table.neg, table.length * sizeof(Count));
    memmove(out.pos, table.pos, table.length * sizeof(Count));
}

/* Where the `scatter` functions write. Each group has a cursor, at its next free bucket. */
typedef struct {
    uint64_t *cursors;
    size_t n_groups;
    Table table;
} Destination;

/* Copy each table to its group's cursor, and move that on. Return false if one does not fit. */
static bool scatter_tables(Table all, const uint64_t *starts, const int32_t *groups,
                           size_t n_tables, Destination out) {
    size_t capacity = out.table.length;
    for (size_t i = 0; i < n_tables; i++) {
        size_t group = (uint32_t)groups[i];
        Table table = slice_table(all, (size_t)starts[i], (size_t)starts[i + 1]);
        if (group >= out.n_groups || table.length > capacity ||
            out.cursors[group] > capacity - table.length) {
            return false;
        }
        move_buckets(table, slice_table(out.table, (size_t)out.cursors[group], capacity));
        out.cursors[group] += table.length;
    }
    return true;
}

/* Give each row a bucket at its group's cursor, and move that on. Return false if one does not fit.
 * `weighted` is the type of the destination's counts, even if these rows have no weights. */
static bool scatter_rows(Rows rows, const int32_t *groups, bool weighted, Destination out) {
    Count one = weighted ? bits_of(1.0) : 1;
    for (size_t i = 0; i < rows.length; i++) {
        size_t group = (uint32_t)groups[i];
        if (group >= out.n_groups || out.cursors[group] >= out.table.length) {
            return false;
        }
        size_t place = (size_t)out.cursors[group]++;
        out.table.lo[place] = without_negative_zero(score_at(rows.scores, i, rows.is_float32));
        Count count = rows.weights ? bits_of(rows.weights[i]) : one;
        uint64_t if_positive = mask_if(rows.truth[i] & 1);
        out.table.neg[place] = count & ~if_positive;
        out.table.pos[place] = count & if_positive;
    }
    return true;
}

/* The arrays into which `sort_by_group` writes rows. */
typedef struct {
    void *scores;
    uint8_t *truth;
    double *weights;
} RowArrays;

/* Copy each row to its group's cursor, and move that on. Return false if one does not fit. */
static bool sort_by_group(Rows rows, const int32_t *groups, uint64_t *cursors, size_t n_groups,
                          RowArrays out) {
    for (size_t i = 0; i < rows.length; i++) {
        size_t group = (uint32_t)groups[i];
        if (group >= n_groups || cursors[group] >= rows.length) {
            return false;
        }
        size_t place = (size_t)cursors[group]++;
        if (rows.is_float32) {
            ((float *)out.scores)[place] = ((const float *)rows.scores)[i];
        } else {
            ((double *)out.scores)[place] = ((const double *)rows.scores)[i];
        }
        out.truth[place] = rows.truth[i];
        if (rows.weights) {
            out.weights[place] = rows.weights[i];
        }
    }
    return true;
}

enum {
    MAX_RANK_SORT = 96,
};

/* Sort up to MAX_RANK_SORT buckets into `out`, and return how many are left.
 *
 * A bucket's place is the number of scores below it. So equal scores come to the same place, where
 * they add up, and the places after theirs stay NaN. `out` may start at or before `table`. */
VECTORISED size_t rank_sort(Table table, bool weighted, Table out) {
    size_t n = table.length;
    double scores[MAX_RANK_SORT + LANES];
    double sorted[MAX_RANK_SORT];
    Count neg[MAX_RANK_SORT];
    Count pos[MAX_RANK_SORT];
    for (size_t i = 0; i < n; i++) {
        scores[i] = table.lo[i];
        neg[i] = 0;
        pos[i] = 0;
        sorted[i] = NAN;
    }
    for (size_t i = n; i < n + LANES; i++) {
        scores[i] = NAN;
    }

    for (size_t first = 0; first < n; first += LANES) {
        int64_t below[LANES] = {0};
        for (size_t other = 0; other < n; other++) {
#pragma omp simd
            for (size_t k = 0; k < LANES; k++) {
                below[k] += scores[other] < scores[first + k];
            }
        }
        for (size_t i = first; i < LESSER(first + LANES, n); i++) {
            size_t place = (size_t)below[i - first];
            sorted[place] = scores[i];
            neg[place] = add_counts(neg[place], table.neg[i], weighted);
            pos[place] = add_counts(pos[place], table.pos[i], weighted);
        }
    }

    size_t buckets = 0;
    for (size_t i = 0; i < n; i++) {
        out.lo[buckets] = sorted[i];
        out.neg[buckets] = neg[i];
        out.pos[buckets] = pos[i];
        /* Only NaN differs from itself. The `isnan` of MinGW would trip -Wconversion. */
        bool is_taken = sorted[i] == sorted[i];
        buckets += is_taken;
    }
    return buckets;
}

/* The doubles of scratch that `merge_sort` needs for n buckets: a table, and a merge's scratch. */
#define SORT_SCRATCH(n) (4 * (n) + MERGE_SCRATCH(n))

/* Sort any number of buckets into `out`, adding up equal scores. Return how many are left. */
static size_t merge_sort(Table table, bool weighted, double *scratch, Table out) {
    size_t n = table.length;
    if (n <= MAX_RANK_SORT) {
        return rank_sort(table, weighted, out);
    }
    /* A group's old buckets come first, and they are in order already. */
    size_t in_order = 1;
    while (in_order < n && table.lo[in_order - 1] < table.lo[in_order]) {
        in_order++;
    }
    if (in_order == n) {
        move_buckets(table, out);
        return n;
    }

    size_t middle = GREATER(in_order, n / 2);
    Table halves[] = {slice_table(table, 0, middle), slice_table(table, middle, n)};
    for (int k = 0; k < 2; k++) {
        halves[k].length = merge_sort(halves[k], weighted, scratch, halves[k]);
    }
    Table merged = {scratch, scratch + n, (Count *)scratch + 2 * n, (Count *)scratch + 3 * n, n};
    Grid exact = {.max_buckets = SIZE_MAX};
    if (merge(halves, &exact, weighted, scratch + 4 * n, &merged) == NO_ROOM) {
        return 0;
    }
    move_buckets(merged, out);
    return merged.length;
}

/* Sort each of the tables that lie in `all` between two of `starts`. Adding up equal scores makes
 * them shorter, so they all move down, and `starts` is changed to match. */
static void sort_tables(Table all, bool weighted, uint64_t *starts, size_t n_tables,
                        double *scratch) {
    size_t kept = 0;
    for (size_t i = 0; i < n_tables; i++) {
        Table table = slice_table(all, (size_t)starts[i], (size_t)starts[i + 1]);
        starts[i] = kept;
        kept += merge_sort(table, weighted, scratch, slice_table(all, kept, all.length));
    }
    starts[n_tables] = kept;
}
