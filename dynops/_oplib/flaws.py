"""What opcheck finds in TensorFlow's own ops and no requirement can end. `describe` shows these as notes."""

from dynops._oplib.builds import before
from dynops._oplib.entry import library

# Only the resource or the function knows what would be right.
_UNKNOWN_DTYPE = "Nothing tells beforehand the dtype of what {} holds, and the process ends if {} is another."
library("LookupTableExportV2").flaw("crash Tkeys Tvalues", _UNKNOWN_DTYPE.format("a mutable table", "Tkeys or Tvalues"))
library("RaggedTensorToVariantGradient").flaw("crash Tvalues", _UNKNOWN_DTYPE.format("a variant", "Tvalues"))
library("ResourceAccumulatorApplyGradient ResourceAccumulatorTakeGradient").flaw(
    "crash gradient dtype", _UNKNOWN_DTYPE.format("an accumulator", "the gradient's")
)
library("TensorListScatterIntoExistingList").flaw(
    "crash tensor", "It takes rows of another shape than the list's items. Stacking the list then damages memory."
)
if before("2.22"):
    library("MultiDeviceIteratorGetNextFromShard").flaw(
        "crash shard_num", "A shard that is not there ends the process."
    )
    library("RaggedTensorToTensor").flaw("crash values", "Without the values that its rows count, it ends the process.")
    library("RandomIndexShuffle").flaw("hang max_index", "It may never return if 'index' is above 'max_index'.")
library("While StatelessWhile").flaw(
    "hang input", "A result of 'cond' that is no scalar counts as true if it has elements, so the loop never ends."
)

for _ops, _arguments, _text in (
    ("All Any Max Mean Min Prod Sum", "axis", "With an axis given twice, a graph may reduce over all axes."),
    ("ApproxTopK", "aggregate_to_topk", "Without aggregate_to_topk, the CPU gives fewer results than a graph expects."),
    (
        "Conv2D Conv3D DepthwiseConv2dNative",
        "input",
        "With oneDNN, an empty input gives a result of the input's shape.",
    ),
    ("Conv3D", "dilations", "With oneDNN, the kernel may ignore dilations that the shape function counts."),
    ("DebugIdentity DebugIdentityV3", "gated_grpc", "With gated_grpc the result is empty, whatever a graph expects."),
    ("DebugNanCount", "", "The result has shape [1], where a graph expects a scalar."),
    ("Eig SelfAdjointEigV2", "compute_v", "Without compute_v, 'v' is a scalar, where a graph expects shape [0]."),
    ("Svd", "compute_uv", "Without compute_uv, 'u' and 'v' are scalars, where a graph expects shape [0]."),
    ("ExtractVolumePatches", "", "Where a graph does not know the input's sizes, it takes the result for rank 4."),
    ("FractionalAvgPool FractionalMaxPool", "", "Each pooling sequence has one entry more than a graph expects."),
    (
        "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
        "",
        "The last two outputs may be scalars, where a graph expects shape [0].",
    ),
    (
        "LSTMBlockCellGrad",
        "wci wcf wco",
        "The gradient of a peephole has that input's shape, where a graph expects one entry for each cell.",
    ),
    (
        "MaxPool MaxPoolV2 MaxPoolWithArgmax QuantizedMaxPool",
        "ksize strides",
        "The kernel may ignore a stride along the channels, which the shape function counts.",
    ),
    (
        "MultiDeviceIteratorGetNextFromShard UncompressElement",
        "output_shapes",
        "A graph trusts output_shapes, and the kernel does not check it.",
    ),
    (
        "RaggedTensorToVariant",
        "rt_nested_splits",
        "With batched_input and no splits, a graph expects one variant less than there are rows.",
    ),
    (
        "ResizeBicubicGrad ResizeBilinearGrad ScaleAndTranslateGrad",
        "grads original_image",
        "The kernel takes the batch and the channels from 'grads', and a graph from 'original_image'.",
    ),
    ("TensorListGather", "indices", "The kernel flattens 'indices', and the shape function takes it for a vector."),
    ("TensorListGetItem", "element_shape", "A graph trusts 'element_shape', and the kernel does not check it."),
):
    library(_ops).flaw(f"shape {_arguments}", _text)

library("LookupTableImportV2").flaw("graph", "A graph takes only a vector of keys; a dense table exports a matrix.")

_FORWARD_ONLY = "Gradients flow back only through {}; through its other outputs they count as zero."
_STRAIGHT = "Its gradient treats the rounding as the identity, so it is not the derivative."
for _ops, _text in (
    ("BlockLSTM BlockLSTMV2", _FORWARD_ONLY.format("'cs' and 'h'") + " They ignore cell_clip too."),
    ("CTCLoss CTCLossV2", _FORWARD_ONLY.format("'loss'")),
    ("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", _FORWARD_ONLY.format("'y'")),
    ("SoftmaxCrossEntropyWithLogits", "The gradient of 'backprop' with respect to 'labels' counts as zero."),
    ("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", _STRAIGHT),
    ("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4", _STRAIGHT),
    ("Cholesky", "Its gradient is spread over both triangles, though the kernel reads only the lower one."),
    ("Eig", "The gradient of 'v' holds only for a loss that does not depend on the vectors' phases."),
    (
        "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
        "With is_training, its own gradient takes the mean and the variance from 'x', not from the reserve spaces.",
    ),
    (
        "ImageProjectiveTransformV3",
        "Its gradient applies the inverse transform, which only approximates the derivative.",
    ),
    ("MatrixDiagV2", "Its gradient is wrong for a band of several diagonals. Use MatrixDiagV3."),
    ("MatrixSolveLs", "Its gradient raises unless 'fast' is set."),
    ("MaxPool MaxPool3D", "With channels first, its gradient raises eagerly on a CPU."),
    ("MaxPoolGrad", "With explicit padding, its own gradient raises."),
    (
        "StatelessParameterizedTruncatedNormal",
        "Its gradient is that of the distribution's quantiles, not of the samples that one seed gives.",
    ),
    (
        "Case StatelessCase If StatelessIf Merge DebugGradientIdentity",
        "Its gradient works only in a graph; under an eager tape it raises AttributeError.",
    ),
    (
        "QuantizeAndDequantizeV4Grad SparseSparseMaximum SparseSparseMinimum",
        "Its registered gradient raises TypeError, since it takes too few arguments.",
    ),
):
    library(_ops).flaw("gradient", _text)
