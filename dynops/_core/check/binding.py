"""Positional and keyword arguments, sorted into inputs and attrs."""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from dynops._core import _text
from dynops._core._cache import Cache
from dynops._core._errors import ArityError
from dynops._core.schema import groups
from dynops._core.schema.spec import Arg, Attr, Spec, spellings


class Binding(NamedTuple):
    """One way of writing a call: where each thing is among the positional, then the keyword values."""

    inputs: tuple[int, ...]
    attr_names: tuple[str, ...]
    attrs: tuple[int, ...]
    parameters: tuple[Arg | Attr, ...]  # of each value


def pick(values: Sequence[Any], positions: Iterable[int]) -> list[Any]:
    return [values[position] for position in positions]


def taker(places: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """An itemgetter that gives a tuple for any number of places."""
    if len(places) > 1:
        return itemgetter(*places)
    if not places:
        return lambda values: ()
    (place,) = places
    return lambda values: (values[place],)


class Binder:
    """The parameters of one function."""

    __slots__ = ("_bindings", "parameters", "required", "spec")

    def __init__(self, spec: Spec, parameters: Iterable[Arg | Attr], required: int) -> None:
        self.spec = spec
        self.parameters = tuple(parameters)
        self.required = required  # how many of the first parameters are
        self._bindings: Cache[Binding] = Cache()

    def bind(self, positional: int, keywords: Iterable[str]) -> Binding:
        """Checks a way of calling the function."""
        key = (positional, *keywords)
        return self._bindings.get(key) or self._bindings.keep(key, self._check(positional, list(keywords)))

    def _check(self, positional: int, keywords: list[str]) -> Binding:
        op, parameters = self.spec.name, self.parameters
        if positional > len(parameters):
            names = f" ({_text.listing((p.keyword for p in parameters), 'and', 12)})" if parameters else ""
            raise ArityError(f"{op} takes {_text.count(len(parameters), 'argument')}{names}, but got {positional}.")

        by_keyword = {word: parameter for parameter in parameters for word in spellings(parameter)}
        positions = {parameter.name: position for position, parameter in enumerate(parameters[:positional])}
        for position, keyword in enumerate(keywords, positional):
            if keyword not in by_keyword:
                raise ArityError(f"{op} has no argument {_text.brief(keyword)}.{self._hint(keyword, by_keyword)}")
            if positions.setdefault(by_keyword[keyword].name, position) != position:
                raise ArityError(f"{op}: '{keyword}' is given twice.")
        if missing := [repr(p.keyword) for p in parameters[: self.required] if p.name not in positions]:
            verb = "is" if len(missing) == 1 else "are"
            raise ArityError(f"{op}: {_text.listing(missing, 'and', 10)} {verb} missing.")

        attrs = tuple(p.name for p in parameters if isinstance(p, Attr) and p.name in positions)
        inputs = [positions[p.name] for p in parameters if isinstance(p, Arg)]
        each = (*parameters[:positional], *map(by_keyword.__getitem__, keywords))
        return Binding(tuple(inputs), attrs, tuple(positions[name] for name in attrs), each)

    def _hint(self, keyword: str, known: Iterable[str]) -> str:
        if any(keyword in spellings(arg) for arg in self.spec.inputs):
            return " It is an input: pass it when you call the builder."
        for attr in self.spec.attrs.values():
            if keyword in spellings(attr):
                inferred = "inferred from the inputs" if attr.inferred else "an attr"
                return f" It is {inferred}; a builder sets it with .{keyword}(value)."
        grouped = groups.of_inputs(self.spec)
        if keyword in grouped:
            return " It is a group of inputs: pass it when you call a builder."
        return _text.suggestion(keyword, [*known, *grouped, "name"])
