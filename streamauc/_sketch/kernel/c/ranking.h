/* Ranks the scores within each row, for rows that have a score for every class or label. */
#pragma once

#include "common.h"
#include "pairs.h"

/* Scores in C order, with a row for each row and a column for each class or label. */
typedef struct {
    const void *scores;
    bool is_float32;
    size_t height;
    size_t width;
} ScoreMatrix;

/* Return the address of one row of a matrix. */
INLINE const void *matrix_row(const void *scores, bool is_float32, size_t width, size_t row) {
    return (const char *)scores + row * width * score_size(is_float32);
}

/* Return how many columns of a row come before this one. As in arg-max, a tie goes to the first. */
INLINE int32_t rank_of_column(const void *row, bool is_float32, size_t width, size_t column) {
    double score = score_at(row, column, is_float32);
    int32_t ahead = 0;
    for (size_t k = 0; k < column; k++) {
        ahead += score_at(row, k, is_float32) >= score;
    }
    for (size_t k = column; k < width; k++) {
        ahead += score_at(row, k, is_float32) > score;
    }
    return ahead;
}

/* Write the rank of each row's true class. Return false if a class is not one of the columns. */
VECTORISED bool rank_classes(ScoreMatrix matrix, const int64_t *classes, int64_t *ranks) {
    size_t width = matrix.width;
    for (size_t i = 0; i < matrix.height; i++) {
        size_t column = (size_t)classes[i];
        if (column >= width) {
            return false;
        }
        if (matrix.is_float32) {
            const void *row = matrix_row(matrix.scores, true, width, i);
            ranks[i] = rank_of_column(row, true, width, column);
        } else {
            const void *row = matrix_row(matrix.scores, false, width, i);
            ranks[i] = rank_of_column(row, false, width, column);
        }
    }
    return true;
}

/* One multilabel row. An entry's truth is 1, 0, or negative if the entry is ignored. */
typedef struct {
    const void *scores;
    /* These are the same scores in rising order, or NULL if the row is too short to need that. */
    const void *sorted;
    const int8_t *truth;
    size_t width;
} LabelRow;

/* The uint32s of scratch that `rank_labels` needs for rows of this width. */
#define LABEL_SCRATCH(width) (5 * ((width) + 1))

/* A run of equal scores in a row that is sorted: its first rank, and the rank after its last. */
typedef struct {
    uint32_t rank;
    uint32_t stop;
} Ties;

/* Find the ties of a score: in the sorted scores if the row has those, or else by counting. */
INLINE Ties find_ties(LabelRow row, bool is_float32, double score) {
    if (row.sorted) {
        size_t rank = search_scores(row.sorted, is_float32, row.width, score, LEFT);
        size_t stop = search_scores(row.sorted, is_float32, row.width, score, RIGHT);
        return (Ties){(uint32_t)rank, (uint32_t)stop};
    }
    uint32_t below = 0;
    uint32_t not_above = 0;
    for (size_t k = 0; k < row.width; k++) {
        if (is_float32) {
            below += ((const float *)row.scores)[k] < (float)score;
            not_above += ((const float *)row.scores)[k] <= (float)score;
        } else {
            below += ((const double *)row.scores)[k] < score;
            not_above += ((const double *)row.scores)[k] <= score;
        }
    }
    return (Ties){below, not_above};
}

/* Count a row's positive and ignored entries by rank, in arrays that start as zeros. An entry's
 * rank is the number of scores below it. Write where the ties at each such rank stop.
 * Return the row's numbers of negatives and positives.
 *
 * Most entries are negatives, so only the others are listed in `columns` and looked up. */
INLINE PartialSums count_by_rank(LabelRow row, bool is_float32, uint32_t *columns,
                                 uint32_t *positives_at, uint32_t *ignored_at, uint32_t *stops) {
    size_t listed = 0;
    for (size_t k = 0; k < row.width; k++) {
        columns[listed] = (uint32_t)k;
        listed += row.truth[k] != 0;
    }
    size_t positives = 0;
    for (size_t k = 0; k < listed; k++) {
        double score = score_at(row.scores, columns[k], is_float32);
        Ties ties = find_ties(row, is_float32, score);
        bool is_positive = row.truth[columns[k]] > 0;
        uint32_t *counts = is_positive ? positives_at : ignored_at;
        counts[ties.rank]++;
        stops[ties.rank] = ties.stop;
        positives += is_positive;
    }
    return (PartialSums){.neg = row.width - listed, .pos = positives};
}

