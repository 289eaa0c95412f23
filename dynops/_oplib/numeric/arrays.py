"""Ops that move, count or draw the elements of arrays."""

import dataclasses
from typing import Any

import tensorflow as tf

from dynops._core.check import shapes
from dynops._core.schema.records import Docs, Running
from dynops._oplib.builds import ASSUMES_RANK, IS_INDEX, before
from dynops._oplib.entry import after, library
from dynops._oplib.gradient_kit import (
    declared_flat,
    decomposition_for,
    dense_for_forward_mode,
    give,
    gradient_for,
    moved,
    refuse,
    run,
    unkept,
)
from dynops._oplib.long_sums import gradient_adds_up, long_sum
from dynops._oplib.outputs import restate
from dynops._oplib.repeats import has_repeats, repeats_often
from dynops._repairs import gradient_states, gradients
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Cause, Registered
from dynops._repairs.terms.vocabulary import (
    attr,
    length,
    rank,
    total,
    values,
    when,
)

_SCATTERS = "ScatterNd TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin"


_BATCH = attr("batch_dims")
library("GatherV2").require(
    when(_BATCH != 0, (rank("indices") >= _BATCH) & (rank("indices") + _BATCH >= 0)),
    why="The batch dims are dims of 'indices', and TensorFlow reads them without asking if they are there.",
)

library("Cast").add(Running(converts={"SrcT": "DstT"}))
library("InplaceAdd InplaceSub InplaceUpdate").add(Running(writes_to_input=True))

library("StopGradient").add(Running(is_stop=True))
library("PreventGradient").add(Docs(gradient=gradient_states.NONE))

library("ParallelConcat").require(
    length("values") == attr("shape")[0], why="Each fills one row of the result, and other rows stay unwritten."
)
library("SplitV").require(rank("size_splits") == 1, why=ASSUMES_RANK, in_graphs=True)

library("RandomIndexShuffle").require(
    attr("rounds") > 0,
    attr("rounds") % 2 == 0,
    why="The cipher takes its round keys in pairs, and reads past the last.",
)
_WEIGHTS, _REJECTS = attr("unigrams"), (attr("unique") != 0) & (length("unigrams") > 0) & (attr("distortion") > 0)
library("FixedUnigramCandidateSampler").require(
    when(_REJECTS, total(_WEIGHTS > 0) >= attr("num_sampled")),
    why="The kernel draws until it has that many different classes.",
    wording="with 'unique', at least 'num_sampled' of 'unigrams' must be positive",
).require(_WEIGHTS >= 0, why="The expected counts would be NaN.")

library(_SCATTERS, "GatherNd ScatterNdNonAliasingAdd").allow("bad_indices_policy", "", "DEFAULT", "ERROR", "IGNORE")
library("Shape ShapeN Size Rank ZerosLike OnesLike").add(Running(reads_only_shapes=True))
library("Where").gives_in_order("index")
library("Shape").gives_in_order("output")

if before("2.22"):
    library("Transpose ConjugateTranspose").require(values("perm") >= 0, why=IS_INDEX)
    library("RandomIndexShuffle").require(
        values("index") <= values("max_index"), why="The kernel encrypts it until it is in range, which may be never."
    )
    library(_SCATTERS).require(rank("updates") >= rank("indices") - 1, why=ASSUMES_RANK)


library("PlaceholderV2").add(Docs(replacement="Placeholder"))

library("TileGrad").add(Docs(replacement="Sum"))
library("RandomCrop").add(Docs(replacement=""))

restate("DebugNanCount", "output", lambda call, name: [1])
restate("DebugIdentity DebugIdentityV3", "output", lambda call, name: None, attr("gated_grpc") != 0)


@after(
    "ApproxTopK", when=attr("aggregate_to_topk") == 0, cause=Cause("Its kernel gives fewer candidates than it states.")
)
def _candidates(call: KernelCall) -> Any:
    """The CPU's kernel gives k of them. The best as many as XLA would give serve as well."""
    stated = shapes.infer(call.node, [shapes.Known(shapes.static(call["input"]))])[0].shape
    count = stated and stated[call["reduction_dimension"]]
    return run("ApproxTopK", call, k=count, aggregate_to_topk=True)._asdict() if count else {}


long_sum(
    "ScatterNd ScatterNdNonAliasingAdd TensorScatterAdd TensorScatterSub",
    repeats_often("indices", by_rows=True),
    under_xla=True,
)
gradient_adds_up("Gather GatherV2 GatherNd OneHot PadV2 TensorScatterMax TensorScatterMin")


@gradient_for(
    "TensorScatterUpdate",
    "updates",
    is_needed=has_repeats("indices"),
    reads_more=False,
    why="Where indices repeat, TensorFlow gives a gradient to the updates that are overwritten.",
)
def _of_winners(call: KernelCall, upstream: tf.Tensor) -> Any:
    """Run on the updates' numbers, the op tells which of them stay."""
    indices = call["indices"]
    depth = tf.shape(indices)[-1] if indices.shape.rank != 1 else 1
    rows = tf.reshape(indices, [-1, depth])
    numbers = tf.range(tf.shape(rows)[0])
    places = tf.zeros(tf.shape(upstream)[: tf.shape(rows)[1]], tf.int32)
    wins = tf.equal(tf.gather_nd(tf.tensor_scatter_nd_update(places, rows, numbers), rows), numbers)
    found = tf.gather_nd(upstream, rows)
    wins = tf.reshape(wins, tf.concat([[-1], tf.ones([tf.rank(found) - 1], tf.int32)], 0))
    return {"updates": tf.reshape(tf.where(wins, found, tf.zeros([], found.dtype)), tf.shape(call["updates"]))}


unkept("TensorScatterUpdate", "tensor output")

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


dense_for_forward_mode("Gather")
unkept("Gather", "output")

refuse("RandomShuffle", "The kernel does not tell its order. Gather by shuffled indices, or use StatelessShuffle.")
refuse("ParameterizedTruncatedNormal", "Use StatelessParameterizedTruncatedNormal, which has one.")


@gradient_for("TopKV2", when=attr("index_type") != tf.int32, registered=Registered.RAISES)
def _top_k(call: KernelCall, *upstream: Any) -> Any:
    """The registered gradient takes the indices for int32."""
    outputs = [call["values"], tf.cast(call["indices"], tf.int32)]
    return gradients.registered(dataclasses.replace(call, outputs=outputs), upstream)


declared_flat("LinSpace OneHot ParameterizedTruncatedNormal RandomShuffle Range")

library("StopGradient").flaw("gradient", "Its gradient is None, which is what it is for.")
library("StatelessParameterizedTruncatedNormal").flaw(
    "gradient", "Its gradient is that of the distribution's quantiles, not of the samples that one seed gives."
)

library("StatelessRandomGammaV2 StatelessRandomGammaV3").flaw(
    "special", "A negative 'alpha' gives NaN for its gradient, even for an upstream of zero."
)
