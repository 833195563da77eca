"""The shell of every state that merges: it reads batches, buffers their rows, and commits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from streamauc._accumulators.base.buffer import BufferedState
from streamauc._accumulators.base.results import MetricResult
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
from streamauc._inputs.settings import Pins, Settings
from streamauc._metrics.bounds import Bounds
from streamauc._metrics.registry import Metric
from streamauc._sketch.table import ADAPTED, check_total
from streamauc._warnings import quietly, warn

if TYPE_CHECKING:
    from typing_extensions import Self

_State = TypeVar("_State", bound=State)
_Part = TypeVar("_Part", bound="Accumulator[Any]")


class Contents(NamedTuple):
    """All that an accumulator knows."""

    buffered: BufferedState[Any]
    context: BatchContext
    staged: Staged = Staged()

    @classmethod
    def of(cls, state: State, labels: BinaryLabels | None = None) -> Contents:
        return cls(
            BufferedState(state), BatchContext(labels or state.settings.labels, state.newest)
        )

    def reading(self, batch: Batch) -> Contents:
        def keys_so_far(what: str, newest: int | None) -> Any:
            return buffered.state().distinct(what, newest)

        buffered, batch.counted = self.buffered, self.buffered.rows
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

    #: Makes the empty state of some settings, and for a kind that holds another, its empty state.
    _STATE: ClassVar[Callable[..., State]]
    #: Takes the settings, and the arguments of `update`.
    _BATCH: ClassVar[Callable[..., Batch]] = BinaryBatch
    #: The keys of `summary` that add up over groups, where the others are averaged.
    _TOTALS: ClassVar[tuple[str, ...]] = ("n", "positives", "negatives")
    #: The queries beyond those keys that give one number, which groups can average.
    _SCALARS: ClassVar[tuple[str, ...]] = ()

    _device_has_failed = False

    def __init__(self, **options: Any) -> None:
        self._start(Settings.checked(self._KIND, **options))

    def _start(self, settings: Settings) -> None:
        self._begin(Contents.of(empty_state(settings)))

    @property
    def _settings(self) -> Settings:
        return self._value.buffered.settings

    # Taking rows

    def _update(self, *arguments: Any, **options: Any) -> Self:
        return self._commit(self._taking, type(self)._BATCH(self._settings, *arguments, **options))

    def _taking(self, held: Contents, batch: Batch) -> Contents:
        # A time window must know at once what time it is, so its batches never wait.
        if batch.times is not None or not on_device(batch.scores.flat):
            return held.reading(batch)
        held = held._replace(staged=held.staged.plus(batch))
        return self._unstaged(held) if held.staged.full else held

    def _unstaged(self, held: Contents) -> Contents:
        while held.staged.batches:
            batches = held.staged.first_alike()
            try:
                counted = self._on_device(held, batches)
            except RuntimeError as error:  # the device lacks an operation, or the memory
                counted, first, self._device_has_failed = None, not self._device_has_failed, True
                if first:
                    text = "counting on the device failed, so the host takes over, more slowly"
                    warn(f"{text}: {error}", RuntimeWarning)
            if counted is not None:
                held = counted._replace(staged=held.staged.without(len(batches)))
                continue
            for batch in batches:
                try:
                    held = held.reading(batch)._replace(staged=held.staged.without(1))
                except (ValueError, TypeError) as error:
                    held = held._replace(staged=held.staged.without(1, error))
        return held

    def _on_device(self, held: Contents, batches: Sequence[Batch]) -> Contents | None:
        """Count all of these like batches where they lie, or leave them to the host."""
        return None

    # Giving them to queries

    def _contents(self) -> Contents:
        """Count the batches that wait on an accelerator, and report bad ones, once."""
        with self._lock:
            if self._value.staged.batches:
                self._commit(self._unstaged)
            if (staged := self._value.staged).dropped:
                self._commit(lambda held: held._replace(staged=Staged()))
                raise staged.report()
            return self._value

    def _current(self) -> tuple[_State, BinaryLabels]:
        """Fold in every waiting row. The state is a value, so the query needs no lock."""
        with self._lock:
            held = self._contents()
            return held.buffered.state(), held.context.labels

    def _state(self) -> _State:
        return self._current()[0]

    def _result(self, metric: Metric) -> MetricResult:
        """A metric with the default options, for an average over groups."""
        summary = quietly(self.summary)
        if metric.name not in summary:
            raise TypeError(f"a {type(self).__name__} has no {metric.title}")
        value = summary[metric.name]
        ends = (summary.get(f"{metric.name}_{end}", value) for end in ("lower", "upper"))
        return MetricResult(metric, value, Bounds(*ends))

    def summary(self) -> dict[str, float]:
        """Return the main figures as plain floats, for a logger."""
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
        return self._commit(lambda held: Contents.of(empty_state(held.buffered.settings)))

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
        for other in others:
            self._check_kind(other)
        # Taking these first means that no thread ever holds two locks.
        parts = [other._current() for other in others]
        return self._commit(lambda _: _merged([self._current(), *parts])) if parts else self

    def _check_kind(self, other: object) -> None:
        if not isinstance(other, Accumulator) or other._KIND != self._KIND:
            hint = "; for several, write merge(*parts)" * isinstance(other, list | tuple)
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

    # What the shell needs

    def _restarted(self, pins: Pins) -> Self:
        """Give an empty copy with other pins, whose cells stay as they are."""
        settings = self._settings.with_pins(pins, adaptive=False)
        return self.copy()._begin(Contents.of(empty_state(settings)))

    def _copied(self) -> Contents:
        return Contents.of(*self._current())

    def _encode(self) -> Tree:
        state, labels = self._current()
        return encode_settings(state.settings, labels) | state.encode()

    @classmethod
    def _decode(cls, tree: Tree) -> Contents:
        settings = cls._decode_settings(tree)
        return Contents.of(empty_state(settings).decode(tree), decode_labels(tree, settings))

    def __repr__(self) -> str:
        if self._commit(self._unstaged)._value.staged.dropped:
            return f"<{type(self).__name__} with a dropped batch to report>"
        return super().__repr__()


class AdaptiveSetting(Setting[bool | None]):
    """Gives `adaptive`, which reads as True once buckets have turned by themselves."""

    def __init__(self) -> None:
        super().__init__("Whether buckets follow the rows; by default None, until scores crowd.")

    def _read(self, instance: Any) -> Any:
        setting = super()._read(instance)
        # Groups and panes turn singly, so their holder gives the setting of its template.
        if setting is not None or instance._settings.of is not None:
            return setting
        turned = any(table.level == ADAPTED for table in instance._state().tables())
        return True if turned else None


def empty_state(settings: Settings) -> Any:
    make = KINDS[settings.kind]._STATE
    return make(settings) if settings.of is None else make(settings, empty_state(settings.of))


def accumulator_of(state: State, labels: BinaryLabels) -> Any:
    """Make a public object of a state that a larger one holds, which may lack its negatives."""
    if labels.negative is not None and not any(table.neg.any() for table in state.tables()):
        has_no_tables = state.rows > 0 and state.n_buckets == 0
        labels = labels if has_no_tables else state.settings.labels
    return KINDS[state.settings.kind]._holding(Contents.of(state, labels))


def _merged(parts: Sequence[tuple[State, BinaryLabels]]) -> Contents:
    states, labels = [state for state, _ in parts], parts[0][1]
    others = [state.settings for state in states[1:]]
    settings = states[0].settings.merged(others, lambda place: states[place].exact)
    for _, theirs in parts:
        labels = labels.meeting(theirs.negative, "cannot merge: one part")
    check_total(sum(state.rows for state in states))
    if settings.get("softmax", False) is None:
        scales.check_alike(state.distinct("scales") for state in states)
    merged = empty_state(settings).merged(states)
    for what, limit in settings.key_limits.items():
        if len(keys := merged.distinct(what)) > limit.most:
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
    # As in binary counting, there is at most one result for each power of 2 of parts.
    stack: list[_Part] = []
    blank: Any = None
    for count, part in enumerate(parts, 1):
        if not isinstance(part, Accumulator):
            raise TypeError(f"a {type(part).__name__} does not merge; pass accumulators")
        stack.append(part.copy())
        # Merging without the rows first refuses other settings or labels at the part that has them.
        empty = part._holding(
            Contents.of(empty_state(part._settings), stack[-1]._value.context.labels)
        )
        blank = empty if blank is None else blank.merge(empty)
        while len(stack) > count.bit_count():
            stack[-2:] = [stack[-2].merge(stack[-1])]
    if not stack:
        raise ValueError("there is nothing to merge; pass at least one accumulator")
    return stack[0].merge(*stack[1:])
