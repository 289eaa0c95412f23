"""Recurrent cells, normalisation, losses and solvers."""

from dynops._core.schema.records import Running
from dynops._oplib.builds import ASSUMES_RANK, ASSUMES_SIZE, before
from dynops._oplib.entry import library
from dynops._repairs.terms.vocabulary import attr, dim, rank, size, values, when

_CELLS = dim("cs_prev", 1)
_GATES = ("i", "cs", "f", "o", "ci", "co", "cs_grad", "h_grad")
_PEEPHOLES = ("wci", "wcf", "wco")

library("LSTMBlockCell LSTMBlockCellGrad BlockLSTMGrad BlockLSTMGradV2").require(
    *(when(attr("use_peephole"), size(name) >= _CELLS) for name in _PEEPHOLES),
    why="The kernel reads a weight for each cell.",
)
library("LSTMBlockCell LSTMBlockCellGrad").require(
    *(rank(name) == 2 for name in ("x", "cs_prev", "h_prev", "w")), why=ASSUMES_RANK
)
library("LSTMBlockCellGrad").require(
    *(rank(name) == 1 for name in ("b", *_PEEPHOLES)), *(rank(name) == 2 for name in _GATES), why=ASSUMES_RANK
)

_STEPS, _BATCH = values("seq_len_max"), dim("x", 1)
_BY_STEP = "The kernel takes a slice for each step, without asking if it is there."
_BLOCKS = library("BlockLSTM BlockLSTMV2 BlockLSTMGrad BlockLSTMGradV2")
_BLOCKS.require(_STEPS >= 0, dim("x", 0) >= _STEPS, why=_BY_STEP)
_GRAD, _BY_TIME = library("BlockLSTMGrad BlockLSTMGradV2"), (*_GATES, "h")
_GRAD.require(*(rank(name) == 3 for name in _BY_TIME), why=ASSUMES_RANK)
_GRAD.require(*(dim(name, 0) >= _STEPS for name in _BY_TIME), why=_BY_STEP)
_GRAD.require(
    dim("cs_prev", 0) == _BATCH,
    dim("h_prev", 0) == _BATCH,
    dim("h_prev", 1) == _CELLS,
    dim("w", 1) == 4 * _CELLS,
    size("b") == 4 * _CELLS,
    *(dim(name, axis) == count for name in _BY_TIME for axis, count in ((1, _BATCH), (2, _CELLS))),
    why=ASSUMES_SIZE,
)

library("LSTMBlockCellGrad").require(
    *(size(name) == _CELLS for name in _PEEPHOLES),
    why="Its gradient gets its shape, where a graph expects an entry for each cell.",
    in_graphs=True,
)
library("FusedBatchNormV3 FusedBatchNormGradV3").require(
    when((attr("data_format") == "NDHWC") | (attr("data_format") == "NCDHW"), rank("x") == 5),
    why="The kernel would take it for another layout.",
)
library("CTCLoss").require(dim("inputs", 2) > 0, why="The kernel reads the last class, which is the blank.")
library("LRNGrad").require(rank("output_image") == 4, why=ASSUMES_RANK)
_SDCA = library("SdcaOptimizer SdcaOptimizerV2").add(Running(writes_to_input=True))  # to `example_state_data`
_SDCA.require(size("sparse_weights") >= size("sparse_indices"), why="The kernel reads a weight for each index.")
_SDCA.require(size("sparse_feature_values") >= size("sparse_feature_indices"), why="It reads a value for each feature.")
_SDCA.require(dim("dense_features", 0) >= size("example_weights"), why="The kernel reads a row for each example.")

if before("2.22"):
    for _one, _none in (("features", "labels"), ("labels", "features")):
        library("SoftmaxCrossEntropyWithLogits").require(
            when((size(_one) > 0) & (rank(_none) > 0) & (dim(_one, -1) == 1), dim(_none, -1) > 0),
            why="A single class is broadcast to none, and then the kernel takes the largest of no logits.",
        )
