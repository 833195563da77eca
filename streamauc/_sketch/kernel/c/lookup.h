/* Counting the rows that fall within a table's buckets, so that few need sorting.
 *
 * A score's key picks a page, and the page's own width of slot picks a slot. A slot stands for its
 * fullest bucket, whose ends confirm the guess. So a wrong guess only costs time.
 *
 * Cells are alike in width, so a slot does for each, and has the counters itself. Adaptive buckets
 * are `uneven`, and need several slots each. There a slot only names its bucket, or if many crowd
 * into it, an index of their own.
 */

enum { LEAST_PAGE_BITS = 8, SPARE_SLOTS = 1 << 18, MOST_INDEXED = 1 << 20 };
enum { CROWD = 16, MOST_NESTED = 3 };

/* A key's slot is its high bits plus an offset, which wraps around. */
typedef struct {
    uint32_t offset, shift;
} Page;

typedef struct Index {
    bool narrow, uneven;
    uint64_t origin, last_key;
    unsigned page_bits;
    size_t n_buckets, n_slots, n_places, n_inner;
    Page *pages;
    /* For each slot, its bucket, or MOST_INDEXED plus the number of an inner index. */
    uint32_t *buckets;
    struct Index **inner;
    /* Rows are counted in places: buckets if `uneven`, or else slots. For each, the first key that
     * it holds and how many, at the keys' width. */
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
    size_t i = 0, slots = 0, budget = index->uneven ? 4 * table->n : SPARE_SLOTS,
           spare = 2 * budget;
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
        double wanted = share / total * (double)budget;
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
}

static void note_spans(Index *index, const Table *table) {
    for (size_t place = 0; place < index->n_places; place++) {
        size_t i = index->uneven ? place : index->buckets[place];
        double lo = end_of(index, table->lo[i], INFINITY),
               hi = end_of(index, table->hi[i], -INFINITY);
        uint64_t first = index->narrow ? narrow_key((float)lo) : wide_key(lo);
        uint64_t keys =
            lo <= hi ? (index->narrow ? narrow_key((float)hi) : wide_key(hi)) - first + 1 : 0;
        uint32_t narrow_span[] = {(uint32_t)first, (uint32_t)keys};
        uint64_t wide_span[] = {first, keys};
        if (index->narrow)
            memcpy((uint32_t *)index->spans + 2 * place, narrow_span, sizeof narrow_span);
        else memcpy((uint64_t *)index->spans + 2 * place, wide_span, sizeof wide_span);
    }
}

static void free_index(Index *index) {
    if (!index) return;
    while (index->n_inner) free_index(index->inner[--index->n_inner]);
    free(index->pages), free(index->buckets), free(index->inner), free(index->spans), free(index);
}

/* All but the spans. The table's buckets are numbered from `first`. */
static Index *new_slots(const Table *table, size_t first, bool weighted, double rows, bool narrow,
                        bool uneven, int depth) {
    Index *index = calloc(1, sizeof *index);
    if (!index) return NULL;
    *index =
        (Index){.narrow = narrow, .uneven = uneven, .last_key = UINT64_MAX, .n_buckets = table->n};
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
        index->inner = malloc((table->n / CROWD + 1) * sizeof *index->inner);
    }
    if (!index->buckets || !index->inner) return free_index(index), NULL;
    give_slots_out(index, table, weighted);
    for (size_t slot = 0; first && slot < index->n_slots; slot++)
        index->buckets[slot] += (uint32_t)first;

#define SLOT(i) slot_of(index, key_in(index, table->lo[i]))
    for (size_t i = 0; uneven && depth < MOST_NESTED && i + CROWD <= table->n; i += CROWD) {
        size_t slot = SLOT(i), start = i, stop = i + CROWD;
        if (SLOT(stop - 1) != slot) continue;
        while (start && i - start < CROWD && SLOT(start - 1) == slot) start--;
        while (stop < table->n && SLOT(stop) == slot) stop++;
        Table crowd = part_of(*table, start, stop);
        Index *inner = new_slots(&crowd, first + start, weighted, rows, narrow, true, depth + 1);
        if (!inner) return free_index(index), NULL;
        index->buckets[slot] = (uint32_t)(MOST_INDEXED + index->n_inner);
        index->inner[index->n_inner++] = inner, i = stop - CROWD;
    }
    return index;
}