/* List the ranks that hold a positive, and the ignored entries below each. Return how many. */
INLINE size_t list_positive_ranks(const uint32_t *positives_at, const uint32_t *ignored_at,
                                  size_t width, uint32_t *ranks, uint32_t *ignored_below) {
    size_t listed = 0;
    uint32_t ignored = 0;
    for (uint32_t rank = 0; rank < width; rank++) {
        ranks[listed] = rank;
        ignored_below[listed] = ignored;
        listed += positives_at[rank] != 0;
        ignored += ignored_at[rank];
    }
    return listed;
}

/* Divide two counts that fit 32 bits. A uint32 converts to a double faster than a uint64 does. */
INLINE double ratio_of(size_t part, size_t whole) {
    return (double)(uint32_t)part / (uint32_t)whole;
}

/* Return one row's pair sums. For each bucket that holds positives, also write its share of them,
 * and its term of the average precision. Both arrays start as zeros.
 *
 * The terms lie where `_metrics` puts them for the table of `binary_problems.per_row`, so that
 * their sum has the very same bits. In that table, each run of ties that holds a positive is a
 * bucket, and so is whatever lies between two such runs. */
INLINE PairSums rank_label_row(LabelRow row, bool is_float32, uint32_t *scratch, double *shares,
                               double *terms) {
    size_t width = row.width;
    uint32_t *positives_at = scratch;
    uint32_t *ignored_at = scratch + (width + 1);
    uint32_t *ranks = scratch + 2 * (width + 1);
    uint32_t *ignored_below = scratch + 3 * (width + 1);
    uint32_t *stops = scratch + 4 * (width + 1);
    memset(scratch, 0, 2 * (width + 1) * sizeof *scratch);
    /* Until the ranks are listed, their array is free to hold the columns. */
    PartialSums totals = count_by_rank(row, is_float32, ranks, positives_at, ignored_at, stops);
    size_t n_ranks = list_positive_ranks(positives_at, ignored_at, width, ranks, ignored_below);

    PartialSums sums = {.neg = totals.neg};
    size_t bucket = 0;
    size_t stop = 0;
    for (size_t k = 0; k < n_ranks && bucket < width; k++) {
        size_t rank = ranks[k];
        bool skips_a_bucket = rank > stop && bucket + 1 < width;
        bucket += skips_a_bucket;
        stop = stops[rank];

        size_t pos = positives_at[rank];
        size_t neg = stop - rank - pos - ignored_at[rank];
        size_t neg_below = rank - sums.pos - ignored_below[k];
        size_t true_positives = totals.pos - sums.pos;
        size_t false_positives = totals.neg - neg_below;
        double share = ratio_of(pos, totals.pos);
        double precision = ratio_of(true_positives, true_positives + false_positives);
        /* The arrays run from the highest bucket down. */
        shares[width - 1 - bucket] = share;
        terms[width - 1 - bucket] = share * precision;

        sums.won += pos * neg_below;
        sums.shared += pos * neg;
        sums.pos += pos;
        bucket++;
    }
    return complete_sums(sums);
}

/* Run `rank_label_row` on each row. `sorted`, `truth`, `shares` and `terms` have the matrix's
 * shape, and `sorted` may be NULL. */
VECTORISED void rank_labels(ScoreMatrix matrix, const void *sorted, const int8_t *truth,
                            uint32_t *scratch, PairSums *sums, double *shares, double *terms) {
    size_t width = matrix.width;
    for (size_t i = 0; i < matrix.height; i++) {
        size_t first = i * width;
        LabelRow row = {
            .scores = matrix_row(matrix.scores, matrix.is_float32, width, i),
            .sorted = sorted ? matrix_row(sorted, matrix.is_float32, width, i) : NULL,
            .truth = truth + first,
            .width = width,
        };
        if (matrix.is_float32) {
            sums[i] = rank_label_row(row, true, scratch, shares + first, terms + first);
        } else {
            sums[i] = rank_label_row(row, false, scratch, shares + first, terms + first);
        }
    }
}
