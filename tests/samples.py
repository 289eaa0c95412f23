"""The examples whose inputs are all arrays, as data for the tests and benchmarks that want many valid calls."""

import functools
from typing import NamedTuple

import tensorflow as tf

from dynops import Scope, attrs, ops
from dynops._core._text import python_name
from dynops._core.schema import records, registry
from dynops._repairs import fallbacks, rules
from dynops._tools.opcheck import jobs


class Sample(NamedTuple):
    op: str
    inputs: dict  # arrays, and lists of them for list inputs
    attrs: dict

    def tensors(self):
        return tf.nest.map_structure(tensor, self.inputs)


def tensor(array):
    return tf.constant(array, tf.as_dtype(array.dtype))


def array_of(tensor):
    return tensor.array.astype(tensor.dtype.as_numpy_dtype) if tensor.dtype.is_quantized else tensor.array


def is_plain(spec):
    """In tf.raw_ops and stateless, with no function and no handle."""
    has_handles = any(arg.dtype in (tf.resource, tf.variant) for arg in (*spec.inputs, *spec.outputs))
    has_functions = any(attr.kind in ("func", "tensor") for attr in spec.attrs.values())
    return spec.wrapper and not (spec.is_stateful or has_handles or has_functions)


def spelt_out(sample):
    """With the attrs that a builder derives. None where the kernel would die, be wrong or not write its splits."""
    node = getattr(ops, sample.op)(**sample.attrs).build(**sample.tensors(), scope=Scope())
    if node.type != sample.op or (sample.op == "ParseSequenceExampleV2" and any(y.consumers() for y in node.outputs)):
        return None
    stated, values, explicit = node.node_def.attr, attrs(node), registry.get(sample.op).explicit_attrs
    derived = {attr.keyword: values[python_name(attr.name)] for attr in explicit if stated[attr.name] != attr.default}
    return sample._replace(attrs=derived | sample.attrs)


@functools.cache
def samples():
    found = []
    for op in registry.listed():
        spec = registry.get(op)
        if not is_plain(spec) or (rules.of(op).fallback and fallbacks.status(spec) == fallbacks.FALLBACK):
            continue
        for call in (jobs.taken_apart(example) for example in records.docs(op).examples if not example.in_graph):
            if all(tensor.is_plain for _, tensor in call.tensors()):
                inputs = {
                    name: [*map(array_of, tensors)] if isinstance(tensors, list) else array_of(tensors)
                    for name, tensors in call.inputs.items()
                }
                given = {name: value for name, value in call.variable_attrs.items() if name in call.attrs}
                sample = Sample(op, inputs, given)
                may_differ = any(
                    rule.when is not None and rule.runs is not rules.Runs.AFTER for rule in rules.of(op).rules
                )
                may_differ = may_differ or op == "ParseSequenceExampleV2"
                found.append(spelt_out(sample) if call.needs_builder or may_differ else sample)
    return [*filter(None, found)]
