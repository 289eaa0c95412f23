"""The arguments that together are a sparse or a ragged tensor, found by their names or given by the op's record."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core._text import python_name
from dynops._core.schema import records
from dynops._core.schema.spec import Arg, Spec, spellings

SPARSE, RAGGED = tf.SparseTensor, tf.RaggedTensor
_NESTED = "nested_splits"
# What follows a common prefix in the arguments' names. "" stands for the prefix alone.
_LAYOUTS = (
    *((SPARSE, ("indices", "values", shape)) for shape in ("shape", "shapes", "dense_shape")),
    *((RAGGED, ("values", splits)) for splits in ("row_splits", "splits")),
    (RAGGED, ("values", "outer_splits", "inner_splits")),
    (RAGGED, ("dense_values", _NESTED)),
    (RAGGED, ("", "splits")),
)


class Group(NamedTuple):
    name: str
    kind: Any  # the class of its value
    positions: tuple[int, ...]  # in the order of a layout: among the inputs, or the outputs followed by the inputs
    args: tuple[Arg, ...]

    @property
    def is_list(self) -> bool:
        return self.args[0].is_list

    @property
    def is_nested(self) -> bool:
        """Whether one list has the splits of all ragged dims."""
        return self.args[-1].is_list and not self.is_list

    @property
    def is_an_input(self) -> bool:
        """Whether its name is that of its values, and stands for the group only if the splits are left out."""
        return self.name == self.args[0].keyword


def _found(spec: Spec, args: Sequence[Arg]) -> Iterator[Group]:
    taken = {word for arg in (*spec.inputs, *spec.outputs) for word in spellings(arg)}
    for arg in args:
        for kind, parts in _LAYOUTS:
            group = _ending_in(arg.name, args, kind, parts)
            if group and (group.name not in taken or (group.is_an_input and args is spec.inputs)):
                yield group


def _ending_in(last: str, args: Sequence[Arg], kind: Any, parts: tuple[str, ...]) -> Group | None:
    """The group of one layout whose last argument has this name, if all its others are there."""
    if not f"_{last}".endswith(f"_{parts[-1]}"):
        return None
    prefix, known = last.removesuffix(parts[-1]), [arg.name for arg in args]
    names = [prefix + part if part else prefix[:-1] for part in parts]
    if not set(names) <= set(known):
        return None
    where = tuple(map(known.index, names))
    name = python_name(prefix[:-1] or ("sparse" if kind is SPARSE else "ragged"))
    group = Group(name, kind, where, tuple(args[at] for at in where))
    is_nested = parts[-1] == _NESTED and not group.is_list
    return group if is_nested or all(arg.is_list == group.is_list for arg in group.args) else None


@functools.cache  # bounded by the number of ops
def of_inputs(spec: Spec) -> dict[str, Group]:
    return {group.name: group for group in _found(spec, spec.inputs)}


@functools.cache
def of_outputs(spec: Spec) -> dict[str, Group]:
    found = {group.name: group for group in _found(spec, spec.outputs)}
    args = (*spec.outputs, *spec.inputs)
    for name, parts in records.of(spec.name).builders.output_groups.items():
        where = tuple(map([arg.name for arg in args].index, parts))
        found[name] = Group(name, SPARSE if len(parts) == 3 else RAGGED, where, tuple(args[at] for at in where))
    return found
