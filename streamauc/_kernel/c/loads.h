/* How full a table's buckets are. `reference.py` defines the result. */

enum { LOAD_BLOCK = 256 };

INLINE double amount_as_float(Amount amount, bool weighted) {
    return weighted ? float_of(amount) : (double)(int64_t)amount;
}

VECTORISED double total_of(const Amount *counts, size_t n, bool weighted) {
    if (weighted) {
        double total = 0;
#pragma omp simd reduction(+ : total)
        for (size_t i = 0; i < n; i++) total += float_of(counts[i]);
        return total;
    }
    Amount total = 0;
    for (size_t i = 0; i < n; i++) total += counts[i];
    return amount_as_float(total, false);
}

/* The greatest of the counts whose bucket is spread. The bits of weights rise as the weights do.
 * Few blocks hold a new record, and the ends of the others' buckets need not be read. */
VECTORISED Amount fullest_of(const Table *table, const Amount *counts) {
    Amount fullest = 0;
    for (size_t first = 0; first < table->n; first += LOAD_BLOCK) {
        size_t stop = LESSER(first + LOAD_BLOCK, table->n);
        Amount shortfalls = 0;
        for (size_t i = first; i < stop; i++) shortfalls |= fullest - counts[i];
        bool has_record = shortfalls >> 63;
        if (!has_record) continue;
        for (size_t i = first; i < stop; i++) {
            if (counts[i] > fullest && table->lo[i] < table->hi[i]) fullest = counts[i];
        }
    }
    return fullest;
}

/* `loads` gets the two totals, and then the two fullest counts. */
static void class_loads(const Table *table, bool weighted, double *loads) {
    const Amount *sides[2] = {table->neg, table->pos};
    for (int side = 0; side < 2; side++) {
        loads[side] = total_of(sides[side], table->n, weighted);
        loads[2 + side] = amount_as_float(fullest_of(table, sides[side]), weighted);
    }
}
