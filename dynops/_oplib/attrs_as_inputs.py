"""The ops that take as an input what another takes as an attr, where they are not just versions of each other."""

from dynops._oplib.entry import library

for _kind in ("", "Gradient"):
    _ARGS = library(f"FakeQuantWithMinMaxArgs{_kind}")
    _ARGS.as_inputs_of(f"FakeQuantWithMinMaxVars{_kind}", "min", "max")
    _ARGS.as_inputs_of(f"FakeQuantWithMinMaxVarsPerChannel{_kind}", "min", "max")

library("StaticRegexFullMatch").as_inputs_of("RegexFullMatch", "pattern")
library("StaticRegexReplace").as_inputs_of("RegexReplace", "pattern", "rewrite")
library("EncodeJpeg").as_inputs_of("EncodeJpegVariableQuality", "quality")
library("ParseSingleExample").as_inputs_of("ParseExampleV2", "sparse_keys", "dense_keys")
library("SparseCross").as_inputs_of("SparseCrossHashed", "num_buckets", hash_key="salt")
library("ApproxTopK TopKUnique TopKWithUnique").as_inputs_of("TopKV2", "k")
library("Bucketize").as_inputs_of("UpperBound", boundaries="sorted_inputs")
library("BoostedTreesCalculateBestFeatureSplit").as_inputs_of(
    "BoostedTreesCalculateBestFeatureSplitV2", split_type="split_types"
)
for _op in ("SpaceToBatch", "BatchToSpace"):
    library(_op).as_inputs_of(f"{_op}ND", block_size="block_shape")
for _op in ("EnqueueTPUEmbeddingArbitraryTensorBatch", "EnqueueTPUEmbeddingRaggedTensorBatch"):
    library(_op).as_inputs_of(f"Dynamic{_op}", "device_ordinal")

for _ops, _stateless in (
    ("Multinomial", "Multinomial"),
    ("ParameterizedTruncatedNormal", "ParameterizedTruncatedNormal"),
    ("RandomGamma", "RandomGammaV2"),
    ("RandomPoisson RandomPoissonV2", "RandomPoisson"),
    ("RandomStandardNormal", "RandomNormal"),
    ("RandomUniform", "RandomUniform"),
    ("RandomUniformInt", "RandomUniformInt"),
    ("SampleDistortedBoundingBox SampleDistortedBoundingBoxV2", "SampleDistortedBoundingBox"),
    ("TruncatedNormal", "TruncatedNormal"),
):
    library(_ops).as_inputs_of(f"Stateless{_stateless}", "seed", seed2="seed")
library("RandomShuffle").as_inputs_of("StatelessShuffle", seed="key", seed2="key")
