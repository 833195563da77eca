/* The module `streamauc._sketch.kernel._loops`. It checks the arguments' sizes, releases the GIL and calls
 * the loops. Arrays come by the buffer protocol, so it needs no NumPy to build. `_loops.pyi` says
 * what each function takes. */
#include <Python.h>

#include "common.h"

#include "adapting.h"
#include "folds.h"
#include "fullest.h"
#include "lookup.h"
#include "merging.h"
#include "pairs.h"
#include "reading.h"
#include "rows.h"
#include "running.h"
#include "sliding.h"
#include "small_tables.h"
#include "sorting.h"

/* One call's arguments, which are taken in turn. After a failure each gives NULL or 0. */
typedef struct {
    PyObject *const *next, *const *end;
    Py_buffer views[16];
    size_t held;
    bool failed;
} Call;

enum { READ = PyBUF_SIMPLE, WRITE = PyBUF_WRITABLE };

static bool check(Call *call, bool fine) {
    if (!fine && !call->failed && !PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "the kernel's arguments do not fit together");
    call->failed |= !fine;
    return !call->failed;
}

static PyObject *next_object(Call *call) {
    return check(call, call->next < call->end) ? *call->next++ : NULL;
}

/* Pass over the next argument if it is None. */
static bool next_is_none(Call *call) {
    return call->next < call->end && *call->next == Py_None && call->next++;
}

static uint64_t next_number(Call *call) {
    PyObject *object = next_object(call);
    uint64_t number = object ? PyLong_AsUnsignedLongLongMask(object) : 0;
    return check(call, number != UINT64_MAX || !PyErr_Occurred()) ? number : 0;
}

static Py_buffer *next_view(Call *call, int flags) {
    PyObject *object = next_object(call);
    Py_buffer *view = call->views + call->held;
    if (!check(call, object && PyObject_GetBuffer(object, view, flags) == 0)) return NULL;
    call->held++;
    return view;
}

/* A contiguous array of items of this size. Its length goes to `n`. */
static void *next_array(Call *call, int flags, size_t size, size_t *n) {
    Py_buffer *view = next_view(call, flags);
    bool fine =
        check(call, view && (view->len == 0 || (uintptr_t)view->buf % LESSER(size, 4) == 0));
    *n = fine ? (size_t)view->len / size : 0;
    return fine ? view->buf : NULL;
}

static void *next_of_length(Call *call, int flags, size_t size, size_t least) {
    size_t n;
    void *array = next_array(call, flags, size, &n);
    return check(call, n >= least) ? array : NULL;
}

/* Contiguous float32 or float64. */
static void *next_scores(Call *call, int flags, bool *narrow, size_t *n) {
    void *scores = next_array(call, flags, 4, n);
    *narrow = !call->failed && call->views[call->held - 1].itemsize == 4;
    *n /= *narrow ? 1 : 2;
    return scores;
}

/* As lo, hi, neg and pos. */
static Table next_table(Call *call, int flags) {
    Table table;
    table.lo = next_array(call, flags, 8, &table.n);
    table.hi = next_of_length(call, flags, 8, table.n);
    table.neg = next_of_length(call, flags, 8, table.n);
    table.pos = next_of_length(call, flags, 8, table.n);
    return table;
}

/* As zones, pins, budget and level. */
static Grid next_grid(Call *call) {
    Grid grid;
    grid.zones = next_array(call, READ, sizeof(Zone), &grid.n_zones);
    grid.pins = next_array(call, READ, 8, &grid.n_pins);
    uint64_t budget = next_number(call), level = next_number(call);
    grid.budget = (size_t)LESSER(budget, SIZE_MAX), grid.level = (unsigned)level;
    check(call, 0 < grid.n_zones && grid.n_zones <= MOST_ZONES && level <= TOP_LEVEL);
    return grid;
}

static void *next_capsule(Call *call, const char *name) {
    PyObject *object = next_object(call);
    void *pointer = object ? PyCapsule_GetPointer(object, name) : NULL;
    check(call, pointer);
    return pointer;
}

