"""Convolutions, pooling, normalisation, losses and recurrent cells."""

from typing import Any

from dynops._oplib.builds import ONEDNN
from dynops._oplib.example_kit import example, grid, int64, noted, purpose, ramp, sparse
from dynops._oplib.scripts.source import let, ops, tf

_IMAGE = noted(grid(1, 3, 3, 1), "[batch, height, width, channels]")
_VOLUME = noted(grid(1, 2, 2, 3, 1), "[batch, depth, height, width, channels]")
_FILTER = noted(tf.reshape([1.0, 0.0, 0.0, 10.0], [2, 2, 1, 1]), "[height, width, in, out]")
_FILTER3 = noted(tf.reshape([1.0, 10.0], [1, 1, 2, 1, 1]), "[depth, height, width, in, out]")
_FLAT = {"strides": [1, 1, 1, 1], "padding": "VALID"}
_SOLID = {"strides": [1, 1, 1, 1, 1], "padding": "VALID"}
_FROM_ABOVE = "the gradient with respect to the result"
_UPSTREAM, _UPSTREAM3 = (noted(tf.ones(shape), _FROM_ABOVE) for shape in ([1, 2, 2, 1], [1, 2, 2, 2, 1]))

example("Conv2D Conv", _IMAGE, _FILTER, **_FLAT, remark="Each pixel, plus 10 times the one below and to its right.")
purpose(
    "Conv2D",
    "Slides filters, or kernels, over an image, as to detect edges: the 2D convolution of a convolutional layer, also"
    " for 1D signals (torch's conv2d).",
)
purpose("Conv", "Slides filters over an input with two or three spatial axes, as a convolution that may have groups.")

example("Conv3D", _VOLUME, _FILTER3, **_SOLID, remark="Each voxel, plus 10 times the one to its right.")
purpose("Conv3D", "Slides filters over a volume or a video: a 3D convolution (torch's conv3d).")

example(
    "DepthwiseConv2dNative",
    noted(grid(1, 1, 3, 2), "[batch, height, width, channels]"),
    noted([[[[1.0], [10.0]], [[1.0], [0.0]]]], "[height, width, channels, multiplier]"),
    **_FLAT,
    remark="Each channel has a filter of its own.",
)
purpose(
    "DepthwiseConv2dNative",
    "Convolves each channel of an image separately with a filter of its own, as in a separable convolution or a blur.",
)

_TRANSPOSED = "A transposed convolution: the filter is laid down at each place of out_backprop."
example(
    "Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput",
    [1, 3, 3, 1],
    _FILTER,
    _UPSTREAM,
    **_FLAT,
    remark=_TRANSPOSED,
)
purpose(
    "Conv2DBackpropInput",
    "Upsamples an image by a transposed convolution, or deconvolution, which is Conv2D's backward pass "
    "(conv_transpose2d).",
)
purpose("DepthwiseConv2dNativeBackpropInput", "The backward pass of DepthwiseConv2dNative, with respect to the image.")

example("Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter", _IMAGE, [2, 2, 1, 1], _UPSTREAM, **_FLAT)
purpose("Conv2DBackpropFilter", "The backward pass of Conv2D, with respect to the filter's weights.")
purpose(
    "DepthwiseConv2dNativeBackpropFilter",
    "The backward pass of DepthwiseConv2dNative, with respect to the filter's weights.",
)

example("Conv3DBackpropInputV2", [1, 2, 2, 3, 1], _FILTER3, _UPSTREAM3, **_SOLID, remark=_TRANSPOSED)
purpose(
    "Conv3DBackpropInputV2",
    "Upsamples a volume by a transposed convolution, which is Conv3D's backward pass (conv_transpose3d).",
)

example("Conv3DBackpropFilterV2", _VOLUME, [1, 1, 2, 1, 1], _UPSTREAM3, **_SOLID)
purpose("Conv3DBackpropFilterV2", "The backward pass of Conv3D, with respect to the filter's weights.")

_PADS = noted([[0, 0], [1, 0], [1, 0], [0, 0]], "a mirrored row above, and a column on the left")
example("FusedPadConv2D", _IMAGE, _PADS, _FILTER, mode="REFLECT", **_FLAT)
purpose("FusedPadConv2D", "Applies MirrorPad and then Conv2D in one step, to save memory in inference.")

