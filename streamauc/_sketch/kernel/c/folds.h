/* Counting a comparison's rows by bucket and fold. `reference.py` defines it. */

/* The counts outgrow the processor's cache, so each is fetched this many rows before it is used. */
enum { ROWS_AHEAD = 24 };

static void count_by_fold(uint32_t *counts, size_t n_counts, size_t width, const uint64_t *homes,
                          const uint16_t *sides, size_t n) {
    for (size_t i = 0; i < n; i++) {
        size_t ahead = LESSER(i + ROWS_AHEAD, n - 1);
        size_t later = homes[ahead] * width + sides[ahead];
        if (later < n_counts) PREFETCH(counts + later);
        size_t place = homes[i] * width + sides[i];
        if (place < n_counts) counts[place]++;
    }
}