/* For a short loop, taking the GIL back could cost more than the loop. */
#define WITHOUT_GIL(n, ...) \
    do { \
        PyThreadState *thread = (n) > 2000 ? PyEval_SaveThread() : NULL; \
        __VA_ARGS__; \
        if (thread) PyEval_RestoreThread(thread); \
    } while (0)

#define FUNCTION(name) \
    static PyObject *name##_with(Call *call); \
    static PyObject *name##_entry(PyObject *module, PyObject *const *given, Py_ssize_t n) { \
        Call call; \
        call.next = given, call.end = n ? given + n : given, call.held = 0, call.failed = false; \
        PyObject *result = name##_with(&call); \
        while (call.held) PyBuffer_Release(call.views + --call.held); \
        (void)module; \
        return result; \
    } \
    static PyObject *name##_with(Call *call)

/* The type's letter, if this is a vector of one of these native types. */
static char vector_type(const Py_buffer *view, const char *types) {
    const char *format = view->format;
    return view->ndim == 1 && format && format[0] && !format[1] && strchr(types, *format) ? *format
                                                                                          : 0;
}

/* A label's bits in the labels' own type, if that can hold it. */
static bool label_bits(int64_t label, char type, size_t size, uint64_t *bits) {
    float narrow = (float)label;
    uint32_t narrow_bits;
    memcpy(&narrow_bits, &narrow, sizeof narrow);
    *bits = type == 'f' ? narrow_bits : type == 'd' ? bits_of((double)label) : (uint64_t)label;
    int64_t most = type == '?' ? 1 : size == 1 ? INT8_MAX : size == 2 ? INT16_MAX : 1 << 24;
    return label <= most && label >= (strchr("?BHILQ", type) ? 0 : -most);
}

FUNCTION(read) {
    Py_buffer *labels = next_view(call, PyBUF_RECORDS_RO);
    Py_buffer *scores = next_is_none(call) ? NULL : next_view(call, PyBUF_RECORDS_RO);
    if (call->failed && PyErr_ExceptionMatches(PyExc_ValueError)) /* such as dates */
        return PyErr_Clear(), PyLong_FromLong(0);
    int64_t negative = (int64_t)next_number(call), positive = (int64_t)next_number(call);
    size_t at = (size_t)next_number(call), room, score_room = 0;
    uint8_t *truth = next_array(call, WRITE, 1, &room);
    bool narrow = false, fine = false;
    char *copy = scores ? next_scores(call, WRITE, &narrow, &score_room) : NULL;
    if (!check(call, at <= room && (!scores || score_room == room))) return NULL;

    char type = vector_type(labels, "?bBhHiIlLqQfd");
    size_t n = type ? (size_t)labels->shape[0] : 0, size = (size_t)labels->itemsize;
    uint64_t no, yes;
    if (n && n <= room - at && label_bits(negative, type, size, &no) &&
        label_bits(positive, type, size, &yes) &&
        (!scores || (vector_type(scores, narrow ? "f" : "d") && (size_t)scores->shape[0] == n)))
        WITHOUT_GIL(
            n, fine = read_labels(labels->buf, labels->strides[0], size, n, no, yes, truth + at) &&
                      (!scores || read_scores(scores->buf, scores->strides[0], narrow, n,
                                              copy + at * (narrow ? 4 : 8))));
    return PyLong_FromSize_t(fine ? n : 0);
}

FUNCTION(tabulate) {
    bool narrow;
    size_t n, buckets;
    const void *scores = next_scores(call, READ, &narrow, &n);
    const uint8_t *truth = next_of_length(call, READ, 1, n);
    const double *weights = next_is_none(call) ? NULL : next_of_length(call, READ, 8, n);
    double *lo = next_of_length(call, WRITE, 8, n);
    Amount *counts = next_of_length(call, WRITE, 8, 2 * n);
    if (!check(call, n <= MOST_SORTED)) return NULL;
    WITHOUT_GIL(n, buckets = tabulate(scores, narrow, truth, weights, n, lo, counts));
    return PyLong_FromSize_t(buckets);
}

