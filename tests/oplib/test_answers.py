"""Calls for which TensorFlow gives a wrong shape, a wrong value, memory that it never wrote, or no answer at all."""

import numpy as np
import pytest
import tensorflow as tf
from derivatives import gradient_of, spread
from helpers import assert_same, child, on_filled_memory, thorough

import dynops
from dynops import ops, raw_ops
from dynops._oplib.builds import ONEDNN
from dynops._tools.opcheck import memory


def _eagerly(function, *inputs):
    return function(*inputs)


def _knowing(shape_of):
    def run(function, *inputs):
        specs = [tf.TensorSpec(shape_of(x.shape), x.dtype) for x in inputs]
        return tf.function(function, specs, autograph=False)(*inputs)

    return run


MODES = {
    "eager": _eagerly,
    "any batch": _knowing(lambda shape: [None, *shape[1:]][: len(shape)]),
    "any sizes": _knowing(lambda shape: [None] * len(shape)),
}
every_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


@every_mode
@pytest.mark.parametrize(
    ("op", "image", "taps", "attrs", "want"),
    [
        ("Conv2D", [0, 5, 6, 2], [3, 3, 2, 7], {"strides": [1, 2, 1, 1], "padding": "VALID"}, [0, 2, 4, 7]),
        ("Conv2D", [0, 2, 5, 6], [3, 3, 2, 7], {"data_format": "NCHW", "dilations": [1, 1, 2, 1]}, [0, 7, 5, 6]),
        ("DepthwiseConv2dNative", [0, 5, 6, 2], [3, 3, 2, 4], {}, [0, 5, 6, 8]),
        thorough("Conv3D", [0, 4, 4, 4, 2], [2, 2, 2, 2, 3], {"padding": "VALID"}, [0, 3, 3, 3, 3]),
    ],
)
def test_a_convolution_of_an_empty_batch(mode, op, image, taps, attrs, want):
    convolve = getattr(ops, op)(**{"strides": [1] * len(image), "padding": "SAME"} | attrs)

    def step(x):
        gradient = gradient_of(lambda w: convolve(x, w))(tf.ones(taps))
        return tf.shape(convolve(x, tf.ones(taps))), gradient

    assert_same(mode(step, tf.ones(image)), [np.int32(want), np.zeros(taps, np.float32)])


@pytest.mark.skipif(not memory.CAN_FILL, reason="needs glibc")
@pytest.mark.parametrize("onednn", [ONEDNN, thorough(not ONEDNN)])
def test_the_gradient_of_a_filter_that_touches_no_pixel_is_zero(onednn):
    def program():
        import functools

        import numpy as np
        import tensorflow as tf
        from helpers import on_filled_memory

        from dynops import raw_ops

        for op, more, channels in (
            ("Conv2DBackpropFilter", [], 4),
            ("Conv3DBackpropFilterV2", [1], 4),
            ("DepthwiseConv2dNativeBackpropFilter", [], 8),
        ):
            for batch, side in ((0, 5), (1, 2)):
                image = tf.ones([batch, *more, side, side, 2])
                upstream = tf.ones([batch, *more, side - 2, side - 2, channels])

                def call(x, y, op=op, more=more):
                    return getattr(raw_ops, op)(x, [*more, 3, 3, 2, 4], y, [1] * len(x.shape), "VALID")

                specs = [tf.TensorSpec([None] * len(image.shape))] * 2
                for function in (call, tf.function(call, specs, autograph=False)):
                    assert not np.any(on_filled_memory(functools.partial(function, image, upstream))), (op, batch)

    child(program, onednn=onednn)


@pytest.mark.parametrize("mode", [_eagerly, MODES["any sizes"]])
def test_a_filter_that_is_one_larger_than_the_image(mode):
    convolve = ops.Conv2D(strides=[1] * 4, padding="VALID")
    assert mode(lambda x: convolve(x, tf.ones([3, 3, 2, 7])), tf.ones([1, 2, 4, 2])).shape == [1, 0, 2, 7]


