"""Times a Keras training step that needs no help, with and without dynops.install(), alternately."""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import tensorflow as tf

import dynops

BATCH = 32


def training_step() -> Callable[..., Any]:
    layers = keras.layers
    images, words = keras.Input([16, 16, 3]), keras.Input([8], dtype="int32")
    seen = layers.MaxPool2D()(layers.BatchNormalization()(layers.Conv2D(16, 3, activation="relu")(images)))
    seen = layers.GlobalAveragePooling2D()(layers.Conv2D(32, 3, activation="relu")(seen))
    read = layers.LSTM(16)(layers.Embedding(100, 16)(words))
    model = keras.Model([images, words], layers.Dense(10)(layers.Concatenate()([seen, read])))
    loss, optimizer = keras.losses.SparseCategoricalCrossentropy(from_logits=True), keras.optimizers.Adam()

    def step(images: tf.Tensor, words: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            value = loss(labels, model([images, words], training=True))
        optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)
        return value

    return step


def within(is_installed: bool, work: Callable[[], Any]) -> tuple[Any, float]:
    (dynops.install if is_installed else dynops.uninstall)()
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def compare(name: str, works: list[Callable[[], Any]], rounds: int) -> None:
    """The first work runs without dynops, and the second with it."""
    times = []
    for turn in range(rounds + 1):
        pair = {side: within(side, works[side])[1] for side in (bool(turn % 2), not turn % 2)}
        times.append((pair[False], pair[True]))
    low, middle, high = statistics.quantiles(ours / theirs for theirs, ours in times[1:])
    plain = 1000 * statistics.median(theirs for theirs, _ in times[1:])
    print(f"{name:24} {plain:10.1f} {middle:6.2f} ({low:.2f}-{high:.2f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=101, help="a fifth as many for tracing")
    rounds = parser.parse_args().rounds
    step, integers = training_step(), tf.range(BATCH * 8) % 10
    batch = tf.random.normal([BATCH, 16, 16, 3]), tf.reshape(integers, [BATCH, 8]), integers[:BATCH]

    def trace(size: int | None = BATCH) -> Any:
        specs = (tf.TensorSpec([size, *tensor.shape[1:]], tensor.dtype) for tensor in batch)
        return tf.function(lambda *given: step(*given)).get_concrete_function(*specs)

    print(f"{'step':24} {'plain, ms':>10}  with dynops (quartiles)")
    compare("Eager", [lambda: step(*batch)] * 2, rounds)
    compare("Tracing", [trace] * 2, max(2, rounds // 5))
    for name, size in (("Traced", BATCH), ("Traced for any batch", None)):
        traced = [within(side, lambda size=size: trace(size))[0] for side in (False, True)]
        compare(name, [lambda each=each: each(*batch) for each in traced], rounds)


if __name__ == "__main__":
    main()
