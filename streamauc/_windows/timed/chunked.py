"""A dict by integer that is quick to copy."""

from __future__ import annotations

from typing import Generic, TypeVar

_Value = TypeVar("_Value")
_CHUNK_BITS = 8


class ChunkedDict(Generic[_Value]):
    """Neighbouring keys share a chunk, which is replaced and never changed. Copies share chunks."""

    def __init__(self, chunks: dict[int, dict[int, _Value]] | None = None) -> None:
        self._chunks = chunks or {}

    def copy(self) -> ChunkedDict[_Value]:
        return ChunkedDict(self._chunks.copy())

    def get(self, key: int) -> _Value | None:
        chunk = self._chunks.get(key >> _CHUNK_BITS)
        return None if chunk is None else chunk.get(key)

    def __setitem__(self, key: int, value: _Value) -> None:
        number = key >> _CHUNK_BITS
        self._chunks[number] = self._chunks.get(number, {}) | {key: value}

    def discard(self, key: int) -> None:
        if self.get(key) is not None:
            chunk = self._chunks.pop(key >> _CHUNK_BITS).copy()
            del chunk[key]
            if chunk:
                self._chunks[key >> _CHUNK_BITS] = chunk

    def among(self, keys: range) -> list[tuple[int, _Value]]:
        """The entries with these keys, in rising order."""
        if len(keys) <= 1 << _CHUNK_BITS:
            return [(key, value) for key in keys if (value := self.get(key)) is not None]
        numbers = range(keys.start >> _CHUNK_BITS, (keys.stop >> _CHUNK_BITS) + 1)
        chunks = (self._chunks[number] for number in sorted(self._chunks) if number in numbers)
        return [(key, chunk[key]) for chunk in chunks for key in sorted(chunk) if key in keys]

    def has_any(self, keys: range) -> bool:
        numbers = range(keys.start >> _CHUNK_BITS, (keys.stop - 1 >> _CHUNK_BITS) + 1)
        return any(key in keys for number in numbers for key in self._chunks.get(number, ()))
