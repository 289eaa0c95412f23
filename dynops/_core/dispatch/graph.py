"""Adding a checked call to a graph."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._cache import Cache
from dynops._core._errors import CheckError, UnplacedError
from dynops._core._tf import ConcreteFunction, SymbolicTensor, context, get_default_graph, nothing_records, op_callbacks
from dynops._core.check import shapes
from dynops._core.check.binding import taker
from dynops._core.check.node import Node
from dynops._core.check.plan import Plan
from dynops._core.check.tokens import DATASET, KIND, SCALAR, SYMBOLIC
from dynops._core.dispatch import convert, ownership, results, shape_check
from dynops._core.dispatch.cached import CachedCall, Place, Values
from dynops._core.dispatch.convert import Staged
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import availability, records, registry
from dynops._core.schema.spec import flatten
from dynops._repairs import assertions, bodies, corrections, gradient_states, gradients
from dynops._repairs.fallbacks import FlatFunction
from dynops._repairs.requirements import BoundRequirement
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts
from dynops._repairs.terms.term import SHAPE
from dynops._repairs.verdict import Choice, StandIn


class GraphCall:
    """All that can be worked out once for the graph calls with one key."""

    def __init__(self, plan: Plan, chosen: Choice | None) -> None:
        spec = plan.spec
        self.plan = plan
        self.regroup = results.regrouper(plan)
        self.required = plan.bound
        self.choice = chosen
        self.backward = chosen and chosen.backward
        self.shape_check = shape_check.ShapeCheck(plan)
        self.referenced = attr_values.functions(spec, plan.attrs)
        self.default_name = spec.name.lstrip("_")  # a node's name cannot start with one
        implied = {arg.type_attr for arg, _ in plan.places}  # a graph reads them off the inputs
        self.attrs = {name: plan.protos[name] for name in plan.attrs if name not in implied and plan.is_essential(name)}
        self.checked = bound.reads(check.term for check in plan.bound.remaining) if plan.bound else {}
        self.checks_only_shapes = (
            all(how.reads == SHAPE for what in self.checked.values() for how in what) and tf.resource not in plan.dtypes
        )
        self.last_shapes: Any = None  # that left no check open
        self.has_lists = any(arg.is_list for arg in spec.inputs)
        self.has_versions = bool(registry.versions(spec)) and not records.of(spec.name).running.fallback
        self.refs = [index for index, (arg, _) in enumerate(plan.places) if arg.is_ref]
        self.datasets = [index for index, token in enumerate(plan.tokens) if token & KIND == DATASET]
        self.names = [f"{arg.name}_{position}" if arg.is_list else arg.name for arg, position in plan.places]
        self.takes_tensors = all(token & KIND == SYMBOLIC for token in plan.tokens)
        self.is_plain = self.takes_tensors and not (self.referenced or self.refs or (chosen and not chosen.is_kernel))
        # As in tf.raw_ops: without the node, the caller would have nothing to run.
        self.returns_node = not plan.output_dtypes and len(spec.outputs) <= spec.is_stateful
        # TensorFlow reads these for each node. While they are held, protobuf need not wrap them anew.
        self._held = spec.op_def.input_arg, list(spec.op_def.input_arg)
        self.scalars: Cache[Staged] = Cache()


def cached_call(
    plan: Plan,
    chosen: Choice | None,
    inputs_at: Sequence[Place],
    name_at: Place | None,
    make_inst: Callable[..., Any] | None,
) -> CachedCall:
    """Decides how to add the calls with this plan to a graph. With `make_inst`, they return an Inst."""
    call, take = GraphCall(plan, chosen), taker(inputs_at)

    def arguments(values: Values) -> tuple[Any, ...]:
        return call, take(values), None if name_at is None else values[name_at]

    if make_inst is None:
        return CachedCall(arguments, _add, itemgetter(1))

    def add_as_inst(call: GraphCall, inputs: Sequence[Any], name: str | None) -> Any:
        node, result = _add(call, inputs, name)
        return make_inst(result, node, inputs, name)

    return CachedCall(arguments, add_as_inst)


def _add(call: GraphCall, inputs: Sequence[Any], name: str | None) -> tuple[tf.Operation, Any]:
    """Adds the node, and returns it with the call's result.

    It goes into the default graph. As with tf.raw_ops, tensors of another graph take it there instead,
    unless the default graph is a function's, which captures them.
    """
    plan = call.plan
    flat = flatten(plan.spec.inputs, inputs) if call.has_lists else [*inputs]
    graph = get_default_graph()
    name = checked_name(plan.spec.name, name, graph) if name else call.default_name
    if call.has_versions and _tf.is_compiling(graph):
        _refuse_uncompilable(plan, flat)

    plain = call.is_plain
    if plain:
        for tensor in flat:
            if tensor.graph is not graph:
                plain = False
    if plain and call.required:
        seen = [_tf.static_dims(flat[index]) for index in call.checked]
        if seen != call.last_shapes:
            facts = shapes.facts(
                plan, flat, lambda i: _tf.static_dims(flat[i]), lambda i: shape_check.known_value(flat[i])
            )
            plain = not _open_checks(call, facts, flat)
            call.last_shapes = seen if plain and call.checks_only_shapes else None
    if plain:
        node, outputs = _add_node(call, graph, flat, name)
    else:
        home = home_of(plan, flat, graph)
        with contextlib.nullcontext() if home is graph else home.as_default():
            staged = [stage(call, index, value, home) for index, value in enumerate(flat)]
            node, outputs = add_mended(call, home, flat, staged, repairs(call, home, flat, staged), name)
    return node, node if call.returns_node else call.regroup(outputs)


def checked_name(owner: str, name: str | None, graph: tf.Graph) -> str:
    pattern = _tf.VALID_SCOPE_NAME if graph.get_name_scope() else _tf.VALID_OP_NAME
    text = name.decode(errors="replace") if isinstance(name, bytes) else name
    if not (isinstance(text, str) and pattern.fullmatch(text)):
        raise CheckError(
            f"{owner}: {_text.brief(name)} is no valid name in a graph. "
            "Use letters, digits and '_./-', and start with a letter or digit."
        )
    return text


def _refuse_uncompilable(plan: Plan, inputs: list[Any]) -> None:
    """Names another version of an op that XLA lacks. A call on constants alone may be folded before XLA sees it."""
    if any(tf.is_tensor(value) and shape_check.known_value(value) is None for value in inputs):
        for other in availability.compiled_versions(plan.spec):
            raise UnplacedError(f"{plan.spec.name} cannot be compiled with jit_compile=True. Use {other.name}.")


def _open_checks(call: GraphCall, facts: Facts, inputs: list[Any]) -> list[BoundRequirement]:
    """Refuses a call that is known to break a requirement. Returns those to check at run time."""

    def is_spared(check: BoundRequirement) -> bool:
        return check.requirement.of_sparse and all(shape_check.is_ordered(inputs[i]) for i in bound.reads([check.term]))

    return [check for check in call.required.check(facts) if not is_spared(check)] if call.required else []


def _add_node(call: GraphCall, graph: tf.Graph, inputs: list[tf.Tensor], name: str) -> tuple[tf.Operation, list[Any]]:
    """Adds the native node, and tells op callbacks and tapes of it."""
    plan = call.plan
    spec = plan.spec
    try:
        node = _tf.add_op(graph, spec.name, inputs, name, call.attrs, spec.op_def)
    except ValueError as error:
        if not isinstance(error.__context__, tf.errors.InvalidArgumentError):
            raise  # not from the shape function
        raise shapes.refusal(plan, [shapes.static(tensor) for tensor in inputs], error) from None
    outputs = _tf.announce(graph, node, plan.protos) if op_callbacks(context) else node.outputs
    if call.backward:
        if not _tf.has_own_gradient(node):  # as under a gradient_override_map
            _tf.set_gradient(node, call.backward)
        if not nothing_records():
            call.backward.record(node.inputs, outputs)
    elif outputs and not nothing_records():
        attrs = tuple(item for attr in plan.attrs for item in (attr, node.get_attr(attr)))
        _tf.record_gradient(spec.name, node.inputs, attrs, outputs)
    return node, outputs


def graphs_of(value: Any) -> list[tf.Graph]:
    """The graphs of the symbolic tensors that a value is or holds."""
    if type(value) is SymbolicTensor:
        return [value.graph]
    if isinstance(value, list | tuple):
        return [graph for item in value if type(item) not in (int, float) for graph in graphs_of(item)]
    element = _tf.graph_element(value)
    return [element.graph] if isinstance(element, SymbolicTensor) else []


def home_of(plan: Plan, inputs: list[Any], default: tf.Graph) -> tf.Graph:
    """The graph that the node goes into."""
    if default.building_function:
        return default
    home = None
    for index, value in enumerate(inputs):
        for graph in graphs_of(value):
            home = home or graph
            if graph is not home:
                raise CheckError(
                    f"{plan.spec.name}: {plan.label(index)} is from another graph than the inputs before it."
                )
    return home or default


def stage(call: GraphCall, index: int, value: Any, graph: tf.Graph) -> Staged:
    if type(value) is SymbolicTensor:
        return Staged(value, _tf.static_dims(value))
    if call.plan.tokens[index] & KIND != SCALAR:
        return convert.stage(call.plan, index, value, graph)
    key = index, repr(value)
    return call.scalars.get(key) or call.scalars.keep(key, convert.stage(call.plan, index, value, graph))


class Repairs(NamedTuple):
    """What one call gets beside its kernel's node, or in its place."""

    facts: Facts
    checks: list[BoundRequirement]  # at run time
    stand_in: StandIn | None
    corrections: list[corrections.Needed]


