"""Times training steps with and without dynops.install(), alternately. It weighs their tapes, and their errors."""

from __future__ import annotations

import argparse
import functools
import gc
import itertools
import os
import statistics
import time
import weakref
from collections.abc import Callable
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import tensorflow as tf

import dynops
from dynops._tools.discovery.tracing import listening

BATCH = 32
Forward = Callable[[tf.Tensor], tf.Tensor]


def keras_convnet() -> tuple[Forward, list[Any]]:
    layers = keras.layers
    convolutions = layers.Conv2D(16, 3), layers.DepthwiseConv2D(3), layers.Conv2D(16, 1), layers.Conv2D(32, 3, 2)
    blocks = [layer for each in convolutions for layer in (each, layers.BatchNormalization(), layers.ReLU())]
    head = layers.MaxPool2D(), layers.GlobalAveragePooling2D(), layers.Dense(10)
    model = keras.Sequential([keras.Input([32, 32, 3]), *blocks, *head])
    return functools.partial(model, training=True), model.trainable_weights


def mixed_convnet(policy: str) -> tuple[Forward, list[Any]]:
    """Without batch norms, which work in float32 and would make the gradients of the biases zero."""
    keras.utils.set_random_seed(0)
    layers, options = keras.layers, {"activation": "relu", "dtype": policy}
    body = layers.Conv2D(16, 3, **options), layers.DepthwiseConv2D(3, **options), layers.Conv2D(32, 3, 2, **options)
    head = layers.GlobalAveragePooling2D(dtype=policy), layers.Dense(10, dtype=policy)
    model = keras.Sequential([keras.Input([32, 32, 3]), *body, *head])
    return lambda x: tf.cast(model(x), tf.float32), model.trainable_weights


def fused_convnet() -> tuple[Forward, list[Any]]:
    """With the fused batch norm that Keras 2 calls, and little Python of its own to hide our share."""
    sizes = [3, 16, 16, 16, 10]
    filters = [keras.Variable(tf.random.normal([3, 3, *pair], stddev=0.1)) for pair in itertools.pairwise(sizes)]
    scales, offsets = ([keras.Variable(fill([size])) for size in sizes[1:]] for fill in (tf.ones, tf.zeros))

    def forward(x: tf.Tensor) -> tf.Tensor:
        for taps, scale, offset in zip(filters, scales, offsets):
            x = tf.nn.relu(tf.compat.v1.nn.fused_batch_norm(tf.nn.conv2d(x, taps, 1, "VALID"), scale, offset)[0])
        return tf.reduce_mean(x, [1, 2])

    return forward, [*filters, *scales, *offsets]


def divergence() -> tuple[Callable[..., Any], tuple[tf.Tensor, ...]]:
    """The step of a small autoencoder whose loss has logarithms and divisions, and a batch for it."""
    layers = keras.layers
    model = keras.Sequential([keras.Input([784]), layers.Dense(128, "tanh"), layers.Dense(784, "softplus")])
    optimizer = keras.optimizers.SGD(1e-4)

    def step(counts: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            rates = model(counts)
            shares = rates / tf.reduce_sum(rates, -1, keepdims=True)
            loss = tf.reduce_mean(counts * tf.math.log(counts / rates) + rates + shares * tf.math.log(shares))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    return step, (tf.random.uniform([256, 784], 0.1, 1),)


def training_step(forward: Forward, weights: list[Any]) -> Callable[..., Any]:
    optimizer = keras.optimizers.SGD(momentum=0.9)

    def step(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, forward(images)))
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    return step


def held_by_a_tape(forward: Forward, images: tf.Tensor) -> int:
    """The bytes of the tensors that an op has made and that are still there."""
    made = []

    def callback(op: str, inputs: Any, attrs: Any, outputs: Any, *_: Any, **__: Any) -> None:
        made.extend(map(weakref.ref, outputs))

    with listening(callback), tf.GradientTape() as tape:
        forward(images)
    gc.collect()
    held = sum(tensor.numpy().nbytes for each in made if (tensor := each()) is not None and tensor.dtype.is_floating)
    del tape
    return held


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


def images_and_labels() -> tuple[tf.Tensor, tf.Tensor]:
    return tf.random.stateless_normal([BATCH, 32, 32, 3], [0, 0]), tf.range(BATCH) % 10


def trace(step: Callable[..., Any], batch: tuple[tf.Tensor, ...]) -> Any:
    specs = (tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype) for tensor in batch)
    return tf.function(lambda *given: step(*given)).get_concrete_function(*specs)


def compare_traced(step: Callable[..., Any], batch: tuple[tf.Tensor, ...], rounds: int) -> None:
    traced = [within(side, lambda: trace(step, batch))[0] for side in (False, True)]
    compare("Traced, for any batch", [lambda each=each: each(*batch) for each in traced], rounds)


def gradients(policy: str) -> list[tf.Tensor]:
    """Of the first step, with the loss scaled as float16 needs it."""
    (forward, weights), (images, labels) = mixed_convnet(policy), images_and_labels()
    with tf.GradientTape() as tape:
        loss = 1024 * tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, forward(images)))
    return tape.gradient(loss, weights)


def compare_gradients(policy: str) -> None:
    """The distance of each weight's gradient from float32's, as a share of its length."""
    exact = within(False, lambda: gradients("float32"))[0]
    for side, words in ((False, "without"), (True, "with")):
        found = within(side, lambda: gradients(policy))[0]
        errors = [float(tf.norm(got - want) / tf.norm(want)) for got, want in zip(found, exact)]
        print(f"{'Gradients, ' + words:24} median error {statistics.median(errors):.1%}, worst {max(errors):.1%}")


def measure(forward: Forward, weights: list[Any], rounds: int) -> None:
    step = training_step(forward, weights)
    batch = images_and_labels()

    compare("Eager", [lambda: step(*batch)] * 2, rounds)
    compare("Tracing, for any batch", [lambda: trace(step, batch)] * 2, max(2, rounds // 2))
    compare_traced(step, batch, rounds)
    plain, ours = (within(side, lambda: held_by_a_tape(forward, batch[0]))[0] for side in (False, True))
    print(f"{'An eager tape, in MiB':24} {plain / 2**20:10.1f} {ours / plain:6.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=201, help="half as many for tracing")
    rounds = parser.parse_args().rounds
    for make in (keras_convnet, fused_convnet):
        print(f"{make.__name__:24} {'plain, ms':>10}  with dynops (quartiles)")
        measure(*make(), rounds)
    print("logarithms and divisions")
    compare_traced(*divergence(), 4 * rounds)  # since it is short, and its times scatter
    for policy in ("mixed_bfloat16", "mixed_float16"):
        print(f"a convnet under {policy}")
        compare_traced(training_step(*mixed_convnet(policy)), images_and_labels(), rounds)
        compare_gradients(policy)


if __name__ == "__main__":
    main()
