"""Puts the library's messages and values in the command line's terms.

The first part rewords messages, so that they name flags in place of Python's arguments. The rest
writes names, numbers and times as text, in the same way for the terminal and the page.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from streamauc import reword

#: The library's arguments that are flags of the same name.
_ARGUMENTS = (
    "pos_label",
    "ignore_label",
    "timeout_label",
    "label_timeout",
    "max_pending",
    "max_buckets",
    "classes",
    "delay",
    "step",
    "max_skew",
    "relabel",
    "reference",
    "keep",
    "wait_for_labels",
    "min_precision",
    "min_recall",
    "max_fpr",
)
#: The command line's wording of each piece of advice, by the name that `reword` knows it by. Empty
#: advice is left out.
_ADVICE = {
    "narrow_bounds": "evaluate the rows with --adaptive, a larger --max-buckets, or --exact",
    "narrow_adaptive_bounds": "evaluate the rows with a larger --max-buckets, or --exact",
    "narrow_paired_bounds": "evaluate the rows with a larger --max-buckets, as far as that goes",
    "skip_nulls": "mark them with a value and pass that as --ignore-label",
    "with_softmax": "--softmax",
    "without_softmax": "--as-is",
    "pin_thresholds": "--threshold",
    "make_alike": "make each with the same options",
    "check_labels": "check --label",
    "convert_milliseconds": "pass --time-format ms for milliseconds",
    "see_count_bounds": "",
    "for_real_gap": "",
}
_FLAGS = {name: "--" + name.replace("_", "-") for name in _ARGUMENTS}

#: Control characters, marks that change the direction of text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_NAME = 200
#: A number has this many decimal places, unless it needs more.
_PLACES = 4
_MOST_PLACES = 15
_SECONDS_IN = {"d": 86_400, "h": 3600, "m": 60}


def in_flags(problem: BaseException | str, **terms: str) -> str:
    """Return a message of the library's in terms of flags. `terms` replace the usual ones."""
    return reword(problem, **(_FLAGS | _ADVICE | terms))


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey, or that would reorder the text."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0]).strip("'"), str(text))


def listing(names: Sequence[object], most: int = 5) -> str:
    """Join names as a sentence does, as in "a, b and 3 more"."""
    shown = [str(name) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    all_but_last = ", ".join(shown[:-1])
    last = shown[-1] if shown else ""
    if all_but_last and last:
        return f"{all_but_last} and {last}"
    return all_but_last or last


def key_text(key: object) -> str:
    """Write the key of a group, which is a tuple if --by names several columns."""
    if key is None:
        return "(empty)"
    if not isinstance(key, tuple):
        return str(key) or '""'
    texts = [key_text(value) for value in key]
    return ", ".join(f'"{text}"' if "," in text else text for text in texts)


def shortened(key: object) -> str:
    """Cut the middle out of a very long name, as its end often tells it apart. Mark the cut."""
    name = str(key)
    if len(name) <= _LONGEST_NAME:
        return name
    kept = _LONGEST_NAME // 2
    return f"{name[:kept]}\N{HORIZONTAL ELLIPSIS}{name[1 - kept :]}"


def key_name(key: object) -> str:
    """Return what a table or a sentence calls the group, class or period with this key."""
    return shortened(key_text(key))


def natural_sort_key(text: object) -> list[str | int]:
    """Return a sort key that puts p_2 before p_10."""
    # The parts are text and digits in turn. Digits are limited, as `int` refuses very long runs.
    parts = re.split(r"([0-9]{1,100})", str(text))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def number(value: float, places: int = _PLACES) -> str:
    """Write an integer whole, and a tiny float to three digits.

    Any other has so many places, or as many more as keep it from being rounded up to 1.
    """
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "undefined"
    if 0 < abs(value) < 0.001:
        return f"{value:.3g}"
    while value < 1 and round(value, places) == 1 and places < _MOST_PLACES:
        places += 1
    return f"{value:,.{places}f}"


def count(value: float) -> str:
    """Write a count, which has decimal places only if weights have made it a fraction."""
    return number(int(value) if value % 1 == 0 else value)


def percent(share: float) -> str:
    """Write a share to three digits, or to as many more as keep it off 100%."""
    if math.isnan(share):
        return "undefined"
    digits = 3
    for enough in range(3, 12):
        if float(f"{share:.{enough}g}") < 1:
            digits = enough
            break
    # A Decimal can be written without an exponent, and with no more digits than it has.
    rounded = Decimal(f"{100 * share:.{digits}g}")
    return f"{rounded:f}%"


def between(lower: float, upper: float, fewest_places: int = _PLACES) -> str:
    """Write an interval, or nothing if it is undefined."""
    if not lower <= upper:
        return ""
    places = places_for(lower, upper, fewest_places)
    return f"{lower:.{places}f} to {upper:.{places}f}"


def places_for(lower: float, upper: float, fewest: int = _PLACES) -> int:
    """Return the fewest places, or as many more as keep an interval's ends apart and off 0."""
    for places in range(fewest, _MOST_PLACES + 1):
        rounded_lower = round(lower, places)
        rounded_upper = round(upper, places)
        lower_vanishes = rounded_lower == 0 and lower != 0
        upper_vanishes = rounded_upper == 0 and upper != 0
        if rounded_lower != rounded_upper and not lower_vanishes and not upper_vanishes:
            return places
    return fewest


def duration(seconds: float) -> str:
    """Write a length of time as a flag would take it, in the largest unit that is exact."""
    for unit, length in _SECONDS_IN.items():
        if seconds and seconds % length == 0:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.15g}s"


def moment(epoch_seconds: float) -> str:
    """Write a date and a time in UTC, to the second."""
    return str(np.datetime64(math.floor(epoch_seconds), "s")).replace("T", " ")
