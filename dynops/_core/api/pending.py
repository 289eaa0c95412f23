"""What a builder works out from whole values, which no token tells: Python functions traced, and datasets' elements.

The checker first chooses the dtypes of the inputs. Then the functions are traced for those, and the call is made
again with all its attrs set.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import ArityError, AttrError, DTypeError
from dynops._core.api import datasets
from dynops._core.api.builder import Builder
from dynops._core.check import plan, shapes, tokens
from dynops._core.dispatch import convert, interrupts, ownership
from dynops._core.dispatch.configured import Arguments, ConfiguredOp, makes_dataset
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import records
from dynops._core.schema.records import Callee
from dynops._core.schema.spec import Spec, flatten


def call(again: Callable[..., Any], builder: Builder, given: Arguments, name: str | None) -> Any:
    configured = builder._configured
    spec, record = configured.spec, records.of(configured.spec.name).builders
    pending = PendingCall(configured, given)
    attrs, inputs = pending.with_functions()
    elements = pending.elements()
    if record.elements:
        derived = datasets.as_attrs(elements)
        attrs |= {attr.name: derived[attr.name] for attr in spec.explicit_attrs if attr.name in derived}
    if record.splits_rows:
        inputs[record.splits_rows] = datasets.with_rows_apart(inputs[record.splits_rows])
    result = again(builder._derive(configured.completed(attrs), ()), *inputs.values(), name=name)
    if elements is not None and makes_dataset(spec):
        datasets.label(result, elements)
    return result


def _callee(spec: Spec, name: str) -> Callee:
    """Without a word in the record, a function is called with the op's one list."""
    lists = [arg.name for arg in spec.inputs if arg.type_list_attr]
    if callee := records.of(spec.name).builders.callees.get(name):
        return callee
    if len(lists) != 1:
        raise AttrError(
            f"{spec.name}: nothing tells what '{name}' is called with. "
            "Trace it yourself, with tf.function(...).get_concrete_function(...)."
        )
    return Callee(lists[0], "Tout" if "Tout" in spec.attrs and spec.attrs["Tout"].is_list else "")