FUNCTION(merge) {
    Table both[2], out = {0};
    both[0] = next_table(call, READ), both[1] = next_table(call, READ);
    Grid grid = next_grid(call);
    bool weighted = next_number(call);
    size_t n = both[0].n + both[1].n, unpinned;
    out.lo = next_array(call, WRITE, 8, &out.n);
    out.hi = next_of_length(call, WRITE, 8, out.n);
    out.neg = next_of_length(call, WRITE, 8, 2 * out.n);
    if (!check(call, n < SIZE_MAX / 64)) return NULL;
    double *scratch = malloc(MERGE_SCRATCH(n) * sizeof *scratch);
    if (!scratch) return PyErr_NoMemory();
    WITHOUT_GIL(n, unpinned = merge(both, &grid, weighted, scratch, &out));
    free(scratch);
    return check(call, unpinned != SIZE_MAX) ? Py_BuildValue("nI", (Py_ssize_t)out.n, grid.level)
                                             : NULL;
}

FUNCTION(overlay) {
    Table both[2];
    both[0] = next_table(call, READ), both[1] = next_table(call, READ);
    const double *scales = next_of_length(call, READ, 8, 3);
    bool weighted = next_number(call);
    Table out = next_table(call, WRITE);
    size_t wide;
    if (!check(call, out.n == both[0].n + both[1].n)) return NULL;
    double *scratch = malloc(OVERLAY_SCRATCH(out.n) * sizeof *scratch);
    if (!scratch) return PyErr_NoMemory();
    WITHOUT_GIL(out.n, overlay(both, scales, scales[2], weighted, scratch, &out, &wide));
    free(scratch);
    return Py_BuildValue("nn", (Py_ssize_t)out.n, (Py_ssize_t)wide);
}

FUNCTION(thin) {
    Table table = next_table(call, WRITE);
    const double *scales = next_of_length(call, READ, 8, 2);
    const double *aside = next_of_length(call, READ, 8, table.n);
    double room = (double)next_number(call);
    size_t n_pins, left;
    const double *pins = next_array(call, READ, 8, &n_pins);
    bool weighted = next_number(call);
    if (call->failed) return NULL;
    double *scratch = malloc(THIN_SCRATCH(table.n) * sizeof *scratch);
    if (!scratch) return PyErr_NoMemory();
    WITHOUT_GIL(table.n, left = thin(table, scales, aside, room, pins, n_pins, weighted, scratch));
    free(scratch);
    return PyLong_FromSize_t(left);
}

static void drop_index(PyObject *capsule) { free_index(PyCapsule_GetPointer(capsule, "index")); }

FUNCTION(new_index) {
    Table table = next_table(call, READ);
    bool weighted = next_number(call), narrow = next_number(call), uneven = next_number(call);
    double rows = (double)next_number(call);
    if (!check(call, 0 < table.n && table.n <= MOST_INDEXED && rows > 0)) return NULL;
    Index *index;
    WITHOUT_GIL(table.n, index = new_index(&table, weighted, rows, narrow, uneven));
    PyObject *capsule = index ? PyCapsule_New(index, "index", drop_index) : PyErr_NoMemory();
    if (!capsule) return free_index(index), NULL;
    return Py_BuildValue("Nn", capsule, (Py_ssize_t)(2 * index->n_places));
}

FUNCTION(count) {
    const Index *index = next_capsule(call, "index");
    bool narrow;
    size_t n, misses;
    const void *scores = next_scores(call, READ, &narrow, &n);
    const uint8_t *truth = next_of_length(call, READ, 1, n);
    const double *weights = next_is_none(call) ? NULL : next_of_length(call, READ, 8, n);
    if (!check(call, index && narrow == index->narrow)) return NULL;
    const uint8_t *closed =
        next_is_none(call) ? NULL : next_of_length(call, READ, 1, index->n_places);
    void *counters = next_of_length(call, WRITE, weights ? 8 : 4, 2 * index->n_places);
    int64_t *missed = next_of_length(call, WRITE, 8, n);
    if (call->failed) return NULL;
    WITHOUT_GIL(n, misses = count(index, scores, truth, weights, closed, n, counters, missed));
    return PyLong_FromSize_t(misses);
}

