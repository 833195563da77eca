"""Settings and the keys of groups as part of a saved state."""

import datetime
import itertools
from typing import Any

from streamauc._arrays import Array
from streamauc._format.container import Tree
from streamauc._inputs.keys import Range, canonical_group
from streamauc._inputs.labels import BinaryLabels, as_label
from streamauc._inputs.settings import Pins, Settings, as_pins
from streamauc._sketch.key_arrays import key_array, sort_of


def encode_settings(settings: Settings, labels: BinaryLabels) -> Tree:
    tree = {"kind": settings.kind, **settings.options}
    if settings.of is not None:
        tree["of"] = encode_settings(settings.of, labels)
    if "pos_label" in tree:
        tree["negative_label"] = labels.negative
    if (pins := settings.pins) is not None:
        tree |= {"thresholds": pins.thresholds, "automatic_pins": pins.automatic}
        if pins.own:
            tree["own_pins"] = [(encode_key(key), pins.own[key]) for key in sorted(pins.own)]
        if len(pins.added):
            tree["added_thresholds"] = pins.added
    return tree


def decode_pins(tree: Tree) -> Pins:
    own = tree.get("own_pins", [])
    owners = decode_keys([owner for owner, _ in own]).tolist()
    return Pins(
        as_pins(tree["thresholds"]),
        as_pins(tree["automatic_pins"]),
        {owner: as_pins(pins) for owner, (_, pins) in zip(owners, own, strict=True)},
        as_pins(tree.get("added_thresholds")),
    )


def decode_labels(tree: Tree, settings: Settings) -> BinaryLabels:
    if settings.of is not None:
        return decode_labels(tree["of"], settings.of)
    negative = tree["negative_label"] if "pos_label" in settings.options else None
    return settings.labels.meeting(as_label(negative, "negative_label"), "it")


def encode_keys(keys: Array) -> list[Any]:
    plain: list[Any] = keys.tolist()
    return plain if not plain or type(plain[0]) in (int, str) else list(map(encode_key, plain))


def decode_keys(saved: list[Any]) -> Array:
    keys = [key if type(key) in (int, str) else decode_key(key) for key in saved]
    rising = len(set(map(sort_of, keys))) <= 1 and all(a < b for a, b in itertools.pairwise(keys))
    if None in keys[:1] or not rising:
        raise ValueError("its keys are out of order")
    return key_array(keys)


def encode_key(key: Any) -> Any:
    if isinstance(key, datetime.datetime):
        return {"time": key.isoformat()}
    if isinstance(key, Range):
        return {"interval": [encode_key(key.left), encode_key(key.right), key.closed]}
    if isinstance(key, float):  # an interval's end, which may be infinite
        return {"float": repr(key)}
    return list(map(encode_key, key)) if isinstance(key, tuple) else key


def decode_key(saved: Any) -> Any:
    """None if it can be no key."""
    return canonical_group(_decode_key(saved))


def _decode_key(saved: Any) -> Any:
    match saved:
        case {"time": text}:
            return datetime.datetime.fromisoformat(text)
        case {"interval": [left, right, "left" | "right" | "both" | "neither" as closed]}:
            return Range(_decode_key(left), _decode_key(right), closed)
        case {"float": text}:
            return float(text)
    return tuple(map(_decode_key, saved)) if isinstance(saved, list) else saved
