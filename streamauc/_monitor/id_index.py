"""Finds ids in an array. It takes 8 to 16 bytes an id, where a dict would take over 70."""

import numpy as np

from streamauc._arrays import Array, Ints
from streamauc._inputs.events import Id

#: Python's hash of an integer is the integer, so it is stirred by this.
_GOLDEN = 0x9E3779B97F4A7C15
_PIECE = 1 << 16


class IdIndex:
    """A hash table with linear probing. A place holds a slot of the array plus 1, or 0 if free."""

    def __init__(self, ids: Array, room: int) -> None:
        """Index distinct ids, and leave room for this many in all."""
        bits = max(2 * room - 1, 15).bit_length()
        self.room, self._mask, self._shift = 1 << bits - 1, (1 << bits) - 1, 64 - bits
        self._places = np.zeros(1 << bits, np.int32)
        #: The same memory, which is quicker for one place at a time.
        self.places = self._places.data
        for start in range(0, len(ids), _PIECE):
            homes = self._homes(ids[start : start + _PIECE])
            self._put_nearby(homes, np.arange(start, start + len(homes)))

    def find(self, key: Id, ids: Array) -> tuple[int, int]:
        """Give its slot or -1, and the place that has it or would."""
        place, places = (hash(key) * _GOLDEN >> self._shift) & self._mask, self.places
        while (found := places[place]) and ids[found - 1] != key:
            place = place + 1 & self._mask
        return found - 1, place

    def find_all(self, keys: Array, ids: Array) -> tuple[Ints, Ints]:
        places, open_ = self._homes(keys), np.arange(len(keys))
        while len(open_):
            found = self._places[places[open_]]
            open_, found = open_[found > 0], found[found > 0]
            open_ = open_[ids[found - 1] != keys[open_]]
            places[open_] = places[open_] + 1 & self._mask
        return self._places[places].astype(np.int64) - 1, places

    def put_all(self, places: Ints, slots: Ints) -> None:
        """Point the places that `find_all` gave for distinct keys to new slots."""
        self._places[places] = slots + 1
        lost = self._places[places] != slots + 1
        self._put_nearby(places[lost], slots[lost])

    def _put_nearby(self, places: Ints, slots: Ints) -> None:
        while len(slots):
            free = self._places[places] == 0
            self._places[places[free]] = slots[free] + 1
            lost = self._places[places] != slots + 1
            places, slots = places[lost] + 1 & self._mask, slots[lost]

    def _homes(self, keys: Array) -> Ints:
        hashes = np.fromiter(map(hash, keys.tolist()), np.int64, len(keys)).view(np.uint64)
        return (hashes * np.uint64(_GOLDEN) >> np.uint64(self._shift)).view(np.int64)
