"""The ops that take as an input what another takes as an attr, where they are not just versions of each other."""

from dynops._schema.rules import rules

for _kind in ("", "Gradient"):
    _ARGS = rules(f"FakeQuantWithMinMaxArgs{_kind}")
    _ARGS.twin(f"FakeQuantWithMinMaxVars{_kind}", "min", "max")
    _ARGS.twin(f"FakeQuantWithMinMaxVarsPerChannel{_kind}", "min", "max")

rules("StaticRegexFullMatch").twin("RegexFullMatch", "pattern")
rules("StaticRegexReplace").twin("RegexReplace", "pattern", "rewrite")
rules("EncodeJpeg").twin("EncodeJpegVariableQuality", "quality")
rules("ParseSingleExample").twin("ParseExampleV2", "sparse_keys", "dense_keys")
rules("SparseCross").twin("SparseCrossHashed", "num_buckets", hash_key="salt")
rules("ApproxTopK TopKUnique TopKWithUnique").twin("TopKV2", "k")
rules("Bucketize").twin("UpperBound", boundaries="sorted_inputs")
rules("BoostedTreesCalculateBestFeatureSplit").twin("BoostedTreesCalculateBestFeatureSplitV2", split_type="split_types")
for _op in ("SpaceToBatch", "BatchToSpace"):
    rules(_op).twin(f"{_op}ND", block_size="block_shape")
for _op in ("EnqueueTPUEmbeddingArbitraryTensorBatch", "EnqueueTPUEmbeddingRaggedTensorBatch"):
    rules(_op).twin(f"Dynamic{_op}", "device_ordinal")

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
    rules(_ops).twin(f"Stateless{_stateless}", "seed", seed2="seed")
rules("RandomShuffle").twin("StatelessShuffle", seed="key", seed2="key")
