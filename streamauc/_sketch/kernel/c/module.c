/* The module `_loops`, which compiled.py calls. `_loops.pyi` lists each function's arguments.
 *
 * Each function here takes and checks its arguments, releases the GIL, and calls a loop from one of
 * the headers. They are all compiled as this one file, so that the loops can be inlined. */
#include <Python.h>

#include "adaptive.h"
#include "arguments.h"
#include "common.h"
#include "counting.h"
#include "fullest.h"
#include "index.h"
#include "merging.h"
#include "packing.h"
#include "pairs.h"
#include "ranking.h"
#include "reading.h"
#include "running.h"
#include "sliding.h"
#include "small_tables.h"
#include "sorting.h"

enum {
    /* Up to this many items, taking the GIL back could cost more than the loop. */
    MAX_ITEMS_WITH_GIL = 2000,
    /* A loop that only scans its items takes this many in the time that the others take for one. */
    SCANNED_PER_ITEM = 16,
    /* A float32 holds every whole number up to this one. */
    MAX_EXACT_FLOAT32 = 1 << 24,
    /* Under these limits, numbers and counts fit the 32 bits that their loops give them. */
    MAX_KEYS = 1 << 30,
    CLASS_LIMIT = 1 << 30,
    LABEL_LIMIT = 1 << 24,
};

/* With fewer buckets than this, the size of no scratch overflows. */
#define BUCKET_LIMIT (SIZE_MAX / 64)

static const char INDEX_CAPSULE[] = "index";
static const char RUNNING_CAPSULE[] = "running sums";

/* Release the GIL if a loop over this many items is worth it. Pass the result to `restore_gil`. */
static PyThreadState *release_gil(size_t items) {
    return items > MAX_ITEMS_WITH_GIL ? PyEval_SaveThread() : NULL;
}

/* Take the GIL back, if `release_gil` released it. */
static void restore_gil(PyThreadState *thread) {
    if (thread) {
        PyEval_RestoreThread(thread);
    }
}

/* This starts a function of the module. Its body gets the arguments as `call`. */
#define FUNCTION(name) \
    static PyObject *name##_body(Call *call); \
    static PyObject *name##_entry(PyObject *module, PyObject *const *arguments, Py_ssize_t n) { \
        (void)module; \
        return run_call(name##_body, arguments, n); \
    } \
    static PyObject *name##_body(Call *call)

/* Return the letter of an array's native type, if it is a vector of one of `types`, or else 0. */
static char vector_type(const Py_buffer *view, const char *types) {
    const char *format = view->format;
    bool is_one_letter = format && format[0] && !format[1];
    if (view->ndim == 1 && is_one_letter && strchr(types, format[0])) {
        return format[0];
    }
    return 0;
}

/* Say whether an array of this type and item size surely can hold a label. */
static bool can_hold(char type, size_t size, int64_t label) {
    int64_t highest = MAX_EXACT_FLOAT32;
    if (type == '?') {
        highest = 1;
    } else if (size == 1) {
        highest = INT8_MAX;
    } else if (size == 2) {
        highest = INT16_MAX;
    }
    bool is_unsigned = strchr("?BHILQ", type) != NULL;
    int64_t lowest = is_unsigned ? 0 : -highest;
    return lowest <= label && label <= highest;
}

/* Return the bits that a label has in an array of this type. */
static uint64_t label_bits(char type, int64_t label) {
    if (type == 'f') {
        return bits_of_float32((float)label);
    }
    if (type == 'd') {
        return bits_of((double)label);
    }
    return (uint64_t)label;
}

