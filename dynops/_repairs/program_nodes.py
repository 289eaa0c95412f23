"""A node that a program adds to a graph, under `install`. It is left to TensorFlow unless it needs a repair."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _tf
from dynops._core._errors import CheckError
from dynops._core.check.binding import taker
from dynops._core.check.node import Node
from dynops._core.check.plan import Plan
from dynops._core.check.tokens import KIND, LITERAL, SCALAR, SYMBOLIC
from dynops._core.dispatch import convert, graph
from dynops._core.dispatch.cached import CachedCall, Place
from dynops._core.dispatch.convert import Staged
from dynops._core.dispatch.graph import GraphCall, Repairs
from dynops._core.schema import availability, kernels
from dynops._core.schema.records import InPrograms
from dynops._core.schema.spec import flatten
from dynops._repairs import bodies, corrections, evidence, stand_ins, verdict
from dynops._repairs.bodies import Wrapped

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
            self._staged[index] = graph.stage(self._call, index, self._values[index], self._home)
        return self._staged[index]


class Added(NamedTuple):
    plan: Plan
    node: tf.Operation
    outputs: list[tf.Tensor]  # flat
    is_native: bool = False  # it is the op's own node alone, and no tape has been told of it


class ProgramCall:
    """The calls with one plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @functools.cached_property
    def _call(self) -> GraphCall:
        """Only a node for the CPU asks for it, since it may make trial calls or refuse the attrs."""
        return GraphCall(self._plan, verdict.of(self._plan, is_eager=False, is_program=True))

    @functools.cached_property
    def _devices_with_kernels(self) -> set[str]:
        registered = kernels.of(self._plan.spec.name)
        devices = {kernel.device_type for kernel in registered}
        return {each for each in devices if kernels.accepts(kernels.on(registered, [each]), self._plan.attrs)}

    @functools.cached_property
    def _is_simple(self) -> bool:
        """Whether TensorFlow would do no more than make constants of Python's numbers, and add the node."""
        plan, call = self._plan, self._call
        takes_plain_values = all(token & KIND in (SYMBOLIC, SCALAR, LITERAL) for token in plan.tokens)
        return takes_plain_values and not (call.has_lists or call.refs or call.referenced or plan.spec.removal)

    def _is_for_the_cpu(self, home: tf.Graph) -> bool:
        if device := _tf.pinned_device(home) or _tf.preferred_device(home):
            return device == "CPU"
        others = kernels.local_devices() - kernels.CPU
        return not (others and others & self._devices_with_kernels)

    def add(self, inputs: Sequence[Any], name: str | None) -> Added | None:
        """Returns None to leave the node to TensorFlow."""
        plan = self._plan
        flat = flatten(plan.spec.inputs, inputs)
        home = graph.home_of(plan, flat, _tf.get_default_graph())
        is_compiling = _tf.is_compiling(home)
        if not (is_compiling or self._is_for_the_cpu(home)):
            return None
        with kernels.only_cpu():
            try:
                staged = _Inputs(self._call, flat, home)
                needed = graph.repairs(self._call, home, flat, staged)
            except CheckError:
                # A gradient passes on what its op took and gave. XLA has kernels of its own, which need other things.
                if evidence.is_in_gradient() or (is_compiling and availability.compiles(plan.spec, plan.attrs)):
                    return None
                raise
            checks = [] if evidence.is_in_gradient() else [c for c in needed.checks if c.requirement.on_suspicion]
            if not (checks or needed.stand_in or needed.corrections):
                return self._add_native(home, flat, staged, name)
            name = graph.checked_name(plan.spec.name, name, home) if name else self._call.default_name
            with home.as_default():
                return Added(plan, *self._add_mended(home, flat, list(staged), needed._replace(checks=checks), name))

    def _add_native(
        self, home: tf.Graph, inputs: list[Any], staged: Sequence[Staged], name: str | None
    ) -> Added | None:
        """Adds the node that TensorFlow would. To spare its checks, which repeat ours, wins back the time of those."""
        plan, call = self._plan, self._call
        if not self._is_simple or home is not _tf.get_default_graph():
            return None
        if any(type(value) is _tf.SymbolicTensor and value.graph is not home for value in inputs):
            return None
        try:
            staged = list(staged)
        except CheckError:
            return None
        with home.name_scope(name or plan.spec.name) as scope:
            tensors = [convert.in_graph(plan, i, item, home, call.names[i]) for i, item in enumerate(staged)]
            node = _tf.add_op(home, plan.spec.name, tensors, scope, call.attrs, plan.spec.op_def)
            return Added(plan, node, _tf.announce(home, node, plan.protos), is_native=True)

    def _add_mended(
        self, home: tf.Graph, inputs: list[Any], staged: list[Staged], needed: Repairs, name: str
    ) -> tuple[tf.Operation, list[tf.Tensor]]:
        plan, body = self._plan, needed.stand_in and needed.stand_in.body
        if isinstance(body, Wrapped) and body.innermost is bodies.mended:
            node, outputs = self._add_in_place(home, staged, needed, body, name)
        else:
            later = [each for each in needed.corrections if each.correction.in_programs is InPrograms.WHEN_READ]
            now = needed._replace(corrections=[each for each in needed.corrections if each not in later])
            node, outputs = graph.add_mended(self._call, home, inputs, staged, now, name)
            for each in later:
                _correct_when_read(each, plan, list(node.inputs), outputs)
        for cause in needed.stand_in.causes if needed.stand_in else ():
            stand_ins.report(plan.spec.name, cause)
        corrections.report(plan.spec.name, needed.corrections)
        return node, outputs

    def _add_in_place(
        self, home: tf.Graph, staged: list[Staged], needed: Repairs, body: Wrapped, name: str
    ) -> tuple[tf.Operation, list[tf.Tensor]]:
        """Adds the kernel's node and those around it to the graph itself. The last has the call's name.

        A function would hide them from converters, and to trace one starts the runtime, which fixes its options.
        """
        inferred = graph.inferred_outputs(self._call, staged)
        with graph.checked_inputs(self._call, home, staged, needed, name) as (scope, tensors):
            with home.name_scope(bodies.SCOPE):
                outputs = Wrapped(body.wrappers, _kernel)(self._plan, tensors)
            outputs = tf.identity_n(outputs, scope) if len(outputs) > 1 else [tf.identity(outputs[0], scope)]
        graph.refine(outputs, inferred)
        return outputs[0].op, outputs


