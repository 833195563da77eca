"""`GroupedAccumulator`, the public class that holds another for each segment or user."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from streamauc._accumulators import templates
from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Accumulator, Contents, accumulator_of
from streamauc._accumulators.base.state import State
from streamauc._accumulators.base.stateful import Setting
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.comparison.accumulator import ComparisonAccumulator
from streamauc._accumulators.grouped.binary_groups import BinaryGroups
from streamauc._accumulators.grouped.gaps import Gap
from streamauc._accumulators.grouped.key_columns import key_columns
from streamauc._accumulators.grouped.metrics import GroupMetrics
from streamauc._accumulators.grouped.state import AnyGroups, Groups
from streamauc._accumulators.templates import ABSENT
from streamauc._format.container import Tree
from streamauc._inputs.batch import Batch
from streamauc._inputs.keys import canonical_group, new_keys
from streamauc._inputs.labels import IgnoreLabel
from streamauc._inputs.numbers import as_threshold
from streamauc._inputs.options import as_count, as_level, check_choice
from streamauc._inputs.settings import Settings
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.rate_interval import RATES
from streamauc._metrics.registry import AVERAGE_PRECISION
from streamauc._metrics.replication import Difference
from streamauc._sketch.key_arrays import factorized, find_key
from streamauc._sketch.pins import automatic_pins, pins_per_table

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self

#: The kernel keeps a group's number in an int32.
MAX_GROUPS = 1 << 30
_MAX_BUCKETS = templates.DefaultBudget(65_536)


def _empty_groups(settings: Settings, empty: State) -> Groups:
    """Return the empty state of groups that each start as `empty`."""
    if settings.holds_binary:
        return BinaryGroups(settings, empty)
    return AnyGroups(settings, empty)


def _grouped_batch(
    settings: Settings,
    y_true: Any = ABSENT,
    y_score: Any = ABSENT,
    sample_weight: Any = None,
    *,
    groups: Any,
    **options: Any,
) -> Batch:
    """Return the template's batch, with a key for each row."""
    batch = templates.template_batch(settings, y_true, y_score, sample_weight, **options)
    return batch.by_group(settings, groups)


