"""The examples whose inputs are all arrays, as data for the tests and benchmarks that want many valid calls."""

import functools
from typing import NamedTuple

import tensorflow as tf

from dynops import Scope, ops
from dynops._opcheck import jobs
from dynops._schema import records, registry


class Sample(NamedTuple):
    op: str
    inputs: dict  # arrays, and lists of them for list inputs
    attrs: dict

    def tensors(self):
        return tf.nest.map_structure(tensor, self.inputs)


def tensor(array):
    return tf.constant(array, tf.as_dtype(array.dtype))


def is_plain(spec):
    """In tf.raw_ops and stateless, with no function and no handle."""
    has_handles = any(arg.dtype in (tf.resource, tf.variant) for arg in (*spec.inputs, *spec.outputs))
    has_functions = any(attr.kind in ("func", "tensor") for attr in spec.attrs.values())
    return spec.wrapper and not (spec.is_stateful or has_handles or has_functions)


def takes_detour(sample):
    """Then the kernel would die or be wrong, so tf.raw_ops is no oracle."""
    if not records.of(sample.op).running.detour:
        return False
    builder = getattr(ops, sample.op)(**sample.attrs)
    return builder.build(**sample.tensors(), scope=Scope()).type != sample.op


@functools.cache
def samples():
    found = []
    for op in registry.listed():
        if records.of(op).running.fallback or not is_plain(registry.get(op)):
            continue
        for call in (jobs.taken_apart(example) for example in records.examples(op) if not example.in_graph):
            if all(slot.is_plain for _, slot in call.slots()):
                inputs = {
                    name: [slot.array for slot in given] if isinstance(given, list) else given.array
                    for name, given in call.inputs.items()
                }
                attrs = {name: value for name, value in call.variable_attrs.items() if name in call.attrs}
                found.append(Sample(op, inputs, attrs))
    return [sample for sample in found if not takes_detour(sample)]
