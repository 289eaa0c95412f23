"""Recurrent cells."""

import functools
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dynops._oplib.builds import ASSUMES_RANK, ASSUMES_SIZE, MISSHAPES
from dynops._oplib.entry import after, library
from dynops._oplib.gradient_kit import give, run, with_control_flow
from dynops._oplib.long_sums import FLOAT16, SHORT, gradient_adds_up, long_sum
from dynops._oplib.outputs import keep_inputs, zero_unless
from dynops._oplib.plain_ops import dims, in_plain_ops
from dynops._repairs import gradients
from dynops._repairs.gradients import Upstream
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import InPrograms, Registered
from dynops._repairs.terms.vocabulary import attr, dim, rank, size, values, when

_CELLS = dim("cs_prev", 1)
_READ_BY_GRADIENTS = ("i", "cs", "f", "o", "ci", "co", "cs_grad", "h_grad")
_PEEPHOLES = ("wci", "wcf", "wco")

library("LSTMBlockCell LSTMBlockCellGrad BlockLSTMGrad BlockLSTMGradV2").require(
    *(when(attr("use_peephole"), size(name) >= _CELLS) for name in _PEEPHOLES),
    why="The kernel reads a weight for each cell.",
)
library("LSTMBlockCell LSTMBlockCellGrad").require(
    *(rank(name) == 2 for name in ("x", "cs_prev", "h_prev", "w")), why=ASSUMES_RANK
)
library("LSTMBlockCellGrad").require(
    *(rank(name) == 1 for name in ("b", *_PEEPHOLES)),
    *(rank(name) == 2 for name in _READ_BY_GRADIENTS),
    why=ASSUMES_RANK,
)

_STEPS, _BATCH = values("seq_len_max"), dim("x", 1)
_BY_STEP = "The kernel takes a slice for each step, without asking if it is there."
_ALL_BLOCKS = library("BlockLSTM BlockLSTMV2 BlockLSTMGrad BlockLSTMGradV2")
_ALL_BLOCKS.require(_STEPS >= 0, dim("x", 0) >= _STEPS, why=_BY_STEP)
_GRAD, _BY_TIME = library("BlockLSTMGrad BlockLSTMGradV2"), (*_READ_BY_GRADIENTS, "h")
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


_GATES = ("i", "f", "o", "ci", "co")


@after(
    "BlockLSTM BlockLSTMV2",
    values("seq_len_max") < dim("x", 0),
    cause=MISSHAPES,
    in_programs=InPrograms.WHEN_READ,
    outputs=_GATES,
)
def _steps_not_run(call: KernelCall) -> Any:
    """The kernel zeroes them only in `cs` and `h`."""
    is_run = tf.range(tf.shape(call["x"], tf.int64)[0]) < call["seq_len_max"]
    return zero_unless(is_run[:, None, None], call, *_GATES)


keep_inputs("LSTMBlockCellGrad", "wci wcf wco", attr("use_peephole") != 0)


_SAVED = ("i", "cs", "f", "o", "ci", "co", "h")  # the outputs of an LSTM
_WEIGHTS = ("w", "wci", "wcf", "wco", "b")


@in_plain_ops("GRUBlockCell", gradient=True)
def _gru(call: KernelCall) -> Any:
    x, h = call["x"], call["h_prev"]
    r, u = tf.split(tf.sigmoid(tf.concat([x, h], 1) @ call["w_ru"] + call["b_ru"]), 2, 1)
    c = tf.tanh(tf.concat([x, h * r], 1) @ call["w_c"] + call["b_c"])
    return r, u, c, u * h + (1 - u) * c


@in_plain_ops("GRUBlockCellGrad", gradient=True)
def _gru_grad(call: KernelCall) -> Any:
    h, r, u, c, d_h = (call[name] for name in ("h_prev", "r", "u", "c", "d_h"))
    sizes = [tf.shape(call["x"])[1], tf.shape(h)[1]]
    d_c = d_h * (1 - u) * (1 - c * c)
    by_c, d_hr = tf.split(tf.matmul(d_c, call["w_c"], transpose_b=True), sizes, 1)
    d_ru = tf.concat([d_hr * h * r * (1 - r), d_h * (h - c) * u * (1 - u)], 1)
    by_ru, d_h_prev = tf.split(tf.matmul(d_ru, call["w_ru"], transpose_b=True), sizes, 1)
    return by_c + by_ru, d_h_prev + d_hr * r + d_h * u, d_c, d_ru


