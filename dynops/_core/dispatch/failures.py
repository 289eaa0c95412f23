"""The errors of the eager runtime, without their noise and with the inputs by name. Only a failed call comes here."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import Error, NoKernelError, UnplacedError
from dynops._core.check import shapes
from dynops._core.check.plan import Plan
from dynops._core.schema import availability, records
from dynops._core.schema.spec import Spec

_NO_KERNEL = {tf.errors.NotFoundError: NoKernelError, tf.errors.InvalidArgumentError: UnplacedError}
# Asking the registry of kernels takes milliseconds and leaks memory, so it is done only after words like these.
_UNPLACED = re.compile("OpKernel|Could not find device for node|Cannot assign a device|Could not satisfy")
_CHOOSING = ("type", "string", "int", "bool")  # the kinds of attr by which a kernel can be chosen
_NOISE = re.compile(r"\{\{function_node [^}]*\}\} ?| ?\[Op:\w+\]|\s*\[\[\{\{node [^}]*\}\}\]\]")
# What a fallback's error has around its cause: the stack of the tracing, and an Assert's brackets.
_STACK = re.compile(r"\AGraph execution error:.*\n\n(?=.)|\s*\[\[.*\Z", re.DOTALL)
_NODE = re.compile(r"\[\[\{\{node (?:[^}]*/)?([^}/]+)\}\}\]\]")
_ASSERTION = re.compile(r".*assertion failed: \[(.*?)\](?= \[|\s*\Z)", re.DOTALL)


def is_unplaced(failure: Exception) -> bool:
    """Whether a status of the runtime's says that it found no kernel."""
    return isinstance(failure, _tf.NotOkStatusException) and bool(_UNPLACED.search(failure.message))


def of_kernel(plan: Plan, failure: Exception, inputs: Sequence[Any], name: str | None) -> Exception:
    """The error to raise for a status of the runtime's, of the class that it stands for. `inputs` are flat."""
    error = _tf.status_to_exception(failure)
    kind = _NO_KERNEL.get(type(error))
    if kind and _UNPLACED.search(error.message):
        chosen = tuple(item for item in plan.attrs.items() if plan.spec.attrs[item[0]].kind in _CHOOSING)
        if reason := _missing(plan.spec, chosen):
            return kind(reason)
    cause, explains = _NOISE.sub("", error.message), records.of(plan.spec.name).running.explains
    if explains and isinstance(error, tf.errors.InvalidArgumentError):
        cause = explains(plan, inputs, cause)
    return _reworded(plan, error, cause, inputs, name)


@functools.lru_cache(maxsize=256)
def _missing(spec: Spec, attrs: tuple[tuple[str, Any], ...]) -> str | None:
    return availability.missing(spec, dict(attrs))


def of_fallback(plan: Plan, error: tf.errors.OpError, inputs: Sequence[Any], name: str | None) -> Exception:
    if isinstance(error, Error):
        return error
    cause, asserted = _ASSERTION.subn(r"\1", _STACK.sub("", _NOISE.sub("", error.message)))
    cause = cause.removeprefix(f"{plan.spec.name}: ")
    node = _NODE.search(error.message)
    if node and not asserted:
        cause = f"{cause.rstrip()} (at its node '{node[1]}')"
    return _reworded(plan, error, cause, inputs, name)


def _reworded(plan: Plan, error: tf.errors.OpError, cause: str, inputs: Sequence[Any], name: str | None) -> Exception:
    cause = "\n".join(map(_text.printable, cause.strip().expandtabs().splitlines()))
    edges = [f"{dtype.name}{list(shapes.static(value) or ())}" for dtype, value in zip(plan.dtypes, inputs)]
    listed = shapes.listed(plan, edges)
    details = (f"\nInputs: {listed}." if listed else "") + (f" name: {name}" if name else "")
    _tf.set_message(error, f"{plan.spec.name}: {cause}{details}")
    return error
