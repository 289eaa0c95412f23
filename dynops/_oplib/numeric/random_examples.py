"""Random numbers: from seeds in attrs, from seeds in inputs, and from a generator's state."""

from dynops._oplib.example_kit import example, int64, noted, purpose
from dynops._oplib.scripts.source import let, tf

_SHAPE = [2, 3]
_TRUNCATED = [0.0, 10.0], [1.0, 2.0], [-1.0, 9.0], [1.0, 20.0]
_LOGITS = noted(tf.math.log([[0.1, 0.2, 0.7]]), "a row of classes for each distribution")
_COUNTS, _CHANCES = [10.0, 100.0], [0.5, 0.1]

example("RandomStandardNormal RandomUniform TruncatedNormal", _SHAPE, dtype=tf.float32)
purpose(
    "RandomStandardNormal",
    "Draws random numbers from the standard normal distribution, as for Gaussian noise (np.random.randn).",
)
purpose(
    "RandomUniform",
    "Draws random floats evenly between 0 and 1, as for a dropout mask or a coin flip (np.random.rand).",
)
purpose(
    "TruncatedNormal", "Draws Gaussian random numbers within two standard deviations of zero, as to initialize weights."
)

example("RandomUniformInt", [10], 1, noted(7, "never reached"), remark="Ten throws of a die.")
purpose("RandomUniformInt", "Draws random integers evenly from a range, like rolling dice (np.random.randint).")

example("NonDeterministicInts", [2], remark="Seeds from the operating system.")
purpose("NonDeterministicInts", "Gets unpredictable integers from the operating system, for use as seeds.")

example("RandomGamma RandomPoissonV2", [3], [1.0, 100.0], remark="Three samples of each of two distributions.")
purpose("RandomGamma", "Draws random numbers from gamma distributions (np.random.gamma).")
purpose("RandomPoissonV2", "Draws random counts from Poisson distributions (np.random.poisson).")

example("RandomShuffle", [[1, 1], [2, 2], [3, 3]], remark="Only the first axis is shuffled.")
purpose("RandomShuffle", "Puts the rows of a tensor in random order (np.random.permutation, torch.randperm).")

example("Multinomial", _LOGITS, 10)
purpose(
    "Multinomial",
    "Samples classes, such as the next token, at random by the probabilities that logits give: a categorical, "
    "weighted np.random.choice.",
)

example("ParameterizedTruncatedNormal", noted(_SHAPE, "a row for each distribution"), *_TRUNCATED)
purpose(
    "ParameterizedTruncatedNormal",
    "Draws Gaussian random numbers with given means and deviations, between given bounds.",
)

example("SobolSample", 2, 4, 0, remark="Four points that spread evenly over the unit square.")
purpose(
    "SobolSample", "Gives quasi-random points that cover a unit cube evenly: a Sobol sequence, for quasi-Monte Carlo."
)


_CLASSES = noted([[1], [2]], "those of each example in the batch")
_SAMPLING = {"num_true": 1, "num_sampled": 3, "unique": True, "range_max": 5}
for _kind in ("All", "LearnedUnigram", "LogUniform", "ThreadUnsafeUnigram", "Uniform", "FixedUnigram"):
    example(f"{_kind}CandidateSampler", _CLASSES, **_SAMPLING, unigrams=[5.0, 4.0, 3.0, 2.0, 1.0])
purpose("AllCandidateSampler", "Gives every class as a candidate, to test a sampled loss against the full one.")
purpose(
    "LearnedUnigramCandidateSampler",
    "Samples negative classes by how often it has seen each one, as for a sampled softmax.",
)
purpose(
    "LogUniformCandidateSampler",
    "Samples negative classes, such as words in order of frequency, by Zipf's law, as for a sampled softmax or NCE.",
)
purpose(
    "ThreadUnsafeUnigramCandidateSampler",
    "Samples negative classes by how often it has seen each one, for use by one thread only.",
)
purpose(
    "UniformCandidateSampler",
    "Samples negative classes with equal chances, with or without replacement, as for a sampled softmax.",
)
purpose(
    "FixedUnigramCandidateSampler",
    "Samples negative classes by given frequencies, as word2vec's negative sampling does.",
)

example("ComputeAccidentalHits", _CLASSES, [0, 2, 4], num_true=1, remark="Candidate 1 is the true class of example 1.")
purpose(
    "ComputeAccidentalHits",
    "Finds the sampled negative classes that happen to be true ones, so that a loss can leave them out.",
)


_SEED = noted([1, 2], "the same seed gives the same numbers")
example("StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal", _SHAPE, _SEED)
purpose(
    "StatelessRandomNormal", "Draws Gaussian random numbers that are reproducible: the same seed gives the same ones."
)
purpose(
    "StatelessRandomUniform",
    "Draws random floats between 0 and 1 that are reproducible, or deterministic: the same seed gives the same ones.",
)
purpose(
    "StatelessTruncatedNormal",
    "Draws Gaussian random numbers within two standard deviations, the same ones for the same seed.",
)

example("StatelessRandomUniformFullInt", [3], _SEED)
purpose(
    "StatelessRandomUniformFullInt",
    "Draws random integers over their dtype's whole range, the same ones for the same seed.",
)

example("StatelessRandomUniformInt", [10], _SEED, 1, noted(7, "never reached"))
purpose("StatelessRandomUniformInt", "Draws random integers from a range, the same ones for the same seed.")

