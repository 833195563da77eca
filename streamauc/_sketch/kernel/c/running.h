/* Keeps the pair sums of a table without weights up to date as a few rows come at a time.
 *
 * It holds a copy of the table, in blocks of whole cells that each have room to grow, and are split
 * when full. A new row costs one pass over its block, and a query one over the blocks' totals. */
#pragma once

#include "cells.h"
#include "common.h"
#include "merging.h"
#include "pairs.h"

enum {
    /* A block starts with about this many buckets. */
    BLOCK_FILL = 16,
    BLOCK_CAPACITY = 32,
    /* There is room for twice the blocks of the start, and this many more. */
    SPARE_BLOCKS = 1024,
    /* This many rows look for their blocks side by side. */
    SEARCHES_AT_ONCE = 64,
    ITEMS_PER_CACHE_LINE = 8,
};

/* Some neighbouring buckets. The spare places have counts of 0 and NaN for `lo`, so that a loop may
 * run over the whole capacity. */
typedef struct {
    double lo[BLOCK_CAPACITY];
    double hi[BLOCK_CAPACITY];
    Count neg[BLOCK_CAPACITY];
    Count pos[BLOCK_CAPACITY];
    /* The negatives and the positives that its spread buckets have gained since the start. */
    double gains[2];
} Block;

/* A table in blocks, with the sums that make a query quick. */
typedef struct {
    size_t n_blocks;
    size_t max_blocks;
    /* How many buckets the table would have without pins. Over the budget, its level must rise. */
    size_t unpinned;
    unsigned level;
    /* A block may gain this many negatives, and this many positives. */
    double gain_limits[2];
    /* The memory of the blocks, in the order in which they were made. */
    Block *storage;
    /* Each of these arrays has an item for each block, in rising order of score. */
    Block **blocks;
    uint8_t *lengths;
    uint8_t *unpinned_lengths;
    double *lowest_scores;
    Count *neg;
    Count *pos;
    /* These count the pairs whose two rows lie in the same block. */
    Count won;
    Count shared;
    Count in_doubt;
} RunningSums;

/* Return a view of one block as a table. */
INLINE Table block_as_table(const RunningSums *running, size_t number) {
    Block *block = running->blocks[number];
    return (Table){block->lo, block->hi, block->neg, block->pos, running->lengths[number]};
}

/* Replace a block by the merge of two tables. Return false if that does not fit. */
static bool fill_block(RunningSums *running, size_t number, const Table *both, Grid grid) {
    double scratch[MERGE_SCRATCH(BLOCK_CAPACITY + 1)];
    Block block = {0};
    Table merged = {block.lo, block.hi, block.neg, block.pos, BLOCK_CAPACITY};
    grid.max_buckets = SIZE_MAX;
    grid.level = running->level;
    size_t unpinned = merge(both, &grid, false, scratch, &merged);
    if (unpinned == NO_ROOM) {
        return false;
    }
    for (size_t k = merged.length; k < BLOCK_CAPACITY; k++) {
        block.lo[k] = NAN;
    }

    PartialSums before = partial_sums(block_as_table(running, number));
    PartialSums after = partial_sums(merged);
    running->won += after.won - before.won;
    running->shared += after.shared - before.shared;
    running->in_doubt += after.in_doubt - before.in_doubt;
    running->unpinned += unpinned - running->unpinned_lengths[number];

    memcpy(block.gains, running->blocks[number]->gains, sizeof block.gains);
    *running->blocks[number] = block;
    running->lengths[number] = (uint8_t)merged.length;
    running->unpinned_lengths[number] = (uint8_t)unpinned;
    running->lowest_scores[number] = block.lo[0];
    running->neg[number] = after.neg;
    running->pos[number] = after.pos;
    return true;
}

/* Free running sums, which may be NULL or only partly allocated. */
static void free_running_sums(RunningSums *running) {
    if (!running) {
        return;
    }
    free(running->storage);
    free(running->blocks);
    free(running->lengths);
    free(running->unpinned_lengths);
    free(running->lowest_scores);
    free(running->neg);
    free(running->pos);
    free(running);
}

/* Move the items of an array up by one from `number` on, and clear the one that is left free. */
static void open_gap(void *items, size_t item_size, size_t number, size_t length) {
    char *gap = (char *)items + number * item_size;
    memmove(gap + item_size, gap, (length - number) * item_size);
    memset(gap, 0, item_size);
}

/* Put an empty block before the one of this number. There must be room for it. */
static void insert_block(RunningSums *running, size_t number) {
    size_t length = running->n_blocks;
    open_gap(running->blocks, sizeof(Block *), number, length);
    open_gap(running->lengths, 1, number, length);
    open_gap(running->unpinned_lengths, 1, number, length);
    open_gap(running->lowest_scores, sizeof(double), number, length);
    open_gap(running->neg, sizeof(Count), number, length);
    open_gap(running->pos, sizeof(Count), number, length);
    running->blocks[number] = running->storage + length;
    memset(running->blocks[number], 0, sizeof(Block));
    running->n_blocks++;
}