def _step(call: KernelCall, of_x: tf.Tensor, cs_prev: tf.Tensor, h_prev: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """The outputs of an LSTM for one step. `of_x` is what its input and the bias add to the gates."""
    attrs = call.node.attrs
    i, second, third, o = tf.split(of_x + h_prev @ call["w"][-dims(h_prev, 2)[1] :], 4, 1)
    f, ci = (second, third) if call.node.spec.name.endswith("V2") else (third, second)
    if attrs["use_peephole"]:
        i, f = i + cs_prev * call["wci"], f + cs_prev * call["wcf"]
    i, f, ci = tf.sigmoid(i), tf.sigmoid(f + attrs.get("forget_bias", 0.0)), tf.tanh(ci)
    cs = ci * i + cs_prev * f
    if attrs["cell_clip"] > 0:
        cs = tf.clip_by_value(cs, -attrs["cell_clip"], attrs["cell_clip"])
    o, co = tf.sigmoid(o + cs * call["wco"] if attrs["use_peephole"] else o), tf.tanh(cs)
    return i, cs, f, o, ci, co, co * o


def _of_x(call: KernelCall) -> tf.Tensor:
    return call["x"] @ call["w"][: -dims(call["h_prev"], 2)[1]] + call["b"]


@in_plain_ops("LSTMBlockCell")
def _cell(call: KernelCall) -> Any:
    return _step(call, _of_x(call), call["cs_prev"], call["h_prev"])


def _through_time(call: KernelCall) -> list[tf.Tensor]:
    """All steps are run, since XLA needs to know their number."""

    def step(earlier: Any, of_x: tf.Tensor) -> Any:
        found = _step(call, of_x, earlier[1], earlier[6])
        return tuple(tf.ensure_shape(new, old.shape) for new, old in zip(found, earlier))

    is_run = (tf.range(tf.shape(call["x"], tf.int64)[0]) < call["seq_len_max"])[:, None, None]
    steps = tf.scan(step, _of_x(call), (*[call["cs_prev"]] * 6, call["h_prev"]))
    return [tf.where(is_run, each, 0) for each in steps]


@in_plain_ops("BlockLSTM BlockLSTMV2", takes_any_size=False)
def _block(call: KernelCall) -> Any:
    """XLA cannot compile the gradient of a loop that lies in another function, so that is a loop of its own."""

    @tf.custom_gradient
    def of_floats(*floats: tf.Tensor) -> Any:
        inputs = [call["seq_len_max"], *floats]
        ran = KernelCall(call.node, inputs, _through_time(KernelCall(call.node, inputs, [])))
        return ran.outputs, lambda *upstream: _back_through_time(
            ran, dict(zip(_SAVED, gradients.filled(ran, upstream)))
        )

    return of_floats(*call.inputs[1:])


def _back_one_step(call: KernelCall, at: Mapping[str, Any], given: Mapping[str, Any]) -> tuple[tf.Tensor, tf.Tensor]:
    """The gradients of the previous cell state and of the gates, from the step's values and its outputs' gradients."""
    i, f, o, ci, co = (at[name] for name in ("i", "f", "o", "ci", "co"))
    wci, wcf, wco = (call[name] if call["use_peephole"] else 0 for name in ("wci", "wcf", "wco"))
    d_o = o * (1 - o) * (given["h"] * co + given.get("o", 0))
    d_cs = (1 - co * co) * (given["h"] * o + given.get("co", 0)) + given["cs"] + d_o * wco
    if (clip := call.node.attrs.get("cell_clip", 0)) > 0:
        d_cs *= tf.cast(abs(at["cs"]) < clip, d_cs.dtype)
    d_ci = (1 - ci * ci) * (d_cs * i + given.get("ci", 0))
    d_f = f * (1 - f) * (d_cs * at["cs_prev"] + given.get("f", 0))
    d_i = i * (1 - i) * (d_cs * ci + given.get("i", 0))
    middle = [d_f, d_ci] if call.node.spec.name.endswith("V2") else [d_ci, d_f]
    return d_cs * f + d_i * wci + d_f * wcf, tf.concat([d_i, *middle, d_o], -1)


def _of_weights(call: KernelCall, at: Mapping[str, Any], gates: tf.Tensor) -> list[tf.Tensor]:
    """In the order of `_WEIGHTS`. The values and the gates' gradients have a row for each example and step."""
    d_i, second, third, d_o = tf.split(gates, 4, 1)
    d_f = second if call.node.spec.name.endswith("V2") else third
    peepholes = [tf.reduce_sum(each, 0) for each in (d_i * at["cs_prev"], d_f * at["cs_prev"], d_o * at["cs"])]
    if not call["use_peephole"]:
        peepholes = [tf.zeros_like(call[name]) for name in _WEIGHTS[1:4]]
    return [
        tf.matmul(tf.concat([at["x"], at["h_prev"]], 1), gates, transpose_a=True),
        *peepholes,
        tf.reduce_sum(gates, 0),
    ]


def _of_inputs(call: KernelCall, gates: tf.Tensor) -> list[tf.Tensor]:
    """Of `x` and of the previous output."""
    return list(tf.split(tf.matmul(gates, call["w"], transpose_b=True), [-1, tf.shape(call["h_prev"])[1]], 1))


def _of_cell(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
    at = {name: call[name] for name in ("x", "cs_prev", "h_prev", *_SAVED)}
    cs_prev, gates = _back_one_step(call, at, dict(zip(_SAVED, gradients.filled(call, upstream))))
    found = zip(("x", "h_prev", *_WEIGHTS), (*_of_inputs(call, gates), *_of_weights(call, at, gates)))
    return {"cs_prev": cs_prev, **dict(found)}


give("LSTMBlockCell", _of_cell)


@in_plain_ops("LSTMBlockCellGrad", gradient=True)
def _cell_grad(call: KernelCall) -> Any:
    at = {name: call[name] for name in ("x", "cs_prev", "h_prev", *_SAVED[:-1])}
    cs_prev, gates = _back_one_step(call, at, {"cs": call["cs_grad"], "h": call["h_grad"]})
    return cs_prev, gates, *_of_weights(call, at, gates)[1:4]


def _back_through_time(call: KernelCall, given: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
    """In the order of the float inputs. `given` has the gradients of some outputs, `cs` and `h` among them."""
    x = call["x"]
    is_run = (tf.range(tf.shape(x, tf.int64)[0]) < call["seq_len_max"])[:, None, None]

    def as_run(steps: tf.Tensor) -> tf.Tensor:
        return tf.where(is_run, steps, tf.zeros([], steps.dtype))

    at = {name: as_run(call[name]) for name in ("x", *_SAVED)}
    at |= {f"{name}_prev": tf.concat([call[f"{name}_prev"][None], at[name][:-1]], 0) for name in ("cs", "h")}

    def step(later: Any, now: Any) -> Any:
        values, own = now
        cs_prev, gates = _back_one_step(call, values, own | {"cs": own["cs"] + later[0], "h": own["h"] + later[1]})
        found = cs_prev, _of_inputs(call, gates)[1], gates
        return tuple(tf.ensure_shape(new, old.shape) for new, old in zip(found, later))

    zeros = tf.zeros_like(call["cs_prev"])
    steps = at, {name: as_run(each) for name, each in given.items()}
    last = zeros, zeros, tf.concat([zeros] * 4, 1)
    cs_prev, h_prev, gates = tf.scan(step, steps, last, reverse=True, infer_shape=False)

    def rows(tensor: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tensor, [-1, tf.shape(tensor)[2]])

    weights = _of_weights(call, {name: rows(each) for name, each in at.items()}, rows(gates))
    return [tf.reshape(_of_inputs(call, rows(gates))[0], tf.shape(x)), cs_prev[0], h_prev[0], *weights]


_FLOAT_INPUTS = ("x", "cs_prev", "h_prev", *_WEIGHTS)


_BLOCKS = "BlockLSTM BlockLSTMV2"


def _by_the_kernel(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
    """From `cs` and `h`. It knows nothing of clipping, and gets the peepholes' gradients wrong."""
    backward = "BlockLSTMGradV2" if call.node.spec.name.endswith("V2") else "BlockLSTMGrad"
    cs, h = (tf.zeros_like(call["h"]) if each is None else each for each in (upstream[1], upstream[6]))
    return dict(zip(_FLOAT_INPUTS, run(backward, call, **{name: call[name] for name in _SAVED}, cs_grad=cs, h_grad=h)))


def _of_block(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
    given = {name: each for name, each in zip(_SAVED, upstream) if each is not None}
    zeros = {name: tf.zeros_like(call[name]) for name in ("cs", "h") if name not in given}
    return dict(zip(_FLOAT_INPUTS, with_control_flow(_back_through_time, call, given | zeros)))


def _has_clipped(call: KernelCall) -> tf.Tensor:
    return tf.reduce_any(abs(call["cs"]) >= call["cell_clip"])


def _of_clipped(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
    """The kernel is much faster, and it is right for as long as no state reaches the limit."""
    branches = (functools.partial(function, call, upstream) for function in (_of_block, _by_the_kernel))
    found: Mapping[str, Any] = with_control_flow(tf.cond, _has_clipped(call), *branches)
    return found


give(_BLOCKS, _of_block, when=attr("use_peephole") != 0)
give(
    _BLOCKS,
    _of_clipped,
    outputs="cs h",
    when=attr("cell_clip") > 0,
    is_needed=lambda call, _: bool(_has_clipped(call)) if tf.executing_eagerly() else None,
    why="TensorFlow's gradient for it takes no notice of 'cell_clip'.",
)
give("BlockLSTM", _by_the_kernel, outputs="cs h", registered=Registered.RIGHT)
give("BlockLSTMV2", _by_the_kernel, outputs="cs h")  # TensorFlow's takes the gates in the first version's order
give(_BLOCKS, _of_block, outputs="i f o ci co")


@in_plain_ops("BlockLSTMGrad BlockLSTMGradV2", takes_any_size=False)
def _block_grad(call: KernelCall) -> Any:
    return _back_through_time(call, {"cs": call["cs_grad"], "h": call["h_grad"]})


give("BlockLSTMGrad BlockLSTMGradV2", functools.partial(with_control_flow, gradients.through(_block_grad)))


long_sum(f"{_BLOCKS} BlockLSTMGrad BlockLSTMGradV2", dim("x", 0) > SHORT, FLOAT16)  # the state is a sum over the steps


gradient_adds_up("LSTMBlockCell")
