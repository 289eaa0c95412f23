"""Ops that move, count or transform the elements of arrays."""

from dynops._core.schema.records import Docs, Running
from dynops._oplib.builds import ASSUMES_RANK, before
from dynops._oplib.entry import library
from dynops._repairs import gradient_states
from dynops._repairs.terms.term import STRETCH
from dynops._repairs.terms.vocabulary import among, attr, length, product, rank, shape, size, total, values, when

_MOST_AXES = [*range(8)]  # that a reduction's kernel takes
_SCATTERS = "ScatterNd TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin"
_IN_PLACE = (f"ResourceScatterNd{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max"))
library(_SCATTERS, *_IN_PLACE, "GatherNd ScatterNdNonAliasingAdd").allow(
    "bad_indices_policy", "", "DEFAULT", "ERROR", "IGNORE"
)

_BATCH = attr("batch_dims")
library("GatherV2").require(
    when(_BATCH != 0, (rank("indices") >= _BATCH) & (rank("indices") + _BATCH >= 0)),
    why="The batch dims are dims of 'indices', and TensorFlow reads them without asking if they are there.",
)

library("Cast").add(Running(converts={"SrcT": "DstT"}))
library("InplaceAdd InplaceSub InplaceUpdate").add(Running(writes_to_input=True))

library("Shape ShapeN Size Rank VariableShape ZerosLike OnesLike").add(Running(reads_only_shapes=True))
library("StopGradient").add(Running(is_stop=True))
library("PreventGradient").add(Docs(gradient=gradient_states.NONE))

library("ParallelConcat").require(
    length("values") == attr("shape")[0], why="Each fills one row of the result, and other rows stay unwritten."
)
library("SplitV").require(rank("size_splits") == 1, why=ASSUMES_RANK, in_graphs=True)

_AXES, _RANK = values("reduction_indices"), rank("input")
library("All Any Max Mean Min Prod Sum").require(
    when((size("reduction_indices") == _RANK) & (_RANK > 1), among(_AXES % _RANK, STRETCH(_MOST_AXES, None, _RANK))),
    why="A graph takes as many axes as the input has for all of them, where the kernel would refuse.",
    wording="no axis may be in 'axis' twice",
    in_graphs=True,
)

_LENGTHS = values("fft_length")
for _axes, _suffix in enumerate(("", "2D", "3D"), 1):
    _REAL = library(f"RFFT{_suffix} IRFFT{_suffix}")
    _REAL.require(when(size("input") > 0, _LENGTHS[-1] > 0), why="The kernel has no transform of length 0.")
    _REAL.require(
        when((product(shape("input")[:-_axes]) > 0) & (product(_LENGTHS) > 0), size("input") > 0),
        why="For an empty input the kernel never writes its result.",
    )

library("RaggedBincount SparseBincount").require(
    when((size("weights") > 0) & (attr("binary_output") == 0), size("weights") >= size("values")),
    why="The kernel reads a weight for each value.",
)
library("RandomIndexShuffle").require(
    attr("rounds") > 0,
    attr("rounds") % 2 == 0,
    why="The cipher takes its round keys in pairs, and reads past the last.",
)
_WEIGHTS, _REJECTS = attr("unigrams"), (attr("unique") != 0) & (length("unigrams") > 0) & (attr("distortion") > 0)
library("FixedUnigramCandidateSampler").require(
    when(_REJECTS, total(_WEIGHTS > 0) >= attr("num_sampled")),
    why="The kernel draws until it has that many different classes.",
    wording="with 'unique', at least 'num_sampled' of 'unigrams' must be positive",
).require(_WEIGHTS >= 0, why="The expected counts would be NaN.")
library("NearestNeighbors").require(
    values("k") >= 0, why="It is a dim of the result, and a negative one ends the process."
)

if before("2.22"):
    _IS_INDEX = "The kernel uses it as an index, and checks only its upper end."
    library("Transpose ConjugateTranspose").require(values("perm") >= 0, why=_IS_INDEX)
    library("RandomIndexShuffle").require(
        values("index") <= values("max_index"), why="The kernel encrypts it until it is in range, which may be never."
    )
    library("SparseBincount").require(values("values") >= 0, why=_IS_INDEX)
    library(_SCATTERS).require(rank("updates") >= rank("indices") - 1, why=ASSUMES_RANK)
    library("MatrixDiagV2 MatrixDiagV3 MatrixSetDiagV2 MatrixSetDiagV3").require(
        when(values("k")[0] != values("k")[-1], rank("diagonal") >= 2), why=ASSUMES_RANK
    )