/* For a table of 1 to MOST_INDEXED buckets. Return NULL for want of memory. */
static Index *new_index(const Table *table, bool weighted, double rows, bool narrow, bool uneven) {
    Index *index = new_slots(table, 0, weighted, rows, narrow, uneven, 0);
    if (!index) return NULL;
    index->n_places = uneven ? table->n : index->n_slots;
    index->spans = malloc(index->n_places * 2 * (narrow ? sizeof(float) : sizeof(double)));
    if (!index->spans) return free_index(index), NULL;
    note_spans(index, table);
    return index;
}

/* `key` counts from the index's first page. */
INLINE size_t bucket_of(const Index *index, uint64_t key) {
    size_t bucket = index->buckets[slot_of(index, key)];
    while (RARELY(bucket >= MOST_INDEXED)) {
        key += index->origin, index = index->inner[bucket - MOST_INDEXED];
        key = LESSER(key - index->origin, index->last_key);
        bucket = index->buckets[slot_of(index, key)];
    }
    return bucket;
}

enum { STRETCH = 512 };

/* What can be worked out for many rows at once comes first, and then each row takes few steps. */
#define GUESS(Key, guess) \
    for (size_t i = 0; i < size; i++) { \
        keys[i] = (Key)key_at(scores, first + i, sizeof(Key) == 4); \
        guesses[i] = LESSER((guess) - (Key)index.origin, (Key)index.last_key); \
    }

#define COUNT(Key, guess) \
    for (size_t first = 0; first < n; first += STRETCH) { \
        const Key *spans = index.spans; \
        size_t size = LESSER(n - first, STRETCH); \
        Key keys[STRETCH], guesses[STRETCH]; \
        uint8_t sides[STRETCH]; \
        for (size_t i = 0; i < size; i++) sides[i] = truth[first + i] & 1; \
        GUESS(Key, guess) \
        UNROLLED for (size_t i = 0; i < size; i++) guesses[i] = \
            (Key)(uneven ? bucket_of(&index, guesses[i]) : slot_of(&index, guesses[i])); \
        UNROLLED for (size_t i = 0; i < size; i++) { \
            size_t at = 2 * (size_t)guesses[i]; \
            if (RARELY(keys[i] - spans[at] >= spans[at + 1] || (closed && closed[at / 2]))) \
                missed[misses++] = (int64_t)(first + i); \
            else if (weights) ((double *)counters)[at + sides[i]] += weights[first + i]; \
            else ((uint32_t *)counters)[at + sides[i]]++; \
        } \
    }

INLINE size_t count_as(Index index, bool uneven, const void *scores, const uint8_t *truth,
                       const double *weights, const uint8_t *closed, size_t n, void *counters,
                       int64_t *missed) {
    size_t misses = 0;
    if (index.narrow) COUNT(uint32_t, keys[i])
    else COUNT(uint64_t, stretched_key(((const double *)scores)[first + i]))
    return misses;
}

/* There are two counters for each place: uint32, or with weights float64. Note the
 * numbers of the rows that are left uncounted, and return how many they are. A place that is
 * `closed` takes none. */
VECTORISED size_t count(const Index *index, const void *scores, const uint8_t *truth,
                        const double *weights, const uint8_t *closed, size_t n, void *counters,
                        int64_t *missed) {
#define COUNT_AS(uneven, weights, closed) \
    count_as(*index, uneven, scores, truth, weights, closed, n, counters, missed)
    if (!index->uneven && closed) return COUNT_AS(false, weights, closed);
    if (!index->uneven)
        return weights ? COUNT_AS(false, weights, NULL) : COUNT_AS(false, NULL, NULL);
    return weights || closed ? COUNT_AS(true, weights, closed) : COUNT_AS(true, NULL, NULL);
}

