"""An op with all its attrs, and so the place and dtype of each tensor. It needs no call."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core._errors import AttrError
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import spec as specs
from dynops._core.schema.spec import Arg, Span, Spec


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    spec: Spec
    attrs: dict[str, Any]  # in normal form

    @functools.cached_property
    def inputs(self) -> tuple[Span, ...]:
        return specs.spans(self.spec.inputs, self.attrs)

    @functools.cached_property
    def input_spans(self) -> dict[str, Span]:
        return {arg.name: span for arg, span in zip(self.spec.inputs, self.inputs)}

    @functools.cached_property
    def outputs(self) -> tuple[Span, ...]:
        return specs.spans(self.spec.outputs, self.attrs)

    @functools.cached_property
    def output_spans(self) -> dict[str, Span]:
        return {arg.name: span for arg, span in zip(self.spec.outputs, self.outputs)}

    @functools.cached_property
    def dtypes(self) -> list[tf.DType]:
        """Of each flat input."""
        return [dtype.base_dtype for dtype in specs.flat_dtypes(self.spec.inputs, self.attrs)]

    @functools.cached_property
    def output_dtypes(self) -> list[tf.DType]:
        return specs.flat_dtypes(self.spec.outputs, self.attrs)

    @functools.cached_property
    def output_names(self) -> list[str]:
        """That of the argument, for each flat output."""
        return [arg.name for arg in self.spec.outputs for _ in range(specs.length(arg, self.attrs))]

    @functools.cached_property
    def places(self) -> list[tuple[Arg, int]]:
        """The argument of each flat input, and its position in that argument's list."""
        return [(arg, position) for arg in self.spec.inputs for position in range(specs.length(arg, self.attrs))]

    @functools.cached_property
    def protos(self) -> dict[str, Any]:
        return {name: attr_values.to_proto(self.spec.attrs[name], value) for name, value in self.attrs.items()}

    def is_essential(self, name: str) -> bool:
        """An attr at its default is not, as TensorFlow fills it in faster than it takes it.

        It does so too late for attrs that size a list or choose a kernel.
        """
        attr = self.spec.attrs[name]
        if attr.kind == "type" or attr.default is None or attr_values.to_proto(attr, self.attrs[name]) != attr.default:
            return True
        return any(arg.number_attr == name for arg in (*self.spec.inputs, *self.spec.outputs))

    def label(self, index: int) -> str:
        return label(*self.places[index])


def label(arg: Arg, position: int) -> str:
    """One tensor of an input, as messages name it."""
    return f"'{arg.keyword}'[{position}]" if arg.is_list else f"'{arg.keyword}'"


def stored_attrs(spec: Spec, protos: Mapping[str, Any], names: Iterable[str] | None = None) -> dict[str, Any]:
    """A NodeDef's attrs in normal form, with defaults. Those that are absent or malformed are left out."""
    found = {}
    for name in spec.attrs if names is None else names:
        attr = spec.attrs[name]
        if (proto := protos.get(name, attr.default)) is not None:
            try:
                found[name] = attr_values.from_proto(attr, proto)
            except (TypeError, ValueError):
                continue
    return found


def as_it_ran(spec: Spec, pairs: Sequence[Any]) -> Node:
    """The Node of a call that a tape or an op callback is told of. `pairs` has a name, its value, the next name..."""
    attrs = stored_attrs(spec, {})
    for key, value in zip(pairs[::2], pairs[1::2]):
        attr = spec.attrs.get(tf.compat.as_str(key))
        if attr and (value is not None or attr.name not in attrs):
            attrs[attr.name] = attr_values.as_it_ran(attr, value)
    for attr in spec.attrs.values():  # the runtime reports none for a list that is empty
        nothing = 0 if attr.kind == "int" else None
        attrs.setdefault(attr.name, () if attr.is_list else nothing)
    return Node(spec, {name: attrs[name] for name in spec.attrs})


def stored(spec: Spec, node_def: Any) -> Node:
    """The Node of an existing operation, whatever attrs were stripped from it or added to it."""
    attrs = stored_attrs(spec, node_def.attr)
    if missing := spec.attrs.keys() - attrs.keys():
        raise AttrError(f"{spec.name}: the node {node_def.name!r} has no valid attr {min(missing)!r}.")
    return Node(spec, attrs)
