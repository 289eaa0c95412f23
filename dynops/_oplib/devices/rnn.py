"""cuDNN's recurrent networks and their backprops, as a loop over the layers around a loop over the steps."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._oplib.devices.rnn_weights import has_all_weights, settled, weights_of
from dynops._oplib.entry import fallback_for, library
from dynops._oplib.needs import Needs, laid_out, needs
from dynops._repairs.terms.vocabulary import attr, dim, rank, same, shape, size, values, when

_raw = tf.raw_ops
_SEED_BYTES = 8  # `reserve_space` has the seed of the dropout, as numbers that every float type holds exactly
_FIRST = ("input", "input_h", "input_c", "params")

State = tuple[tf.Tensor, ...]


def _lstm(x: tf.Tensor, product: tf.Tensor, state: State) -> State:
    i, f, g, o = tf.split(x + product, 4)
    c = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(g)
    return tf.sigmoid(o) * tf.tanh(c), c


def _gru(x: tf.Tensor, product: tf.Tensor, state: State) -> State:
    """Here the product has its bias, on which the reset gate acts too."""
    (*gates, new), (*recurrent, kept) = tf.split(x, 3), tf.split(product, 3)
    reset, update = (tf.sigmoid(one + other) for one, other in zip(gates, recurrent))
    candidate = tf.tanh(new + reset * kept)
    return (candidate + update * (state[0] - candidate),)


_CELLS: dict[str, Callable[[tf.Tensor, tf.Tensor, State], State]] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda x, product, state: (tf.tanh(x + product),),
    "rnn_relu": lambda x, product, state: (tf.nn.relu(x + product),),
}


def _sweep(mode: str, x: tf.Tensor, state: State, weights: list[tf.Tensor], lengths: Any) -> tuple[tf.Tensor, State]:
    """One layer in one direction. `x` is [time, batch, inputs].

    Within a step the units come first, so the weights are used as they lie, and a gate is a slice that needs no copy.
    One product for all steps' inputs would be slower, since it outgrows the cache.
    """
    kernel, recurrent, bias, recurrent_bias = weights
    bias, recurrent_bias = (bias if mode == "gru" else bias + recurrent_bias)[:, None], recurrent_bias[:, None]
    steps, dtype, given_shape, made_shape = tf.shape(x)[0], x.dtype, tf.shape(x)[1:], tf.shape(state[0])
    # Lists are used as stacks, since the gradient of a read by index is as long as the list.
    pending = _raw.TensorListFromTensor(tensor=tf.reverse(x, [0]), element_shape=given_shape)

    def step(at: tf.Tensor, pending: tf.Tensor, done: tf.Tensor, state: State) -> Any:
        pending, given = _raw.TensorListPopBack(input_handle=pending, element_shape=given_shape, element_dtype=dtype)
        product = tf.matmul(recurrent, state[0])
        product = product + recurrent_bias if mode == "gru" else product
        new = _CELLS[mode](tf.matmul(kernel, tf.transpose(given, [1, 0])) + bias, product, state)
        if lengths is not None:
            new = tuple(tf.where(at < lengths, one, old) for one, old in zip(new, state))
        return at + 1, pending, _raw.TensorListPushBack(input_handle=done, tensor=tf.transpose(new[0])), new

    done = _raw.EmptyTensorList(element_shape=made_shape, max_num_elements=-1, element_dtype=dtype)
    start = 0, pending, done, tuple(map(tf.transpose, state))
    *_, done, state = tf.while_loop(lambda at, *_: at < steps, step, start)
    output = _raw.TensorListStack(input_handle=done, element_shape=made_shape, element_dtype=dtype)
    return output, tuple(map(tf.transpose, state))


def _network(op: str, given: dict[str, Any], seed: Any) -> list[tf.Tensor]:
    """The output, and the last states. `given` has the op's inputs and attrs."""
    mode, lengths, rate = given["rnn_mode"], given.get("sequence_lengths"), given["dropout"]
    is_time_major, dtype = given.get("time_major", True), given["input"].dtype
    exact = tf.float64 if dtype == tf.float64 else tf.float32
    x, h, c, params = (tf.cast(given[name], exact) for name in _FIRST)
    x = x if is_time_major else tf.transpose(x, [1, 0, 2])
    (steps, batch, width), units = tf.unstack(tf.shape(x)), tf.shape(h)[2]
    directions = weights_of(mode, given["direction"], 0, 0, 0).directions
    found = weights_of(mode, given["direction"], tf.shape(h)[0 if is_time_major else 1] // directions, units, width)
    params = found.checked(op, "params", params)
    # Whatever their shape says, the kernel hands the states to cuDNN as they lie in memory, with the layers first.
    states = [tf.reshape(state, [found.layers, directions, batch, units]) for state in (h, c)[: 1 + (mode == "lstm")]]

    def within(x: tf.Tensor) -> tf.Tensor:
        return x if lengths is None else tf.where(tf.range(steps)[:, None, None] < lengths[:, None], x, 0)

    def turned(x: tf.Tensor, direction: int) -> tf.Tensor:
        if direction and lengths is not None:
            return tf.reverse_sequence(x, lengths, seq_axis=0, batch_axis=1)
        return tf.reverse(x, [0]) if direction else x

    def layer(at: tf.Tensor, x: tf.Tensor, lasts: list[tf.Tensor]) -> Any:
        if seed is not None:  # between the layers
            drawn = tf.random.stateless_uniform(tf.shape(x), seed + [0, 1] * at[None], alg="philox")
            x = tf.where(at > 0, x * tf.cast(drawn >= rate, exact) / ((1 - rate) or 1), x)
        outputs, ends = [], []
        for direction in range(directions):
            first = tuple(tf.ensure_shape(state[at, direction], [None, None]) for state in states)
            output, end = _sweep(mode, turned(x, direction), first, found.of_cell(params, at, direction), lengths)
            outputs.append(turned(output, direction))
            ends.append(end)
        x = tf.ensure_shape(within(tf.concat(outputs, 2)), [None] * 3)
        return at + 1, x, [tf.concat([last, tf.stack(new)], 0) for last, new in zip(lasts, zip(*ends))]

    start = 0, within(x), [tf.zeros([0, batch, units], exact) for _ in states]
    loose = tf.TensorShape([]), tf.TensorShape([None] * 3), [tf.TensorShape([None] * 3) for _ in states]
    _, x, lasts = tf.while_loop(lambda at, *_: at < found.layers, layer, start, loose)
    lasts = [tf.reshape(last, tf.shape(h)) for last in lasts] + ([] if mode == "lstm" else [tf.zeros([], exact)])
    return [tf.cast(result, dtype) for result in (x if is_time_major else tf.transpose(x, [1, 0, 2]), *lasts)]


def _requires(op: str) -> Needs:
    is_lstm, first, second = attr("rnn_mode") == "lstm", dim("input", 0), dim("input", 1)
    found = laid_out("input", "time, batch, inputs") + laid_out("input_h", "layers * directions, batch, units")
    found += needs(rank("params") == 1, why="It is one vector.")
    found += needs(when(is_lstm, same(shape("input_c"), shape("input_h"))), why="An LSTM has two states for each unit.")
    found += needs(dim("input_h", 2) > 0, why="It has the units.") + settled(op, dim("input", 2), dim("input_h", 2))
    found += needs((attr("dropout") >= 0) & (attr("dropout") <= 1), why="It is a probability.")
    for is_time_major in (True, False) if op.endswith("V3") else (True,):

        def holds(term: Any, is_time_major: bool = is_time_major) -> Any:
            return when(attr("time_major") == is_time_major, term) if op.endswith("V3") else term

        (steps, batch), stacked = ((first, second), 0) if is_time_major else ((second, first), 1)
        layers = dim("input_h", stacked)
        found += needs(holds(dim("input_h", 1 - stacked) == batch), why="Each sequence has its own state.")
        found += needs(
            holds(layers > 0),
            holds(when(attr("direction") == "bidirectional", layers % 2 == 0)),
            why="There is a state for each layer and direction.",
        )
        if op.endswith("V3"):
            lengths = values("sequence_lengths")
            found += needs(
                holds(size("sequence_lengths") == batch),
                holds((lengths >= 0) & (lengths <= steps)),
                why="It has the number of steps of each sequence.",
            )
    return found + (laid_out("sequence_lengths", "batch") if op.endswith("V3") else ())


def _weights(op: str) -> Needs:
    def needed(stacked: int) -> Needs:
        return has_all_weights(dim("input_h", stacked), dim("input_h", 2), dim("input", 2), counts_directions=True)

    if not op.endswith("V3"):
        return needed(0)
    sides = ((attr("time_major") == (not stacked), one) for stacked in (0, 1) for one in needed(stacked))
    return tuple(dataclasses.replace(one, term=when(is_meant, one.term)) for is_meant, one in sides)


def _backprop_requires(op: str) -> Needs:
    directions = when(attr("direction") == "bidirectional", dim("output_backprop", 2) == 2 * dim("input_h", 2))
    return (
        _requires(op)
        + needs(
            rank("output_backprop") == 3,
            same(shape("output_backprop")[:2], shape("input")[:2]),
            directions,
            when(attr("direction") == "unidirectional", dim("output_backprop", 2) == dim("input_h", 2)),
            same(shape("output_h_backprop"), shape("input_h")),
            when(attr("rnn_mode") == "lstm", same(shape("output_c_backprop"), shape("input_h"))),
            why="A gradient has the shape of its output.",
        )
        + needs(
            when(attr("dropout") > 0, size("reserve_space") == _SEED_BYTES),
            why="It must come from the forward op, run on a CPU with is_training and the same dropout.",
        )
    )


def _enter(version: str) -> None:
    op, backprop = f"CudnnRNN{version}", f"CudnnRNNBackprop{version}"

    @fallback_for(op, requires=_requires(op), also_refuses=_weights(op), compiles=False)
    def forward(**given: Any) -> list[tf.Tensor]:
        drawn, has_dropout = tf.zeros([0], tf.int32), given["is_training"] and given["dropout"] > 0
        if has_dropout:
            seeds = {"seed": given["seed"], "seed2": given["seed2"]}
            drawn = _raw.RandomUniformInt(shape=[_SEED_BYTES], minval=0, maxval=256, **seeds)
        results = _network(op, given, _seed(drawn) if has_dropout else None)
        return [*results, tf.cast(drawn, given["T"]), *([tf.zeros([0], tf.int8)] if version else [])]

    @fallback_for(backprop, requires=_backprop_requires(backprop), also_refuses=_weights(backprop), compiles=False)
    def backward(**given: Any) -> list[tf.Tensor]:
        """It runs the network again, so it needs of the forward op only the seed."""
        results = _network(backprop, given, _seed(given["reserve_space"]) if given["dropout"] > 0 else None)
        upstream = [given[f"output{part}_backprop"] for part in ("", "_h", "_c")][: 2 + (given["rnn_mode"] == "lstm")]
        sources = [given[name] for name in _FIRST]
        found = tf.gradients(results[: len(upstream)], sources, upstream, unconnected_gradients="zero")
        return [*map(tf.convert_to_tensor, found)]


def _seed(drawn: tf.Tensor) -> tf.Tensor:
    return tf.bitcast(tf.reshape(tf.cast(drawn, tf.uint8), [2, 4]), tf.int32)


for _version in ("", "V2", "V3"):
    _enter(_version)
library("CudnnRNNV3 CudnnRNNBackpropV3").note(
    "Without time_major the states have the shape [batch, layers * directions, units], but their elements lie in the "
    "order of [layers * directions, batch, units]: reshape them, and do not transpose."
)
