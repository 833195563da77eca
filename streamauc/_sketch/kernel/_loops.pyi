"""The C loops. Arrays are contiguous and aligned, except those that `read` reads.

A table is four arrays of 8-byte items: lo, hi, neg and pos. A grid is `cells.ZONES`, the pins, the
budget and the level. Arguments that do not fit together raise ValueError.
"""

from streamauc._arrays import Array, Bools, Floats, Ints

# fmt: off
def read(
    labels: Array, scores: Array | None, negative: int, positive: int, at: int, truth: Bools,
    copy: Array | None = None, /,
) -> int:
    """As `reference.read`."""

def tabulate(
    scores: Array, truth: Bools, weights: Floats | None, lo: Floats, counts: Array, /,
) -> int:
    """Return the table's length. Its positives come right after its negatives in `counts`."""

def merge(
    lo: Floats, hi: Floats, neg: Array, pos: Array,
    other_lo: Floats, other_hi: Floats, other_neg: Array, other_pos: Array,
    zones: Array, pins: Floats, budget: int, level: int, weighted: bool,
    new_lo: Floats, new_hi: Floats, new_counts: Array, /,
) -> tuple[int, int]:
    """Return the new length and level. The counts are laid out as in `tabulate`."""

def overlay(
    lo: Floats, hi: Floats, neg: Array, pos: Array,
    other_lo: Floats, other_hi: Floats, other_neg: Array, other_pos: Array,
    scales_and_heavy: Floats, weighted: bool,
    new_lo: Floats, new_hi: Floats, new_neg: Array, new_pos: Array, /,
) -> tuple[int, int]:
    """Return how many joined buckets it wrote from the start, and wide ones back from the end."""

def thin(
    lo: Floats, hi: Floats, neg: Array, pos: Array,
    scales: Floats, aside: Floats, room: int, pins: Floats, weighted: bool, /,
) -> int:
    """As `reference.thin`, in place. Return the new length."""

def new_index(
    lo: Floats, hi: Floats, neg: Array, pos: Array,
    weighted: bool, narrow: bool, uneven: bool, rows: int, /,
) -> tuple[object, int]:
    """Return an index for float32 scores if `narrow`, or else float64; and its counters' length."""

def count(
    index: object, scores: Array, truth: Bools, weights: Floats | None, closed: Bools | None,
    counters: Array, missed: Ints, /,
) -> int:
    """Add to uint32 counters, or float64. Note the rows left out, and return how many they are."""

def locate(index: object, scores: Array, homes: Ints, /) -> None:
    """Write each score's bucket, or the number of buckets if it finds none."""

def close_full(
    index: object, with_weights: bool, counters: Array, most: Floats, closed: Bools, /,
) -> bool:
    """Mark the spread buckets that have more of a class than `most`, and say if any has."""

def is_overfull(
    index: object, scores: Array, with_weights: bool, counters: Array, most: Floats, /,
) -> bool:
    """Say if the place of any of these scores is spread, and has more of a class than `most`."""

def add_counters(
    index: object, with_weights: bool, weighted: bool, counters: Array, counts: Array, /,
) -> None:
    """Add counters to the counts of the index's table."""

def count_by_fold(counts: Array, width: int, homes: Ints, sides: Array, /) -> None:
    """As `reference.count_by_fold`, for uint32 counts with `width` of them to a bucket."""

def fullest_buckets(
    lo: Floats, hi: Floats, neg: Array, pos: Array, weighted: bool, totals: Floats, places: Ints, /,
) -> None:
    """Write what `reference.fullest_buckets` returns."""

def count_pairs(
    lo: Floats, hi: Floats, neg: Array, pos: Array, weighted: bool, starts: Ints, sums: Array, /,
) -> None:
    """Write four pair sums for each table between two `starts`. Buckets may repeat a score."""

def new_running(
    lo: Floats, hi: Floats, neg: Ints, pos: Ints,
    zones: Array, pins: Floats, budget: int, level: int, /,
) -> object | None:
    """Copy a table into blocks, for `run_on`."""

def run_on(
    running: object, zones: Array, pins: Floats, budget: int, level: int,
    scores: Array, truth: Bools, /,
) -> tuple[int, int, int, int] | None:
    """Add rows, and return the pair sums; or None if the table has outgrown its blocks."""

def number_keys(keys: Ints, salt: int, distinct: Ints, numbers: Array, sizes: Ints, /) -> int:
    """Number the keys as they first come. Return how many are distinct, or -1 for want of room."""

def deal_tables(
    lo: Floats, hi: Floats, neg: Array, pos: Array, starts: Ints, owners: Array, cursors: Ints,
    new_lo: Floats, new_hi: Floats, new_neg: Array, new_pos: Array, /,
) -> None:
    """Copy each table to its owner's cursor, and move that on."""

def deal_rows(
    scores: Array, truth: Bools, weights: Floats | None, owners: Array, cursors: Ints,
    new_lo: Floats, new_hi: Floats, new_neg: Array, new_pos: Array, weighted: bool, /,
) -> None:
    """The same for rows."""

def sort_tables(
    lo: Floats, hi: Floats, neg: Array, pos: Array, weighted: bool, starts: Ints, /,
) -> None:
    """Sort each exact table and add up its ties. All move down, and `starts` with them."""

def slide(
    lo: Floats, came: Floats, neg: Array, pos: Array,
    more_lo: Floats, more_came: Floats, more_neg: Array, more_pos: Array,
    new_lo: Floats, new_came: Floats, new_neg: Array, new_pos: Array, oldest: int, /,
) -> int:
    """As `reference.slide`. Return how many rows stay, or as many as there is room for."""

def rank_classes(scores: Array, classes: Ints, ranks: Ints, /) -> None:
    """As `reference.rank_classes`."""

def rank_labels(
    scores: Array, sorted_scores: Array, truth: Array, sums: Ints, shares_and_terms: Floats, /,
) -> None:
    """Write each row's pair sums, and into zeros, the terms of its average precision."""
# fmt: on