_BY_COLUMN = noted([3, 2], "it ends in the shape of the parameters")
example("StatelessRandomGammaV2", _BY_COLUMN, _SEED, [1.0, 100.0])
purpose("StatelessRandomGammaV2", "Draws from gamma distributions, with the same numbers for the same seed.")

example("StatelessRandomPoisson", _BY_COLUMN, _SEED, [1.0, 100.0], dtype=tf.int32)
purpose("StatelessRandomPoisson", "Draws from Poisson distributions, with the same counts for the same seed.")

example("StatelessRandomBinomial", _BY_COLUMN, _SEED, _COUNTS, _CHANCES)
purpose(
    "StatelessRandomBinomial",
    "Draws the number of successes in coin flips, or Bernoulli trials, the same for the same seed "
    "(np.random.binomial).",
)

example("StatelessParameterizedTruncatedNormal", _BY_COLUMN, _SEED, *_TRUNCATED)
purpose(
    "StatelessParameterizedTruncatedNormal",
    "Draws Gaussian random numbers between given bounds, the same ones for the same seed.",
)

example("StatelessMultinomial", _LOGITS, 10, _SEED)
purpose(
    "StatelessMultinomial",
    "Samples classes from categorical distributions given by logits, the same ones for the same seed.",
)

example("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", [1, 2], remark="For the V2 ops of this family.")
purpose(
    "StatelessRandomGetKeyCounter",
    "Turns a seed into the key and the counter that the newer stateless random ops take.",
)
purpose(
    "StatelessRandomGetKeyCounterAlg",
    "Turns a seed into the key, the counter and the algorithm that the newer stateless random ops take.",
)

example("StatelessRandomGetAlg", remark="The algorithm that suits this device: 1 is Philox.")
purpose("StatelessRandomGetAlg", "Tells which algorithm for random numbers suits this device.")

example(
    "RandomIndexShuffle", [0, 1, 2, 3, 4], [1, 2, 3], 4, remark="Where each index goes in one permutation of 0 to 4."
)
purpose("RandomIndexShuffle", "Tells where an index goes in a random permutation, without building the permutation.")

example("RandomIndexShuffle", [1, 2], [[1, 2, 3], [4, 5, 6]], [5, 6])

_PHILOX = noted(1, "Philox")
_STATE = [42], [0, 0], _PHILOX
example("StatelessRandomNormalV2 StatelessRandomUniformV2 StatelessTruncatedNormalV2", _SHAPE, *_STATE)
purpose(
    "StatelessRandomNormalV2",
    "Draws reproducible Gaussian random numbers, from a seed in the form of a key and a counter.",
)
purpose(
    "StatelessRandomUniformV2",
    "Draws reproducible random floats between 0 and 1, from a seed in the form of a key and a counter.",
)
purpose(
    "StatelessTruncatedNormalV2",
    "Draws reproducible Gaussian numbers within two standard deviations, from a key and a counter.",
)

example("StatelessRandomUniformFullIntV2", [3], *_STATE)
purpose(
    "StatelessRandomUniformFullIntV2",
    "Draws reproducible integers over their dtype's whole range, from a key and a counter.",
)

example("StatelessRandomUniformIntV2", [10], *_STATE, 1, noted(7, "never reached"))
purpose("StatelessRandomUniformIntV2", "Draws reproducible random integers from a range, from a key and a counter.")

example("StatelessRandomGammaV3", _BY_COLUMN, *_STATE, [1.0, 100.0])
purpose("StatelessRandomGammaV3", "Draws reproducibly from gamma distributions, from a key and a counter.")

example("StatelessShuffle", [[1, 1], [2, 2], [3, 3]], *_STATE)
purpose("StatelessShuffle", "Puts the rows of a tensor in a reproducible random order, from a key and a counter.")


_GENERATOR = let("state", noted(tf.Variable(int64([0, 0, 42])), "a counter of 128 bits, and a key")), _PHILOX
example("StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform", *_GENERATOR, _SHAPE, dtype=tf.float32)
purpose("StatefulStandardNormalV2", "Draws Gaussian random numbers from a generator whose state is in a variable.")
purpose(
    "StatefulTruncatedNormal",
    "Draws Gaussian numbers within two standard deviations, from a generator whose state is in a variable.",
)
purpose("StatefulUniform", "Draws random floats between 0 and 1 from a generator whose state is in a variable.")

example("StatefulUniformFullInt", *_GENERATOR, [3])
purpose(
    "StatefulUniformFullInt",
    "Draws integers over their dtype's whole range, from a generator whose state is in a variable.",
)

example("StatefulUniformInt", *_GENERATOR, [10], 1, noted(7, "never reached"))
purpose("StatefulUniformInt", "Draws random integers in a range from a generator whose state is in a variable.")

example("StatefulRandomBinomial", *_GENERATOR, _BY_COLUMN, _COUNTS, _CHANCES)
purpose("StatefulRandomBinomial", "Draws from binomial distributions, with a generator whose state is in a variable.")

example("RngSkip RngReadAndSkip", *_GENERATOR, 2, remark="The counter moves on by 256 for each number that is skipped.")
purpose("RngSkip", "Moves a random generator's state ahead, as if some numbers had been drawn.")
purpose("RngReadAndSkip", "Returns a random generator's state, and moves it ahead as if some numbers had been drawn.")
