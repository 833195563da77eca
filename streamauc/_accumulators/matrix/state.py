"""The state of hard labels."""

from __future__ import annotations

from collections.abc import Sequence

from streamauc._accumulators.base.state import State
from streamauc._arrays import Array
from streamauc._format import saved_counts
from streamauc._format.container import Tree
from streamauc._inputs.keys import as_classes
from streamauc._inputs.labels import Label
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import NO_KEYS, key_array, united
from streamauc._sketch.pairs import NO_PAIRS, Pairs, summed
from streamauc._sketch.rows import Rows, joined

_FLUSH_ROWS = 1 << 16


class MatrixState(State):
    def __init__(
        self, settings: Settings, pairs: Pairs = NO_PAIRS, rows: int = 0, met: Array = NO_KEYS
    ) -> None:
        """`met` has the classes in rising order, unless the settings list them."""
        self.settings, self.pairs, self.rows, self._met = settings, pairs, rows, met

    @property
    def classes(self) -> tuple[Label, ...]:
        """`pairs` has places among these."""
        return self.settings["classes"] or tuple(self._met.tolist())

    def plus(self, chunks: Sequence[Rows]) -> MatrixState:
        rows, met, ours = joined(chunks), self._met, self.pairs
        true, predicted = rows.truth, rows.scores
        if self.settings["classes"] is None:
            met, (places, true, predicted) = united([met, true, predicted])
            ours = ours.renumbered(places)
        pairs = summed([ours, Pairs.of_rows(true, predicted, rows.weights)])
        return MatrixState(self.settings, pairs, self.rows + len(rows), met)

    def is_due(self, rows: int, nbytes: int) -> bool:
        return rows >= max(_FLUSH_ROWS, len(self.pairs.counts))

    def merged(self, parts: Sequence[MatrixState]) -> MatrixState:
        met, pairs = NO_KEYS, [part.pairs for part in parts]
        if self.settings["classes"] is None:
            met, places = united([part._met for part in parts])
            pairs = list(map(Pairs.renumbered, pairs, places))
        return MatrixState(self.settings, summed(pairs), sum(part.rows for part in parts), met)

    def distinct(self, what: str, newest: int | None = None) -> Array:
        return self._met

    def encode(self) -> Tree:
        return {"met": self._met.tolist(), "rows": self.rows, "pairs": self.pairs._asdict()}

    def decode(self, tree: Tree) -> MatrixState:
        met = list(as_classes(list(tree["met"]), "classes", least=0))
        if met != sorted(met) or (met and self.settings["classes"]):
            raise ValueError("its classes are out of order")
        rows, size = saved_counts.decode_count(tree["rows"]), len(self.settings["classes"] or met)
        pairs = saved_counts.decode_pairs(tree["pairs"], size, rows)
        return MatrixState(self.settings, pairs, rows, key_array(met))
