"""What differs between the kinds that a device counts. `base` has the contract that they keep."""

from __future__ import annotations

from streamauc._accumulators.comparison.of_classes.settings import has_columns
from streamauc._accumulators.device.kinds.base import DeviceKind
from streamauc._accumulators.device.kinds.binary import BinaryKind, ScoreKind
from streamauc._accumulators.device.kinds.comparison import ComparisonKind
from streamauc._accumulators.device.kinds.multiclass import MulticlassKind
from streamauc._accumulators.device.kinds.multilabel import MultilabelKind
from streamauc._inputs.batch import Batch

_KINDS: dict[str, type[DeviceKind]] = {
    "binary": BinaryKind,
    "scores": ScoreKind,
    "multiclass": MulticlassKind,
    "multilabel": MultilabelKind,
    "comparison": ComparisonKind,
}


def kind_for(batch: Batch) -> DeviceKind | None:
    """Return the kind that counts batches like this one, or None if the host needs every row."""
    kind = _KINDS.get(batch.settings.innermost.kind)
    if kind is None or batch.groups or has_columns(batch.settings):
        return None
    return kind(batch)
