"""The lengths that must agree though the OpDef does not say so, from the relations in an op's record."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from dynops._core import _text
from dynops._core._errors import ArityError, AttrError
from dynops._core.schema import records
from dynops._core.schema.spec import Spec


class _Side(NamedTuple):
    name: str
    length: int
    words: str
    is_input: bool


def derivable(spec: Spec) -> set[str]:
    """The attrs that a builder works out from the other lengths that must agree with them."""
    record = records.of(spec.name)
    found = set()
    for names, _ in record.checks.relations:
        attrs = [spec.attrs[name] for name in names if name in spec.attrs and not spec.attrs[name].inferred]
        follow = {a.name for a in attrs if a.type == "int" or a.name in record.builders.fillers}
        # The size of a tensor is known too late to follow from.
        if any(a.name not in follow for a in attrs) or any(arg.is_list and arg.name in names for arg in spec.inputs):
            found |= follow
    return found


def _sides(spec: Spec, names: tuple[str, ...], attrs: Mapping[str, Any], lists: Mapping[str, int]) -> Iterator[_Side]:
    for name in names:
        if name in lists:
            yield _Side(name, lists[name], f"'{name}' has {_text.count(lists[name], 'tensor')}", True)
        elif name in attrs and spec.attrs[name].is_list:
            yield _Side(name, len(attrs[name]), f"'{name}' has {_text.count(len(attrs[name]), 'entry')}", False)
        elif name in attrs and not spec.attrs[name].inferred:
            yield _Side(name, attrs[name], f"'{name}' is {attrs[name]}", False)


def apply(spec: Spec, attrs: dict[str, Any], lists: Mapping[str, int], ignores_spare_entries: bool) -> None:
    """Checks the relations but for the sizes of tensors, and adds to `attrs` the derivable ones that it lacks.

    `lists` has the length of each list input.
    """
    record = records.of(spec.name)
    unset = derivable(spec) - attrs.keys()
    for names, spare in record.checks.relations:
        sides = list(_sides(spec, names, attrs, lists))
        if ignores_spare_entries:
            least = min((side.length for side in sides), default=0)
            sides = [side for side in sides if side.name != spare or side.length == least]
        for side in sides[:-1]:
            if side.length != sides[-1].length:
                error = ArityError if side.is_input or sides[-1].is_input else AttrError
                raise error(f"{spec.name}: {side.words} but {sides[-1].words}; they must agree.").only_ours()
        for name in unset.intersection(names):
            count = sides[-1].length
            attrs[name] = (record.builders.fillers[name],) * count if spec.attrs[name].is_list else count
