"""The accumulator for rows that each belong to one of several classes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from streamauc._accumulators import alarms
from streamauc._accumulators.columns import ColumnAccumulator, over_tables
from streamauc._accumulators.matrix import ConfusionMatrix
from streamauc._arrays import Array
from streamauc._buckets import blocks
from streamauc._buckets.bank import Bank
from streamauc._buckets.blocks import Block
from streamauc._buckets.rows import Rows
from streamauc._buckets.table import Table
from streamauc._buckets.tally import Tally, summed
from streamauc._format import tallies
from streamauc._format.container import State
from streamauc._inputs import matrices
from streamauc._inputs.keys import Keys, as_classes
from streamauc._inputs.labels import BinaryLabels, Label, as_label
from streamauc._inputs.options import as_count, as_flag, check_choice
from streamauc._inputs.staging import Batch
from streamauc._metrics.bounds import Bounds, Estimate
from streamauc._metrics.hard_labels import ranks_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self

MAX_ONE_VS_ONE = 100


class MulticlassAccumulator(ColumnAccumulator):
    """Takes a score for each class, and keeps a binary table for each class against the rest.

    >>> acc = MulticlassAccumulator(["cat", "dog", "owl"])
    >>> acc = acc.update(["cat", "dog", "owl"], [[0.5, 0.3, 0.2], [0.6, 0.3, 0.1], [0.4, 0.2, 0.4]])
    >>> acc.auc(), acc["dog"].auc()
    (0.75, 0.75)

    Args:
        classes: A count, for labels from 0; or the labels, in the order of the score columns.
        softmax: Whether the scores are logits to turn into probabilities. That changes each
            column's ranking, so it is never guessed.
        one_vs_one: Whether also to keep a table for each pair of classes, up to 100 classes.
        max_buckets: For each table. "auto" is 2^23 // tables, kept between 256 and 65,536.
        ignore_label: Rows with this label are skipped.
        thresholds: Scores at which `confusion` stays exact for ever, in every column.

    Each query first folds in any waiting rows, then takes O(buckets in all tables).
    """

    _KIND = "multiclass"
    #: What the scores must be without softmax.
    _SCORES: ClassVar[str] = "any"

    #: How many rows have their class first, second, and so on.
    _ranks: Array

    def __init__(
        self,
        classes: int | Iterable[float | str],
        *,
        softmax: bool = False,
        one_vs_one: bool = False,
        max_buckets: int | Literal["auto"] | None = "auto",
        ignore_label: float | str | None = None,
        thresholds: ArrayLike = (),
    ) -> None:
        super().__init__()
        self._settle(classes, softmax, one_vs_one, ignore_label)
        self._configure(max_buckets, thresholds)

    def _settle(self, classes: Any, softmax: Any, one_vs_one: Any, ignore_label: Any) -> None:
        self._names = as_classes(classes, "classes", least=2)
        self._keys = Keys.closed(self._names)
        self._softmax = as_flag(softmax, "softmax")
        self._one_vs_one = as_flag(one_vs_one, "one_vs_one")
        self._ignore_label = as_label(ignore_label, "ignore_label")
        if self._one_vs_one and len(self) > MAX_ONE_VS_ONE:
            raise ValueError(
                f"one_vs_one keeps a table for each pair of classes, so it takes at most "
                f"{MAX_ONE_VS_ONE} classes, not {len(self)}; use one-vs-rest, the default"
            )

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> Self:
        """Add a batch, or a single row. Amortised O(classes) per row.

        `y_score` has the classes along its last axis. `y_true` has a label or a one-hot row for
        each row of it. A batch with any bad value raises ValueError and changes nothing.
        """
        return self._take(y_true, y_score, sample_weight)

    def _batch(self, *batch: Any) -> matrices.MulticlassBatch:
        scores = "logits" if self._softmax else self._SCORES
        return matrices.MulticlassBatch(self._names, self._keys, self._ignore_label, scores, *batch)

    def _check_shapes(self, *batch: Any) -> None:
        self._batch(*batch)

    def _count(self, *batch: Any) -> None:
        for block in self._batch(*batch).pieces():
            if len(block.truth):
                # Ranks come before softmax, whose rounding can tie scores that differ.
                ranks = ranks_of(block.truth, block.scores)
                self._note(block.truth, block.scores.argmax(axis=1), ranks, block.weights)
                if self._softmax:
                    block.scores = matrices.softmax(block.scores)
                self._bank.add(block)

    def _note(self, truth: Array, best: Array, ranks: Array, weights: Array | None) -> None:
        self._tally.add(truth, best, weights)
        self._ranks = self._ranks + np.bincount(ranks, weights, len(self))
        self._rows += len(ranks)

    def _count_on_device(self, batches: list[Batch]) -> bool:
        from streamauc._device import kernel, reading

        # A device's softmax rounds differently; and few rows are smaller than their tables.
        staged = sum(batch[1].numel() for batch in batches) // len(self)
        if self._softmax or self._one_vs_one or staged < (self._max_buckets or math.inf):
            return False
        rows = reading.joined(batches, len(self), self._ignore_label)
        if rows is None or (truth := reading.class_numbers(rows, self._names)) is None:
            return False
        if self._SCORES == "probabilities" and ((rows.scores < 0) | (rows.scores > 1)).any():
            return False
        stores = [
            kernel.plus(store, kernel.DeviceRows(rows.scores[:, i], truth == i, rows.weights))
            for i, store in enumerate(self._bank.stores())
        ]
        if len(truth):
            notes = truth, rows.scores.argmax(dim=1), reading.ranks_of(truth, rows.scores)
            true, best, ranks = (note.numpy(force=True) for note in notes)
            weights = None if rows.weights is None else rows.weights.numpy(force=True)
            self._note(true, best, ranks, weights)
        self._bank = Bank(stores, self._splitter())
        return True

    def auc(
        self,
        *,
        average: str | None = "macro",
        multi_class: str = "ovr",
        max_fpr: float | None = None,
    ) -> Any:
        """The AUC of each class against the rest, or with "ovo", of each pair (Hand and Till).

        `average` is "macro", "weighted" (by each class's rows), "micro" (of all scores pooled), or
        None for an array in column order. Averages leave out undefined classes, with a warning.
        """
        return self._auc(average, multi_class, max_fpr, checked=True).value

    def auc_bounds(
        self,
        *,
        average: str | None = "macro",
        multi_class: str = "ovr",
        max_fpr: float | None = None,
    ) -> Bounds:
        """Limits on the AUC that keeping every score would have given."""
        return self._auc(average, multi_class, max_fpr, checked=False).bounds

    def _auc(
        self, average: str | None, multi_class: str, max_fpr: float | None, checked: bool
    ) -> Estimate:
        check_choice(multi_class, "multi_class", "ovr", "ovo")
        metric = alarms.auc_up_to(max_fpr)
        if multi_class == "ovr":
            return self._estimate(metric, average, checked=checked)
        if not self._one_vs_one:
            raise ValueError(
                "multi_class='ovo' needs tables that this accumulator has not kept; "
                "create it with one_vs_one=True"
            )
        check_choice(average, "with multi_class='ovo', average", "macro", "weighted")
        names = [(self._names[a], self._names[b]) for a, b in blocks.ordered_pairs(len(self))]
        with self._settled():
            tables = [store.table() for store in self._bank.stores()[len(self) :]]
        weights = [table.counts.sum() if average == "weighted" else 1 for table in tables]
        return over_tables(metric, tables, names, weights, checked)

    def confusion_matrix(self) -> ConfusionMatrix:
        """True classes against the highest-scoring ones. A tie goes to the first column."""
        with self._settled():
            return ConfusionMatrix._holding(
                self._names, self._ignore_label, self._tally.pairs(), self._rows
            )

    def top_k_accuracy(self, k: int) -> float:
        """The share of rows whose class is among the `k` highest. Exact, with ties as above."""
        k = as_count(k, "k", len(self))
        with self._settled():
            hits, misses = self._ranks[:k].sum().item(), self._ranks[k:].sum().item()
        if not hits + misses:
            alarms.undefined(Table(), "accuracy")
            return math.nan
        return float(hits / (hits + misses))

    def summary(self, *, average: str = "macro") -> dict[str, float]:
        """The main figures as plain floats, for a logger."""
        with self._settled():
            accuracy = self.top_k_accuracy(1) if self._rows else math.nan
            return super().summary(average=average) | {"accuracy": accuracy}

    @property
    def classes(self) -> tuple[Label, ...]:
        return self._names

    @property
    def softmax(self) -> bool:
        return self._softmax

    @property
    def one_vs_one(self) -> bool:
        return self._one_vs_one

    @property
    def ignore_label(self) -> Label | None:
        return self._ignore_label

    def copy(self) -> Self:
        with self._settled():
            twin = super().copy()
            twin._tally = Tally(self._tally.pairs())
        return twin

    def __repr__(self) -> str:
        options = "softmax", "one_vs_one", "ignore_label", "thresholds"
        return self._describe("n", "classes", "max_buckets", unless_unset=options)

    @property
    def _n_tables(self) -> int:
        return len(self) ** 2 if self._one_vs_one else len(self)

    def _splitter(self) -> Callable[[Block], Iterable[Rows]]:
        return _both_ways if self._one_vs_one else blocks.one_vs_rest

    def _column_labels(self) -> BinaryLabels:
        return BinaryLabels(negative=0)

    def _empty(self, max_buckets: int | None) -> None:
        super()._empty(max_buckets)
        self._tally = Tally()
        self._ranks = np.zeros(len(self), np.int64)

    def _options(self) -> dict[str, Any]:
        names = "classes", "softmax", "one_vs_one", "ignore_label"
        return {name: getattr(self, name) for name in names}

    def _settings(self) -> dict[str, Any]:
        return self._options() | self._pins.settings()

    def _absorb(self, other: Self) -> None:
        super()._absorb(other)
        self._tally = Tally(summed([self._tally.pairs(), other._tally.pairs()]))
        self._ranks = self._ranks + other._ranks

    def _state(self) -> State:
        pairs = tallies.pairs_to_state(self._tally.pairs())
        return super()._state() | self._options() | {"pairs": pairs, "ranks": self._ranks}

    def _restore(self, state: State) -> None:
        classes = list(state["classes"])
        self._settle(classes, state["softmax"], state["one_vs_one"], state["ignore_label"])
        super()._restore(state)
        self._tally = Tally(tallies.pairs_from_state(state["pairs"], len(self), self._rows))
        self._ranks = state["ranks"]
        tallies.check_amounts(self._ranks, len(self), self._rows)


def _both_ways(block: Block) -> Iterable[Rows]:
    return itertools.chain(blocks.one_vs_rest(block), blocks.one_vs_one(block))
