"""An example taken apart into its tensors and attrs, and the scripts that make such a call in each way."""

import dataclasses
import enum
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._schema import registry, source
from dynops._schema.example import Example, constant
from dynops._schema.script import Script
from dynops._schema.source import Local, let
from dynops._schema.spec import python_name

_ELEMENTS = 20  # that are drawn from a dataset
_TAKEN = {"tf", "np", "ops", "raw_ops", "dynops", "inst", "outputs", "function", "list", "print"}


class Way(enum.Enum):
    EAGER = "eagerly"
    KNOWN = "in a tf.function"  # on constants
    RANKS = "in a tf.function that knows only the ranks"
    NOTHING = "in a tf.function that knows no shape"


class Slot(NamedTuple):
    """One tensor of a call."""

    dtype: tf.DType
    array: Any = None  # unless it is a handle, or too large to write out
    made_by: Any = None  # the example's own expression, where a constant would not do
    variable: str = ""  # its name, if the array is the value of a variable

    def expression(self) -> Any:
        if self.made_by is not None:
            return self.made_by
        written = constant(self.array, self.dtype)
        return source.tf.Variable(written) if self.variable else written

    @property
    def is_plain(self) -> bool:
        return self.array is not None and not self.variable


@dataclasses.dataclass(frozen=True, eq=False)
class Call:
    """Its scripts leave the op's results in `outputs`, and any concrete function in `function`."""

    example: Example
    inputs: Mapping[str, Slot | list[Slot]]
    attrs: Mapping[str, Any]  # as expressions
    variable_attrs: Mapping[str, Any]  # the plain values of those that may slip, whether they are given or not
    needs_builder: bool  # else it goes through raw_ops, which refuses less
    datasets: tuple[str, ...] = ()  # that the example leaves. Their kernels do little until they are read.
    argument: str = ""  # the one that has slipped
    slip: str = ""
    namespace: Any = source.raw_ops

    def script(self, way: Way) -> Script:
        if way is not Way.EAGER:
            return Script([*self.scene(), *self.in_function(way)])
        if not self.needs_builder:
            return Script([*self.scene(), let("outputs", self.made())])
        inst = let("inst", self._instance())
        drawn = (source.builtin("list")(Local(name).take(_ELEMENTS)) for name in self.datasets)
        return Script([*self.scene(), let("outputs", inst.op.outputs), *self.example.after, *drawn])

    def scene(self) -> list[Any]:
        """The statements that come before the call, and name each of its tensors."""
        named = [(slot, let(name, slot.expression())) for name, slot in self.slots()]
        # Variables come first, so that they take the place of the example's own.
        own = (part for part in source.within(dict(self.example.inputs)) if source.is_assigned(part))
        return [*(item for slot, item in named if slot.variable), *self.example.before, *own, *(i for _, i in named)]

    def in_function(self, way: Way) -> list[Any]:
        """The statements that trace the call and run it."""
        passed = {name: slot for name, slot in self.slots() if slot.is_plain and way is not Way.KNOWN}
        shapes = ([None] * slot.array.ndim if way is Way.RANKS else None for slot in passed.values())
        specs = (
            source.tf.TensorSpec(s, getattr(source.tf, slot.dtype.name)) for s, slot in zip(shapes, passed.values())
        )
        # Only a builder checks at run time what is unknown while tracing.
        body = self.made() if way is Way.KNOWN else self._instance().op.outputs
        traced = source.tf.function(source.function(passed, body), autograph=False)
        return [let("outputs", let("function", traced.get_concrete_function(*specs))(*map(Local, passed)))]

    def made(self) -> Any:
        """The call, as an expression whose value is tensors."""
        if self.needs_builder:
            return self._instance().op.outputs
        call = getattr(self.namespace, python_name(self.example.op))(**self._arguments(by_handle=True), **self.attrs)
        return call if registry.get(self.example.op).outputs else source.builtin("list")([call])[:0]

    def slots(self) -> Iterator[tuple[str, Slot]]:
        """Each with its name in a script."""
        for keyword in self.inputs:
            yield from self._named(keyword)

    def with_slot(self, old: Slot, new: Slot) -> "Call":
        def swapped(given: Any) -> Any:
            return [*map(swapped, given)] if isinstance(given, list) else new if given is old else given

        return dataclasses.replace(self, inputs={keyword: swapped(given) for keyword, given in self.inputs.items()})

    def _named(self, keyword: str) -> Iterator[tuple[str, Slot]]:
        given = self.inputs[keyword]
        for position, slot in enumerate(given if isinstance(given, list) else [given]):
            name = f"{keyword}_{position}" if isinstance(given, list) else keyword
            while name in _TAKEN or name in self.example.names:
                name += "_"
            yield slot.variable or name, slot

    def _arguments(self, by_handle: bool) -> dict[str, Any]:
        found = {}
        for keyword, given in self.inputs.items():
            items = [
                Local(name).handle if slot.variable and by_handle else Local(name)
                for name, slot in self._named(keyword)
            ]
            found[keyword] = items if isinstance(given, list) else items[0]
        return found

    def _instance(self) -> Any:
        builder = getattr(source.ops, python_name(self.example.op))(**self.attrs)
        return builder.build_instance(**self._arguments(by_handle=False))
