"""What a call leaves behind: the Inst, its inputs, and the record of an eager operation."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import CheckError
from dynops._core.api import group_values
from dynops._core.api.members import Finder, Members
from dynops._core.check import node as nodes
from dynops._core.check.node import Node
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import records
from dynops._core.schema.groups import Group
from dynops._core.schema.spec import Arg, Spec, flatten, group


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class EagerOperation:
    """A record of an op that has run, with those members of `tf.Operation` that make sense for it."""

    type: str
    name: str
    inputs: tuple[tf.Tensor, ...]
    outputs: tuple[tf.Tensor, ...]
    _node: Node

    @_tf.no_autograph
    def get_attr(self, name: str) -> Any:
        """The value of an attr, as `tf.Operation.get_attr` gives it."""
        attrs = self._node.spec.attrs
        if name not in attrs:
            raise CheckError(f"{self.type} has no attr {_text.brief(name)}.{_text.suggestion(str(name), attrs)}")
        return attr_values.as_get_attr(attrs[name], self._node.attrs[name])

    def __repr__(self) -> str:
        return f"<eager operation {self.name!r} type={self.type}>"


@dataclasses.dataclass(frozen=True, repr=False)
class Input(_tf.TensorLike):
    """One input of an operation. It is accepted wherever TensorFlow takes a tensor.

    Attributes:
        operation: the `op` of the Inst that it came from.
        index: its position among that operation's flat inputs.

    >>> axis = ops.ConcatV2().build_instance([[1.0], [2.0]], axis=0).axis()
    >>> axis.index, int(axis.tensor)
    (2, 0)
    """

    __module__ = "dynops"
    __array_priority__ = 100

    operation: Any
    index: int

    @property
    def tensor(self) -> tf.Tensor:
        """The tensor that the operation reads."""
        return self.operation.inputs[self.index]

    @property
    def dtype(self) -> tf.DType:
        """The tensor's dtype."""
        return self.tensor.dtype

    @property
    def shape(self) -> tf.TensorShape:
        """The tensor's shape."""
        return self.tensor.shape

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        return tf.convert_to_tensor(self.tensor, dtype, name=name)

    def __tf_tracing_type__(self, context: Any) -> Any:
        return tf.TensorSpec(self.shape, self.dtype)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return self.tensor.__array__(*args)

    def _as_graph_element(self) -> tf.Tensor:
        return self.tensor

    def __repr__(self) -> str:
        return f"<Input {self.index} of {self.operation.name!r}: {_text.edge(self.tensor)}>"


