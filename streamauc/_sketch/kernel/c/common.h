/* The types and helpers that all the loops share. No loop touches a Python object.
 *
 * module.c checks the length of every array, but the loops trust no value in one. Scores that are
 * out of order may give a wrong result, but never an access out of bounds. Counts are unsigned for
 * the same reason: junk may wrap around, which is defined.
 *
 * Labels and scores are close to random, so a branch on them is often mispredicted. The hot loops
 * avoid such branches in two ways. They select with a mask: `x & mask_if(flag)` is `flag ? x : 0`,
 * and `x & mask_unless(flag)` is `flag ? 0 : x`. And they write an item in any case, and then move
 * the cursor by a boolean to keep it or not.
 */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A VECTORISED function is compiled twice, and the loader picks the one that the processor runs. */
#if defined(STREAMAUC_NO_CLONES) || !defined(__x86_64__) || !defined(__GLIBC__)
#define VECTORISED static
#elif __GNUC__ >= 12
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default"))) static
#elif __GNUC__ >= 6 || __clang_major__ >= 14
#define VECTORISED __attribute__((target_clones("avx2", "default"))) static
#else
#define VECTORISED static
#endif

/* An INLINE function is copied into its caller. Where a caller passes `true` in one branch and
 * `false` in another, each case gets a loop of its own, which does not test the flag. */
#ifdef __GNUC__
#define INLINE __attribute__((always_inline)) static inline
#define PREFETCH(address) __builtin_prefetch(address)
#define RARELY(condition) __builtin_expect(condition, 0)
#define UNROLLED _Pragma("GCC unroll 8")
#else
#define INLINE static inline
#define PREFETCH(address) (void)0
#define RARELY(condition) (condition)
#define UNROLLED
#endif

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

enum {
    /* A loop that takes several items in one step takes this many. */
    LANES = 8,
    /* A loop that jumps about in memory fetches each item this many rows before it needs it. */
    PREFETCH_ROWS = 24,
};

/* The bits of an int64, or in a weighted table those of a float64. Both have the same zero. */
typedef uint64_t Count;

/* Buckets in rising order of `lo`, as in table.py. Only those of an adaptive table may overlap.
 *
 * Each has its lowest and highest score, and its counts of negatives and positives. It is spread if
 * `lo < hi`, and otherwise a tie: all its rows have one score. An exact table has only ties. A pin
 * is a score that never shares a bucket with another. */
typedef struct {
    double *lo;
    double *hi;
    Count *neg;
    Count *pos;
    size_t length;
} Table;

/* Rows of two classes, as in rows.py. */
typedef struct {
    /* These are float32 if `is_float32`, or else float64. */
    const void *scores;
    bool is_float32;
    const uint8_t *truth;
    /* This is NULL for rows without weights. */
    const double *weights;
    size_t length;
} Rows;

/* Return a view of the buckets from `first` up to `stop`. */
INLINE Table slice_table(Table table, size_t first, size_t stop) {
    return (Table){table.lo + first, table.hi + first, table.neg + first, table.pos + first,
                   stop - first};
}

/* Copy one bucket from one table to another. */
INLINE void copy_bucket(Table from, size_t bucket, Table out, size_t place) {
    out.lo[place] = from.lo[bucket];
    out.hi[place] = from.hi[bucket];
    out.neg[place] = from.neg[bucket];
    out.pos[place] = from.pos[bucket];
}

/* Return the bits of a float64. */
INLINE uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Return the bits of a float32. */
INLINE uint32_t bits_of_float32(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Return the float64 that has these bits. */
INLINE double float_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Return all ones for a flag of 1, and all zeros for a flag of 0. */
INLINE uint64_t mask_if(uint64_t flag) {
    return -flag;
}

/* Return all zeros for a flag of 1, and all ones for a flag of 0. */
INLINE uint64_t mask_unless(uint64_t flag) {
    return flag - 1;
}

/* Add two counts of the same type. */
INLINE Count add_counts(Count a, Count b, bool weighted) {
    return weighted ? bits_of(float_of(a) + float_of(b)) : a + b;
}

/* Return the value of a count. */
INLINE double count_as_double(Count count, bool weighted) {
    return weighted ? float_of(count) : (double)(int64_t)count;
}

/* Return the bytes that one score takes. */
INLINE size_t score_size(bool is_float32) {
    return is_float32 ? sizeof(float) : sizeof(double);
}

/* Return one of an array of scores. */
INLINE double score_at(const void *scores, size_t i, bool is_float32) {
    return is_float32 ? ((const float *)scores)[i] : ((const double *)scores)[i];
}

/* Return a score as a table keeps it, with 0.0 in place of -0.0. */
INLINE double without_negative_zero(double score) {
    return score + 0.0;
}

/* Return a score's key. Keys are integers that rise with the scores, and both zeros have the same
 * one. The keys of round scores, such as the edges of cells, end in many zero bits. */
INLINE uint64_t float64_key(double score) {
    uint64_t bits = bits_of(score);
    /* This is 2^63 plus the bits of the score's size, or minus them if the score is negative. */
    return bits >> 63 ? -bits : bits | (uint64_t)1 << 63;
}

/* Return the key of a float32 score, which takes 32 bits. */
INLINE uint32_t float32_key(float score) {
    uint32_t bits = bits_of_float32(score);
    return bits >> 31 ? -bits : bits | 1u << 31;
}

/* Return the key of one of an array of scores. */
INLINE uint64_t key_at(const void *scores, size_t i, bool is_float32) {
    if (is_float32) {
        return float32_key(((const float *)scores)[i]);
    }
    return float64_key(((const double *)scores)[i]);
}

/* Return one of an array of keys, which have 32 bits for float32 scores and 64 otherwise. */
INLINE uint64_t load_key(const void *keys, size_t i, bool is_float32) {
    return is_float32 ? ((const uint32_t *)keys)[i] : ((const uint64_t *)keys)[i];
}

/* Write one of an array of keys. */
INLINE void store_key(void *keys, size_t i, uint64_t key, bool is_float32) {
    if (is_float32) {
        ((uint32_t *)keys)[i] = (uint32_t)key;
    } else {
        ((uint64_t *)keys)[i] = key;
    }
}

/* Return how many bits a number needs, as Python's `int.bit_length` does. */
INLINE unsigned bit_length(uint64_t value) {
#ifdef __GNUC__
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
#else
    unsigned length = 0;
    for (unsigned half = 32; half; half /= 2) {
        if (value >> half) {
            value >>= half;
            length += half;
        }
    }
    return length + (unsigned)value;
#endif
}

/* Where a search puts a score among equal ones, as in NumPy's `searchsorted`. */
typedef enum {
    LEFT,
    RIGHT,
} Side;

/* Say whether a search for `score` passes over `value`. */
INLINE bool comes_before(double value, double score, Side side) {
    return side == RIGHT ? value <= score : value < score;
}

/* Return how many of the rising values come before `score`. The search never branches on the
 * values, so the processor can run several searches at once. */
INLINE size_t search_scores(const void *values, bool is_float32, size_t n, double score,
                            Side side) {
    if (n == 0) {
        return 0;
    }
    size_t first = 0;
    for (size_t left = n; left > 1; left -= left / 2) {
        double middle = score_at(values, first + left / 2, is_float32);
        first += left / 2 & (size_t)mask_if(comes_before(middle, score, side));
    }
    return first + comes_before(score_at(values, first, is_float32), score, side);
}

/* Do as `search_scores` does, for values that are float64. */
INLINE size_t search_sorted(const double *values, size_t n, double score, Side side) {
    return search_scores(values, false, n, score, side);
}
