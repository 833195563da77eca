"""`ComparisonAccumulator`, the public class that compares models on the same rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Accumulator, accumulator_of
from streamauc._accumulators.base.stateful import Setting
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.binary.state import BinaryState, ComparedModel
from streamauc._accumulators.comparison.batch import ComparisonBatch
from streamauc._accumulators.comparison.resampling import Resampling
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import IgnoreLabel, Label, canonical
from streamauc._inputs.options import as_count, as_level, check_choice
from streamauc._metrics.delong import Interval
from streamauc._metrics.paired import ALTERNATIVES
from streamauc._metrics.registry import METRICS
from streamauc._metrics.replication import Difference, Estimate
from streamauc._sketch.pins import automatic_pins

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self

MAX_FOLDS = 1024
# The models share this many pins in a second pass, since each adds up to 4 buckets to every model.
_PINS = 2048
_LEAST_PINS_EACH = 16


class ComparisonAccumulator(Accumulator[ComparisonState]):
    """Takes several models' scores for the same rows, and tells their differences from noise.

    Up to 65,536 rows it keeps them all, so that no result depends on their order or on the keys of
    their clusters. Past that, it counts them in buckets, by the fold that their cluster goes to.

    Args:
        models: Their names; one will do, for intervals alone.
        folds: From 2 to 1,024. More give steadier intervals, and take more memory and time.
        max_buckets: For each model. A bucket takes up to 16 bytes for each fold.
        adaptive: As for `BinaryAccumulator`.
        pos_label: As for `BinaryAccumulator`.
        ignore_label: As for `BinaryAccumulator`.
        thresholds: As for `BinaryAccumulator`.

    Example:
        >>> import numpy as np
        >>> y, noise = np.arange(2000) % 2, np.random.default_rng(0).normal(size=2000)
        >>> acc = ComparisonAccumulator(["old", "new"])
        >>> acc = acc.update(y, {"old": noise + y, "new": noise + 1.2 * y})
        >>> acc.difference("new", "old").lower > 0
        True
    """

    _KIND = "comparison"
    _STATE = ComparisonState.empty
    _BATCH = ComparisonBatch
    _SHOWN = ("n", "models", "folds", "max_buckets")

    models = Setting[tuple[Label, ...]]("The models' names, in the order of the score columns.")
    folds = Setting[int]("How many parts the rows are dealt into.")
    max_buckets = Setting[int | None]("The budget of each model's table.")
    adaptive = BinaryAccumulator.adaptive
    pos_label = BinaryAccumulator.pos_label
    ignore_label = BinaryAccumulator.ignore_label
    thresholds = BinaryAccumulator.thresholds

    def __init__(
        self,
        models: Iterable[str | int],
        *,
        folds: int = 64,
        max_buckets: int | None = 12_288,
        adaptive: bool | None = None,
        pos_label: float | str | None = None,
        ignore_label: IgnoreLabel = None,
        thresholds: ArrayLike = (),
    ) -> None:
        super().__init__(
            models=as_classes(models, "models", least=1),
            folds=as_count(folds, "folds", MAX_FOLDS, least=2),
            max_buckets=max_buckets,
            adaptive=adaptive,
            pos_label=pos_label,
            ignore_label=ignore_label,
            thresholds=thresholds,
        )

    def update(
        self, y_true: Any, y_score: Any, sample_weight: Any = None, *, clusters: Any = None
    ) -> Self:
        """Add a batch, or a single row, in amortised O(models) a row.

        Args:
            y_true: The labels, as `BinaryAccumulator` takes them.
            y_score: A dict or a data frame of scores by model, or an array with a column for each.
            sample_weight: A weight for each row.
            clusters: Each row's user, or whatever else makes rows depend on each other; or one key
                for the whole batch. Keys are as for groups. Give them with every batch or none.

        Returns:
            This accumulator.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        return self._update(y_true, y_score, sample_weight, clusters=clusters)

    def interval(
        self,
        metric: str | Callable[[BinaryAccumulator], float] = "auc",
        *,
        model: str | int | None = None,
        level: float = 0.95,
    ) -> Estimate:
        """Give a confidence interval for any metric of one model.

        Args:
            metric: "auc", "average_precision", "ks", "gini" or "eer"; or any function from a
                `BinaryAccumulator` to a number.
            model: Its name, unless there is only one.
            level: How often such an interval covers the truth.

        Returns:
            The metric and its interval. That is NaN if a class rests on one row or cluster.
        """
        if model is None and len(self) > 1:
            raise ValueError(f"say which of {list(self)!r:.200} is meant, with model=")
        place = 0 if model is None else self._place(model)
        state, labels = self._current()
        return Resampling(state, labels, metric).interval(place, as_level(level))

    def difference(
        self,
        a: str | int,
        b: str | int,
        metric: str | Callable[[BinaryAccumulator], float] = "auc",
        *,
        level: float = 0.95,
        alternative: str = "two-sided",
    ) -> Difference:
        """Give model `a`'s metric less model `b`'s, and test whether that is beyond noise.

        It warns if the buckets' error could change whether the interval holds 0.

        Args:
            a: One model's name.
            b: Another's.
            metric: As in `interval`.
            level: Of the interval.
            alternative: "two-sided"; or "greater" or "less", to ask only whether `a`'s metric is
                so. The interval then has no limit at one end, but for the metric's own.

        Returns:
            The difference, its interval and its p value. With few rows the interval is the more
            cautious of the two. Both are NaN if a class rests on one row or cluster.
        """
        check_choice(alternative, "alternative", *ALTERNATIVES)
        first = self._place(a)
        second = self._place(b)
        level = as_level(level)
        state, labels = self._current()
        return Resampling(state, labels, metric).difference(first, second, level, alternative)

    def summary(self) -> dict[str, float]:
        """Return `n`, `positives`, `negatives`, and each model's metrics, such as `auc/new`."""
        tables = self._state().rows_or_folds.finest_tables
        summary = {
            "n": tables[0].rows,
            "positives": tables[0].pos.sum(),
            "negatives": tables[0].neg.sum(),
        }
        for metric in METRICS:
            values = results.in_tables(metric, tables, self.models, None).checked_value()
            for model, value in zip(self.models, values, strict=True):
                summary[f"{metric.name}/{model}"] = value
        return {name: float(value) for name, value in summary.items()}

    def second_pass(self) -> Self:
        """Return an empty accumulator that is finer wherever these rows are crowded.

        Feed it the same rows again. With several workers, merge first and start them all from the
        one result.
        """
        count = max(_PINS // len(self), _LEAST_PINS_EACH)
        by_model = [automatic_pins(table, count) for table in self._state().tables()]
        pins = np.unique(np.concatenate(by_model))
        return self._restarted(replace(self._settings.all_pins, automatic=pins))

    @property
    def clustered(self) -> bool:
        """Whether the rows came with clusters."""
        return self._state().clustered

    def _place(self, model: Any) -> int:
        """Return the place of a model among the models."""
        if canonical(model) not in self.models:
            raise KeyError(f"{model!r} is not among the models {list(self)!r:.200}")
        return self.models.index(canonical(model))

    def __getitem__(self, model: str | int) -> BinaryAccumulator:
        """Give one model, for every query of two classes.

        Args:
            model: Its name.

        Returns:
            A copy of its rows. Until that is changed or saved, its `auc_ci` is this comparison's
            `interval`, and so allows for the clusters.
        """
        state, labels = self._current()
        place = self._place(model)

        def interval(level: float) -> Interval:
            estimate = Resampling(state, labels, "auc").interval(place, level)
            return Interval(estimate.lower, estimate.upper)

        binary = BinaryState(state.settings.of_table(), state.table(place))
        if state.clustered or binary.table.weighted:
            binary = ComparedModel(binary.settings, binary.table, interval, state.clustered)
        acc: BinaryAccumulator = accumulator_of(binary, labels)
        return acc

    def __iter__(self) -> Iterator[Label]:
        """Return the models' names, in order."""
        return iter(self.models)

    def __len__(self) -> int:
        """Return the number of models."""
        return len(self.models)
