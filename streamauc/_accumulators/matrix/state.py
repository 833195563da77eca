"""The state of a confusion matrix: a count for each pair of true and predicted class that occurs.

A class has a *label*, which the user gave, and a *number*, which is that label's index in
`MatrixState.classes`. `key_arrays` has the functions for arrays of labels, and calls them keys.
"""

from __future__ import annotations

from collections.abc import Sequence

from streamauc._accumulators.base.state import State
from streamauc._arrays import Array
from streamauc._format import saved_counts
from streamauc._format.container import Tree
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import Label
from streamauc._inputs.settings import Settings
from streamauc._sketch.class_pairs import NO_CLASS_PAIRS, ClassPairs, sum_class_pairs
from streamauc._sketch.key_arrays import NO_KEYS, key_array, unite_keys
from streamauc._sketch.rows import Rows, concatenate_rows

_FLUSH_ROWS = 1 << 16


class MatrixState(State):
    """Counts of pairs of class numbers. Methods without a docstring keep `State`'s contract."""

    def __init__(
        self,
        settings: Settings,
        pairs: ClassPairs = NO_CLASS_PAIRS,
        rows: int = 0,
        classes_met: Array = NO_KEYS,
    ) -> None:
        self.settings = settings
        self.pairs = pairs
        self.rows = rows
        #: The labels met so far, in rising order. It stays empty if the settings list the classes.
        self._classes_met = classes_met

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes as they were listed, or else those met so far."""
        return self.settings["classes"] or tuple(self._classes_met.tolist())

    def plus(self, chunks: Sequence[Rows]) -> MatrixState:
        new = concatenate_rows(chunks)
        # `PredictionBatch` puts the predicted classes where other kinds have scores. It gives
        # numbers if the settings list the classes, and otherwise labels.
        true = new.truth
        predicted = new.scores
        classes_met = self._classes_met
        earlier_pairs = self.pairs
        if self.settings["classes"] is None:
            # This turns the labels into numbers. A new label may sort before earlier ones, so the
            # earlier pairs must be renumbered.
            classes_met, (new_numbers, true, predicted) = unite_keys([classes_met, true, predicted])
            earlier_pairs = earlier_pairs.renumbered(new_numbers)
        pairs = sum_class_pairs([earlier_pairs, ClassPairs.of_rows(true, predicted, new.weights)])
        return MatrixState(self.settings, pairs, self.rows + len(new), classes_met)

    def is_due(self, rows: int, nbytes: int) -> bool:
        # A flush adds up all the pairs again, so it waits for at least as many rows as pairs.
        return rows >= max(_FLUSH_ROWS, len(self.pairs.counts))

    def merged(self, parts: Sequence[MatrixState]) -> MatrixState:
        rows = sum(part.rows for part in parts)
        if self.settings["classes"] is not None:
            return MatrixState(self.settings, sum_class_pairs([part.pairs for part in parts]), rows)
        classes_met, new_numbers = unite_keys([part._classes_met for part in parts])
        # Not strict, since `unite_keys` gives one empty array of numbers for no parts.
        pairs = [
            part.pairs.renumbered(numbers)
            for part, numbers in zip(parts, new_numbers, strict=False)
        ]
        return MatrixState(self.settings, sum_class_pairs(pairs), rows, classes_met)

    def distinct(self, what: str, newest: int | None = None) -> Array:
        # Only "classes" is ever asked of this kind.
        return self._classes_met

    def encode(self) -> Tree:
        # The names of the fields of `ClassPairs` are keys in the saved format too.
        return {"met": self._classes_met.tolist(), "rows": self.rows, "pairs": self.pairs._asdict()}

    def decode(self, tree: Tree) -> MatrixState:
        listed = self.settings["classes"]
        classes_met = list(as_classes(list(tree["met"]), "classes", least=0))
        if classes_met != sorted(classes_met) or (classes_met and listed):
            raise ValueError("its classes are out of order")
        rows = saved_counts.decode_count(tree["rows"])
        pairs = saved_counts.decode_pairs(tree["pairs"], len(listed or classes_met), rows)
        return MatrixState(self.settings, pairs, rows, key_array(classes_met))
