"""Carrying out the verdicts on calls in a graph."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core._errors import CheckError
from dynops._core._tf import ConcreteFunction
from dynops._core.check import shapes
from dynops._core.check.node import Node
from dynops._core.check.plan import Plan
from dynops._core.dispatch import ownership
from dynops._core.dispatch.convert import Staged
from dynops._core.dispatch.graph import Added, GraphCall
from dynops._repairs import assertions, chains, gradient_states, gradients, graph_facts, rules, traces
from dynops._repairs.chains import Chain
from dynops._repairs.rules import Site
from dynops._repairs.terms.bound import Facts
from dynops._repairs.verdict import Judge, Verdict


class JudgedCall(GraphCall):
    """Adds the calls with one plan, each with what its verdict asks for."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.may_lack_xla = self.may_lack_xla and rules.of(plan.spec.name).fallback is None

    @functools.cached_property
    def judge(self) -> Judge:
        style = self.plan.style
        return Judge(self.plan, Site(is_program=style.is_program, is_checked=style.is_checked))

    def add_judged(
        self, graph: tf.Graph, inputs: list[Any], staged: Sequence[Staged], name: str, verdict: Verdict, facts: Facts
    ) -> Added:
        """No node can be taken out of a graph, so whatever may refuse the call comes before the first is added."""
        if verdict.stand_in:
            return self._add_stand_in(graph, staged, name, verdict, facts)
        if not (verdict.checks or verdict.after):
            return GraphCall.add_staged(self, graph, inputs, staged, name)
        self.shape_check.outputs(staged)
        with self.checked(graph, staged, name, verdict, facts) as (scope, tensors):
            node, outputs = self.add_with_functions(graph, inputs, tensors, scope)
            corrected = chains.after_the_kernel(verdict.after, self.plan, list(node.inputs), outputs)
            has_changed = any(new is not old for new, old in zip(corrected, outputs))
            if has_changed and any(rule.is_certain and rule.cause for rule in verdict.after):
                _tf.set_flag(node, chains.MENDED)
            return node, corrected

    @contextlib.contextmanager
    def checked(
        self, graph: tf.Graph, staged: Sequence[Staged], name: str, verdict: Verdict, facts: Facts
    ) -> Iterator[tuple[str, list[tf.Tensor]]]:
        """As `converted`. The nodes that are added within wait for the checks at run time."""
        with self.converted(graph, staged, name) as (scope, tensors):
            last = assertions.asserted(self.plan.spec.name, self.judge.required, verdict.checks, tensors, facts)
            with graph.control_dependencies(last):
                yield scope, tensors

    def inferred_outputs(self, chain: Chain, staged: Sequence[Staged]) -> Sequence[shapes.Known]:
        """What the op's shape function tells of a stand-in's outputs."""
        return self.shape_check.outputs(staged) if chain.infers_shapes else ()

    def _add_stand_in(
        self, graph: tf.Graph, staged: Sequence[Staged], name: str, verdict: Verdict, facts: Facts
    ) -> Added:
        """Adds one node that calls the rules as a function."""
        plan, chain = self.plan, Chain(verdict.stand_in)
        inferred = self.inferred_outputs(chain, staged)
        input_shapes = traces.shapes_to_trace(chain, (item.shape for item in staged))
        traced = functools.partial(traces.traced, plan, chain, input_shapes)
        concrete = traced()
        captures = _captures(plan, concrete, graph)
        for_gradients = None
        if not traces.keeps_registered_gradient(plan.spec, chain):
            for_gradients = functools.partial(traced, for_gradients=True)
        with self.checked(graph, staged, name, verdict, facts) as (scope, tensors):
            node, outputs = _call(plan, concrete, for_gradients, graph, tensors, captures, scope)
        refine(outputs, inferred)
        return node, outputs


class BuilderCall(JudgedCall):
    """Of a builder or of `raw_ops`."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        # Under XLA a fallback may be needed, though the CPU has a kernel.
        self._is_judged = bool(self.judge.has_rules or self.judge.terms or rules.of(plan.spec.name).fallback)
        self.is_one_node = self.is_one_node and not self._is_judged
        self._backward = None if self.judge.always_stands_in else traces.backward_of(plan, is_program=False)

    def add_staged(self, graph: tf.Graph, inputs: list[Any], staged: Sequence[Staged], name: str) -> Added:
        if not self._is_judged:
            return super().add_staged(graph, inputs, staged, name)
        facts = graph_facts.of(self.plan, staged)._replace(device=lambda: graph_facts.pinned_device(graph))
        return self.add_judged(graph, inputs, staged, name, self.judge.verdict(facts, _tf.is_compiling(graph)), facts)

    def attach_gradient(self, node: tf.Operation, outputs: list[tf.Tensor]) -> None:
        if self._backward is None:
            super().attach_gradient(node, outputs)
            return
        if not _tf.has_own_gradient(node):  # as under a gradient_override_map
            _tf.set_gradient(node, self._backward)
        if not _tf.nothing_records():
            self._backward.record(node.inputs, outputs)


def refine(outputs: Sequence[tf.Tensor], inferred: Sequence[shapes.Known]) -> None:
    for output, known in zip(outputs, inferred):
        if output.shape.is_compatible_with(known.shape):  # a fallback may mend a shape too
            output.set_shape(known.shape)
        if known.handle_data is not None:
            _tf.set_handle_data(output, known.handle_data)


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
) -> Added:
    """`for_gradients` gives the function that is differentiated. Without it, the op's registered gradient serves."""
    is_recorded = _tf.is_recorded(concrete, inputs) and plan.output_dtypes and (graph.building_function or not captures)
    if is_recorded and for_gradients and traces.has_gradient(for_gradients()):
        # A tape needs a rewritten function, which only TensorFlow's own call can make. That call
        # picks the node's name.
        differentiable = for_gradients()
        outputs = list(differentiable(*inputs))
        ownership.own(outputs[0].op, [differentiable])
        return outputs[0].op, outputs
    concrete.add_to_graph(graph)
    captured = [tf.convert_to_tensor(value, t.dtype) for value, t in zip(captures, concrete.captured_inputs)]
    op_type, attrs = traces.call_node(plan, concrete)
    node = _tf.add_op(graph, op_type, inputs + captured, name, attrs)
    ownership.own(node, [concrete])
    _tf.set_gradient(node, functools.partial(_gradient, Node(plan.spec, plan.attrs), for_gradients))
    outputs = _tf.announce(graph, node, attrs)
    if is_recorded:
        traces.record_as_kernel(plan, node.inputs[: len(inputs)], outputs)
    return node, outputs


def _gradient(node: Node, for_gradients: Callable[[], Any] | None, operation: tf.Operation, *upstream: Any) -> Any:
    """For the node that calls a stand-in: that of its function, or else that of the op."""
    if for_gradients and traces.has_gradient(for_gradients()):
        return _tf.gradient_of_call(for_gradients())(operation, *upstream)
    call = gradients.as_operation(node, list(operation.inputs), operation.outputs, None)
    return gradient_states.function(node.spec.name)(call, *upstream)
