"""The accumulator for two classes, with a table for each segment or user."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._accumulators import alarms
from streamauc._accumulators.alarms import Metric
from streamauc._accumulators.base import Accumulator
from streamauc._accumulators.binary import BinaryAccumulator
from streamauc._arrays import Array, Floats
from streamauc._buckets.groups import MAX_GROUPS, Groups, GroupStore, PinsOf
from streamauc._buckets.quantiles import automatic_pins, pins_each
from streamauc._buckets.store import Store
from streamauc._format import settings
from streamauc._format.container import State
from streamauc._format.groups import groups_from_state, groups_to_state
from streamauc._inputs.batch import BinaryBatch
from streamauc._inputs.columns import Column, check_shapes
from streamauc._inputs.keyed import grouped_pieces
from streamauc._inputs.keys import Keys, as_distinct
from streamauc._inputs.labels import BinaryLabels, Label, as_label, canonical
from streamauc._inputs.options import as_count, check_choice
from streamauc._inputs.settings import Pins, as_max_buckets, as_pins
from streamauc._metrics import averages
from streamauc._metrics.bounds import Bounds, Estimate
from streamauc._warnings import UndefinedMetricWarning, warn

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self


class GroupedAccumulator(Accumulator):
    """Keeps a binary table for each group, such as a country or a user.

    >>> acc = GroupedAccumulator()
    >>> acc = acc.update([0, 1, 0, 1, 1], [0.2, 0.3, 0.9, 0.6, 0.5], groups=list("aabbc"))
    >>> acc.auc(), acc["a"].auc(), acc.summary()["groups_left_out"]
    (0.5, 1.0, 1.0)

    Args:
        max_groups: A batch or merge that would bring more groups than this is refused.
        max_buckets: For each group. A group takes only as many as it has distinct scores.

    The other arguments are those of `BinaryAccumulator`. Each query first folds in any waiting
    rows, then takes O(buckets in all groups).
    """

    _KIND = "grouped"

    def __init__(
        self,
        *,
        max_groups: int = 10_000_000,
        max_buckets: int | None = 65_536,
        pos_label: float | str | None = None,
        ignore_label: float | str | None = None,
        thresholds: ArrayLike = (),
    ) -> None:
        super().__init__()
        self._max_groups = as_count(max_groups, "max_groups", MAX_GROUPS)
        self._labels = BinaryLabels(
            as_label(pos_label, "pos_label"), as_label(ignore_label, "ignore_label")
        )
        self._pins = Pins(as_pins(thresholds))
        self._meet(())
        self._store = GroupStore(Groups(as_max_buckets(max_buckets)))

    def _meet(self, keys: tuple[Label, ...]) -> None:
        remedy = "raise max_groups, or keep a sample of the groups"
        full = f"a new group past max_groups={self._max_groups:,}; {remedy}"
        self._keys = Keys(keys, self._max_groups, full)

    def _pins_of(self) -> PinsOf:
        shared, numbers = self._pins.grid(None).pins, self._keys.numbers
        own = {numbers.get(key): pins for key, pins in self._pins.own.items()}
        return lambda group: np.union1d(shared, own[group]) if group in own else shared

    def _groups(self) -> Groups:
        return self._store.groups(self._pins_of)

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None, *, groups: Any) -> Self:
        """Add a batch, or a single row. Amortised O(log rows) per row.

        `groups` has each row's key, or is one key for the whole batch. Keys are all integers or
        all strings. A batch with any bad value raises ValueError and changes nothing.
        """
        return self._take(y_true, y_score, sample_weight, groups)

    def _check_shapes(self, *batch: Any) -> None:
        truth, groups = BinaryBatch(self._labels, *batch[:3]).truth, Column(batch[3], "groups")
        if groups.shape:
            check_shapes(truth, groups)

    def _count(self, *batch: Any) -> None:
        checked = BinaryBatch(self._labels, *batch[:3])
        pieces, self._labels = grouped_pieces(checked, self._keys, batch[3]), checked.labels
        for owners, rows in pieces:
            self._store.add(owners, rows, self._pins_of)

    def auc(self, *, average: str = "macro", max_fpr: float | None = None) -> float:
        """The mean of the groups' AUCs (GAUC), which leaves out groups of one class.

        `average` is "macro", "weighted" (by each group's rows or weight) or "positives".
        """
        return float(self._estimate(alarms.auc_up_to(max_fpr), average, checked=True).value)

    def auc_bounds(self, *, average: str = "macro", max_fpr: float | None = None) -> Bounds:
        """Limits on the mean AUC that keeping every score would have given."""
        return self._estimate(alarms.auc_up_to(max_fpr), average, checked=False).bounds

    def average_precision(self, *, average: str = "macro") -> float:
        """The mean of the groups' average precisions, which leaves out groups without positives."""
        return float(self._estimate(alarms.AVERAGE_PRECISION, average, checked=True).value)

    def average_precision_bounds(self, *, average: str = "macro") -> Bounds:
        """Limits on the mean average precision that keeping every score would have given."""
        return self._estimate(alarms.AVERAGE_PRECISION, average, checked=False).bounds

    def _each(self, metric: Metric) -> Estimate:
        parts = ((which, metric.estimate(table)) for which, table in self._groups().tables())
        return averages.gathered(len(self), parts)

    def _estimate(self, metric: Metric, average: str, *, checked: bool) -> Estimate:
        check_choice(average, "average", "macro", "weighted", "positives")
        with self._settled():
            groups, weights = self._groups(), np.ones(len(self))
            if average != "macro":
                weights = groups.totals()[1] if average == "positives" else groups.totals().sum(0)
            rounding = int(groups.rows.max(initial=0)) * 2.0**-52 * groups.weighted
            result = averages.mean(self._each(metric), weights, rounding)
            if math.isnan(result.value):
                needs = "a positive" if metric is alarms.AVERAGE_PRECISION else "both classes"
                message = f"{metric.name} is undefined, and so NaN: no group has {needs}"
                warn(message, UndefinedMetricWarning)
            if checked:
                self._check_width(metric, result)
        return result

    def _check_width(self, metric: Metric, result: Estimate) -> None:
        if (half_width := np.max(np.nan_to_num(result.half_width), initial=0)) > metric.wide:
            worst = int(result.doubts.argmax())
            table, key = self._groups().table(worst), list(self._keys.numbers)[worst]
            bucket = int(metric.estimate(table).doubts.argmax())
            alarms.wide(metric.name, half_width, table, bucket, f"for group {key!r}, ")

    def by_group(self) -> dict[str, Array]:
        """Columns with a row for each group, sorted by key, ready for a DataFrame.

        They are `group` and the keys of `BinaryAccumulator.summary`. What is undefined is NaN.
        """
        with self._settled():
            groups = self._groups()
            area, precision = self._each(alarms.AUC), self._each(alarms.AVERAGE_PRECISION)
            self._check_width(alarms.AUC, area)
            self._check_width(alarms.AVERAGE_PRECISION, precision)
            keys, order = list(self), self._keys.ranks().argsort()
        negatives, positives = groups.totals()
        columns = {
            "n": groups.rows,
            "positives": positives,
            "negatives": negatives,
            "auc": area.value,
            "auc_lower": area.bounds.lower,
            "auc_upper": area.bounds.upper,
            "average_precision": precision.value,
        }
        plain = all(isinstance(key, int) and abs(key) < 1 << 63 for key in keys[:1] + keys[-1:])
        first = {"group": np.array(keys, np.int64 if plain else object)}
        return first | {name: column.take(order) for name, column in columns.items()}

    def summary(self, *, average: str = "macro") -> dict[str, float]:
        """The main figures as plain floats. `groups_left_out` counts the groups of one class."""
        with self._settled():
            area = self._estimate(alarms.AUC, average, checked=True)
            totals = self._groups().totals()
            # The AUC has given the warning if there are no positives.
            precision = self.average_precision(average=average) if totals[1].any() else math.nan
            figures = {
                "n": self.n,
                "positives": totals[1].sum(),
                "negatives": totals[0].sum(),
                "groups": len(self),
                "groups_left_out": np.count_nonzero(~totals.all(axis=0)),
                "auc": area.value,
                "auc_lower": area.bounds.lower,
                "auc_upper": area.bounds.upper,
                "average_precision": precision,
            }
        return {name: float(value) for name, value in figures.items()}

    def overall(self) -> BinaryAccumulator:
        """All rows together, whatever their group."""
        with self._settled():
            pins = Pins(self._pins.thresholds, self._pins.automatic)
            store = self._groups().overall(pins.grid(self.max_buckets))
            return BinaryAccumulator._holding(store, pins, self._labels)

    def __getitem__(self, group: float | str) -> BinaryAccumulator:
        """A copy of one group's table, which has every binary metric."""
        with self._settled():
            if (key := canonical(group)) not in self._keys.numbers:
                raise KeyError(f"no row of the group {group!r} has been seen")
            groups, number, pins = self._groups(), self._keys.numbers[key], self._pins.of(key)
            grid = pins.grid(self.max_buckets)
            store = Store(grid, groups.table(number), groups.squares[:, number])
            return BinaryAccumulator._holding(store, pins, self._labels)

    def __contains__(self, group: object) -> bool:
        with self._settled():
            return canonical(group) in self._keys.numbers

    def __iter__(self) -> Iterator[Label]:
        """The keys, in sorted order."""
        with self._settled():
            return iter(sorted(self._keys.numbers))

    def __len__(self) -> int:
        with self._settled():
            return len(self._keys)

    def __bool__(self) -> bool:
        """True even without groups, as every accumulator is."""
        return True

    def second_pass(self) -> Self:
        """Return an empty accumulator that is finer wherever these rows are crowded.

        Feed it the same rows again. With several workers, merge first and start them all from the
        one result.
        """
        with self._settled():
            keys, groups = list(self._keys.numbers), self._groups()
            coarse = {keys[group]: table for group, table in groups.large.items() if table.level}
            count = pins_each(len(coarse))
            own: dict[Label, Floats] = {k: automatic_pins(t, count) for k, t in coarse.items()}
            # Only pins that all groups have can survive their pooling in `overall`.
            shared = automatic_pins(self.overall()._store.table(), count)
            again = self._twin()
        again._pins = Pins(self._pins.thresholds, shared, own)
        return again.reset()

    @property
    def n(self) -> int:
        """The number of rows counted, which leaves out ignored ones and those of weight 0."""
        with self._settled():
            return self._store.rows

    @property
    def n_buckets(self) -> int:
        """The buckets in use, in all groups together."""
        with self._settled():
            groups = self._groups()
        return len(groups.flat) + sum(map(len, groups.large.values()))

    @property
    def exact(self) -> bool:
        """Whether every distinct score has a bucket of its own, in every group."""
        with self._settled():
            return not any(table.spread.any() for table in self._groups().large.values())

    @property
    def max_groups(self) -> int:
        return self._max_groups

    @property
    def max_buckets(self) -> int | None:
        return self._store.max_buckets

    @property
    def pos_label(self) -> Label | None:
        return self._labels.pos_label

    @property
    def ignore_label(self) -> Label | None:
        return self._labels.ignore_label

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds that were pinned at construction, in rising order."""
        return tuple(self._pins.thresholds.tolist())

    def copy(self) -> Self:
        with self._settled():
            twin = self._twin()
            twin._keys, twin._store = self._keys.copy(), GroupStore(self._groups())
        return twin

    def _clear(self) -> None:
        self._labels = replace(self._labels, negative=None)
        self._meet(())
        self._store = GroupStore(Groups(self.max_buckets))

    def __repr__(self) -> str:
        options = "pos_label", "ignore_label", "thresholds"
        text = self._describe("n", "max_buckets", unless_unset=options)
        return text.replace(" ", f" groups={len(self._keys)} ", 1)

    def _settings(self) -> dict[str, Any]:
        names = "max_groups", "pos_label", "ignore_label"
        return {name: getattr(self, name) for name in names} | self._pins.settings()

    def _absorb(self, other: Self) -> None:
        labels, ours = self._labels.merged(other._labels), self._groups()
        with self._keys.all_or_nothing():
            numbers = self._keys.absorb(other._keys)
            merged = ours.merged(other._groups(), numbers, self._pins_of())
        self._store, self._labels = GroupStore(merged), labels

    def _state(self) -> State:
        return {
            "max_groups": self._max_groups,
            "max_buckets": self.max_buckets,
            **settings.labels_to_state(self._labels),
            **settings.pins_to_state(self._pins),
            "keys": list(self),
            **groups_to_state(self._groups(), self._keys.ranks(), self._pins.grid(None)),
        }

    def _restore(self, state: State) -> None:
        self._max_groups = as_count(state["max_groups"], "max_groups", MAX_GROUPS)
        self._labels = settings.labels_from_state(state)
        self._pins = settings.pins_from_state(state)
        self._meet(as_distinct(state["keys"], "keys"))
        budget = as_max_buckets(state["max_buckets"])
        self._store = GroupStore(groups_from_state(state, len(self), budget, self._pins_of()))
