"""Rules that several families share, for outputs that are unwritten, overwritten or of another shape than stated."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._oplib.entry import after
from dynops._repairs import assertions
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Case, Cause, InPrograms, Rule
from dynops._repairs.terms.term import Term


def unless_folded(rule: Rule, case: Case) -> Rule:
    """For an empty result. A graph's optimizer mostly puts a constant in its place, if it knows all the shapes."""
    shapes = (case.facts.shape(index) for index in range(len(case.node.dtypes)))
    if case.site.is_complete and rule.cause and all(shape is not None and None not in shape for shape in shapes):
        return dataclasses.replace(rule, cause=rule.cause._replace(is_certain=False))
    return rule


def zero_unless(is_written: Any, call: KernelCall, *names: str) -> dict[str, tf.Tensor]:
    return {name: tf.where(is_written, call[name], tf.zeros([], call[name].dtype)) for name in names}


def _empty_vector(dtype: tf.DType) -> tf.Tensor:
    if tf.executing_eagerly():  # where tf.constant would run an op to place it
        return _tf.EagerTensor([], None, dtype.as_datatype_enum)
    return tf.constant([], dtype)


def without_meaning(ops: str, names: str, when: Term | None = None) -> None:
    """Outputs without a meaning. A graph expects them to be empty vectors, and the kernel makes them scalars."""

    @after(ops, when, in_programs=InPrograms.NEVER)
    def _emptied(call: KernelCall) -> dict[str, tf.Tensor]:
        return {name: _empty_vector(call[name].dtype) for name in names.split()}


_OVERWRITES = Cause("In a graph, its kernel may overwrite an input before it has read it.", is_certain=False)


def keep_inputs(ops: str, names: str, when: Term) -> None:
    @after(ops, when, in_graphs=True, cause=_OVERWRITES, in_programs=InPrograms.IN_GRADIENTS)
    def _after_the_kernel(call: KernelCall) -> dict[str, tf.Tensor]:
        kept = [call[name] for name in names.split() if call[name].op.type != "Const"]  # a constant is never reused
        if not kept:
            return {}
        # A sum over no axes copies nothing. Unlike a reshape, Grappler cannot move it before a cast.
        no_axes = tf.raw_ops.PlaceholderWithDefault(input=tf.constant([], tf.int32), shape=[None])
        with tf.control_dependencies(call.outputs):
            sizes = [tf.size(tf.raw_ops.Sum(input=tensor, axis=no_axes)) for tensor in kept]
        zero = tf.reduce_min([0, *sizes])  # Grappler would drop a node that no result needs
        waiting = [tf.reshape(output, tf.shape(output) + zero) for output in call.outputs]
        for tensor, output in zip(waiting, call.outputs):
            tensor.set_shape(output.shape)
        return dict(zip((arg.name for arg in call.node.spec.outputs), waiting))


def restate(
    ops: str, names: str, shape: Callable[[KernelCall, str], Any], when: Term | None = None, **options: Any
) -> None:
    """`shape` gives the right static shape of each output."""

    def restated(call: KernelCall, name: str) -> tf.Tensor:
        if call[name].dtype == tf.variant:  # which ExpandDims refuses; these are vectors
            hidden = tf.reshape(call[name], tf.raw_ops.PlaceholderWithDefault(input=[-1], shape=[None]))
        else:
            (hidden,) = assertions.with_hidden_shapes([call[name]])
        hidden.set_shape(shape(call, name))
        return hidden

    @after(ops, when, in_graphs=True, **options)
    def _all_restated(call: KernelCall) -> dict[str, tf.Tensor]:
        return {name: restated(call, name) for name in names.split()}


def one_longer(call: KernelCall, name: str) -> Any:
    stated = call[name].shape.num_elements()
    return [None if stated is None else stated + 1]
