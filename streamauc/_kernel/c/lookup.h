/* Counting the rows that fall within a table's buckets, so that few need sorting.
 *
 * A score's key picks a page, and the page's own width of slot picks a slot. A slot stands for its
 * fullest bucket, whose ends confirm the guess. So a wrong guess only costs time.
 */

enum { LEAST_PAGE_BITS = 8, SPARE_SLOTS = 1 << 18, MOST_INDEXED = 1 << 20 };

/* A key's slot is its high bits plus an offset, which wraps around. */
typedef struct {
    uint32_t offset, shift;
} Page;

typedef struct {
    bool narrow;
    uint64_t origin, last_key;
    unsigned page_bits;
    size_t n_buckets, n_slots;
    Page *pages;
    /* For each slot, its bucket; and the first key that this holds and how many, at the keys'
     * width. */
    uint32_t *buckets;
    void *spans;
} Index;

/* Just below 1 and 100, cells follow the distance left. Each such stretch gets 64 exponents. */
INLINE uint64_t stretched_key(double score) {
    double size = fabs(score), ceiling = size < 1 ? 1 : 100, half = ceiling / 2;
    uint64_t near = -(uint64_t)((size >= half) & (size < ceiling)), sign = -(bits_of(score) >> 63);
    uint64_t key = (near & (2 * bits_of(half) - bits_of(ceiling - size))) | (~near & bits_of(size));
    key += ((uint64_t)(size >= 1) + (uint64_t)(size >= 100)) << 58;
    return (((key >> 1) ^ sign) - sign) ^ (uint64_t)1 << 63;
}

/* A key counted from the first page. Those outside the table go to its last page. */
INLINE uint64_t key_in(const Index *index, double score) {
    uint64_t key =
        (index->narrow ? narrow_key((float)score) : stretched_key(score)) - index->origin;
    return LESSER(key, index->last_key);
}

INLINE size_t slot_of(const Index *index, uint64_t key) {
    Page page = index->pages[key >> index->page_bits];
    return (uint32_t)(key >> page.shift) + page.offset;
}

/* A bucket's end, rounded inwards to the scores' type. The ends cross if it holds no such value. */
INLINE double end_of(const Index *index, double end, float inwards) {
    float near = (float)end;
    if (!index->narrow || near == end) return end;
    return (inwards > 0) == (near < end) ? nextafterf(near, inwards) : near;
}

INLINE double mass_of(const Table *table, size_t i, bool weighted) {
    Amount sum = plus(table->neg[i], table->pos[i], weighted);
    return weighted ? float_of(sum) : (double)(int64_t)sum;
}

/* Give each page slots that are just narrow enough to part its busy buckets. They are as wide as
 * they can be, since lookups are only fast while the slots in use fit the processor's cache. */
static void lay_out_pages(Index *index, const Table *table, bool weighted, double rows) {
    double total = 0;
    for (size_t i = 0; i < table->n; i++) total += mass_of(table, i, weighted);
    double busy = total * GREATER(4 / rows, 1 / (8.0 * (double)table->n));
    size_t i = 0, slots = 0, spare = 2 * SPARE_SLOTS;
    bool after_empty = false;
    for (uint64_t page = 0; page <= index->last_key >> index->page_bits; page++) {
        size_t first = i;
        unsigned parting = index->page_bits + 1;
        uint64_t key, below = UINT64_MAX;
        double share = 0;
        for (; i < table->n && (key = key_in(index, table->lo[i])) >> index->page_bits <= page;
             i++) {
            double mass = mass_of(table, i, weighted);
            share += mass;
            if (!(mass >= busy)) continue;
            parting = LESSER(parting, bit_length((key ^ below) | 1));
            below = key_in(index, table->hi[i]);
        }
        /* Pages in which no bucket starts share a slot. */
        slots -= i == first && after_empty;
        after_empty = i == first;
        double wanted = share / total * SPARE_SLOTS;
        size_t extra = wanted >= 0 && wanted < (double)spare ? (size_t)wanted : 0;
        unsigned least = bit_length((i - first) / 4), most = bit_length(i - first + extra);
        unsigned bits = LESSER(GREATER(index->page_bits + 1 - parting, least), most);
        bits = LESSER(bits, index->page_bits);
        index->pages[page] = (Page){(uint32_t)(slots - (page << bits)), index->page_bits - bits};
        slots += (size_t)1 << bits;
        spare -= extra;
    }
    index->n_slots = slots;
}