class GroupedAccumulator(Accumulator[Groups]):
    """Keeps an accumulator for each group, such as a country or a user, and averages over them.

    Any metric of the template that is one number can be asked for by its name, as in
    `acc.accuracy()`, and gives the mean over the groups. A query takes O(buckets in all groups).

    Args:
        of: An empty accumulator that says what each group holds; by default, two classes. It is
            copied. The last five arguments belong to it, so give them there.
        max_groups: A batch or merge that would bring more groups than this is refused.
        max_buckets: For each group. A group takes only as many as it has distinct scores.
        adaptive: As for `BinaryAccumulator`.
        pos_label: As for `BinaryAccumulator`.
        ignore_label: As for `BinaryAccumulator`.
        thresholds: As for `BinaryAccumulator`.

    Example:
        >>> acc = GroupedAccumulator()
        >>> acc = acc.update([0, 1, 0, 1, 1], [0.2, 0.3, 0.9, 0.6, 0.5], groups=list("aabbc"))
        >>> acc.auc(), acc["a"].auc(), acc.summary()["groups_left_out"]
        (0.5, 1.0, 1.0)
    """

    _KIND = "grouped"
    _STATE = _empty_groups
    _BATCH = _grouped_batch

    max_groups = Setting[int]("The most groups that there may be.")
    max_buckets = Setting[int | None]("The budget of each of a group's tables.")
    adaptive = BinaryAccumulator.adaptive
    pos_label = BinaryAccumulator.pos_label
    ignore_label = BinaryAccumulator.ignore_label
    thresholds = BinaryAccumulator.thresholds

    def __init__(
        self,
        *,
        of: Accumulator[Any] | None = None,
        max_groups: int = 10_000_000,
        max_buckets: int | None = _MAX_BUCKETS,
        adaptive: bool | None = None,
        pos_label: float | str | None = None,
        ignore_label: IgnoreLabel = None,
        thresholds: ArrayLike = (),
    ) -> None:
        template = templates.template_settings(
            self._KIND,
            of,
            max_buckets=max_buckets,
            adaptive=adaptive,
            pos_label=pos_label,
            ignore_label=ignore_label,
            thresholds=thresholds,
        )
        self._start(_checked_settings(max_groups, template))

    @classmethod
    def _decode_settings(cls, tree: Tree) -> Settings:
        return _checked_settings(tree["max_groups"], templates.decode_template_settings(tree))

    @classmethod
    def _decode(cls, tree: Tree) -> Contents:
        contents = super()._decode(tree)
        if len(tree["keys"]) > tree["max_groups"]:
            raise ValueError("it has more groups than its max_groups")
        return contents

    def update(
        self,
        y_true: Any = ABSENT,
        y_score: Any = ABSENT,
        sample_weight: Any = None,
        *,
        groups: Any,
        **options: Any,
    ) -> Self:
        """Add a batch, or a single row, in amortised O(log rows) a row.

        Args:
            y_true: As the template takes it.
            y_score: As the template takes it.
            sample_weight: A weight for each row.
            groups: Each row's key, or one key for the whole batch. Keys are all integers, strings,
                times, periods, intervals, or tuples of those. Several columns make tuples.
            **options: Any other arguments of the template's `update`.

        Returns:
            This accumulator.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        return self._update(y_true, y_score, sample_weight, groups=groups, **options)

    def _metrics(self) -> GroupMetrics:
        state, labels = self._current()
        return GroupMetrics(state, labels)

    def auc(self, *, average: str = "macro", max_fpr: float | None = None) -> float:
        """Give the mean of the groups' AUCs, or GAUC. Groups without one are left out.

        Args:
            average: How the groups are weighed: "macro" for equally, "weighted" by their rows or
                weight, or by their "positives".
            max_fpr: Take each area only up to this false positive rate.

        Returns:
            The mean, or NaN if no group has an AUC.
        """
        return float(self._metrics().result(results.auc_up_to(max_fpr), average).checked_value())

    def auc_bounds(self, *, average: str = "macro", max_fpr: float | None = None) -> Bounds:
        """Give limits on the mean AUC that keeping every score would have given.

        Args:
            average: As in `auc`.
            max_fpr: As in `auc`.

        Returns:
            The two limits, which always hold.
        """
        return self._metrics().result(results.auc_up_to(max_fpr), average).checked_bounds()

    def average_precision(self, *, average: str = "macro") -> float:
        """Give the mean of the groups' average precisions. Groups without positives are left out.

        Args:
            average: As in `auc`.

        Returns:
            The mean, or NaN if no group has a positive.
        """
        return float(self._metrics().result(AVERAGE_PRECISION, average).checked_value())

    def average_precision_bounds(self, *, average: str = "macro") -> Bounds:
        """Give limits on the mean average precision that keeping every score would have given.

        Args:
            average: As in `auc`.

        Returns:
            The two limits, which always hold.
        """
        return self._metrics().result(AVERAGE_PRECISION, average).checked_bounds()

    def summary(self, *, average: str = "macro") -> dict[str, float]:
        """Give the main metrics as plain floats, for a logger.

        Args:
            average: As in `auc`.

        Returns:
            The keys of the template's summary, with counts added up and metrics averaged. Also
            `groups`, and `groups_left_out` for those whose first metric is undefined.
        """
        return self._metrics().summary(average)

    def by_group(
        self,
        *,
        threshold: float | None = None,
        level: float | None = 0.95,
        names: str | Iterable[str] | None = None,
    ) -> dict[str, Any]:
        """Give columns with a row for each group, sorted by key, for pandas, Polars or Parquet.

        Args:
            threshold: Also give the rates at this score, for two classes or a comparison.
            level: Of the confidence intervals, or None to leave those out.
            names: Those of the key's columns. The default is `group`, or for a key of several
                parts, `group_0`, `group_1` and so on.

        Returns:
            The key's columns, and those of the template's summary. The AUC's interval is `ci_lower`
            to `ci_upper`, and a rate's is such as `recall_ci_lower`. What is undefined is NaN.
        """
        snapshot = self.copy()
        keys = key_columns(list(snapshot), names)
        metrics = snapshot._metrics().by_group(
            None if threshold is None else as_threshold(threshold),
            None if level is None else as_level(level),
        )
        for name in keys.keys() & metrics.keys():
            raise ValueError(f"names has {name!r}, which is the name of a metric; choose another")
        return keys | metrics

    def gap(
        self,
        a: Any,
        b: Any,
        metric: str = "auc",
        *,
        threshold: float | None = None,
        level: float = 0.95,
        model: str | int | None = None,
    ) -> Difference:
        """Give group `a`'s metric less group `b`'s, and test whether that is beyond noise.

        Rows are taken to be independent, unless the template is a comparison with clusters. Those
        may then have rows in both groups.

        Args:
            a: One group's key.
            b: Another's.
            metric: "auc"; or with a threshold, a rate such as "recall", "fpr" or "flagged".
            threshold: The score from which rows are flagged, in both groups.
            level: Of the interval.
            model: In a comparison, the model's name, unless there is only one.

        Returns:
            The difference, its interval and its p value. They are NaN if either group lacks the
            metric.

        Example:
            >>> acc = GroupedAccumulator().update([1] * 40, [0.9] * 40, groups="web")
            >>> acc = acc.update([1] * 40, [0.9, 0.1] * 20, groups="app")
            >>> gap = acc.gap("app", "web", "recall", threshold=0.5)
            >>> gap.value, gap.upper < 0
            (-0.5, True)
        """
        level = as_level(level)
        if threshold is not None:
            check_choice(metric, "with a threshold, metric", *RATES)
            threshold = as_threshold(threshold)
        elif metric != "auc":
            raise ValueError(
                f"metric must be 'auc', or a rate with a threshold, not {metric!r:.60} without one"
            )
        state = self._state()
        place = _place_of_model(self.of, model)
        first = _number_of(a, state)
        second = _number_of(b, state)
        if first == second:
            raise ValueError(f"a and b are both the group {a!r}; name two different groups")
        return Gap(metric, threshold, place).between(state.group(first), state.group(second), level)

    def regroup(self, function: Callable[[Any], Any]) -> Self:
        """Make coarser groups out of these, as if the rows had come with other keys.

        Args:
            function: From an old key to a new one. Groups that get the same key are merged.

        Returns:
            A new accumulator. This one stays as it is.

        Example:
            >>> keys = [("de", "ios"), ("de", "web"), ("fr", "web")]
            >>> acc = GroupedAccumulator().update([0, 1, 1], [0.2, 0.7, 0.9], groups=keys)
            >>> acc.regroup(lambda key: key[0])["de"].auc()
            1.0
        """
        if not callable(function):
            raise TypeError(f"function must take an old key and return a new one: {function!r:.60}")
        snapshot = self.copy()
        state, labels = snapshot._current()
        keys, numbers = factorized(new_keys(list(snapshot), function))
        return snapshot._begin(Contents.of(state.regrouped(keys, numbers), labels))

    def overall(self) -> Any:
        """Return all rows together, whatever their group, in an accumulator like the template."""
        state, labels = self._current()
        return accumulator_of(state.overall(), labels)

    def second_pass(self) -> Self:
        """Return an empty accumulator that is finer wherever these rows are crowded.

        Feed it the same rows again. With several workers, merge first and start them all from the
        one result. Groups of two classes each get pins of their own; other kinds share theirs.
        """
        state, labels = self._current()
        if state.settings.innermost.pins is None:
            raise TypeError(f"a {type(self.of).__name__} is exact, and needs no second pass")
        if not isinstance(state, BinaryGroups):
            finer = accumulator_of(state.overall(), labels).second_pass()
            return self._restarted(finer._settings.all_pins)
        inexact = {number: table for number, table in state.large.items() if table.level}
        count = pins_per_table(len(inexact))
        by_key = {
            state.keys.item(number): automatic_pins(table.expanded(), count)
            for number, table in inexact.items()
        }
        # Only pins that all groups have can survive their pooling in `overall`.
        shared = automatic_pins(state.overall().table, count)
        return self._restarted(replace(state.settings.all_pins, automatic=shared, by_table=by_key))

    @property
    def of(self) -> Any:
        """A new, empty accumulator like the one that each group holds."""
        return templates.template_of(self._settings)

    def __getattr__(self, name: str) -> Any:
        """Give the template's settings, and its metrics as means over the groups."""
        if not name.startswith("_"):
            template = self.of
            if template._settings.get(name) is not None:
                return getattr(template, name)
            if _can_be_averaged(template, name):
                return partial(self._mean_of, name)
        hint = "; ask one group with acc[key], or all with overall()"
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")

    def _mean_of(self, name: str, *arguments: Any, average: str = "macro", **options: Any) -> float:
        """Average one of the template's queries, or a key of its summary, over the groups."""

        def ask(group: Any) -> float:
            if hasattr(group, name):
                return float(getattr(group, name)(*arguments, **options))
            return float(group.summary(*arguments, **options)[name])

        return self._metrics().mean_of(name, ask, average)

    def __getitem__(self, group: Any) -> Any:
        """Give one group, for every query of the template.

        Args:
            group: Its key.

        Returns:
            A copy of its rows, in an accumulator like the template.
        """
        state, labels = self._current()
        return accumulator_of(state.group(_number_of(group, state)), labels)

    def __contains__(self, group: object) -> bool:
        return find_key(canonical_group(group), self._state().keys) is not None

    def __iter__(self) -> Iterator[Any]:
        """Return the keys, in sorted order."""
        return iter(self._state().keys.tolist())

    def __len__(self) -> int:
        """Return the number of groups."""
        return len(self._state().keys)

    def _shown(self) -> tuple[str, ...]:
        return ("n", "max_buckets") if hasattr(self, "max_buckets") else ("n",)

    def __repr__(self) -> str:
        text = super().__repr__()
        return text.replace(" n=", f" groups={len(self)} n=", 1) if " n=" in text else text