def repairs(call: GraphCall, graph: tf.Graph, inputs: list[Any], staged: Sequence[Staged]) -> Repairs:
    """Refuses a call that is known to break a requirement."""
    plan, chosen = call.plan, call.choice
    facts = shapes.facts(plan, inputs, lambda i: staged[i].shape, lambda i: shape_check.staged_value(staged[i]))
    checks = _open_checks(call, facts, inputs)
    if (checks or chosen) and _tf.is_compiling(graph):  # XLA would drop the checks, with a warning
        return Repairs(facts, [], chosen.stand_in_under_xla(facts) if chosen else None, [])
    stand_in = chosen.stand_in_for(facts, staged) if chosen else None
    if stand_in or not (chosen and chosen.corrections):
        return Repairs(facts, checks, stand_in, [])
    return Repairs(facts, checks, None, chosen.corrections.needed(facts, plan.rules.is_program))


def add_mended(
    call: GraphCall, graph: tf.Graph, inputs: list[Any], staged: Sequence[Staged], needed: Repairs, name: str
) -> tuple[tf.Operation, list[Any]]:
    """Adds a node that needs constants, captures, functions or repairs.

    No node can be taken out of a graph, so whatever may refuse the call comes before the first is added.
    """
    if needed.stand_in:
        return _add_stand_in(call, graph, staged, needed, needed.stand_in.body, name)
    own_tensors = call.takes_tensors and all(tensor.graph is graph for tensor in inputs)
    if needed.checks or call.referenced or not own_tensors:
        call.shape_check.outputs(staged)
    with checked_inputs(call, graph, staged, needed, name) as (scope, tensors), contextlib.ExitStack() as stack:
        for function in call.referenced:
            function.add_to_graph(graph)
        for index in call.refs:
            stack.enter_context(graph.colocate_with(tensors[index]))
        node, outputs = _add_node(call, graph, tensors, scope)
        outputs = corrections.applied(needed.corrections, call.plan, list(node.inputs), outputs)
    if owned := [*call.referenced, *(inputs[index] for index in call.datasets)]:
        ownership.own(node, owned)
    return node, outputs


