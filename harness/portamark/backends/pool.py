"""Memory that outlives a call, because new pages cost more than copying into them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class Pool(Generic[Key, Item]):
    """A call that repeats the last one's sizes gets its memory back, and any other frees it."""

    def __init__(
        self, make: Callable[[Key], Item], before_freeing: Callable[[], None] = lambda: None
    ) -> None:
        self._make, self._before_freeing = make, before_freeing
        self._spare: list[tuple[Key, Item]] = []
        self._lock = threading.Lock()

    def take(self, key: Key) -> Item:
        with self._lock:
            for position, (spare, _) in enumerate(self._spare):
                if spare == key:
                    return self._spare.pop(position)[1]
            if self._spare:
                unused, self._spare = self._spare, []
                self._before_freeing()
                unused.clear()
        return self._make(key)

    def give(self, key: Key, item: Item) -> None:
        self._spare.append((key, item))
