/* The (positive, negative) pairs of a table, from which the AUC comes; and a running count of them.
 * Without weights the caller keeps to under 2^32 rows, so that no sum reaches 2^62. */

/* The pairs in the right order, in one bucket, in the wrong order, and in one spread bucket. */
typedef struct {
    Amount won, shared, lost, in_doubt;
} Pairs;

typedef struct {
    Amount neg, pos, won, shared, in_doubt;
} Sums;

/* With `ties`, neighbours of one score count as one bucket. */
INLINE Sums sums_of(Table table, bool ties) {
    Sums sums = {0};
    for (size_t i = 0; i < table.n; i++) {
        Amount neg = table.neg[i], pos = table.pos[i];
        while (ties && i + 1 < table.n && table.lo[i + 1] == table.lo[i])
            i++, neg += table.neg[i], pos += table.pos[i];
        Amount shared = neg * pos;
        sums.won += sums.neg * pos;
        sums.shared += shared;
        sums.in_doubt += shared & -(Amount)(table.lo[i] < table.hi[i]);
        sums.neg += neg, sums.pos += pos;
    }
    return sums;
}

INLINE Pairs pairs_in(Sums sums) {
    return (Pairs){sums.won, sums.shared, sums.neg * sums.pos - sums.won - sums.shared, sums.in_doubt};
}

/* A power of 2 that brings a class's greatest count near 1, so that products of tiny weights survive. */
VECTORISED double scale_for(const Amount *weights, size_t n) {
    int32_t exponent = 0;
    for (size_t i = 0; i < n; i++) exponent = GREATER(exponent, (int32_t)(weights[i] >> 52));
    return float_of((uint64_t)(2046 - LESSER(exponent, 2045)) << 52);
}

/* The lost pairs are summed too, and not found from totals, so a perfect ranking gives exactly 1. */
static Pairs weighted_pairs(Table table) {
    double neg_scale = scale_for(table.neg, table.n), pos_scale = scale_for(table.pos, table.n);
    double negatives = 0, positives = 0, won = 0, shared = 0, lost = 0, in_doubt = 0;
    for (size_t i = 0; i < table.n; i++) {
        double neg = float_of(table.neg[i]), pos = float_of(table.pos[i]);
        while (i + 1 < table.n && table.lo[i + 1] == table.lo[i])
            i++, neg += float_of(table.neg[i]), pos += float_of(table.pos[i]);
        neg *= neg_scale, pos *= pos_scale;
        won += pos * negatives, shared += pos * neg, lost += neg * positives;
        in_doubt += float_of(bits_of(pos * neg) & -(uint64_t)(table.lo[i] < table.hi[i]));
        negatives += neg, positives += pos;
    }
    return (Pairs){bits_of(won), bits_of(shared), bits_of(lost), bits_of(in_doubt)};
}

/* A copy of a table without weights, in blocks of whole cells that each have room to grow. A new
 * row then costs one block's sums, and a query one pass over the blocks. */
enum { BLOCK_FILL = 16, BLOCK_ROOM = 32, AT_ONCE = 64 };

typedef struct {
    double lo[BLOCK_ROOM], hi[BLOCK_ROOM];
    Amount neg[BLOCK_ROOM], pos[BLOCK_ROOM];
} Block;

typedef struct {
    size_t n_blocks, unpinned;
    unsigned level;
    Block *blocks;
    /* For each block: its buckets, what they would be without pins, its lowest score, its sums. */
    uint8_t *sizes, *sizes_unpinned;
    double *lowest;
    Sums *sums;
} Running;

INLINE Table block_at(const Running *running, size_t number) {
    Block *block = running->blocks + number;
    return (Table){block->lo, block->hi, block->neg, block->pos, running->sizes[number]};
}

/* Make a block of two tables. Return false if they outgrow it. */
static bool fill_block(Running *running, size_t number, const Table *both, Grid grid) {
    double scratch[MERGE_SCRATCH(BLOCK_ROOM + 1)];
    Block block;
    Table out = {block.lo, block.hi, block.neg, block.pos, BLOCK_ROOM};
    grid.budget = SIZE_MAX, grid.level = running->level;
    size_t unpinned = merge(both, &grid, false, scratch, &out);
    if (unpinned == SIZE_MAX) return false;
    running->blocks[number] = block;
    running->unpinned += unpinned - running->sizes_unpinned[number];
    running->sizes[number] = (uint8_t)out.n, running->sizes_unpinned[number] = (uint8_t)unpinned;
    running->lowest[number] = block.lo[0];
    running->sums[number] = sums_of(out, false);
    return true;
}

