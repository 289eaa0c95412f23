"""Python expressions as data, which can be both shown as text and carried out, with no `eval`.

`tf.constant([1.0])`, with the `tf` of this module, runs nothing and gives a `Source`. Lists, tuples, dicts and plain
values stand for themselves.
"""

import importlib
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

WIDTH = 100  # of a line of text
_SYMBOLS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "<": "lt", ">": "gt"}

Namespace = Mapping[str, Any]


def _binary(symbol: str, swapped: bool = False) -> Any:
    return lambda self, other: _Binary(*((other, symbol, self) if swapped else (self, symbol, other)))


class Source:
    """An expression. Its own members begin with an underscore, since any other name makes a longer expression."""

    __add__, __sub__, __mul__, __truediv__, __floordiv__, __mod__, __lt__, __gt__ = map(_binary, _SYMBOLS)
    __rmul__ = _binary("*", swapped=True)
    __iter__ = None  # or Python would index it forever

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _MemberOf(self, name)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return _CallOf(
            self, [*map(with_lambdas, args)], {name: with_lambdas(value) for name, value in keywords.items()}
        )

    def __getitem__(self, index: Any) -> Any:
        return _ItemOf(self, index)

    def _value(self, names: Namespace) -> Any:
        raise NotImplementedError

    def _text(self, indent: int, used: int) -> str:
        """It begins after `used` characters of a line that is indented by `indent`."""
        raise NotImplementedError


class Imported(Source):
    """Its parts are its name, the statement that imports it, its module, and any name within that."""

    def _value(self, names: Namespace) -> Any:
        module = importlib.import_module(self._parts[2])
        return getattr(module, *self._parts[3:]) if self._parts[3:] else module

    def _text(self, indent: int, used: int) -> str:
        return str(self._parts[0])


class Local(Source):
    """A name. Further parts are its value, which a statement assigns, and statements that follow that one."""

    def _value(self, names: Namespace) -> Any:
        return names[self._parts[0]]

    _text = Imported._text


class Remarked(Source):
    """A value and a comment, which is shown where the value has a line of its own."""

    def _value(self, names: Namespace) -> Any:
        return value(self._parts[0], names)

    def _text(self, indent: int, used: int) -> str:
        return text(self._parts[0], indent, used)


class _MemberOf(Source):
    def _value(self, names: Namespace) -> Any:
        return getattr(value(self._parts[0], names), self._parts[1])

    def _text(self, indent: int, used: int) -> str:
        return f"{_operand(self._parts[0], indent, used)}.{self._parts[1]}"


class _ItemOf(Source):
    def _value(self, names: Namespace) -> Any:
        return operator.getitem(*value(self._parts, names))

    def _text(self, indent: int, used: int) -> str:
        return f"{_operand(self._parts[0], indent, used)}[{text(self._parts[1])}]"


class _Binary(Source):
    def _value(self, names: Namespace) -> Any:
        left, symbol, right = value(self._parts, names)
        return getattr(operator, _SYMBOLS[symbol])(left, right)

    def _text(self, indent: int, used: int) -> str:
        left, symbol, right = self._parts
        return f"{_operand(left, indent, used)} {symbol} {_operand(right, indent, used)}"


class _CallOf(Source):
    def _value(self, names: Namespace) -> Any:
        function, args, keywords = value(self._parts, names)
        return function(*args, **keywords)

    def _text(self, indent: int, used: int) -> str:
        function, args, keywords = self._parts
        items = [*(("", arg) for arg in args), *((f"{name}=", item) for name, item in keywords.items())]
        return _bracketed(f"{text(function, indent, used)}(", items, ")", indent, used)


class _Lambda(Source):
    def _value(self, names: Namespace) -> Any:
        def function(*args: Any) -> Any:
            return value(self._parts[1], {**names, **dict(zip(self._parts[0], args, strict=True))})

        function.autograph_info__ = None  # type: ignore[attr-defined]
        return function

    def _text(self, indent: int, used: int) -> str:
        head = f"lambda {', '.join(self._parts[0])}".rstrip() + ": "
        return head + text(self._parts[1], indent, used + len(head))


tf: Any = Imported("tf", "import tensorflow as tf", "tensorflow")
np: Any = Imported("np", "import numpy as np", "numpy")
dynops: Any = Imported("dynops", "import dynops", "dynops")
ops: Any = Imported("ops", "from dynops import ops", "dynops.ops")
raw_ops: Any = Imported("raw_ops", "from dynops import raw_ops", "dynops.raw_ops")


def builtin(name: str) -> Any:
    return Imported(name, "", "builtins", name)


def function(parameters: Iterable[str], body: Any) -> Any:
    return _Lambda(tuple(parameters), body)