example("FusedResizeAndPadConv2D", _IMAGE, [2, 2], _PADS, _FILTER, mode="REFLECT", **_FLAT)
purpose(
    "FusedResizeAndPadConv2D", "Applies ResizeBilinear, MirrorPad and Conv2D in one step, to save memory in inference."
)

example(
    "Dilation2D Dilation2DBackpropFilter Dilation2DBackpropInput",
    _IMAGE,
    noted([[[0.0], [0.0]], [[0.0], [-9.0]]], "added to each window before its maximum is taken"),
    _UPSTREAM,
    rates=[1, 1, 1, 1],
    **_FLAT,
)
purpose(
    "Dilation2D",
    "Grows the bright regions of an image or a mask by morphological dilation; with negated values it erodes them, "
    "giving erosion.",
)
purpose("Dilation2DBackpropFilter", "The backward pass of Dilation2D, with respect to the filter.")
purpose("Dilation2DBackpropInput", "The backward pass of Dilation2D, with respect to the image.")

example("ExtractImagePatches", _IMAGE, ksizes=[1, 2, 2, 1], rates=[1, 1, 1, 1], **_FLAT)
purpose(
    "ExtractImagePatches",
    "Cuts an image into small patches, or tiles, with a sliding window, and flattens each (im2col, torch's unfold).",
)

example("ExtractVolumePatches", _VOLUME, ksizes=[1, 1, 2, 2, 1], **_SOLID)
purpose("ExtractVolumePatches", "Cuts a 3D volume into small blocks with a sliding window, and flattens each.")


_WINDOW, _WINDOW3 = {"ksize": [1, 2, 2, 1], **_FLAT}, {"ksize": [1, 1, 1, 2, 1], **_SOLID}
example("AvgPool MaxPool MaxPoolV2", _IMAGE, **_WINDOW)
_PEAKS = tf.reshape([1.0, 70.0, 3.0, 4.0, 5.0, 6.0, 90.0, 8.0, 2.0], [1, 3, 3, 1])
example("MaxPoolWithArgmax", _PEAKS, **_WINDOW, remark="argmax counts through the flattened image.")
purpose(
    "AvgPool",
    "Downsamples an image by averaging each window: average pooling, or a moving average (torch's avg_pool2d).",
)
purpose(
    "MaxPool",
    "Downsamples an image or a feature map by keeping the largest value of each window: max pooling (torch's "
    "max_pool2d).",
)
purpose(
    "MaxPoolV2", "Keeps the largest value of each window of an image, with a window size and strides that are tensors."
)
purpose(
    "MaxPoolWithArgmax",
    "Keeps the largest value of each window of an image, and returns its index too, as for unpooling.",
)

example("AvgPool3D MaxPool3D", _VOLUME, **_WINDOW3)
purpose("AvgPool3D", "Downsamples a volume or a video by averaging each window (torch's avg_pool3d).")
purpose(
    "MaxPool3D", "Downsamples a volume or a video by keeping the largest value of each window (torch's max_pool3d)."
)

example("AvgPoolGrad", [1, 3, 3, 1], _UPSTREAM, **_WINDOW, remark="Each gradient is spread evenly over its window.")
purpose("AvgPoolGrad", "The backward pass of AvgPool.")

example("AvgPool3DGrad", [1, 2, 2, 3, 1], _UPSTREAM3, **_WINDOW3, remark="Each gradient is spread over its window.")
purpose("AvgPool3DGrad", "The backward pass of AvgPool3D.")

_X, _V = let("image", _IMAGE), let("volume", _VOLUME)
_POOLED, _POOLED3 = tf.nn.max_pool2d(_X, 2, 1, "VALID"), tf.nn.max_pool3d(_V, [1, 1, 2], 1, "VALID")
_TO_MAXIMUM, _AT_MAXIMUM = "Each gradient goes to the maximum of its window.", "It picks grad at each window's maximum."
example("MaxPoolGrad MaxPoolGradV2", _X, _POOLED, _UPSTREAM, **_WINDOW, remark=_TO_MAXIMUM)
purpose("MaxPoolGrad MaxPoolGradV2", "The backward pass of MaxPool and of MaxPoolV2.")