FUNCTION(locate) {
    const Index *index = next_capsule(call, "index");
    bool narrow;
    size_t n;
    const void *scores = next_scores(call, READ, &narrow, &n);
    uint64_t *homes = next_of_length(call, WRITE, 8, n);
    if (!check(call, index && narrow == index->narrow)) return NULL;
    WITHOUT_GIL(n, locate(index, scores, n, homes));
    Py_RETURN_NONE;
}

FUNCTION(close_full) {
    const Index *index = next_capsule(call, "index");
    bool with_weights = next_number(call), any;
    if (call->failed) return NULL;
    const void *counters = next_of_length(call, READ, with_weights ? 8 : 4, 2 * index->n_places);
    const double *most = next_of_length(call, READ, 8, 2);
    uint8_t *closed = next_of_length(call, WRITE, 1, index->n_places);
    if (call->failed) return NULL;
    WITHOUT_GIL(index->n_places, any = close_full(index, counters, with_weights, most, closed));
    return PyBool_FromLong(any);
}

FUNCTION(is_overfull) {
    const Index *index = next_capsule(call, "index");
    bool narrow;
    size_t n;
    const void *scores = next_scores(call, READ, &narrow, &n);
    bool with_weights = next_number(call);
    if (!check(call, index && narrow == index->narrow)) return NULL;
    const void *counters = next_of_length(call, READ, with_weights ? 8 : 4, 2 * index->n_places);
    const double *most = next_of_length(call, READ, 8, 2);
    if (call->failed) return NULL;
    return PyBool_FromLong(is_overfull(index, scores, n, counters, with_weights, most));
}

FUNCTION(add_counters) {
    const Index *index = next_capsule(call, "index");
    bool with_weights = next_number(call), weighted = next_number(call);
    if (call->failed) return NULL;
    const void *counters = next_of_length(call, READ, with_weights ? 8 : 4, 2 * index->n_places);
    Table table = {.neg = next_of_length(call, WRITE, 8, 2 * index->n_buckets)};
    if (call->failed) return NULL;
    table.pos = table.neg + index->n_buckets;
    WITHOUT_GIL(index->n_places, add_counters(index, counters, with_weights, table, weighted));
    Py_RETURN_NONE;
}

/* Where each of several tables starts, and then where the last one ends. */
static uint64_t *next_starts(Call *call, int flags, size_t buckets, size_t *tables,
                             size_t *longest) {
    uint64_t *starts = next_array(call, flags, 8, tables);
    bool fine = *tables && starts[--*tables] <= buckets;
    *longest = 0;
    for (size_t i = 0; fine && i < *tables; i++) {
        fine = starts[i] <= starts[i + 1];
        *longest = GREATER(*longest, (size_t)(starts[i + 1] - starts[i]));
    }
    return check(call, fine) ? starts : NULL;
}

FUNCTION(count_by_fold) {
    size_t n_counts, n;
    uint32_t *counts = next_array(call, WRITE, 4, &n_counts);
    size_t width = (size_t)next_number(call);
    const uint64_t *homes = next_array(call, READ, 8, &n);
    const uint16_t *sides = next_of_length(call, READ, 2, n);
    if (call->failed) return NULL;
    WITHOUT_GIL(n, count_by_fold(counts, n_counts, width, homes, sides, n));
    Py_RETURN_NONE;
}

FUNCTION(fullest_buckets) {
    Table table = next_table(call, READ);
    bool weighted = next_number(call);
    double *totals = next_of_length(call, WRITE, 8, 2);
    int64_t *places = next_of_length(call, WRITE, 8, 2);
    if (call->failed) return NULL;
    WITHOUT_GIL(table.n, fullest_buckets(&table, weighted, totals, places));
    Py_RETURN_NONE;
}