def with_lambdas(item: Any) -> Any:
    """Any lambda in the item becomes an expression, by a call with its parameters' names."""
    if type(item) is list:
        return [*map(with_lambdas, item)]
    if not inspect.isfunction(item):
        return item
    names = item.__code__.co_varnames[: item.__code__.co_argcount]
    return _Lambda(names, item(*map(Local, names)))


def let(name: str, assigned: Any, *then: Callable[[Any], Any]) -> Any:
    """A name for a value. Each of `then` makes, from that name, a statement that follows the assignment."""
    return Local(name, with_lambdas(assigned), *(statement(Local(name)) for statement in then))


def is_assigned(item: Any) -> bool:
    """Whether it comes from `let`."""
    return type(item) is Local and len(item._parts) > 1


def name_of(item: Any) -> str:
    return str(item._parts[0]) if type(item) is Local else ""


def value(item: Any, names: Namespace) -> Any:
    if isinstance(item, Source):
        return item._value(names)
    if type(item) is dict:
        return {key: value(inner, names) for key, inner in item.items()}
    return type(item)(value(inner, names) for inner in item) if type(item) in (list, tuple) else item


def within(item: Any) -> Iterator[Source]:
    """The expressions in an item, each after its own parts."""
    inner = item._parts if isinstance(item, Source) else item.values() if type(item) is dict else item
    if inner is not item or type(item) in (list, tuple):
        for part in inner:
            yield from within(part)
    if isinstance(item, Source):
        yield item


def statements(item: Any, done: set[str]) -> Iterator[tuple[str, Any]]:
    """What must run before an item, each with the name that it assigns or "". `done` has the names so far."""
    for local in within(item):
        if is_assigned(local) and local._parts[0] not in done:
            name, assigned, *then = local._parts
            done.add(name)
            yield from ((name, assigned), *(("", statement) for statement in then))


def members_of(module: Source, item: Any) -> set[str]:
    """The names that an item reads from a module."""
    members = (found._parts for found in within(item) if type(found) is _MemberOf)
    return {name for owner, name in members if type(owner) is Imported and owner._parts == module._parts}


def imports(item: Any) -> set[str]:
    return {found._parts[1] for found in within(item) if type(found) is Imported} - {""}


def modules(item: Any) -> set[str]:
    return {found._parts[2] for found in within(item) if type(found) is Imported}


def comment(item: Any) -> str:
    return f"  # {item._parts[1]}" if type(item) is Remarked else ""


def _has_comment(item: Any) -> bool:
    """In its own text, where a name stands without its value."""
    if isinstance(item, Source):
        return type(item) is Remarked or (type(item) is not Local and _has_comment(item._parts))
    parts = item.values() if type(item) is dict else item if type(item) in (list, tuple) else ()
    return any(map(_has_comment, parts))


def text(item: Any, indent: int = 0, used: int = -(10**9)) -> str:
    """By default, on one line."""
    if isinstance(item, Source):
        return item._text(indent, used)
    if type(item) is dict:
        return _bracketed("{", [(f"{text(key)}: ", inner) for key, inner in item.items()], "}", indent, used)
    if type(item) in (list, tuple):
        start, end = "[]" if type(item) is list else ("(", ",)" if len(item) == 1 else ")")
        return _bracketed(start, [("", inner) for inner in item], end, indent, used)
    if type(item) is slice:
        return ":".join("" if end is None else text(end) for end in (item.start, item.stop))
    if type(item) in (float, complex) and not math.isfinite(abs(item)):
        return f'{type(item).__name__}("{item}")'
    shown = repr(item)
    if type(item) in (str, bytes) and '"' not in shown and shown.count("'") == 2:
        return shown.replace("'", '"')
    return shown.strip("()") if type(item) is complex else shown


def _operand(item: Any, indent: int, used: int) -> str:
    shown = text(item, indent, used)
    return f"({shown})" if type(item) in (_Binary, _Lambda) else shown


def _bracketed(start: str, items: Sequence[tuple[str, Any]], end: str, indent: int, used: int) -> str:
    """On the same line if they fit; else on the next; else each on its own."""
    flat = ", ".join(label + text(item) for label, item in items)
    column = len(start.rpartition("\n")[2]) + (0 if "\n" in start else used)
    is_remarked = used >= 0 and _has_comment([item for _, item in items])
    if not items or (column + len(flat) + len(end) < WIDTH and not is_remarked):
        return start + flat + end
    inner = indent + 4
    lines = [flat]
    if is_remarked or inner + len(flat) > WIDTH:
        lines = [f"{label}{text(item, inner, inner + len(label))},{comment(item)}" for label, item in items]
    body = "".join(f"\n{' ' * inner}{line}" for line in lines)
    return f"{start}{body}\n{' ' * indent}{end.lstrip(',') if lines != [flat] else end}"