def _kernel(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """The native node, of which op callbacks and tapes are told."""
    operation = bodies.native(node, inputs)[0].op
    outputs = _tf.announce(operation.graph, operation, node.protos)
    bodies.record_as_kernel(node, operation.inputs, outputs)
    return bodies.corrected(node, inputs, outputs, is_program=True)


def _correct_when_read(needed: corrections.Needed, node: Node, inputs: list[Any], outputs: list[Any]) -> None:
    global any_waits
    any_waits = True

    def corrected(index: int) -> tf.Tensor:
        _is_correcting.set(True)
        return corrections.applied([needed], node, inputs, outputs)[index]

    for index, name in enumerate(node.output_names):
        if name in needed.correction.outputs:
            setattr(outputs[index], _CORRECTION, functools.partial(corrected, index))


def as_read(value: Any) -> Any:
    """An argument of a new node, with the corrections that have waited for a reader. A gradient needs none."""
    if type(value) in (list, tuple) and any(type(item) is _tf.SymbolicTensor for item in value):
        return [as_read(item) for item in value]
    correct: Callable[[], Any] | None = getattr(value, _CORRECTION, None) if type(value) is _tf.SymbolicTensor else None
    if correct is None or _is_correcting.get() or evidence.is_in_gradient():
        return value
    return contextvars.copy_context().run(correct)


def cached_call(plan: Plan, inputs_at: Sequence[Place], name_at: Place | None) -> CachedCall:
    take = taker(inputs_at)
    return CachedCall(
        lambda values: (take(values), None if name_at is None else values[name_at]), ProgramCall(plan).add
    )
