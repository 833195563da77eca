"""The kind for rows that each have one of several classes: its batch, state and accumulator."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from streamauc._accumulators.base import results
from streamauc._accumulators.base.accumulator import Contents
from streamauc._accumulators.base.stateful import Setting
from streamauc._accumulators.classes.batch import MatrixBatch
from streamauc._accumulators.classes.per_column import ColumnAccumulator, budget_for
from streamauc._accumulators.classes.state import ColumnTables
from streamauc._accumulators.matrix.accumulator import ConfusionMatrix
from streamauc._accumulators.matrix.state import MatrixState
from streamauc._arrays import Array, Bools, Floats
from streamauc._format import container, saved_counts
from streamauc._format.container import Tree
from streamauc._inputs.chunk import Chunk
from streamauc._inputs.columns import Column, are_null, shapes_match
from streamauc._inputs.key_limits import KnownKeys
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import NULL_LABEL, IgnoreLabel, Label, among, equal
from streamauc._inputs.options import as_count, as_flag, as_optional_flag, check_choice
from streamauc._inputs.scales import scale_in, scale_of
from streamauc._inputs.settings import Settings
from streamauc._metrics.bounds import Bounds
from streamauc._sketch import binary_problems, kernel
from streamauc._sketch.class_pairs import NO_CLASS_PAIRS, ClassPairs, sum_class_pairs
from streamauc._sketch.key_arrays import NO_KEYS, key_array
from streamauc._sketch.rows import Rows, concatenate_weights
from streamauc._sketch.table import Table

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self

MAX_ONE_VS_ONE = 100


class MulticlassBatch(MatrixBatch):
    """A label or a one-hot row, with a score for each class.

    A class's *number* is that of its column of scores. The rows have those as their truth, and two
    extra columns: `best` is the class that scores highest, and `rank` is how many classes come
    before the true one.
    """

    #: The softmax of the scores, if the device that they came on has worked it out.
    probabilities: Column | None = None

    def __init__(
        self,
        settings: Settings,
        y_true: Any,
        y_score: Any,
        sample_weight: Any = None,
        *,
        class_axis: int | None = None,
    ) -> None:
        super().__init__(settings, "classes", y_true, y_score, sample_weight, class_axis)
        self.share_one_label(self.shape[:-1])
        self._is_one_hot = not shapes_match(self.truth.shape, self.shape[:-1])
        if self._is_one_hot and not shapes_match(self.truth.shape, self.shape):
            raise self._mismatch("pass one label, or one one-hot row, for each row")

    def read(self, chunk: Chunk) -> Rows:
        if self._is_one_hot:
            one_hot = chunk.read(self.truth, self.width)
            weights = self.drop_unwanted(chunk, self._ignored_rows(one_hot))
            truth = _hot_columns(chunk.remaining(one_hot), chunk)
        else:
            labels, weights = self.read_truth(chunk)
            truth = self.settings.class_numbers.of(labels, "y_true", chunk)

        scores = self._checked_scores(chunk.read(self.scores, self.width), chunk)
        if self.settings["softmax"] is None:
            self._check_scale(scores, chunk)
        # Ranks come before softmax, whose rounding can tie scores that differ.
        extra = {"best": scores.argmax(axis=1), "rank": kernel.rank_classes(truth, scores)}
        if self.settings["softmax"]:
            _refuse_infinite_logits(scores, chunk)
            if self.probabilities is None:
                scores = _softmax(scores)
            else:
                scores = chunk.read(self.probabilities, self.width)
        return Rows(scores, truth.astype(np.int32), weights, extra)

    def _check_scale(self, scores: Array, chunk: Chunk) -> None:
        """Refuse logits, and any mixture of probabilities with log-probabilities."""
        if not scores.any():
            # Zeros alone could be on either scale.
            return
        known = self.context.keys.get("scales")
        earlier = self._find_keys("scales", self.context.newest) if known is None else known.keys
        scale = scale_of(scores, chunk, earlier.item(0) if len(earlier) else None)
        if known is None:
            known = KnownKeys(key_array([scale]), scale)
            self.context = self.context._replace(keys={**self.context.keys, "scales": known})

    def _ignored_rows(self, one_hot: Array) -> Bools | None:
        """Find the one-hot rows that are ignored labels throughout, or whose class is ignored."""
        ignored_entries = among(one_hot.reshape(-1), self.settings.ignored)
        if ignored_entries is None:
            return None
        ignored = self._whole_rows(ignored_entries)
        for label in self.settings.ignored:
            column = self.settings.class_numbers.places.get(label)
            if column is not None:
                ignored |= equal(one_hot[:, column], 1)
        return ignored


def _hot_columns(one_hot: Array, chunk: Chunk) -> Array:
    """Check one-hot rows, and return the column of each one's 1."""
    ones = equal(one_hot.reshape(-1), 1).reshape(one_hot.shape)
    zeros = equal(one_hot.reshape(-1), 0).reshape(one_hot.shape)
    is_bad = (ones.sum(axis=1) != 1) | ~(ones | zeros).all(axis=1)
    if is_bad.any():
        first = int(is_bad.argmax())
        if are_null(one_hot[first]).all():
            raise chunk.error("y_true", first, NULL_LABEL)
    remedy = (
        "a one-hot row is a single 1 among 0s. Pass soft labels as y_true.argmax(-1), and use "
        "MultilabelAccumulator for several labels a row"
    )
    chunk.refuse("y_true", is_bad, "malformed one-hot row{s}", remedy)
    columns: Array = ones.argmax(axis=1)
    return columns