@every_mode
def test_other_convolutions_and_their_gradients_stay_as_they_are(mode):
    def step(module):
        def convolve(x):
            return module.Conv2D(input=x, filter=spread(2, 2, 2, 3), strides=[1, 2, 1, 1], padding="VALID")

        return lambda x: (convolve(x), gradient_of(convolve)(x))

    assert_same(mode(step(raw_ops), spread(2, 5, 4, 2)), mode(step(tf.raw_ops), spread(2, 5, 4, 2)))


@pytest.mark.parametrize("mode", [_eagerly, thorough(MODES["any sizes"])])
def test_strides_that_step_over_voxels(mode):
    """SAME pads by nothing then, so the first window starts at the first voxel."""
    x, wide = spread(1, 5, 4, 1, 2), {"strides": [1, 8, 3, 1, 1], "padding": "SAME"}
    identity, want = np.eye(2, dtype="f")[None, None, None], x[:, ::8, ::3]
    for call in (
        lambda x: ops.Conv(**wide)(x, identity),
        lambda x: tf.cast(ops.Conv3D(**wide)(tf.cast(x, tf.float64), identity), tf.float32),
        ops.MaxPool3D(ksize=[1] * 5, **wide),
        ops.AvgPool3D(ksize=[1] * 5, **wide),
        ops.ExtractVolumePatches(ksizes=[1] * 5, **wide),
    ):
        assert_same(mode(call, x), want)


@pytest.mark.skipif(not memory.CAN_FILL, reason="needs glibc")
@every_mode
def test_outputs_that_kernels_leave_unwritten(mode):
    state, ones, none = tf.zeros([1, 1]), tf.ones([2]), np.float32([])

    def calls(x, rows):
        steps = ops.BlockLSTM()(1, x, state, state, tf.ones([3, 4]), [0.0], [0.0], [0.0], tf.zeros([4]))
        inference = ops.FusedBatchNorm(is_training=False)(x[None], ones, ones, 2 * ones, 3 * ones)
        return (
            [gate[1:] for gate in steps],
            ops.Svd(compute_uv=False)(x)[1:],
            ops.SelfAdjointEigV2(compute_v=False)(tf.eye(2)).v,
            ops.MatrixSolveLs()(rows, rows, 0.0),
            inference[3:],
            ops.FusedBatchNormV3()(rows[:, None, None], ones, ones, none, none)[3:5],
        )

    zeros = np.zeros([39, 1, 1], np.float32)
    want = [*[zeros] * 7, none, none, none, np.zeros([2, 2], "f"), 2 * ones, 3 * ones, 0 * ones, 0 * ones]
    assert_same(on_filled_memory(lambda: mode(calls, tf.ones([40, 1, 2]), tf.ones([0, 2]))), want)


def test_a_graph_knows_the_shapes_that_the_kernels_give():
    def outputs(volume):
        pooled = ops.FractionalAvgPool(pooling_ratio=[1, 1.5, 1.5, 1])(tf.random.uniform([1, 5, 5, 1]))
        rows = raw_ops.RaggedTensorToVariant([], tf.random.uniform([3, 2]), batched_input=True)
        patches = ops.ExtractVolumePatches(ksizes=[1] * 5, strides=[1] * 5, padding="SAME")(volume)
        candidates = ops.ApproxTopK(k=2, aggregate_to_topk=False)(tf.random.uniform([1, 10])).values
        return [(tf.shape(y), tf.rank(y), tf.size(y)) for y in (pooled[1], rows, patches, candidates)]

    volume = tf.ones([1, 2, 2, 2, 1])
    assert_same(MODES["any sizes"](outputs, volume), outputs(volume))
    assert [shape.numpy().tolist() for shape, _, _ in outputs(volume)] == [[4], [3], [1, 2, 2, 2, 1], [1, 10]]


