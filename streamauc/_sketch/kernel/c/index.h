/* Builds an index that finds a score's bucket in a few steps. counting.h uses it.
 *
 * The high bits of a score's key (see common.h) pick a page. Each page is divided into slots of its
 * own width, and the low bits pick one of those. A slot stands for the fullest bucket in it. That
 * is only a guess, which the bucket's range of keys confirms, so a wrong guess costs nothing but
 * time.
 *
 * A bin is a pair of counters for one bucket's rows. Cells are alike in width, so one slot does for
 * each, and the slots themselves are the bins. Adaptive buckets differ in width and need several
 * slots each. There the bins are the buckets, and a slot only names its bucket, or an inner index
 * if many crowd into it.
 */
#pragma once

#include "common.h"

enum {
    MAX_INDEXED = 1 << 20,
    /* The table's range of keys is divided into about 2^8 pages, or more. */
    MIN_PAGE_COUNT_BITS = 8,
    /* A page spans at most 1/512 of a power of 2 for float32, and 1/32 for float64. It takes 2^18
     * pages of that size to cover all keys, so no index has more. */
    MAX_PAGE_BITS_FLOAT32 = 14,
    MAX_PAGE_BITS_FLOAT64 = 46,
    /* A page may have a slot for each bucket, and a part of these in proportion to its rows. */
    EXTRA_SLOTS = 1 << 18,
    EXTRA_SLOTS_PER_ADAPTIVE_BUCKET = 4,
    /* A slot in which this many adaptive buckets start may get an inner index. */
    CROWDED_SLOT = 16,
    MAX_INDEX_DEPTH = 3,
};

/* A key's slot is its bits above `shift`, plus an offset. The sum wraps around. */
typedef struct {
    uint32_t offset;
    uint32_t shift;
} Page;

/* The index of one table, for one type of score. */
typedef struct Index {
    bool is_float32;
    bool adaptive;
    /* Keys are counted from `origin`, where the first page starts, and go up to `last_key`. */
    uint64_t origin;
    uint64_t last_key;
    /* A page covers 2^page_bits keys. */
    unsigned page_bits;
    size_t n_buckets;
    size_t n_slots;
    size_t n_bins;
    size_t n_inner;
    Page *pages;
    /* For each slot, this has its bucket, or MAX_INDEXED plus the number of an inner index. */
    uint32_t *buckets;
    struct Index **inner;
    /* For each bin, this has the first key of its bucket and then how many keys that covers. They
     * are as wide as the scores. An inner index has none. */
    void *ranges;
} Index;

/* What an index is built for, besides its table. */
typedef struct {
    bool weighted;
    bool is_float32;
    bool adaptive;
    /* How many rows the whole table has. */
    double rows;
} IndexOptions;

/* Return the key by which a float64 score finds its slot.
 *
 * Just below 1 and 100, cells follow the distance that is left to that ceiling, and so does this
 * key. To make room, the keys above each ceiling are moved up by 64 exponents. */
INLINE uint64_t stretched_key(double score) {
    double size = fabs(score);
    double ceiling = size < 1 ? 1 : 100;
    double half = ceiling / 2;
    uint64_t if_near = mask_if((size >= half) & (size < ceiling));
    uint64_t if_negative = mask_if(bits_of(score) >> 63);
    /* This equals the bits of `size` at `half`, and rises as the distance to the ceiling falls. */
    uint64_t near_key = 2 * bits_of(half) - bits_of(ceiling - size);
    uint64_t key = (if_near & near_key) | (~if_near & bits_of(size)); /* near ? near_key : size */
    uint64_t ceilings_passed = (uint64_t)(size >= 1) + (uint64_t)(size >= 100);
    key += ceilings_passed << 58; /* The exponent starts at bit 52, and 64 is 2^6. */
    /* Halve the key to free a bit, negate it if the score is negative, and add 2^63. */
    uint64_t signed_key = ((key >> 1) ^ if_negative) - if_negative;
    return signed_key ^ (uint64_t)1 << 63;
}

/* Return a score's key, counted from the first page. Scores outside the pages get `last_key`. */
INLINE uint64_t relative_key(const Index *index, double score) {
    uint64_t key = index->is_float32 ? float32_key((float)score) : stretched_key(score);
    return LESSER(key - index->origin, index->last_key);
}

/* Return the slot of a relative key. */
INLINE size_t slot_of(const Index *index, uint64_t key) {
    Page page = index->pages[key >> index->page_bits];
    return (uint32_t)(key >> page.shift) + page.offset;
}

/* Return the slot of a score. */
INLINE size_t slot_of_score(const Index *index, double score) {
    return slot_of(index, relative_key(index, score));
}

/* Round a bucket's end to the type of the scores, in the direction of the infinity `inwards`. The
 * two ends cross if the bucket holds no score of that type. */
INLINE double round_end(const Index *index, double end, float inwards) {
    float nearest = (float)end;
    if (!index->is_float32 || nearest == end) {
        return end;
    }
    bool went_outwards = (inwards > 0) == (nearest < end);
    return went_outwards ? nextafterf(nearest, inwards) : nearest;
}