/* Return where a block that starts at this bucket ends: after BLOCK_FILL, and a whole cell. */
static size_t end_of_block(Table table, size_t first, const Grid *grid) {
    size_t stop = LESSER(first + BLOCK_FILL, table.length);
    while (stop < table.length && share_a_cell(grid, table.lo[stop - 1], table.lo[stop])) {
        stop++;
    }
    return stop;
}

/* Move the upper half of a full block into a new one. Return false if that cannot be done. */
static bool split_block(RunningSums *running, size_t number, const Grid *grid) {
    Block old = *running->blocks[number];
    Table table = {old.lo, old.hi, old.neg, old.pos, running->lengths[number]};
    size_t middle = end_of_block(table, 0, grid);
    if (middle == table.length || running->n_blocks == running->max_blocks) {
        return false;
    }
    insert_block(running, number + 1);
    memcpy(running->blocks[number + 1]->gains, old.gains, sizeof old.gains);
    Table nothing = slice_table(table, 0, 0);
    Table lower[] = {slice_table(table, 0, middle), nothing};
    Table upper[] = {slice_table(table, middle, table.length), nothing};
    return fill_block(running, number, lower, *grid) &&
           fill_block(running, number + 1, upper, *grid);
}

/* Divide a table into blocks. Return false if pins split one cell into more than a block holds. */
static bool fill_blocks(RunningSums *running, Table table, const Grid *grid) {
    size_t first = 0;
    while (first < table.length) {
        size_t stop = end_of_block(table, first, grid);
        Table both[] = {slice_table(table, first, stop), slice_table(table, 0, 0)};
        size_t number = running->n_blocks;
        insert_block(running, number);
        if (stop - first >= BLOCK_CAPACITY || !fill_block(running, number, both, *grid)) {
            return false;
        }
        first = stop;
    }
    return true;
}

/* Copy a table that has buckets. Return NULL for want of memory, or if it does not fit blocks.
 * `gain_limits` is NULL for none. */
static RunningSums *new_running_sums(Table table, const Grid *grid, const double *gain_limits) {
    RunningSums *running = calloc(1, sizeof *running);
    if (!running) {
        return NULL;
    }
    size_t max_blocks = 2 * (table.length / BLOCK_FILL) + SPARE_BLOCKS;
    running->max_blocks = max_blocks;
    running->gain_limits[0] = gain_limits ? gain_limits[0] : INFINITY;
    running->gain_limits[1] = gain_limits ? gain_limits[1] : INFINITY;
    running->level = grid->level;
    running->storage = malloc(max_blocks * sizeof(Block));
    running->blocks = malloc(max_blocks * sizeof(Block *));
    running->lengths = calloc(max_blocks, 1);
    running->unpinned_lengths = calloc(max_blocks, 1);
    running->lowest_scores = malloc(max_blocks * sizeof(double));
    running->neg = malloc(max_blocks * sizeof(Count));
    running->pos = malloc(max_blocks * sizeof(Count));
    bool allocated = running->storage && running->blocks && running->lengths &&
                     running->unpinned_lengths && running->lowest_scores && running->neg &&
                     running->pos;
    if (!allocated || !fill_blocks(running, table, grid)) {
        free_running_sums(running);
        return NULL;
    }
    return running;
}

/* Count a row in the bucket of this block that holds its score. Return false if none does. */
INLINE bool count_in_block(RunningSums *running, size_t number, double score, bool positive) {
    Block *block = running->blocks[number];
    Count *same_class = positive ? block->pos : block->neg;
    Count *other_class = positive ? block->neg : block->pos;
    int64_t bucket = -1;
#pragma omp simd reduction(+ : bucket)
    for (int k = 0; k < BLOCK_CAPACITY; k++) {
        bucket += block->lo[k] <= score;
    }
    if (bucket < 0 || score > block->hi[bucket]) {
        return false;
    }

    /* A positive wins against the negatives below it, and the positives above a negative win
     * against it. So the test is `positive ? k < bucket : k > bucket`: flipping all the bits of two
     * numbers reverses their order. */
    int64_t flip = -(int64_t)!positive;
    Count won = 0;
#pragma omp simd reduction(+ : won)
    for (int64_t k = 0; k < BLOCK_CAPACITY; k++) {
        won += other_class[k] & mask_if((k ^ flip) < (bucket ^ flip));
    }
    running->won += won;
    running->shared += other_class[bucket];
    bool is_spread = block->lo[bucket] < block->hi[bucket];
    running->in_doubt += other_class[bucket] & mask_if(is_spread);
    block->gains[positive] += is_spread;
    same_class[bucket]++;
    running->neg[number] += !positive;
    running->pos[number] += positive;
    return true;
}

