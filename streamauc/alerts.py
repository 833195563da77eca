"""Alerts for a `Monitor`. Each is a rule and its callbacks; the monitor holds their states."""

from streamauc._live.alert_rules import Alert, AucBelow, AucDrop, MetricBelow, NoLabels
from streamauc._live.alert_states import STATES, AlertEvent
from streamauc._live.challenger import ChallengerBetter
from streamauc._live.score_alerts import ExpectedAucBelow, ScoreDrift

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
