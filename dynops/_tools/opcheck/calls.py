"""An example taken apart into its tensors and attrs, and the scripts that make such a call in each mode."""

import dataclasses
import enum
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core._text import python_name
from dynops._core.schema import registry
from dynops._oplib.scripts import source
from dynops._oplib.scripts.example import Example, constant
from dynops._oplib.scripts.script import Script
from dynops._oplib.scripts.source import Local, let

_ELEMENTS = 20  # that are drawn from a dataset
_REPEATS = 1000
_TAKEN = {"tf", "np", "ops", "raw_ops", "dynops", "os", "resource", "inst", "outputs", "function"}
_TAKEN |= {"list", "map", "print", "range"}


class Mode(enum.Enum):
    EAGER = "eagerly"
    KNOWN = "in a tf.function"  # on constants
    RANKS = "in a tf.function that knows only the ranks"
    NOTHING = "in a tf.function that knows no shape"


class TensorInput(NamedTuple):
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
class ExampleCall:
    """Its scripts leave the op's results in `outputs`, and any concrete function in `function`."""

    example: Example
    inputs: Mapping[str, TensorInput | list[TensorInput]]
    attrs: Mapping[str, Any]  # as expressions
    variable_attrs: Mapping[str, Any]  # the plain values of those that may slip, whether they are given or not
    needs_builder: bool  # else it goes through raw_ops
    datasets: tuple[str, ...] = ()  # that the example leaves. Their kernels do little until they are read.
    argument: str = ""  # the one that has slipped
    slip: str = ""
    is_far: bool = False  # it has a number that is far out as an index, and may be merely large as a size
    namespace: Any = source.raw_ops

    def script(self, mode: Mode) -> Script:
        if mode is not Mode.EAGER:
            return Script([*self.setup(), *self.in_function(mode)])
        if not self.needs_builder:
            return Script([*self.setup(), let("outputs", self.made())])
        inst = let("inst", self._instance())
        drawn = (source.builtin("list")(Local(name).take(_ELEMENTS)) for name in self.datasets)
        return Script([*self.setup(), let("outputs", inst.op.outputs), *self.example.after, *drawn])

    def repeated(self) -> Script:
        """Many eager calls, whose results lie side by side in memory until all are freed."""
        calls = source.builtin("map")(source.function(["_"], self.made()), source.builtin("range")(_REPEATS))
        return Script([*self.setup(), let("outputs", source.builtin("list")(calls), lambda outputs: outputs.clear())])

    def setup(self) -> list[Any]:
        """The statements that come before the call, and name each of its tensors."""
        named = [(tensor, let(name, tensor.expression())) for name, tensor in self.tensors()]
        # Variables come first, so that they take the place of the example's own.
        own = (part for part in source.within(dict(self.example.inputs)) if source.is_assigned(part))
        return [
            *(item for tensor, item in named if tensor.variable),
            *self.example.before,
            *own,
            *(i for _, i in named),
        ]

    def in_function(self, mode: Mode) -> list[Any]:
        """The statements that trace the call and run it."""
        passed = {name: tensor for name, tensor in self.tensors() if tensor.is_plain and mode is not Mode.KNOWN}
        shapes = ([None] * tensor.array.ndim if mode is Mode.RANKS else None for tensor in passed.values())
        specs = (
            source.tf.TensorSpec(s, getattr(source.tf, tensor.dtype.name)) for s, tensor in zip(shapes, passed.values())
        )
        traced = source.tf.function(source.function(passed, self.made()), autograph=False)
        return [let("outputs", let("function", traced.get_concrete_function(*specs))(*map(Local, passed)))]

    def made(self) -> Any:
        """The call, as an expression whose value is tensors."""
        if self.needs_builder:
            return self._instance().op.outputs
        call = getattr(self.namespace, python_name(self.example.op))(**self._arguments(by_handle=True), **self.attrs)
        return call if registry.get(self.example.op).outputs else source.builtin("list")([call])[:0]

    def tensors(self) -> Iterator[tuple[str, TensorInput]]:
        """Each with its name in a script."""
        for keyword in self.inputs:
            yield from self._named(keyword)

    def with_tensor(self, old: TensorInput, new: TensorInput) -> "ExampleCall":
        def swapped(given: Any) -> Any:
            return [*map(swapped, given)] if isinstance(given, list) else new if given is old else given

        return dataclasses.replace(self, inputs={keyword: swapped(given) for keyword, given in self.inputs.items()})

    def _named(self, keyword: str) -> Iterator[tuple[str, TensorInput]]:
        given = self.inputs[keyword]
        for position, tensor in enumerate(given if isinstance(given, list) else [given]):
            name = f"{keyword}_{position}" if isinstance(given, list) else keyword
            while name in _TAKEN or name in self.example.names:
                name += "_"
            yield tensor.variable or name, tensor

    def _arguments(self, by_handle: bool) -> dict[str, Any]:
        found = {}
        for keyword, given in self.inputs.items():
            items = [
                Local(name).handle if tensor.variable and by_handle else Local(name)
                for name, tensor in self._named(keyword)
            ]
            found[keyword] = items if isinstance(given, list) else items[0]
        return found

    def _instance(self) -> Any:
        builder = getattr(source.ops, python_name(self.example.op))(**self.attrs)
        return builder.build_instance(**self._arguments(by_handle=False))
