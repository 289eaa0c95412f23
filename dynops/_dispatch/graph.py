"""Adding a checked call to a graph."""

import contextlib
import math
import operator
from typing import Any

import tensorflow as tf

from dynops import _attrs, _shapes, _text, _tf
from dynops._cache import Cache
from dynops._dispatch import convert, function, layout, route
from dynops._errors import CheckError, ShapeError
from dynops._inst import Input
from dynops._plan import Plan
from dynops._tf import SymbolicTensor, callbacks_in, context, get_default_graph, nothing_records
from dynops._values import FORM, SYMBOLIC

_MAX_SIZES = 32  # a larger constant is data, not a shape or an axis
_dims = operator.attrgetter("shape._dims")  # a tuple, or None for an unknown rank


class Step:
    """All that can be worked out once for the graph calls with one key."""

    def __init__(self, plan: Plan, strict: bool, order: list[int] | None) -> None:
        spec = plan.spec
        self.plan = plan
        self.order = order
        self.regroup = layout.regrouper(plan, strict)
        self.stand_in = route.stand_in(plan)
        self.guard = route.guard(plan, eager=False)
        self.check_tensors = self.guard and self.guard.for_tensors(_dims, _dims)
        self.functions = _attrs.functions(spec, plan.attrs)
        self.default_name = spec.name.lstrip("_")  # a node's name cannot start with one
        self.refs = [index for index, member in enumerate(plan.members) if member.arg.is_ref]
        self.takes_tensors = all(token & FORM == SYMBOLIC for token in plan.tokens)
        self.is_plain = self.takes_tensors and not (self.stand_in or self.functions or self.refs)
        # As in tf.raw_ops: without the node, the caller would have nothing to run.
        self.returns_node = not plan.output_dtypes and len(spec.outputs) <= spec.is_stateful
        # TensorFlow reads these for each node. While they are held, protobuf need not wrap them anew.
        self._held = spec.op_def.input_arg, list(spec.op_def.input_arg)
        self.inferred: Cache[list[tf.TensorShape]] = Cache()


def add(step: Step, inputs: list[Any], name: str | None) -> tuple[tf.Operation, Any]:
    """Adds the node for these flat inputs, and returns it with the call's result.

    It goes into the default graph. As with tf.raw_ops, tensors of another graph take it there instead,
    unless the default graph is a function's, which captures them.
    """
    plan = step.plan
    graph = get_default_graph()
    if name:
        check_name(plan.spec.name, name, graph)
    else:
        name = step.default_name

    plain = step.is_plain
    if plain:
        for tensor in inputs:
            if tensor.graph is not graph:
                plain = False
    if plain:
        if step.check_tensors:
            step.check_tensors(inputs)
        node, outputs = add_node(plan, graph, inputs, name)
    else:
        home = graph if graph.building_function else _home(plan, inputs) or graph
        with contextlib.nullcontext() if home is graph else home.as_default():
            node, outputs = _add_with_helpers(step, home, inputs, name)
    return node, node if step.returns_node else step.regroup(outputs)


def check_name(owner: str, name: Any, graph: tf.Graph) -> None:
    pattern = _tf.VALID_SCOPE_NAME if graph.get_name_scope() else _tf.VALID_OP_NAME
    if not (isinstance(name, str) and pattern.fullmatch(name)):
        raise CheckError(
            f"{owner}: {_text.brief(name)} is no valid name in a graph. "
            "Use letters, digits and '_./-', and start with a letter or digit."
        )


def add_node(plan: Plan, graph: tf.Graph, inputs: list[tf.Tensor], name: str) -> tuple[tf.Operation, list[Any]]:
    """Adds the native node, and tells op callbacks and tapes of it."""
    spec = plan.spec
    is_placed = bool(graph._device_function_stack._stack)
    try:
        # No input types are passed, because the plan has checked them.
        node = graph._create_op_internal(spec.name, inputs, None, (), name, plan.node_attrs, spec.op_def, is_placed)
    except ValueError as error:
        if not isinstance(error.__context__, tf.errors.InvalidArgumentError):
            raise  # not from the shape function
        raise _shapes.refusal(plan, [_shapes.static(tensor) for tensor in inputs], error) from None
    has_callbacks = callbacks_in(context._context._thread_local_data)
    outputs = _announce(graph, node, plan.protos) if has_callbacks else node.outputs
    if outputs and not nothing_records():
        attrs = tuple(item for attr in plan.attrs for item in (attr, node.get_attr(attr)))
        _tf.record_gradient(spec.name, node.inputs, attrs, outputs)
    return node, outputs


def _announce(graph: tf.Graph, node: tf.Operation, attrs: dict[str, Any]) -> list[Any]:
    """The node's outputs, or what op callbacks put in their place."""
    state = context._context._thread_local_data
    replaced = None
    if state.op_callbacks and not state.invoking_op_callbacks:
        replaced = _tf.invoke_op_callbacks(
            node.type, tuple(node.inputs), attrs, tuple(node.outputs), op_name=node.name, graph=graph
        )
    return node.outputs if replaced is None else list(replaced)


