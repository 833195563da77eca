/* What all the loops share. None of them touches a Python object.
 *
 * module.c checks the length of every array. The loops trust no value in one: scores out of order
 * may give a wrong result, but never an access out of bounds. Counts are unsigned for that reason.
 */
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

/* An INLINE function's flags are constants where it is called, so each case gets its own loop. */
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

/* So many items are looked at in one step. */
enum { LEAP = 8 };

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* The bits of an int64 count, or in a weighted table those of a float64. Both kinds of 0 are 0. */
typedef uint64_t Amount;

/* Buckets by rising `lo`. */
typedef struct {
    double *lo, *hi;
    Amount *neg, *pos;
    size_t n;
} Table;

INLINE Table part_of(Table table, size_t first, size_t stop) {
    return (Table){table.lo + first, table.hi + first, table.neg + first, table.pos + first,
                   stop - first};
}

INLINE uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE double float_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE Amount plus(Amount a, Amount b, bool weighted) {
    return weighted ? bits_of(float_of(a) + float_of(b)) : a + b;
}

/* Scores are float32 if `narrow`, or else float64. */
INLINE double score_at(const void *scores, size_t i, bool narrow) {
    return narrow ? ((const float *)scores)[i] : ((const double *)scores)[i];
}

/* Keys rise with the scores, and both zeros have the same. Cells' edges are round among them. */
INLINE uint32_t narrow_key(float score) {
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? -bits : bits | 1u << 31;
}

INLINE uint64_t wide_key(double score) {
    uint64_t bits = bits_of(score);
    return bits >> 63 ? -bits : bits | (uint64_t)1 << 63;
}

INLINE uint64_t key_at(const void *scores, size_t i, bool narrow) {
    return narrow ? narrow_key(((const float *)scores)[i]) : wide_key(((const double *)scores)[i]);
}

INLINE unsigned bit_length(uint64_t value) {
#ifdef __GNUC__
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
#else
    unsigned length = 0;
    for (unsigned half = 32; half; half /= 2)
        if (value >> half) value >>= half, length += half;
    return length + (unsigned)value;
#endif
}

/* How many rising values are below `x`, or with `or_equal`, not above it. It never branches on
 * them, so the processor runs several searches at once. */
INLINE size_t rank_among(const void *values, size_t n, double x, bool or_equal, bool narrow) {
    size_t first = 0;
    if (n == 0) return 0;
    for (; n > 1; n -= n / 2) {
        double middle = score_at(values, first + n / 2, narrow);
        first += n / 2 & -(size_t)(or_equal ? middle <= x : middle < x);
    }
    double last = score_at(values, first, narrow);
    return first + (or_equal ? last <= x : last < x);
}
