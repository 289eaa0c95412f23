"""A chain traced as a function with the op's own flat inputs and outputs, and the gradient that it gives an op."""

import contextvars
import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core._errors import CheckError
from dynops._core.check.node import Node
from dynops._core.check.plan import Plan
from dynops._core.dispatch import failures, interrupts, results
from dynops._core.schema import attrs as attr_values
from dynops._core.schema.spec import Shape, Spec
from dynops._repairs import gradient_states, gradients, rules
from dynops._repairs.chains import Chain
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Gradient

SCOPE = "fallback"  # the name scope of a chain's nodes

Shapes = tuple[tuple[int | None, ...] | None, ...]  # of the flat inputs

_under_way: contextvars.ContextVar[tuple["_Job", ...]] = contextvars.ContextVar("jobs", default=())
_has_gradient: "weakref.WeakKeyDictionary[Any, bool]" = weakref.WeakKeyDictionary()


class _Job:
    """What to trace. Jobs are equal if their functions would be, whatever calls they came from."""

    def __init__(self, node: Node, chain: Chain, shapes: Shapes, for_gradients: bool) -> None:
        self.node, self.chain, self.shapes = node, chain, shapes
        self.key: Hashable = (node.spec, chain, tuple(node.attrs.values()), shapes, for_gradients)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Job) and self.key == other.key


def shapes_to_trace(chain: Chain, shapes: Iterable[Shape]) -> Shapes:
    """Mostly only their ranks, so that one function serves all sizes."""
    if not all(rule.takes_any_size for rule in chain.rules):
        return tuple(None if shape is None else tuple(shape) for shape in shapes)
    return tuple(None if shape is None else (None,) * len(shape) for shape in shapes)


def traced(node: Node, chain: Chain, shapes: Shapes, for_gradients: bool = False) -> Any:
    """The concrete function for inputs of these shapes.

    Taking a gradient rewrites a function's graph to return more, after which `tf.vectorized_map` may refuse it. So
    gradients get a function of their own.
    """
    job = _Job(Node(node.spec, node.attrs), chain, shapes, for_gradients)
    return _trace(job) if node.spec.holds_objects else _trace_once(job)


def has_gradient(function: _tf.ConcreteFunction) -> bool:
    """A tape makes a function's gradient before it calls it, and fails then. It asks for a kernel's only later."""
    if function not in _has_gradient:
        try:
            with interrupts.held_back(), _tf.outside_all_scopes():
                _tf.make_gradient(function)
            _has_gradient[function] = True
        except (LookupError, NotImplementedError):  # some gradients need sizes, which it does not know
            _has_gradient[function] = False
    return _has_gradient[function]


def keeps_registered_gradient(spec: Spec, chain: Chain) -> bool:
    """Whether the program has given one of TensorFlow's ops a gradient, which then wins over that of its stand-in."""
    return bool(spec.wrapper) and not chain.always_runs_kernel and gradient_states.is_the_programs(spec.name)


def record_as_kernel(node: Node, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]) -> None:
    """Tells tapes that the op itself ran. They look its gradient up by its name, if they ever need it."""
    _tf.record_gradient(node.spec.name, inputs, attr_values.flat_for_eager(node.spec, node.attrs, node.attrs), outputs)


def _trace(job: _Job) -> Any:
    node = job.node
    if job in _under_way.get():
        raise CheckError(f"{node.spec.name}: its fallback calls the op again with the same signature.")

    def function(*inputs: tf.Tensor) -> list[tf.Tensor]:
        # A kernel waits for all its inputs, and graphs order their effects by that. An inlined function does not.
        # Inlined, its nodes also take the call's name for a prefix, which the call's constants and checks have too.
        with tf.name_scope(SCOPE):
            with tf.control_dependencies(inputs):
                given = [tf.identity(tensor) if tensor.dtype == tf.resource else tensor for tensor in inputs]
            return job.chain(node, given)

    function.__name__ = node.spec.name.replace(">", "_")
    specs = list(map(tf.TensorSpec, job.shapes, node.dtypes))
    within = contextvars.copy_context()  # which needs no restoring, so no interrupt can leave the job under way
    within.run(_under_way.set, (*_under_way.get(), job))
    # Outside the caller's scopes, the function suits all callers, and keeps none of them alive.
    with interrupts.held_back(), _tf.outside_all_scopes():
        return within.run(tf.function(function, autograph=False).get_concrete_function, *specs)


_trace_once = functools.lru_cache(maxsize=256)(_trace)


def backward_of(node: Node, is_program: bool) -> gradients.Backward | None:
    """None where TensorFlow's gradient serves. A fallback is the gradient of an op that has no other."""
    repairs = rules.of(node.spec.name)
    found = gradients.recorded(node)
    fallback = None if repairs.gradients else repairs.fallback
    if fallback and fallback.has_gradient and gradient_states.of_kernel(node.spec) != gradient_states.REGISTERED:
        found = (Gradient(gradients.through(functools.partial(_called_for_tapes, Chain((fallback,))))),)
    if is_program and not any(gradients.serves_programs(node.spec, each) for each in found):
        return None
    return gradients.Backward(node, found, is_program) if found or gradients.around(node) else None


def _called_for_tapes(chain: Chain, call: KernelCall) -> list[tf.Tensor]:
    """In any mode. A fallback's own function runs only while it is traced."""
    shapes = shapes_to_trace(chain, map(_tf.static_dims, call.inputs))
    return list(traced(call.node, chain, shapes, for_gradients=True)(*call.inputs))


def executor(plan: Plan, chain: Chain) -> Callable[[list[tf.Tensor], str | None], Any]:
    """Returns what runs a traced function on flat eager inputs, and gives its result as the runtime would."""
    trace: Callable[..., Any] = functools.partial(traced, plan, chain)
    if plan.spec.holds_objects:  # what no shared cache may keep lives as long as the builder
        trace = functools.cache(trace)

    def run(function: _tf.ConcreteFunction, inputs: list[tf.Tensor], name: str | None) -> list[tf.Tensor]:
        try:
            return list(_tf.call_flat(function, inputs) or ())
        except tf.errors.OpError as error:
            raise failures.of_fallback(plan, error, inputs, name) from None

    def execute(inputs: list[tf.Tensor], name: str | None) -> Any:
        shapes = shapes_to_trace(chain, map(_tf.shape_tuple, inputs))
        function = trace(shapes)
        if not _tf.is_recorded(function, inputs):
            outputs = run(function, inputs, name)
        elif not keeps_registered_gradient(plan.spec, chain) and has_gradient(trace(shapes, True)):
            outputs = run(trace(shapes, True), inputs, name)
        else:
            with _tf.stop_recording():
                outputs = run(function, inputs, name)
            record_as_kernel(plan, inputs, outputs)
        return results.as_runtime(plan, outputs)

    return execute


def call_node(node: Node, function: _tf.ConcreteFunction) -> tuple[str, dict[str, Any]]:
    """The op type and the attrs of a node that calls a traced function in place of `node`."""

    def types(items: Sequence[tf.DType]) -> Any:
        return _tf.AttrValue(list={"type": [dtype.as_datatype_enum for dtype in items]})

    stateful = any(op.op_def.is_stateful for op in function.graph.get_operations())
    return "StatefulPartitionedCall" if stateful else "PartitionedCall", {
        "Tin": types([*node.dtypes, *(tensor.dtype.base_dtype for tensor in function.captured_inputs)]),
        "Tout": types(node.output_dtypes),
        "f": _tf.AttrValue(func={"name": tf.compat.as_str(function.name)}),
    }
