"""Between the user's words and the library's: labels, durations and messages."""

import math
import re
from decimal import Decimal, InvalidOperation
from typing import Any

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n"}
#: By the names that `--time-format` takes, the length of a unit of epoch time in seconds.
EPOCH_UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_FLAGS = {
    r"\bpos_label\b": "--pos-label",
    r"\bignore_label\b": "--ignore-label",
    r"\btimeout_label\b": "--timeout-label",
    r"\blabel_timeout\b": "--label-timeout",
    r"\bmax_pending\b": "--max-pending",
    r"feed the same rows to second_pass\(\), or raise max_buckets \(None is always exact\)": (
        "evaluate the rows with a larger --max-buckets, or --exact"
    ),
    r"thresholds=\[\.\.\.\]": "--threshold",
    r"start each part as a copy\(\) of one empty accumulator": "make each with the same options",
    r"; confusion_bounds\(\) gives their range": "",
    r", and check that y_true comes before y_score": ", and check --label",
    r"divide milliseconds by 1,000": "pass --time-format ms for milliseconds",
    r"set delay": "set --delay",
    r"multiples of step": "multiples of --step",
    r", or if time has really come that far, call advance\(\) first": "",
    r"\bmax_buckets\b": "--max-buckets",
}


def as_label(text: str) -> int | float | str:
    """One reading of each label, so that 1, 1.0 and TRUE are the same."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
        return text
    try:
        number = Decimal(text.replace(",", "."))
    except InvalidOperation:
        return text
    return int(number) if number == number.to_integral_value() else float(number)


def as_seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*)\s*([a-z]*)", text.strip())
    if found is None or found[2] not in _UNITS:
        raise ValueError(f"{text!r} is no duration; write one like 30s, 15m, 6h, 1d or 2w")
    return float(found[1]) * _UNITS[found[2]]


def in_flags(message: object) -> str:
    """Put one of the library's messages in the command line's terms."""
    text = str(message)
    for name, flag in _FLAGS.items():
        text = re.sub(name, flag, text)
    return text


def printable(text: object) -> str:
    """Spell out what a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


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


def strict(value: Any) -> Any:
    """Make nested values fit for strict JSON: NaN becomes null, and an infinity a string."""
    if isinstance(value, dict):
        return {key: strict(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(strict, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
