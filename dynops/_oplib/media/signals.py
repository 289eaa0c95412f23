"""Sound, spectra and codecs."""

import math
from typing import Any

import tensorflow as tf

from dynops._oplib.builds import before
from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import decomposition_for
from dynops._oplib.plain_ops import in_plain_ops
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms.vocabulary import attr, dim, product, shape, size, values, when

_LENGTHS = values("fft_length")
for _axes, _suffix in enumerate(("", "2D", "3D"), 1):
    _REAL = library(f"RFFT{_suffix} IRFFT{_suffix}")
    _REAL.require(when(size("input") > 0, _LENGTHS[-1] > 0), why="The kernel has no transform of length 0.")
    _REAL.require(
        when((product(shape("input")[:-_axes]) > 0) & (product(_LENGTHS) > 0), size("input") > 0),
        why="For an empty input the kernel never writes its result.",
    )

library("DecodeJpeg DecodeAndCropJpeg").allow("dct_method", "", "INTEGER_FAST", "INTEGER_ACCURATE")

library("AudioSpectrogram").require(attr("window_size") > 0, why="The kernel allocates a window of this size.")
library("DecodeWav").require(
    attr("desired_channels") >= -1,
    attr("desired_samples") >= -1,
    why="It is a dim of the result, or -1 for that of the file. A lower one can end the process.",
)
if before("2.22"):
    library("EncodePng").require(
        dim("image", -3) * dim("image", -2) > 0, why="The encoder ends the process on an image without pixels."
    )


def _cropped(signal: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """The kernels ignore what lies beyond their lengths, along the last axes."""
    whole = tf.shape(signal)
    return tf.slice(signal, tf.zeros_like(whole), tf.concat([whole[: -tf.size(lengths)], lengths], 0))


def _as_complex(signal: tf.Tensor) -> tf.Tensor:
    """The gradient of a cast would log a warning."""
    return tf.complex(signal, tf.zeros_like(signal))


@decomposition_for("RFFT3D")
def _rfft3d(call: KernelCall) -> Any:
    signal = _cropped(call["input"], call["fft_length"])
    return tf.signal.fft3d(tf.cast(_as_complex(signal), call["output"].dtype))[..., : call["fft_length"][-1] // 2 + 1]


@decomposition_for("IRFFT3D")
def _irfft3d(call: KernelCall) -> Any:
    """Each bin but the first and the middle one stands for its mirror image too."""
    lengths = call["fft_length"]
    bins = tf.range(lengths[-1] // 2 + 1)
    spectrum = _cropped(call["input"], tf.concat([lengths[:-1], tf.shape(bins)], 0))
    spectrum *= tf.cast(tf.where(tf.equal(2 * bins % lengths[-1], 0), 1.0, 2.0), spectrum.dtype)
    missing = tf.concat([tf.zeros([tf.rank(spectrum) - 1, 2], tf.int32), [[0, lengths[-1] - tf.size(bins)]]], 0)
    return tf.math.real(tf.signal.ifft3d(tf.pad(spectrum, missing)))


@in_plain_ops("AudioSpectrogram", gradient=True)
def _spectrogram(call: KernelCall) -> Any:
    size = call["window_size"]
    window = 0.5 - 0.5 * tf.cos(tf.range(size, dtype=tf.float32) * (2 * math.pi / size))
    frames = tf.signal.frame(tf.transpose(call["input"]), size, call["stride"]) * window
    length = 1 << (size - 1).bit_length()
    padded = tf.pad(frames, [[0, 0], [0, 0], [0, length - size]])
    bins = tf.signal.fft(_as_complex(padded))[..., : length // 2 + 1]
    return tf.math.real(bins * tf.math.conj(bins)) if call["magnitude_squared"] else abs(bins)


def _mel(hertz: Any) -> tf.Tensor:
    return 1127 * tf.math.log1p(tf.cast(hertz, tf.float64) / 700)


@in_plain_ops("Mfcc", gradient=True)
def _mfcc(call: KernelCall) -> Any:
    power, count = tf.cast(call["spectrogram"], tf.float64), call["filterbank_channel_count"]
    low, high = (tf.constant(call[f"{end}_frequency_limit"], tf.float64) for end in ("lower", "upper"))
    bins = tf.range(tf.cast(tf.shape(power)[-1], tf.float64))[:, None]
    per_bin = tf.cast(call["sample_rate"], tf.float64) / 2 / bins[-1]
    spacing, channels = (_mel(high) - _mel(low)) / (count + 1), tf.range(count, dtype=tf.float64)
    triangles = tf.nn.relu(1 - abs((_mel(bins * per_bin) - _mel(low)) / spacing - (channels + 1)))
    is_used = (bins >= tf.floor(1.5 + low / per_bin)) & (bins <= tf.floor(high / per_bin))
    is_silent = power <= 0  # where the root has no derivative
    magnitudes = tf.sqrt(tf.where(is_silent, tf.ones_like(power), power)) * tf.cast(~is_silent, tf.float64)
    energies = tf.maximum(magnitudes @ (triangles * tf.cast(is_used, tf.float64)), 1e-12)
    angles = (channels[:, None] + 0.5) * tf.range(call["dct_coefficient_count"], dtype=tf.float64) * (math.pi / count)
    return tf.cast(tf.math.log(energies) @ tf.cos(angles) * math.sqrt(2 / count), tf.float32)
