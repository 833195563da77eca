"""Alerts for a `Monitor`. Each is a rule and its callbacks; the monitor holds their states."""

from streamauc._live.alerts import Alert, AucBelow, AucDrop, MetricBelow, NoLabels
from streamauc._live.watch import AlertEvent

__all__ = ["Alert", "AlertEvent", "AucBelow", "AucDrop", "MetricBelow", "NoLabels"]
