/* A running count of pairs: a copy of a table without weights, in blocks of whole cells that each
 * have room to grow. A new row costs one pass over its block, and a query one over the blocks. */

enum { BLOCK_FILL = 16, BLOCK_ROOM = 32, AT_ONCE = 64 };

/* Spare places have no counts, and NaN for `lo`. */
typedef struct {
    double lo[BLOCK_ROOM], hi[BLOCK_ROOM];
    Amount neg[BLOCK_ROOM], pos[BLOCK_ROOM];
} Block;

typedef struct {
    size_t n_blocks, unpinned;
    unsigned level;
    Block *blocks;
    /* For each block: its buckets with and without pins, its lowest score, and its counts. */
    uint8_t *sizes, *sizes_unpinned;
    double *lowest;
    Amount *neg, *pos;
    /* Of the pairs within blocks. */
    Amount won, shared, in_doubt;
} Running;

INLINE Table block_at(const Running *running, size_t number) {
    Block *block = running->blocks + number;
    return (Table){block->lo, block->hi, block->neg, block->pos, running->sizes[number]};
}

/* Make a block of two tables. Return false if they outgrow it. */
static bool fill_block(Running *running, size_t number, const Table *both, Grid grid) {
    double scratch[MERGE_SCRATCH(BLOCK_ROOM + 1)];
    Block block = {0};
    Table out = {block.lo, block.hi, block.neg, block.pos, BLOCK_ROOM};
    grid.budget = SIZE_MAX, grid.level = running->level;
    size_t unpinned = merge(both, &grid, false, scratch, &out);
    if (unpinned == SIZE_MAX) return false;
    for (size_t k = out.n; k < BLOCK_ROOM; k++) block.lo[k] = NAN;
    Sums old = sums_of(block_at(running, number)), new = sums_of(out);
    running->won += new.won - old.won, running->shared += new.shared - old.shared;
    running->in_doubt += new.in_doubt - old.in_doubt;
    running->neg[number] = new.neg, running->pos[number] = new.pos;
    running->blocks[number] = block;
    running->unpinned += unpinned - running->sizes_unpinned[number];
    running->sizes[number] = (uint8_t)out.n, running->sizes_unpinned[number] = (uint8_t)unpinned;
    running->lowest[number] = block.lo[0];
    return true;
}

static void free_running(Running *running) {
    if (!running) return;
    free(running->blocks), free(running->sizes), free(running->sizes_unpinned);
    free(running->lowest), free(running->neg), free(running->pos), free(running);
}

/* For a table with buckets. Return NULL for want of memory, or if pins crowd one cell. */
static Running *new_running(Table table, const Grid *grid) {
    size_t most = table.n / BLOCK_FILL + 1;
    Running *running = calloc(1, sizeof *running);
    if (!running) return NULL;
    *running = (Running){
        .level = grid->level,
        .blocks = malloc(most * sizeof(Block)),
        .sizes = calloc(most, 1),
        .sizes_unpinned = calloc(most, 1),
        .lowest = malloc(most * sizeof(double)),
        .neg = malloc(most * sizeof(Amount)),
        .pos = malloc(most * sizeof(Amount)),
    };
    bool fine = running->blocks && running->sizes && running->sizes_unpinned && running->lowest &&
                running->neg && running->pos;
    for (size_t first = 0, stop; fine && first < table.n; first = stop) {
        stop = LESSER(first + BLOCK_FILL, table.n);
        while (stop < table.n && share_a_cell(grid, table.lo[stop - 1], table.lo[stop])) stop++;
        Table both[] = {part_of(table, first, stop), part_of(table, 0, 0)};
        fine = stop - first < BLOCK_ROOM && fill_block(running, running->n_blocks++, both, *grid);
    }
    return fine ? running : (free_running(running), NULL);
}

/* For a row that no bucket holds. */
static bool insert_row(Running *running, size_t number, double score, bool positive,
                       const Grid *grid) {
    number +=
        number + 1 < running->n_blocks && share_a_cell(grid, score, running->lowest[number + 1]);
    Amount neg = !positive, pos = positive;
    Table both[] = {block_at(running, number), {&score, &score, &neg, &pos, 1}};
    return fill_block(running, number, both, *grid) && running->unpinned <= grid->budget;
}

/* Return false if no bucket holds the row. */
INLINE bool count_row(Running *running, size_t number, double score, bool positive) {
    Block *block = running->blocks + number;
    Amount *own = positive ? block->pos : block->neg, *other = positive ? block->neg : block->pos;
    int64_t at = -1, turn = -(int64_t)!positive;
#pragma omp simd reduction(+ : at)
    for (int k = 0; k < BLOCK_ROOM; k++) at += block->lo[k] <= score;
    if (at < 0 || score > block->hi[at]) return false;
    Amount won = 0; /* a positive wins over those below it, and a negative loses to those above */
#pragma omp simd reduction(+ : won)
    for (int64_t k = 0; k < BLOCK_ROOM; k++) won += other[k] & -(Amount)((k ^ turn) < (at ^ turn));
    running->won += won, running->shared += other[at];
    running->in_doubt += other[at] & -(Amount)(block->lo[at] < block->hi[at]);
    own[at]++, running->neg[number] += !positive, running->pos[number] += positive;
    return true;
}

/* Return false if the table has outgrown a block or its level. It is of no more use then. */
VECTORISED bool run_on(Running *running, const Grid *grid, const void *scores, bool narrow,
                       const uint8_t *truth, size_t n) {
    for (size_t first = 0; first < n; first += AT_ONCE) {
        /* Rows look for their blocks side by side, and all are fetched before any is used. */
        size_t size = LESSER(n - first, AT_ONCE), numbers[AT_ONCE] = {0};
        double some[AT_ONCE];
        for (size_t i = 0; i < size; i++) some[i] = score_at(scores, first + i, narrow) + 0.0;
        for (size_t left = running->n_blocks; left > 1; left -= left / 2)
            for (size_t i = 0; i < size; i++)
                numbers[i] +=
                    left / 2 & -(size_t)(running->lowest[numbers[i] + left / 2] <= some[i]);
        for (size_t i = 0; i < size; i++) {
            const Block *block = running->blocks + numbers[i];
            const Amount *other = truth[first + i] ? block->neg : block->pos;
            for (size_t k = 0; k < BLOCK_ROOM; k += 8) PREFETCH(block->lo + k), PREFETCH(other + k);
        }
        for (size_t i = 0; i < size; i++)
            if (!count_row(running, numbers[i], some[i], truth[first + i]) &&
                !insert_row(running, numbers[i], some[i], truth[first + i], grid))
                return false;
    }
    return true;
}

static Pairs running_pairs(const Running *running) {
    Sums all = {0, 0, running->won, running->shared, running->in_doubt};
    UNROLLED for (size_t i = 0; i < running->n_blocks; i++) {
        all.won += all.neg * running->pos[i];
        all.neg += running->neg[i], all.pos += running->pos[i];
    }
    return pairs_in(all);
}
