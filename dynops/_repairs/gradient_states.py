"""Whether a tape gives a gradient through an op, as far as that can be told without running it."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core.schema import records, registry
from dynops._core.schema.spec import Arg, Spec
from dynops._repairs import fallbacks, rules

REGISTERED = "registered"  # a tape gives one
NONE = "none"  # by design, there is none
ABSENT = "absent"  # a tape raises


def in_registry(op: str) -> str:
    """What TensorFlow's registry of gradient functions says."""
    entry = _tf.gradient_entry(op)
    if entry is None:
        return ABSENT
    return NONE if entry["type"] is None else REGISTERED


def function(op: str) -> Callable[..., Any]:
    """The registry's, as one that can be called whatever it says."""
    entry = _tf.gradient_entry(op)
    if entry is not None and entry["type"] is not None:
        registered: Callable[..., Any] = entry["type"]
        return registered

    def lacking(operation: Any, *upstream: Any) -> list[None]:
        if entry is None:
            raise LookupError(f"gradient registry has no entry for: {op}")
        return [None] * len(operation.inputs or registry.get(op).inputs)  # a tape may have dropped them all

    return lacking


def is_the_programs(op: str) -> bool:
    """Whether the registry's entry is not TensorFlow's own. It then wins over ours."""
    entry = _tf.gradient_entry(op)
    if entry is None:
        return False
    is_declared_flat = rules.of(op).is_declared_flat
    if is_declared_flat or entry["type"] is None:
        return is_declared_flat != (entry["type"] is None)
    return not (getattr(entry["type"], "__module__", None) or "").startswith("tensorflow.python.")


def state(spec: Spec) -> str:
    repairs = rules.of(spec.name)
    carries_floats = _may_be_floats(spec, spec.inputs) and _may_be_floats(spec, spec.outputs)
    if carries_floats and repairs.fallback and repairs.fallback.has_gradient:
        return REGISTERED
    if repairs.fallback and fallbacks.status(spec) == fallbacks.FALLBACK:
        return NONE if in_registry(spec.name) == NONE else ABSENT
    if repairs.gradients:
        return records.of(spec.name).docs.gradient or REGISTERED
    return of_kernel(spec)


def of_kernel(spec: Spec) -> str:
    """What TensorFlow gives by itself."""
    if (listed := in_registry(spec.name)) != REGISTERED:
        return listed
    return records.of(spec.name).docs.gradient or _state_of_function(spec, function(spec.name))


def _may_be_floats(spec: Spec, args: Iterable[Arg]) -> bool:
    for arg in args:
        enums = [arg.dtype] if arg.dtype else spec.attrs[arg.dtype_attr].allowed
        if not enums or any(dtype.is_floating or dtype.is_complex for dtype in map(tf.as_dtype, enums)):
            return True
    return False


@functools.lru_cache(maxsize=1024)
def _state_of_function(spec: Spec, function: Callable[..., Any]) -> str:
    """A function that names nothing but an exception can be asked what it gives, since it runs no op."""
    if not inspect.isfunction(function) or any(arg.is_list for arg in spec.outputs):
        return REGISTERED
    arguments = [object()] * (1 + len(spec.outputs))
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return ABSENT
    code = function.__code__
    if code.co_freevars or not set(code.co_names) <= {"NotImplementedError", "LookupError"}:
        return REGISTERED
    try:
        gradients = tf.nest.flatten(function(*arguments))
    except (NotImplementedError, LookupError):
        return ABSENT
    except TypeError:  # it computes with its arguments
        return REGISTERED
    return NONE if all(gradient is None for gradient in gradients) else REGISTERED
