"""What is cached for the calls that look the same, and how a later call finds it.

A call is looked up by its keywords and the Python types of its values. Where those do not tell enough, it is looked up
further by what is read from the values: a tensor's dtype, a list's length, an attr's value.
"""

from collections.abc import Callable, Sequence, Set
from operator import itemgetter
from typing import Any

from dynops._core._tf import EagerTensor
from dynops._core.check import tokens
from dynops._core.check.plan import Plan
from dynops._core.dispatch.configured import Arguments
from dynops._core.schema import attrs as attr_values
from dynops._core.schema.spec import Arg, Attr

Values = Any  # of a call: the dict of its keywords, or one tuple of them all if some are positional
Place = int | str  # where one of them is


class CachedCall:
    """Makes a call as `wrap(execute(*arguments(values)))`.

    One that has only `find` stands for several, which are in its `calls`. `find` picks one by the values.
    The values of a short call go through `spell_out` before all that.
    """

    __slots__ = ("arguments", "calls", "execute", "find", "is_exact", "plan", "spell_out", "wrap")

    def __init__(self, arguments: Any = None, execute: Any = None, wrap: Any = None, find: Any = None) -> None:
        self.arguments, self.execute, self.wrap, self.find = arguments, execute, wrap, find
        self.calls: dict[Any, Any] = {}
        self.spell_out: Callable[[Values], Values] | None = None
        self.plan: Plan | None = None  # of an eager call
        self.is_exact = True  # if not, later calls may have other dtypes and floats than the plan


def finder(given: Arguments, places: Sequence[Place], unread: Set[str]) -> tuple[CachedCall, list[Any]]:
    """Returns what finds the cached call for a call's values, and the keys by which it finds this one.

    `unread` names the arguments that are left to the runtime.
    """
    plain, reads = [], []
    for parameter, kind, place in zip(given.parameters, given.kinds, places):
        if type(parameter) is Attr and parameter.name not in unread and kind in attr_values.ATOMS:
            plain.append(place)
        elif parameter and (read := _reader(parameter, kind, parameter.name in unread)):
            reads.append((place, read))
    take_plain = itemgetter(*plain) if plain else None

    def find(level: Any, values: Values) -> Any:
        if take_plain is not None:
            level = level[take_plain(values)]
        if reads:
            for place, read in reads:
                level = level[read(values[place])]
        return level

    values = dict(zip(places, given.values))
    keys = [read(values[place]) for place, read in reads]
    return CachedCall(find=find), [take_plain(values), *keys] if take_plain else keys


def _reader(parameter: Arg | Attr, kind: type, is_unread: bool) -> Callable[[Any], Any] | None:
    if isinstance(parameter, Attr):
        return None if is_unread else attr_values.reader(parameter, kind)
    if is_unread:
        return _length if parameter.is_list else None
    return tokens.reader(parameter, kind)


def _length(items: Sequence[Any]) -> Any:
    for item in items:
        if type(item) is not EagerTensor:
            return tokens.list_token(items)
    return len(items)
