"""Which running processes were given each alert.

A restart with other alerts replaces the stored ones. But processes that share a store may each have
alerts of their own, and none may end another's.
"""

import os
from collections.abc import Collection, Iterable

from streamauc._monitor.alerts.rules import Alert
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.ledger import Ledger


def replace_alerts(ledger: Ledger, alerts: Collection[Alert]) -> None:
    """Put this process's alerts in place of all that no other running one holds."""
    release(ledger, list(ledger.holders))
    names = {alert.name for alert in alerts}
    others = [
        alert
        for alert in ledger.alerts.alerts
        if alert.name in ledger.holders and alert.name not in names
    ]
    _store(ledger, [*alerts, *others])
    for name in names:
        ledger.holders.setdefault(name, []).append(os.getpid())


def missing(ledger: Ledger, alerts: Iterable[Alert]) -> list[Alert]:
    return [alert for alert in alerts if alert.name not in ledger.alerts.states]


def restore(ledger: Ledger, alerts: Iterable[Alert]) -> None:
    """Put back alerts that another process has ended, as it could not see that this one runs."""
    _store(ledger, [*ledger.alerts.alerts, *alerts])


def release(ledger: Ledger, names: Collection[str]) -> None:
    """This process no longer holds these alerts. Nor does any that has ended."""
    holders = {}
    for name, processes in ledger.holders.items():
        running = list(filter(_is_running, processes))
        if name in names:
            running = [process for process in running if process != os.getpid()]
        if running:
            holders[name] = running
    ledger.holders = holders


def _store(ledger: Ledger, alerts: list[Alert]) -> None:
    """Their states carry over by name. The store keeps no callbacks."""
    ledger.alerts = AlertStates.decode(ledger.alerts.handed_to(alerts).encode())
    ledger.news = [saved for saved in ledger.news if saved["name"] in ledger.alerts.states]


def _is_running(process: int) -> bool:
    if os.name != "posix":  # where the signal 0 would not be harmless
        return False
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    return True
