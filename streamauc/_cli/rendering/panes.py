"""The history of a monitor or a time window, and which of its panes stand out."""

from typing import Any

from streamauc import GroupedAccumulator, Monitor, TimeWindow
from streamauc._cli.rendering import coverage
from streamauc._cli.rendering.standing import Noise, mark


def pooled_history(source: Any) -> dict[str, Any]:
    """The columns of a history in which `auc` pools the groups, as it does in the overview."""
    if isinstance(source, TimeWindow) and isinstance(source.of, GroupedAccumulator):
        # Such a window, as `merge` writes it, has means in its own history.
        with Monitor(source.copy(), wait_for_labels=False) as monitor:
            columns = monitor.history()
        return {name: column for name, column in columns.items() if name not in coverage.KEYS}
    return dict(source.history())


def judge(history: list[dict[str, Any]]) -> None:
    """Mark the panes that stand out. A provisional one is neither judged nor a yardstick."""
    ready = []
    for row in history:
        if row.get("provisional"):
            row |= {"few_rows": False, "judged": False, "stands_out": None}
        else:
            ready.append(row)
    if ready:
        mark(ready, [[Noise.of(row, (row["negatives"], row["positives"]))] for row in ready])
