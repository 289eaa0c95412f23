"""What it costs to be right where TensorFlow is not, at the sizes of a training step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from cases import BUILDER, CONVOLUTION, MODULES, Case

from dynops import ops
from dynops._oplib.builds import ONEDNN


def traced_sides(op: str, attrs: dict[str, Any], step: Callable[[Callable[..., Any]], Any]) -> dict[str, Any]:
    """`step` makes a function of no arguments from one that calls the op by keyword."""
    calls = {side: functools.partial(getattr(module, op), **attrs) for side, module in MODULES.items()}
    return {side: step(call) for side, call in (calls | {BUILDER: getattr(ops, op)(**attrs)}).items()}


def gradient_case(name: str, op: str, attrs: dict[str, Any], sources: str, output: int = 0, **inputs: Any) -> Case:
    """The op and the gradient of one output for some inputs, in a tf.function."""
    watched = {key: inputs.pop(key) for key in sources.split()}

    def step(call: Callable[..., Any]) -> Callable[[], Any]:
        def both(given: dict[str, tf.Tensor]) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(given)
                loss = tf.nn.l2_loss(tf.nest.flatten(call(**given, **inputs))[output])
            return tape.gradient(loss, given)

        return functools.partial(tf.function(both, autograph=False), watched)

    return Case(f"Gradient: {name}", traced_sides(op, attrs, step), is_mended=True)


def mended_cases() -> Iterator[Case]:
    normal = tf.random.Generator.from_seed(0).normal
    images, dilated = normal([16, 32, 32, 64]), CONVOLUTION | {"dilations": [1, 2, 2, 1]}
    taps = normal([3, 3, 64, 1])
    if ONEDNN:  # without it, tf.raw_ops refuses the call
        yield gradient_case(
            "dilated depthwise", "DepthwiseConv2dNative", dilated, "input filter", input=images, filter=taps
        )
    warp = {"transforms": [[0.9, 0.1, 0.5, -0.1, 0.9, 2.0, 0.0, 0.0]], "output_shape": [32, 32], "fill_value": 0.0}
    yield gradient_case(
        "a warp", "ImageProjectiveTransformV3", {"interpolation": "BILINEAR"}, "images", images=images, **warp
    )
    state = {"cs_prev": tf.zeros([32, 128]), "h_prev": tf.zeros([32, 128]), "b": tf.zeros([512]), "seq_len_max": 50}
    cell = state | dict.fromkeys(("wci", "wcf", "wco"), tf.zeros([128])) | {"w": normal([256, 512], stddev=0.1)}
    yield gradient_case("clipped BlockLSTM", "BlockLSTM", {}, "x w", 6, x=normal([50, 32, 128]), **cell)
    scores = {"features": normal([256, 1000]), "labels": tf.one_hot(tf.range(256), 1000)}
    yield gradient_case("cross entropy", "SoftmaxCrossEntropyWithLogits", {}, "features", **scores)

    weights, bias = normal([3, 3, 64, 64]), normal([64])

    def layer(call: Callable[..., Any]) -> Callable[[], Any]:
        specs = [tf.TensorSpec([None, 32, 32, 64])]
        traced = tf.function(lambda x: tf.nn.relu(tf.nn.bias_add(call(input=x, filter=weights), bias)), specs)
        return functools.partial(traced, images)

    layers = traced_sides("Conv2D", CONVOLUTION, layer)
    yield Case("Conv2D, bias and ReLU, traced for any batch", layers, is_mended=True)
