"""What a builder works out from whole values, which no token tells: Python functions traced, and datasets' elements.

Such a call is completed each time, and then made on a site that has all its attrs.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dynops import _text, _tf
from dynops._api import datasets
from dynops._api.builder import Builder
from dynops._check import plan, tokens
from dynops._dispatch import interrupts
from dynops._dispatch.site import Arguments, Site
from dynops._errors import ArityError, AttrError, DTypeError
from dynops._schema import attrs as attr_values
from dynops._schema import records
from dynops._schema.records import Callee
from dynops._schema.spec import Spec


def is_open(site: Site) -> bool:
    if site.is_complete or not site.dialect.derives:
        return False
    return _needs_elements(site) or any(map(attr_values.is_plain, attr_values.functions(site.spec, site.attrs)))


def _needs_elements(site: Site) -> bool:
    own = site.spec.attrs.keys() & {datasets.TYPES, datasets.SHAPES}
    is_said = bool(own) and all(name in site.attrs or site.spec.attrs[name].inferred for name in own)
    return records.of(site.spec.name).builders.elements is not None and not is_said


def call(again: Callable[..., Any], builder: Builder, given: Arguments, name: Any) -> Any:
    site = builder._site
    spec, rule = site.spec, records.of(site.spec.name).builders.elements
    plan.check_forms(spec, given.signature, given.inputs, site.dialect)
    outline = Outline(site, given)
    attrs, inputs = outline.with_functions()
    elements = rule(outline) if rule else None
    if rule and _needs_elements(site):
        unset = (attr for attr in spec.explicit_attrs if attr.name not in site.attrs)
        derived = datasets.as_attrs(elements)
        attrs |= {attr.name: derived[attr.name] for attr in unset if attr.name in derived}
    result = again(builder._derive(site.completed(attrs), ()), *inputs, name=name)
    if rule and datasets.is_made_by(spec):
        datasets.label(result, datasets.fitted(elements, site.attrs))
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


class Outline:
    """A call that is not made yet, as the rules in a record see it."""

    def __init__(self, site: Site, given: Arguments) -> None:
        self._site, self.op = site, site.spec.name
        self._inputs = {arg.name: (arg, value) for arg, value in zip(site.spec.inputs, given.inputs)}
        self._widened: dict[str, Any] = {}  # the specs of states whose shapes change from step to step
        self._traces: dict[str, list[tuple[Any, Any]]] = {}  # for each function of an attr: it, and its result's spec

    def value(self, name: str) -> Any:
        """That of an attr, or that of an input as far as it is known while tracing."""
        if name not in self._inputs:
            attr = self._site.spec.attrs.get(name)
            if attr and name not in self._site.attrs and attr.default is None:
                raise AttrError(f"{self.op}: attr '{attr.keyword}' ({attr.type}) has no default and is not set.")
            return attr and self._site.attrs.get(name, attr.default and attr_values.from_proto(attr, attr.default))
        arg, value = self._inputs[name]
        with tokens.scratch():
            found = [tf.get_static_value(tf.convert_to_tensor(item)) for item in (value if arg.is_list else [value])]
        return found if arg.is_list else found[0]

    def spec(self, name: str) -> Any:
        """Of a dataset's elements, of a function's result, or of a tensor. For a list input, a tuple of them."""
        if name in self._widened:
            return self._widened[name]
        if name not in self._inputs:
            return self._traced(name)[0][1]
        arg, value = self._inputs[name]
        read = datasets.elements_of if arg.dtype == tf.variant.as_datatype_enum else _spec_of
        found = tuple(map(read, value if arg.is_list else [value]))
        if any(spec is None for spec in found):
            raise AttrError(
                f"{self.op}: nothing tells the elements of '{arg.keyword}'. Pass a tf.data.Dataset, which "
                "dynops.dataset makes of an Inst; or set output_types and output_shapes, and trace any function first."
            )
        return found if arg.is_list else found[0]

    def with_functions(self) -> tuple[dict[str, Any], list[Any]]:
        """The attrs that hold Python functions, traced, and the inputs with what those capture."""
        spec, attrs = self._site.spec, self._site.attrs
        held = {name: attr_values.functions(spec, {name: value}) for name, value in attrs.items()}
        callees = {name: _callee(spec, name) for name in held if any(map(attr_values.is_plain, held[name]))}
        while any(self._widens(name, callee.feeds) for name, callee in callees.items() if callee.feeds):
            self._traces.clear()

        captured: dict[str, dict[int, tf.Tensor]] = {}
        for name, callee in callees.items():
            own = [t for (f, _), was in zip(self._traced(name), held[name]) if f is not was for t in f.captured_inputs]
            if own and callee.inputs in ("", *(other.feeds for other in callees.values())):
                way = f"Pass it in '{callee.inputs}', and hand it on." if callee.inputs else "It can take none."
                raise ArityError(f"{self.op}: '{name}' captures {_text.count(len(own), 'tensor or variable')}. {way}")
            captured.setdefault(callee.inputs, {}).update({id(tensor): tensor for tensor in own})

        found: dict[str, Any] = {}
        for name, callee in callees.items():
            shared = list(captured[callee.inputs].values())
            functions = tuple(self._capturing(function, shared) for function, _ in self._traced(name))
            found[name] = functions if spec.attrs[name].is_list else functions[0]
            if callee.output_types and callee.output_types not in attrs and not callee.feeds:
                found.setdefault(callee.output_types, tuple(tensor.dtype for tensor in functions[0].outputs))
        extras = {name: tensors.values() for name, tensors in captured.items()}
        return found, [[*value, *extras[n]] if n in extras else value for n, (_, value) in self._inputs.items()]

    def _widens(self, name: str, state: str) -> bool:
        """Whether a function's first results have shapes that the state must allow too, as it then does."""
        old = tf.nest.flatten(self.spec(state))
        new = tf.nest.flatten(self.spec(name))[: len(old)]
        common = [one.most_specific_common_supertype([other]) for one, other in zip(old, new)]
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
            if not hasattr(function, "structured_outputs"):
                raise AttrError(
                    f"{self.op}: '{name}' is known only by its name, so set output_types and output_shapes."
                )
            return function, _spec_of_result(function.structured_outputs)
        callee = _callee(self._site.spec, name)
        specs = (
            *(callee.leading(self) if callee.leading else ()),
            *(self.spec(callee.inputs) if callee.inputs else ()),
        )
        try:
            inspect.signature(function).bind(*specs)
        except TypeError as error:
            raise ArityError(f"{self.op}: '{name}' is called with {_shown(specs)}, but: {error}.") from None
        return self._kept((function, repr(specs)), lambda: _concrete(function, specs, callee.gives))

    def _capturing(self, function: Any, tensors: list[tf.Tensor]) -> Any:
        """Functions that are called with the same list must all take whatever one of them captures."""
        if not tensors or [*map(id, getattr(function, "captured_inputs", ()))] == [*map(id, tensors)]:
            return function

        def capturing(*arguments: tf.Tensor) -> Any:
            for tensor in tensors:
                _tf.get_default_graph().capture(tensor)
            return function(*arguments)

        specs = tuple(map(_spec_of, function.inputs[: len(function.inputs) - len(function.captured_inputs)]))
        return self._kept((function, *map(id, tensors)), lambda: _concrete(capturing, specs, None)[0])

    def _kept(self, key: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        """A site that holds a function belongs to one builder. What is traced in a graph may hold on to that."""
        cache = self._site.variants
        return (cache.get(key) or cache.keep(key, make())) if tf.executing_eagerly() else make()


def _spec_of(value: Any) -> Any:
    if isinstance(value, tf.data.Dataset):
        return tf.data.DatasetSpec(value.element_spec)
    with tokens.scratch():
        tensor = value if isinstance(value, _tf.SymbolicTensor) else tf.convert_to_tensor(value)
    return tf.TensorSpec(tensor.shape, tensor.dtype.base_dtype)


def _spec_of_result(result: Any) -> Any:
    return _tf.spec_of_element(tuple(result) if type(result) is list else result)


def _concrete(function: Callable[..., Any], specs: tuple[Any, ...], dtype: tf.DType | None) -> tuple[Any, Any]:
    """A function of flat tensors, in which sparse tensors and datasets are packed as `tf.data` packs them."""
    results = []

    def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
        result = function(*_tf.from_flat(specs, list(tensors)))
        result = tf.convert_to_tensor(result, dtype_hint=dtype) if dtype else result
        result = _tf.as_element(tuple(result) if type(result) is list else result)
        results.append(_spec_of_result(result))
        return list(_tf.to_flat(results[-1], result))

    flat.__name__ = "".join(filter(str.isalnum, ascii(getattr(function, "__name__", "function"))))
    with interrupts.held_back():
        return tf.function(flat, autograph=False).get_concrete_function(*_tf.flat_specs(specs)), results[-1]


def _shown(specs: Sequence[Any]) -> str:
    def one(spec: Any) -> str:
        return _text.edge(spec) if type(spec) is tf.TensorSpec else f"a {type(spec).__name__.removesuffix('Spec')}"

    return f"({_text.clip(', '.join(map(one, specs)), 200)})"
