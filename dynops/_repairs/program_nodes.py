"""A node that a program adds to a graph, under `install`. It is TensorFlow's own unless it needs a repair."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _tf
from dynops._core._errors import CheckError
from dynops._core.check.node import Node
from dynops._core.check.plan import Plan
from dynops._core.check.tokens import KIND, LITERAL, SCALAR, SYMBOLIC
from dynops._core.dispatch.convert import Staged
from dynops._core.dispatch.graph import Added, GraphCall, checked_name, home_of
from dynops._core.schema import availability, kernels
from dynops._core.schema.spec import flatten
from dynops._repairs import chains, evidence, graph_calls, graph_facts, log, traces
from dynops._repairs.chains import Chain
from dynops._repairs.graph_calls import JudgedCall
from dynops._repairs.rules import InPrograms, Rule
from dynops._repairs.terms.bound import Facts
from dynops._repairs.verdict import Verdict

_CORRECTION = "dynops_correction"  # the attribute of a tensor that must be corrected before it is read

_is_correcting = contextvars.ContextVar("is_correcting", default=False)
any_waits = False  # whether a tensor has ever had that attribute


class _Inputs(Sequence[Staged]):
    """Staged when they are first read, since a healthy call reads few of them."""

    def __init__(self, call: GraphCall, values: list[Any], home: tf.Graph) -> None:
        self._call, self._values, self._home = call, values, home
        self._staged: list[Staged | None] = [None] * len(values)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        if self._staged[index] is None:
            self._staged[index] = self._call.stage(index, self._values[index], self._home)
        return self._staged[index]


class ProgramNode(NamedTuple):
    plan: Plan
    node: tf.Operation
    outputs: list[tf.Tensor]  # flat
    is_native: bool = False  # it is the op's own node alone, and no tape has been told of it


class ProgramCall(JudgedCall):
    """The calls with one plan. Only a node for the CPU asks the judge, who may make trial calls or refuse the attrs."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        takes_plain_values = all(token & KIND in (SYMBOLIC, SCALAR, LITERAL) for token in plan.tokens)
        # TensorFlow would then do no more than make constants of Python's numbers, and add the node.
        self._is_simple = takes_plain_values and not (self.has_lists or self.refs or self.functions)
        self._placement = kernels.Placement(plan.spec.name, plan.attrs)

    def add(self, inputs: Sequence[Any], name: str | None) -> tuple[None, ProgramNode | None]:
        """The call's result is None if the node is left to TensorFlow."""
        flat = flatten(self.plan.spec.inputs, inputs)
        home = home_of(self.plan, flat, _tf.get_default_graph())
        is_compiled = _tf.is_compiling(home)
        is_for_the_cpu = self._placement.is_cpu(graph_facts.pinned_device(home))
        if not (is_compiled or is_for_the_cpu):
            return None, None
        staged = _Inputs(self, flat, home)
        facts = graph_facts.of(self.plan, staged)._replace(device=lambda: "CPU" if is_for_the_cpu else "GPU")
        with kernels.only_cpu():
            return None, self._added(home, flat, staged, name, facts, is_compiled)

    def _added(
        self, home: tf.Graph, inputs: list[Any], staged: _Inputs, name: str | None, facts: Facts, is_compiled: bool
    ) -> ProgramNode | None:
        plan = self.plan
        try:
            verdict = self.judge.verdict(facts, is_compiled)
        except CheckError:
            # A gradient passes on what its op took and gave. XLA has kernels of its own, which need other things.
            if evidence.is_in_gradient() or (is_compiled and availability.compiles(plan.spec, plan.attrs)):
                return None
            raise
        checks = [] if evidence.is_in_gradient() else [each for each in verdict.checks if each.requirement.on_suspicion]
        if not (checks or verdict.stand_in or verdict.after):
            return self._add_native(home, inputs, staged, name)

        verdict = verdict._replace(checks=checks)
        name = checked_name(plan.spec.name, name, home) if name else self.default_name
        with home.as_default():
            node, outputs = self._add_mended(home, inputs, list(staged), name, verdict, facts)
        for cause in log.causes_to_log(verdict):
            log.report(plan.spec.name, cause)
        return ProgramNode(plan, node, outputs)

    def _add_native(
        self, home: tf.Graph, inputs: list[Any], staged: Sequence[Staged], name: str | None
    ) -> ProgramNode | None:
        """Adds the node that TensorFlow would. To spare its checks, which repeat ours, wins back the time of those."""
        plan = self.plan
        if not self._is_simple or home is not _tf.get_default_graph():
            return None
        if any(type(value) is _tf.SymbolicTensor and value.graph is not home for value in inputs):
            return None
        try:
            staged = list(staged)
        except CheckError:
            return None
        with self.converted(home, staged, name or plan.spec.name) as (scope, tensors):
            node = _tf.add_op(home, plan.spec.name, tensors, scope, self.attrs, plan.spec.op_def)
            return ProgramNode(plan, node, _tf.announce(home, node, plan.protos), is_native=True)

    def _add_mended(
        self, home: tf.Graph, inputs: list[Any], staged: list[Staged], name: str, verdict: Verdict, facts: Facts
    ) -> Added:
        if verdict.stand_in and Chain(verdict.stand_in).always_runs_kernel:
            return self._add_in_place(home, staged, name, verdict, facts)
        later = [rule for rule in verdict.after if rule.in_programs is InPrograms.WHEN_READ]
        now = verdict._replace(rules=tuple(rule for rule in verdict.rules if rule not in later))
        node, outputs = self.add_judged(home, inputs, staged, name, now, facts)
        for rule in later:
            _correct_when_read(rule, self.plan, node, outputs)
        return node, outputs

    def _add_in_place(self, home: tf.Graph, staged: list[Staged], name: str, verdict: Verdict, facts: Facts) -> Added:
        """Adds the kernel's node and those around it to the graph itself. The last has the call's name.

        A function would hide them from converters, and to trace one starts the runtime, which fixes its options.
        """
        chain = Chain(verdict.stand_in, _kernel)
        inferred = self.inferred_outputs(chain, staged)
        with self.checked(home, staged, name, verdict, facts) as (scope, tensors):
            with home.name_scope(traces.SCOPE):
                outputs = chain(self.plan, tensors)
            outputs = tf.identity_n(outputs, scope) if len(outputs) > 1 else [tf.identity(outputs[0], scope)]
        graph_calls.refine(outputs, inferred)
        return outputs[0].op, outputs


