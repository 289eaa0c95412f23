"""Ops that move, fill or count elements, and elementwise ones."""

import dataclasses
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core.schema.records import Registered
from dynops._oplib.gradients.rules import (
    by_differences,
    decomposition_for,
    give,
    gradient_for,
    moved,
    refuse,
    run,
    summed_to,
    unkept,
)
from dynops._repairs import gradients
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms.vocabulary import attr

give("OneHot StatelessShuffle", moved)
give("PadV2", moved, "constant_values")
unkept("PadV2", "output")


def _is_debugged(call: KernelCall) -> bool:
    """TensorFlow's gradient hands the tensor to a debugger, and raises for a node that none has made."""
    output = call["output"]
    return tf.is_symbolic_tensor(output) and "gradient_debug_" in output.op.name


@gradient_for("Snapshot DeepCopy Copy CopyHost GuaranteeConst")
@gradient_for("DebugGradientIdentity", is_needed=lambda call, _: not _is_debugged(call))
def _identity(call: KernelCall, upstream: tf.Tensor) -> Any:
    return {call.node.spec.inputs[0].name: upstream}


refuse(
    "InplaceAdd InplaceSub InplaceUpdate",
    "It overwrites 'x', which the gradients of earlier ops may need. Use the TensorScatter ops.",
)


@decomposition_for("LinSpace")
def _lin_space(call: KernelCall) -> Any:
    start, steps = call["start"], tf.cast(tf.range(call["num"]), call["start"].dtype)
    return start + (call["stop"] - start) * tf.math.divide_no_nan(steps, steps[-1])


@decomposition_for("Range")
def _range(call: KernelCall) -> Any:
    return call["start"] + call["delta"] * tf.cast(tf.range(tf.size(call["output"])), call["delta"].dtype)


@decomposition_for("RaggedRange")
def _ragged_range(call: KernelCall) -> Any:
    splits = call["rt_nested_splits"]
    places = tf.range(splits[-1])
    rows = tf.searchsorted(splits, places, "right") - 1
    starts, deltas = (
        tf.gather(tf.broadcast_to(call[name], [tf.size(splits) - 1]), rows) for name in ("starts", "deltas")
    )
    return None, starts + deltas * tf.cast(places - tf.gather(splits, rows), deltas.dtype)


@decomposition_for("Mod TruncateMod")
def _remainder(call: KernelCall) -> Any:
    x, y = call["x"], call["y"]
    return x - y * tf.stop_gradient(tf.round((x - call["z"]) / y))


give("Betainc", by_differences, "a b")
give("Zeta", by_differences, "x")
give("IgammaGradA RandomGammaGrad", by_differences)
unkept("Betainc Zeta Igamma Igammac", "z")


@gradient_for("Xlogy Xlog1py", "x", registered=Registered.RIGHT)
def _of_factor(call: KernelCall, upstream: tf.Tensor) -> Any:
    """Where x is 0 the logarithm need not be finite, and forward mode must not multiply it by a direction of 0."""
    logarithm = tf.math.log if call.node.spec.name == "Xlogy" else tf.math.log1p
    return {"x": summed_to(tf.math.multiply_no_nan(logarithm(call["y"]), upstream), call["x"])}


unkept("Xlogy Xlog1py", "z")


@gradient_for("Igamma Igammac", "a", registered=Registered.RIGHT)
def _igamma(call: KernelCall, upstream: tf.Tensor) -> Any:
    found = summed_to(run("IgammaGradA", call) * upstream, call["a"])
    return {"a": found if call.node.spec.name == "Igamma" else -found}


@gradient_for("CumulativeLogsumexp", when=attr("exclusive") != 0, registered=Registered.FIRST_ORDER)
def _without_the_empty_sum(call: KernelCall, upstream: tf.Tensor) -> Any:
    """That is constant, at minus infinity. Differentiated in turn, the registered gradient would give it NaN."""
    is_empty, one = tf.math.is_inf(call["out"]) & (call["out"] < 0), tf.ones([], upstream.dtype)
    finite = dataclasses.replace(call, outputs=[tf.where(is_empty, one, call["out"])])
    return gradients.registered(finite, [tf.where(is_empty, one, upstream)])


# Their registered gradients are IndexedSlices, on which forward mode raises. Those of ours are made dense for it.
give(
    "Gather RaggedGather RaggedTensorToTensor",
    gradients.registered,
    is_needed=lambda call, _: _tf.is_tracing_forward_mode(),
    registered=Registered.RAISES,
)
unkept("Gather RaggedGather RaggedTensorToTensor", "output output_nested_splits output_dense_values result")

refuse("RandomShuffle", "The kernel does not tell its order. Gather by shuffled indices, or use StatelessShuffle.")
refuse("ParameterizedTruncatedNormal", "Use StatelessParameterizedTruncatedNormal, which has one.")
refuse("LoadAndRemapMatrix", "It initializes a variable from a checkpoint.")


@gradient_for("TopKV2", when=attr("index_type") != tf.int32, registered=Registered.RAISES)
def _top_k(call: KernelCall, *upstream: Any) -> Any:
    """The registered gradient takes the indices for int32."""
    outputs = [call["values"], tf.cast(call["indices"], tf.int32)]
    return gradients.registered(dataclasses.replace(call, outputs=outputs), upstream)


@gradient_for("ResourceGather", when=attr("batch_dims") != 0)
def _gathered_by_batch(call: KernelCall, upstream: tf.Tensor) -> Any:
    """The registered gradient takes no notice of the batch dims."""
    zeros = tf.zeros(tf.raw_ops.VariableShape(input=call["resource"]), upstream.dtype)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(zeros)
        gathered = tf.gather(zeros, call["indices"], batch_dims=call["batch_dims"])
    return {"resource": tape.gradient(gathered, zeros, upstream)}
