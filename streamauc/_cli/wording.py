"""Puts the library's messages and values in the command line's terms."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from streamauc import reword

_SETTINGS = (
    "pos_label ignore_label timeout_label label_timeout max_pending max_buckets classes delay step"
    " max_skew relabel reference keep wait_for_labels"
)
_TERMS = {name: "--" + name.replace("_", "-") for name in _SETTINGS.split()} | {
    "narrow_bounds": "evaluate the rows with --adaptive, a larger --max-buckets, or --exact",
    "narrow_adaptive_bounds": "evaluate the rows with a larger --max-buckets, or --exact",
    "narrow_paired_bounds": "evaluate the rows with a larger --max-buckets, as far as that goes",
    "with_softmax": "--softmax",
    "without_softmax": "--as-is",
    "pin_thresholds": "--threshold",
    "make_alike": "make each with the same options",
    "check_labels": "check --label",
    "convert_milliseconds": "pass --time-format ms for milliseconds",
    "see_count_bounds": "",
    "for_real_gap": "",
}


_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def in_flags(problem: BaseException | str, **terms: str) -> str:
    return reword(problem, **_TERMS | terms)


def printable(text: object) -> str:
    """Spell out what a terminal would obey, or what would reorder the text around it."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(text))


def listing(names: Sequence[object], most: int = 5) -> str:
    """Join names as a sentence does."""
    shown = [*map(str, names[:most]), *[f"{len(names) - most:,} more"] * (len(names) > most)]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def key_text(key: object) -> str:
    """Show the key of a group."""
    if isinstance(key, tuple):
        return ", ".join(f'"{text}"' if "," in text else text for text in map(key_text, key))
    return str(key) or "(empty)"


def natural(text: object) -> list[Any]:
    """A sort key that puts p_2 before p_10."""
    parts = re.split(r"([0-9]{1,100})", str(text))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def figure(value: Any) -> str:
    """Show a rate to four places, and a count whole."""
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return "undefined"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:,.4f}"


def percent(share: float) -> str:
    """Show a share to three digits, or as many more as keep it off 100%."""
    digits = next((d for d in range(3, 12) if float(f"{share:.{d}g}") < 1), 3)
    return "undefined" if math.isnan(share) else f"{Decimal(f'{100 * share:.{digits}g}'):f}%"


def duration(seconds: float) -> str:
    """Show a length of time as a flag would take it."""
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds and seconds % length == 0:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.15g}s"


def between(lower: float, upper: float) -> str:
    """Show an interval to four places, or as many more as keep its ends apart and off 0."""
    if not lower <= upper:
        return ""
    for places in range(4, 16):
        ends = round(lower, places), round(upper, places)
        if ends[0] != ends[1] and (not ends[0], not ends[1]) == (not lower, not upper):
            return f"{lower:.{places}f} to {upper:.{places}f}"
    return f"{lower:.4f} to {upper:.4f}"


def strict(value: Any) -> Any:
    """Make nested values fit for strict JSON: NaN becomes null, and an infinity a string."""
    if isinstance(value, dict):
        return {key: strict(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(strict, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    # What is left over is a group's key, such as a time.
    return value if isinstance(value, str | int | float | None) else str(value)
