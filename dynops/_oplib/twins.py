"""The ops that take as an input what another takes as an attr, where they are not just versions of each other."""

from dynops._oplib.entry import library

for _kind in ("", "Gradient"):
    _ARGS = library(f"FakeQuantWithMinMaxArgs{_kind}")
    _ARGS.twin(f"FakeQuantWithMinMaxVars{_kind}", "min", "max")
    _ARGS.twin(f"FakeQuantWithMinMaxVarsPerChannel{_kind}", "min", "max")

library("StaticRegexFullMatch").twin("RegexFullMatch", "pattern")
library("StaticRegexReplace").twin("RegexReplace", "pattern", "rewrite")
library("EncodeJpeg").twin("EncodeJpegVariableQuality", "quality")
library("ParseSingleExample").twin("ParseExampleV2", "sparse_keys", "dense_keys")
library("SparseCross").twin("SparseCrossHashed", "num_buckets", hash_key="salt")
library("ApproxTopK TopKUnique TopKWithUnique").twin("TopKV2", "k")
library("Bucketize").twin("UpperBound", boundaries="sorted_inputs")
library("BoostedTreesCalculateBestFeatureSplit").twin(
    "BoostedTreesCalculateBestFeatureSplitV2", split_type="split_types"
)
for _op in ("SpaceToBatch", "BatchToSpace"):
    library(_op).twin(f"{_op}ND", block_size="block_shape")
for _op in ("EnqueueTPUEmbeddingArbitraryTensorBatch", "EnqueueTPUEmbeddingRaggedTensorBatch"):
    library(_op).twin(f"Dynamic{_op}", "device_ordinal")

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
    library(_ops).twin(f"Stateless{_stateless}", "seed", seed2="seed")
library("RandomShuffle").twin("StatelessShuffle", seed="key", seed2="key")