def _refuse_infinite_logits(logits: Array, chunk: Chunk) -> None:
    """Refuse the rows whose softmax is undefined."""
    what = "row{s} whose greatest logit is infinite"
    remedy = "softmax is undefined there, so drop them or fix the model's output"
    chunk.refuse("y_score", np.isinf(logits.max(axis=1)), what, remedy)


def _softmax(logits: Array) -> Floats:
    """Turn each row of logits into probabilities.

    It works in float64 and C order, so that a row's result depends on neither its type nor its
    batch.
    """
    powers: Floats = logits.astype(np.float64, order="C")
    with np.errstate(over="ignore", under="ignore"):
        powers -= powers.max(axis=1, keepdims=True)
        np.exp(powers, out=powers)
        powers /= powers.sum(axis=1, keepdims=True)
    return powers


class MulticlassState(ColumnTables):
    """A table for each class against the rest, and with `one_vs_one`, for each ordered pair.

    Methods without a docstring keep the contracts in `ColumnTables` and `State`.
    """

    def __init__(self, settings: Settings) -> None:
        width = len(settings["classes"])
        super().__init__(settings, width, _table_count(width, settings["one_vs_one"]))
        #: The counts of true classes against the highest-scoring ones.
        self.pairs = NO_CLASS_PAIRS
        #: How many rows have their class first, how many second, and so on.
        self.ranks: Array = np.zeros(width, np.int64)

    def _binary_rows(self, chunks: Sequence[Rows], columns: range) -> Iterable[tuple[int, Rows]]:
        yield from enumerate(binary_problems.one_vs_rest(chunks, columns), columns.start)
        if self.settings["one_vs_one"]:
            # After the columns' own tables, each class has one for each of its rivals.
            first_table = self.width + columns.start * (self.width - 1)
            yield from enumerate(binary_problems.one_vs_one(chunks, columns), first_table)

    def plus(self, chunks: Sequence[Rows]) -> MulticlassState:
        truth = np.concatenate([rows.truth for rows in chunks])
        best = np.concatenate([rows.column("best") for rows in chunks])
        ranks = np.concatenate([rows.column("rank") for rows in chunks])
        state = super().plus(chunks)
        weights = concatenate_weights(chunks)
        state.pairs = sum_class_pairs([self.pairs, ClassPairs.of_rows(truth, best, weights)])
        state.ranks = self.ranks + np.bincount(ranks, weights, self.width)
        return state

    def distinct(self, what: str, newest: int | None = None) -> Array:
        # The scale says whether the scores are probabilities or log-probabilities.
        scale = scale_in(self.columns()) if what == "scales" else None
        return NO_KEYS if scale is None else key_array([scale])

    def merged(self, parts: Sequence[MulticlassState]) -> MulticlassState:
        state = super().merged(parts)
        state.pairs = sum_class_pairs([part.pairs for part in parts])
        state.ranks = sum((part.ranks for part in parts), self.ranks)
        return state

    def encode(self) -> Tree:
        return super().encode() | {"pairs": self.pairs._asdict(), "ranks": self.ranks}

    def decode(self, tree: Tree) -> MulticlassState:
        state = super().decode(tree)
        state.pairs = saved_counts.decode_pairs(tree["pairs"], self.width, state.rows)
        state.ranks = tree["ranks"]
        saved_counts.check_amounts(state.ranks, self.width, state.rows)
        return state


