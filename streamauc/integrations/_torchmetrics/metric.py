"""A `torchmetrics.Metric` whose state is an accumulator.

torchmetrics expects a state to be tensors, which it copies, moves, gathers and saves. This class
overrides each of those steps for the accumulator. It leaves to torchmetrics any further states that
a user's subclass adds. The overrides keep torchmetrics' names, which often begin with `_`.

Two of torchmetrics' words recur. A metric is "synced" while it holds the merged rows of all ranks.
In a `MetricCollection`, only the first metric of each "compute group" gets the updates, and its
state is then assigned to the others. Here they are said to "borrow" it.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor
from torchmetrics import Metric

from streamauc import from_bytes
from streamauc._warnings import warn
from streamauc.integrations._torchmetrics.shared_rows import (
    SharedRows,
    bytes_to_tensor,
    tensor_to_bytes,
)
from streamauc.integrations.torch import ONLY_RANK, all_reduce, all_reduce_result, rank_in


class AccumulatorMetric(Metric):
    """A metric with one state, `rows`, which no change of device or type touches.

    A subclass implements `update`, which adds to `_writable_accumulator()`, and `_compute_from`.
    Pickles hold the attributes by name, so a renamed one needs a step in `__setstate__`.
    """

    __jit_unused_properties__: ClassVar[list[str]] = [
        *Metric.__jit_unused_properties__,
        "accumulator",
        "rows",
        "update_called",
    ]
    is_differentiable = False
    full_state_update = False

    #: The name of the task, such as "binary". Each task in `tasks.py` sets it.
    _TASK: ClassVar[str]
    #: The rank that saved the checkpoint which was loaded last.
    _loaded_owner = 0
    #: Whether the state stands in for the real one, and has only the batch of a call.
    _is_one_batch = False

    def __init__(self, accumulator: Any, arguments: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        vars(self).update(arguments)  # The public constructor's arguments become attributes.
        if self.dist_sync_fn is not None:
            raise ValueError("dist_sync_fn cannot gather this state; pass process_group instead")
        #: An accumulator with this metric's settings, which never gets a row.
        self._empty = accumulator.copy()
        #: Whether `state_dict` includes the rows.
        self._saves = False
        #: Whether the rows come from a checkpoint that was loaded outside any process group.
        self._loaded_alone = False
        self._register_rows(accumulator, was_updated=False)

    def _register_rows(self, accumulator: Any, was_updated: bool) -> None:
        """Declare the state `rows` to torchmetrics, and put this accumulator in it."""
        rows = SharedRows(accumulator, self._describe(), was_updated)
        # `add_state` assigns an empty list through the setter of `rows`, which reads `_rows`.
        self._rows = rows
        self.add_state("rows", [])
        self._rows = rows
        #: Whether `_rows` came from another metric, and so must be copied before it is changed.
        self._borrowed = False
        #: A copy of the accumulator from when torchmetrics' cache, `_computed`, was filled.
        self._answered: Any = None

    def _describe(self) -> str:
        """Return a text that is equal for two metrics only if they can share their rows."""
        return f"{self._TASK} {self._empty!r}"

    def _compute_from(self, accumulator: Any) -> Any:
        """Return this metric's result for the rows of an accumulator."""
        raise NotImplementedError

    # `LogitDetector` overrides these four, as its first batch chooses between two accumulators.

    def _new_accumulator(self) -> Any:
        """Return an empty accumulator that reads a batch as the present one does."""
        return self._empty.copy()

    def _load_accumulator(self, saved: bytes) -> Any:
        """Return the saved rows in an accumulator with this metric's settings."""
        return self._empty + from_bytes(saved)

    def _merge_accumulator(self, other: Any) -> None:
        """Add the rows of another accumulator to this metric."""
        self._writable_accumulator().merge(other)

    def _merge_over_ranks(self, get_accumulator: Callable[[], Any], group: Any) -> Any:
        """Call the function on each rank, and return the merge of the accumulators it gives."""
        if rank_in(group) is None:
            return all_reduce(get_accumulator(), group)
        return all_reduce_result(get_accumulator, group)

    # The state

    @property
    def rows(self) -> list[Tensor]:
        """The state as torchmetrics sees it. Use `accumulator` instead."""
        return self._rows

    @rows.setter
    def rows(self, state: list[Tensor]) -> None:
        if state is not self._rows:
            self._rows = self._as_shared_rows(state)
            self._borrowed = True

    @property
    def accumulator(self) -> Any:
        """The rows of this process. While the metric is synced, it has those of all ranks."""
        return self._rows.accumulator

    @accumulator.setter
    def accumulator(self, accumulator: Any) -> None:
        self._rows = SharedRows(accumulator, self._rows.description, was_updated=True)
        self._borrowed = False

    @property
    def update_called(self) -> bool:
        """Whether the metric has had an update, or any rows, since the last reset."""
        return self._update_count > 0 or self.accumulator.n > 0

    def __setattr__(self, name: str, value: Any) -> None:
        # A collection sets these on every member at every batch, and torch's checks are slow.
        if name in ("rows", "_computed", "_update_count"):
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    def __hash__(self) -> int:
        # torchmetrics would hash the state's tensors, which are made anew each time.
        return id(self)

    def _as_shared_rows(self, state: list[Tensor]) -> SharedRows:
        """Check the state of another metric. A wrapper may have turned it into a plain list."""
        description = self._rows.description
        if not isinstance(state, SharedRows):
            if not state:
                return SharedRows(self._empty.copy(), description)
            text, saved = map(tensor_to_bytes, state)
            state = SharedRows(self._load_accumulator(saved), text.decode(), was_updated=True)
        if state.description != description:
            raise ValueError(
                f"a metric of {description} cannot take the rows of {state.description}; only "
                "metrics of the same task and settings can be in one of the compute_groups"
            )
        return state

    def _writable_accumulator(self) -> Any:
        """Return the accumulator, ready for new rows."""
        return self._writable_rows().accumulator

    def _writable_rows(self) -> SharedRows:
        """Return the state, ready for new rows. Borrowed rows are copied first."""
        if self._borrowed:
            self._rows = copy.deepcopy(self._rows)
            self._borrowed = False
        self._rows.was_updated = True
        self._answered = None
        return self._rows

    @contextmanager
    def _attributes_replaced(self, replacements: dict[str, Any]) -> Iterator[None]:
        """Replace some attributes for the length of a block, and put them back whatever happens."""
        originals = {name: getattr(self, name) for name in replacements}
        try:
            vars(self).update(replacements)
            yield
        finally:
            vars(self).update(originals)

    @contextmanager
    def _rows_hidden(self) -> Iterator[None]:
        """Let torchmetrics see only the states that a user's subclass has added."""
        replacements = {
            "_defaults": _without_rows(self._defaults),
            "_reductions": _without_rows(self._reductions),
        }
        with self._attributes_replaced(replacements):
            yield

    def reset(self) -> None:
        """Forget all rows."""
        # The state is replaced and not cleared, so a metric that has borrowed it keeps its rows.
        self.accumulator = self._empty.copy()
        super().reset()
        self._loaded_alone = False
        self._answered = None

    def merge_state(self, incoming_state: Any) -> None:
        """Add the rows of another metric of this class, or of its `metric_state`."""
        if isinstance(incoming_state, dict) and "rows" in incoming_state:
            self._reduce_states(incoming_state)
        elif isinstance(incoming_state, type(self)):
            self._merge_accumulator(incoming_state.accumulator)
            self._update_count += incoming_state.update_count
            other_states = incoming_state.metric_state
            with self._rows_hidden():
                super()._reduce_states(other_states)
        else:
            raise ValueError(
                f"merge_state takes another {type(self).__name__}, or its metric_state"
            )

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        """Merge another metric's `metric_state` into this metric."""
        other_rows = self._as_shared_rows(incoming_state["rows"])
        self._merge_accumulator(other_rows.accumulator)
        with self._rows_hidden():
            super()._reduce_states(incoming_state)

    def _apply(self, fn: Callable[..., Any], exclude_state: Any = "") -> torch.nn.Module:
        """Change the device or the type of everything but the rows."""
        return super()._apply(fn, ["rows", *exclude_state])

    def _move_list_states_to_cpu(self) -> None:
        """Apply `compute_on_cpu` to every state but the rows."""
        with self._rows_hidden():
            super()._move_list_states_to_cpu()

    # Results

    def compute(self) -> Any:
        """Return the metric of all rows since the last reset, on all ranks."""
        # In a group led by one of torchmetrics' own metrics, this gets the count but no rows.
        if self._update_count and not self._rows.was_updated:
            raise RuntimeError(
                "this metric has missed its updates; in compute_groups, list it only with others "
                "from streamauc"
            )
        return self._compute_from(self.accumulator)

    @torch.jit.unused
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, preds: Any = None, target: Any = None, *more: Any, **named: Any) -> Any:
        """Add a batch, and return the metric of that batch alone. This waits for the device."""
        if self._is_synced:
            raise RuntimeError("the metric is synced, so it takes no rows; call unsync() first")
        # The `update` of a user's subclass may take fewer arguments.
        positional = [value for value in (preds, target) if value is not None]
        # The batch is added twice: to a temporary empty state for its own value, and then for good.
        batch_value = self._value_of_batch(*positional, *more, **named)
        self.update(*positional, *more, **named)
        self._forward_cache = batch_value
        return batch_value

    def _value_of_batch(self, *positional: Any, **named: Any) -> Any:
        """Return the metric of one batch, given as for `update`, and leave the state as it is."""

        def add_batch() -> Any:
            self.update(*positional, **named)
            return self.accumulator

        with self._attributes_replaced(self._attributes_of_no_rows()):
            if self.dist_sync_on_step and rank_in(self.process_group) is not None:
                self.accumulator = self._merge_over_ranks(add_batch, self.process_group)
                with self._rows_hidden():
                    super()._sync_dist(process_group=self.process_group)
            else:
                add_batch()
            return self.compute()

    def _attributes_of_no_rows(self) -> dict[str, Any]:
        """Return the attributes that make this metric empty, and stop it syncing and caching."""
        return {
            **copy.deepcopy(_without_rows(self._defaults)),
            "_rows": SharedRows(self._new_accumulator(), self._rows.description),
            "_borrowed": False,
            "_is_one_batch": True,
            "_update_count": 0,
            "_to_sync": False,
            "compute_with_cache": False,
        }

    def _wrap_update(self, update: Callable[..., Any]) -> Any:
        """Keep `torch.compile` out of `update`."""
        return torch.compiler.disable(super()._wrap_update(update))

    def _wrap_compute(self, compute: Callable[..., Any]) -> Any:
        """Keep `torch.compile` out of `compute`, and drop a cached value that is out of date."""
        cached_compute = super()._wrap_compute(compute)

        @functools.wraps(compute)
        def compute_unless_cached(*arguments: Any, **options: Any) -> Any:
            # The accumulator is public, so it may have changed without a call of `update`.
            if self._computed is not None and self._answered == self.accumulator:
                return self._computed
            self._computed = None
            value = cached_compute(*arguments, **options)
            self._answered = self.accumulator.copy() if self.compute_with_cache else None
            return value

        return torch.compiler.disable(compute_unless_cached)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot values, as torchmetrics does. `streamauc.plot` draws the accumulator's curves."""
        return self._plot(val, ax)

    # Ranks

    def _copy_state_dict(self) -> dict[str, Any]:
        """Return what `unsync` goes back to. The rows need no copy, as a sync leaves them alone."""
        with self._rows_hidden():
            other_states = super()._copy_state_dict()
        return {**other_states, "_rows": self._rows, "_borrowed": self._borrowed}

    def _sync_dist(self, dist_sync_fn: Any = None, process_group: Any = None) -> None:
        """Replace the state with the merge of the states of all ranks."""
        group = process_group or self.process_group
        rank, world_size = rank_in(group) or ONLY_RANK

        def local_accumulator() -> Any:
            if self._loaded_alone and rank != self._loaded_owner % world_size:
                raise ValueError(
                    "this metric's rows were loaded before the process group began, so they would "
                    "count once for each rank that loaded them; load after init_process_group"
                )
            return self.accumulator

        was_updated = self._rows.was_updated
        self.accumulator = self._merge_over_ranks(local_accumulator, group)
        self._rows.was_updated = was_updated
        with self._rows_hidden():
            super()._sync_dist(dist_sync_fn, process_group)

    # Checkpoints and pickles

    def persistent(self, mode: bool = False) -> None:
        """Choose whether `state_dict` includes the rows."""
        self._saves = mode

    def state_dict(  # type: ignore[override]
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Return the checkpoint. If it has rows, it also says which rank they belong to."""
        state = super().state_dict(destination, prefix, keep_vars)
        if self._saves:  # Users' checkpoints have these two keys, so neither can be renamed.
            # A synced metric has the rows of all ranks, as if there were only one.
            position = None if self._is_synced else rank_in(self.process_group)
            state[f"{prefix}accumulator"] = bytes_to_tensor(self.accumulator.to_bytes())
            state[f"{prefix}rank_and_ranks"] = torch.tensor(position or ONLY_RANK)
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Load a checkpoint, with the rows if it has them."""
        if f"{prefix}accumulator" in state_dict:
            saved = self._load_accumulator(tensor_to_bytes(state_dict.pop(f"{prefix}accumulator")))
            saved_rank, saved_world_size = state_dict.pop(f"{prefix}rank_and_ranks").tolist()
            self._take_saved_rows(saved, saved_rank, saved_world_size)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _take_saved_rows(self, saved: Any, saved_rank: int, saved_world_size: int) -> None:
        """Reset the metric, and on one rank, give it the rows of a checkpoint."""
        position = rank_in(self.process_group)
        rank, world_size = position or ONLY_RANK
        saved_here = rank == saved_rank and world_size == saved_world_size
        if saved.n and saved_world_size > 1 and not saved_here:
            warn(
                f"the checkpoint has only the rows of rank {saved_rank} of {saved_world_size}, so "
                "the others' are missing until the next reset; save it inside "
                "metric.sync_context()",
                RuntimeWarning,
            )
        self.reset()
        # Every rank loads the same checkpoint, and its rows must count only once. They go to the
        # rank that saved them, modulo the number of ranks, since there may be fewer now.
        if saved.n and rank == saved_rank % world_size:
            self.accumulator = saved
            self._loaded_alone = position is None
            self._loaded_owner = saved_rank
        self._update_count = 1 if saved.n else 0
        self._rows.was_updated = True

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_computed": None, "_answered": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles of the first release have no `_rows`. They have `accumulator`, and while synced
        # this rank's rows in `_local`. The arguments of their query are in `_options`.
        accumulator = state.pop("accumulator", None)
        super().__setstate__(state | state.get("_options", {}))
        if accumulator is not None:
            if state["_local"] is not None:
                accumulator = state["_local"]
            self._register_rows(accumulator, was_updated=state["_fed"])
            self._is_synced = False
        # The text of a description differs between releases.
        self._rows.description = self._describe()


def _without_rows(by_state: dict[str, Any]) -> dict[str, Any]:
    """Copy one of torchmetrics' tables of states, and leave out the entry for `rows`."""
    return {name: value for name, value in by_state.items() if name != "rows"}
