/* Takes the arguments of a call from Python, and checks their sizes.
 *
 * Arrays come by the buffer protocol, so the build needs no NumPy. The `next_` functions each take
 * the next argument or arguments. After a failure they all return NULL or 0, so a function can take
 * all its arguments and then look once at `call->failed`. */
#pragma once

#include <Python.h>

#include "cells.h"
#include "common.h"
#include "ranking.h"
#include "small_tables.h"

enum {
    /* No function takes more arrays than this. */
    MAX_ARRAYS = 16,
    READ = PyBUF_SIMPLE,
    WRITE = PyBUF_WRITABLE,
};

/* The arguments that are still to be taken, and the arrays to release at the end. */
typedef struct {
    PyObject *const *next;
    PyObject *const *end;
    Py_buffer views[MAX_ARRAYS];
    size_t n_views;
    /* Once this is true, a Python exception has been set. */
    bool failed;
} Call;

/* Run a function on the arguments of a call, and then release the arrays that it took. */
INLINE PyObject *run_call(PyObject *(*function)(Call *), PyObject *const *arguments, Py_ssize_t n) {
    Call call; /* An initialiser would spend time on clearing the views. */
    call.next = arguments;
    call.end = n > 0 ? arguments + n : arguments;
    call.n_views = 0;
    call.failed = false;
    PyObject *result = function(&call);
    for (size_t i = 0; i < call.n_views; i++) {
        PyBuffer_Release(&call.views[i]);
    }
    return result;
}

/* Fail the call unless the condition holds. Return false if it has failed, here or earlier. */
static bool require(Call *call, bool condition) {
    if (!condition && !call->failed) {
        if (!PyErr_Occurred()) {
            PyErr_SetString(PyExc_ValueError, "the kernel's arguments do not fit together");
        }
        call->failed = true;
    }
    return !call->failed;
}

/* Take any object. */
static PyObject *next_object(Call *call) {
    if (!require(call, call->next < call->end)) {
        return NULL;
    }
    PyObject *object = *call->next;
    call->next++;
    return object;
}

/* Pass over the next argument if it is None, and say whether it was. */
static bool skip_none(Call *call) {
    if (call->next < call->end && *call->next == Py_None) {
        call->next++;
        return true;
    }
    return false;
}

/* Take an integer or a boolean, modulo 2^64. */
static uint64_t next_number(Call *call) {
    PyObject *object = next_object(call);
    if (!object) {
        return 0;
    }
    uint64_t number = PyLong_AsUnsignedLongLongMask(object);
    return require(call, number != UINT64_MAX || !PyErr_Occurred()) ? number : 0;
}

/* Take a capsule of this name, and return what it points to. */
static void *next_capsule(Call *call, const char *name) {
    PyObject *object = next_object(call);
    void *pointer = object ? PyCapsule_GetPointer(object, name) : NULL;
    require(call, pointer != NULL);
    return pointer;
}

/* Take an array of any sort that these flags of the buffer protocol allow. */
static Py_buffer *next_view(Call *call, int flags) {
    PyObject *object = next_object(call);
    Py_buffer *view = &call->views[call->n_views];
    if (!require(call, object && PyObject_GetBuffer(object, view, flags) == 0)) {
        return NULL;
    }
    call->n_views++;
    return view;
}

/* Take a contiguous array of items of this size, and write its length. */
static void *next_array(Call *call, int flags, size_t item_size, size_t *length) {
    Py_buffer *view = next_view(call, flags);
    size_t alignment = LESSER(item_size, 4);
    if (!require(call, view && (view->len == 0 || (uintptr_t)view->buf % alignment == 0))) {
        *length = 0;
        return NULL;
    }
    *length = (size_t)view->len / item_size;
    return view->buf;
}

/* Take a contiguous array of at least `min_length` items of this size. */
static void *next_sized(Call *call, int flags, size_t item_size, size_t min_length) {
    size_t length;
    void *array = next_array(call, flags, item_size, &length);
    return require(call, length >= min_length) ? array : NULL;
}

