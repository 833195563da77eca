"""Each kind of alert, by its name in a saved state."""

from streamauc._format.container import Tree
from streamauc._monitor.alerts.base import Alert
from streamauc._monitor.alerts.challenger import ChallengerBetter
from streamauc._monitor.alerts.on_scores import ExpectedAucBelow, ScoreDrift
from streamauc._monitor.alerts.rules import AucBelow, AucDrop, MetricBelow, NoLabels

_KINDS: dict[str, type[Alert]] = {
    kind.__name__: kind
    for kind in (
        AucBelow,
        AucDrop,
        MetricBelow,
        NoLabels,
        ScoreDrift,
        ExpectedAucBelow,
        ChallengerBetter,
    )
}


def encode_alert(alert: Alert) -> Tree:
    kind = next(name for name, kind in _KINDS.items() if isinstance(alert, kind))
    return {"kind": kind, "name": alert.name, "rule": alert._rule}


def decode_alert(tree: Tree) -> Alert:
    kind = _KINDS[tree["kind"]]
    alert = kind.__new__(kind)
    alert._rule = dict(tree["rule"])
    Alert.__init__(alert, name=tree["name"])
    return alert