/* At level 0, give a row a bucket of its own in this block, which has room for one. */
INLINE void insert_bucket(RunningSums *running, size_t number, double score, bool positive) {
    Block *block = running->blocks[number];
    size_t length = running->lengths[number];
    size_t bucket = search_sorted(block->lo, length, score, RIGHT);
    open_gap(block->lo, sizeof(double), bucket, length);
    open_gap(block->hi, sizeof(double), bucket, length);
    open_gap(block->neg, sizeof(Count), bucket, length);
    open_gap(block->pos, sizeof(Count), bucket, length);
    block->lo[bucket] = score;
    block->hi[bucket] = score;
    running->lengths[number]++;
    running->unpinned_lengths[number]++;
    running->unpinned++;
    running->lowest_scores[number] = block->lo[0];
    count_in_block(running, number, score, positive);
}

/* Above level 0, merge a row into the block of its cell. Return false if it does not fit. */
static bool merge_row(RunningSums *running, size_t number, double score, bool positive,
                      const Grid *grid) {
    Count neg = !positive;
    Count pos = positive;
    Table row = {&score, &score, &neg, &pos, 1};
    Table both[] = {block_as_table(running, number), row};
    return fill_block(running, number, both, *grid);
}

/* Add a row that lies in no bucket. Return false if the table outgrows its room or its level. */
INLINE bool insert_row(RunningSums *running, size_t number, double score, bool positive,
                       const Grid *grid) {
    /* A row between two blocks may belong to the first cell of the upper one. */
    size_t next = number + 1;
    if (next < running->n_blocks && share_a_cell(grid, score, running->lowest_scores[next])) {
        number = next;
    }
    if (running->lengths[number] == BLOCK_CAPACITY) {
        return false; /* This block could not be split. */
    }
    if (running->level == 0) {
        insert_bucket(running, number, score, positive);
    } else if (!merge_row(running, number, score, positive, grid)) {
        return false;
    }
    if (running->unpinned > grid->max_buckets) {
        return false;
    }
    return running->lengths[number] < BLOCK_CAPACITY || split_block(running, number, grid);
}

/* Find the block of each of a few scores. `numbers` starts as zeros. The bisections advance side by
 * side, so that they wait for memory together. */
INLINE void find_blocks(const RunningSums *running, const double *scores, size_t n,
                        size_t *numbers) {
    for (size_t left = running->n_blocks; left > 1; left -= left / 2) {
        for (size_t i = 0; i < n; i++) {
            bool in_upper_half = running->lowest_scores[numbers[i] + left / 2] <= scores[i];
            numbers[i] += left / 2 & (size_t)mask_if(in_upper_half);
        }
    }
}

/* Start to fetch the parts of a block that `count_in_block` scans. */
INLINE void prefetch_block(const Block *block, bool positive) {
    const Count *other_class = positive ? block->neg : block->pos;
    PREFETCH(block->gains);
    for (size_t k = 0; k < BLOCK_CAPACITY; k += ITEMS_PER_CACHE_LINE) {
        PREFETCH(block->lo + k);
        PREFETCH(other_class + k);
    }
}

/* Add one row to its block. Return false if the sums are of no more use. */
INLINE bool add_row(RunningSums *running, size_t number, double score, bool positive,
                    const Grid *grid) {
    /* Blocks may have been split since this one was found, which only raises its number. */
    while (number + 1 < running->n_blocks && running->lowest_scores[number + 1] <= score) {
        number++;
    }
    if (!count_in_block(running, number, score, positive)) {
        return insert_row(running, number, score, positive, grid);
    }
    return running->blocks[number]->gains[positive] <= running->gain_limits[positive];
}

/* Add rows without weights. Return false if the table has outgrown its room or its level, or if a
 * block has gained too much. After that the sums are of no more use. */
VECTORISED bool add_to_running_sums(RunningSums *running, const Grid *grid, Rows rows) {
    for (size_t first = 0; first < rows.length; first += SEARCHES_AT_ONCE) {
        size_t size = LESSER(rows.length - first, SEARCHES_AT_ONCE);
        const uint8_t *truth = rows.truth + first;
        double scores[SEARCHES_AT_ONCE];
        size_t numbers[SEARCHES_AT_ONCE] = {0};
        for (size_t i = 0; i < size; i++) {
            scores[i] = without_negative_zero(score_at(rows.scores, first + i, rows.is_float32));
        }
        find_blocks(running, scores, size, numbers);
        for (size_t i = 0; i < size; i++) {
            prefetch_block(running->blocks[numbers[i]], truth[i]);
        }
        for (size_t i = 0; i < size; i++) {
            if (!add_row(running, numbers[i], scores[i], truth[i], grid)) {
                return false;
            }
        }
    }
    return true;
}

/* Return the sums of the whole table: the pairs within blocks, and those between them. */
static PairSums running_pair_sums(const RunningSums *running) {
    PartialSums sums = {
        .won = running->won,
        .shared = running->shared,
        .in_doubt = running->in_doubt,
    };
    UNROLLED
    for (size_t i = 0; i < running->n_blocks; i++) {
        sums.won += sums.neg * running->pos[i];
        sums.neg += running->neg[i];
        sums.pos += running->pos[i];
    }
    return complete_sums(sums);
}