class Inst:
    """An op that was run or added to a graph. `ops.XInst` has an accessor for each input and output.

    >>> inst = ops.TopKV2().build_instance([0.2, 0.7, 0.1], k=1)
    >>> inst.indices().numpy().tolist(), inst.k()
    ([1], <Input 1 of 'TopKV2': int32[]>)
    """

    __module__ = "dynops"
    _members = Members()
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    else:
        __getattr__ = Finder("accessor")

    _spec: ClassVar[Spec]
    _node: Node
    _result: Any  # what calling the builder would have returned
    _op: Any  # eagerly None until it is asked for, when it is made from the next two
    _inputs: Any
    _name: str | None

    @_tf.no_autograph
    def __init__(self, operation: Any = None, /) -> None:
        """The Inst of an existing operation of this class's op, or of the one behind a graph tensor."""
        if type(self) is Inst:
            raise CheckError("Inst is only a base class. Use dynops.instance(operation).")
        self._members(type(self))
        spec, op = self._spec, operation_of(type(self).__name__, operation)
        if op.type != spec.name:
            raise CheckError(f"{type(self).__name__} takes a {spec.name} operation, but {op.name!r} is a {op.type}.")
        self._op = op
        self._node = op._node if isinstance(op, EagerOperation) else nodes.stored(spec, op.node_def)
        grouped = group(self._node.outputs, tuple(op.outputs))
        self._result = grouped[0] if len(grouped) == 1 else grouped

    @property
    def op(self) -> Any:
        """The `tf.Operation` or, eagerly, a record with `type`, `name`, `inputs`, `outputs` and `get_attr`."""
        if self._op is None:
            spec = self._node.spec
            inputs = flatten(spec.inputs, self._inputs)
            outputs = flatten(spec.outputs, map(self._output, range(len(spec.outputs))))
            self._op = EagerOperation(spec.name, self._name or spec.name, (*inputs,), (*outputs,), self._node)
        return self._op

    def _output(self, position: int) -> Any:
        if len(self._node.outputs) > 1:
            return self._result[position]
        return () if self._result is self._op else self._result

    def _input(self, position: int) -> Input | tuple[Input, ...]:
        span, op = self._node.inputs[position], self.op
        return Input(op, span) if isinstance(span, int) else tuple(Input(op, i) for i in range(span.start, span.stop))

    def _input_group(self, found: Group) -> Any:
        inputs = group(self._node.inputs, tuple(self.op.inputs))
        return group_values.joined(found, [inputs[position] for position in found.positions])

    def _output_group(self, found: Group) -> Any:
        spec = self._node.spec
        batches = (
            span
            for arg, span in zip(spec.inputs, self._node.inputs)
            if arg.name == records.of(spec.name).builders.batch
        )
        is_single = any(self.op.inputs[span].shape.rank == 0 for span in batches)
        count = len(spec.outputs)
        parts = [
            self._output(position) if position < count else self.op.inputs[self._node.inputs[position - count]]
            for position in found.positions
        ]
        return group_values.joined(found, parts, is_single)

    def _as_graph_element(self) -> Any:
        return self.op

    def __eq__(self, other: object) -> bool:
        return self.op is other.op if isinstance(other, Inst) else NotImplemented

    def __hash__(self) -> int:
        return id(self.op)

    def __copy__(self) -> "Inst":
        return self

    def __deepcopy__(self, memo: Any) -> "Inst":
        return self

    def __reduce__(self) -> NoReturn:
        raise CheckError(f"A {type(self).__name__} holds an operation and cannot be pickled; pickle its builder.")

    def __repr__(self) -> str:
        spec = self._node.spec
        inputs = _edges(spec.inputs, group(self._node.inputs, list(self.op.inputs)))
        outputs = _edges(spec.outputs, map(self._output, range(len(spec.outputs))))
        return f"<{type(self).__name__} {self.op.name!r} ({inputs}) -> ({outputs})>"


def made(cls: type[Inst], node: Node, result: Any, op: Any, inputs: Any, name: str | None) -> Inst:
    """The Inst of a call. `op` is None eagerly."""
    inst = object.__new__(cls)
    inst._node, inst._result, inst._op, inst._inputs, inst._name = node, result, op, inputs, name
    return inst


def operation_of(owner: str, value: Any) -> Any:
    """The operation that a value is, or that an Inst, an Input's tensor or a graph tensor comes from."""
    found = value.tensor if isinstance(value, Input) else value
    if isinstance(found, Inst | _tf.SymbolicTensor):
        found = found.op
    if isinstance(found, _tf.EagerTensor):
        raise CheckError(f"{owner}: an eager tensor does not know its operation. Use a builder's build_instance.")
    if not isinstance(found, tf.Operation | EagerOperation):
        raise CheckError(
            f"{owner} takes an operation or a graph tensor, not {_text.brief(value)}. "
            "To make a new operation, use a builder's build_instance."
        )
    return found


def _edges(args: Iterable[Arg], values: Iterable[Any]) -> str:
    def show(arg: Arg, value: Any) -> str:
        if not arg.is_list:
            return _text.edge(value)
        more = [f"... {len(value) - 6} more"] if len(value) > 6 else []
        return f"[{', '.join([*map(_text.edge, value[:6]), *more])}]"

    return ", ".join(f"{arg.keyword}: {show(arg, value)}" for arg, value in zip(args, values))


def graph_operations(owner: str, values: Any) -> tuple[tf.Operation, ...]:
    """The operations to wait for, given operations, tensors or Insts. What ran eagerly needs no wait."""
    found = []
    for value in tf.nest.flatten(values):
        item = _tf.graph_element(value) if isinstance(value, Inst | Input) else value
        if isinstance(item, tf.Operation | _tf.SymbolicTensor):
            found.append(item if isinstance(item, tf.Operation) else item.op)
        elif not isinstance(item, EagerOperation | _tf.EagerTensor | None):
            raise CheckError(
                f"{owner}: a control input must be an operation, a tensor or an Inst, not {_text.brief(value)}."
            )
    return tuple(found)


def check_controls(owner: str, controls: Iterable[tf.Operation], graph: tf.Graph) -> None:
    """A function's graph can wait for operations of the graphs around it; any other only for its own."""
    for op in controls:
        if op.graph is not graph and not graph.building_function:
            raise CheckError(f"{owner}: the control input {_text.brief(op.name)} is from another graph.")
