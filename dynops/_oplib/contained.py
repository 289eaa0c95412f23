"""The ops that touch nothing but their tensors, though their OpDefs leave that open. Keras' safe mode takes them.

A string can name a file, a server or a resource, and a stateful op can do anything. So an op with a string input, a
free-text attr or state is refused unless it is here.
"""

from dynops._oplib.entry import library
from dynops._schema.records import Layers


def _each(pattern: str, parts: str) -> str:
    return " ".join(pattern.replace("*", part) for part in parts.split(","))


_TEXT = (
    "Add AsString ReduceJoin RegexFullMatch RegexReplace StaticRegexFullMatch StaticRegexReplace Reverse ReverseV2",
    _each("String*", "Format,Join,Length,Lower,NGrams,Split,SplitV2,Strip,ToNumber,Upper"),
    _each("StringToHashBucket*", ",Fast,Strong"),
    "Substr UnsortedSegmentJoin ShardedFilename ShardedFilespec Fingerprint SdcaFprint",
    "SparseCross SparseCrossV2 SparseCrossHashed RaggedCross SetSize",
    _each("*SetOperation", "DenseToDense,DenseToSparse,SparseToSparse"),
)
_CODECS = (
    _each("Decode*", "AndCropJpeg,Base64,Bmp,CSV,Compressed,Gif,Image,JSONExample,Jpeg,Jxl,PaddedRaw,Png,Raw,Wav,WebP"),
    "EncodeBase64 EncodeJpeg ExtractJpegShape DeserializeSparse DeserializeManySparse",
    _each("Parse*", "Example,ExampleV2,SequenceExample,SequenceExampleV2,SingleExample,SingleSequenceExample,Tensor"),
    _each("*Summary", "Audio,Histogram,Image,Merge,Scalar,Tensor"),  # these only return the message
    "AudioSummaryV2 TensorSummaryV2",
    _each("CompositeTensorVariant*Components", "From,To"),
)
# Their strings are equations, layouts, labels or serialised settings.
_ARITHMETIC = (
    "Einsum DataFormatDimMap DataFormatVecPermute PreventGradient Copy CopyHost",
    "BoostedTreesCalculateBestFeatureSplitV2 UniformQuantizedConvolution UniformQuantizedConvolutionHybrid",
    _each("Xla*", "Conv,ConvV2,Dot,DotV2,Einsum,Gather,Sharding,SpmdFullToShardShape,SpmdShardToFullShape,Svd"),
    _each("_Fused*", "BatchNormEx,BatchNormGradEx,Conv2D,Conv3D,DepthwiseConv2dNative,MatMul"),
    "_FusedQuantizedConv2D _FusedQuantizedDepthwiseConv2D _QuantizedMatMul _UnaryOpsComposition",
)
# Their only state is a generator of random numbers, or counts that the kernel keeps to itself.
_RANDOM = (
    _each("Random*", "Crop,Gamma,Poisson,PoissonV2,Shuffle,StandardNormal,Uniform,UniformInt"),
    "Multinomial TruncatedNormal ParameterizedTruncatedNormal SampleDistortedBoundingBox SampleDistortedBoundingBoxV2",
    _each("*CandidateSampler", "All,LearnedUnigram,LogUniform,ThreadUnsafeUnigram,Uniform"),
    _each("CudnnRNN*", ",V2,V3,Backprop,BackpropV2,BackpropV3"),
)
_DATASETS = (
    _each("*Dataset", "Batch,Concatenate,PaddedBatch,ParallelBatch,ParseExample,Prefetch,Repeat,Shard,Shuffle"),
    _each("*Dataset", "ShuffleAndRepeat,Skip,Take,Unbatch,Unique,Window,Zip,AssertNext,AssertPrev,WeightedFlatMap"),
    _each("*DatasetV2", "Batch,PaddedBatch,ParseExample"),
    "DatasetCardinality DatasetToGraph ExperimentalAssertNextDataset ExperimentalParseExampleDataset",
)
library(*_TEXT, *_CODECS, *_ARITHMETIC, *_RANDOM, *_DATASETS).add(Layers(is_contained=True))

for _ops, _attr, _harmless in (
    ("FixedUnigramCandidateSampler", "vocab_file", ""),
    ("DebugIdentity DebugNanCount DebugNumericSummary", "debug_urls", "(?!)"),  # no URL is
    ("DecodeProtoV2 EncodeProto", "descriptor_source", "|local://|bytes://.*"),  # anything else is a path
    (
        "UnicodeDecode UnicodeDecodeWithOffsets UnicodeTranscode",
        "input_encoding",
        r"[^/\\]*",
    ),  # ICU may load it by name
):
    library(_ops).add(Layers(is_contained=True, harmless={_attr: _harmless}))