def _kernel(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """The native node, of which op callbacks and tapes are told."""
    operation = chains.native(node, inputs)[0].op
    outputs = _tf.announce(operation.graph, operation, node.protos)
    traces.record_as_kernel(node, operation.inputs, outputs)
    return chains.corrected(node, inputs, outputs, is_program=True)


def _correct_when_read(rule: Rule, node: Node, operation: tf.Operation, outputs: list[Any]) -> None:
    global any_waits
    any_waits = True

    def corrected(index: int) -> tf.Tensor:
        _is_correcting.set(True)
        if chains.MENDED not in operation.node_def.attr:
            _tf.set_flag(operation, chains.MENDED)
        if rule.cause:
            log.report(node.spec.name, rule.cause)
        return chains.after_the_kernel((rule,), node, list(operation.inputs), outputs)[index]

    for index, name in enumerate(node.output_names):
        if name in rule.outputs:
            setattr(outputs[index], _CORRECTION, functools.partial(corrected, index))


def as_read(value: Any) -> Any:
    """An argument of a new node, with the corrections that have waited for a reader. A gradient needs none."""
    if type(value) in (list, tuple) and any(type(item) is _tf.SymbolicTensor for item in value):
        return [as_read(item) for item in value]
    correct: Callable[[], Any] | None = getattr(value, _CORRECTION, None) if type(value) is _tf.SymbolicTensor else None
    if correct is None or _is_correcting.get() or evidence.is_in_gradient():
        return value
    return contextvars.copy_context().run(correct)
