"""Plain dicts as caches, under one bound for all of them.

A look-up is `dict.get`, with no bookkeeping, because it is on the path of every call. The bound is
enforced on insertion: when the budget is spent, every cache is emptied and fills again with what is
still in use.
"""

import threading
import weakref
from collections.abc import Hashable
from typing import Any, TypeVar

BUDGET = 8192  # entries
_ITEMS_PER_ENTRY = 32  # an entry that describes long lists counts as several

V = TypeVar("V")

_lock = threading.RLock()
_filled: "list[weakref.ref[Cache[Any]]]" = []
_spent = 0


class Cache(dict[Hashable, V]):
    """A dict that may be emptied at any time."""

    __slots__ = ("__weakref__",)

    def keep(self, key: Hashable, value: V, items: int = 0) -> V:
        """Stores and returns `value`. `items` is the total length of the lists that it describes."""
        global _spent
        weight = 1 + items // _ITEMS_PER_ENTRY
        with _lock:
            if _spent + weight > BUDGET:
                clear()
            if not self:
                _filled.append(weakref.ref(self))
            self[key] = value
            _spent += weight
        return value


def clear() -> None:
    """Empties every cache."""
    global _spent
    with _lock:
        while _filled:
            if (cache := _filled.pop()()) is not None:
                cache.clear()
        _spent = 0
