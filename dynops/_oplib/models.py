"""What checking and upgrading a model must know of single ops."""

from typing import Any

import tensorflow as tf

from dynops._dispatch.substitute import substitute
from dynops._oplib.entry import library
from dynops._schema.records import Convolution, Layout, Models, Renaming

library("AccumulateNV2").add(Models(is_rewritten=True))
library("PyFunc PyFuncStateless EagerPyFunc").add(Models(needs_python=True))
library("Enter RefEnter Switch RefSwitch").add(Models(opens_frame=True))
library("Placeholder").add(Models(must_be_fed=True))
library("DeviceIndex").add(Models(device_names="device_names"))
library("Identity RefIdentity").add(Models(passes_on=True))
library("PartitionedCall StatefulPartitionedCall").add(Models(calls=True))

library("RestoreV2").add(Models(restores=True))
library("Variable VariableV2 VarHandleOp").add(Models(is_variable=True))
library("Variable").add(Models(may_hide_shape=True))
library("Assign").add(Models(assigns="validate_shape"))
library("AssignVariableOp").add(Models(assigns="always"))

_FROM_FILE = "InitializeTableFromTextFile InitializeTableFromTextFileV2"
library("MatchingFiles ImmutableConst GenerateVocabRemapping LoadAndRemapMatrix").add(Models(reads_files=True))
library("ReadFile").add(Models(reads_files=True, path=0))
library(_FROM_FILE).add(Models(reads_files=True, path=1))
library("HashTable HashTableV2").add(Models(must_be_filled=True))
library(_FROM_FILE, "InitializeTable InitializeTableV2 InitializeTableFromDataset").add(Models(fills_table=True))
library("LookupTableImport LookupTableImportV2").add(Models(fills_table=True))

library(
    "CrossReplicaSum AllToAll CollectivePermute NcclAllReduce NcclBroadcast NcclReduce ConfigureDistributedTPU",
    "ShutdownDistributedTPU TPUReplicateMetadata TPUReplicatedInput TPUReplicatedOutput TPUCompilationResult",
    "InfeedEnqueue InfeedEnqueueTuple InfeedDequeue InfeedDequeueTuple OutfeedEnqueue OutfeedEnqueueTuple",
    "OutfeedDequeue OutfeedDequeueTuple MergeSummary ScalarSummary HistogramSummary",
).add(Models(only_trains=True))

library("AvgPool AvgPool3D MaxPool MaxPool3D DepthToSpace SpaceToDepth").add(Models(layout=Layout()))
library("MaxPoolGradGrad MaxPool3DGradGrad").add(Models(layout=Layout()))
for _op in ("MaxPool", "MaxPool3D"):
    library(f"{_op}Grad").add(Models(layout=Layout(forward=_op)))
library("MaxPoolV2 MaxPoolGradV2 MaxPoolGradGradV2").add(Models(layout=Layout(vectors=("ksize", "strides"))))
library("AvgPoolGrad AvgPool3DGrad").add(Models(layout=Layout(vectors=("orig_input_shape",))))
library("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3").add(
    Models(layout=Layout(others=("scale", *(f"reserve_space_{n}" for n in (1, 2, 3))), unless="is_training"))
)

_FILTERED = Layout(others=("filter", "args", "host_args"))
library("Conv2D").add(Models(layout=_FILTERED, convolution=Convolution(dilates_at=(4,), groups_alone=True)))
library("Conv Conv3D _FusedConv2D").add(Models(layout=_FILTERED, convolution=Convolution(dilates_at=(4,))))
library("DepthwiseConv2dNative").add(Models(layout=_FILTERED, convolution=Convolution(is_depthwise=True)))
for _forward, _version in (("Conv2D", ""), ("Conv3D", "V2"), ("DepthwiseConv2dNative", "")):
    _backprop = Convolution(forward=_forward, is_depthwise=_forward.startswith("Depthwise"))
    library(f"{_forward}BackpropInput{_version}").add(
        Models(layout=Layout(("input_sizes",), ("filter",)), convolution=_backprop._replace(image="input_sizes"))
    )
    library(f"{_forward}BackpropFilter{_version}").add(
        Models(
            layout=Layout(("filter_sizes",), ("filter_sizes", "output")),
            convolution=_backprop._replace(filter="filter_sizes"),
        )
    )
library("BiasAdd BiasAddV1 FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3").add(Models(fuses_with_convolution=True))
library("Squeeze").add(Models(squeezes=True))

for _op in ("Switch", "Merge", "Enter", "Exit", "NextIteration", "Identity"):
    library(f"Ref{_op}").add(Models(on_values=Renaming(_op)))
library("Assign").add(Models(on_values=Renaming("Identity", dropped=1)))
library("AssignAdd").add(Models(on_values=Renaming("AddV2")))
library("AssignSub").add(Models(on_values=Renaming("Sub")))
library("CountUpTo").add(Models(on_values=Renaming("Identity")))
library("StridedSliceAssign").add(Models(on_values=Renaming("TensorStridedSliceUpdate")))
library("IsVariableInitialized").add(
    Models(on_values=substitute("IsVariableInitialized", lambda ref: tf.constant(True)))
)


def _scattered(scatter: Any, by_rows: bool) -> Any:
    def function(ref: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
        if by_rows:  # a scalar stands for every update
            updates = tf.broadcast_to(updates, tf.concat([tf.shape(indices), tf.shape(ref)[1:]], 0))
        return scatter(ref, indices[..., tf.newaxis] if by_rows else indices, updates)

    return function


for _kind in ("Update", "Add", "Sub", "Min", "Max"):
    for _op in (f"Scatter{_kind}", f"ScatterNd{_kind}"):
        _scatter = _scattered(getattr(tf, f"tensor_scatter_nd_{_kind.lower()}"), "Nd" not in _op)
        library(_op).add(Models(on_values=substitute(_op, _scatter)))

_UNBATCHED = (
    "Cholesky CholeskyGrad FFT FFT2D FFT3D IFFT IFFT2D IFFT3D MatrixBandPart MatrixDeterminant MatrixDiag "
    "MatrixDiagPart MatrixInverse MatrixSetDiag MatrixSolve MatrixSolveLs MatrixTriangularSolve SelfAdjointEigV2 Svd"
)
for _op in _UNBATCHED.split():
    library(f"Batch{_op}").add(Models(equivalent=Renaming(_op)))
library("PlaceholderV2").add(Models(equivalent=Renaming("Placeholder"), must_be_fed=True))


def _top_k(input: tf.Tensor, k: int, sorted: bool) -> Any:
    return tf.raw_ops.TopKV2(input=input, k=k, sorted=sorted)


def _eigen(input: tf.Tensor) -> tf.Tensor:
    """The first row has the eigenvalues, and the columns below it are the eigenvectors."""
    values, vectors = tf.raw_ops.SelfAdjointEigV2(input=input)
    return tf.concat([tf.expand_dims(values, -2), vectors], -2)


def _normalised(*inputs: tf.Tensor, variance_epsilon: float, scale_after_normalization: bool) -> tf.Tensor:
    x, mean, variance, beta, gamma = inputs
    scale = tf.math.rsqrt(tf.add(variance, tf.constant(variance_epsilon, variance.dtype)))
    return (x - mean) * (scale * gamma if scale_after_normalization else scale) + beta


for _op, _function in (
    ("TopK", _top_k),
    ("SelfAdjointEig", _eigen),
    ("BatchSelfAdjointEig", _eigen),
    ("BatchNormWithGlobalNormalization", _normalised),
):
    library(_op).add(Models(equivalent=substitute(_op, _function)))
