"""Times each op that dynops compiles for XLA beside its native kernel, at a realistic size and at ten times that."""

from __future__ import annotations

import argparse
import os
import re
import statistics
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

from dynops import raw_ops

Call = tuple[dict[str, tf.Tensor], dict[str, Any]]  # the function's arguments, and all the op's others


def floats(*shape: int) -> tf.Tensor:
    return tf.random.stateless_uniform(shape, [len(shape), sum(shape)])


def photos(batch: int) -> tf.Tensor:
    return floats(2 * batch, 256, 256, 3)


def lstm(batch: int, *steps: int) -> dict[str, tf.Tensor]:
    states = {name: floats(32 * batch, 128) for name in ("cs_prev", "h_prev")}
    peepholes = {name: floats(128) for name in ("wci", "wcf", "wco")}
    return {"x": floats(*steps, 32 * batch, 128), "w": floats(256, 512) / 128, "b": floats(512)} | states | peepholes


def gru(batch: int) -> dict[str, tf.Tensor]:
    weights = {"w_ru": floats(256, 256) / 128, "w_c": floats(256, 128) / 128, "b_ru": floats(256), "b_c": floats(128)}
    return {"x": floats(32 * batch, 128), "h_prev": floats(32 * batch, 128)} | weights


SHRUNK = {"size": [160, 160]}
# Each takes 1 or 10, by which it multiplies the batch.
CALLS: dict[str, Callable[[int], Call]] = {
    "ResizeBicubic": lambda n: ({"images": photos(n)}, SHRUNK | {"half_pixel_centers": True}),
    "ResizeArea": lambda n: ({"images": photos(n)}, SHRUNK),
    "ScaleAndTranslate": lambda n: ({"images": photos(n)}, SHRUNK | {"scale": [0.625] * 2, "translation": [0.0] * 2}),
    "CropAndResize": lambda n: (
        {"image": floats(2, 64, 64, 64), "boxes": floats(64 * n, 4)},
        {"box_ind": np.arange(64 * n) % 2, "crop_size": [14, 14]},
    ),
    "ImageProjectiveTransformV2": lambda n: (
        {"images": photos(n), "transforms": tf.constant([[0.9, 0.1, 0, -0.1, 0.9, 9, 0, 0]])},
        {"output_shape": [256, 256], "interpolation": "BILINEAR"},
    ),
    "ExtractGlimpseV2": lambda n: (
        {"input": photos(4 * n), "offsets": floats(8 * n, 2)},
        {"size": [96, 96], "uniform_noise": False, "noise": "zero"},
    ),
    "MaxPoolWithArgmax": lambda n: (
        {"input": floats(2 * n, 64, 64, 64)},
        {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"},
    ),
    "Dilation2D": lambda n: (
        {"input": photos(n), "filter": floats(5, 5, 3)},
        {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"},
    ),
    "ExtractVolumePatches": lambda n: (
        {"input": floats(n, 16, 64, 64, 3)},
        {"ksizes": [1, 2, 8, 8, 1], "strides": [1, 2, 8, 8, 1], "padding": "VALID"},
    ),
    "AudioSpectrogram": lambda n: ({"input": floats(48_000 * n, 1)}, {"window_size": 400, "stride": 160}),
    "Mfcc": lambda n: ({"spectrogram": floats(1, 300 * n, 257)}, {"sample_rate": 16_000}),
    "MatrixSolveLs": lambda n: ({"matrix": floats(n, 500, 32), "rhs": floats(n, 500, 2)}, {"l2_regularizer": 0.1}),
    "MatrixSolveLs, not fast": lambda n: (
        {"matrix": floats(n, 500, 32), "rhs": floats(n, 500, 2)},
        {"l2_regularizer": 0.0, "fast": False},
    ),
    "NthElement": lambda n: ({"input": floats(32 * n, 1000)}, {"n": 500}),
    "HistogramFixedWidth": lambda n: ({"values": photos(n)}, {"value_range": [0.0, 1.0], "nbins": 256}),
    "InTopK": lambda n: ({"predictions": floats(128 * n, 1000)}, {"targets": np.arange(128 * n) % 1000, "k": 5}),
    "GRUBlockCell": lambda n: (gru(n), {}),
    "LSTMBlockCell": lambda n: (lstm(n), {}),
    "BlockLSTM": lambda n: (lstm(n, 50), {"seq_len_max": 50}),
    "BlockLSTMV2": lambda n: (lstm(n, 50), {"seq_len_max": 50}),
}


def seconds(function: Callable[..., Any], inputs: dict[str, tf.Tensor]) -> float:
    start = time.perf_counter()
    function(inputs)
    return time.perf_counter() - start


def compare(op: str, call: Call, rounds: int) -> tuple[float, float]:
    """The native kernel's time in a tf.function, and the compiled op's over that. The two take turns."""
    inputs, others = call
    native = tf.function(lambda given: getattr(tf.raw_ops, op)(**given, **others), autograph=False)
    compiled = tf.function(lambda given: getattr(raw_ops, op)(**given, **others), autograph=False, jit_compile=True)
    native, compiled = native.get_concrete_function(inputs), compiled.get_concrete_function(inputs)
    np.testing.assert_allclose(*(tf.nest.flatten(each(inputs))[-1] for each in (compiled, native)), 1e-2, 1e-2)
    times = [(seconds(native, inputs), seconds(compiled, inputs)) for _ in range(rounds)]
    return statistics.median(theirs for theirs, _ in times), statistics.median(ours / theirs for theirs, ours in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the ops' names")
    options = parser.parse_args()
    print(f"{'':28} {'native, ms':>10} {'compiled':>9} {'ten times: ms':>14} {'compiled':>9}")
    for name in filter(re.compile(options.only).search, CALLS):
        small, large = (compare(name.partition(",")[0], CALLS[name](factor), options.rounds) for factor in (1, 10))
        print(f"{name:28} {1000 * small[0]:10.2f} {small[1]:9.2f} {1000 * large[0]:14.2f} {large[1]:9.2f}", flush=True)


if __name__ == "__main__":
    main()
