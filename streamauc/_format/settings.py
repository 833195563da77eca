"""Labels and pins as part of a saved state."""

from streamauc._format.container import State
from streamauc._inputs.keys import as_distinct
from streamauc._inputs.labels import BinaryLabels, as_label
from streamauc._inputs.settings import Pins, as_pins

_LABELS = ("pos_label", "ignore_label", "negative_label")


def labels_to_state(labels: BinaryLabels) -> State:
    return dict(zip(_LABELS, (labels.pos_label, labels.ignore_label, labels.negative), strict=True))


def labels_from_state(state: State) -> BinaryLabels:
    pos, ignore, negative = (as_label(state[name], name) for name in _LABELS)
    return BinaryLabels(pos, ignore).meeting(negative, f"it has the label {negative!r}")


def pins_to_state(pins: Pins) -> State:
    state: State = {"thresholds": pins.thresholds, "automatic_pins": pins.automatic}
    if pins.own:
        state["own_pins"] = sorted(pins.own.items())
    return state


def pins_from_state(state: State) -> Pins:
    own = state.get("own_pins", [])
    owners = as_distinct((owner for owner, _ in own), "the owners of pins")
    return Pins(
        as_pins(state["thresholds"]),
        as_pins(state["automatic_pins"]),
        {owner: as_pins(pins) for owner, (_, pins) in zip(owners, own, strict=True)},
    )
