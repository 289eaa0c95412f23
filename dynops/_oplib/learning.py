"""Recurrent cells, normalisation, losses and solvers."""

from dynops._oplib.builds import before
from dynops._schema.rules import rules
from dynops._schema.terms import attr, dim, rank, size, values, when

_CELLS = dim("cs_prev", 1)
_GATES = ("i", "cs", "f", "o", "ci", "co", "cs_grad", "h_grad")
_PEEPHOLES = ("wci", "wcf", "wco")

_LSTM = rules("LSTMBlockCell LSTMBlockCellGrad BlockLSTM BlockLSTMV2 BlockLSTMGrad BlockLSTMGradV2")
_LSTM.require(*(rank(name) == 2 for name in ("cs_prev", "h_prev", "w")), *(rank(n) == 1 for n in ("b", *_PEEPHOLES)))
_LSTM.require(*(when(attr("use_peephole"), size(name) >= _CELLS) for name in _PEEPHOLES))
rules("LSTMBlockCell LSTMBlockCellGrad").require(rank("x") == 2)
rules("LSTMBlockCellGrad").require(*(rank(name) == 2 for name in _GATES))

_STEPS, _BATCH = values("seq_len_max"), dim("x", 1)
rules("BlockLSTM BlockLSTMV2 BlockLSTMGrad BlockLSTMGradV2").require(rank("x") == 3, _STEPS >= 0, dim("x", 0) >= _STEPS)
_GRAD = rules("BlockLSTMGrad BlockLSTMGradV2")
_GRAD.require(dim("cs_prev", 0) == _BATCH, dim("h_prev", 0) == _BATCH, dim("h_prev", 1) == _CELLS)
_GRAD.require(dim("w", 1) == 4 * _CELLS, size("b") == 4 * _CELLS)
for _name in (*_GATES, "h"):
    _GRAD.require(rank(_name) == 3, dim(_name, 0) >= _STEPS, dim(_name, 1) == _BATCH, dim(_name, 2) == _CELLS)

rules("CTCLoss").require(dim("inputs", 2) > 0)
rules("LRNGrad").require(rank("output_image") == 4)
rules("SdcaOptimizer SdcaOptimizerV2").require(size("sparse_weights") >= size("sparse_indices"))
rules("SdcaOptimizer SdcaOptimizerV2").set(writes_to_input=True)  # to `example_state_data`

if before("2.22"):
    # A single class is broadcast to none, and then the kernel takes the largest of no logits.
    for _one, _none in (("features", "labels"), ("labels", "features")):
        rules("SoftmaxCrossEntropyWithLogits").require(
            when((size(_one) > 0) & (rank(_none) > 0) & (dim(_one, -1) == 1), dim(_none, -1) > 0)
        )
