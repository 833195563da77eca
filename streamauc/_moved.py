"""Lets pickles of earlier releases find the classes whose modules have been renamed since."""

import sys

from streamauc._monitor import monitor
from streamauc._monitor.alerts import challenger, on_scores, rules, states
from streamauc._windows import sliding, timed

sys.modules.update(
    {
        "streamauc._live.alert_rules": rules,
        "streamauc._live.alert_states": states,
        "streamauc._live.alerts": rules,
        "streamauc._live.challenger": challenger,
        "streamauc._live.monitor": monitor,
        "streamauc._live.score_alerts": on_scores,
        "streamauc._live.sliding": sliding,
        "streamauc._live.timed": timed,
        "streamauc._live.watch": states,
    }
)
