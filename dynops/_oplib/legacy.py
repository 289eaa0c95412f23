"""Replacements for removed ops, ops on refs, and ops that a successor mends."""

from dynops._core.schema.records import Docs
from dynops._oplib.entry import library

library("PlaceholderV2").add(Docs(replacement="Placeholder"))
library("TensorArrayScatter").add(Docs(replacement="TensorArrayScatterV3"))
library("TensorArrayConcat").add(Docs(replacement="TensorArrayConcatV3"))
library("TileGrad").add(Docs(replacement="Sum"))
library("RandomCrop").add(Docs(replacement=""))
library("Variable VariableV2").add(Docs(replacement="VarHandleOp"))
library("IsVariableInitialized").add(Docs(replacement="VarIsInitializedOp"))

library("ExtractGlimpse").add(Docs(replacement="ExtractGlimpseV2")).note(
    "Unless both 'centered' and 'normalized' are set, it cuts the glimpse at a shifted place. ExtractGlimpseV2, which "
    "tf.image.extract_glimpse runs, mends that."
)
library("QuantizeAndDequantizeV2").add(Docs(replacement="QuantizeAndDequantizeV4")).note(
    "Its gradient passes through values that were clipped to the range. That of QuantizeAndDequantizeV4 does not."
)
