"""The saved form of settings, pins and labels, and of the keys of groups.

The options themselves need no decoding here. They are passed to the kind's constructor, which
checks them. The keys of the dicts here are a part of the saved format, and must not be renamed.
"""

import datetime
from typing import Any

from streamauc._arrays import Array
from streamauc._format.container import Tree
from streamauc._inputs.keys import NOT_A_KEY, Range, canonical_group
from streamauc._inputs.labels import BinaryLabels, as_label
from streamauc._inputs.pins import Pins, as_pins
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import first_unlike, key_array, sorted_keys


def encode_settings(settings: Settings, labels: BinaryLabels) -> Tree:
    """Return the settings' part of a saved state. The negative label goes beside `pos_label`."""
    tree = {"kind": settings.kind, **settings.options}
    if settings.of is not None:
        tree["of"] = encode_settings(settings.of, labels)
    if "pos_label" in tree:
        tree["negative_label"] = labels.negative
    if settings.pins is not None:
        tree |= _encode_pins(settings.pins)
    return tree


def decode_labels(tree: Tree, settings: Settings) -> BinaryLabels:
    """Return the labels of a saved state, with the negative one if it had been met."""
    if settings.of is not None:
        return decode_labels(tree["of"], settings.of)
    if "pos_label" not in settings.options:
        return settings.labels
    negative = as_label(tree["negative_label"], "negative_label")
    # An error reads "the saved state is damaged: it has the label ...".
    return settings.labels.meeting(negative, "it")


def _encode_pins(pins: Pins) -> Tree:
    """Return the pins' part of a saved state. `by_table` and `added` are left out if empty."""
    tree: Tree = {"thresholds": pins.thresholds, "automatic_pins": pins.automatic}
    if pins.by_table:
        tables = sorted_keys(pins.by_table)
        tree["own_pins"] = [(encode_key(key), pins.by_table[key]) for key in tables]
    if len(pins.added):
        tree["added_thresholds"] = pins.added
    return tree


def decode_pins(tree: Tree) -> Pins:
    """Return the pins of a saved state."""
    saved_by_table = tree.get("own_pins", [])
    tables = decode_keys([key for key, _ in saved_by_table]).tolist()
    table_pins = [as_pins(pins) for _, pins in saved_by_table]
    return Pins(
        thresholds=as_pins(tree["thresholds"]),
        automatic=as_pins(tree["automatic_pins"]),
        by_table=dict(zip(tables, table_pins, strict=True)),
        added=as_pins(tree.get("added_thresholds")),
    )


def encode_keys(keys: Array) -> list[Any]:
    """Return keys of one sort as values that JSON can hold."""
    listed: list[Any] = keys.tolist()
    if listed and type(listed[0]) not in (int, str):
        return [encode_key(key) for key in listed]
    return listed


def decode_keys(saved: list[Any]) -> Array:
    """Return saved keys, which must be of one sort and in rising order."""
    keys = [key if type(key) in (int, str) else decode_key(key) for key in saved]
    unlike, _ = first_unlike(keys)
    if unlike is not None or keys != sorted_keys(dict.fromkeys(keys)):
        raise ValueError("its keys are out of order")
    return key_array(keys)


def encode_key(key: Any) -> Any:
    """Return one key as a value that JSON can hold."""
    if isinstance(key, datetime.datetime):
        return {"time": key.isoformat()}
    if isinstance(key, Range):
        return {"interval": [encode_key(key.left), encode_key(key.right), key.closed]}
    if isinstance(key, float):  # This is an interval's end, which may be infinite.
        return {"float": repr(key)}
    if isinstance(key, tuple):
        return [encode_key(part) for part in key]
    return key


def decode_key(saved: Any) -> Any:
    """Return one saved key, or raise ValueError if the value can be no key."""
    key = canonical_group(_decode_value(saved))
    if key is NOT_A_KEY:
        raise ValueError(f"it has the impossible key {saved!r:.60}")
    return key


def _decode_value(saved: Any) -> Any:
    """Undo `encode_key`, without checking the result."""
    match saved:
        case {"time": text}:
            return datetime.datetime.fromisoformat(text)
        case {"interval": [left, right, "left" | "right" | "both" | "neither" as closed]}:
            return Range(_decode_value(left), _decode_value(right), closed)
        case {"float": text}:
            return float(text)
        case list():
            return tuple(map(_decode_value, saved))
    return saved
