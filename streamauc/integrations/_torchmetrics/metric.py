"""A real `torchmetrics.Metric` whose state is an accumulator."""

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
from streamauc.integrations._torchmetrics.shared_rows import SharedRows, as_bytes, as_tensor
from streamauc.integrations.torch import all_reduce, place_in, reduce_made


class AccumulatorMetric(Metric):
    """Its one state is `rows`, which no change of device or type touches."""

    __jit_unused_properties__: ClassVar[list[str]] = [
        *Metric.__jit_unused_properties__,
        *("accumulator", "rows", "update_called"),
    ]
    is_differentiable = False
    full_state_update = False

    #: Tells how `update` reads a batch.
    _TASK: ClassVar[str]
    #: The rank that saved the rows which were loaded last.
    _loaded_owner = 0

    def __init__(self, accumulator: Any, arguments: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        vars(self).update(arguments)
        if self.dist_sync_fn is not None:
            raise ValueError("dist_sync_fn cannot gather this state; pass process_group instead")
        self._empty, self._saves, self._loaded_alone = accumulator.copy(), False, False
        self._declare(accumulator, fed=False)

    def _declare(self, accumulator: Any, fed: bool) -> None:
        self._rows = rows = SharedRows(accumulator, self._form(), fed)
        self.add_state("rows", [])
        self._rows, self._borrowed = rows, False
        #: A copy of the accumulator from when the cached value was computed.
        self._answered: Any = None

    def _form(self) -> str:
        return f"{self._TASK} {self._empty!r}"

    def _value(self, accumulator: Any) -> Any:
        raise NotImplementedError

    # What a task overrides if its first batch picks among accumulators

    def _blank(self) -> Any:
        """An empty accumulator that reads a batch as the present one does."""
        return self._empty.copy()

    def _restored(self, saved: bytes) -> Any:
        return self._empty + from_bytes(saved)

    def _merge_in(self, theirs: Any) -> None:
        self._to_feed().merge(theirs)

    def _reduced(self, make: Callable[[], Any], group: Any) -> Any:
        """Merge what `make` gives on each rank."""
        return reduce_made(make, group) if place_in(group) else all_reduce(make(), group)

    # The state, which the metrics of a collection borrow from the first of their group

    @property
    def rows(self) -> list[Tensor]:
        """The state as torchmetrics sees it. Use `accumulator` instead."""
        return self._rows

    @rows.setter
    def rows(self, state: list[Tensor]) -> None:
        if state is not self._rows:
            self._rows = self._rows.like(state, self._empty, self._restored)
            self._borrowed = True

    @property
    def accumulator(self) -> Any:
        """The rows of this process, or while synced, of all."""
        return self._rows.accumulator

    @accumulator.setter
    def accumulator(self, accumulator: Any) -> None:
        self._rows, self._borrowed = SharedRows(accumulator, self._rows.form, fed=True), False

    @property
    def update_called(self) -> bool:
        """Whether it has had an update or any rows since the last reset."""
        return self._update_count > 0 or self.accumulator.n > 0

    def __setattr__(self, name: str, value: Any) -> None:
        # A collection sets these on every member at every batch, and torch's checks are slow.
        if name in ("rows", "_computed", "_update_count"):
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    def _to_feed(self) -> Any:
        if self._borrowed:
            self._rows, self._borrowed = copy.deepcopy(self._rows), False
        self._rows.fed, self._answered = True, None
        return self.accumulator

    @contextmanager
    def _other_states(self) -> Iterator[None]:
        """Let torchmetrics see only the states that a user's subclass has added."""
        before = {name: getattr(self, name) for name in ("_defaults", "_reductions")}
        try:
            for name, each in before.items():
                vars(self)[name] = {state: each[state] for state in each if state != "rows"}
            yield
        finally:
            vars(self).update(before)

    def reset(self) -> None:
        # Whoever has borrowed the old rows keeps them.
        self.accumulator = self._empty.copy()
        super().reset()
        self._loaded_alone, self._answered = False, None

    def merge_state(self, incoming_state: Any) -> None:
        if isinstance(incoming_state, dict) and "rows" in incoming_state:
            self._reduce_states(incoming_state)
        elif isinstance(incoming_state, type(self)):
            self._merge_in(incoming_state.accumulator)
            self._update_count += incoming_state.update_count
            theirs = incoming_state.metric_state
            with self._other_states():
                super()._reduce_states(theirs)
        else:
            raise ValueError(
                f"merge_state takes another {type(self).__name__}, or its metric_state"
            )

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        theirs = self._rows.like(incoming_state["rows"], self._empty, self._restored)
        self._merge_in(theirs.accumulator)
        with self._other_states():
            super()._reduce_states(incoming_state)

    def _apply(self, fn: Callable[..., Any], exclude_state: Any = "") -> torch.nn.Module:
        return super()._apply(fn, ["rows", *exclude_state])

    def _move_list_states_to_cpu(self) -> None:
        with self._other_states():
            super()._move_list_states_to_cpu()

    def __hash__(self) -> int:
        return id(self)

    # Values

    def compute(self) -> Any:
        """Return the metric of all rows since the last reset, on all ranks."""
        if self._update_count and not self._rows.fed:
            raise RuntimeError(
                "this metric has missed its updates; in compute_groups, list it only with others "
                "from streamauc"
            )
        return self._value(self.accumulator)

    @torch.jit.unused
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, preds: Any = None, target: Any = None, *more: Any, **named: Any) -> Any:
        """Add a batch and return its own value, which means waiting for the device."""
        if self._is_synced:
            raise RuntimeError("the metric is synced, so it takes no rows; call unsync() first")
        given = [*(own for own in (preds, target) if own is not None), *more]

        def batch() -> Any:
            self.update(*given, **named)
            return self.accumulator

        with self._emptied():
            if self.dist_sync_on_step and place_in(self.process_group):
                self.accumulator = self._reduced(batch, self.process_group)
                with self._other_states():
                    super()._sync_dist(process_group=self.process_group)
            else:
                batch()
            value = self.compute()
        batch()
        self._forward_cache = value
        return value

    @contextmanager
    def _emptied(self) -> Iterator[None]:
        """Set every state aside, to be back whatever happens."""
        with self._other_states():
            fresh: dict[str, Any] = copy.deepcopy(self._defaults)
        fresh |= {"_rows": SharedRows(self._blank(), self._rows.form), "_borrowed": False}
        fresh |= {"_update_count": 0, "_to_sync": False, "compute_with_cache": False}
        before = {name: getattr(self, name) for name in fresh}
        try:
            vars(self).update(fresh)
            yield
        finally:
            vars(self).update(before)

    def _wrap_update(self, update: Callable[..., Any]) -> Any:
        return torch.compiler.disable(super()._wrap_update(update))

    def _wrap_compute(self, compute: Callable[..., Any]) -> Any:
        cached = super()._wrap_compute(compute)

        @functools.wraps(compute)
        def current(*arguments: Any, **options: Any) -> Any:
            """The accumulator is public, so it may have changed since the value was cached."""
            if self._computed is not None and self._answered == self.accumulator:
                return self._computed
            self._computed = None
            value = cached(*arguments, **options)
            self._answered = self.accumulator.copy() if self.compute_with_cache else None
            return value

        return torch.compiler.disable(current)

    # Ranks

    def sync(
        self,
        dist_sync_fn: Any = None,
        process_group: Any = None,
        should_sync: bool = True,
        distributed_available: Any = None,
    ) -> None:
        super().sync(dist_sync_fn, process_group, should_sync, distributed_available)

    def _copy_state_dict(self) -> dict[str, Any]:
        """What `unsync` goes back to. A sync leaves these rows alone, so they need no copy."""
        with self._other_states():
            return super()._copy_state_dict() | {"_rows": self._rows, "_borrowed": self._borrowed}

    def _sync_dist(self, dist_sync_fn: Any = None, process_group: Any = None) -> None:
        group = process_group or self.process_group
        rank, ranks = place_in(group) or (0, 1)

        def own_rows() -> Any:
            if self._loaded_alone and rank != self._loaded_owner % ranks:
                raise ValueError(
                    "this metric's rows were loaded before the process group began, so they would "
                    "count once for each rank that loaded them; load after init_process_group"
                )
            return self.accumulator

        fed = self._rows.fed
        self.accumulator = self._reduced(own_rows, group)
        self._rows.fed = fed
        with self._other_states():
            super()._sync_dist(dist_sync_fn, process_group)

    def unsync(self, should_unsync: bool = True) -> None:
        super().unsync(should_unsync)

    # Checkpoints

    def persistent(self, mode: bool = False) -> None:
        self._saves = mode

    def state_dict(  # type: ignore[override]
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        state = super().state_dict(destination, prefix, keep_vars)
        if self._saves:
            place = None if self._is_synced else place_in(self.process_group)
            state[f"{prefix}accumulator"] = as_tensor(self.accumulator.to_bytes())
            state[f"{prefix}rank_and_ranks"] = torch.tensor(place or (0, 1))
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if f"{prefix}accumulator" in state_dict:
            saved = self._restored(as_bytes(state_dict.pop(f"{prefix}accumulator")))
            owner, owners = state_dict.pop(f"{prefix}rank_and_ranks").tolist()
            place = place_in(self.process_group)
            rank, ranks = place or (0, 1)
            if saved.n and owners > 1 and (rank, ranks) != (owner, owners):
                warn(
                    f"the checkpoint has only the rows of rank {owner} of {owners}, so the others' "
                    "are missing until the next reset; save it inside metric.sync_context()",
                    RuntimeWarning,
                )
            self.reset()
            # Every rank loads the one checkpoint, and its rows must count once.
            if saved.n and rank == owner % ranks:
                self.accumulator = saved
                self._loaded_alone = place is None
                self._loaded_owner = owner
            self._update_count, self._rows.fed = int(saved.n > 0), True
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_computed": None, "_answered": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles of the first release have the accumulator, and the options of its query, apart.
        first = state.pop("accumulator", None)
        super().__setstate__(state | state.get("_options", {}))
        if first is not None:
            self._declare(first if state["_local"] is None else state["_local"], state["_fed"])
            self._is_synced = False
        # The text of a form differs between releases.
        self._rows.form = self._form()

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot values, as torchmetrics does. `streamauc.plot` draws the accumulator's curves."""
        return self._plot(val, ax)
