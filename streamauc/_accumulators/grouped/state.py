"""The state that holds another for each group."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from streamauc._accumulators.base.state import State
from streamauc._accumulators.comparison import state as paired
from streamauc._arrays import Array, Floats
from streamauc._format.container import Tree
from streamauc._format.saved_settings import decode_keys, encode_keys
from streamauc._inputs.settings import Settings
from streamauc._sketch.key_arrays import NO_KEYS, united
from streamauc._sketch.rows import Rows, joined
from streamauc._sketch.table import Table


class Groups(State):
    """Groups are numbered in the order of their keys, so their order has no history."""

    keys = NO_KEYS

    def __init__(self, settings: Settings, empty: State) -> None:
        """`empty` is how each group starts."""
        self.settings, self.empty = settings, empty

    @abstractmethod
    def group(self, number: int) -> State: ...

    @abstractmethod
    def overall(self) -> State:
        """The rows of all groups together."""

    @abstractmethod
    def weights(self) -> Array:
        """Each group's rows, or their weight."""

    @property
    @abstractmethod
    def rounding(self) -> float:
        """A limit on the relative error of `weights`."""

    def distinct(self, what: str, newest: int | None = None) -> Array:
        return self.keys


class AnyGroups(Groups):
    """A whole state for each group."""

    def __init__(
        self,
        settings: Settings,
        empty: State,
        keys: Array = NO_KEYS,
        states: Sequence[State] = (),
        weights: Floats | None = None,
    ) -> None:
        super().__init__(settings, empty)
        self.keys, self._states, self.rows = keys, states, sum(state.rows for state in states)
        self._weights = np.zeros(0) if weights is None else weights

    def group(self, number: int) -> State:
        return self._states[number]

    def overall(self) -> State:
        return self.empty.merged(self._states)

    def weights(self) -> Floats:
        return self._weights

    @property
    def rounding(self) -> float:
        return max((state.rows for state in self._states), default=0) * 2.0**-52

    def leaves(self) -> Iterable[Any]:
        return self._states

    def mapped(self, change: Callable[[Any], Any]) -> AnyGroups:
        states = list(map(change, self._states))
        return AnyGroups(self.settings, change(self.empty), self.keys, states, self._weights)

    def plus(self, chunks: Sequence[Rows]) -> AnyGroups:
        if paired.is_past_limit(self.settings, self.rows + sum(map(len, chunks))):
            groups, chunks = paired.filled_to_limit(self, chunks)
            (groups,) = paired.all_in_folds([groups])
            return paired.with_shared_sample(groups._plus(chunks))
        return self._plus(chunks)

    def _plus(self, chunks: Sequence[Rows]) -> AnyGroups:
        given, rows = joined(chunks).detach("group")
        keys, (places, owners) = united([self.keys, given])
        states = [self.empty] * len(keys)
        for place, state in zip(places.tolist(), self._states, strict=True):
            states[place] = state
        for owner, own in rows.split(owners):
            states[owner] = states[owner].plus([own]).finished()
        weights = np.bincount(owners, rows.row_weights, len(keys)).astype(np.float64)
        weights[places] += self._weights
        return AnyGroups(self.settings, self.empty, keys, states, weights)

    def is_due(self, rows: int, nbytes: int) -> bool:
        # A fold copies its rows twice, and visits every group that has any.
        return self.empty.is_due(rows // 4, 2 * nbytes)

    def merged(self, parts: Sequence[AnyGroups]) -> AnyGroups:
        if paired.is_past_limit(self.settings, sum(part.rows for part in parts)):
            empty, *parts = paired.all_in_folds([self, *parts])
            return paired.with_shared_sample(empty._merged(parts))
        return self._merged(parts)

    def _merged(self, parts: Sequence[AnyGroups]) -> AnyGroups:
        keys, places = united([part.keys for part in parts])
        weights = np.zeros(len(keys))
        shares: list[list[State]] = [[] for _ in keys]
        for part, own in zip(parts, places, strict=False):
            weights[own] += part._weights
            for place, state in zip(own.tolist(), part._states, strict=True):
                shares[place].append(state)
        states = [merged_or_shared(self.empty, share) for share in shares]
        return AnyGroups(self.settings, self.empty, keys, states, weights)

    def tables(self) -> Iterable[Table]:
        return (table for state in self._states for table in state.tables())

    def distinct(self, what: str, newest: int | None = None) -> Array:
        if what == "groups":
            return self.keys
        return united([state.distinct(what) for state in self._states])[0]

    def encode(self) -> Tree:
        states = [state.encode() for state in self._states]
        return {"keys": encode_keys(self.keys), "states": states, "weights": self._weights}

    def decode(self, tree: Tree) -> AnyGroups:
        keys, weights = decode_keys(tree["keys"]), tree["weights"]
        states = list(map(self.empty.decode, tree["states"]))
        fits = weights.dtype == np.float64 and weights.shape == keys.shape == (len(states),)
        if not (fits and (np.isfinite(weights) & (weights > 0)).all()):
            raise ValueError("the groups' parts do not fit together")
        return AnyGroups(self.settings, self.empty, keys, states, weights)


def merged_or_shared(empty: State, parts: Sequence[State]) -> State:
    """Merge, unless one part can stand for the result as it is."""
    if len(parts) == 1 and parts[0].settings.same_grid(empty.settings):
        return parts[0]
    return empty.merged(parts)
