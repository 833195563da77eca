"""Compares the flags of a run with the checkpoint that it resumes.

Flags under which new rows would mean something other than the stored ones are refused, before
anything in the checkpoint has changed. Some other flags may be left out, and keep their values.
"""

import contextlib
import math
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from streamauc import Monitor, TimeWindow, load
from streamauc._cli import column_names, wording
from streamauc._cli.flags import WatchOptions
from streamauc._cli.results.models import current_rows, pooled_rows
from streamauc._cli.watching import checkpoints
from streamauc._cli.watching.checkpoints import Position
from streamauc._cli.watching.fields import id_names, score_names, split_at_commas
from streamauc._cli.watching.window_flags import Window, window_for
from streamauc.alerts import Alert

#: The monitor's settings that cannot change once its store has been made.
_FIXED_SETTINGS = ("timeout_label", "relabel", "reference")
#: Without a flag, these fields are found by their usual names.
_FOUND_BY_NAME = ("label", "score", "id", "time")
_REMEDY = "use its options, or a new --checkpoint"


class RestartPlan(NamedTuple):
    """What a run takes over from its checkpoint."""

    #: An empty window with the stored panes and buckets.
    window: Window
    #: The run's options, with the remembered values of those that were left out.
    options: WatchOptions
    stored_alerts: tuple[Alert, ...]


def plan_restart(
    path: Path, window: Window, settings: dict[str, Any], options: WatchOptions
) -> RestartPlan:
    """Check the flags against a checkpoint, and fill in those that were left out.

    `window` and `settings` are the monitor's arguments, as the flags alone would have them.
    """
    with _open_unchanged(path, options, settings) as saved:
        position = checkpoints.position_of(saved)
        _check_window(saved, window, options)
        _check_settings(saved, settings, options)
        _check_fields(position, options)
        if _accumulator_types(saved.window) != _accumulator_types(window):
            raise ValueError(f"{path} has other --by, --score or --classes; {_REMEDY}")
        if "reference" in settings and settings["reference"] != saved.reference:
            raise ValueError(f"{path} has another --reference; {_REMEDY}")
        return RestartPlan(
            window=_window_like(saved.window, options),
            options=_with_remembered_flags(options, position),
            stored_alerts=saved.alerts,
        )


def remembered_flags(options: WatchOptions) -> Position:
    """Return the flags that a checkpoint's position keeps, beyond the monitor's settings."""
    return {
        "fields": _field_flags(options),
        # They are kept as text because JSON has no infinity.
        "thresholds": [repr(threshold) for threshold in options.thresholds],
        "time_format": options.time_format,
    }


def _with_remembered_flags(options: WatchOptions, position: Position) -> WatchOptions:
    """Fill in `--threshold` and `--time-format` from the position, if they were left out."""
    stored_thresholds = tuple(float(text) for text in position.get("thresholds", ()))
    return replace(
        options,
        thresholds=options.thresholds or stored_thresholds,
        time_format=options.time_format or position.get("time_format"),
    )


def _field_flags(options: WatchOptions) -> dict[str, str | bool | None]:
    """Return the flags that give a checkpoint's rows their meaning. One not given is None.

    Checkpoints store these keys, so none may be renamed or removed.
    """
    flags: dict[str, str | bool | None] = {
        "label": options.label,
        "score": ",".join(score_names(options)),
        "id": id_names(options).in_events,
        "time": options.time,
        "weight": options.weight,
        "by": ",".join(split_at_commas(options.by)),
        "cluster": options.cluster,
        "classes": options.classes,
        "softmax": options.softmax,
        "as_is": options.as_is and bool(options.classes),
    }
    return {name: value or None for name, value in flags.items()}


def _open_unchanged(path: Path, options: WatchOptions, settings: dict[str, Any]) -> Monitor:
    """Open a checkpoint to look at it, with no argument that would change it."""
    if checkpoints.is_store(path):
        window = window_for(replace(options, keep=None, thresholds=()))
        # If a run was killed while it made the store, this call makes it, and so needs these.
        fixed = {name: settings[name] for name in _FIXED_SETTINGS if name in settings}
        # `load` copies a whole store, so it is used only for one that refuses these arguments.
        with contextlib.suppress(ValueError):
            return Monitor(window, store=path, **fixed)
    saved = load(path)
    if not isinstance(saved, Monitor):
        raise ValueError(f"{path} is not a checkpoint of watch; name a new file")
    return saved


def _check_window(saved: Monitor, window: Window, options: WatchOptions) -> None:
    """Refuse a window other than the stored one. Its step and its buckets may be left out."""
    names = ["size", "span", "delay", "pos_label", "ignore_label"]
    if options.step is not None:
        names.append("step")
    if options.max_buckets is not None:
        names.append("max_buckets")
    for name in names:
        _check_flag(name, getattr(saved.window, name, None), getattr(window, name, None), options)


def _check_settings(saved: Monitor, settings: dict[str, Any], options: WatchOptions) -> None:
    """Refuse rules for labels other than the stored ones."""
    for name in ("timeout_label", "relabel"):
        if name in settings:
            _check_flag(name, getattr(saved, name), settings[name], options)


def _check_fields(position: Position, options: WatchOptions) -> None:
    """Refuse flags that would read other fields of the events than earlier runs did."""
    flags: dict[str, Any] = _field_flags(options)
    # The checkpoints of earlier releases name fewer of their fields, or none.
    for name, stored in position.get("fields", {}).items():
        if name in _FOUND_BY_NAME and column_names.may_be_same_field(name, stored, flags[name]):
            continue
        _check_flag(name, stored, flags[name], options)


def _check_flag(name: str, stored: object, given: object, options: WatchOptions) -> None:
    """Refuse a flag whose value differs from the stored one."""
    if stored != given:
        raise ValueError(
            f"{options.checkpoint} has {_as_flag(name, stored)}, but this run has "
            f"{_as_flag(name, given)}; {_REMEDY}"
        )


def _as_flag(name: str, value: object) -> str:
    """Spell a setting as it would be typed, such as "--span 1h" or "no --weight"."""
    flag = "--" + name.replace("_", "-")
    if value is None or value is False:
        return f"no {flag}"
    if value is True:
        return flag
    if isinstance(value, timedelta):
        return f"{flag} {wording.duration(value.total_seconds())}"
    return f"{flag} {value}"


def _accumulator_types(window: Window) -> tuple[type, type]:
    """Return the type of a window's accumulator, and the type of that with any groups pooled."""
    accumulator = window.of if isinstance(window, TimeWindow) else current_rows(window)
    return type(accumulator), type(pooled_rows(accumulator))


def _window_like(saved: Window, options: WatchOptions) -> Window:
    """Make an empty window with the stored panes and buckets, which the flags need not repeat."""
    if not isinstance(saved, TimeWindow):
        return window_for(options)
    keep = options.keep
    if keep is not None:
        step = saved.step.total_seconds()
        keep = math.ceil(keep / step) * step
    return TimeWindow(saved.span, saved.step, of=saved.of, keep=keep, delay=saved.delay)
