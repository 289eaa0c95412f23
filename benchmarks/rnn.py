"""Times an upgraded cuDNN LSTM and GRU beside Keras' own layer of the same size in a tf.function."""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

import keras
import tensorflow as tf

import dynops

LAYERS = {"lstm": (keras.layers.LSTM, 4), "gru": (keras.layers.GRU, 3)}


def upgraded(folder: Path, mode: str, units: int) -> tf.Module:
    """It takes the batch first, as a model of Keras' CuDNNLSTM does."""
    module = tf.Module()
    module.params = tf.Variable(tf.random.uniform([LAYERS[mode][1] * units * (2 * units + 2)], -0.05, 0.05))

    @tf.function(input_signature=[tf.TensorSpec([None, None, units])], autograph=False)
    def serve(x: tf.Tensor) -> tf.Tensor:
        zeros = tf.zeros([1, tf.shape(x)[0], units])
        given = {"input": tf.transpose(x, [1, 0, 2]), "input_h": zeros, "input_c": zeros, "params": module.params}
        return tf.transpose(tf.raw_ops.CudnnRNNV2(**given, rnn_mode=mode).output, [1, 0, 2])

    module.serve = serve
    tf.saved_model.save(module, str(folder / mode))
    dynops.upgrade_model(folder / mode, folder / f"{mode}-upgraded")
    return tf.saved_model.load(str(folder / f"{mode}-upgraded"))


def with_gradient(function: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[tf.Tensor], tf.Tensor]:
    def gradient(x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, [x, *tape.watched_variables()])

    return gradient


def milliseconds(sides: list[Callable[[tf.Tensor], tf.Tensor]], x: tf.Tensor, rounds: int) -> list[float]:
    """The sides take turns. The first round warms them up."""
    times = [[timeit.timeit(lambda side=side: side(x), number=1) for side in sides] for _ in range(rounds + 1)]
    return [1000 * statistics.median(column) for column in zip(*times[1:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    signature = [tf.TensorSpec([None, None, options.units])]
    print("mode  work      batch  steps  Keras, ms  upgraded, ms  ratio")
    with tempfile.TemporaryDirectory() as folder:
        for mode, (kind, _) in LAYERS.items():
            model, layer = upgraded(Path(folder), mode, options.units), kind(options.units, return_sequences=True)
            layer.build(signature[0].shape)
            for work, wrap in (("forward", lambda function: function), ("gradient", with_gradient)):
                sides = [tf.function(wrap(side), signature, autograph=False) for side in (layer, model.serve)]
                for batch, steps in ((1, 100), (64, 100), (1, 1000)):
                    x = tf.random.normal([batch, steps, options.units])
                    theirs, ours = milliseconds(sides, x, options.rounds)
                    print(f"{mode:5} {work:9} {batch:5} {steps:6} {theirs:10.1f} {ours:13.1f} {ours / theirs:6.2f}")


if __name__ == "__main__":
    main()
