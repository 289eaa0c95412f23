"""Random numbers: from seeds in attrs, from seeds in inputs, and from a generator's state."""

from dynops._examples.source import let, tf
from dynops._oplib.examples.kit import example, int64, noted

_SHAPE = [2, 3]
_TRUNCATED = [0.0, 10.0], [1.0, 2.0], [-1.0, 9.0], [1.0, 20.0]
_LOGITS = noted(tf.math.log([[0.1, 0.2, 0.7]]), "a row of classes for each distribution")
_COUNTS, _CHANCES = [10.0, 100.0], [0.5, 0.1]

example("RandomStandardNormal RandomUniform TruncatedNormal", _SHAPE, dtype=tf.float32)
example("RandomUniformInt", [10], 1, noted(7, "never reached"), remark="Ten throws of a die.")
example("NonDeterministicInts", [2], remark="Seeds from the operating system.")
example("RandomGamma RandomPoissonV2", [3], [1.0, 100.0], remark="Three samples of each of two distributions.")
example("RandomShuffle", [[1, 1], [2, 2], [3, 3]], remark="Only the first axis is shuffled.")
example("Multinomial", _LOGITS, 10)
example("ParameterizedTruncatedNormal", noted(_SHAPE, "a row for each distribution"), *_TRUNCATED)
example("SobolSample", 2, 4, 0, remark="Four points that spread evenly over the unit square.")

_CLASSES = noted([[1], [2]], "those of each example in the batch")
_SAMPLING = {"num_true": 1, "num_sampled": 3, "unique": True, "range_max": 5}
for _kind in ("All", "LearnedUnigram", "LogUniform", "ThreadUnsafeUnigram", "Uniform", "FixedUnigram"):
    example(f"{_kind}CandidateSampler", _CLASSES, **_SAMPLING, unigrams=[5.0, 4.0, 3.0, 2.0, 1.0])
example("ComputeAccidentalHits", _CLASSES, [0, 2, 4], num_true=1, remark="Candidate 1 is the true class of example 1.")

_SEED = noted([1, 2], "the same seed gives the same numbers")
example("StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal", _SHAPE, _SEED)
example("StatelessRandomUniformFullInt", [3], _SEED)
example("StatelessRandomUniformInt", [10], _SEED, 1, noted(7, "never reached"))
_BY_COLUMN = noted([3, 2], "it ends in the shape of the parameters")
example("StatelessRandomGammaV2", _BY_COLUMN, _SEED, [1.0, 100.0])
example("StatelessRandomPoisson", _BY_COLUMN, _SEED, [1.0, 100.0], dtype=tf.int32)
example("StatelessRandomBinomial", _BY_COLUMN, _SEED, _COUNTS, _CHANCES)
example("StatelessParameterizedTruncatedNormal", _BY_COLUMN, _SEED, *_TRUNCATED)
example("StatelessMultinomial", _LOGITS, 10, _SEED)
example("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", [1, 2], remark="For the V2 ops of this family.")
example("StatelessRandomGetAlg", remark="The algorithm that suits this device: 1 is Philox.")
example(
    "RandomIndexShuffle", [0, 1, 2, 3, 4], [1, 2, 3], 4, remark="Where each index goes in one permutation of 0 to 4."
)
example("RandomIndexShuffle", [1, 2], [[1, 2, 3], [4, 5, 6]], [5, 6])

_PHILOX = noted(1, "Philox")
_STATE = [42], [0, 0], _PHILOX
example("StatelessRandomNormalV2 StatelessRandomUniformV2 StatelessTruncatedNormalV2", _SHAPE, *_STATE)
example("StatelessRandomUniformFullIntV2", [3], *_STATE)
example("StatelessRandomUniformIntV2", [10], *_STATE, 1, noted(7, "never reached"))
example("StatelessRandomGammaV3", _BY_COLUMN, *_STATE, [1.0, 100.0])
example("StatelessShuffle", [[1, 1], [2, 2], [3, 3]], *_STATE)

_GENERATOR = let("state", noted(tf.Variable(int64([0, 0, 42])), "a counter of 128 bits, and a key")), _PHILOX
example("StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform", *_GENERATOR, _SHAPE, dtype=tf.float32)
example("StatefulUniformFullInt", *_GENERATOR, [3])
example("StatefulUniformInt", *_GENERATOR, [10], 1, noted(7, "never reached"))
example("StatefulRandomBinomial", *_GENERATOR, _BY_COLUMN, _COUNTS, _CHANCES)
example("RngSkip RngReadAndSkip", *_GENERATOR, 2, remark="The counter moves on by 256 for each number that is skipped.")