FUNCTION(count_pairs) {
    Table table = next_table(call, READ);
    bool weighted = next_number(call);
    size_t tables, longest;
    const uint64_t *starts = next_starts(call, READ, table.n, &tables, &longest);
    Pairs *pairs = next_of_length(call, WRITE, sizeof *pairs, tables);
    if (call->failed) return NULL;
    WITHOUT_GIL(
        table.n, for (size_t i = 0; i < tables; i++) {
            Table part = part_of(table, (size_t)starts[i], (size_t)starts[i + 1]);
            pairs[i] = weighted ? weighted_pairs(part) : pairs_in(sums_of(part));
        });
    Py_RETURN_NONE;
}

static void drop_running(PyObject *capsule) {
    free_running(PyCapsule_GetPointer(capsule, "running"));
}

FUNCTION(new_running) {
    Table table = next_table(call, READ);
    Grid grid = next_grid(call);
    if (!check(call, table.n > 0)) return NULL;
    Running *running;
    WITHOUT_GIL(table.n, running = new_running(table, &grid));
    if (!running) Py_RETURN_NONE;
    PyObject *capsule = PyCapsule_New(running, "running", drop_running);
    if (!capsule) free_running(running);
    return capsule;
}

FUNCTION(run_on) {
    Running *running = next_capsule(call, "running");
    Grid grid = next_grid(call);
    bool narrow, fine;
    size_t n;
    const void *scores = next_scores(call, READ, &narrow, &n);
    const uint8_t *truth = next_of_length(call, READ, 1, n);
    if (!check(call, running && grid.level == running->level)) return NULL;
    WITHOUT_GIL(n, fine = run_on(running, &grid, scores, narrow, truth, n));
    if (!fine) Py_RETURN_NONE;
    Pairs pairs = running_pairs(running);
    unsigned long long won = pairs.won, shared = pairs.shared, lost = pairs.lost,
                       in_doubt = pairs.in_doubt;
    return Py_BuildValue("KKKK", won, shared, lost, in_doubt);
}

FUNCTION(number_keys) {
    size_t n, room, met;
    const uint64_t *keys = next_array(call, READ, 8, &n);
    uint64_t salt = next_number(call), *distinct = next_array(call, WRITE, 8, &room);
    int32_t *numbers = next_of_length(call, WRITE, 4, n);
    uint64_t *sizes = next_of_length(call, WRITE, 8, room);
    if (!check(call, 0 < room && room <= 1 << 30)) return NULL;
    unsigned bits = bit_length(room);
    uint32_t *entries = calloc((size_t)1 << bits, sizeof *entries);
    if (!entries) return PyErr_NoMemory();
    WITHOUT_GIL(n, met = number_keys(keys, n, salt, bits, entries, distinct, numbers, sizes));
    free(entries);
    return PyLong_FromSsize_t(met == SIZE_MAX ? -1 : (Py_ssize_t)met);
}

FUNCTION(deal_tables) {
    Table table = next_table(call, READ);
    size_t tables, longest, n_owners;
    const uint64_t *starts = next_starts(call, READ, table.n, &tables, &longest);
    const int32_t *owners = next_of_length(call, READ, 4, tables);
    uint64_t *cursors = next_array(call, WRITE, 8, &n_owners);
    Table out = next_table(call, WRITE);
    bool fine;
    if (call->failed) return NULL;
    WITHOUT_GIL(table.n, fine = deal_tables(table, starts, owners, tables, cursors, n_owners, out));
    if (!check(call, fine)) return NULL;
    Py_RETURN_NONE;
}

FUNCTION(deal_rows) {
    bool narrow, fine;
    size_t n, n_owners;
    const void *scores = next_scores(call, READ, &narrow, &n);
    const uint8_t *truth = next_of_length(call, READ, 1, n);
    const double *weights = next_is_none(call) ? NULL : next_of_length(call, READ, 8, n);
    const int32_t *owners = next_of_length(call, READ, 4, n);
    uint64_t *cursors = next_array(call, WRITE, 8, &n_owners);
    Table out = next_table(call, WRITE);
    Amount one = next_number(call) ? bits_of(1) : 1;
    if (call->failed) return NULL;
    WITHOUT_GIL(n, fine = deal_rows(owners, scores, narrow, truth, weights, one, n, cursors,
                                    n_owners, out));
    if (!check(call, fine)) return NULL;
    Py_RETURN_NONE;
}