/* Copy a batch into a buffer and return its length, or return 0 to leave it to the full checks. */
FUNCTION(read_batch) {
    Py_buffer *labels = next_view(call, PyBUF_RECORDS_RO);
    Py_buffer *scores = skip_none(call) ? NULL : next_view(call, PyBUF_RECORDS_RO);
    if (call->failed && PyErr_ExceptionMatches(PyExc_ValueError)) {
        /* NumPy offers no buffer for some types, such as dates. */
        PyErr_Clear();
        return PyLong_FromLong(0);
    }
    int64_t negative = (int64_t)next_number(call);
    int64_t positive = (int64_t)next_number(call);
    size_t start = (size_t)next_number(call);
    size_t capacity;
    uint8_t *truth = next_array(call, WRITE, 1, &capacity);
    Scores copy = {0};
    if (scores) {
        copy = next_scores(call, WRITE);
        require(call, copy.length == capacity);
    }
    if (!require(call, start <= capacity)) {
        return NULL;
    }

    char type = vector_type(labels, "?bBhHiIlLqQfd");
    size_t n = type ? (size_t)labels->shape[0] : 0;
    size_t size = (size_t)labels->itemsize;
    bool good = 0 < n && n <= capacity - start && can_hold(type, size, negative) &&
                can_hold(type, size, positive);
    if (good && scores) {
        good = vector_type(scores, copy.is_float32 ? "f" : "d") && (size_t)scores->shape[0] == n;
    }
    if (!good) {
        return PyLong_FromLong(0);
    }

    Labels given = {labels->buf, n, label_bits(type, negative), label_bits(type, positive)};
    PyThreadState *thread = release_gil(n);
    good = read_labels(given, labels->strides[0], size, truth + start);
    if (good && scores) {
        char *first_copy = (char *)copy.values + start * score_size(copy.is_float32);
        good = read_scores(scores->buf, scores->strides[0], copy.is_float32, n, first_copy);
    }
    restore_gil(thread);
    return PyLong_FromSize_t(good ? n : 0);
}

/* Pack rows for sorting, and return how many have scores below zero. */
FUNCTION(pack_rows) {
    Rows rows = next_unweighted_rows(call);
    void *items = next_sized(call, WRITE, score_size(rows.is_float32), rows.length);
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(rows.length / SCANNED_PER_ITEM);
    size_t n_below_zero = pack_rows(rows, items);
    restore_gil(thread);
    return PyLong_FromSize_t(n_below_zero);
}

/* Make an exact table of packed and sorted rows, and return its length. */
FUNCTION(unpack_rows) {
    Scores items = next_scores(call, READ);
    uint64_t n_below_zero = next_number(call);
    bool joins_negatives = next_number(call);
    double *lo = next_sized(call, WRITE, sizeof(double), items.length);
    Count *counts = next_sized(call, WRITE, sizeof(Count), 2 * items.length);
    if (!require(call, n_below_zero <= items.length)) {
        return NULL;
    }
    PyThreadState *thread = release_gil(items.length);
    size_t length = unpack_rows(items.values, items.is_float32, items.length, (size_t)n_below_zero,
                                joins_negatives, lo, counts);
    restore_gil(thread);
    return PyLong_FromSize_t(length);
}

/* Sort rows with weights into an exact table, and return its length. */
FUNCTION(tabulate_weighted) {
    Rows rows = next_rows(call);
    double *lo = next_sized(call, WRITE, sizeof(double), rows.length);
    Count *counts = next_sized(call, WRITE, sizeof(Count), 2 * rows.length);
    if (!require(call, rows.weights && rows.length <= MAX_SORTED_ROWS)) {
        return NULL;
    }
    PyThreadState *thread = release_gil(rows.length);
    size_t length = tabulate_weighted(rows, lo, counts);
    restore_gil(thread);
    return PyLong_FromSize_t(length);
}

/* Merge two tables of cells, and return the new length and level. */
FUNCTION(merge) {
    Table both[2];
    both[0] = next_table(call, READ);
    both[1] = next_table(call, READ);
    Grid grid = next_grid(call);
    bool weighted = next_number(call);
    Table out = {0};
    out.lo = next_array(call, WRITE, sizeof(double), &out.length);
    out.hi = next_sized(call, WRITE, sizeof(double), out.length);
    out.neg = next_sized(call, WRITE, sizeof(Count), 2 * out.length);
    size_t n = both[0].length + both[1].length;
    if (!require(call, n < BUCKET_LIMIT)) {
        return NULL;
    }
    double *scratch = malloc(MERGE_SCRATCH(n) * sizeof *scratch);
    if (!scratch) {
        return PyErr_NoMemory();
    }
    PyThreadState *thread = release_gil(n);
    size_t unpinned = merge(both, &grid, weighted, scratch, &out);
    restore_gil(thread);
    free(scratch);
    if (!require(call, unpinned != NO_ROOM)) {
        return NULL;
    }
    return Py_BuildValue("nI", (Py_ssize_t)out.length, grid.level);
}

