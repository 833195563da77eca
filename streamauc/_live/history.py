"""A time window's figures, pane by pane."""

import numpy as np

from streamauc._accumulators import alarms
from streamauc._arrays import Array
from streamauc._live.panes import Panes
from streamauc._metrics.figures import FIGURES, main_figures


def by_pane(panes: Panes, numbers: range, step: int, level: float) -> dict[str, Array]:
    columns = {name: np.full(len(numbers), np.nan) for name in FIGURES}
    columns |= {name: np.zeros(len(numbers)) for name in ("n", "positives", "negatives")}
    for row, pane in enumerate(numbers):
        if pane in panes.rows:
            store = panes.store(pane)
            for name, value in main_figures(store.table(), store.squares(), level).items():
                columns[name][row] = value
    widths = np.nan_to_num(columns["auc_upper"] - columns["auc_lower"]) / 2
    if widths.max(initial=0) > alarms.AUC.wide:
        alarms.checked(panes.store(numbers[int(widths.argmax())]).table(), alarms.AUC)
    starts = (np.array(numbers, np.int64) * step).astype("M8[us]")
    return {"time": starts, **columns, "n": columns["n"].astype(np.int64)}
