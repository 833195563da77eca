"""Lets pickles of earlier releases find the classes whose modules have been renamed since."""

import sys

from streamauc._live import alert_rules, alert_states

sys.modules["streamauc._live.alerts"] = alert_rules
sys.modules["streamauc._live.watch"] = alert_states
