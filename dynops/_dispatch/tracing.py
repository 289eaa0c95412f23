"""A substitute traced as a function with the op's own flat inputs and outputs."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import tensorflow as tf

from dynops import _tf
from dynops._check import guard
from dynops._check.node import Node
from dynops._check.plan import Plan
from dynops._dispatch import failures, results
from dynops._dispatch.substitute import Body
from dynops._dispatch.watch import watcher
from dynops._errors import CheckError
from dynops._schema.spec import Spec, flatten

Ranks = tuple[int | None, ...]

_tracing = threading.local()


class _Job:
    """What to trace. Jobs are equal if their functions would be, whatever calls they came from."""

    def __init__(self, node: Node, body: Body, ranks: Ranks, for_gradients: bool) -> None:
        self.node, self.body, self.ranks = node, body, ranks
        self.key: Hashable = (node.spec, body, tuple(node.attrs.values()), ranks, for_gradients)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Job) and self.key == other.key


def traced(node: Node, body: Body, ranks: Ranks, for_gradients: bool = False) -> Any:
    """The concrete function for inputs of these ranks and any sizes.

    Taking a gradient rewrites a function's graph to return more, after which `tf.vectorized_map` may refuse it. So
    gradients get a function of their own.
    """
    job = _Job(Node(node.spec, node.attrs), body, ranks, for_gradients)
    return _trace(job) if holds_objects(node.spec) else _trace_once(job)


def holds_objects(spec: Spec) -> bool:
    """Whether an attr is a function or a tensor, which no shared cache may keep alive."""
    return any(attr.kind in ("func", "tensor") for attr in spec.attrs.values())


def _trace(job: _Job) -> Any:
    node = job.node
    outer: Sequence[_Job] = getattr(_tracing, "jobs", ())
    if job in outer:
        raise CheckError(f"{node.spec.name}: its fallback calls the op again with the same signature.")

    def function(*inputs: tf.Tensor) -> list[tf.Tensor]:
        # A kernel waits for all its inputs, and graphs order their effects by that. An inlined function does not.
        with tf.control_dependencies(inputs):
            given = [tf.identity(tensor) if tensor.dtype == tf.resource else tensor for tensor in inputs]
        return job.body(node, given)

    function.__name__ = node.spec.name.replace(">", "_")
    specs = [tf.TensorSpec(None if n is None else [None] * n, t) for n, t in zip(job.ranks, node.dtypes)]
    try:
        _tracing.jobs = (*outer, job)
        with _tf.outside_all_scopes():  # so that the function suits all callers, and keeps none of them alive
            return tf.function(function, autograph=False).get_concrete_function(*specs)
    finally:
        _tracing.jobs = outer


_trace_once = functools.lru_cache(maxsize=256)(_trace)


def native(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """The body that is just the op."""
    return list(_tf.add_op(_tf.get_default_graph(), node.spec.name, inputs, "node", node.protos).outputs)


def is_needed(spec: Spec) -> bool:
    """Whether even the kernel runs eagerly only inside a function, since the runtime takes no tensor attr."""
    return any(attr.kind == "tensor" for attr in spec.attrs.values())


def executor(plan: Plan, body: Body, condition: Any) -> Callable[..., Any]:
    """Stands for the runtime's entry, and runs a traced function: always, or where a bound term holds."""
    is_taken = condition is not None and watcher(plan, [condition], lambda facts: guard.holds(condition, facts, False))
    held: dict[Any, Any] = {}  # what no shared cache may keep lives as long as the builder
    is_held = holds_objects(plan.spec)

    def execute(context: Any, op: str, name: Any, *arguments: Any) -> Any:
        if is_taken and not is_taken(arguments):
            return _tf.fast_path_execute(context, op, name, *arguments)
        inputs = flatten(plan.spec.inputs, arguments)
        key = tuple(map(_tf.rank, inputs)), not _tf.nothing_records()
        concrete = held.get(key) or traced(plan, body, *key)
        if is_held:
            held[key] = concrete
        try:
            return results.as_runtime(plan, list(_tf.call_flat(concrete, inputs) or ()))
        except tf.errors.OpError as error:
            raise failures.of_substitute(plan, error, inputs, name) from None

    return execute


def call_node(node: Node, function: Any) -> tuple[str, dict[str, Any]]:
    """The op type and the attrs of a node that calls a traced function in place of `node`."""

    def types(items: Sequence[tf.DType]) -> Any:
        return _tf.AttrValue(list={"type": [dtype.as_datatype_enum for dtype in items]})

    stateful = any(op.op_def.is_stateful for op in function.graph.get_operations())
    return "StatefulPartitionedCall" if stateful else "PartitionedCall", {
        "Tin": types([*node.dtypes, *(tensor.dtype.base_dtype for tensor in function.captured_inputs)]),
        "Tout": types(node.output_dtypes),
        "f": _tf.AttrValue(func={"name": tf.compat.as_str(function.name)}),
    }