@contextlib.contextmanager
def checked_inputs(
    call: GraphCall, graph: tf.Graph, staged: Sequence[Staged], needed: Repairs, name: str
) -> Iterator[tuple[str, list[tf.Tensor]]]:
    """Gives the call's name scope and its tensors. The nodes that are added within wait for the run-time checks."""
    plan = call.plan
    with graph.name_scope(name) as scope:
        tensors = [convert.in_graph(plan, i, item, graph, call.names[i]) for i, item in enumerate(staged)]
        if not (needed.checks and call.required):
            yield scope, tensors
            return
        last = assertions.asserted(plan.spec.name, call.required, needed.checks, tensors, needed.facts)
        with graph.control_dependencies(last):
            yield scope, tensors


def inferred_outputs(call: GraphCall, staged: Sequence[Staged]) -> Sequence[shapes.Known]:
    """What the op's shape function tells of a stand-in's outputs."""
    return call.shape_check.outputs(staged) if call.choice and call.choice.infers_shapes else ()


def refine(outputs: Sequence[tf.Tensor], inferred: Sequence[shapes.Known]) -> None:
    for output, known in zip(outputs, inferred):
        if output.shape.is_compatible_with(known.shape):  # a fallback may mend a shape too
            output.set_shape(known.shape)
        if known.handle_data is not None:
            _tf.set_handle_data(output, known.handle_data)


