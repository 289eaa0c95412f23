"""Adding a checked call to a graph."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._cache import Cache
from dynops._core._errors import CheckError, UnplacedError
from dynops._core._tf import SymbolicTensor, context, get_default_graph, nothing_records, op_callbacks
from dynops._core.check import shapes
from dynops._core.check.binding import taker
from dynops._core.check.plan import Plan
from dynops._core.check.tokens import DATASET, KIND, SCALAR, SYMBOLIC
from dynops._core.dispatch import convert, ownership, results, shape_check
from dynops._core.dispatch.cached import CachedCall, Place, Values
from dynops._core.dispatch.convert import Staged
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import availability, records, registry
from dynops._core.schema.spec import flatten

Added = tuple[tf.Operation, list[tf.Tensor]]  # a node, and the call's flat outputs


def cached_call(
    plan: Plan, inputs_at: Sequence[Place], name_at: Place | None, make_inst: Callable[..., Any] | None
) -> CachedCall:
    """Decides how to add the calls with this plan to a graph. With `make_inst`, they return an Inst."""
    repair = records.of(plan.spec.name).repairs.for_graph(plan)
    if repair is None:
        availability.refuse_unusable(plan.spec)
    add = (repair or GraphCall(plan)).add
    take = taker(inputs_at)

    def arguments(values: Values) -> tuple[Any, ...]:
        return take(values), None if name_at is None else values[name_at]

    if make_inst is None:
        return CachedCall(arguments, add, itemgetter(1))

    def add_as_inst(inputs: Sequence[Any], name: str | None) -> Any:
        node, result = add(inputs, name)
        return make_inst(result, node, inputs, name)

    return CachedCall(arguments, add_as_inst)


class GraphCall:
    """Adds the calls with one plan. It holds all that can be worked out once for them."""

    def __init__(self, plan: Plan) -> None:
        spec = plan.spec
        self.plan = plan
        self.shape_check = shape_check.ShapeCheck(plan)
        self.default_name = spec.name.lstrip("_")  # a node's name cannot start with one
        self.input_names = [f"{arg.name}_{position}" if arg.is_list else arg.name for arg, position in plan.places]
        implied = {arg.type_attr for arg, _ in plan.places}  # a graph reads them off the inputs
        self.attrs = {name: plan.protos[name] for name in plan.attrs if name not in implied and plan.is_essential(name)}
        self.functions = attr_values.functions(spec, plan.attrs)
        self.refs = [index for index, (arg, _) in enumerate(plan.places) if arg.is_ref]
        self.has_lists = any(arg.is_list for arg in spec.inputs)
        self.may_lack_xla = bool(registry.versions(spec))  # where another version of the op has it
        self._takes_tensors = all(token & KIND == SYMBOLIC for token in plan.tokens)
        self.is_one_node = self._takes_tensors and not (self.functions or self.refs)
        self._datasets = [index for index, token in enumerate(plan.tokens) if token & KIND == DATASET]
        self._regroup = results.regrouper(plan)
        # As in tf.raw_ops: without the node, the caller would have nothing to run.
        self._returns_node = not plan.output_dtypes and len(spec.outputs) <= spec.is_stateful
        self._scalars: Cache[Staged] = Cache()
        # TensorFlow reads these for each node. While they are held, protobuf need not wrap them anew.
        self._held = spec.op_def.input_arg, list(spec.op_def.input_arg)

    def add(self, inputs: Sequence[Any], name: str | None) -> tuple[Any, Any]:
        """Adds the node, and returns it with the call's result.

        It goes into the default graph. As with tf.raw_ops, tensors of another graph take it there instead,
        unless the default graph is a function's, which captures them.
        """
        plan = self.plan
        flat = flatten(plan.spec.inputs, inputs) if self.has_lists else list(inputs)
        graph = get_default_graph()
        name = checked_name(plan.spec.name, name, graph) if name else self.default_name
        if self.may_lack_xla and _tf.is_compiling(graph):
            _refuse_uncompilable(plan, flat)

        if self.is_one_node and _all_in(graph, flat):
            node, outputs = self.add_node(graph, flat, name)
        else:
            home = home_of(plan, flat, graph)
            with contextlib.nullcontext() if home is graph else home.as_default():
                staged = [self.stage(index, value, home) for index, value in enumerate(flat)]
                node, outputs = self.add_staged(home, flat, staged, name)
        return node, node if self._returns_node else self._regroup(outputs)

    def stage(self, index: int, value: Any, graph: tf.Graph) -> Staged:
        if type(value) is SymbolicTensor:
            return Staged(value, _tf.static_dims(value))
        if self.plan.tokens[index] & KIND != SCALAR:
            return convert.stage(self.plan, index, value, graph)
        key = index, repr(value)
        return self._scalars.get(key) or self._scalars.keep(key, convert.stage(self.plan, index, value, graph))

    def add_staged(self, graph: tf.Graph, inputs: list[Any], staged: Sequence[Staged], name: str) -> Added:
        """For a call that needs more than its node, such as constants, captures or functions.

        No node can be taken out of a graph, so whatever may refuse the call comes before the first is added.
        """
        if self.functions or not (self._takes_tensors and _all_in(graph, inputs)):
            self.shape_check.outputs(staged)
        with self.converted(graph, staged, name) as (scope, tensors):
            return self.add_with_functions(graph, inputs, tensors, scope)

    @contextlib.contextmanager
    def converted(self, graph: tf.Graph, staged: Sequence[Staged], name: str) -> Iterator[tuple[str, list[tf.Tensor]]]:
        """Enters the call's name scope. Gives that, and the inputs as tensors."""
        with graph.name_scope(name) as scope:
            names = self.input_names
            yield scope, [convert.in_graph(self.plan, at, item, graph, names[at]) for at, item in enumerate(staged)]

    def add_with_functions(self, graph: tf.Graph, inputs: list[Any], tensors: list[tf.Tensor], name: str) -> Added:
        """Adds the functions in the attrs, and then the node, beside its refs. The node keeps what it needs alive."""
        for function in self.functions:
            function.add_to_graph(graph)
        with contextlib.ExitStack() as stack:
            for index in self.refs:
                stack.enter_context(graph.colocate_with(tensors[index]))
            node, outputs = self.add_node(graph, tensors, name)
        owned = [*self.functions, *(inputs[index] for index in self._datasets)]
        if owned:
            ownership.own(node, owned)
        return node, outputs

    def add_node(self, graph: tf.Graph, inputs: list[tf.Tensor], name: str) -> Added:
        """Adds the op's own node, and tells op callbacks and tapes of it."""
        plan = self.plan
        try:
            node = _tf.add_op(graph, plan.spec.name, inputs, name, self.attrs, plan.spec.op_def)
        except ValueError as error:
            if not isinstance(error.__context__, tf.errors.InvalidArgumentError):
                raise  # not from the shape function
            raise shapes.refusal(plan, [shapes.static(tensor) for tensor in inputs], error) from None
        outputs = _tf.announce(graph, node, plan.protos) if op_callbacks(context) else node.outputs
        self.attach_gradient(node, outputs)
        return node, outputs

    def attach_gradient(self, node: tf.Operation, outputs: list[tf.Tensor]) -> None:
        if outputs and not nothing_records():
            attrs = tuple(item for attr in self.plan.attrs for item in (attr, node.get_attr(attr)))
            _tf.record_gradient(self.plan.spec.name, node.inputs, attrs, outputs)


def _all_in(graph: tf.Graph, tensors: list[tf.Tensor]) -> bool:
    return all(tensor.graph is graph for tensor in tensors)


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
