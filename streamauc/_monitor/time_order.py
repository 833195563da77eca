"""The waiting entries that are next to go, without keeping all of them in order."""

import math

import numpy as np
from sortedcontainers import SortedList

from streamauc._arrays import Array, Ints

_SLOT_BITS, _SLOT_MASK = 32, (1 << 32) - 1
#: A pass over the entries picks this share of them, so each costs a few steps in all.
_ONE_IN, _LEAST = 16, 64


class TimeOrder:
    """By time and then by slot, rising or if `sign` is -1 falling. Some may have left since."""

    def __init__(self, sign: int) -> None:
        self._sign, self._most = sign, 0
        self._keys: SortedList[int] = SortedList()
        #: It has every entry whose time, times the sign, is under this.
        self.reach: float = -math.inf

    def add(self, time: int, slot: int) -> None:
        if time * self._sign < self.reach:
            self._keys.add((time << _SLOT_BITS | slot) * self._sign)
            if len(self._keys) > self._most:
                self._keys, self.reach = SortedList(), -math.inf

    def add_all(self, times: Ints, slots: Ints) -> None:
        if self.reach > -math.inf:
            near = times * self._sign < self.reach
            for time, slot in zip(times[near].tolist(), slots[near].tolist(), strict=True):
                self.add(time, slot)

    def refill(self, slots: Ints, times: Array, used: int, through: int | None) -> None:
        """Take the first of all waiting entries, and at least those before the time `through`."""
        count, signed = max(used // _ONE_IN, _LEAST), times * self._sign
        self.reach = (
            math.inf if count >= len(slots) else int(np.partition(signed, count)[count]) + 1
        )
        self.reach = max(self.reach, -math.inf if through is None else through)
        near = signed < self.reach
        pairs = zip(times[near].tolist(), slots[near].tolist(), strict=True)
        self._keys = SortedList([(time << _SLOT_BITS | slot) * self._sign for time, slot in pairs])
        self._most = 2 * len(self._keys) + count

    def before(self, time: int) -> list[int]:
        """Of a rising order: give the slots before a time that is within its reach."""
        return [key & _SLOT_MASK for key in self._keys.irange(None, (time << _SLOT_BITS) - 1)]

    def drop_before(self, time: int) -> None:
        del self._keys[: self._keys.bisect_left(time << _SLOT_BITS)]

    def pop(self) -> int | None:
        return self._keys.pop(0) * self._sign & _SLOT_MASK if self._keys else None

    @property
    def first_time(self) -> float:
        """Of a rising order: no entry is before this."""
        return self._keys[0] >> _SLOT_BITS if self._keys else self.reach