/* Return a bucket's count of both classes. */
INLINE double bucket_total(const Table *table, size_t i, bool weighted) {
    return count_as_double(add_counts(table->neg[i], table->pos[i], weighted), weighted);
}

/* The buckets that start in one page. */
typedef struct {
    size_t n_buckets;
    double total;
    /* With 2^parting_bits slots, no two of the busy ones would share a slot. */
    unsigned parting_bits;
} PageContents;

/* Look through a page's buckets, from `first` on. One is busy if its total is `busy` or more. */
INLINE PageContents scan_page(const Index *index, uint64_t page, const Table *table, size_t first,
                              bool weighted, double busy) {
    unsigned least_difference = index->page_bits + 1;
    uint64_t last_busy_key = UINT64_MAX;
    double page_total = 0;
    size_t i = first;
    for (; i < table->length; i++) {
        uint64_t key = relative_key(index, table->lo[i]);
        if (key >> index->page_bits > page) {
            break;
        }
        double total = bucket_total(table, i, weighted);
        page_total += total;
        if (total >= busy) {
            least_difference = LESSER(least_difference, bit_length((key ^ last_busy_key) | 1));
            last_busy_key = relative_key(index, table->hi[i]);
        }
    }
    return (PageContents){i - first, page_total, index->page_bits + 1 - least_difference};
}

/* Give each page slots that are just narrow enough to part its busy buckets. They are as wide as
 * they can be, since lookups are only fast while the slots in use fit the processor's cache. */
static void lay_out_pages(Index *index, const Table *table, IndexOptions options) {
    double total = 0;
    for (size_t i = 0; i < table->length; i++) {
        total += bucket_total(table, i, options.weighted);
    }
    /* A busy bucket has at least the weight of 4 rows, and 1/8 of that of the mean bucket. */
    double busy = total * GREATER(4 / options.rows, 1 / (8.0 * (double)table->length));
    size_t budget = index->adaptive ? EXTRA_SLOTS_PER_ADAPTIVE_BUCKET * table->length : EXTRA_SLOTS;
    size_t extra_left = 2 * budget; /* Only junk counts could use this up. */

    size_t next_bucket = 0;
    size_t n_slots = 0;
    bool after_empty_page = false;
    for (uint64_t page = 0; page <= index->last_key >> index->page_bits; page++) {
        PageContents contents = scan_page(index, page, table, next_bucket, options.weighted, busy);
        next_bucket += contents.n_buckets;

        /* Neighbouring pages in which no bucket starts share one slot. */
        bool is_empty = contents.n_buckets == 0;
        if (is_empty && after_empty_page) {
            n_slots--;
        }
        after_empty_page = is_empty;

        double wanted = contents.total / total * (double)budget;
        size_t extra = wanted >= 0 && wanted < (double)extra_left ? (size_t)wanted : 0;
        extra_left -= extra;
        unsigned bits = GREATER(contents.parting_bits, bit_length(contents.n_buckets / 4));
        bits = LESSER(bits, bit_length(contents.n_buckets + extra));
        bits = LESSER(bits, index->page_bits);
        index->pages[page].offset = (uint32_t)(n_slots - (page << bits));
        index->pages[page].shift = index->page_bits - bits;
        n_slots += (size_t)1 << bits;
    }
    index->n_slots = n_slots;
}

/* Give each slot to the fullest bucket that reaches into it, or else to the next bucket. */
static void assign_slots(Index *index, const Table *table, bool weighted) {
    size_t n_assigned = 0;
    double last_total = 0;
    for (size_t i = 0; i < table->length; i++) {
        double lo = round_end(index, table->lo[i], INFINITY);
        double hi = round_end(index, table->hi[i], -INFINITY);
        double total = bucket_total(table, i, weighted);
        size_t first = slot_of_score(index, lo);
        size_t stop = slot_of_score(index, hi) + 1;
        if (!(lo <= hi) || stop < n_assigned) {
            continue;
        }
        /* Of the slots that have a bucket, only the last can be reached by this one too. */
        bool takes_last_slot = first < n_assigned && total > last_total;
        for (size_t slot = n_assigned - takes_last_slot; slot < stop; slot++) {
            index->buckets[slot] = (uint32_t)i;
            last_total = total;
        }
        n_assigned = stop;
    }
}

/* Return the bucket whose rows a bin counts. */
INLINE size_t bucket_of_bin(const Index *index, size_t bin) {
    return index->adaptive ? bin : index->buckets[bin];
}

/* Write the range of keys that each bin takes. */
static void write_ranges(Index *index, const Table *table) {
    bool is_float32 = index->is_float32;
    for (size_t bin = 0; bin < index->n_bins; bin++) {
        size_t bucket = bucket_of_bin(index, bin);
        double lo = round_end(index, table->lo[bucket], INFINITY);
        double hi = round_end(index, table->hi[bucket], -INFINITY);
        uint64_t first_key = is_float32 ? float32_key((float)lo) : float64_key(lo);
        uint64_t last_key = is_float32 ? float32_key((float)hi) : float64_key(hi);
        uint64_t n_keys = lo <= hi ? last_key - first_key + 1 : 0;
        store_key(index->ranges, 2 * bin, first_key, is_float32);
        store_key(index->ranges, 2 * bin + 1, n_keys, is_float32);
    }
}