@every_mode
def test_a_list_takes_only_items_of_its_shape(mode):
    def stacked(rows, declared):
        items = raw_ops.TensorListReserve(declared, 2, tf.float32)
        items = raw_ops.TensorListScatterIntoExistingList(items, rows, [1, 0])
        return raw_ops.TensorListStack(items, -1, tf.float32)

    for declared in ([3], [-1], -1):
        assert_same(mode(lambda rows, known=declared: stacked(rows, known), spread(2, 3)), spread(2, 3)[::-1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="rows of `tensor` must fit"):
        mode(lambda rows: stacked(rows, [2]), spread(2, 3))


def test_an_axis_twice():
    """Grappler would sum over both axes."""
    with pytest.raises(dynops.ShapeError, match="twice"):
        tf.function(lambda: raw_ops.Sum(tf.ones([2, 3]), [1, -1]))()
    total = tf.function(raw_ops.Sum, [tf.TensorSpec([2, 3]), tf.TensorSpec([2], tf.int32)])
    assert float(total(tf.ones([2, 3]), [1, 0])) == 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="twice"):
        total(tf.ones([2, 3]), [1, 1])


def test_the_logarithm_of_a_singular_matrix_is_nan():
    """The kernel would never return."""

    def program():
        import numpy as np
        import tensorflow as tf

        from dynops import ops

        matrices = tf.cast([np.eye(3, k=1), np.zeros([3, 3]), np.e * np.eye(3), np.full([3, 3], np.nan)], tf.complex64)
        for call in (ops.MatrixLogarithm(), tf.function(ops.MatrixLogarithm(), [tf.TensorSpec(None, tf.complex64)])):
            got = call(matrices).numpy()
            assert np.isnan(got[[0, 1, 3]]).all() and np.allclose(got[2], np.eye(3))

    child(program)


@pytest.mark.skipif(not ONEDNN, reason="without oneDNN, it has no kernel")
def test_a_kernel_that_survives_no_call():
    quantized, ranges = (
        (tf.bitcast(tf.ones([1] * 4, tf.uint8), dtype) for dtype in (tf.quint8, tf.qint8)),
        [0.0, 1.0] * 2,
    )
    convolve = ops.QuantizedConv2DWithBiasSumAndRelu(strides=[1] * 4, padding="VALID")
    with pytest.raises(dynops.NoKernelError, match="summand in a step of its own"):
        convolve(*quantized, [1.0], *ranges, tf.ones([1] * 4), scope=dynops.Scope())


@pytest.mark.parametrize("op", ["MaxPoolGradGrad", "MaxPoolGradGradV2", "MaxPool3DGradGrad", "LSTMBlockCellGrad"])
def test_an_input_that_the_kernel_would_overwrite_in_a_graph(op):
    """Eagerly it cannot, since Python holds the input."""
    image, window = spread(1, 4, 4, 2), {"ksize": [1, 2, 2, 1], "strides": [1] * 4, "padding": "SAME"}
    inputs, attrs = [image, tf.nn.max_pool2d(image, 2, 1, "SAME"), image + 1], window
    if "3D" in op:
        inputs, attrs = [x[None] for x in inputs], {"ksize": [1, 1, 2, 2, 1], "strides": [1] * 5, "padding": "SAME"}
    if "LSTM" in op:
        inputs = [*[spread(2, 2)] * 3, spread(4, 8), *[spread(2)] * 3, spread(8), *[spread(2, 2)] * 8]
        attrs = {"use_peephole": True}

    def call(*given):
        return getattr(raw_ops, op)(*(tf.raw_ops.DeepCopy(x=x) for x in given), **attrs)

    for got, want in zip(*map(tf.nest.flatten, (MODES["any sizes"](call, *inputs), call(*inputs))), strict=True):
        np.testing.assert_allclose(got, want, 1e-5)
        assert np.any(want)


def test_also_where_that_input_is_cast_from_half_precision():
    volume = tf.cast(spread(1, 2, 3, 3, 1), tf.float16)
    second = ops.MaxPool3DGradGrad(ksize=[1] * 5, strides=[1] * 5, padding="SAME")
    assert_same(second(volume, volume, volume + 1), volume + 1)
