"""The ops that have a gradient here, and for which TensorFlow registers None.

For any other op, a None in the registry is the program's wish, and wins.
"""

from dynops._core.schema.records import Running
from dynops._oplib.entry import library

library(
    "CTCBeamSearchDecoder CTCGreedyDecoder DrawBoundingBoxes ExtractGlimpse FakeQuantWithMinMaxArgsGradient",
    "FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient HSVToRGB LinSpace LoadAndRemapMatrix",
    "OneHot ParameterizedTruncatedNormal RaggedRange RandomShuffle Range ResizeBilinearGrad SparseAddGrad SparseConcat",
    "SparseMatrixZeros",
).add(Running(is_declared_flat=True))