/* Join the overlapping buckets of two tables, and return the numbers of fine and wide buckets. */
FUNCTION(overlay) {
    Table both[2];
    both[0] = next_table(call, READ);
    both[1] = next_table(call, READ);
    const double *scales_and_max_mass = next_sized(call, READ, sizeof(double), 3);
    bool weighted = next_number(call);
    Table out = next_table(call, WRITE);
    if (!require(call, out.length == both[0].length + both[1].length)) {
        return NULL;
    }
    double *scratch = malloc(OVERLAY_SCRATCH(out.length) * sizeof *scratch);
    if (!scratch) {
        return PyErr_NoMemory();
    }
    const double *scales = scales_and_max_mass;
    double max_mass = scales_and_max_mass[2];
    PyThreadState *thread = release_gil(out.length);
    OverlayLengths lengths = overlay(both, scales, max_mass, weighted, scratch, out);
    restore_gil(thread);
    free(scratch);
    return Py_BuildValue("nn", (Py_ssize_t)lengths.fine, (Py_ssize_t)lengths.wide);
}

/* Join neighbouring buckets in place, and return the new length. */
FUNCTION(thin) {
    Table table = next_table(call, WRITE);
    Thinning thinning;
    thinning.scales = next_sized(call, READ, sizeof(double), 2);
    thinning.extra_mass = next_sized(call, READ, sizeof(double), table.length);
    thinning.max_buckets = (double)next_number(call);
    thinning.pins = next_array(call, READ, sizeof(double), &thinning.n_pins);
    bool weighted = next_number(call);
    if (call->failed) {
        return NULL;
    }
    double *scratch = malloc(THIN_SCRATCH(table.length) * sizeof *scratch);
    if (!scratch) {
        return PyErr_NoMemory();
    }
    PyThreadState *thread = release_gil(table.length);
    size_t length = thin(table, thinning, weighted, scratch);
    restore_gil(thread);
    free(scratch);
    return PyLong_FromSize_t(length);
}

/* Write each class's total and its fullest spread bucket. */
FUNCTION(fullest_buckets) {
    Table table = next_table(call, READ);
    bool weighted = next_number(call);
    double *totals = next_sized(call, WRITE, sizeof(double), 2);
    int64_t *buckets = next_sized(call, WRITE, sizeof(int64_t), 2);
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(table.length / SCANNED_PER_ITEM);
    fullest_buckets(&table, weighted, totals, buckets);
    restore_gil(thread);
    Py_RETURN_NONE;
}

/* Free an index when Python drops its capsule. */
static void free_index_capsule(PyObject *capsule) {
    free_index(PyCapsule_GetPointer(capsule, INDEX_CAPSULE));
}

/* Return a table's index in a capsule, and its number of bins. */
FUNCTION(new_index) {
    Table table = next_table(call, READ);
    IndexOptions options;
    options.weighted = next_number(call);
    options.is_float32 = next_number(call);
    options.adaptive = next_number(call);
    options.rows = (double)next_number(call);
    if (!require(call, 0 < table.length && table.length <= MAX_INDEXED && options.rows > 0)) {
        return NULL;
    }
    PyThreadState *thread = release_gil(table.length);
    Index *index = new_index(&table, options);
    restore_gil(thread);
    if (!index) {
        return PyErr_NoMemory();
    }
    PyObject *capsule = PyCapsule_New(index, INDEX_CAPSULE, free_index_capsule);
    if (!capsule) {
        free_index(index);
        return NULL;
    }
    return Py_BuildValue("Nn", capsule, (Py_ssize_t)index->n_bins);
}

/* Take the counters of an index, which is NULL only if the call has failed. */
static void *next_counters(Call *call, int flags, const Index *index, bool with_weights) {
    if (!index) {
        return NULL;
    }
    size_t counter_size = with_weights ? sizeof(double) : sizeof(uint32_t);
    return next_sized(call, flags, counter_size, 2 * index->n_bins);
}