example("MaxPool3DGrad", _V, _POOLED3, _UPSTREAM3, **_WINDOW3, remark=_TO_MAXIMUM)
purpose("MaxPool3DGrad", "The backward pass of MaxPool3D.")

example("MaxPoolGradGrad MaxPoolGradGradV2", _X, _POOLED, 10.0 * _X, **_WINDOW, remark=_AT_MAXIMUM)
purpose("MaxPoolGradGrad MaxPoolGradGradV2", "The second-order gradient of MaxPool and of MaxPoolV2.")

example("MaxPool3DGradGrad", _V, _POOLED3, 10.0 * _V, **_WINDOW3, remark=_AT_MAXIMUM)
purpose("MaxPool3DGradGrad", "The second-order gradient of MaxPool3D.")

example(
    "MaxPoolGradWithArgmax", _IMAGE, _UPSTREAM, noted(int64([[[[4], [5]], [[7], [8]]]]), "flat positions"), **_WINDOW
)
purpose(
    "MaxPoolGradWithArgmax",
    "The backward pass of MaxPoolWithArgmax, which puts each value back where the maximum was (max_unpool2d).",
)

example(
    "FractionalAvgPool FractionalMaxPool",
    _IMAGE,
    pooling_ratio=[1.0, 1.5, 1.5, 1.0],
    deterministic=True,
    seed=1,
    remark="The cuts between the windows are drawn at random, and returned too.",
)
purpose("FractionalAvgPool", "Shrinks an image by a factor that need not be whole, averaging windows of random sizes.")
purpose(
    "FractionalMaxPool",
    "Shrinks an image by a factor that need not be whole, keeping the maximum of windows of random sizes.",
)

_CUTS = noted([0, 1, 3], "the cuts that the forward op returned"), [0, 1, 3]
example("FractionalAvgPoolGrad", [1, 3, 3, 1], _UPSTREAM, *_CUTS)
purpose("FractionalAvgPoolGrad", "The backward pass of FractionalAvgPool.")

example("FractionalMaxPoolGrad", _IMAGE, [[[[0.0], [2.0]], [[6.0], [8.0]]]], _UPSTREAM, *_CUTS)
purpose("FractionalMaxPoolGrad", "The backward pass of FractionalMaxPool.")


_SCORES = [[1.0, 2.0, 3.0], [0.0, 0.0, 9.0]]
example("BiasAdd BiasAddV1", _SCORES, [10.0, 20.0, 30.0])
purpose("BiasAdd", "Adds a bias vector to the channels of a layer's output.")
purpose("BiasAddV1", "Adds a bias vector along the last axis; it is an older form of BiasAdd.")

example("BiasAddGrad", _SCORES, remark="The sum over all axes but that of the channels.")
purpose("BiasAddGrad", "The backward pass of BiasAdd, with respect to the bias.")

example("Softmax LogSoftmax", _SCORES)
purpose("Softmax", "Turns each row of scores, or logits, into probabilities that sum to one.")
purpose("LogSoftmax", "Turns each row of scores, or logits, into log probabilities, in a numerically stable way.")

example("SoftmaxCrossEntropyWithLogits", _SCORES, noted([[0.0, 0.5, 0.5], [0.0, 0.0, 1.0]], "each row sums to 1"))
purpose(
    "SoftmaxCrossEntropyWithLogits",
    "Gives the classification loss of logits against one-hot or soft labels: the categorical cross entropy.",
)

example("SparseSoftmaxCrossEntropyWithLogits", _SCORES, noted([0, 2], "the right class of each row"))
purpose(
    "SparseSoftmaxCrossEntropyWithLogits",
    "Gives the classification loss of logits against integer class labels (torch's cross_entropy).",
)

example("IsotonicRegression", [[3.0, 1.0, 2.0, 0.0]], remark="The nearest sequence that never rises.")
purpose("IsotonicRegression", "Fits the closest monotonic sequence to each row, one that never rises.")

_PIXEL = let("pixel", noted([[[[1.0, 2.0, 3.0]]]], "one, with three channels"))
example("LRN", _PIXEL, depth_radius=1, remark="Each channel is scaled down by the squares of those around it.")
purpose("LRN", "Normalizes each channel by its neighbours: the local response normalization of AlexNet.")

