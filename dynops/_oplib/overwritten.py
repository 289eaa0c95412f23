"""Kernels that reuse an input's memory for an output, and clear it before they have read it.

A graph lets them, if nothing else needs that input. So a node after the kernel takes it too.
"""

import functools
import operator

import tensorflow as tf

from dynops._core.schema.records import Cause, InPrograms
from dynops._oplib.entry import correction_for
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import attr, dim

_OVERWRITES = Cause("In a graph, its kernel may overwrite an input before it has read it.")


def _keep(ops: str, names: str, when: Term) -> None:
    @correction_for(ops, when, in_graphs=True, cause=_OVERWRITES, in_programs=InPrograms.IN_GRADIENTS)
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


for _ops, _rank in (("MaxPoolGradGrad MaxPoolGradGradV2", 4), ("MaxPool3DGradGrad", 5)):
    _ALIKE = (dim("grad", axis) == dim("orig_output", axis) for axis in range(1, _rank))  # the batches always are
    _keep(_ops, "grad", functools.reduce(operator.and_, _ALIKE))
_keep("LSTMBlockCellGrad", "wci wcf wco", attr("use_peephole") != 0)
