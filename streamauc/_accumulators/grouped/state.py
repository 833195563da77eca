"""The state that holds a state of another kind for each group."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison import row_limit
from streamauc._arrays import Array, Floats, Ints
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_keys, encode_keys
from streamauc._inputs.settings import Settings
from streamauc._sketch import kernel
from streamauc._sketch.key_arrays import NO_KEYS, CodedKeys, concatenate_keys, unite_keys
from streamauc._sketch.rows import Rows, concatenate_rows
from streamauc._sketch.table import Table


class Groups(State):
    """What `AnyGroups` and `BinaryGroups` have in common.

    A group's *key* is the user's name for it, and its *number* is that key's index in the sorted
    `keys`. So the numbers do not depend on the order in which the groups came. Methods without a
    docstring keep the contract in `State`.
    """

    keys = NO_KEYS

    def __init__(self, settings: Settings, empty: State) -> None:
        self.settings = settings
        #: The state that each group starts as.
        self.empty = empty

    @abstractmethod
    def group(self, number: int) -> State:
        """Return the state of one group."""

    @abstractmethod
    def overall(self) -> State:
        """Return a state with the rows of all groups together."""

    @abstractmethod
    def regrouped(self, keys: Array, numbers: Ints) -> Groups:
        """Return groups with these sorted keys. `numbers` says which one each old group joins."""

    @abstractmethod
    def weights(self) -> Array:
        """Return each group's number of rows, or their weight."""

    @property
    @abstractmethod
    def rounding(self) -> float:
        """A limit on the relative error of `weights`."""

    def distinct(self, what: str, newest: int | None = None) -> Array:
        # `BinaryGroups` is only ever asked for "groups".
        return self.keys