/* Count the rows whose bucket an index finds, and return how many others there are. */
FUNCTION(count_rows) {
    const Index *index = next_capsule(call, INDEX_CAPSULE);
    Rows rows = next_rows(call);
    if (!require(call, index && rows.is_float32 == index->is_float32)) {
        return NULL;
    }
    const uint8_t *closed = skip_none(call) ? NULL : next_sized(call, READ, 1, index->n_bins);
    void *counters = next_counters(call, WRITE, index, rows.weights != NULL);
    int64_t *missed = next_sized(call, WRITE, sizeof(int64_t), rows.length);
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(rows.length);
    size_t n_missed = count_rows(index, rows, closed, counters, missed);
    restore_gil(thread);
    return PyLong_FromSize_t(n_missed);
}

/* Write the bucket that an index finds for each score. */
FUNCTION(locate) {
    const Index *index = next_capsule(call, INDEX_CAPSULE);
    Scores scores = next_scores(call, READ);
    uint64_t *buckets = next_sized(call, WRITE, sizeof(uint64_t), scores.length);
    if (!require(call, index && scores.is_float32 == index->is_float32)) {
        return NULL;
    }
    PyThreadState *thread = release_gil(scores.length);
    locate(index, scores.values, scores.length, buckets);
    restore_gil(thread);
    Py_RETURN_NONE;
}

/* Flag the spread bins that have gained too much, and say whether there are any. */
FUNCTION(close_overfull) {
    const Index *index = next_capsule(call, INDEX_CAPSULE);
    bool with_weights = next_number(call);
    const void *counters = next_counters(call, READ, index, with_weights);
    const double *limits = next_sized(call, READ, sizeof(double), 2);
    uint8_t *closed = index ? next_sized(call, WRITE, 1, index->n_bins) : NULL;
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(index->n_bins);
    bool any_closed = close_overfull(index, counters, with_weights, limits, closed);
    restore_gil(thread);
    return PyBool_FromLong(any_closed);
}

/* Add an index's counters to the counts of its table. */
FUNCTION(add_counters) {
    const Index *index = next_capsule(call, INDEX_CAPSULE);
    bool with_weights = next_number(call);
    bool weighted = next_number(call);
    const void *counters = next_counters(call, READ, index, with_weights);
    Count *counts = index ? next_sized(call, WRITE, sizeof(Count), 2 * index->n_buckets) : NULL;
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(index->n_bins);
    add_counters(*index, counters, with_weights, counts, weighted);
    restore_gil(thread);
    Py_RETURN_NONE;
}

/* Write the pair sums of one or more tables. */
FUNCTION(count_pairs) {
    Table all = next_table(call, READ);
    bool weighted = next_number(call);
    Starts starts = next_starts(call, READ, all.length);
    PairSums *sums = next_sized(call, WRITE, sizeof(PairSums), starts.n_tables);
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(all.length / SCANNED_PER_ITEM);
    count_pairs(all, weighted, starts.values, starts.n_tables, sums);
    restore_gil(thread);
    Py_RETURN_NONE;
}

/* Free running sums when Python drops their capsule. */
static void free_running_capsule(PyObject *capsule) {
    free_running_sums(PyCapsule_GetPointer(capsule, RUNNING_CAPSULE));
}

/* Return a table's running sums in a capsule, or None if they cannot be made. */
FUNCTION(new_running_sums) {
    Table table = next_table(call, READ);
    Grid grid = next_grid(call);
    const double *limits = skip_none(call) ? NULL : next_sized(call, READ, sizeof(double), 2);
    if (!require(call, table.length > 0)) {
        return NULL;
    }
    PyThreadState *thread = release_gil(table.length);
    RunningSums *running = new_running_sums(table, &grid, limits);
    restore_gil(thread);
    if (!running) {
        Py_RETURN_NONE;
    }
    PyObject *capsule = PyCapsule_New(running, RUNNING_CAPSULE, free_running_capsule);
    if (!capsule) {
        free_running_sums(running);
    }
    return capsule;
}

