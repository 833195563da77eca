"""Alerts for a `Monitor`. Each is a rule and its callbacks; the monitor holds their states."""

from streamauc._live.alert_rules import Alert, AucBelow, AucDrop, MetricBelow, NoLabels
from streamauc._live.alert_states import STATES, AlertEvent

__all__ = ["STATES", "Alert", "AlertEvent", "AucBelow", "AucDrop", "MetricBelow", "NoLabels"]