FUNCTION(sort_tables) {
    Table table = next_table(call, WRITE);
    bool weighted = next_number(call);
    size_t tables, longest, kept = 0;
    uint64_t *starts = next_starts(call, WRITE, table.n, &tables, &longest);
    if (!check(call, longest < SIZE_MAX / 64)) return NULL;
    double *scratch = malloc(SORT_SCRATCH(longest) * sizeof *scratch);
    if (!scratch) return PyErr_NoMemory();
    WITHOUT_GIL(
        table.n, for (size_t i = 0; i < tables; i++) {
            Table part = part_of(table, (size_t)starts[i], (size_t)starts[i + 1]);
            starts[i] = kept;
            kept += sort_small(part, weighted, scratch, part_of(table, kept, table.n));
        });
    starts[tables] = kept;
    free(scratch);
    Py_RETURN_NONE;
}

FUNCTION(slide) {
    Table old = next_table(call, READ), new = next_table(call, READ);
    Table out = next_table(call, WRITE);
    double oldest = (double)(int64_t)next_number(call);
    size_t kept;
    if (call->failed) return NULL;
    WITHOUT_GIL(out.n, kept = slide(old, new, oldest, out));
    return PyLong_FromSize_t(kept);
}

FUNCTION(rank_classes) {
    bool narrow, fine;
    size_t n, height;
    const void *scores = next_scores(call, READ, &narrow, &n);
    const int64_t *classes = next_array(call, READ, 8, &height);
    int64_t *ranks = next_of_length(call, WRITE, 8, height);
    if (!check(call, height && n / height < 1 << 30)) return NULL;
    WITHOUT_GIL(n, fine = rank_classes(scores, narrow, height, n / height, classes, ranks));
    if (!check(call, fine)) return NULL;
    Py_RETURN_NONE;
}

FUNCTION(rank_labels) {
    bool narrow;
    size_t n, height;
    const char *scores = next_scores(call, READ, &narrow, &n);
    const char *sorted = next_of_length(call, READ, narrow ? 4 : 8, n);
    const int8_t *truth = next_of_length(call, READ, 1, n);
    Pairs *pairs = next_array(call, WRITE, sizeof *pairs, &height);
    double *shares = next_of_length(call, WRITE, 8, 2 * n);
    if (!check(call, height && n / height < 1 << 24)) return NULL;
    size_t width = n / height;
    uint32_t *room = malloc(4 * (width + 1) * sizeof *room);
    if (!room) return PyErr_NoMemory();
    WITHOUT_GIL(
        n, for (size_t i = 0, at = 0; i < height; i++, at += width) {
            double *own = shares + at;
            pairs[i] = narrow ? rank_labels(scores + 4 * at, sorted + 4 * at, true, truth + at,
                                            width, room, own, own + n)
                              : rank_labels(scores + 8 * at, sorted + 8 * at, false, truth + at,
                                            width, room, own, own + n);
        });
    free(room);
    Py_RETURN_NONE;
}

#define ENTRY(name) {#name, (PyCFunction)(void (*)(void))name##_entry, METH_FASTCALL, NULL}

static PyMethodDef functions[] = {
    ENTRY(read),          ENTRY(tabulate),     ENTRY(merge),           ENTRY(new_index),
    ENTRY(count),         ENTRY(add_counters), ENTRY(count_pairs),     ENTRY(new_running),
    ENTRY(run_on),        ENTRY(number_keys),  ENTRY(deal_rows),       ENTRY(sort_tables),
    ENTRY(deal_tables),   ENTRY(slide),        ENTRY(rank_classes),    ENTRY(rank_labels),
    ENTRY(overlay),       ENTRY(thin),         ENTRY(locate),          ENTRY(close_full),
    ENTRY(count_by_fold), ENTRY(is_overfull),  ENTRY(fullest_buckets), {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_loops", .m_methods = functions};

PyMODINIT_FUNC PyInit__loops(void) { return PyModuleDef_Init(&definition); }
