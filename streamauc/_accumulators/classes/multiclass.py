"""The accumulator for rows that each belong to one of several classes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Contents
from streamauc._accumulators.base.stateful import Setting
from streamauc._accumulators.classes.batch import MulticlassBatch
from streamauc._accumulators.classes.per_column import ColumnAccumulator, budget_for
from streamauc._accumulators.classes.state import MulticlassState
from streamauc._accumulators.matrix.accumulator import ConfusionMatrix
from streamauc._accumulators.matrix.state import MatrixState
from streamauc._format import container
from streamauc._inputs.batch import Batch
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import IgnoreLabel, Label
from streamauc._inputs.options import as_count, as_flag, as_optional_flag, check_choice
from streamauc._inputs.settings import Settings
from streamauc._metrics.bounds import Bounds
from streamauc._sketch.problems import ordered_pairs
from streamauc._sketch.table import Table

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self

MAX_ONE_VS_ONE = 100


class MulticlassAccumulator(ColumnAccumulator[MulticlassState]):
    """Takes a score for each class, and keeps a binary table for each class against the rest.

    Each query first folds in any waiting rows, and then takes O(buckets in all tables).

    Args:
        classes: A count, for labels from 0; or the labels, in the order of the score columns.
        softmax: Whether the scores are logits to turn into probabilities. That changes each
            column's ranking, so it is never guessed. By default, probabilities or
            log-probabilities are taken as they are, and other scores are refused. False takes
            any scores as they are.
        one_vs_one: Whether also to keep a table for each pair of classes, up to 100 classes.
        max_buckets: For each table. "auto" is 2^23 // tables, kept between 256 and 65,536.
        adaptive: As for `BinaryAccumulator`.
        ignore_label: Rows with this label, or with any in this list, are skipped.
        thresholds: Scores at which `confusion` stays exact for ever, in every column.

    Example:
        >>> acc = MulticlassAccumulator(["cat", "dog", "owl"])
        >>> scores = [[0.5, 0.3, 0.2], [0.6, 0.3, 0.1], [0.4, 0.2, 0.4]]
        >>> acc.update(["cat", "dog", "owl"], scores).auc(), acc["owl"].auc()
        (0.75, 1.0)
    """

    _KIND, _STATE, _BATCH = "multiclass", MulticlassState, MulticlassBatch
    _NAMES, _SHOWN = "classes", ("n", "classes", "max_buckets")
    _SCALARS = ("top_k_accuracy",)

    classes = Setting[tuple[Label, ...]]("The classes, in the order of the score columns.")
    softmax = Setting[bool | None]("Whether softmax is applied to each row of scores.")
    one_vs_one = Setting[bool]("Whether there is a table for each pair of classes.")

    def __init__(
        self,
        classes: int | Iterable[float | str],
        *,
        softmax: bool | None = None,
        one_vs_one: bool = False,
        max_buckets: int | Literal["auto"] | None = "auto",
        adaptive: bool | None = None,
        ignore_label: IgnoreLabel = None,
        thresholds: ArrayLike = (),
    ) -> None:
        names, one_vs_one = as_classes(classes, "classes", 2), as_flag(one_vs_one, "one_vs_one")
        if one_vs_one and len(names) > MAX_ONE_VS_ONE:
            raise ValueError(
                f"one_vs_one keeps a table for each pair of classes, so it takes at most "
                f"{MAX_ONE_VS_ONE} classes, not {len(names)}; use one-vs-rest, the default"
            )
        super().__init__(
            classes=names,
            softmax=as_optional_flag(softmax, "softmax"),
            one_vs_one=one_vs_one,
            max_buckets=budget_for(len(names) ** (1 + one_vs_one), max_buckets),
            adaptive=adaptive,
            ignore_label=ignore_label,
            thresholds=thresholds,
        )

    def update(
        self,
        y_true: Any,
        y_score: Any,
        sample_weight: Any = None,
        *,
        class_axis: int | None = None,
    ) -> Self:
        """Add a batch, or a single row, in amortised O(classes) a row.

        Args:
            y_true: A label, or a one-hot row, for each row of scores.
            y_score: A score for each class in each row.
            sample_weight: A weight for each row.
            class_axis: The axis of `y_score` that runs over the classes, such as 1 for
                (N, C, H, W). By default it is the last, unless another fits too.

        Returns:
            This accumulator.

        Raises:
            ValueError: If any value is bad. None of the batch counts then.
        """
        return self._update(y_true, y_score, sample_weight, class_axis=class_axis)

    def _unset_softmax(self) -> None:
        """Keep the rows, and from now on check scores as `softmax=None` does."""
        tree, version = container.decode(self.to_bytes())
        self._open(tree | {"softmax": None}, version)

    def _on_device(self, held: Contents, batches: Sequence[Batch]) -> Contents | None:
        from streamauc._accumulators.device.counting import multiclass_plus

        counted = multiclass_plus(held.buffered, batches)
        return None if counted is None else Contents.of(counted)

    def auc(
        self,
        *,
        average: str | None = "macro",
        multi_class: str = "ovr",
        max_fpr: float | None = None,
    ) -> Any:
        """Give the AUC of the classes. Averages leave out undefined ones, with a warning.

        Args:
            average: "macro", "weighted" (by each class's rows), "micro" (all scores pooled), or
                None for each class's own.
            multi_class: "ovr" for each class against the rest, or "ovo" for each pair of classes,
                as Hand and Till define it. That needs `one_vs_one=True`.
            max_fpr: Take each area only up to this false positive rate.

        Returns:
            The average, or with `average=None`, an array in column order.
        """
        return self._auc(average, multi_class, max_fpr).checked_value()

    def auc_bounds(
        self,
        *,
        average: str | None = "macro",
        multi_class: str = "ovr",
        max_fpr: float | None = None,
    ) -> Bounds:
        """Give limits on the AUC that keeping every score would have given.

        Args:
            average: As in `auc`.
            multi_class: As in `auc`.
            max_fpr: As in `auc`.

        Returns:
            The two limits, which always hold.
        """
        return self._auc(average, multi_class, max_fpr).checked_bounds()

    def _auc(self, average: str | None, scheme: str, max_fpr: float | None) -> results.MetricResult:
        check_choice(scheme, "multi_class", "ovr", "ovo")
        metric = results.auc_up_to(max_fpr)
        if scheme == "ovr":
            return self._result(metric, average)
        if not self.one_vs_one:
            raise ValueError(
                "multi_class='ovo' needs tables that this accumulator has not kept; "
                "create it with one_vs_one=True"
            )
        check_choice(average, "with multi_class='ovo', average", "macro", "weighted")
        names = [(self.classes[a], self.classes[b]) for a, b in ordered_pairs(len(self))]
        tables = self._state().tables()[len(self) :]
        weights = [table.counts.sum() if average == "weighted" else 1 for table in tables]
        return results.in_tables(metric, tables, names, weights)

    def confusion_matrix(self) -> ConfusionMatrix:
        """Return true classes against the highest-scoring ones. A tie goes to the first column."""
        options = {"classes": self.classes, "ignore_label": self.ignore_label}
        state, settings = self._state(), Settings(ConfusionMatrix._KIND, options)
        return ConfusionMatrix._holding(Contents.of(MatrixState(settings, state.pairs, state.rows)))

    def top_k_accuracy(self, k: int) -> float:
        """Give the share of rows whose class is among those that score highest. It is exact.

        Args:
            k: How many classes may be guessed. Of tied scores, the earlier column ranks higher.

        Returns:
            The share, or NaN without rows.
        """
        k, ranks = as_count(k, "k", len(self)), self._state().ranks
        hits, misses = ranks[:k].sum().item(), ranks[k:].sum().item()
        if not hits + misses:
            results.warn_undefined(Table(), "accuracy")
            return math.nan
        return float(hits / (hits + misses))

    def _summary(self, average: str) -> dict[str, float]:
        accuracy = self.top_k_accuracy(1) if self.n else math.nan
        return super()._summary(average) | {"accuracy": accuracy}
