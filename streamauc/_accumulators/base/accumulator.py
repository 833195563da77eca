"""The base class of every kind that merges: it reads batches, buffers their rows, and merges.

A batch takes this path. `_update` wraps the arguments in the kind's `Batch`. `Contents.plus` reads
that a chunk at a time into the buffer. The buffer flushes into the kind's state when enough rows
wait, or when a query calls `_state`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from streamauc._accumulators.base.buffer import BufferedState
from streamauc._accumulators.base.results import MetricResult
from streamauc._accumulators.base.saturation import SaturationCheck
from streamauc._accumulators.base.staging import Staged
from streamauc._accumulators.base.state import State
from streamauc._accumulators.base.stateful import KINDS, Setting, Stateful
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_labels, encode_settings
from streamauc._inputs import scales
from streamauc._inputs.batch import Batch, BatchContext, BinaryBatch
from streamauc._inputs.columns import on_device
from streamauc._inputs.labels import BinaryLabels
from streamauc._inputs.options import as_level
from streamauc._inputs.pins import Pins
from streamauc._inputs.settings import Settings
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.registry import Metric
from streamauc._sketch.table import ADAPTED, check_total
from streamauc._warnings import quietly, warn

if TYPE_CHECKING:
    from typing_extensions import Self

_State = TypeVar("_State", bound=State)
_Part = TypeVar("_Part", bound="Accumulator[Any]")


class Contents(NamedTuple):
    """All that an accumulator holds. It is a value, so one assignment commits a whole call."""

    #: The state, and the checked rows that wait for it.
    buffered: BufferedState[Any]
    #: What earlier batches have settled, such as which label is the negative one.
    context: BatchContext
    #: The rows that came on an accelerator, and have yet to reach the buffer or the state.
    staged: Staged = Staged()

    @classmethod
    def of(cls, state: State, labels: BinaryLabels | None = None) -> Contents:
        """Return contents that are just this state."""
        context = BatchContext(labels or state.settings.labels, state.newest)
        return cls(BufferedState(state), context)

    def plus(self, batch: Batch) -> Contents:
        """Check a batch, and return contents that have its rows too."""
        buffered = self.buffered

        def keys_so_far(what: str, newest: int | None) -> Any:
            return buffered.state().distinct(what, newest)

        # A comparison numbers the batch's rows on from here.
        batch.counted = buffered.rows
        for rows in batch.chunks(self.context, keys_so_far):
            buffered = buffered.plus(rows)
        return Contents(buffered, batch.context, self.staged)


class Accumulator(Stateful[Contents], Generic[_State]):
    """What every kind that merges has in common. Use it with `isinstance` and in annotations.

    After any exception, even `KeyboardInterrupt` or `MemoryError`, an accumulator holds the rows
    from before the call or those from after it. Threads may share one.

    Args:
        **options: A kind's settings, as its own constructor passes them on.

    Attributes:
        position: That of the checkpoint which this was loaded from, or None.
    """

    #: Makes an empty state from its settings. If the kind holds another, that one's empty state
    #: is a second argument.
    _STATE: ClassVar[Callable[..., State]]
    #: Makes a batch from the settings and the arguments of `update`.
    _BATCH: ClassVar[Callable[..., Batch]] = BinaryBatch
    #: The keys of `summary` that are added up over groups. The other keys are averaged.
    _TOTALS: ClassVar[tuple[str, ...]] = ("n", "positives", "negatives")
    #: Further queries that give one number, and so can also be averaged over groups.
    _SCALARS: ClassVar[tuple[str, ...]] = ()

    #: Whether it has warned that counting on a device failed.
    _device_has_failed = False

    def __init__(self, **options: Any) -> None:
        self._start(Settings.checked(self._KIND, **options))

    def _start(self, settings: Settings) -> None:
        """Start empty, with these settings."""
        self._begin(Contents.of(empty_state(settings)))

    @property
    def _settings(self) -> Settings:
        return self._value.buffered.settings

    # Taking rows

    def _update(self, *arguments: Any, **options: Any) -> Self:
        """Add the rows of one call to `update`. The labels and the scores come first."""
        batch = type(self)._BATCH(self._settings, *arguments, **options)
        if len(arguments) > 1:
            self._saturation.note(arguments[1])
        return self._commit(self._with_batch, batch)

    def _with_batch(self, contents: Contents, batch: Batch) -> Contents:
        """Read a batch now, or stage it if it is on an accelerator."""
        if not on_device(batch.scores.flat):
            return self._with_staged_counted(contents).plus(batch)
        if batch.scores.size == 0:
            return contents
        # These import torch, which must be installed if a batch has come on a device.
        from streamauc._accumulators.device import pipeline, transfer

        # An append buffer takes rows in place, and none may pass those that are staged.
        if contents.buffered.append_buffer:
            contents = contents._replace(buffered=BufferedState(contents.buffered.state()))
        return transfer.uncompiled(pipeline.with_batch)(contents, batch, self._warn_of_device)

    def _with_staged_counted(self, contents: Contents) -> Contents:
        """Wait until any staged batches are counted. All other changes must come after this."""
        if not contents.staged.is_waiting:
            return contents
        from streamauc._accumulators.device import pipeline, transfer

        return transfer.uncompiled(pipeline.finished)(contents, self._warn_of_device)

    def _warn_of_device(self, error: RuntimeError) -> None:
        """Warn, once, that the device lacks an operation or the memory."""
        if not self._device_has_failed:
            self._device_has_failed = True
            text = "counting on the device failed, so the host takes over, more slowly"
            warn(f"{text}: {error}", RuntimeWarning)

    # Giving the rows to queries

    def _contents(self) -> Contents:
        """Return the contents with no batch staged. If any was dropped, raise that, once."""
        with self._lock:
            if self._value.staged.is_waiting:
                self._commit(self._with_staged_counted)
            staged = self._value.staged
            if staged.dropped:
                self._value = self._value._replace(staged=Staged())
                raise staged.report()
            return self._value

    def _current(self) -> tuple[_State, BinaryLabels]:
        """Flush every waiting row, and return the state with its labels.

        The state is a value, so a query can go on with it after the lock is released.
        """
        with self._lock:
            contents = self._contents()
            state = contents.buffered.state()
            self._check_saturation(state)
            return state, contents.context.labels

    def _check_saturation(self, state: State) -> None:
        """Warn if scores in half precision have saturated. A softmax of ours is in float64."""
        if self._saturation.is_due and not state.settings.get("softmax"):
            self._saturation.look(state.tables())

    def _state(self) -> _State:
        """Flush every waiting row, and return the state."""
        state, _ = self._current()
        return state

    def _result(self, metric: Metric) -> MetricResult:
        """Return a metric with its bounds. Unless a kind knows better, it reads the summary."""
        summary = quietly(self.summary)
        if metric.name not in summary:
            raise TypeError(f"a {type(self).__name__} has no {metric.title}")
        value = summary[metric.name]
        lower = summary.get(f"{metric.name}_lower", value)
        upper = summary.get(f"{metric.name}_upper", value)
        return MetricResult(metric, value, Bounds(lower, upper))

    def summary(self) -> dict[str, float]:
        """Return the main metrics as plain floats, for a logger."""
        raise NotImplementedError

    def figures(self, *, level: float = 0.95) -> dict[str, float]:
        """Give the `summary` without any warning, for a dashboard or a report.

        Args:
            level: Of the AUC's confidence interval, where the kind has one.

        Returns:
            The keys of `summary`; for two classes, also `ci_lower` and `ci_upper`.
        """
        as_level(level)
        return quietly(self.summary)

    def _table_row(self, level: float | None, threshold: float | None = None) -> dict[str, float]:
        """Return these rows' part of a history or of `by_group`, without any warning.

        Args:
            level: Of the confidence intervals, or None for none.
            threshold: The score at which to give the rates too, where the kind has those.
        """
        if threshold is not None:
            raise TypeError(
                f"a threshold needs groups of two classes or of a comparison, and these each hold "
                f"a {type(self).__name__}; leave it out"
            )
        return quietly(self.summary) if level is None else self.figures(level=level)

    @property
    def n(self) -> int:
        """The number of rows counted, which leaves out ignored ones and those of weight 0."""
        return self._contents().buffered.rows

    @property
    def n_buckets(self) -> int:
        """The buckets in use. A table has at most `max_buckets`, plus 4 for each pinned score."""
        return self._state().n_buckets

    @property
    def exact(self) -> bool:
        """Whether every distinct score has a bucket of its own, so that every result is exact."""
        return self._state().exact

    def reset(self) -> Self:
        """Forget all rows, and keep the settings and pins.

        Returns:
            This accumulator.
        """
        self._saturation = SaturationCheck()
        return self._commit(lambda contents: Contents.of(empty_state(contents.buffered.settings)))

    def _restarted(self, pins: Pins) -> Self:
        """Return an empty copy for a second pass. It has these pins, and never turns adaptive."""
        settings = self._settings.with_pins(pins, adaptive=False)
        return self.copy()._begin(Contents.of(empty_state(settings)))

    # Merging

    def merge(self, *others: Self) -> Self:
        """Add the rows of other accumulators. `a + b` and `sum(parts)` make a new one instead.

        Args:
            *others: Of the same kind and settings; they stay as they are. Unequal `max_buckets`
                merge to the smallest. `adaptive` becomes True if any part has that, and stays
                False only if all do. Each costs O(buckets), so pass many in one call.

        Returns:
            This accumulator.

        Raises:
            ValueError: If the settings or the labels differ. Nothing has changed then.
        """
        if not others:
            return self
        for other in others:
            self._check_kind(other)
        # The others are read first, so that no thread ever holds two locks.
        parts = [other._current() for other in others]
        return self._commit(lambda _: _merged([self._current(), *parts]))

    def _check_kind(self, other: object) -> None:
        """Refuse to merge with anything but an accumulator of the same kind."""
        if isinstance(other, Accumulator) and other._KIND == self._KIND:
            return
        hint = "; for several, write merge(*parts)" if isinstance(other, list | tuple) else ""
        raise TypeError(
            f"a {type(self).__name__} merges only with its own kind, "
            f"not with a {type(other).__name__}{hint}"
        )

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        return self.copy().merge(other)

    def __radd__(self, other: int) -> Self:
        """Let `sum` start from its 0."""
        if not isinstance(other, int) or other != 0:
            return NotImplemented
        return self.copy()

    # What `Stateful` needs

    def _copied(self) -> Contents:
        state, labels = self._current()
        return Contents.of(state, labels)

    def _encode(self) -> Tree:
        state, labels = self._current()
        return encode_settings(state.settings, labels) | state.encode()

    @classmethod
    def _decode(cls, tree: Tree) -> Contents:
        settings = cls._decode_settings(tree)
        state = empty_state(settings).decode(tree)
        return Contents.of(state, decode_labels(tree, settings))

    def __repr__(self) -> str:
        # A repr must not raise, nor use up the one report of a dropped batch.
        self._commit(self._with_staged_counted)
        if self._value.staged.dropped:
            return f"<{type(self).__name__} with a dropped batch to report>"
        return super().__repr__()


class AdaptiveSetting(Setting[bool | None]):
    """The attribute `adaptive`, which reads as True once the buckets have turned by themselves."""

    def __init__(self) -> None:
        super().__init__("Whether buckets follow the rows; by default None, until scores crowd.")

    def _read(self, instance: Any) -> Any:
        setting = super()._read(instance)
        # Each group or pane turns adaptive by itself, so their holder only gives the setting.
        if setting is not None or instance._settings.of is not None:
            return setting
        has_turned = any(table.level == ADAPTED for table in instance._state().tables())
        return True if has_turned else None


def empty_state(settings: Settings) -> Any:
    """Return the empty state of the kind that these settings belong to."""
    make_state = KINDS[settings.kind]._STATE
    if settings.of is None:
        return make_state(settings)
    return make_state(settings, empty_state(settings.of))


def accumulator_of(state: State, labels: BinaryLabels) -> Any:
    """Return a public accumulator for a state inside a larger one, such as a group or a pane.

    Args:
        state: The inner state.
        labels: Those of the larger one. If the inner state has no negative row, then the result
            does not know the negative label, just as if it had been fed only its own rows.
    """
    if labels.negative is not None and not any(table.neg.any() for table in state.tables()):
        # A kind without tables cannot show that it has no negative row, so it keeps the label.
        keeps_no_tables = state.rows > 0 and state.n_buckets == 0
        if not keeps_no_tables:
            labels = state.settings.labels
    return KINDS[state.settings.kind]._holding(Contents.of(state, labels))


def _merged(parts: Sequence[tuple[State, BinaryLabels]]) -> Contents:
    """Merge states, each with its labels, or raise ValueError if they do not fit together."""
    states = [state for state, _ in parts]
    other_settings = [state.settings for state in states[1:]]
    settings = states[0].settings.merged(other_settings, lambda place: states[place].exact)

    _, labels = parts[0]
    for _, part_labels in parts:
        labels = labels.meeting(part_labels.negative, "cannot merge: one part")
    check_total(sum(state.rows for state in states))
    if settings.get("softmax", False) is None:
        # Only a multiclass kind with `softmax=None` must not mix probabilities with their logs.
        scales.check_same_scale(state.distinct("scales") for state in states)

    merged = empty_state(settings).merged(states)
    for what, limit in settings.key_limits.items():
        keys = merged.distinct(what)
        if len(keys) > limit.most:
            raise ValueError(f"cannot merge: one part has {keys.item(-1)!r:.60}, {limit.when_full}")
    return Contents.of(merged, labels)


def merge_all(parts: Iterable[_Part]) -> _Part:
    """Merge any number of accumulators as they come, holding only a few at a time.

    `sum` rebuilds its result for every part, which is slow where the result keeps growing, as with
    new groups or `max_buckets=None`. This merges in a tree.

    Args:
        parts: At least one accumulator, all of one kind and settings. They stay as they are.

    Returns:
        A new accumulator with all their rows.

    Example:
        >>> from streamauc import BinaryAccumulator
        >>> merge_all(BinaryAccumulator().update(i % 2, i) for i in range(4)).auc()
        0.75
    """
    # There is a sum for each 1 bit of `count`: after 13 parts, those of 8, 4 and 1 parts. So until
    # the end, only sums of equally many parts are merged.
    sums: list[_Part] = []
    all_settings: Any = None
    for count, part in enumerate(parts, 1):
        if not isinstance(part, Accumulator):
            raise TypeError(f"a {type(part).__name__} does not merge; pass accumulators")
        sums.append(part.copy())

        # Merging empty copies refuses other settings or labels at the very part that has them.
        labels = sums[-1]._value.context.labels
        empty = part._holding(Contents.of(empty_state(part._settings), labels))
        all_settings = empty if all_settings is None else all_settings.merge(empty)

        while len(sums) > count.bit_count():
            last = sums.pop()
            sums[-1].merge(last)
            del last
    if not sums:
        raise ValueError("there is nothing to merge; pass at least one accumulator")
    return sums[0].merge(*sums[1:])
