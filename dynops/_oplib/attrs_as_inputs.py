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

_SEEDS = {"seed": "seed", "seed2": "seed"}
for _op in ("Multinomial", "ParameterizedTruncatedNormal", "RandomUniform", "RandomUniformInt", "TruncatedNormal"):
    library(_op).as_inputs_of(f"Stateless{_op}", **_SEEDS)
library("RandomGamma").as_inputs_of("StatelessRandomGammaV2", **_SEEDS)
library("RandomPoisson RandomPoissonV2").as_inputs_of("StatelessRandomPoisson", **_SEEDS)
library("RandomStandardNormal").as_inputs_of("StatelessRandomNormal", **_SEEDS)
for _op in ("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2"):
    library(_op).as_inputs_of("StatelessSampleDistortedBoundingBox", **_SEEDS)
library("RandomShuffle").as_inputs_of("StatelessShuffle", seed="key", seed2="key")