def graphs_of(value: Any) -> list[tf.Graph]:
    """The graphs of the symbolic tensors that a value is or holds."""
    if type(value) is SymbolicTensor:
        return [value.graph]
    if isinstance(value, list | tuple):
        return [graph for item in value if type(item) not in (int, float) for graph in graphs_of(item)]
    element = value._as_graph_element() if hasattr(value, "_as_graph_element") else None
    return [element.graph] if isinstance(element, SymbolicTensor) else []


def _home(plan: Plan, inputs: list[Any]) -> tf.Graph | None:
    home = None
    for member, value in zip(plan.members, inputs):
        for graph in graphs_of(value):
            home = home or graph
            if graph is not home:
                raise CheckError(f"{plan.spec.name}: {member.label} is from another graph than the inputs before it.")
    return home


def _add_with_helpers(step: Step, graph: tf.Graph, inputs: list[Any], name: str) -> tuple[tf.Operation, list[Any]]:
    """Adds a node that needs constants, captures, functions or a stand-in.

    No node can be taken out of a graph, so whatever may refuse the call comes before the first is added.
    """
    plan = step.plan
    staged = [convert.stage(plan, index, value, graph) for index, value in enumerate(inputs)]
    if step.guard:
        step.guard.check([staged[index].shape for index in step.guard.positions])
    stand_in = step.stand_in
    if stand_in and stand_in.needed and not stand_in.needed(inputs):
        stand_in = None
    own_tensors = step.takes_tensors and all(tensor.graph is graph for tensor in inputs)
    shapes = _trial(step, staged) if stand_in or step.functions or not own_tensors else []
    if stand_in:
        ranks = tuple(None if item.shape is None else len(item.shape) for item in staged)
        concrete = function.traced(plan, stand_in.body, ranks)

    with graph.name_scope(name) as scope, contextlib.ExitStack() as stack:
        tensors = [
            _tensor(plan, index, item, graph, f"{arg.name}_{position}" if arg.is_list else arg.name)
            for index, (item, (arg, position, _)) in enumerate(zip(staged, plan.members))
        ]
        if stand_in:
            node, outputs = _call(concrete, graph, tensors, scope)
            for output, shape in zip(outputs, shapes):
                output.set_shape(shape)
            return node, outputs
        for referenced in step.functions:
            referenced.add_to_graph(graph)
        for index in step.refs:
            stack.enter_context(graph.colocate_with(tensors[index]))
        return add_node(plan, graph, tensors, scope)


def _tensor(plan: Plan, index: int, staged: convert.Staged, graph: tf.Graph, name: str) -> tf.Tensor:
    if staged.constant is not None:
        attrs = {"value": _tf.AttrValue(tensor=staged.constant), "dtype": _tf.AttrValue(type=staged.constant.dtype)}
        return _announce(graph, graph._create_op_internal("Const", [], name=name, attrs=attrs), attrs)[0]
    return staged.value if plan.tokens[index] & FORM == SYMBOLIC else convert.general(plan, index, staged.value, name)


def _trial(step: Step, staged: list[convert.Staged]) -> list[tf.TensorShape]:
    """Runs the shape function outside the graph. Of the constants, it sees those that may be sizes or axes."""
    plan = step.plan
    shapes = [item.shape for item in staged]
    constants = [item.constant if _may_be_sizes(item, dtype) else None for item, dtype in zip(staged, plan.dtypes)]
    key = (*shapes, *(constant and constant.SerializeToString() for constant in constants))
    if (found := step.inferred.get(key)) is not None:
        return found
    try:
        return step.inferred.keep(key, _shapes.infer(plan, shapes, constants), len(key))
    except ShapeError:
        # A few shape functions refuse an input whose value they do not know, so look those up too.
        for index, (item, dtype) in enumerate(zip(staged, plan.dtypes)):
            if isinstance(item.value, tf.Tensor | Input) and _may_be_sizes(item, dtype):
                value = tf.get_static_value(getattr(item.value, "tensor", item.value))
                constants[index] = None if value is None else tf.make_tensor_proto(value, dtype)
    return _shapes.infer(plan, shapes, constants)


def _may_be_sizes(item: convert.Staged, dtype: tf.DType) -> bool:
    shape: Any = item.shape
    return dtype.is_integer and shape is not None and None not in shape and math.prod(shape) <= _MAX_SIZES


def _call(concrete: Any, graph: tf.Graph, inputs: list[tf.Tensor], name: str) -> tuple[tf.Operation, list[Any]]:
    if concrete.outputs and not nothing_records():
        # A tape needs a rewritten function, which only TensorFlow's own call can make. That call
        # picks the node's name.
        outputs = list(concrete(*inputs))
        return outputs[0].op, outputs
    concrete.add_to_graph(graph)
    inputs = [*inputs, *concrete.captured_inputs]
    op_type, attrs = function.call_node(concrete, [tensor.dtype.base_dtype for tensor in inputs])
    node = graph._create_op_internal(op_type, inputs, name=name, attrs=attrs)
    node._gradient_function = concrete._get_gradient_function()
    return node, _announce(graph, node, attrs)