def _number_of(group: Any, state: Groups) -> int:
    """Return the number of the group with this key."""
    number = find_key(canonical_group(group), state.keys)
    if number is None:
        raise KeyError(f"no row of the group {group!r} has been seen")
    return number


def _place_of_model(template: Any, model: Any) -> int:
    """Check that groups of this template have gaps, and return the place of the model meant."""
    if isinstance(template, ComparisonAccumulator) and isinstance(template.of, BinaryAccumulator):
        return template._place_of_chosen(model)
    if not isinstance(template, BinaryAccumulator):
        raise TypeError(
            "gap needs groups of two classes, or of a comparison of those; count one class "
            "against the rest in a GroupedAccumulator()"
        )
    if model is not None:
        raise ValueError("model needs groups of=ComparisonAccumulator(...); leave it out")
    return 0


def _can_be_averaged(template: Accumulator[Any], name: str) -> bool:
    """Say whether the template has a metric of this name that is one number."""
    if name in template._SCALARS:
        return True
    is_bound = name.endswith(("_lower", "_upper"))
    return name in template.figures() and not is_bound and name not in template._TOTALS


def _checked_settings(max_groups: Any, template: Settings) -> Settings:
    options = {"max_groups": as_count(max_groups, "max_groups", MAX_GROUPS)}
    return Settings(GroupedAccumulator._KIND, options, of=template)