class AnyGroups(Groups):
    """Groups of any kind, with a whole state for each.

    `plus` and `merged` add to `_plus` and `_merged` only for comparisons. See `row_limit`.
    """

    def __init__(
        self,
        settings: Settings,
        empty: State,
        keys: Array = NO_KEYS,
        states: Sequence[State] = (),
        weights: Floats | None = None,
    ) -> None:
        super().__init__(settings, empty)
        self.keys = keys
        self.rows = sum(state.rows for state in states)
        self._states = states
        self._weights = np.zeros(0) if weights is None else weights

    def group(self, number: int) -> State:
        return self._states[number]

    def overall(self) -> State:
        return self.empty.merged(self._states)

    def regrouped(self, keys: Array, numbers: Ints) -> AnyGroups:
        states_by_group: list[list[State]] = [[] for _ in keys]
        for number, state in zip(numbers.tolist(), self._states, strict=True):
            states_by_group[number].append(state)
        merged = [merged_or_shared(self.empty, states) for states in states_by_group]
        weights = np.bincount(numbers, self._weights, len(keys)).astype(np.float64)
        return AnyGroups(self.settings, self.empty, keys, merged, weights)

    def weights(self) -> Floats:
        return self._weights

    @property
    def rounding(self) -> float:
        most_rows = max((state.rows for state in self._states), default=0)
        return most_rows * sys.float_info.epsilon

    def leaves(self) -> Iterable[Any]:
        return self._states

    def mapped(self, change: Callable[[Any], Any]) -> AnyGroups:
        states = [change(state) for state in self._states]
        return AnyGroups(self.settings, change(self.empty), self.keys, states, self._weights)

    def plus(self, chunks: Sequence[Rows]) -> AnyGroups:
        if not row_limit.is_past_limit(self.settings, self.rows + sum(map(len, chunks))):
            return self._plus(chunks)
        groups, chunks = row_limit.filled_to_limit(self, chunks)
        (groups,) = row_limit.all_in_folds([groups])
        return row_limit.with_shared_sample(groups._plus(chunks))

    def _plus(self, chunks: Sequence[Rows]) -> AnyGroups:
        """Add each row to the state of its group."""
        new_keys, row_groups, _ = number_groups(chunks)
        keys, (old_numbers, new_numbers) = unite_keys([self.keys, new_keys])
        row_numbers = new_numbers.take(row_groups)
        rows = concatenate_rows([chunk.without_column("group") for chunk in chunks])

        states = [self.empty] * len(keys)
        for number, state in zip(old_numbers.tolist(), self._states, strict=True):
            states[number] = state
        for number, group_rows in rows.split(row_numbers):
            states[number] = states[number].plus([group_rows]).finished()

        weights = np.bincount(row_numbers, rows.row_weights, len(keys)).astype(np.float64)
        weights[old_numbers] += self._weights
        return AnyGroups(self.settings, self.empty, keys, states, weights)

    def is_due(self, rows: int, nbytes: int) -> bool:
        # A flush visits every group that has rows, so it waits for 4 times the rows that one group
        # would. It also copies the rows twice, so it allows half the bytes.
        return self.empty.is_due(rows // 4, 2 * nbytes)

    def merged(self, parts: Sequence[AnyGroups]) -> AnyGroups:
        if not row_limit.is_past_limit(self.settings, sum(part.rows for part in parts)):
            return self._merged(parts)
        empty, *parts = row_limit.all_in_folds([self, *parts])
        return row_limit.with_shared_sample(empty._merged(parts))

    def _merged(self, parts: Sequence[AnyGroups]) -> AnyGroups:
        """Merge the states that have the same key."""
        keys, numbers_by_part = unite_keys([part.keys for part in parts])
        weights = np.zeros(len(keys))
        states_by_group: list[list[State]] = [[] for _ in keys]
        # Not strict, since `unite_keys` gives one empty array of numbers for no parts.
        for part, numbers in zip(parts, numbers_by_part, strict=False):
            weights[numbers] += part._weights
            for number, state in zip(numbers.tolist(), part._states, strict=True):
                states_by_group[number].append(state)
        merged = [merged_or_shared(self.empty, states) for states in states_by_group]
        return AnyGroups(self.settings, self.empty, keys, merged, weights)

    def tables(self) -> Iterable[Table]:
        for state in self._states:
            yield from state.tables()

    def distinct(self, what: str, newest: int | None = None) -> Array:
        if what == "groups":
            return self.keys
        keys, _ = unite_keys([state.distinct(what) for state in self._states])
        return keys

    def encode(self) -> Tree:
        states = [state.encode() for state in self._states]
        return {"keys": encode_keys(self.keys), "states": states, "weights": self._weights}

    def decode(self, tree: Tree) -> AnyGroups:
        keys = decode_keys(tree["keys"])
        weights = tree["weights"]
        states = [self.empty.decode(saved) for saved in tree["states"]]
        fits = weights.dtype == np.float64 and weights.shape == keys.shape == (len(states),)
        if not (fits and (np.isfinite(weights) & (weights > 0)).all()):
            raise ValueError("the groups' parts do not fit together")
        return AnyGroups(self.settings, self.empty, keys, states, weights)


def number_groups(chunks: Sequence[Rows]) -> tuple[Array, Array, Ints]:
    """Return the rows' distinct keys in any order, each row's place there, and each key's rows."""
    keys = concatenate_keys([rows.groups for rows in chunks])
    if not isinstance(keys, CodedKeys):
        return kernel.number_keys(keys)
    sizes = np.bincount(keys.codes, minlength=len(keys.keys))
    if sizes.all():
        return keys.keys, keys.codes, sizes
    used, numbers, sizes = kernel.number_keys(keys.codes.astype(np.int64))
    return keys.keys.take(used), numbers, sizes


def merged_or_shared(empty: State, parts: Sequence[State]) -> State:
    """Merge states. A lone one with the right grid is shared as it is, since states are values."""
    if len(parts) == 1 and parts[0].settings.same_grid(empty.settings):
        return parts[0]
    return empty.merged(parts)
