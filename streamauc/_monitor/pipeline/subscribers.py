"""Which running processes were given each alert.

A restart with other alerts replaces the stored ones. But processes that share a store may each have
alerts of their own, and none may end another's.
"""

import os
from collections.abc import Collection, Iterable

from streamauc._monitor.alerts.base import Alert
from streamauc._monitor.alerts.states import AlertStates
from streamauc._monitor.store.contents import Store


def replace_alerts(store: Store, alerts: Collection[Alert]) -> None:
    """Put this process's alerts in place of all that no other running one was given."""
    release(store, list(store.subscribers))
    names = {alert.name for alert in alerts}
    others = [
        alert
        for alert in store.alerts.alerts
        if alert.name in store.subscribers and alert.name not in names
    ]
    _set_alerts(store, [*alerts, *others])
    for name in names:
        store.subscribers.setdefault(name, []).append(os.getpid())


def missing(store: Store, alerts: Iterable[Alert]) -> list[Alert]:
    """List those of a process's alerts that the store does not have."""
    return [alert for alert in alerts if alert.name not in store.alerts.states]


def restore(store: Store, alerts: Iterable[Alert]) -> None:
    """Put back alerts that another process has ended, as it could not see that this one runs."""
    _set_alerts(store, [*store.alerts.alerts, *alerts])


def release(store: Store, names: Collection[str]) -> None:
    """Take this process off these alerts' subscribers, and any that has ended off all of them."""
    subscribers = {}
    for name, processes in store.subscribers.items():
        running = [process for process in processes if _is_running(process)]
        if name in names:
            running = [process for process in running if process != os.getpid()]
        if running:
            subscribers[name] = running
    store.subscribers = subscribers


def _set_alerts(store: Store, alerts: list[Alert]) -> None:
    """Make these the store's alerts. Their states carry over by name."""
    # The store must keep no callbacks, and encoding leaves them out.
    store.alerts = AlertStates.decode(store.alerts.handed_to(alerts).encode())
    store.unannounced = [
        saved for saved in store.unannounced if saved["name"] in store.alerts.states
    ]


def _is_running(process: int) -> bool:
    """Say whether the process with this id is known to be running."""
    if os.name != "posix":  # where the signal 0 would not be harmless
        return False
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        return True
    return True
