"""Outputs that a kernel allocates and never fills, so that they show what the memory held before."""

from typing import Any

import tensorflow as tf

from dynops._core.schema.records import InPrograms
from dynops._oplib.builds import MISSHAPES, ONEDNN
from dynops._oplib.entry import correction_for
from dynops._oplib.gradients.rules import run
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import attr, dim, size, values


def _zero_unless(is_written: Any, call: KernelCall, *names: str) -> dict[str, tf.Tensor]:
    return {name: tf.where(is_written, call[name], tf.zeros([], call[name].dtype)) for name in names}


def _placeholders(ops: str, names: str, when: Term | None = None) -> None:
    """Outputs without a meaning. A graph expects them to be empty vectors, and the kernel makes them scalars."""

    @correction_for(ops, when, in_programs=InPrograms.NEVER)
    def _emptied(call: KernelCall) -> dict[str, tf.Tensor]:
        return {name: tf.constant([], call[name].dtype) for name in names.split()}


_placeholders("Svd", "u v", attr("compute_uv") == 0)
_placeholders("Eig SelfAdjointEigV2", "v", attr("compute_v") == 0)
_placeholders("FusedBatchNormGrad FusedBatchNormGradV2", "reserve_space_3 reserve_space_4")
_placeholders("FusedBatchNormGradV3", "reserve_space_4 reserve_space_5")


_GATES = ("i", "f", "o", "ci", "co")


@correction_for(
    "BlockLSTM BlockLSTMV2", values("seq_len_max") < dim("x", 0), in_programs=InPrograms.WHEN_READ, outputs=_GATES
)
def _steps_not_run(call: KernelCall) -> Any:
    """The kernel zeroes them only in `cs` and `h`."""
    is_run = tf.range(tf.shape(call["x"], tf.int64)[0]) < call["seq_len_max"]
    return _zero_unless(is_run[:, None, None], call, *_GATES)


@correction_for("MatrixSolveLs", when=dim("matrix", -2) == 0, cause=MISSHAPES)
def _without_equations(call: KernelCall) -> Any:
    """Every vector is a solution, and zero is the shortest."""
    return _zero_unless(tf.shape(call["matrix"])[-2] > 0, call, "output")


_NO_WINDOWS = size("out_backprop") == 0
if ONEDNN:  # whose kernels write zeros. They take float32, and no explicit padding.
    _NO_WINDOWS &= (attr("T") != tf.float32) | (attr("padding") == b"EXPLICIT")


@correction_for(
    "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
    _NO_WINDOWS,
    cause=MISSHAPES,
    in_programs=InPrograms.IN_GRADIENTS,
)
def _without_windows(call: KernelCall) -> Any:
    """The filter touched no pixel, so its gradient is zero. TensorFlow's own kernels return before they write that."""
    # Every convolution for any batch size gets these nodes, and `run` adds one in less than half of TensorFlow's time.
    has_windows = run("Cast", x=run("Size", input=call["out_backprop"], out_type=tf.int64), DstT=tf.bool)
    return {"output": run("SelectV2", condition=has_windows, t=call["output"], e=0)}


@correction_for(
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    (attr("is_training") == 0) | (size("x") == 0),
    in_programs=InPrograms.NEVER,
)
def _reserves(call: KernelCall) -> Any:
    """TensorFlow's own kernel fills them only for a gradient in training. oneDNN's passes on the statistics too."""
    names = [arg.name for arg in call.node.spec.outputs[3:]]
    if call["is_training"]:
        return _zero_unless(tf.size(call["x"]) > 0, call, *names)
    return dict(zip(names, (call["mean"], call["variance"], *map(tf.zeros_like, call.outputs[5:]))))
