"""Short calls, spelt out: sparse and ragged tensors as groups, inputs left out, and a tensor for a list."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dynops import _text
from dynops._api import composites
from dynops._check import dtypes, shapes, tokens
from dynops._check.binding import taker
from dynops._dispatch.site import OPTIONS, Arguments, Site
from dynops._errors import ArityError
from dynops._schema import groups, records
from dynops._schema.spec import Arg, Spec, spellings


@functools.cache  # bounded by the number of ops
def optional(spec: Spec) -> dict[Arg, Any]:
    """The inputs that may be left out, with their defaults."""
    recorded = records.of(spec.name).builders.optional
    lists = (
        arg for arg in spec.inputs if arg.is_list and not spec.attrs[arg.number_attr or arg.type_list_attr].minimum
    )
    return dict.fromkeys(lists, ()) | {arg: recorded[arg.name] for arg in spec.inputs if arg.name in recorded}


def of(site: Site, args: tuple[Any, ...], kwargs: dict[str, Any], places: Sequence[Any]) -> Callable[[Any], Any] | None:
    """For a short call of this form, what gives the op's inputs from its values, which are at `places`."""
    spec = site.spec
    grouped, defaults = groups.of_inputs(spec), optional(spec)
    if not (site.dialect.derives and (grouped or defaults)):
        return None
    for arg, value in zip(spec.inputs, args) if len(args) < len(spec.inputs) else ():
        if names := _text.listing(f"{name}=" for name, group in grouped.items() if isinstance(value, group.kind)):
            raise ArityError(
                f"{spec.name}: '{arg.keyword}' is one tensor, not a {type(value).__name__}. "
                f"A builder takes that by the name of its group: {names}."
            )
    grouped = {name: group for name, group in grouped.items() if not group.is_an_input or _is_whole(group, kwargs)}
    keywords = kwargs.keys() - grouped.keys()
    given = {*spec.inputs[: len(args)], *(arg for arg in spec.inputs if not keywords.isdisjoint(spellings(arg)))}
    placed = dict(zip(kwargs, places[len(args) :]))
    used = [
        (grouped[keyword], placed[keyword]) for keyword in kwargs if keyword in grouped and kwargs[keyword] is not None
    ]
    for group, _ in used:
        if twice := [arg.keyword for arg in group.args if arg in given]:
            raise ArityError(f"{spec.name}: '{twice[0]}' is given twice, since '{group.name}' stands for it too.")
        given.update(group.args)

    # A list whose length is that of a given one was forgotten, not left out; so were all inputs, if none is given.
    lengths = {arg.number_attr or arg.type_list_attr for arg in given if arg.is_list}
    filled = {}
    for arg, default in defaults.items() if given else ():
        if arg not in given and (arg.number_attr or arg.type_list_attr) not in lengths:
            is_repeated = isinstance(default, records.Repeated)
            filled[arg.keyword] = [default.value] * len(site.attrs.get(default.attr, ())) if is_repeated else default
    if not filled and kwargs.keys().isdisjoint(grouped):
        return None

    whole = [keyword for keyword in kwargs if keyword not in grouped and keyword not in OPTIONS]
    parts = [arg.keyword for group, _ in used for arg in group.args]
    arrange = taker(site.binder.bind(len(args), [*whole, *filled, *parts]).inputs)
    take, defaulted = taker([*places[: len(args)], *map(placed.get, whole)]), tuple(filled.values())
    splitters = [(composites.splitter(spec.name, group), place) for group, place in used]

    def spell_out(values: Any) -> Any:
        found = take(values) + defaulted
        for split, place in splitters:
            found += split(values[place])
        return arrange(found)

    return spell_out


def _is_whole(group: groups.Group, kwargs: dict[str, Any]) -> bool:
    """Whether a name that is also an input's stands for its group. That must follow from the form."""
    kind = (list, tuple) if group.is_list else group.kind
    return isinstance(kwargs.get(group.name), kind) and not (group.is_list and group.args[-1].keyword in kwargs)


def unstacked(site: Site, given: Arguments) -> list[Any] | None:
    """The call's values with whatever else stands for a list split up, where tf.raw_ops would do that eagerly.

    Its fast path takes any sequence. Its slow path takes any iterable, but only for a type list.
    """
    places = zip(site.spec.inputs, given.positions, given.signature)
    stacked = {position: arg for arg, position, found in places if arg.is_list and not isinstance(found, tuple)}
    if not (stacked and site.dialect.unstacks):
        return None
    values = list(given.values)
    for position in stacked:
        if not isinstance(values[position], Iterable) or shapes.static(values[position]) == ():
            return None
        values[position] = list(values[position])
    flat = tokens.leaves(tokens.signature(site.spec, [values[position] for position in given.positions]))
    return values if all(arg.type_list_attr for arg in stacked.values()) or dtypes.takes_fast_path(flat) else None
