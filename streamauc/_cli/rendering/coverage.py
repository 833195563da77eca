"""What a monitor says of its own results: the times that they cover, and what is being lost."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamauc import Monitor
from streamauc._cli import wording

KEYS = ("covers_from", "covers_until", "provisional", "labelled")


def of_monitor(monitor: Monitor) -> dict[str, Any]:
    """The keys that a monitor's report starts with."""
    coverage = monitor.coverage()
    return {
        "problems": [wording.in_flags(problem) for problem in monitor.problems()],
        "covers_from": coverage.start,
        "covers_until": coverage.end,
        "provisional": bool(coverage.provisional),
        "labelled": coverage.labelled,
    }


def merged(parts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The same keys for the merged windows of several monitors, which are given by their names."""
    timed = {name: part for name, part in parts.items() if not math.isnan(part["covers_until"])}
    start = max((part["covers_from"] for part in timed.values()), default=math.nan)
    end = max((part["covers_until"] for part in timed.values()), default=math.nan)
    problems = [f"{text} (in {name})" for name, part in parts.items() for text in part["problems"]]
    for name, part in timed.items():
        if part["covers_until"] < end:
            problems.append(
                f"the span of {name} ends at {_moment(part['covers_until'])} UTC, so its later "
                "rows are not merged; merge again when its labels have come as far as the others'"
            )
    # Shares that differ cannot be pooled without the numbers of predictions.
    shares = {part["labelled"] for part in timed.values()}
    return {
        "problems": problems,
        "covers_from": start,
        "covers_until": end,
        "provisional": any(part["provisional"] for part in parts.values()),
        "labelled": shares.pop() if len(shares) == 1 else math.nan,
    }


def rows(figures: dict[str, Any]) -> dict[str, str]:
    """The lines of an overview. Only a monitor has any."""
    if "covers_from" not in figures:
        return {}
    shown = {}
    if not math.isnan(figures["covers_from"]):
        shown["From (UTC)"] = _moment(figures["covers_from"])
        shown["Until (UTC)"] = _moment(figures["covers_until"])
    if not math.isnan(figures["labelled"]):
        shown["Labelled"] = wording.percent(figures["labelled"])
    if figures["provisional"]:
        shown["Provisional"] = "yes"
    return shown


def sentences(figures: dict[str, Any]) -> Iterator[str]:
    """The times covered and the share labelled, in words."""
    if "covers_from" not in figures:
        return
    if not math.isnan(figures["covers_from"]):
        start = _moment(figures["covers_from"])
        end = _moment(figures["covers_until"])
        yield f"The results are of the predictions from {start} until {end} UTC."
    if not math.isnan(figures["labelled"]):
        yield f"Of the window's predictions, {wording.percent(figures['labelled'])} have a label."


def cautions(figures: dict[str, Any]) -> Iterator[str]:
    """What a reader must know before any result."""
    for problem in figures.get("problems", []):
        yield f"Problem: {problem}"
    if figures.get("provisional"):
        yield (
            "The results are provisional: more labels are to come, and the quick ones may not be "
            "a fair sample."
        )


def _moment(seconds: float) -> str:
    return str(np.datetime64(math.floor(seconds), "s")).replace("T", " ")
