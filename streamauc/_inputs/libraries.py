"""Prepares the columns of Arrow and Polars that NumPy would convert wrongly, slowly or not at all.

PyArrow is imported only once one of its own columns has come.
"""

import contextlib
from typing import Any

_ARROW_LISTS = ("list<", "large_list<", "fixed_size_list<", "list_view<", "large_list_view<")
_POLARS_LISTS = ("List(", "Array(")
#: Past this, a decimal's nearest float might be that of another whole number.
_LARGEST_DECIMAL = 1 << 53


def library_of(values: Any) -> str:
    """Name the package that this value's type belongs to."""
    library, _, _ = type(values).__module__.partition(".")
    return library


def is_arrow_column(values: Any) -> bool:
    """Say whether this is an Arrow array, chunked or not."""
    return hasattr(values, "null_count") and library_of(values) == "pyarrow"


def has_list_type(values: Any) -> bool:
    """Say whether this is a column of Arrow or Polars with a list in each row."""
    if is_arrow_column(values):
        return str(values.type).startswith(_ARROW_LISTS)
    is_polars_series = library_of(values) == "polars" and hasattr(values, "dtype")
    return is_polars_series and str(values.dtype).startswith(_POLARS_LISTS)


def joined_lists(column: Any) -> Any:
    """Return the values of a column that `has_list_type`, end to end in a column of its library.

    Return None if any list is null or empty, if their lengths differ, or if there is no need.
    """
    if is_arrow_column(column):
        import pyarrow.compute as pc

        shortest, longest = pc.min_max(pc.list_value_length(column)).as_py().values()
        if column.null_count or not shortest or shortest != longest:
            return None
        return pc.list_flatten(column)

    # NumPy converts an `Array` well by itself.
    if str(column.dtype).startswith("Array("):
        return None
    lengths = column.list.len()
    shortest = lengths.min()
    if column.null_count() or not shortest or shortest != lengths.max():
        return None
    return column.list.explode()


def plain_arrow(values: Any) -> Any:
    """Spell out an Arrow column's dictionary, and cast its decimals. Leave anything else alone."""
    if not is_arrow_column(values):
        return values
    import pyarrow as pa

    # In chunks that have a dictionary, Arrow would convert a null to one of the other values.
    if pa.types.is_dictionary(values.type):
        value_type = values.type.value_type
        # Polars gives views, which Arrow cannot look up.
        if str(value_type) == "string_view":
            value_type = pa.large_string()
            values = values.cast(pa.dictionary(values.type.index_type, value_type))
        values = values.cast(value_type)
    if pa.types.is_decimal(values.type):
        return _without_decimals(values)
    return values


def _without_decimals(decimals: Any) -> Any:
    """Cast Arrow's decimals to integers or to the nearest floats, unless they are too large."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if decimals.type.scale == 0:
        with contextlib.suppress(pa.ArrowInvalid):
            return decimals.cast(pa.int64())
    # A direct cast can miss the nearest float, and so put 0.3 on the wrong side of a threshold.
    floats = decimals.cast(pa.string()).cast(pa.float64())
    largest = pc.max(pc.abs(floats)).as_py() or 0
    return floats if largest < _LARGEST_DECIMAL else decimals
