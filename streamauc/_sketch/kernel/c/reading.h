/* Checks a batch's labels and scores while it copies them into a buffer.
 *
 * The batch's arrays may have any stride and alignment. The usual strides get loops of their own,
 * since only those can be vectorised. */
#pragma once

#include "common.h"

/* A batch's labels. Labels of any type are compared by their bits. */
typedef struct {
    const char *values;
    size_t length;
    uint64_t negative_bits;
    uint64_t positive_bits;
} Labels;

/* This is the loop of `read_labels` for labels of one byte. */
INLINE bool read_byte_labels(Labels labels, ptrdiff_t stride, uint8_t *restrict truth) {
    uint8_t negative = (uint8_t)labels.negative_bits;
    uint8_t positive = (uint8_t)labels.positive_bits;
    uint8_t any_unknown = 0;
    for (size_t i = 0; i < labels.length; i++) {
        uint8_t label = (uint8_t)labels.values[(ptrdiff_t)i * stride];
        truth[i] = label == positive;
        any_unknown |= (uint8_t)((label != positive) & (label != negative));
    }
    return !any_unknown;
}

/* Say whether the label of 2, 4 or 8 bytes at this address has these bits. */
INLINE bool label_is(const char *address, size_t size, uint64_t bits) {
    if (size == 2) {
        uint16_t label;
        memcpy(&label, address, sizeof label);
        return label == (uint16_t)bits;
    }
    if (size == 4) {
        uint32_t label;
        memcpy(&label, address, sizeof label);
        return label == (uint32_t)bits;
    }
    uint64_t label;
    memcpy(&label, address, sizeof label);
    return label == bits;
}

/* This is the loop of `read_labels` for labels of 2, 4 or 8 bytes. */
INLINE bool read_wide_labels(Labels labels, ptrdiff_t stride, size_t size,
                             uint8_t *restrict truth) {
    /* The loop is quickest if its flag is about as wide as the labels, so it uses one of these. */
    uint32_t any_unknown_32 = 0;
    uint64_t any_unknown_64 = 0;
    for (size_t i = 0; i < labels.length; i++) {
        const char *address = labels.values + (ptrdiff_t)i * stride;
        bool is_positive = label_is(address, size, labels.positive_bits);
        bool is_negative = label_is(address, size, labels.negative_bits);
        truth[i] = is_positive;
        bool is_unknown = !(is_positive | is_negative);
        if (size == 8) {
            any_unknown_64 |= is_unknown;
        } else {
            any_unknown_32 |= is_unknown;
        }
    }
    return !any_unknown_32 && !any_unknown_64;
}

/* Write whether each label is the positive one. Return false if any is neither of the two. */
VECTORISED bool read_labels(Labels labels, ptrdiff_t stride, size_t size, uint8_t *restrict truth) {
    bool contiguous = stride == (ptrdiff_t)size;
    switch (size) {
    case 1:
        return contiguous ? read_byte_labels(labels, 1, truth)
                          : read_byte_labels(labels, stride, truth);
    case 2:
        return contiguous ? read_wide_labels(labels, 2, 2, truth)
                          : read_wide_labels(labels, stride, 2, truth);
    case 4:
        return contiguous ? read_wide_labels(labels, 4, 4, truth)
                          : read_wide_labels(labels, stride, 4, truth);
    default:
        return contiguous ? read_wide_labels(labels, 8, 8, truth)
                          : read_wide_labels(labels, stride, 8, truth);
    }
}

/* Copy float32 scores. Return false if any is NaN. */
INLINE bool read_float32(const char *scores, ptrdiff_t stride, size_t n, float *restrict copy) {
    int any_nan = 0;
    UNROLLED
    for (size_t i = 0; i < n; i++) {
        float score;
        memcpy(&score, scores + (ptrdiff_t)i * stride, sizeof score);
        copy[i] = score;
        any_nan |= score != score;
    }
    return !any_nan;
}

/* Copy float64 scores. Return false if any is NaN. */
INLINE bool read_float64(const char *scores, ptrdiff_t stride, size_t n, double *restrict copy) {
    int any_nan = 0;
    UNROLLED
    for (size_t i = 0; i < n; i++) {
        double score;
        memcpy(&score, scores + (ptrdiff_t)i * stride, sizeof score);
        copy[i] = score;
        any_nan |= score != score;
    }
    return !any_nan;
}

/* Copy scores of either type. Return false if any is NaN. */
VECTORISED bool read_scores(const char *scores, ptrdiff_t stride, bool is_float32, size_t n,
                            void *restrict copy) {
    if (is_float32) {
        return stride == 4 ? read_float32(scores, 4, n, copy)
                           : read_float32(scores, stride, n, copy);
    }
    return stride == 8 ? read_float64(scores, 8, n, copy) : read_float64(scores, stride, n, copy);
}
