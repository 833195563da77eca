"""A monitor as a saved state."""

from typing import Any

from streamauc._format.container import Tree
from streamauc._inputs.options import as_count, as_flag
from streamauc._monitor import starting
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.id_log import Contents
from streamauc._monitor.progress import Progress
from streamauc._monitor.saved_join import decode_gate, decode_join, encode_gate, encode_join
from streamauc._shell.accumulator import Held
from streamauc._shell.base import kind_of

_CLOCK = ("now", "live", "last_label", "unchecked")


def encode_monitor(value: Progress, contents: Contents) -> Tree:
    """What a monitor does not use is left out."""
    setup, rules, alerts = value.setup, value.join.rules, value.alerts
    tree = {
        "kind": "monitor",
        "window": setup.window._encode(),
        "label_timeout": rules.timeout,
        "max_pending": rules.limit,
        "timeout_label": setup.timeout_label,
        **alerts.encode(),
        "clock": {name: getattr(value, name) for name in _CLOCK},
        **encode_join(contents, value.join.counts),
    }
    if rules.relabel:
        tree["relabel"] = True
    if value.gate:
        tree |= encode_gate(value.gate, setup.forms)
    if value.scores:
        scores = value.scores.buffered.state().encode()
        tree |= {"reference": setup.reference._encode(), "scores": scores}
    return tree


def decode_monitor(tree: Tree) -> Progress:
    value = starting.attached(
        _opened(tree["window"]),
        as_count(tree["label_timeout"], "label_timeout", 1 << 62),
        tree["max_pending"],
        tree["timeout_label"],
        tree.get("relabel", False),
        AlertStates.decode(tree),
        _opened(tree["reference"]) if "reference" in tree else None,
        None,
    )
    clock, forms = tree["clock"], value.setup.forms
    return value._replace(
        join=decode_join(tree, value.join.rules, forms),
        gate=decode_gate(tree, forms) if "max_skew" in tree else None,
        scores=value.scores and Held.of(value.scores.buffered.state().decode(tree["scores"])),
        now=None if clock["now"] is None else int(clock["now"]),
        live=as_flag(clock["live"], "live"),
        last_label=int(clock["last_label"]),
        unchecked=int(clock["unchecked"]),
    )


def _opened(tree: Tree) -> Any:
    kind = kind_of(tree)
    return kind._holding(kind._decode(tree))