#define LOCATE(Key, guess) \
    for (size_t first = 0; first < n; first += STRETCH) { \
        const Key *spans = index.spans; \
        size_t size = LESSER(n - first, STRETCH); \
        Key keys[STRETCH], guesses[STRETCH]; \
        GUESS(Key, guess) \
        UNROLLED for (size_t i = 0; i < size; i++) { \
            size_t slot = slot_of(&index, guesses[i]), bucket = bucket_of(&index, guesses[i]); \
            size_t at = 2 * (index.uneven ? bucket : slot); \
            homes[first + i] = keys[i] - spans[at] < spans[at + 1] ? bucket : index.n_buckets; \
        } \
    }

/* Give each score's bucket, or if none is found, the number of buckets. */
VECTORISED void locate(const Index *given, const void *scores, size_t n, uint64_t *restrict homes) {
    const Index index = *given;
    if (index.narrow) LOCATE(uint32_t, keys[i])
    else LOCATE(uint64_t, stretched_key(((const double *)scores)[first + i]))
}

#define CLOSE_FULL(Counter, neg, pos) \
    for (size_t i = 0; i < n; i++) { \
        const Counter *own = (const Counter *)counters + 2 * i; \
        closed[i] = (own[0] > neg) | (own[1] > pos); \
    }

/* Close the places of several scores that have more of a class than `most`. Return if any is. */
VECTORISED bool close_full(const Index *index, const void *counters, bool with_weights,
                           const double *most, uint8_t *restrict closed) {
    size_t n = index->n_places;
    int32_t rows[2];
    for (int side = 0; side < 2; side++)
        rows[side] = most[side] >= 0 && most[side] < INT32_MAX ? (int32_t)most[side] : INT32_MAX;
    if (with_weights) CLOSE_FULL(double, most[0], most[1])
    else CLOSE_FULL(int32_t, rows[0], rows[1])
    bool any = false;
    for (uint8_t *at = closed; (at = memchr(at, 1, (size_t)(closed + n - at))); at++) {
        size_t place = 2 * (size_t)(at - closed) + 1;
        any |= *at = (index->narrow ? ((uint32_t *)index->spans)[place]
                                    : ((uint64_t *)index->spans)[place]) > 1;
    }
    return any;
}

/* Return if the place of any of these scores is one that `close_full` would close. */
static bool is_overfull(const Index *index, const void *scores, size_t n, const void *counters,
                        bool with_weights, const double *most) {
    for (size_t i = 0; i < n; i++) {
        uint64_t key = key_in(index, score_at(scores, i, index->narrow));
        size_t at = 2 * (index->uneven ? bucket_of(index, key) : slot_of(index, key));
        for (size_t side = 0; side < 2; side++) {
            double gain = with_weights ? ((const double *)counters)[at + side]
                                       : ((const uint32_t *)counters)[at + side];
            if (!(gain > most[side])) continue;
            uint64_t keys = index->narrow ? ((const uint32_t *)index->spans)[at + 1]
                                          : ((const uint64_t *)index->spans)[at + 1];
            if (keys > 1) return true;
        }
    }
    return false;
}

/* Add each place's counters to its bucket's counts. */
static void add_counters(const Index *index, const void *counters, bool with_weights, Table table,
                         bool weighted) {
    for (size_t at = 0; at < 2 * index->n_places; at++) {
        Amount *sum =
            (at % 2 ? table.pos : table.neg) + (index->uneven ? at / 2 : index->buckets[at / 2]);
        Amount more =
            with_weights ? ((const Amount *)counters)[at] : ((const uint32_t *)counters)[at];
        *sum = plus(*sum, weighted && !with_weights ? bits_of((double)more) : more, weighted);
    }
}
