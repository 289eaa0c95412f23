"""Short calls, spelt out: sparse and ragged tensors as groups, inputs left out, and a tensor for a list."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dynops._core import _text
from dynops._core._errors import ArityError
from dynops._core.api import group_values
from dynops._core.check import dtypes, shapes, tokens
from dynops._core.check.binding import taker
from dynops._core.dispatch.configured import OPTIONS, Arguments, ConfiguredOp
from dynops._core.schema import groups, records
from dynops._core.schema.spec import Arg, Spec, spellings


class ShortCall(NamedTuple):
    spell_out: Callable[[Any], tuple[Any, ...]]  # from the call's values to the op's inputs
    parts: list[Arg]  # the inputs that it takes out of one sparse or ragged tensor


@functools.cache  # bounded by the number of ops
def optional(spec: Spec) -> dict[Arg, Any]:
    """The inputs that may be left out, with their defaults."""
    recorded = records.of(spec.name).builders.optional
    lists = (arg for arg in spec.inputs if arg.is_list and not spec.attrs[arg.length_attr].minimum)
    return dict.fromkeys(lists, ()) | {arg: recorded[arg.name] for arg in spec.inputs if arg.name in recorded}


def of(
    configured: ConfiguredOp, args: tuple[Any, ...], kwargs: dict[str, Any], places: Sequence[Any]
) -> ShortCall | None:
    """None for a call that is spelt out already. Its values are at `places`."""
    spec = configured.spec
    if not (configured.style.derives and (groups.of_inputs(spec) or optional(spec))):
        return None
    if len(args) < len(spec.inputs):
        _refuse_positional_groups(spec, args)
    grouped = {name: g for name, g in groups.of_inputs(spec).items() if not g.is_an_input or _is_whole(g, kwargs)}
    used = [grouped[keyword] for keyword in kwargs if keyword in grouped and kwargs[keyword] is not None]
    whole = [keyword for keyword in kwargs if keyword not in grouped and keyword not in OPTIONS]
    filled = _defaults(configured, _given(spec, len(args), set(whole), used))
    if not filled and kwargs.keys().isdisjoint(grouped):
        return None

    placed = dict(zip(kwargs, places[len(args) :]))
    parts = [arg.keyword for group in used for arg in group.args]
    arrange = taker(configured.binder.bind(len(args), [*whole, *filled, *parts]).inputs)
    take, defaults = taker([*places[: len(args)], *map(placed.get, whole)]), tuple(filled.values())
    splitters = [(group_values.splitter(spec.name, group), placed[group.name]) for group in used]

    def spell_out(values: Any) -> Any:
        found = take(values) + defaults
        for split, place in splitters:
            found += split(values[place])
        return arrange(found)

    return ShortCall(spell_out, [arg for group in used if not group.is_list for arg in group.args])


def _refuse_positional_groups(spec: Spec, args: tuple[Any, ...]) -> None:
    for arg, value in zip(spec.inputs, args):
        if names := [f"{name}=" for name, group in groups.of_inputs(spec).items() if isinstance(value, group.kind)]:
            raise ArityError(
                f"{spec.name}: '{arg.keyword}' is one tensor, not a {type(value).__name__}. "
                f"A builder takes that by the name of its group: {_text.listing(names)}."
            )


def _given(spec: Spec, positional: int, keywords: set[str], used: list[groups.Group]) -> set[Arg]:
    """The inputs that a call gives: by position, by keyword or in a group."""
    given = {*spec.inputs[:positional], *(arg for arg in spec.inputs if not keywords.isdisjoint(spellings(arg)))}
    for group in used:
        if twice := [arg.keyword for arg in group.args if arg in given]:
            raise ArityError(f"{spec.name}: '{twice[0]}' is given twice, since '{group.name}' stands for it too.")
        given.update(group.args)
    return given


def _defaults(configured: ConfiguredOp, given: set[Arg]) -> dict[str, Any]:
    """By keyword, the values of the inputs that were left out on purpose.

    A list that must be as long as a given one was forgotten instead. So were all the inputs, if none is given.
    """
    lengths = {arg.length_attr for arg in given if arg.is_list}
    filled = {}
    for arg, default in optional(configured.spec).items():
        if given and arg not in given and arg.length_attr not in lengths:
            if isinstance(default, records.Repeated):
                default = [default.value] * len(configured.attrs.get(default.attr, ()))
            filled[arg.keyword] = default
    return filled


def _is_whole(group: groups.Group, kwargs: dict[str, Any]) -> bool:
    """Whether a name that is also an input's stands for its group. That depends only on keywords and types."""
    kind = (list, tuple) if group.is_list else group.kind
    return isinstance(kwargs.get(group.name), kind) and not (group.is_list and group.args[-1].keyword in kwargs)


def unstacked(configured: ConfiguredOp, given: Arguments) -> list[Any] | None:
    """The call's values with whatever else stands for a list split up, where tf.raw_ops would do that eagerly.

    Its fast path takes any sequence. Its slow path takes any iterable, but only for a type list.
    """
    places = zip(configured.spec.inputs, given.positions, given.signature)
    stacked = {position: arg for arg, position, found in places if arg.is_list and not isinstance(found, tuple)}
    if not (stacked and configured.style.unstacks):
        return None
    values = list(given.values)
    for position in stacked:
        if not isinstance(values[position], Iterable) or shapes.static(values[position]) == ():
            return None
        values[position] = list(values[position])
    flat = tokens.leaves(tokens.signature(configured.spec, [values[position] for position in given.positions]))
    return values if all(arg.type_list_attr for arg in stacked.values()) or dtypes.takes_fast_path(flat) else None