/* Add rows to running sums. Return the four pair sums, or None if the table has outgrown them. */
FUNCTION(add_to_running_sums) {
    RunningSums *running = next_capsule(call, RUNNING_CAPSULE);
    Grid grid = next_grid(call);
    Rows rows = next_unweighted_rows(call);
    if (!require(call, running && grid.level == running->level)) {
        return NULL;
    }
    PyThreadState *thread = release_gil(rows.length);
    bool added = add_to_running_sums(running, &grid, rows);
    restore_gil(thread);
    if (!added) {
        Py_RETURN_NONE;
    }
    PairSums sums = running_pair_sums(running);
    return Py_BuildValue("KKKK", (unsigned long long)sums.won, (unsigned long long)sums.shared,
                         (unsigned long long)sums.lost, (unsigned long long)sums.in_doubt);
}

/* Number keys by their bytes. Return how many are distinct, or -1 for want of room. */
FUNCTION(number_keys) {
    Keys keys;
    size_t n_bytes;
    keys.bytes = next_array(call, READ, 1, &n_bytes);
    keys.width = (size_t)next_number(call);
    if (!require(call, keys.width > 0 && keys.width % 4 == 0)) {
        return NULL;
    }
    keys.length = n_bytes / keys.width;
    KeyNumbers table;
    table.salt = next_number(call);
    size_t capacity;
    table.hashes = next_array(call, WRITE, sizeof(uint64_t), &capacity);
    table.first_rows = next_sized(call, WRITE, sizeof(uint64_t), capacity);
    table.sizes = next_sized(call, WRITE, sizeof(uint64_t), capacity);
    int32_t *numbers = next_sized(call, WRITE, sizeof(int32_t), keys.length);
    if (!require(call, 0 < capacity && capacity <= MAX_KEYS)) {
        return NULL;
    }
    table.bits = bit_length(capacity);
    table.entries = calloc((size_t)1 << table.bits, sizeof *table.entries);
    if (!table.entries) {
        return PyErr_NoMemory();
    }
    PyThreadState *thread = release_gil(keys.length);
    size_t n_distinct = number_keys(keys, table, numbers);
    restore_gil(thread);
    free(table.entries);
    return PyLong_FromSsize_t(n_distinct == NO_ROOM ? -1 : (Py_ssize_t)n_distinct);
}

/* Copy small tables to their groups' cursors. */
FUNCTION(scatter_tables) {
    Table all = next_table(call, READ);
    Starts starts = next_starts(call, READ, all.length);
    const int32_t *groups = next_sized(call, READ, sizeof(int32_t), starts.n_tables);
    Destination out = next_destination(call);
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(all.length);
    bool all_fit = scatter_tables(all, starts.values, groups, starts.n_tables, out);
    restore_gil(thread);
    if (!require(call, all_fit)) {
        return NULL;
    }
    Py_RETURN_NONE;
}

/* Copy rows to their groups' cursors. */
FUNCTION(scatter_rows) {
    Rows rows = next_rows(call);
    const int32_t *groups = next_sized(call, READ, sizeof(int32_t), rows.length);
    Destination out = next_destination(call);
    bool weighted = next_number(call);
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(rows.length);
    bool all_fit = scatter_rows(rows, groups, weighted, out);
    restore_gil(thread);
    if (!require(call, all_fit)) {
        return NULL;
    }
    Py_RETURN_NONE;
}

/* Copy rows so that each group's are together. */
FUNCTION(sort_by_group) {
    Rows rows = next_rows(call);
    const int32_t *groups = next_sized(call, READ, sizeof(int32_t), rows.length);
    size_t n_groups;
    uint64_t *cursors = next_array(call, WRITE, sizeof(uint64_t), &n_groups);
    RowArrays out = {0};
    out.scores = next_sized(call, WRITE, score_size(rows.is_float32), rows.length);
    out.truth = next_sized(call, WRITE, 1, rows.length);
    if (rows.weights) {
        out.weights = next_sized(call, WRITE, sizeof(double), rows.length);
    }
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(rows.length);
    bool all_fit = sort_by_group(rows, groups, cursors, n_groups, out);
    restore_gil(thread);
    if (!require(call, all_fit)) {
        return NULL;
    }
    Py_RETURN_NONE;
}