example("LRNGrad", [[[[1.0, 0.0, 0.0]]]], _PIXEL, tf.nn.lrn(_PIXEL, 1), depth_radius=1)
purpose("LRNGrad", "The backward pass of LRN.")

_BATCH = noted([[[[1.0], [2.0], [6.0]]]], "three pixels of one channel")
example(
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    _BATCH,
    [10.0],
    [100.0],
    [2.0],
    [4.0],
    is_training=noted(False, "so it uses the mean and the variance that are given"),
)
purpose(
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    "Normalizes each channel of the activations to zero mean and unit variance, then scales and shifts it: batch "
    "normalization.",
)

example(
    "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
    noted([[[[1.0], [0.0], [1.0]]]], _FROM_ABOVE),
    _BATCH,
    [10.0],
    noted([2.0], "the mean"),
    noted([4.0], "the variance"),
    [0.0],
    is_training=False,
)
purpose(
    "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
    "The backward pass of the FusedBatchNorm op of the same version.",
)


_FRAMES = noted(
    tf.math.log([[[0.8, 0.1, 0.1]], [[0.6, 0.1, 0.3]], [[0.1, 0.7, 0.2]]]),
    "[time, batch, class]; the last is the blank",
)
example("CTCGreedyDecoder", _FRAMES, [3], merge_repeated=True, remark="The frames say 0, 0, 1, which reads as 0, 1.")
purpose(
    "CTCGreedyDecoder",
    "Turns the frames of a speech or text recognizer into labels, by the likeliest class of each frame.",
)

example("CTCBeamSearchDecoder", _FRAMES, [3], beam_width=4, top_paths=2)
purpose(
    "CTCBeamSearchDecoder",
    "Turns the frames of a speech or text recognizer into the likeliest label sequences, by beam search.",
)

example("CTCLoss", _FRAMES, noted([[0, 0], [0, 1]], "example and position"), [0, 1], [3])
purpose(
    "CTCLoss",
    "Gives the loss for speech or handwriting recognition, whose labels are not aligned with the frames (torch's "
    "ctc_loss).",
)

example("CTCBeamSearchDecoder CTCGreedyDecoder", ramp(3, 2, 4), [3, 2], beam_width=2, top_paths=1)
example("CTCLoss", ramp(3, 2, 4), [[0, 0], [0, 1], [1, 0]], [0, 1, 2], [3, 2])
example("EditDistance", sparse([[1, 2, 3], [1, 2, 0]]), sparse([[1, 3, 0], [1, 2, 0]]), normalize=False)
purpose(
    "EditDistance",
    "Measures how different, or similar, two sequences or strings are: the Levenshtein distance, as for a word error "
    "rate.",
)


_ZERO = let("zero", noted([[0.0]], "[batch, cells]"))
_CELL = {"cs_prev": _ZERO, "h_prev": _ZERO, "w": noted(tf.fill([3, 4], 0.5), "[inputs + cells, 4 * cells]")}
_CELL |= {"wci": noted([0.0], "the three peepholes"), "wcf": [0.0], "wco": [0.0], "b": [0.0, 0.0, 0.0, 0.0]}
_STEP = {"x": noted([[1.0, 2.0]], "[batch, inputs]"), **_CELL}
_STEPS = {"seq_len_max": 2, "x": noted([[[1.0, 2.0]], [[0.5, 0.0]]], "[time, batch, inputs]"), **_CELL}
_GRU = {
    "x": _STEP["x"],
    "h_prev": noted([[0.5]], "[batch, cells]"),
    "w_ru": noted(tf.fill([3, 2], 0.5), "[inputs + cells, 2 * cells]"),
    "w_c": tf.fill([3, 1], 0.5),
    "b_ru": [0.0, 0.0],
    "b_c": [0.0],
}
for _forward, _backward, _inputs, _kept, _gradients in (
    ("LSTMBlockCell", "LSTMBlockCellGrad", _STEP, "i cs f o ci co", {"cs_grad": _ZERO, "h_grad": [[1.0]]}),
    ("GRUBlockCell", "GRUBlockCellGrad", _GRU, "r u c", {"d_h": [[1.0]]}),
    *(
        (f"BlockLSTM{v}", f"BlockLSTMGrad{v}", _STEPS, "i cs f o ci co h", {"cs_grad": tf.zeros([2, 1, 1])})
        for v in ("", "V2")
    ),
):
    example(_forward, **_inputs)
    _shared = let("inputs", _inputs)
    _ran = let("ran", getattr(ops, _forward)()(**{name: _shared[name] for name in _inputs}))
    example(
        _backward,
        **{name: _shared[name] for name in _inputs},
        **{name: getattr(_ran, name) for name in _kept.split()},
        **{"h_grad": [[[0.0]], [[1.0]]]} | _gradients,
        use_peephole=False,
    )
