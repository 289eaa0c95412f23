"""A stand-in traced as a function with the op's own flat inputs and outputs."""

import concurrent.futures
import functools
import threading
from collections.abc import Hashable, Sequence
from typing import Any

import tensorflow as tf

from dynops import _tf
from dynops._dispatch.route import Body
from dynops._errors import CheckError
from dynops._plan import Plan

Ranks = tuple[int | None, ...]

_tracing = threading.local()


class _Job:
    """What to trace. Jobs are equal if their functions would be, whatever plans they came from."""

    def __init__(self, plan: Plan, body: Body, ranks: Ranks) -> None:
        self.plan, self.body, self.ranks = plan, body, ranks
        self.key: Hashable = (plan.spec, body, tuple(plan.attrs.values()), ranks)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Job) and self.key == other.key


def traced(plan: Plan, body: Body, ranks: Ranks) -> Any:
    """The concrete function for inputs of these ranks and any sizes."""
    job = _Job(plan, body, ranks)
    holds_objects = any(attr.kind in ("func", "tensor") for attr in plan.spec.attrs.values())
    return _trace(job) if holds_objects else _trace_once(job)


def _trace(job: _Job) -> Any:
    plan = job.plan
    outer: Sequence[_Job] = getattr(_tracing, "jobs", ())
    if job in outer:
        raise CheckError(f"{plan.spec.name}: its fallback calls the op again with the same signature.")

    def function(*inputs: tf.Tensor) -> list[tf.Tensor]:
        return job.body(plan, list(inputs))

    def trace() -> Any:
        _tracing.jobs = (*outer, job)
        specs = [tf.TensorSpec(None if n is None else [None] * n, t) for n, t in zip(job.ranks, plan.dtypes)]
        return tf.function(function, autograph=False).get_concrete_function(*specs)

    function.__name__ = plan.spec.name.replace(">", "_")
    # TensorFlow's ambient state is per thread. On a new one, the function takes in nothing of its
    # first caller's graph, device, tape or strategy, so it suits all callers and keeps none alive.
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(trace).result()


_trace_once = functools.lru_cache(maxsize=256)(_trace)


def call_node(function: Any, dtypes: Sequence[tf.DType]) -> tuple[str, dict[str, Any]]:
    """The op type and the attrs of a node that calls a concrete function on inputs of these dtypes."""

    def types(items: Sequence[tf.DType]) -> Any:
        return _tf.AttrValue(list={"type": [dtype.as_datatype_enum for dtype in items]})

    stateful = any(op.op_def.is_stateful for op in function.graph.get_operations())
    return "StatefulPartitionedCall" if stateful else "PartitionedCall", {
        "Tin": types(dtypes),
        "Tout": types([output.dtype for output in function.outputs]),
        "f": _tf.AttrValue(func={"name": tf.compat.as_str(function.name)}),
    }