/* Sort each small table in place. */
FUNCTION(sort_tables) {
    Table all = next_table(call, WRITE);
    bool weighted = next_number(call);
    Starts starts = next_starts(call, WRITE, all.length);
    if (!require(call, starts.longest_table < BUCKET_LIMIT)) {
        return NULL;
    }
    double *scratch = malloc(SORT_SCRATCH(starts.longest_table) * sizeof *scratch);
    if (!scratch) {
        return PyErr_NoMemory();
    }
    PyThreadState *thread = release_gil(all.length);
    sort_tables(all, weighted, starts.values, starts.n_tables, scratch);
    restore_gil(thread);
    free(scratch);
    Py_RETURN_NONE;
}

/* Move a sliding window on, and return how many rows stay. */
FUNCTION(slide) {
    Table old = next_table(call, READ);
    Table added = next_table(call, READ);
    Table out = next_table(call, WRITE);
    double oldest = (double)(int64_t)next_number(call);
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(out.length);
    size_t kept = slide(old, added, oldest, out);
    restore_gil(thread);
    return PyLong_FromSize_t(kept);
}

/* Write the rank of each multiclass row's true class. */
FUNCTION(rank_classes) {
    Scores scores = next_scores(call, READ);
    size_t height;
    const int64_t *classes = next_array(call, READ, sizeof(int64_t), &height);
    int64_t *ranks = next_sized(call, WRITE, sizeof(int64_t), height);
    ScoreMatrix matrix = as_matrix(call, scores, height, CLASS_LIMIT);
    if (call->failed) {
        return NULL;
    }
    PyThreadState *thread = release_gil(scores.length);
    bool all_known = rank_classes(matrix, classes, ranks);
    restore_gil(thread);
    if (!require(call, all_known)) {
        return NULL;
    }
    Py_RETURN_NONE;
}

/* Write each multilabel row's pair sums, and the terms of its average precision. */
FUNCTION(rank_labels) {
    Scores scores = next_scores(call, READ);
    size_t size = score_size(scores.is_float32);
    const void *sorted = skip_none(call) ? NULL : next_sized(call, READ, size, scores.length);
    const int8_t *truth = next_sized(call, READ, 1, scores.length);
    size_t height;
    PairSums *sums = next_array(call, WRITE, sizeof(PairSums), &height);
    double *shares = next_sized(call, WRITE, sizeof(double), 2 * scores.length);
    ScoreMatrix matrix = as_matrix(call, scores, height, LABEL_LIMIT);
    if (call->failed) {
        return NULL;
    }
    double *terms = shares + scores.length;
    uint32_t *scratch = malloc(LABEL_SCRATCH(matrix.width) * sizeof *scratch);
    if (!scratch) {
        return PyErr_NoMemory();
    }
    PyThreadState *thread = release_gil(scores.length);
    rank_labels(matrix, sorted, truth, scratch, sums, shares, terms);
    restore_gil(thread);
    free(scratch);
    Py_RETURN_NONE;
}

#define ENTRY(name) {#name, (PyCFunction)(void (*)(void))name##_entry, METH_FASTCALL, NULL}

static PyMethodDef functions[] = {
    ENTRY(read_batch),
    ENTRY(pack_rows),
    ENTRY(unpack_rows),
    ENTRY(tabulate_weighted),
    ENTRY(merge),
    ENTRY(overlay),
    ENTRY(thin),
    ENTRY(fullest_buckets),
    ENTRY(new_index),
    ENTRY(count_rows),
    ENTRY(locate),
    ENTRY(close_overfull),
    ENTRY(add_counters),
    ENTRY(count_pairs),
    ENTRY(new_running_sums),
    ENTRY(add_to_running_sums),
    ENTRY(number_keys),
    ENTRY(scatter_tables),
    ENTRY(scatter_rows),
    ENTRY(sort_by_group),
    ENTRY(sort_tables),
    ENTRY(slide),
    ENTRY(rank_classes),
    ENTRY(rank_labels),
    /* This marks the end. */
    {NULL, NULL, 0, NULL},
};

/* The module needs no GIL, as it has no variables of its own. A call holds each array's buffer to
 * its end, and writes only to arrays that no other thread is using. An index never changes once it
 * is built. Running sums do change, so the caller must let only one thread have them. */
static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "_loops",
    .m_methods = functions,
    .m_slots = slots,
};

/* Python calls this when it imports the module. */
PyMODINIT_FUNC PyInit__loops(void) {
    return PyModuleDef_Init(&definition);
}