class PendingCall:
    """A call that is not made yet, as the rules in a record see it."""

    def __init__(self, configured: ConfiguredOp, given: Arguments) -> None:
        self._configured, self.op = configured, configured.spec.name
        self._record = records.of(self.op).builders
        self._plan = plan.of_inputs(
            configured.spec, given.attrs, given.signature, given.inputs, configured.style, not tf.executing_eagerly()
        )
        self._inputs = {arg.name: (arg, value) for arg, value in zip(configured.spec.inputs, given.inputs)}
        self._flat = flatten(configured.spec.inputs, given.inputs)
        self._widened: dict[str, Any] = {}  # the specs of states whose shapes change from step to step
        self._traces: dict[str, list[tuple[Any, Any]]] = {}  # for each function of an attr: it, and its result's spec

    def if_set(self, name: str) -> Any:
        """The value of an attr that the builder has set, or None."""
        return self._configured.attrs.get(name)

    def value(self, name: str) -> Any:
        """That of an attr, or that of an input as far as it is known while tracing."""
        if name not in self._inputs:
            attr = self._configured.spec.attrs.get(name)
            if attr and name not in self._configured.attrs and attr.default is None:
                raise AttrError(f"{self.op}: attr '{attr.keyword}' ({attr.type}) has no default and is not set.")
            return attr and self._configured.attrs.get(
                name, attr.default and attr_values.from_proto(attr, attr.default)
            )
        found = [tf.get_static_value(self._tensor(index)) for index in self._indexes(name)]
        return found if self._inputs[name][0].is_list else found[0]

    def spec(self, name: str) -> Any:
        """Of a dataset's elements, of a function's result, or of a tensor. For a list input, a tuple of them."""
        if name in self._widened:
            return self._widened[name]
        if name not in self._inputs:
            return self._result_spec(name)
        arg = self._inputs[name][0]
        read = self._elements_of if arg.dtype == tf.variant.as_datatype_enum else self._tensor_spec
        found = tuple(map(read, self._indexes(name)))
        return found if arg.is_list else found[0]

    def elements(self) -> Any:
        """Those of the op's dataset, in agreement with the attrs that are set. None if nothing tells."""
        rule, stated = self._record.elements, datasets.stated(self._plan.attrs)
        if rule is None:
            return stated
        try:
            self._settle_states()
            derived = rule(self)
        except AttrError:  # the inputs and functions do not tell
            if stated is None:
                raise
            return stated
        return datasets.fitted(self.op, derived, self._configured.attrs)

    def with_functions(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The attrs that hold Python functions, traced, and the inputs with what those capture."""
        spec, attrs = self._configured.spec, self._configured.attrs
        inputs = {name: value for name, (_, value) in self._inputs.items()}
        held = {name: attr_values.functions(spec, {name: value}) for name, value in attrs.items()}
        callees = {name: _callee(spec, name) for name in held if any(map(attr_values.is_plain, held[name]))}
        if callees:
            self._settle_states()

        captured = self._captured(callees, held)
        found: dict[str, Any] = {}
        for name, callee in callees.items():
            shared = list(captured[callee.inputs].values())
            functions = tuple(self._capturing(name, function, shared) for function, _ in self._traced(name))
            found[name] = functions if spec.attrs[name].is_list else functions[0]
            if callee.output_types and callee.output_types not in attrs and not callee.feeds:
                found.setdefault(callee.output_types, tuple(tensor.dtype for tensor in functions[0].outputs))
            if shared:
                arg, value = self._inputs[callee.inputs]
                inputs[arg.name] = [*value, *shared]
                found[arg.type_list_attr] = (*self._plan.attrs[arg.type_list_attr], *(t.dtype for t in shared))
        return found, inputs

    def _captured(self, callees: Mapping[str, Callee], held: Mapping[str, Any]) -> dict[str, dict[int, tf.Tensor]]:
        """For each list input, what the Python functions that are called with it capture, by identity."""
        states = {callee.feeds for callee in self._record.callees.values()}
        captured: dict[str, dict[int, tf.Tensor]] = {}
        for name, callee in callees.items():
            traced = [function for (function, _), given in zip(self._traced(name), held[name]) if function is not given]
            own = [tensor for function in traced for tensor in function.captured_inputs]
            if own and (not callee.inputs or callee.inputs in states):
                advice = f"Pass it in '{callee.inputs}', and hand it on." if callee.inputs else "It can take none."
                what = _text.count(len(own), "tensor or variable")
                raise ArityError(f"{self.op}: '{name}' captures {what}. {advice}")
            captured.setdefault(callee.inputs, {}).update({id(tensor): tensor for tensor in own})
        return captured

    def _indexes(self, name: str) -> Sequence[int]:
        span = self._plan.input_spans[name]
        return [span] if isinstance(span, int) else range(span.start, span.stop)

    def _tensor(self, index: int) -> tf.Tensor:
        with tokens.scratch():
            return convert.general(self._plan, index, self._flat[index])

    def _tensor_spec(self, index: int) -> Any:
        value = self._flat[index]
        if isinstance(value, tf.data.Dataset):
            return tf.data.DatasetSpec(value.element_spec)
        tensor = value if isinstance(value, tf.Tensor) else self._tensor(index)
        return tf.TensorSpec(shapes.static(tensor), self._plan.dtypes[index])

    def _elements_of(self, index: int) -> Any:
        if (found := datasets.elements_of(self._flat[index])) is None:
            raise AttrError(
                f"{self.op}: nothing tells the elements of {self._plan.label(index)}. Pass a tf.data.Dataset, which "
                "dynops.dataset makes of an Inst; or set output_types and output_shapes, and trace any function first."
            )
        return found

    def _result_spec(self, name: str) -> Any:
        if (found := self._traced(name)[0][1]) is None:
            raise AttrError(f"{self.op}: '{name}' is known only by its name, so set output_types and output_shapes.")
        return found

    def _settle_states(self) -> None:
        """Traces the functions that return a next state again, until its shapes cover every step."""
        while any(self._widens(name, callee.feeds) for name, callee in self._record.callees.items() if callee.feeds):
            self._traces.clear()

    def _widens(self, name: str, state: str) -> bool:
        """Whether a function's first results have shapes that the state must allow too, as it then does."""
        old, result = tf.nest.flatten(self.spec(state)), self._traced(name)[0][1]
        if result is None:  # the function is known only by its name, so it may return any shape
            new = [tf.TensorSpec(None, spec.dtype) if type(spec) is tf.TensorSpec else spec for spec in old]
        else:
            new = tf.nest.flatten(result)[: len(old)]
        common = [datasets.common_spec(one, other) for one, other in zip(old, new)]
        if len(common) < len(old) or any(spec is None for spec in common):
            raise DTypeError(
                f"{self.op}: '{name}' must return the next state, {_shown(old)}, but returns {_shown(new)}."
            )
        self._widened[state] = tf.nest.pack_sequence_as(self.spec(state), common)
        return common != old

    def _traced(self, name: str) -> list[tuple[Any, Any]]:
        if name not in self._traces:
            value = self.value(name)
            self._traces[name] = [self._trace(name, item) for item in (value if type(value) is tuple else [value])]
        return self._traces[name]

    def _trace(self, name: str, function: Any) -> tuple[Any, Any]:
        if not attr_values.is_plain(function):
            return function, datasets.returned_by(function) if hasattr(function, "structured_outputs") else None
        callee = _callee(self._configured.spec, name)
        specs = tuple(callee.leading(self)) if callee.leading else ()
        if callee.inputs:
            specs += tuple(self.spec(callee.inputs))
        try:
            inspect.signature(function).bind(*specs)
        except TypeError as error:
            raise ArityError(f"{self.op}: '{name}' is called with {_shown(specs)}, but: {error}.") from None
        dtypes = self._result_dtypes(callee)
        return self._kept(name, (function, repr(specs), dtypes), lambda: _concrete(function, specs, dtypes))

    def _result_dtypes(self, callee: Callee) -> tuple[tf.DType, ...]:
        """Those that a function's first results must have, as far as that is settled."""
        if callee.gives:
            return (callee.gives,)
        state = _tf.flat_specs(self.spec(callee.feeds)) if callee.feeds else ()
        return (*(spec.dtype for spec in state), *(self.if_set(callee.output_types) or ()))

    def _capturing(self, name: str, function: Any, tensors: list[tf.Tensor]) -> Any:
        """Functions that are called with the same list must all take whatever one of them captures."""
        if not tensors or [*map(id, getattr(function, "captured_inputs", ()))] == [*map(id, tensors)]:
            return function

        def capturing(*arguments: tf.Tensor) -> Any:
            for tensor in tensors:
                _tf.get_default_graph().capture(tensor)
            return function(*arguments)

        arguments = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
        specs = tuple(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in arguments)
        return self._kept(name, (function, *map(id, tensors)), lambda: _concrete(capturing, specs, ())[0])

    def _kept(self, name: str, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        """What is traced in a graph is not kept, since it may hold on to that graph."""
        if not tf.executing_eagerly():
            return make()
        traces = self._configured.traces[name]
        return traces.get(key) or traces.setdefault(key, make())


def _concrete(function: Callable[..., Any], specs: tuple[Any, ...], dtypes: Sequence[tf.DType]) -> tuple[Any, Any]:
    """A function of flat tensors, in which sparse tensors and datasets are packed as `tf.data` packs them."""
    results = []

    def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
        result = _tf.as_element(_typed(function(*_tf.from_flat(specs, list(tensors))), dtypes))
        results.append(_tf.spec_of_element(result))
        return list(_tf.to_flat(results[-1], result))

    flat.__name__ = "".join(filter(str.isalnum, ascii(getattr(function, "__name__", "function"))))
    with interrupts.held_back():
        concrete = tf.function(flat, autograph=False).get_concrete_function(*_tf.flat_specs(specs))
    ownership.own(concrete, [function])  # for the tables and variables in its closure
    return concrete, results[-1]


def _typed(result: Any, dtypes: Sequence[tf.DType]) -> Any:
    """A function's result, with the Python values in it converted to these dtypes where they can be."""
    result = tuple(result) if type(result) is list else result
    items = _tf.element_parts(result)
    for position, (item, dtype) in enumerate(zip(items, dtypes)):
        if item is not None and not tokens.is_binding(tokens.token(item)):
            items[position] = tf.convert_to_tensor(item, dtype_hint=dtype)
    return _tf.element_of_parts(result, items)


def _shown(specs: Sequence[Any]) -> str:
    def one(spec: tf.TypeSpec) -> str:
        return _text.edge(spec) if type(spec) is tf.TensorSpec else f"a {type(spec).__name__.removesuffix('Spec')}"

    return f"({_text.clip(', '.join(map(one, specs)), 200)})"