def _add_stand_in(
    call: GraphCall, graph: tf.Graph, staged: Sequence[Staged], needed: Repairs, body: FlatFunction, name: str
) -> tuple[tf.Operation, list[Any]]:
    """Adds one node that calls the body as a function."""
    plan, inferred = call.plan, inferred_outputs(call, staged)
    ranks = tuple(None if item.shape is None else len(item.shape) for item in staged)
    traced = functools.partial(bodies.traced, plan, body, ranks)
    concrete = traced()
    captures = _captures(plan, concrete, graph)
    for_gradients = None if bodies.keeps_registered_gradient(plan.spec, body) else functools.partial(traced, True)
    with checked_inputs(call, graph, staged, needed, name) as (scope, tensors):
        node, outputs = _call(plan, concrete, for_gradients, graph, tensors, captures, scope)
    refine(outputs, inferred)
    return node, outputs


def _captures(plan: Plan, concrete: ConcreteFunction, graph: tf.Graph) -> list[Any]:
    """What a fallback closes over, in a form that the graph takes."""
    if graph.building_function:
        return list(concrete.captured_inputs)
    if any(type(t) is _tf.EagerTensor and t.dtype in (tf.resource, tf.variant) for t in concrete.captured_inputs):
        raise CheckError(f"{plan.spec.name}: its fallback uses an eager variable or table, so it needs a tf.function.")
    return [t.numpy() if type(t) is _tf.EagerTensor else t for t in concrete.captured_inputs]


def _call(
    plan: Plan,
    concrete: ConcreteFunction,
    for_gradients: Callable[[], Any] | None,
    graph: tf.Graph,
    inputs: list[tf.Tensor],
    captures: list[Any],
    name: str,
) -> tuple[tf.Operation, list[Any]]:
    """`for_gradients` gives the function that is differentiated. Without it, the op's registered gradient serves."""
    is_recorded = _tf.is_recorded(concrete, inputs) and plan.output_dtypes and (graph.building_function or not captures)
    if is_recorded and for_gradients and bodies.has_gradient(differentiable := for_gradients()):
        # A tape needs a rewritten function, which only TensorFlow's own call can make. That call
        # picks the node's name.
        outputs = list(differentiable(*inputs))
        ownership.own(outputs[0].op, [differentiable])
        return outputs[0].op, outputs
    concrete.add_to_graph(graph)
    captured = [tf.convert_to_tensor(value, t.dtype) for value, t in zip(captures, concrete.captured_inputs)]
    op_type, attrs = bodies.call_node(plan, concrete)
    node = _tf.add_op(graph, op_type, inputs + captured, name, attrs)
    ownership.own(node, [concrete])
    if for_gradients:
        _tf.share_gradient(node, for_gradients)
    else:
        _tf.set_gradient(node, functools.partial(_registered_gradient, Node(plan.spec, plan.attrs)))
    outputs = _tf.announce(graph, node, attrs)
    if is_recorded:
        bodies.record_as_kernel(plan, node.inputs[: len(inputs)], outputs)
    return node, outputs


def _registered_gradient(node: Node, operation: tf.Operation, *upstream: Any) -> Any:
    """That of the op, for the node that calls its stand-in."""
    call = gradients.as_operation(node, list(operation.inputs), operation.outputs, None)
    return gradient_states.function(node.spec.name)(call, *upstream)
