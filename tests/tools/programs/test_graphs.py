"""Under install, a node that is not known to need a repair is TensorFlow's own."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from derivatives import gradient_of, spread
from helpers import assert_same, child, on_filled_memory, sequence_example, thorough, with_and_without

import dynops
from dynops._core import _tf

v1 = tf.compat.v1
GPU = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")


def nodes_of(graph_def):
    bodies = (graph_def.node, *(function.node_def for function in graph_def.library.function))
    return sorted(node.op for body in bodies for node in body)


def traced_nodes(function, *specs, **options):
    traced = tf.function(function, autograph=False, **options).get_concrete_function(*specs)
    return nodes_of(traced.graph.as_graph_def())


def convnet():
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    layers = keras.layers
    convolutions = layers.Conv2D(4, 3), layers.DepthwiseConv2D(3), layers.Conv2DTranspose(2, 2, 2)
    blocks = [layer for each in convolutions for layer in (each, layers.BatchNormalization(), layers.ReLU())]
    return keras.Sequential(
        [keras.Input((None, None, 3)), *blocks, layers.MaxPool2D(), layers.GlobalAveragePooling2D()]
    )


@pytest.mark.skipif(tf.__version__ < "2.22", reason="with earlier versions, two plain exports already differ")
def test_an_exported_convnet_has_the_same_nodes(tmp_path_factory):
    def exported():
        folder = tmp_path_factory.mktemp("model")
        convnet().export(str(folder), verbose=False)
        graph_def = _tf.SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
        bodies = ([(node.name, node.op, *node.input) for node in each.node_def] for each in graph_def.library.function)
        return sorted(bodies), nodes_of(graph_def)

    got, want = with_and_without(exported)
    assert got == want and "Conv2DBackpropInput" in want[1]


def test_a_healthy_node_can_be_fed_and_so_can_a_repaired_one(installed):
    with tf.Graph().as_default(), v1.Session() as session:
        image = v1.placeholder(tf.float64, [None, 2, 6, 6])
        healthy = tf.nn.conv2d(image, tf.ones([1, 1, 6, 6], tf.float64), 1, "SAME", name="healthy")
        repaired = tf.nn.conv2d(image, tf.ones([1, 1, 2, 2], tf.float64), 1, "SAME", "NCHW", name="repaired")
        assert (healthy.op.type, healthy.name, repaired.name) == ("Conv2D", "healthy:0", "repaired:0")
        assert repaired.shape.as_list() == [None, 2, 6, 6]
        ones = np.ones([1, 2, 6, 6])
        assert session.run(tf.reduce_sum(healthy + repaired), {"healthy:0": ones, "repaired:0": ones}) == 144
        assert_same(session.run(repaired, {image: ones}), 2 * ones)


def test_only_sparse_indices_are_checked_at_run_time(installed):
    def lrn(module):
        return lambda x: module.LRNGrad(input_grads=x, input_image=x, output_image=x)

    def cross(indices):
        return tf.sparse.cross([tf.SparseTensor(indices, ["a"], tf.shape(indices, tf.int64) + 1)]).values

    assert "Assert" not in traced_nodes(lrn(tf.raw_ops), tf.TensorSpec(None))
    assert "Assert" in traced_nodes(lrn(dynops.raw_ops), tf.TensorSpec(None))
    assert traced_nodes(cross, tf.TensorSpec([1, 2], tf.int64)).count("Assert") == 1
    with pytest.raises(dynops.ShapeError, match="the rank of 'output_image' must be 4"):
        traced_nodes(lrn(tf.raw_ops), tf.TensorSpec([1, 2, 2]))


def test_a_backward_graph_has_no_assert(installed):
    def network(x, indices):
        edges = tf.SparseTensor(indices, tf.reshape(x, [-1]), [9, 9])
        pooled = tf.nn.avg_pool2d(tf.nn.conv2d(x, spread(2, 2, 1, 1), 1, "VALID"), 2, 2, "SAME")
        return tf.gradients([pooled, tf.sparse.slice(tf.sparse.add(edges, edges), [0, 0], [2, 2]).values], x)

    nodes = traced_nodes(network, tf.TensorSpec([None, None, None, 1]), tf.TensorSpec([None, 2], tf.int64))
    assert "Assert" not in nodes and {"AvgPoolGrad", "SparseAddGrad", "Conv2DBackpropInput"} <= set(nodes)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64, tf.float16, tf.bfloat16])
@pytest.mark.parametrize("convolve", [tf.nn.conv2d, tf.nn.depthwise_conv2d])
@pytest.mark.parametrize("padding", ["SAME", thorough([[0, 0], [1, 0], [0, 1], [0, 0]])])
def test_a_filter_that_touches_no_pixel_has_a_gradient_of_zeros(installed, dtype, convolve, padding):
    def slope(image, taps):
        with tf.GradientTape() as tape:
            tape.watch(taps)
            result = convolve(image, taps, [1] * 4, padding)
        return tape.gradient(result, taps, tf.zeros([0, *([8, 8] if padding == "SAME" else [7, 7]), 2], dtype))

    taps = tf.ones([3, 3, 2, 2 if convolve is tf.nn.conv2d else 1], dtype)
    traced = tf.function(slope, [tf.TensorSpec([None, 8, 8, 2], dtype), tf.TensorSpec(taps.shape, dtype)], False)
    for function in (slope, traced):
        assert not np.any(on_filled_memory(lambda: function(tf.zeros([0, 8, 8, 2], dtype), taps)))  # noqa: B023


def lstm(x):
    state = tf.zeros([1, 2])
    weights = dict.fromkeys(("wci", "wcf", "wco"), state[0]) | {"w": spread(4, 8), "b": tf.zeros(8)}
    return tf.raw_ops.BlockLSTM(seq_len_max=np.int64(1), x=x, cs_prev=state, h_prev=state, **weights)


def parsed(record):
    return tf.io.parse_single_sequence_example(record, sequence_features={"r0": tf.io.RaggedFeature(tf.float32)})[1]


@pytest.mark.parametrize(
    ("function", "spec"),
    [
        (lambda x: lstm(x).h, tf.TensorSpec([30, 1, 2])),
        (parsed, tf.TensorSpec([], tf.string)),
        (lambda x: v1.nn.fused_batch_norm(x, [1.0], [0.0], [0.0], [1.0], is_training=False), tf.TensorSpec([1] * 4)),
        (lambda x: tf.linalg.svd(x, compute_uv=False), tf.TensorSpec([3, 3])),
        (lambda x: tf.nn.max_pool3d(x, 1, 4, "SAME"), tf.TensorSpec([1, 5, 5, 6, 1])),
        (lambda x: tf.sparse.softmax(tf.sparse.from_dense(x)), tf.TensorSpec([3, 3])),
    ],
)
def test_no_repair_of_what_is_right_or_unread(function, spec):
    got, want = with_and_without(lambda: traced_nodes(function, spec))
    assert got == want


def test_an_unwritten_output_is_mended_once_it_is_read(installed):
    gates = on_filled_memory(lambda: tf.function(lambda x: tf.stack(lstm(x)))(spread(30, 1, 2)))
    assert np.all(gates[:, 0]) and not np.any(gates[:, 1:])
    assert tf.function(parsed)(sequence_example())["r0"].to_list() == [[114], [115]]


def recurrent(x):
    state = tf.zeros([1, 2, 4])
    return tf.raw_ops.CudnnRNN(input=x, input_h=state * 1, input_c=state * 1, params=tf.fill([144], 0.1))[0]


def pinned(device, function):
    def on_the_device(x):
        with tf.device(device), tf.device("/job:localhost"):
            return function(x)

    return on_the_device


def test_a_node_for_a_gpu_is_left_alone(installed):
    spec = tf.TensorSpec([5, 2, 3])
    assert "CudnnRNN" in traced_nodes(pinned("GPU:0", recurrent), spec)
    assert "CudnnRNN" not in traced_nodes(pinned("GPU:0", pinned("CPU:0", recurrent)), spec)
    (problem,) = dynops.check_function(pinned("GPU:0", recurrent), spec).problems
    assert (problem.op, problem.repairable) == ("CudnnRNN", False)


def test_so_is_a_function_for_a_gpu_and_its_gradient(installed):
    """Keras 2 traces such a twin for each LSTM, and TensorFlow picks it only where there is a GPU."""
    attrs = {"api_implements": "lstm_1", "api_preferred_device": "GPU"}
    twin = tf.function(
        lambda x: tf.cond(x[0, 0, 0] > 0, lambda: recurrent(x), lambda: recurrent(-x)),
        autograph=False,
        experimental_attributes=attrs,
    )
    nodes = traced_nodes(lambda x: tf.gradients(twin(x), x), tf.TensorSpec([5, 2, 3]))
    assert nodes.count("CudnnRNNBackprop") == 2 and "CudnnRNN" in nodes


def test_where_a_gpu_is_visible(installed, monkeypatch):
    """Only the list of devices is replaced: nothing runs."""
    devices, spec = [*tf.config.get_visible_devices(), GPU], tf.TensorSpec([5, 2, 3])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda: devices)
    assert "CudnnRNN" in traced_nodes(recurrent, spec)
    assert "CudnnRNN" not in traced_nodes(pinned("CPU:0", recurrent), spec)
    assert dynops.check_function(lambda x: recurrent(x), spec).ok
    dynops.uninstall()
    (problem,) = dynops.check_function(lambda x: recurrent(x), spec).problems
    assert (problem.op, problem.kind, problem.repairable) == ("CudnnRNN", "no kernel", True)


def test_xla_takes_what_only_the_cpus_kernel_gets_wrong(installed):
    pool = tf.function(lambda x: tf.nn.avg_pool2d(x, [1, 1, 1, 1], [1, 1, 1, 2], "VALID"), jit_compile=True)
    assert_same(pool(image := spread(1, 2, 2, 4)), image[..., ::2])


def test_the_gradient_of_a_compiled_function_gets_what_xla_lacks(installed):
    def enlarged(x):
        return tf.image.resize(x, [7, 4], "nearest")

    compiled = gradient_of(tf.function(enlarged, jit_compile=True, autograph=False))
    np.testing.assert_allclose(compiled(image := spread(1, 3, 3, 1)), gradient_of(enlarged)(image), 1e-5)


@pytest.mark.thorough
def test_a_trial_call_and_a_repair_fix_no_option_of_the_process():
    def program():
        import numpy as np
        import tensorflow as tf

        import dynops
        from dynops._core import _tf

        v1 = tf.compat.v1
        dynops.install()
        with tf.Graph().as_default():
            image, indices = v1.placeholder(tf.float32, [None, 2, 4, 4]), v1.placeholder(tf.int64, [2, 1])
            result = tf.nn.conv2d(image, tf.ones([1, 1, 2, 3]), 1, "SAME", "NCHW")
            (slope,) = tf.gradients(result, image)
            vector = tf.SparseTensor(indices, [1.0, 2.0], [2])
            doubled = tf.sparse.add(vector, vector).values
            assert result.op.type != "Conv2D" and not _tf.has_runtime()
            tf.config.threading.set_intra_op_parallelism_threads(3)
            found = v1.Session().run([result, slope, doubled], {image: np.ones([1, 2, 4, 4]), indices: [[1], [0]]})
        assert np.all(found[0] == 2) and np.all(found[1] == 3) and found[2].tolist() == [4, 2]

    child(program, onednn=False, fresh=True)
