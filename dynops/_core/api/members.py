"""The members of an op's classes are added when one is first asked for. A missing one gets suggestions."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from dynops._core import _text, _tf
from dynops._core._errors import UnknownMemberError

_LOCK = threading.RLock()


class Members:
    """Calling it adds the members, the first time. If that is interrupted, the next call adds them all again."""

    __slots__ = ("_add",)

    def __init__(self, add: Callable[[type], None] | None = None) -> None:
        self._add = add

    def __call__(self, cls: type) -> None:
        if self._add is not None:
            with _LOCK:
                if self._add is not None:
                    self._add(cls)
                    self._add = None


class Finder:
    """A `__getattr__` that only instances can see.

    IPython's own completer does not follow a chain of calls through a class that has a `__getattr__`,
    nor through one that has `__slots__`.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None and issubclass(owner, type):
            raise AttributeError("__getattr__")  # `help` would call a None
        return None if instance is None else functools.partial(self._find, instance, owner)

    def _find(self, holder: Any, owner: type, name: str) -> Any:
        cls: Any = holder if isinstance(holder, type) else owner
        if name.startswith("__"):  # `inspect` asks each class for several
            raise AttributeError(f"{cls.__name__} has no {self._kind} {name!r}.")
        if name == _tf.AUTOGRAPH_MARK:  # as a member, completion would offer it
            return None
        if not name.startswith("_"):
            cls._members(cls)
            if any(name in vars(base) for base in cls.__mro__):
                return (type if holder is cls else object).__getattribute__(holder, name)
        raise UnknownMemberError(
            f"{cls.__name__} has no {self._kind} {_text.brief(name)}.",
            lambda: "" if name.startswith("_") else _text.suggestion(name, (m for m in dir(cls) if m[0] != "_")),
        )


class OpClass(type):
    # The class of `ops.X` and of `ops.XInst`. A docstring here would hide theirs from `help`.
    __doc__ = vars(type)["__doc__"]
    __getattr__ = Finder("member")  # type: ignore[misc]

    _members: Members

    def __dir__(cls) -> Any:
        cls._members(cls)
        return super().__dir__()
