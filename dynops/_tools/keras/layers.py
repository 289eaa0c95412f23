"""`dynops.layer`, and all that its layers do with an op. `op_layer.py` has the class."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import ArityError, CheckError, DTypeError
from dynops._core.api import factory, shorthand
from dynops._core.api.builder import Builder
from dynops._core.api.inspection import builder_of
from dynops._core.check import tokens
from dynops._core.check.node import Node, stored_attrs
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import groups, kernels, records, registry
from dynops._core.schema.spec import Arg, spellings
from dynops._repairs import fallbacks, rules
from dynops._tools import op_layer
from dynops._tools.keras import containment, dense_shapes

_FORMAT = 2  # format 1 is the same without `returns`


@_tf.no_autograph
def layer(builder: Any, /, *, returns: str | None = None, **constants: Any) -> Any:
    """A Keras 3 layer that calls a builder. It can be saved in a `.keras` file, and exported.

    The layer is called with the inputs that `constants` leaves open: one alone, or several in a list or a dict.

    Args:
        builder: the op, with its attrs.
        returns: the name of the one output or group of outputs to give. By default, the layer gives them all.
        constants: values for some inputs, by name. `name` names the layer.

    >>> sums = dynops.layer(ops.Cumsum(), axis=1)
    >>> sums(tf.ones([1, 3])).numpy().tolist()
    [[1.0, 2.0, 3.0]]
    """
    name = constants.pop("name", None)
    return op_layer.OpLayer(BoundOp(builder_of(builder), constants, returns), name=name)


class DeclaredInputs:
    """Which of a layer's inputs are sparse or ragged wherever a model uses it.

    Keras passes a dense tensor on as it comes, and `model.export` makes every input dense.
    """

    def __init__(self) -> None:
        self._specs: dict[int, list[Any]] = {}  # by the number of inputs

    def add(self, specs: Any) -> None:
        new = tf.nest.flatten(specs)
        known = self._specs.get(len(new), new)
        self._specs[len(new)] = [one if type(one) is type(other) else None for one, other in zip(known, new)]

    def restored(self, inputs: Any) -> Any:
        """The inputs, with those that were declared sparse or ragged made so."""
        flat = tf.nest.flatten(inputs)
        if len(flat) not in self._specs:
            return inputs
        return tf.nest.pack_sequence_as(inputs, list(map(_as_declared, flat, self._specs[len(flat)])))


def _as_declared(value: Any, spec: Any) -> Any:
    if isinstance(value, tf.Tensor) and isinstance(spec, tf.SparseTensorSpec):
        sparse = tf.sparse.from_dense(value)
        sparse.set_shape(value.shape)
        return sparse
    if isinstance(value, tf.Tensor) and isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensor.from_tensor(value, ragged_rank=spec.ragged_rank, row_splits_dtype=spec.row_splits_dtype)
    return value


class BoundOp:
    """A builder with some of its inputs fixed."""

    def __init__(self, builder: Builder, constants: Mapping[str, Any], returns: str | None) -> None:
        spec = builder._configured.spec
        if builder._controls or not spec.outputs:
            raise CheckError(f"{spec.name}: a layer needs an op with outputs, and a builder without control inputs.")
        by_keyword = {word: arg for arg in spec.inputs for word in spellings(arg)}
        self.builder: Any = builder
        self.name = spec.name
        self.returns = returns
        known = [*(word for arg in spec.outputs for word in spellings(arg)), *groups.of_outputs(spec)]
        if returns is not None and not (isinstance(returns, str) and returns in known):
            raise ArityError(
                f"{spec.name}: 'returns' must be {_text.listing(map(repr, known))}, not {_text.brief(returns)}."
            )
        self.constants = {}
        for keyword, value in constants.items():
            if keyword not in by_keyword:
                hint = " Set attrs on the builder." if keyword in spec.attrs else _text.suggestion(keyword, by_keyword)
                raise ArityError(f"{spec.name} has no input {_text.brief(keyword)}.{hint}")
            try:  # a copy, as a load will give it
                self.constants[by_keyword[keyword].keyword] = _decoded(_encoded(value))
            except tokens.CONVERSION_FAILURES:
                raise DTypeError(f"{spec.name}: '{keyword}' must be a constant, not {_text.brief(value)}.") from None
        self._free = [arg for arg in spec.inputs if arg.keyword not in self.constants]

    def keywords(self, inputs: Any) -> dict[str, Any]:
        """The arguments of the builder's call, for those of the layer's."""
        if isinstance(inputs, Mapping):
            return {**self.constants, **inputs}
        spec = self.builder._configured.spec
        is_sequence = isinstance(inputs, list | tuple)
        needed = [arg for arg in self._free if arg not in shorthand.optional(spec)] or self._free
        if is_sequence and not inputs and self._free:
            raise ArityError(f"{self.name}: the layer got an empty list, but takes {self._wanted()}.")
        kinds = set(map(type, tf.nest.flatten(inputs)))
        used = (group for group in groups.of_inputs(spec).values() if group.kind in kinds)
        grouped = {arg: group.name for group in used for arg in group.args}

        def named(args: Sequence[Arg]) -> dict[str, Arg]:
            return {grouped.get(arg, arg.keyword): arg for arg in args}

        # A flat list may be all for one argument.
        are_groups = kinds <= {groups.SPARSE, groups.RAGGED}
        only = named([arg for arg in self._free if arg in grouped and are_groups] or needed)
        if is_sequence and [arg.is_list for arg in only.values()] == [True] and not isinstance(inputs[0], list | tuple):
            return self.constants | dict.fromkeys(only, inputs)
        given = inputs if is_sequence else [inputs]
        for names in map(named, (self._free, needed)):
            if len(names) == len(given):
                return self.constants | dict(zip(names, given))
        raise ArityError(f"{self.name}: the layer got {_text.count(len(given), 'input')}, but takes {self._wanted()}.")

    def _wanted(self) -> str:
        return _text.listing([arg.keyword for arg in self._free], "and") or "none"

    def __call__(self, inputs: Any) -> Any:
        if self.returns is None:
            result = self.builder(**self.keywords(inputs))
            return tuple(result) if isinstance(result, tuple) else result  # Keras cannot save a namedtuple
        result = self._returned(inputs)
        if records.of(self.name).running.shapes_follow and not tf.executing_eagerly():
            dense_shapes.infer(self._returned, inputs, result)
        return result

    def _returned(self, inputs: Any) -> Any:
        spec, keywords = self.builder._configured.spec, self.keywords(inputs)
        result = getattr(self.builder.build_instance(**keywords), str(self.returns))()
        returned = groups.of_outputs(spec).get(str(self.returns))
        for name, given in groups.of_inputs(spec).items():
            if returned and returned.args[-1] is given.args[-1] and name in keywords:  # they share the dense shape
                result.set_shape(keywords[name].shape)
        return result

    def compiles(self, graph: tf.Graph | None = None) -> bool:
        """Whether XLA can compile the op: with any attrs, or with those that it has in a graph."""
        spec = self.builder._configured.spec
        nodes = [node for node in (graph.get_operations() if graph else ()) if node.type == self.name]
        attrs = stored_attrs(spec, nodes[-1].node_def.attr) if nodes else None
        kernels.register_xla()
        registered = kernels.of(self.name)
        fallback = rules.of(self.name).fallback if attrs is None else fallbacks.of_node(Node(spec, attrs))
        if fallback and (fallback.compiles or fallbacks.status(spec, attrs) == fallbacks.FALLBACK):
            return fallback.compiles
        compiled = kernels.on_xla(registered)
        return bool(compiled) if attrs is None else kernels.accepts(compiled, attrs)

    def config(self) -> dict[str, Any]:
        """The op's name, its attrs as AttrValues in base64, and the constants as `_encoded` gives them."""
        configured = self.builder._configured
        if any(configured.spec.attrs[name].kind == "func" for name in configured.attrs):
            raise CheckError(f"{self.name}: this layer's builder holds a function, which cannot be saved.")
        protos = {
            name: attr_values.to_proto(configured.spec.attrs[name], value) for name, value in configured.attrs.items()
        }
        attrs = {name: _base64(proto.SerializeToString(deterministic=True)) for name, proto in protos.items()}
        constants = {keyword: _encoded(value) for keyword, value in self.constants.items()}
        return {"format": _FORMAT, "op": self.name, "attrs": attrs, "constants": constants, "returns": self.returns}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "BoundOp":
        if config.get("format") not in (1, _FORMAT):
            raise CheckError(f"This layer has format {_text.brief(config.get('format'))}, which needs a later dynops.")
        spec = registry.get(config["op"])
        attrs = {}
        for name, text in config["attrs"].items():
            if (attr := spec.attrs.get(name)) is None:
                raise CheckError(f"{spec.name}: TensorFlow {tf.__version__} has no attr {_text.brief(name)}.")
            value = attr_values.from_proto(attr, _tf.AttrValue.FromString(base64.b64decode(text)))
            attrs[attr.keyword] = attr_values.given(attr, value)
        constants = {keyword: _decoded(value) for keyword, value in config["constants"].items()}
        builder = factory.classes(spec)[0](**attrs)
        if op_layer.in_safe_mode() and (doubt := containment.doubt(spec, builder._configured.attrs)):
            raise CheckError(
                f"{spec.name} may reach files or other state outside the model, since {doubt}. "
                "If you trust the model, load it with safe_mode=False."
            )
        return cls(builder, constants, config.get("returns"))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _encoded(value: Any) -> Any:
    """A constant as JSON. Python values stay so, and arrays too, since they take their dtype from the other inputs."""
    if isinstance(value, list | tuple | range):
        return list(map(_encoded, value))
    if type(value) in (bool, int, str) or (type(value) is float and np.isfinite(value)):
        return value
    if isinstance(value, float | complex) and not isinstance(value, np.generic):
        return {"kind": type(value).__name__, "data": repr(value)}
    if isinstance(value, bytes):
        return {"kind": "bytes", "data": _base64(value)}
    if tokens.is_variable(tokens.token(value)) or tf.is_symbolic_tensor(value):
        raise TypeError
    proto = tf.make_tensor_proto(value if tf.is_tensor(value) else np.asarray(value))
    return {"kind": "tensor" if tf.is_tensor(value) else "array", "data": _base64(proto.SerializeToString())}


def _decoded(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return list(map(_decoded, value)) if isinstance(value, list) else value
    kind, data = value["kind"], value["data"]
    if kind in ("float", "complex"):
        return float(data) if kind == "float" else complex(data)
    if kind == "bytes":
        return base64.b64decode(data)
    proto = _tf.TensorProto.FromString(base64.b64decode(data))
    with tf.init_scope():
        return tf.make_ndarray(proto) if kind == "array" else tf.constant(tf.make_ndarray(proto), proto.dtype)
