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
    positions = {arg.name: position for position, arg in enumerate(args)}
    taken = {word for arg in (*spec.inputs, *spec.outputs) for word in spellings(arg)}
    for last in (arg.name for arg in args if arg.name.endswith(("shape", "shapes", "splits"))):
        for kind, parts in _LAYOUTS:
            prefix = last.removesuffix(parts[-1])
            names = [prefix + part if part else prefix[:-1] for part in parts]
            if not (f"_{last}".endswith(f"_{parts[-1]}") and all(name in positions for name in names)):
                continue
            where = tuple(map(positions.__getitem__, names))
            name = python_name(prefix[:-1] or ("sparse" if kind is SPARSE else "ragged"))
            group = Group(name, kind, where, tuple(args[at] for at in where))
            is_even = all(arg.is_list == group.is_list for arg in group.args) or (
                parts[-1] == _NESTED and not group.is_list
            )
            if is_even and (name not in taken or (group.is_an_input and args is spec.inputs)):
                yield group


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
