"""What opcheck finds in TensorFlow's own ops, and dynops leaves. Each is harmless, or cannot be known beforehand.

`describe` shows these as notes.
"""

from dynops._oplib.builds import before
from dynops._oplib.entry import library

# Only the resource or the variant knows what would be right, and no op can ask it.
_UNKNOWN_DTYPE = "Nothing tells beforehand the dtype of what {} holds, and the process ends if {} is another."
library("LookupTableExportV2").flaw("crash Tkeys Tvalues", _UNKNOWN_DTYPE.format("a mutable table", "Tkeys or Tvalues"))
library("RaggedTensorToVariantGradient").flaw("crash Tvalues", _UNKNOWN_DTYPE.format("a variant", "Tvalues"))
library("RaggedTensorToVariantGradient").flaw(
    "unwritten dense_values_shape",
    "If the variants hold too few values for 'dense_values_shape', some are unwritten.",
).flaw("crash dense_values_shape", "If they hold far too few, the process dies.")
library("ResourceAccumulatorApplyGradient ResourceAccumulatorTakeGradient").flaw(
    "crash gradient dtype", _UNKNOWN_DTYPE.format("an accumulator", "the gradient's")
)
if before("2.22"):
    library("MultiDeviceIteratorGetNextFromShard").flaw(
        "crash shard_num", "A shard that is not there ends the process."
    )

# The caller states a shape, and a graph believes it, as it believes `set_shape`. The values are right.
library("MultiDeviceIteratorGetNextFromShard UncompressElement").flaw(
    "shape output_shapes", "A graph trusts output_shapes, and the kernel does not check it."
)
library("TensorListGetItem").flaw("shape element_shape", "A graph trusts 'element_shape', and the kernel does not.")

# No pool has given these inputs.
library("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad").flaw(
    "gradient grad", "Its gradient holds only if 'orig_output' is what pooling 'orig_input' gives."
)

# The call is refused while it is traced.
library("LookupTableImportV2").flaw("graph", "A graph takes only a vector of keys; a dense table exports a matrix.")

# These gradients are no derivatives by design.
_STRAIGHT = "Its gradient treats the rounding as the identity, so it is not the derivative."
for _ops, _text in (
    ("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", _STRAIGHT),
    ("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4", _STRAIGHT),
    ("StopGradient", "Its gradient is None, which is what it is for."),
    ("Cholesky", "Its gradient is that for a symmetric matrix, though the kernel reads only the lower triangle."),
    ("Eig", "The phases of the vectors are arbitrary, so the gradient of 'v' holds for a loss that ignores them."),
    (
        "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
        "With is_training, the reserve spaces count as functions of 'x', which gets their share of the gradient.",
    ),
    (
        "StatelessParameterizedTruncatedNormal",
        "Its gradient is that of the distribution's quantiles, not of the samples that one seed gives.",
    ),
):
    library(_ops).flaw("gradient", _text)
