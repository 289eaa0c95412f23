"""What checking and upgrading a model must know of single ops."""

from typing import Any

import tensorflow as tf

from dynops._dispatch.substitute import substitute
from dynops._oplib.entry import library
from dynops._schema.records import Layout, Models

library("AccumulateNV2").add(Models(is_rewritten=True))
library("PyFunc PyFuncStateless EagerPyFunc").add(Models(needs_python=True))
library("Enter RefEnter Switch RefSwitch").add(Models(opens_frame=True))
library("Placeholder").add(Models(must_be_fed=True))
library("DeviceIndex").add(Models(device_names="device_names"))
library("RestoreV2").add(Models(restored_keys=1))
library("InitializeTableFromTextFile InitializeTableFromTextFileV2 ReadFile MatchingFiles").add(
    Models(reads_files=True)
)
library("ImmutableConst GenerateVocabRemapping LoadAndRemapMatrix").add(Models(reads_files=True))

library("AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolGrad DepthToSpace SpaceToDepth").add(Models(layout=Layout()))
library("Conv2D Conv3D DepthwiseConv2dNative").add(Models(layout=Layout(others=("filter",))))
library("AvgPoolGrad AvgPool3DGrad").add(Models(layout=Layout(vectors=("orig_input_shape",))))
library("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput").add(
    Models(layout=Layout(vectors=("input_sizes",), others=("filter",)))
)
library("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter").add(
    Models(layout=Layout(vectors=("filter_sizes",), others=("filter_sizes", "output")))
)

_UNBATCHED = (
    "Cholesky CholeskyGrad FFT FFT2D FFT3D IFFT IFFT2D IFFT3D MatrixBandPart MatrixDeterminant MatrixDiag "
    "MatrixDiagPart MatrixInverse MatrixSetDiag MatrixSolve MatrixSolveLs MatrixTriangularSolve SelfAdjointEigV2 Svd"
)
for _op in _UNBATCHED.split():
    library(f"Batch{_op}").add(Models(equivalent=_op))
library("PlaceholderV2").add(Models(equivalent="Placeholder", must_be_fed=True))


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


def _bucketize(input: tf.Tensor, boundaries: tf.Tensor) -> tf.Tensor:
    """The kernel of tf.contrib cast the boundaries to the input's dtype, and put a value on one in the bucket above."""
    bounds = tf.cast(tf.reshape(boundaries, [1, -1]), input.dtype)
    is_sorted = tf.logical_not(tf.reduce_any(tf.less(bounds[:, 1:], bounds[:, :-1])))
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_sorted, data=["Expected sorted boundaries"])]):
        found = tf.raw_ops.UpperBound(sorted_inputs=bounds, values=tf.reshape(input, [1, -1]))
    return tf.reshape(found, tf.shape(input))


for _op, _function in (
    ("TopK", _top_k),
    ("SelfAdjointEig", _eigen),
    ("BatchSelfAdjointEig", _eigen),
    ("BatchNormWithGlobalNormalization", _normalised),
    ("BucketizeWithInputBoundaries", _bucketize),
):
    library(_op).add(Models(equivalent=substitute(_op, _function)))
library("BucketizeWithInputBoundaries").add(
    Models(
        op_def="input_arg {name: 'input' type_attr: 'T'} input_arg {name: 'boundaries' type: DT_FLOAT} "
        "output_arg {name: 'output' type: DT_INT32} attr {name: 'T' type: 'type'}"
    )
)
