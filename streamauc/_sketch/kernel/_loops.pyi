"""The functions of the C module, which `c/module.c` defines and `compiled` calls.

Arrays must be contiguous and aligned, except the labels and scores that `read_batch` takes. A table
is four arrays of 8-byte items: lo, hi, neg and pos. A grid is `cells.ZONES`, the pins, the budget
of buckets and the level. Arguments that do not fit together raise ValueError.
"""

from streamauc._arrays import Array, Bools, Floats, Ints

# fmt: off
def read_batch(
    labels: Array, scores: Array | None, negative: int, positive: int, start: int, truth: Bools,
    copy: Array | None = None, /,
) -> int:
    """Do what `reference.read_batch` does."""

def pack_rows(scores: Array, truth: Bools, items: Array, /) -> int:
    """Write an integer for each row. Return how many have scores below zero, which come first."""

def unpack_rows(
    items: Array, n_below_zero: int, joins_negatives: bool, lo: Floats, counts: Array, /,
) -> int:
    """Add up sorted items, and return the length. `counts` gets neg, and right after it pos."""

def tabulate_weighted(
    scores: Array, truth: Bools, weights: Floats, lo: Floats, counts: Array, /,
) -> int:
    """Sort rows into a table, and return its length. The counts lie as in `unpack_rows`."""

def merge(
    lo: Floats, hi: Floats, neg: Array, pos: Array,
    other_lo: Floats, other_hi: Floats, other_neg: Array, other_pos: Array,
    zones: Array, pins: Floats, max_buckets: int, level: int, weighted: bool,
    new_lo: Floats, new_hi: Floats, new_counts: Array, /,
) -> tuple[int, int]:
    """Merge two tables, and return the length and level. The counts lie as in `unpack_rows`."""

def overlay(
    lo: Floats, hi: Floats, neg: Array, pos: Array,
    other_lo: Floats, other_hi: Floats, other_neg: Array, other_pos: Array,
    scales_and_max_mass: Floats, weighted: bool,
    new_lo: Floats, new_hi: Floats, new_neg: Array, new_pos: Array, /,
) -> tuple[int, int]:
    """Write fine buckets from the start and wide ones back from the end. Return both numbers."""

def thin(
    lo: Floats, hi: Floats, neg: Array, pos: Array,
    scales: Floats, extra_mass: Floats, max_buckets: int, pins: Floats, weighted: bool, /,
) -> int:
    """Do what `reference.thin` does, in place, and return the new length."""

def new_index(
    lo: Floats, hi: Floats, neg: Array, pos: Array,
    weighted: bool, is_float32: bool, adaptive: bool, rows: int, /,
) -> tuple[object, int]:
    """Return a table's index for one type of score, and its number of bins."""

def count_rows(
    index: object, scores: Array, truth: Bools, weights: Floats | None, closed: Bools | None,
    counters: Array, missed: Ints, /,
) -> int:
    """Count rows in the bins that are not closed. List the others, and return how many they are.

    Each bin has two counters, which are uint32, or with weights float64.
    """

def locate(index: object, scores: Array, buckets: Ints, /) -> None:
    """Write each score's bucket, or the number of buckets if it finds none."""

def close_overfull(
    index: object, with_weights: bool, counters: Array, limits: Floats, closed: Bools, /,
) -> bool:
    """Flag the spread bins that have passed a class's limit, and say whether there are any."""

def add_counters(
    index: object, with_weights: bool, weighted: bool, counters: Array, counts: Array, /,
) -> None:
    """Add counters to the counts of the index's table."""

def fullest_buckets(
    lo: Floats, hi: Floats, neg: Array, pos: Array, weighted: bool,
    totals: Floats, buckets: Ints, /,
) -> None:
    """Write what `reference.fullest_buckets` returns."""

def count_pairs(
    lo: Floats, hi: Floats, neg: Array, pos: Array, weighted: bool, starts: Ints, sums: Array, /,
) -> None:
    """Write four pair sums for each table between two `starts`. Buckets may repeat a score."""

def new_running_sums(
    lo: Floats, hi: Floats, neg: Ints, pos: Ints,
    zones: Array, pins: Floats, max_buckets: int, level: int, limits: Floats | None, /,
) -> object | None:
    """Copy a table into blocks for `add_to_running_sums`, or return None if it does not fit."""

def add_to_running_sums(
    running: object, zones: Array, pins: Floats, max_buckets: int, level: int,
    scores: Array, truth: Bools, /,
) -> tuple[int, int, int, int] | None:
    """Add rows, and return the pair sums, or None once they must be started afresh."""

def number_keys(
    keys: Array, width: int, salt: int, hashes: Ints, first_rows: Ints, sizes: Ints,
    numbers: Array, /,
) -> int:
    """Number the keys as they first come. Return how many are distinct, or -1 for want of room."""

def scatter_tables(
    lo: Floats, hi: Floats, neg: Array, pos: Array, starts: Ints, groups: Array, cursors: Ints,
    new_lo: Floats, new_hi: Floats, new_neg: Array, new_pos: Array, /,
) -> None:
    """Copy each table to its group's cursor, and move that on."""

def scatter_rows(
    scores: Array, truth: Bools, weights: Floats | None, groups: Array, cursors: Ints,
    new_lo: Floats, new_hi: Floats, new_neg: Array, new_pos: Array, weighted: bool, /,
) -> None:
    """Give each row a bucket at its group's cursor, and move that on."""

def sort_by_group(
    scores: Array, truth: Bools, weights: Floats | None, groups: Array, cursors: Ints,
    new_scores: Array, new_truth: Bools, new_weights: Floats | None, /,
) -> None:
    """Copy each row to its group's cursor, and move that on."""

def sort_tables(
    lo: Floats, hi: Floats, neg: Array, pos: Array, weighted: bool, starts: Ints, /,
) -> None:
    """Sort each table and add up its ties. They all move down, and `starts` changes to match."""

def slide(
    lo: Floats, arrivals: Floats, neg: Array, pos: Array,
    added_lo: Floats, added_arrivals: Floats, added_neg: Array, added_pos: Array,
    new_lo: Floats, new_arrivals: Floats, new_neg: Array, new_pos: Array, oldest: int, /,
) -> int:
    """Do what `reference.slide` does. Return how many rows stay, or as many as have room."""

def rank_classes(scores: Array, classes: Ints, ranks: Ints, /) -> None:
    """Write what `reference.rank_classes` returns."""

def rank_labels(
    scores: Array, sorted_scores: Array | None, truth: Array, sums: Ints,
    shares_and_terms: Floats, /,
) -> None:
    """Write each row's pair sums and its average precision's terms, which must start as zeros."""
# fmt: on