purpose(
    "LSTMBlockCell", "Runs one time step of an LSTM, a recurrent cell with long short-term memory (torch.nn.LSTMCell)."
)
purpose("LSTMBlockCellGrad", "The backward pass of LSTMBlockCell.")
purpose("GRUBlockCell", "Runs one time step of a GRU, a gated recurrent unit.")
purpose("GRUBlockCellGrad", "The backward pass of GRUBlockCell.")
purpose(
    "BlockLSTM",
    "Runs a recurrent LSTM layer over a whole sequence, with its gates in the order i, c, f, o and a forget bias.",
)
purpose("BlockLSTMV2", "Runs a recurrent LSTM layer over a whole sequence, with its gates in the order i, f, c, o.")
purpose("BlockLSTMGrad BlockLSTMGradV2", "The backward pass of the BlockLSTM op of the same version.")


_SDCA = {"loss_type": "squared_loss", "l1": 0.0, "l2": 1.0, "num_loss_partitions": 1, "num_inner_iterations": 1}
example(
    "SdcaOptimizer SdcaOptimizerV2",
    sparse_example_indices=[[0, 1]],
    sparse_feature_indices=[[0, 1]],
    sparse_feature_values=[[1.0, 2.0]],
    dense_features=[[[1.0], [3.0]]],
    example_weights=[1.0, 1.0],
    example_labels=[0.0, 1.0],
    sparse_indices=[[0, 1]],
    sparse_weights=[[0.0, 0.0]],
    dense_weights=[[0.0]],
    example_state_data=tf.zeros([2, 4]),
    **_SDCA,
    remark="One step for a linear model, on two examples with a sparse and a dense group of features.",
)
purpose(
    "SdcaOptimizer SdcaOptimizerV2",
    "Trains a linear model, such as a logistic regression or an SVM, by a step of stochastic dual coordinate ascent.",
)


# From here on, no dim is 1, and attrs choose other code.
_STATE = ramp(2, 4)
_WEIGHTS = _STATE, _STATE, ramp(7, 16), ramp(4), ramp(4), ramp(4), ramp(16)
example("LSTMBlockCell LSTMBlockCellGrad", ramp(2, 3), *_WEIGHTS, *[_STATE] * 8, use_peephole=True)
example("BlockLSTM BlockLSTMV2", 3, ramp(3, 2, 3), *_WEIGHTS, use_peephole=True)
example("BlockLSTMGrad BlockLSTMGradV2", 3, ramp(3, 2, 3), *_WEIGHTS, *[ramp(3, 2, 4)] * 9, use_peephole=True)
example("GRUBlockCell GRUBlockCellGrad", ramp(2, 3), _STATE, ramp(7, 8), ramp(7, 4), ramp(8), ramp(4), *[_STATE] * 4)


