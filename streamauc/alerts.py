"""Alerts for a `Monitor`. Each is a rule and its callbacks; the monitor holds their states."""

from streamauc._monitor.alerts.base import Alert
from streamauc._monitor.alerts.challenger import ChallengerBetter
from streamauc._monitor.alerts.on_labels import AucBelow, AucDrop, MetricBelow, NoLabels
from streamauc._monitor.alerts.on_scores import ExpectedAucBelow, ScoreDrift
from streamauc._monitor.alerts.states import STATES, AlertEvent

__all__ = [
    "STATES",
    "Alert",
    "AlertEvent",
    "AucBelow",
    "AucDrop",
    "ChallengerBetter",
    "ExpectedAucBelow",
    "MetricBelow",
    "NoLabels",
    "ScoreDrift",
]
