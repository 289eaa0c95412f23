"""The ops that touch nothing but their tensors, though their OpDefs leave that open. Keras' safe mode takes them.

A string can name a file, a server or a resource, and a stateful op can do anything. So an op with a string input, a
free-text attr or state is refused unless it is here.
"""

_TEXT = (
    "Add AsString ReduceJoin RegexFullMatch RegexReplace StaticRegexFullMatch StaticRegexReplace Reverse ReverseV2",
    "StringFormat StringJoin StringLength StringLower StringNGrams StringSplit StringSplitV2 StringStrip",
    "StringToNumber StringUpper StringToHashBucket StringToHashBucketFast StringToHashBucketStrong Substr",
    "UnsortedSegmentJoin ShardedFilename ShardedFilespec Fingerprint SdcaFprint SparseCross SparseCrossV2",
    "SparseCrossHashed RaggedCross SetSize DenseToDenseSetOperation DenseToSparseSetOperation",
    "SparseToSparseSetOperation",
)
# A summary op only returns the message.
_CODECS = (
    "DecodeAndCropJpeg DecodeBase64 DecodeBmp DecodeCSV DecodeCompressed DecodeGif DecodeImage DecodeJSONExample",
    "DecodeJpeg DecodeJxl DecodePaddedRaw DecodePng DecodeRaw DecodeWav DecodeWebP EncodeBase64 EncodeJpeg",
    "ExtractJpegShape DeserializeSparse DeserializeManySparse ParseExample ParseExampleV2 ParseSequenceExample",
    "ParseSequenceExampleV2 ParseSingleExample ParseSingleSequenceExample ParseTensor AudioSummary HistogramSummary",
    "ImageSummary MergeSummary ScalarSummary TensorSummary AudioSummaryV2 TensorSummaryV2",
    "CompositeTensorVariantFromComponents CompositeTensorVariantToComponents",
)
# Their strings are equations, layouts, labels or serialised settings.
_ARITHMETIC = (
    "Einsum DataFormatDimMap DataFormatVecPermute PreventGradient Copy CopyHost",
    "BoostedTreesCalculateBestFeatureSplitV2 UniformQuantizedConvolution UniformQuantizedConvolutionHybrid XlaConv",
    "XlaConvV2 XlaDot XlaDotV2 XlaEinsum XlaGather XlaSharding XlaSpmdFullToShardShape XlaSpmdShardToFullShape XlaSvd",
    "_FusedBatchNormEx _FusedBatchNormGradEx _FusedConv2D _FusedConv3D _FusedDepthwiseConv2dNative _FusedMatMul",
    "_FusedQuantizedConv2D _FusedQuantizedDepthwiseConv2D _QuantizedMatMul _UnaryOpsComposition",
)
# Their only state is a generator of random numbers, or counts that the kernel keeps to itself.
_RANDOM = (
    "RandomCrop RandomGamma RandomPoisson RandomPoissonV2 RandomShuffle RandomStandardNormal RandomUniform",
    "RandomUniformInt Multinomial TruncatedNormal ParameterizedTruncatedNormal SampleDistortedBoundingBox",
    "SampleDistortedBoundingBoxV2 AllCandidateSampler LearnedUnigramCandidateSampler LogUniformCandidateSampler",
    "ThreadUnsafeUnigramCandidateSampler UniformCandidateSampler CudnnRNN CudnnRNNV2 CudnnRNNV3 CudnnRNNBackprop",
    "CudnnRNNBackpropV2 CudnnRNNBackpropV3",
)
_DATASETS = (
    "BatchDataset ConcatenateDataset PaddedBatchDataset ParallelBatchDataset ParseExampleDataset PrefetchDataset",
    "RepeatDataset ShardDataset ShuffleDataset ShuffleAndRepeatDataset SkipDataset TakeDataset UnbatchDataset",
    "UniqueDataset WindowDataset ZipDataset AssertNextDataset AssertPrevDataset WeightedFlatMapDataset BatchDatasetV2",
    "PaddedBatchDatasetV2 ParseExampleDatasetV2 DatasetCardinality DatasetToGraph ExperimentalAssertNextDataset",
    "ExperimentalParseExampleDataset",
)
# These are contained as long as some attrs match these patterns.
HARMLESS_ATTRS = {
    "FixedUnigramCandidateSampler": {"vocab_file": ""},
    **{op: {"debug_urls": "(?!)"} for op in ("DebugIdentity", "DebugNanCount", "DebugNumericSummary")},  # no URL is
    **{op: {"descriptor_source": "|local://|bytes://.*"} for op in ("DecodeProtoV2", "EncodeProto")},  # else a path
    **{
        op: {"input_encoding": r"[^/\\]*"}  # ICU loads files
        for op in ("UnicodeDecode", "UnicodeDecodeWithOffsets", "UnicodeTranscode")
    },
}
CONTAINED = frozenset(" ".join((*_TEXT, *_CODECS, *_ARITHMETIC, *_RANDOM, *_DATASETS, *HARMLESS_ATTRS)).split())