def _windowed(rank: int, padding: str, channels_first: bool) -> None:
    def laid_out(batch: int, size: int, channels: int) -> list[int]:
        return [batch, channels, *[size] * rank] if channels_first else [batch, *[size] * rank, channels]

    axes, size, suffix = "DHW"[-rank:], 3 if padding == "VALID" else 4, "3D" if rank == 3 else ""
    batch, window = 4 - rank, [*[2] * rank, 2, 3]
    x, y, pooled = (ramp(*laid_out(batch, *sizes)) for sizes in ((4, 2), (size, 3), (size, 2)))
    options: dict[str, Any] = {"data_format": f"NC{axes}" if channels_first else f"N{axes}C", "padding": padding}
    options |= {"strides": [1] * (rank + 2), "ksize": laid_out(1, 2, 1), "ksizes": laid_out(1, 2, 1), "rates": [1] * 4}
    convolutions = [("Conv3D", "V2", y)] if rank == 3 else [("Conv2D", "", y)]
    convolutions += [("DepthwiseConv2dNative", "", ramp(*laid_out(batch, size, 6)))] if rank == 2 else []
    for op, version, result in convolutions:
        example(op, x, ramp(*window), **options)
        example(f"{op}BackpropFilter{version}", x, window, result, **options)
        example(f"{op}BackpropInput{version}", laid_out(batch, 4, 2), ramp(*window), result, **options)
    example(f"AvgPool{suffix} MaxPool{suffix}", x, **options)
    example(f"AvgPool{suffix}Grad", laid_out(batch, 4, 2), pooled, **options)
    if rank == 2 and padding == "VALID":
        example("BiasAdd BiasAddGrad", x, ramp(2), **options)
        for is_training in (True, False):
            mode = options | {"is_training": is_training}
            example("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", x, *[ramp(2)] * 4, **mode)
            example("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", x, x, *[ramp(2)] * 4, **mode)
    if channels_first:
        return
    largest = tf.nn.max_pool(x, 2, 1, padding)
    example(f"MaxPool{suffix}Grad", x, largest, pooled, **options)
    example(f"MaxPool{suffix}GradGrad", x, largest, x, **options)
    example("ExtractVolumePatches" if rank == 3 else "ExtractImagePatches MaxPoolWithArgmax MaxPoolV2", x, **options)
    example("Conv", x, ramp(*window), **options | {"data_format": "CHANNELS_LAST"})
    if rank == 2:
        example("MaxPoolGradV2", x, largest, pooled, **options)
        example("MaxPoolGradGradV2", x, largest, x, **options)
        example("MaxPoolGradWithArgmax", x, pooled, ramp(2, size, size, 2, dtype="int64") % 32, **options)
        example("Dilation2D Dilation2DBackpropFilter Dilation2DBackpropInput", x, ramp(2, 2, 2), pooled, **options)


for _rank in (2, 3):
    _windowed(_rank, "VALID", False)
    _windowed(_rank, "SAME", False)
    if ONEDNN:  # TensorFlow's own kernels for the CPU take only channels last
        _windowed(_rank, "VALID", True)

_IMAGES, _FILTERS = ramp(2, 4, 4, 2), ramp(2, 2, 2, 3)
_EXPLICIT = {"strides": [1] * 4, "padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 1, 0, 0]}
example("Conv2D DepthwiseConv2dNative Conv", _IMAGES, _FILTERS, **_EXPLICIT)
example("Conv2DBackpropInput", [2, 4, 4, 2], _FILTERS, ramp(2, 4, 4, 3), **_EXPLICIT)
example("Conv2DBackpropFilter", _IMAGES, [2, 2, 2, 3], ramp(2, 4, 4, 3), **_EXPLICIT)
_LARGEST = tf.nn.max_pool2d(_IMAGES, 2, 1, [[0, 0], [1, 0], [0, 1], [0, 0]])
example("MaxPool MaxPoolGrad", _IMAGES, _LARGEST, _IMAGES, ksize=[1, 2, 2, 1], **_EXPLICIT)
example("Conv2D", ramp(1, 5, 5, 4), ramp(2, 2, 2, 4), strides=[1, 2, 2, 1], padding="SAME")
example("Conv2D", _IMAGES, _FILTERS, **_FLAT, dilations=[1, 2, 2, 1])
example("Conv2DBackpropInput", [4, 4], _FILTERS, _FILTERS, strides=[1, 2, 2, 1], padding="SAME")
example("MaxPool", _IMAGES, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")
example("FractionalAvgPoolGrad", [2, 4, 4, 2], ramp(2, 2, 2, 2), [0, 2, 4], [0, 2, 4])
example(
    "FractionalMaxPoolGrad", _IMAGES, tf.nn.max_pool2d(_IMAGES, 2, 2, "VALID"), ramp(2, 2, 2, 2), [0, 2, 4], [0, 2, 4]
)
example("LRN LRNGrad", _IMAGES, _IMAGES, _IMAGES, depth_radius=1)