static void free_running(Running *running) {
    if (!running) return;
    free(running->blocks), free(running->sizes), free(running->sizes_unpinned);
    free(running->lowest), free(running->sums), free(running);
}

/* For a table with buckets. Return NULL for want of memory, or if pins crowd one cell. */
static Running *new_running(Table table, const Grid *grid) {
    size_t most = table.n / BLOCK_FILL + 1;
    Running *running = calloc(1, sizeof *running);
    if (!running) return NULL;
    *running = (Running){
        .level = grid->level, .blocks = malloc(most * sizeof(Block)), .sizes = calloc(most, 1),
        .sizes_unpinned = calloc(most, 1), .lowest = malloc(most * sizeof(double)),
        .sums = malloc(most * sizeof(Sums)),
    };
    bool fine = running->blocks && running->sizes && running->sizes_unpinned && running->lowest && running->sums;
    for (size_t first = 0, stop; fine && first < table.n; first = stop) {
        stop = LESSER(first + BLOCK_FILL, table.n);
        while (stop < table.n && share_a_cell(grid, table.lo[stop - 1], table.lo[stop])) stop++;
        Table both[] = {part_of(table, first, stop), part_of(table, 0, 0)};
        fine = stop - first < BLOCK_ROOM && fill_block(running, running->n_blocks++, both, *grid);
    }
    return fine ? running : (free_running(running), NULL);
}

/* For a row that no bucket holds. */
static bool insert_row(Running *running, size_t number, double score, bool positive, const Grid *grid) {
    number += number + 1 < running->n_blocks && share_a_cell(grid, score, running->lowest[number + 1]);
    Amount neg = !positive, pos = positive;
    Table both[] = {block_at(running, number), {&score, &score, &neg, &pos, 1}};
    return fill_block(running, number, both, *grid) && running->unpinned <= grid->budget;
}

/* Return false if the table has outgrown a block or its level. It is of no more use then. */
static bool run_on(Running *running, const Grid *grid, const void *scores, bool narrow,
                   const uint8_t *truth, size_t n) {
    for (size_t first = 0; first < n; first += AT_ONCE) {
        /* Rows look for their blocks side by side, and the blocks are fetched before any is used. */
        size_t size = LESSER(n - first, AT_ONCE), numbers[AT_ONCE] = {0};
        double some[AT_ONCE];
        for (size_t i = 0; i < size; i++) some[i] = score_at(scores, first + i, narrow) + 0.0;
        for (size_t left = running->n_blocks; left > 1; left -= left / 2)
            for (size_t i = 0; i < size; i++)
                numbers[i] += left / 2 & -(size_t)(running->lowest[numbers[i] + left / 2] <= some[i]);
        for (size_t i = 0; i < size; i++) {
            Table block = block_at(running, numbers[i]);
            for (size_t k = 0; k < block.n; k += 8)
                PREFETCH(block.lo + k), PREFETCH(block.hi + k), PREFETCH(block.neg + k), PREFETCH(block.pos + k);
        }
        for (size_t i = 0; i < size; i++) {
            Table block = block_at(running, numbers[i]);
            size_t at = rank_among(block.lo, block.n, some[i], true, false);
            bool positive = truth[first + i];
            if (at && some[i] <= block.hi[at - 1]) {
                block.neg[at - 1] += !positive, block.pos[at - 1] += positive;
                running->sums[numbers[i]] = sums_of(block, false);
            } else if (!insert_row(running, numbers[i], some[i], positive, grid)) return false;
        }
    }
    return true;
}

static Pairs running_pairs(const Running *running) {
    Sums all = {0};
    for (const Sums *block = running->sums; block < running->sums + running->n_blocks; block++) {
        all.won += block->won + all.neg * block->pos;
        all.shared += block->shared, all.in_doubt += block->in_doubt;
        all.neg += block->neg, all.pos += block->pos;
    }
    return pairs_in(all);
}
