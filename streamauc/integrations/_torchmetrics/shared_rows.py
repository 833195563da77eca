"""An accumulator in the guise of a torchmetrics state, which must be a list of tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor


class SharedRows(list[Tensor]):
    """Collections and wrappers hand this from metric to metric, which costs nothing.

    Only when they look inside, to compare two states or to move one, are its two tensors made:
    the text of `form`, and the accumulator's saved bytes.
    """

    def __init__(self, accumulator: Any, form: str, fed: bool = False) -> None:
        self.accumulator = accumulator
        #: Metrics can share rows if this is the same: how they read them, and their settings.
        self.form = form
        #: Whether any update has reached these rows, even an empty one.
        self.fed = fed
        #: Whether rows are known to have counted, which settles how later ones are read.
        self.decided = False

    def __iter__(self) -> Iterator[Tensor]:
        yield as_tensor(self.form.encode())
        yield as_tensor(self.accumulator.to_bytes())

    def like(self, state: list[Tensor], empty: Any, restored: Callable[[bytes], Any]) -> SharedRows:
        """Take another state of this form, which a wrapper may have made a plain list."""
        if not isinstance(state, SharedRows):
            if not state:
                return SharedRows(empty.copy(), self.form)
            form, saved = map(as_bytes, state)
            state = SharedRows(restored(saved), form.decode(), fed=True)
        if state.form != self.form:
            raise ValueError(
                f"a metric of {self.form} cannot take the rows of {state.form}; only metrics of "
                "the same task and settings can be in one of the compute_groups"
            )
        return state

    def clear(self) -> None:
        self.accumulator, self.fed = self.accumulator.copy().reset(), False
        self.decided = False

    def __deepcopy__(self, memo: dict[int, Any]) -> SharedRows:
        return SharedRows(self.accumulator.copy(), self.form, self.fed)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedRows, (self.accumulator, self.form, self.fed)

    def __repr__(self) -> str:
        return repr(self.accumulator)


def as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def as_bytes(tensor: Tensor) -> bytes:
    return tensor.to("cpu", torch.uint8).numpy().tobytes()
