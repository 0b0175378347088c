"""A dictionary with a bound on the memory that its items keep alive."""

from __future__ import annotations

from typing import Any


class Cache(dict[Any, Any]):
    """It forgets everything when it is full, so that a look-up stays a plain dictionary's."""

    def __init__(self, limit: int, overhead: int) -> None:
        """Each item is charged `overhead` bytes more, which bounds their number."""
        self._limit, self._overhead, self._memory = limit, overhead, 0

    def keep(self, key: Any, item: Any, memory: int) -> None:
        if memory < self._limit:
            self._memory += memory + self._overhead
            if self._memory > self._limit:
                self.clear()
                self._memory = memory
            self[key] = item
