"""Keeps alive what a dataset or an iterator needs later.

TensorFlow frees a `numpy_function` or a generator with the Python object that holds it, whatever still calls it. So an
eager handle owns the functions and the `tf.data.Dataset`s that went into it, and in a graph the node does.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core.check.plan import Plan
from dynops._core.check.tokens import DATASET, KIND
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import records
from dynops._core.schema.spec import flatten

_OWNED = "dynops_owned"
_HANDLES = (tf.variant, tf.resource)


def own(owner: Any, things: Iterable[Any]) -> None:
    """In place of what it owned before."""
    setattr(owner, _OWNED, {id(thing): thing for thing in things})


def handle_of(dataset: tf.data.Dataset) -> tf.Tensor:
    """A handle that owns the dataset. The dataset's own handle cannot, or neither would be freed."""
    handle = _tf.dataset_tensor(dataset)
    if type(handle) is _tf.EagerTensor and tf.executing_eagerly():
        handle = _tf.copy_of_handle(handle)
        own(handle, [dataset])
    return _tf.convert_to_tensor(handle)


def executor(plan: Plan, execute: Callable[..., Any]) -> Callable[..., Any]:
    """`execute`, after which the call's new handles own its functions and all that its inputs own."""
    spec, functions = plan.spec, attr_values.functions(plan.spec, plan.attrs)
    iterator = records.of(spec.name).running.initializes
    takes_datasets = re.search("Dataset|Iterator", spec.name) or any(token & KIND == DATASET for token in plan.tokens)
    owners = [index for index, dtype in enumerate(plan.output_dtypes) if dtype in _HANDLES]
    if not (iterator or (owners and (functions or takes_datasets))):
        return execute
    handles = [index for index, (arg, _) in enumerate(plan.places) if arg.name != iterator]

    def execute_and_own(context: _tf.Context, op: str, name: str | None, *arguments: Any) -> Any:
        result = execute(context, op, name, *arguments)
        inputs, outputs = flatten(spec.inputs, arguments), tf.nest.flatten(result)
        needed = [*functions, *(thing for index in handles for thing in getattr(inputs[index], _OWNED, {}).values())]
        for owner in [inputs[plan.input_spans[iterator]]] if iterator else [outputs[index] for index in owners]:
            own(owner, needed)
        return result

    return execute_and_own