/* Free an index, which may be NULL or only partly allocated. */
static void free_index(Index *index) {
    if (!index) {
        return;
    }
    for (size_t i = 0; i < index->n_inner; i++) {
        free_index(index->inner[i]);
    }
    free(index->pages);
    free(index->buckets);
    free(index->inner);
    free(index->ranges);
    free(index);
}

/* Choose where the pages start, how wide they are, and where they end. */
static void choose_pages(Index *index, const Table *table) {
    /* With these values, `relative_key` gives the plain key. */
    index->origin = 0;
    index->last_key = UINT64_MAX;
    uint64_t lowest = relative_key(index, table->lo[0]);
    uint64_t highest = relative_key(index, table->hi[table->length - 1]);
    highest = GREATER(lowest, highest);

    unsigned range_bits = GREATER(bit_length(highest - lowest), MIN_PAGE_COUNT_BITS);
    unsigned max_page_bits = index->is_float32 ? MAX_PAGE_BITS_FLOAT32 : MAX_PAGE_BITS_FLOAT64;
    index->page_bits = LESSER(range_bits - MIN_PAGE_COUNT_BITS, max_page_bits);
    index->origin = lowest >> index->page_bits << index->page_bits;
    index->last_key = highest - index->origin;
}

/* Make the pages and slots of a table whose buckets are numbered from `first_bucket`. Return false
 * for want of memory. */
static bool build_slots(Index *index, const Table *table, size_t first_bucket,
                        IndexOptions options) {
    choose_pages(index, table);
    size_t n_pages = (size_t)(index->last_key >> index->page_bits) + 1;
    index->pages = malloc(n_pages * sizeof(Page));
    if (!index->pages) {
        return false;
    }
    lay_out_pages(index, table, options);
    index->buckets = calloc(index->n_slots, sizeof(uint32_t));
    if (!index->buckets) {
        return false;
    }
    assign_slots(index, table, options.weighted);
    if (first_bucket > 0) {
        for (size_t slot = 0; slot < index->n_slots; slot++) {
            index->buckets[slot] += (uint32_t)first_bucket;
        }
    }
    return true;
}

static Index *new_index_without_bins(const Table *table, size_t first_bucket, IndexOptions options,
                                     int depth);

/* Give each crowded slot an inner index of its buckets. Return false for want of memory. */
static bool build_inner_indexes(Index *index, const Table *table, size_t first_bucket,
                                IndexOptions options, int depth) {
    index->inner = malloc((table->length / CROWDED_SLOT + 1) * sizeof *index->inner);
    if (!index->inner) {
        return false;
    }
    size_t stop = 0;
    while (stop + CROWDED_SLOT <= table->length) {
        size_t start = stop;
        stop += CROWDED_SLOT;
        size_t slot = slot_of_score(index, table->lo[start]);
        if (slot_of_score(index, table->lo[stop - 1]) != slot) {
            continue;
        }
        /* Take in the slot's other buckets, on both sides. */
        size_t least_start = start - LESSER(start, CROWDED_SLOT);
        while (start > least_start && slot_of_score(index, table->lo[start - 1]) == slot) {
            start--;
        }
        while (stop < table->length && slot_of_score(index, table->lo[stop]) == slot) {
            stop++;
        }
        Table crowd = slice_table(*table, start, stop);
        Index *inner = new_index_without_bins(&crowd, first_bucket + start, options, depth + 1);
        if (!inner) {
            return false;
        }
        index->buckets[slot] = (uint32_t)(MAX_INDEXED + index->n_inner);
        index->inner[index->n_inner] = inner;
        index->n_inner++;
    }
    return true;
}

/* Make an index that can guess a bucket, but not confirm it. Return NULL for want of memory. */
static Index *new_index_without_bins(const Table *table, size_t first_bucket, IndexOptions options,
                                     int depth) {
    Index *index = calloc(1, sizeof *index);
    if (!index) {
        return NULL;
    }
    index->is_float32 = options.is_float32;
    index->adaptive = options.adaptive;
    index->n_buckets = table->length;
    bool built = build_slots(index, table, first_bucket, options);
    if (built && options.adaptive && depth < MAX_INDEX_DEPTH) {
        built = build_inner_indexes(index, table, first_bucket, options, depth);
    }
    if (!built) {
        free_index(index);
        return NULL;
    }
    return index;
}

/* Make the index of a table of 1 to MAX_INDEXED buckets. Return NULL for want of memory. */
static Index *new_index(const Table *table, IndexOptions options) {
    Index *index = new_index_without_bins(table, 0, options, 0);
    if (!index) {
        return NULL;
    }
    index->n_bins = options.adaptive ? table->length : index->n_slots;
    index->ranges = malloc(2 * index->n_bins * score_size(options.is_float32));
    if (!index->ranges) {
        free_index(index);
        return NULL;
    }
    write_ranges(index, table);
    return index;
}