static void give_slots_out(Index *index, const Table *table, bool weighted) {
    size_t given = 0;
    double fullest = 0;
    for (size_t i = 0; i < table->n; i++) {
        double lo = end_of(index, table->lo[i], INFINITY),
               hi = end_of(index, table->hi[i], -INFINITY);
        double mass = mass_of(table, i, weighted);
        size_t first = slot_of(index, key_in(index, lo)),
               stop = slot_of(index, key_in(index, hi)) + 1;
        if (!(lo <= hi) || stop < given) continue;
        /* Only the last slot given out can have another claim. Unclaimed ones go along. */
        for (size_t slot = given - (first < given && mass > fullest); slot < stop; slot++) {
            index->buckets[slot] = (uint32_t)i;
            fullest = mass;
        }
        given = stop;
    }
    for (size_t slot = 0; slot < index->n_slots; slot++) {
        size_t i = index->buckets[slot];
        double lo = end_of(index, table->lo[i], INFINITY),
               hi = end_of(index, table->hi[i], -INFINITY);
        uint64_t first = index->narrow ? narrow_key((float)lo) : wide_key(lo);
        uint64_t keys =
            lo <= hi ? (index->narrow ? narrow_key((float)hi) : wide_key(hi)) - first + 1 : 0;
        uint32_t narrow_span[] = {(uint32_t)first, (uint32_t)keys};
        uint64_t wide_span[] = {first, keys};
        if (index->narrow)
            memcpy((uint32_t *)index->spans + 2 * slot, narrow_span, sizeof narrow_span);
        else memcpy((uint64_t *)index->spans + 2 * slot, wide_span, sizeof wide_span);
    }
}

static void free_index(Index *index) {
    if (index) free(index->pages), free(index->buckets), free(index->spans), free(index);
}

/* For a table of 1 to MOST_INDEXED buckets. Return NULL for want of memory. */
static Index *new_index(const Table *table, bool weighted, double rows, bool narrow) {
    Index *index = calloc(1, sizeof *index);
    if (!index) return NULL;
    *index = (Index){.narrow = narrow, .last_key = UINT64_MAX, .n_buckets = table->n};
    uint64_t lowest = key_in(index, table->lo[0]), highest = key_in(index, table->hi[table->n - 1]);
    highest = GREATER(lowest, highest);
    /* At most 2^18 pages: of 1/512 of an exponent for float32, and 1/32 for float64. */
    unsigned range_bits = GREATER(bit_length(highest - lowest), LEAST_PAGE_BITS);
    index->page_bits = LESSER(range_bits - LEAST_PAGE_BITS, narrow ? 14u : 46u);
    index->origin = lowest >> index->page_bits << index->page_bits;
    index->last_key = highest - index->origin;
    index->pages = malloc(((size_t)(index->last_key >> index->page_bits) + 1) * sizeof(Page));
    if (index->pages) {
        lay_out_pages(index, table, weighted, rows);
        index->buckets = calloc(index->n_slots, sizeof(uint32_t));
        index->spans = malloc(index->n_slots * 2 * (narrow ? sizeof(float) : sizeof(double)));
    }
    if (!index->buckets || !index->spans) return free_index(index), NULL;
    give_slots_out(index, table, weighted);
    return index;
}

enum { STRETCH = 512 };

/* What can be worked out for many rows at once comes first, and then each row takes few steps. */
#define COUNT(Key, guess) \
    for (size_t first = 0; first < n; first += STRETCH) { \
        const Key *spans = index.spans; \
        size_t size = LESSER(n - first, STRETCH); \
        Key keys[STRETCH], guesses[STRETCH]; \
        uint8_t sides[STRETCH]; \
        for (size_t i = 0; i < size; i++) sides[i] = truth[first + i] & 1; \
        for (size_t i = 0; i < size; i++) { \
            keys[i] = (Key)key_at(scores, first + i, sizeof(Key) == 4); \
            guesses[i] = LESSER((guess) - (Key)index.origin, (Key)index.last_key); \
        } \
        UNROLLED for (size_t i = 0; i < size; i++) { \
            size_t at = 2 * slot_of(&index, guesses[i]); \
            if (RARELY(keys[i] - spans[at] >= spans[at + 1])) \
                missed[misses++] = (int64_t)(first + i); \
            else if (weights) ((double *)counters)[at + sides[i]] += weights[first + i]; \
            else ((uint32_t *)counters)[at + sides[i]]++; \
        } \
    }

INLINE size_t count_as(Index index, const void *scores, const uint8_t *truth, const double *weights,
                       size_t n, void *counters, int64_t *missed) {
    size_t misses = 0;
    if (index.narrow) COUNT(uint32_t, keys[i])
    else COUNT(uint64_t, stretched_key(((const double *)scores)[first + i]))
    return misses;
}

/* There are two counters for each slot: uint32, or with weights float64. Note the
 * numbers of the rows that are left uncounted, and return how many they are. */
VECTORISED size_t count(const Index *index, const void *scores, const uint8_t *truth,
                        const double *weights, size_t n, void *counters, int64_t *missed) {
    return weights ? count_as(*index, scores, truth, weights, n, counters, missed)
                   : count_as(*index, scores, truth, NULL, n, counters, missed);
}

/* Add each slot's counters to its bucket's counts. */
static void add_counters(const Index *index, const void *counters, bool with_weights, Table table,
                         bool weighted) {
    for (size_t place = 0; place < 2 * index->n_slots; place++) {
        Amount *sum = (place % 2 ? table.pos : table.neg) + index->buckets[place / 2];
        Amount more =
            with_weights ? ((const Amount *)counters)[place] : ((const uint32_t *)counters)[place];
        *sum = plus(*sum, weighted && !with_weights ? bits_of((double)more) : more, weighted);
    }
}
