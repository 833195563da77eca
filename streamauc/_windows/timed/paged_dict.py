"""A dict by integer that is quick to copy.

Each change to a time window copies its dict of panes, which may have 100,000 entries. Here those
are kept in pages of neighbouring keys, so a copy costs only one entry for each page.
"""

from __future__ import annotations

from typing import Generic, TypeVar

_Value = TypeVar("_Value")
_PAGE_SIZE = 256


class PagedDict(Generic[_Value]):
    """Copies share their pages, so a page is never changed. It is replaced."""

    def __init__(self, pages: dict[int, dict[int, _Value]] | None = None) -> None:
        self._pages = pages or {}

    def copy(self) -> PagedDict[_Value]:
        """Return a copy that later changes to either one leave alone."""
        return PagedDict(self._pages.copy())

    def get(self, key: int) -> _Value | None:
        """Return the value at a key, or None."""
        page = self._pages.get(key // _PAGE_SIZE)
        return None if page is None else page.get(key)

    def __setitem__(self, key: int, value: _Value) -> None:
        number = key // _PAGE_SIZE
        self._pages[number] = self._pages.get(number, {}) | {key: value}

    def discard(self, key: int) -> None:
        """Remove a key, if it is there."""
        if self.get(key) is None:
            return
        number = key // _PAGE_SIZE
        page = self._pages.pop(number).copy()
        del page[key]
        if page:
            self._pages[number] = page

    def among(self, keys: range) -> list[tuple[int, _Value]]:
        """Return the entries that have any of these keys, in rising order."""
        entries = []
        if len(keys) <= _PAGE_SIZE:
            for key in keys:
                value = self.get(key)
                if value is not None:
                    entries.append((key, value))
            return entries

        # The range may be vast after a jump in time, so this goes by the pages that there are.
        wanted = _page_numbers(keys)
        for number in sorted(self._pages):
            if number in wanted:
                page = self._pages[number]
                entries += [(key, page[key]) for key in sorted(page) if key in keys]
        return entries

    def has_any(self, keys: range) -> bool:
        """Say whether any of these keys is there."""
        for number in _page_numbers(keys):
            if any(key in keys for key in self._pages.get(number, ())):
                return True
        return False


def _page_numbers(keys: range) -> range:
    return range(keys.start // _PAGE_SIZE, (keys.stop - 1) // _PAGE_SIZE + 1)
