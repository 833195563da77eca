/* Checking a batch as it is copied. */

/* Labels of any type are compared by their bits. Return whether each is one of the two. */
#define READ_LABELS(type) \
    { \
        type strange = 0, label; \
        for (size_t i = 0; i < n; i++) { \
            memcpy(&label, labels + (ptrdiff_t)i * stride, sizeof label); \
            truth[i] = label == (type)positive; \
            strange |= (type)((label != (type)positive) & (label != (type)negative)); \
        } \
        return !strange; \
    }

INLINE bool labels_by(const char *labels, ptrdiff_t stride, size_t size, size_t n,
                      uint64_t negative, uint64_t positive, uint8_t *restrict truth) {
    if (size == 1) READ_LABELS(uint8_t)
    if (size == 2) READ_LABELS(uint16_t)
    if (size == 4) READ_LABELS(uint32_t)
    READ_LABELS(uint64_t)
}

VECTORISED bool read_labels(const char *labels, ptrdiff_t stride, size_t size, size_t n,
                            uint64_t negative, uint64_t positive, uint8_t *restrict truth) {
    if (stride == 1 && size == 1) return labels_by(labels, 1, 1, n, negative, positive, truth);
    if (stride == 4 && size == 4) return labels_by(labels, 4, 4, n, negative, positive, truth);
    if (stride == 8 && size == 8) return labels_by(labels, 8, 8, n, negative, positive, truth);
    return labels_by(labels, stride, size, n, negative, positive, truth);
}

/* Return whether none is NaN. */
#define READ_SCORES(type, stride) \
    { \
        type score; \
        int missing = 0; \
        for (size_t i = 0; i < n; i++) { \
            memcpy(&score, scores + (ptrdiff_t)i * (stride), sizeof score); \
            ((type *)copy)[i] = score; \
            missing |= score != score; \
        } \
        return !missing; \
    }

VECTORISED bool read_scores(const char *scores, ptrdiff_t stride, bool narrow, size_t n,
                            void *restrict copy) {
    if (narrow && stride == 4) READ_SCORES(float, 4)
    if (narrow) READ_SCORES(float, stride)
    if (stride == 8) READ_SCORES(double, 8)
    READ_SCORES(double, stride)
}
