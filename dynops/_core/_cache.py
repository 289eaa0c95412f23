"""Plain dicts as caches, under one bound for all of them.

A look-up does no bookkeeping, because it is on the path of every call. The bound is
enforced on insertion: when the budget is spent, every cache is emptied and fills again with what is
still in use.
"""

import contextlib
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeVar

BUDGET = 8192  # entries
_ITEMS_PER_ENTRY = 32  # an entry that describes long lists counts as several
_ITEMS_PER_LEVEL = 2  # a level of a trie takes as much memory as this many items

V = TypeVar("V")

lock = threading.RLock()
_filled: "list[weakref.ref[Cache[Any] | Trie]]" = []
_spent = 0
_records_version = 0


def _spend(cache: "Cache[Any] | Trie", entries: dict[Any, Any], items: int) -> None:
    global _spent
    weight = 1 + items // _ITEMS_PER_ENTRY
    if _spent + weight > BUDGET:
        clear()
    if not entries:
        _filled.append(weakref.ref(cache))
    _spent += weight


class Cache(dict[Hashable, V]):
    """A dict that may be emptied at any time."""

    __slots__ = ("__weakref__",)

    def keep(self, key: Hashable, value: V, items: int = 0) -> V:
        """Stores and returns `value`. `items` is the total length of the lists that it describes."""
        with lock:
            _spend(self, self, items)
            self[key] = value
        return value


class Trie:
    """A cache keyed by sequences, as nested dicts: walking it is faster than building a tuple to hash."""

    __slots__ = ("__weakref__", "root")

    def __init__(self) -> None:
        self.root: dict[Any, Any] = {}

    def keep(
        self, first: Sequence[Hashable], value: V, items: int = 0, finder: Any = None, rest: Sequence[Any] = ()
    ) -> V:
        """Stores and returns `value`. With `rest`, `first` leads to `finder`, and `rest` on from its `calls`."""
        with lock:
            _spend(self, self.root, items + _ITEMS_PER_LEVEL * (len(first) + len(rest)))
            level, last = _descend(self.root, first)
            if rest:
                level, last = _descend(level.setdefault(last, finder).calls, rest)
            level[last] = value
        return value

    def clear(self) -> None:
        self.root.clear()


def _descend(level: dict[Any, Any], keys: Sequence[Hashable]) -> tuple[dict[Any, Any], Hashable]:
    for key in keys[:-1]:
        level = level.setdefault(key, {})
    return level, keys[-1]


def clear() -> None:
    """Empties every cache."""
    global _spent
    with lock:
        while _filled:
            if (cache := _filled[-1]()) is not None:
                cache.clear()
            _filled.pop()  # only now, or an interrupt could leave a cache that is never emptied
        _spent = 0


def records_changed() -> None:
    """Empties every cache, since what is in them may rest on the old records."""
    global _records_version
    with lock:
        _records_version += 1
        clear()


@contextlib.contextmanager
def deciding() -> Iterator[None]:
    """Drops what is kept in here, if another thread has meanwhile changed a record that it may rest on."""
    began = _records_version
    try:
        yield
    finally:
        if _records_version != began:
            clear()