def _table_count(classes: int, one_vs_one: bool) -> int:
    """Return the number of tables: one for each class, and perhaps for each ordered pair."""
    return classes * classes if one_vs_one else classes


class MulticlassAccumulator(ColumnAccumulator[MulticlassState]):
    """Takes a score for each class, and keeps a binary table for each class against the rest.

    Each query first counts any waiting rows, and then takes O(buckets in all tables).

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

    _KIND = "multiclass"
    _STATE = MulticlassState
    _BATCH = MulticlassBatch
    _COLUMNS_SETTING = "classes"
    _SHOWN = ("n", "classes", "max_buckets")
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
        names = as_classes(classes, "classes", least=2)
        one_vs_one = as_flag(one_vs_one, "one_vs_one")
        if one_vs_one and len(names) > MAX_ONE_VS_ONE:
            raise ValueError(
                f"one_vs_one keeps a table for each pair of classes, so it takes at most "
                f"{MAX_ONE_VS_ONE} classes, not {len(names)}; use one-vs-rest, the default"
            )
        super().__init__(
            classes=names,
            softmax=as_optional_flag(softmax, "softmax"),
            one_vs_one=one_vs_one,
            max_buckets=budget_for(_table_count(len(names), one_vs_one), max_buckets),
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
        """Keep the rows, and from now on act as with `softmax=None`. The integrations use this."""
        tree, version = container.decode(self.to_bytes())
        self._open(tree | {"softmax": None}, version)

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

    def _auc(
        self, average: str | None, multi_class: str, max_fpr: float | None
    ) -> results.MetricResult:
        """Work out the AUC for `auc` and `auc_bounds`."""
        check_choice(multi_class, "multi_class", "ovr", "ovo")
        metric = results.auc_up_to(max_fpr)
        if multi_class == "ovr":
            return self._result(metric, average)
        if not self.one_vs_one:
            raise ValueError(
                "multi_class='ovo' needs tables that this accumulator has not kept; "
                "create it with one_vs_one=True"
            )
        check_choice(average, "with multi_class='ovo', average", "macro", "weighted")
        names = [
            (self.classes[a], self.classes[b]) for a, b in binary_problems.ordered_pairs(len(self))
        ]
        tables = self._state().tables()[len(self) :]
        weights = [table.counts.sum() if average == "weighted" else 1 for table in tables]
        return results.in_tables(metric, tables, names, weights)

    def confusion_matrix(self) -> ConfusionMatrix:
        """Return true classes against the highest-scoring ones. A tie goes to the first column."""
        options = {"classes": self.classes, "ignore_label": self._settings["ignore_label"]}
        settings = Settings(ConfusionMatrix._KIND, options)
        state = self._state()
        return ConfusionMatrix._holding(Contents.of(MatrixState(settings, state.pairs, state.rows)))

    def top_k_accuracy(self, k: int) -> float:
        """Give the share of rows whose class is among those that score highest. It is exact.

        Args:
            k: How many classes may be guessed. Of tied scores, the earlier column ranks higher.

        Returns:
            The share, or NaN without rows.
        """
        k = as_count(k, "k", len(self))
        ranks = self._state().ranks
        hits = ranks[:k].sum().item()
        misses = ranks[k:].sum().item()
        if hits + misses == 0:
            results.warn_undefined(Table(), "accuracy")
            return math.nan
        return float(hits / (hits + misses))

    def _summary(self, average: str) -> dict[str, float]:
        accuracy = self.top_k_accuracy(1) if self.n else math.nan
        return super()._summary(average) | {"accuracy": accuracy}