/* A contiguous array of float32 or float64. */
typedef struct {
    void *values;
    bool is_float32;
    size_t length;
} Scores;

/* Take an array of scores. */
static Scores next_scores(Call *call, int flags) {
    Scores scores;
    scores.values = next_array(call, flags, sizeof(float), &scores.length);
    scores.is_float32 = !call->failed && call->views[call->n_views - 1].itemsize == sizeof(float);
    if (!scores.is_float32) {
        scores.length /= 2;
    }
    return scores;
}

/* Take rows as two arguments: scores and truth. */
static Rows next_unweighted_rows(Call *call) {
    Scores scores = next_scores(call, READ);
    const uint8_t *truth = next_sized(call, READ, 1, scores.length);
    return (Rows){scores.values, scores.is_float32, truth, NULL, scores.length};
}

/* Take rows as three arguments: scores, truth, and weights or None. */
static Rows next_rows(Call *call) {
    Rows rows = next_unweighted_rows(call);
    if (!skip_none(call)) {
        rows.weights = next_sized(call, READ, sizeof(double), rows.length);
    }
    return rows;
}

/* Take a table as four arguments: lo, hi, neg and pos. */
static Table next_table(Call *call, int flags) {
    Table table;
    table.lo = next_array(call, flags, sizeof(double), &table.length);
    table.hi = next_sized(call, flags, sizeof(double), table.length);
    table.neg = next_sized(call, flags, sizeof(Count), table.length);
    table.pos = next_sized(call, flags, sizeof(Count), table.length);
    return table;
}

/* Take a grid as four arguments: zones, pins, max_buckets and level. */
static Grid next_grid(Call *call) {
    Grid grid;
    grid.zones = next_array(call, READ, sizeof(Zone), &grid.n_zones);
    grid.pins = next_array(call, READ, sizeof(double), &grid.n_pins);
    uint64_t max_buckets = next_number(call);
    uint64_t level = next_number(call);
    grid.max_buckets = (size_t)LESSER(max_buckets, SIZE_MAX);
    grid.level = (unsigned)level;
    require(call, 0 < grid.n_zones && grid.n_zones <= MAX_ZONES && level <= TOP_LEVEL);
    return grid;
}

/* Where each of several tables starts in one set of arrays, and then where the last one ends. */
typedef struct {
    uint64_t *values;
    size_t n_tables;
    size_t longest_table;
} Starts;

/* Take the starts of tables, which must not fall, nor pass the number of buckets. */
static Starts next_starts(Call *call, int flags, size_t n_buckets) {
    Starts starts = {0};
    size_t length;
    starts.values = next_array(call, flags, sizeof(uint64_t), &length);
    if (!require(call, length > 0 && starts.values[length - 1] <= n_buckets)) {
        return starts;
    }
    starts.n_tables = length - 1;
    bool in_order = true;
    for (size_t i = 0; in_order && i < starts.n_tables; i++) {
        in_order = starts.values[i] <= starts.values[i + 1];
        size_t table_length = (size_t)(starts.values[i + 1] - starts.values[i]);
        starts.longest_table = GREATER(starts.longest_table, table_length);
    }
    require(call, in_order);
    return starts;
}

/* Take the destination of a scatter as five arguments: the cursors, and a table. */
static Destination next_destination(Call *call) {
    Destination out;
    out.cursors = next_array(call, WRITE, sizeof(uint64_t), &out.n_groups);
    out.table = next_table(call, WRITE);
    return out;
}

/* View scores as a matrix of this height. It must have a row, and fewer columns than the limit. */
static ScoreMatrix as_matrix(Call *call, Scores scores, size_t height, size_t width_limit) {
    size_t width = height > 0 ? scores.length / height : 0;
    require(call, height > 0 && width < width_limit);
    return (ScoreMatrix){scores.values, scores.is_float32, height, width};
}
