"""`ComparisonAccumulator`, the public class that compares models on the same rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from streamauc._accumulators import templates
from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Accumulator, accumulator_of, empty_state
from streamauc._accumulators.base.stateful import KINDS, Setting
from streamauc._accumulators.binary.accumulator import BinaryAccumulator
from streamauc._accumulators.comparison import one_model
from streamauc._accumulators.comparison.at_threshold import AtThreshold
from streamauc._accumulators.comparison.batch import ComparisonBatch
from streamauc._accumulators.comparison.inference import Inference
from streamauc._accumulators.comparison.of_classes import settings as of_classes
from streamauc._accumulators.comparison.of_classes.batch import ClassComparisonBatch
from streamauc._accumulators.comparison.of_classes.metrics import as_class_metric
from streamauc._accumulators.comparison.of_classes.resampling import ClassResampling
from streamauc._accumulators.comparison.of_classes.state import ClassComparisonState
from streamauc._accumulators.comparison.resampling import Resampling
from streamauc._accumulators.comparison.state import ComparisonState
from streamauc._format.container import Tree
from streamauc._inputs.batch import Batch
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import IgnoreLabel, Label, canonical
from streamauc._inputs.numbers import as_threshold
from streamauc._inputs.options import as_count, as_level, check_choice
from streamauc._inputs.settings import Settings
from streamauc._metrics.paired import ALTERNATIVES
from streamauc._metrics.rate_interval import RATES
from streamauc._metrics.registry import METRICS
from streamauc._metrics.replication import Difference, Estimate
from streamauc._sketch.pins import automatic_pins
from streamauc._warnings import quietly

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self

MAX_FOLDS = 1024
# The models share this many pins in a second pass, since each adds up to 4 buckets to every model.
_PINS = 2048
_LEAST_PINS_EACH = 16
_TEMPLATE_KINDS = (BinaryAccumulator._KIND, *of_classes.KINDS_WITH_COLUMNS)
_MAX_BUCKETS = templates.DefaultBudget(12_288)

_AnyState: TypeAlias = ComparisonState | ClassComparisonState
#: One threshold for all models, or one for each by its name.
_Threshold: TypeAlias = float | Mapping[Any, float] | None


def _empty_comparison(settings: Settings) -> _AnyState:
    """Return the empty state for two classes, or for several classes or labels."""
    if of_classes.has_columns(settings):
        empty_model = empty_state(of_classes.template_settings(settings))
        return ClassComparisonState.empty(settings, empty_model)
    return ComparisonState.empty(settings)


def _comparison_batch(
    settings: Settings,
    y_true: Any,
    y_score: Any,
    sample_weight: Any = None,
    *,
    clusters: Any = None,
    class_axis: int | None = None,
) -> Batch:
    """Return the batch for two classes, or for several classes or labels."""
    if of_classes.has_columns(settings):
        return ClassComparisonBatch(
            settings, y_true, y_score, sample_weight, clusters=clusters, class_axis=class_axis
        )
    if class_axis is not None:
        raise ValueError(
            "class_axis is for a comparison of several classes or labels; leave it out"
        )
    return ComparisonBatch(settings, y_true, y_score, sample_weight, clusters=clusters)


class ComparisonAccumulator(Accumulator[_AnyState]):
    """Takes several models' scores for the same rows, and tells their differences from noise.

    Up to 65,536 rows it keeps them all, so that no result depends on their order or on the keys of
    their clusters. Past that, it counts them in buckets, by the fold that their cluster goes to.

    Args:
        models: Their names; one will do, for intervals alone.
        of: An empty `MulticlassAccumulator` or `MultilabelAccumulator`, to compare such models.
            It is copied. The last five arguments belong to it, so give them there.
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
    _STATE = _empty_comparison
    _BATCH = _comparison_batch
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
        of: Accumulator[Any] | None = None,
        folds: int = 64,
        max_buckets: int | None = _MAX_BUCKETS,
        adaptive: bool | None = None,
        pos_label: float | str | None = None,
        ignore_label: IgnoreLabel = None,
        thresholds: ArrayLike = (),
    ) -> None:
        if isinstance(of, Accumulator):
            _check_template(of._settings)
        template = templates.template_settings(
            self._KIND,
            of,
            max_buckets=max_buckets,
            adaptive=adaptive,
            pos_label=pos_label,
            ignore_label=ignore_label,
            thresholds=thresholds,
        )
        self._start(_checked_settings(models, folds, template))

    @classmethod
    def _decode_settings(cls, tree: Tree) -> Settings:
        kind = tree.get("template", BinaryAccumulator._KIND)
        if kind not in _TEMPLATE_KINDS:
            raise ValueError("it compares a kind that cannot be compared")
        template = KINDS[kind]._decode_settings(tree)
        _check_template(template)
        return _checked_settings(tree["models"], tree["folds"], template)

    def update(
        self,
        y_true: Any,
        y_score: Any,
        sample_weight: Any = None,
        *,
        clusters: Any = None,
        class_axis: int | None = None,
    ) -> Self:
        """Add a batch, or a single row, in amortised O(1) a score.

        Args:
            y_true: The labels, as the template takes them.
            y_score: A dict or a data frame of scores by model, or an array with a column for each.
                For several classes or labels, it is a dict with a matrix for each model.
            sample_weight: A weight for each row.
            clusters: Each row's user, or whatever else makes rows depend on each other; or one key
                for the whole batch. Keys are as for groups. Give them with every batch or none.
            class_axis: For several classes or labels, as the template takes it.

        Returns:
            This accumulator.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        return self._update(
            y_true, y_score, sample_weight, clusters=clusters, class_axis=class_axis
        )

    def interval(
        self,
        metric: str | Callable[[Any], float] = "auc",
        *,
        model: str | int | None = None,
        level: float = 0.95,
        threshold: _Threshold = None,
    ) -> Estimate:
        """Give a confidence interval for any metric of one model.

        Args:
            metric: "auc", "average_precision", "ks", "gini" or "eer"; with a threshold, a rate such
                as "precision"; or any function from one model's accumulator to a number. For
                several classes or labels, a name means the macro average. For classes it may also
                be "accuracy", "precision", "recall" or "f1" of the class that scores highest.
            model: Its name, unless there is only one.
            level: How often such an interval covers the truth.
            threshold: The score from which rows are flagged, or a dict with one for each model. It
                is held fixed.

        Returns:
            The metric and its interval. That is NaN if a class rests on one row or cluster.
        """
        place = self._place_of_chosen(model)
        level = as_level(level)
        return self._inference(metric, threshold, [place]).interval(place, level)

    def difference(
        self,
        a: str | int,
        b: str | int,
        metric: str | Callable[[Any], float] = "auc",
        *,
        level: float = 0.95,
        alternative: str = "two-sided",
        threshold: _Threshold = None,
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
            threshold: As in `interval`.

        Returns:
            The difference, its interval and its p value. With few rows the interval is the more
            cautious of the two. Both are NaN if a class rests on one row or cluster.
        """
        check_choice(alternative, "alternative", *ALTERNATIVES)
        first = self._place(a)
        second = self._place(b)
        level = as_level(level)
        inference = self._inference(metric, threshold, [first, second])
        return inference.difference(first, second, level, alternative)

    def _inference(self, metric: Any, threshold: _Threshold, places: list[int]) -> Inference:
        """Check a metric and its threshold, and return what answers for the models at `places`."""
        thresholds = {}
        if threshold is not None:
            check_choice(metric, "with a threshold, metric", *RATES)
            thresholds = {place: self._threshold_of(place, threshold) for place in places}
        state, labels = self._current()
        if isinstance(state, ClassComparisonState):
            is_multiclass = of_classes.is_multiclass(state.settings)
            metrics = {
                place: as_class_metric(metric, thresholds.get(place), is_multiclass)
                for place in places
            }
            return ClassResampling(state, labels, metrics)
        if thresholds:
            return AtThreshold(state, metric, thresholds)
        return Resampling(state, labels, metric)

    def _threshold_of(self, place: int, threshold: Any) -> float:
        """Return one model's checked threshold."""
        if not isinstance(threshold, Mapping):
            return as_threshold(threshold)
        by_place = {self._place(model): score for model, score in threshold.items()}
        if place not in by_place:
            raise ValueError(f"threshold has none for the model {self.models[place]!r}; add it")
        return as_threshold(by_place[place])

    def summary(self) -> dict[str, float]:
        """Return `n`, each model's metrics such as `auc/new`, and for two classes their counts."""
        state, labels = self._current()
        if isinstance(state, ClassComparisonState):
            by_model = [accumulator_of(model, labels).summary() for model in state.models]
            return _side_by_side(self.models, by_model)

        tables = state.rows_or_folds.finest_tables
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

    def _table_row(self, level: float | None, threshold: float | None = None) -> dict[str, float]:
        row = quietly(self.summary)
        # Each metric's name, and the start of the names of its interval's ends.
        prefixes = {"auc": "ci"}
        if threshold is not None:
            prefixes |= {rate: f"{rate}_ci" for rate in RATES}
        for metric, prefix in prefixes.items():
            at = None if metric == "auc" else threshold
            if at is None and level is None:
                continue
            for place, model in enumerate(self.models):
                inference = self._inference(metric, at, [place])
                if at is not None:
                    row[f"{metric}/{model}"] = quietly(inference.value, place)
                if level is not None:
                    estimate = quietly(inference.interval, place, level)
                    row[f"{prefix}_lower/{model}"] = estimate.lower
                    row[f"{prefix}_upper/{model}"] = estimate.upper
        return row

    def second_pass(self) -> Self:
        """Return an empty accumulator that is finer wherever these rows are crowded.

        Feed it the same rows again. With several workers, merge first and start them all from the
        one result.
        """
        tables = list(self._state().tables())
        count = max(_PINS // len(tables), _LEAST_PINS_EACH)
        pins = np.unique(np.concatenate([automatic_pins(table, count) for table in tables]))
        return self._restarted(replace(self._settings.all_pins, automatic=pins))

    @property
    def clustered(self) -> bool:
        """Whether the rows came with clusters."""
        return self._state().clustered

    @property
    def of(self) -> Any:
        """A new, empty accumulator like the one that each model has."""
        settings = self._settings
        if of_classes.has_columns(settings):
            template = of_classes.template_settings(settings)
        else:
            template = settings.of_table()
        return accumulator_of(empty_state(template), settings.labels)

    def _place_of_chosen(self, model: Any) -> int:
        """Return the place of the argument `model`, which may be None if there is only one."""
        if model is None and len(self) > 1:
            raise ValueError(f"say which of {list(self)!r:.200} is meant, with model=")
        return 0 if model is None else self._place(model)

    def _place(self, model: Any) -> int:
        """Return the place of a model among the models."""
        if canonical(model) not in self.models:
            raise KeyError(f"{model!r} is not among the models {list(self)!r:.200}")
        return self.models.index(canonical(model))

    def __getitem__(self, model: str | int) -> Any:
        """Give one model, for every query of the template.

        Args:
            model: Its name.

        Returns:
            A copy of its rows. Its intervals, bands and confident thresholds allow for the
            clusters, until it is changed or saved. So do those of each of its classes or labels.
        """
        state, labels = self._current()
        place = self._place(model)
        if isinstance(state, ClassComparisonState):
            return accumulator_of(one_model.class_model(state, labels, place), labels)
        return accumulator_of(one_model.binary_model(state, labels, place), labels)

    def __iter__(self) -> Iterator[Label]:
        """Return the models' names, in order."""
        return iter(self.models)

    def __len__(self) -> int:
        """Return the number of models."""
        return len(self.models)


def _check_template(template: Settings) -> None:
    """Refuse a template whose models cannot be compared."""
    if template.kind not in _TEMPLATE_KINDS:
        raise TypeError(
            f"a comparison cannot hold a {KINDS[template.kind].__name__}; pass a "
            "MulticlassAccumulator or a MultilabelAccumulator, or put the comparison inside"
        )
    if template.get("one_vs_one"):
        raise ValueError("a comparison takes each class against the rest; leave out one_vs_one")


def _checked_settings(models: Any, folds: Any, template: Settings) -> Settings:
    options: dict[str, Any] = {
        "models": as_classes(models, "models", least=1),
        "folds": as_count(folds, "folds", MAX_FOLDS, least=2),
    }
    if template.kind in of_classes.KINDS_WITH_COLUMNS:
        options["template"] = template.kind
    return Settings(ComparisonAccumulator._KIND, {**options, **template.options}, template.pins)


def _side_by_side(models: Iterable[Label], summaries: list[dict[str, float]]) -> dict[str, float]:
    """Join the models' summaries into one, which leaves out their bounds."""
    joined = {"n": summaries[0]["n"]}
    for name in summaries[0]:
        if name != "n" and not name.endswith(("_lower", "_upper")):
            for model, summary in zip(models, summaries, strict=True):
                joined[f"{name}/{model}"] = summary[name]
    return joined
