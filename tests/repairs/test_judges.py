"""A live call, `install`, `check_function` and `check_model` judge a node as it runs, and `upgrade` mends it."""

import ctypes
import functools
import pickle
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf
from forks import FORKS
from helpers import ONEDNN, python, thorough, under_install

import dynops
from dynops import raw_ops
from dynops._core import _tf
from dynops._core.schema import records, registry
from dynops._oplib import index, store
from dynops._repairs.verdict import Judge


class Case(NamedTuple):
    op: str
    fed: dict  # the inputs that are the function's arguments
    fixed: dict  # the other inputs, and the attrs
    read: tuple = (0,)  # the flat outputs that the function returns
    biased: bool = False

    def on(self, module):
        def function(*inputs):
            fixed = {name: value() if callable(value) else value for name, value in self.fixed.items()}
            outputs = tf.nest.flatten(getattr(module, self.op)(**dict(zip(self.fed, inputs)), **fixed))
            if self.biased:
                return [tf.nn.bias_add(outputs[0], tf.ones(outputs[0].shape[-1:]))]
            return [
                tf.bitcast(outputs[at], tf.int32) if outputs[at].dtype == tf.qint32 else outputs[at] for at in self.read
            ]

        return tf.function(function, [*map(tf.TensorSpec.from_tensor, self.inputs())], autograph=False)

    def inputs(self):
        return [tf.constant(value) for value in self.fed.values()]


@functools.cache
def state():
    with tf.init_scope():
        return tf.Variable(np.int64([1, 2, 3]))


def drawn(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).uniform(0.5, 1.5, shape).astype(dtype)


def quantized(*shape):
    return (drawn(*shape) * 100).astype(tf.quint8.as_numpy_dtype)


def convolution(op, image, taps, biased=False, **attrs):
    attrs = {"strides": [1] * len(image), "padding": "VALID"} | attrs
    return Case(op, {"input": drawn(*image), "filter": drawn(*taps)}, attrs, biased=biased)


def sparse_sum(rows):
    sides = {f"{side}_indices": np.int64(indices) for side, indices in zip("ab", (rows, [[0], [2]]))}
    fixed = sides | {"a_shape": [3], "b_shape": [3], "thresh": 0.0}
    return Case("SparseAdd", {"a_values": drawn(2), "b_values": drawn(2) + 1}, fixed, (0, 1))


def cross(**changes):
    fixed = {"indices": [], "values": [], "shapes": [], "dense_inputs": [np.int64([[1]])], "salt": [1, 2]}
    return Case("SparseCrossHashed", {"num_buckets": np.int64(9)}, fixed | changes, (1,))


def warp(fill_mode):
    fixed = {"transforms": [[1.0, 0, 1, 0, 1, 0, 0, 0]], "output_shape": [2, 2], "fill_value": 0.0}
    attrs = {"interpolation": "NEAREST", "fill_mode": fill_mode}
    return Case("ImageProjectiveTransformV3", {"images": drawn(1, 2, 2, 1)}, fixed | attrs)


def block_lstm(*read):
    shapes = {"x": (3, 1, 2), "cs_prev": (1, 2), "h_prev": (1, 2), "w": (4, 8), "wci": [2], "wcf": [2], "wco": [2]}
    fed = {name: drawn(*shape) for name, shape in shapes.items()} | {"b": drawn(8)}
    return Case("BlockLSTM", fed, {"seq_len_max": 1}, read)


def ragged_parser():
    record = tf.train.SequenceExample()
    record.context.feature["a"].int64_list.value.extend([1, 2])
    kinds = [f"{part}_{kind}" for part in ("context", "feature_list") for kind in ("sparse", "dense", "ragged")]
    fixed = {f"{kind}_keys": [] for kind in kinds} | {"context_ragged_keys": ["a"], "debug_name": ""}
    fixed |= {"context_dense_defaults": [], "feature_list_dense_missing_assumed_empty": []}
    fixed |= {"context_ragged_value_types": [tf.int64], "context_ragged_split_types": [tf.int64]}
    return Case("ParseSequenceExampleV2", {"serialized": record.SerializeToString()}, fixed, (1,))


POOL = {"ksize": [1] * 4, "strides": [1] * 4, "padding": "VALID"}
FIRST = POOL | {"data_format": "NCHW"}
POOLED = dict.fromkeys(["orig_input", "orig_output", "grad"], drawn(1, 2, 3, 3))
RANGES = {"min_x": 0.0, "max_x": 1.0, "min_y": 0.0, "max_y": 1.0}
CASES = {
    "a plain convolution": convolution("Conv2D", (1, 4, 4, 2), (2, 2, 2, 2)),
    "channels first": convolution("Conv2D", (1, 2, 4, 4), (2, 2, 2, 2), data_format="NCHW"),
    "channels first, without a kernel": Case(
        "DepthToSpace", {"input": drawn(1, 4, 1, 1)}, {"block_size": 2, "data_format": "NCHW"}
    ),
    "channels first, without its pool": Case("MaxPoolGrad", POOLED, FIRST),
    "groups": convolution("Conv2D", (1, 4, 4, 4), (2, 2, 2, 4)),
    "groups and a bias": convolution("Conv2D", (1, 4, 4, 4), (2, 2, 2, 4), biased=True),
    "groups in a volume": convolution("Conv3D", (1, 2, 2, 2, 4), (1, 1, 1, 2, 4)),
    "dilations": convolution("Conv3D", (1, 4, 4, 4, 1), (2, 2, 2, 1, 1), dilations=[1, 2, 2, 2, 1]),
    "depthwise dilations": convolution("DepthwiseConv2dNative", (1, 4, 4, 2), (2, 2, 2, 1), dilations=[1, 2, 2, 1]),
    "uneven strides": convolution("DepthwiseConv2dNative", (1, 4, 4, 2), (2, 2, 2, 1), strides=[1, 1, 2, 1]),
    "shifted windows": convolution("Conv3D", (1, 4, 4, 4, 1), [1] * 5, strides=[1, 4, 4, 4, 1], padding="SAME"),
    "wide strides that fit": convolution("Conv3D", (1, 5, 5, 5, 1), [1] * 5, strides=[1, 4, 4, 4, 1], padding="SAME"),
    "a pool with shifted windows": Case(
        "MaxPool3D", {"input": drawn(1, 4, 4, 4, 1)}, {"ksize": [1] * 5, "strides": [1, 4, 4, 4, 1], "padding": "SAME"}
    ),
    "shifted patches": Case(
        "ExtractVolumePatches",
        {"input": drawn(1, 4, 4, 4, 1)},
        {"ksizes": [1] * 5, "strides": [1, 4, 4, 4, 1], "padding": "SAME"},
    ),
    "uneven strides in a backprop": Case(
        "DepthwiseConv2dNativeBackpropInput",
        {"filter": drawn(2, 2, 2, 1), "out_backprop": drawn(1, 3, 2, 2)},
        {"input_sizes": [1, 4, 4, 2], "strides": [1, 1, 2, 1], "padding": "VALID"},
    ),
    "dilations in a backprop": Case(
        "DepthwiseConv2dNativeBackpropInput",
        {"filter": drawn(2, 2, 2, 1), "out_backprop": drawn(1, 2, 2, 2)},
        {"input_sizes": [1, 4, 4, 2], "strides": [1] * 4, "dilations": [1, 2, 2, 1], "padding": "VALID"},
    ),
    "an empty convolution": convolution("Conv2D", (0, 4, 4, 2), (2, 2, 2, 3)),
    "a filter that touches nothing": Case(
        "Conv2DBackpropFilter",
        {"input": drawn(1, 2, 2, 16, dtype=float), "out_backprop": drawn(1, 0, 0, 16, dtype=float)},
        {"filter_sizes": [3, 3, 16, 16], "strides": [1] * 4, "padding": "VALID"},
    ),
    "a filter of an empty batch": Case(
        "Conv2DBackpropFilter",
        {"input": drawn(0, 4, 4, 16, dtype=float), "out_backprop": drawn(0, 2, 2, 16, dtype=float)},
        {"filter_sizes": [3, 3, 16, 16], "strides": [1] * 4, "padding": "VALID"},
    ),
    "an empty quantized pool": Case(
        "QuantizedMaxPool", {"input": quantized(0, 2, 2, 1)}, POOL | {"min_input": 0.0, "max_input": 1.0}, (2,)
    ),
    "an input that may be overwritten": Case("MaxPoolGradGrad", POOLED, POOL),
    "half precision": Case("Erfinv", {"x": drawn(2, dtype=np.float16) / 2}, {}),
    "a long sum": Case("Cumsum", {"x": drawn(9000, dtype=np.float16)}, {"axis": 0}),
    "a short sum": Case("Cumsum", {"x": drawn(4, dtype=np.float16)}, {"axis": 0}),
    "half precision with a kernel": Case("Exp", {"x": drawn(2, dtype=np.float16)}, {}),
    "no kernel": Case("SegmentSumV2", {"data": drawn(2)}, {"segment_ids": [0, 1], "num_segments": 3}),
    "a strong hash of dense integers": cross(strong_hash=True),
    "a weak hash": cross(strong_hash=False),
    "unsorted indices": sparse_sum([[2], [0]]),
    "sorted indices": sparse_sum([[0], [2]]),
    "an unsorted softmax": Case(
        "SparseSoftmax", {"sp_values": drawn(3)}, {"sp_indices": [[1, 0], [0, 1], [0, 0]], "sp_shape": [2, 2]}
    ),
    "a quantized broadcast": Case("QuantizedMul", {"x": quantized(2, 3), "y": quantized(2, 1)}, RANGES),
    "nothing to dequantize": Case("Dequantize", {"input": quantized(0)}, {"min_range": 0.0, "max_range": 1.0}),
    "no equations": Case("MatrixSolveLs", {"matrix": drawn(0, 2), "rhs": drawn(0, 1)}, {"l2_regularizer": 0.0}),
    "too few candidates": Case("ApproxTopK", {"input": drawn(2, 300)}, {"k": 2, "aggregate_to_topk": False}),
    "gates that were not run": block_lstm(0),
    "gates that nothing reads": block_lstm(6),
    "the splits of one record": ragged_parser(),
    "a string that the kernel does not know": warp("reflect"),
    "a string that it knows": warp("REFLECT"),
    "a requirement on an attr": Case(
        "RandomIndexShuffle", {"index": np.int32(1)}, {"seed": [1, 2, 3], "max_index": 5, "rounds": 3}
    ),
    "a requirement on a constant": Case(
        "SparseTensorDenseMatMul",
        {"a_values": drawn(1), "b": drawn(2, 2)},
        {"a_indices": [[0, 0]], "a_shape": [-1, 2]},
    ),
    "lengths that must agree": cross(strong_hash=False, values=[["a"]]),
    "a shape of int64": Case(
        "StatefulRandomBinomial",
        {"counts": np.float32(4)},
        {"resource": lambda: state().handle, "algorithm": 1, "shape": np.int64([2]), "probs": 1.0},
    ),
}


def _serve(folder, inputs):
    ctypes.CDLL(None).mallopt(-6, 0x3C)  # so that memory which a kernel leaves unwritten is never right by chance
    loaded = tf.saved_model.load(str(folder))
    results = loaded.function(*map(tf.constant, inputs))
    (folder / "results").write_bytes(pickle.dumps([result.numpy() for result in results]))


def are_close(got, want):
    return all(
        a.shape == b.shape and np.allclose(a, b, 1e-3) for a, b in zip(map(np.asarray, got), map(np.asarray, want))
    )


def gives(folder, case, want):
    """On TensorFlow alone, in a process that may die."""
    process = FORKS.Process(target=_serve, args=(folder, list(case.fed.values())))
    process.start()
    process.join()
    return process.exitcode == 0 and are_close(pickle.loads((folder / "results").read_bytes()), want)


def saved(function, folder):
    holder = tf.Module()
    holder.function, holder.state = function, state()
    tf.saved_model.save(holder, str(folder))
    return folder


def is_refused(case, module):
    try:
        case.on(module).get_concrete_function()
    except dynops.Error:
        return True
    return False


@pytest.mark.parametrize("name", CASES)
def test_all_agree_with_what_happens(name, tmp_path):
    case = CASES[name]
    state()  # before any trace, which may make no variable
    model = saved(case.on(tf.raw_ops), tmp_path / "old")
    reports = dynops.check_function(case.on(tf.raw_ops), *case.inputs()), dynops.check_model(model)
    if is_refused(case, raw_ops):
        assert [[problem.kind for problem in report.problems] for report in reports] == [["bad call"]] * 2
        with under_install():
            assert is_refused(case, tf.raw_ops)
        return

    want = case.on(raw_ops)(*case.inputs())
    is_right = gives(model, case, want)
    assert [report.ok for report in reports] == [is_right] * 2
    with under_install():
        assert are_close(case.on(tf.raw_ops)(*case.inputs()), want)
        assert dynops.check_function(case.on(tf.raw_ops), *case.inputs()).ok
    assert dynops.check_function(case.on(raw_ops), *case.inputs()).ok
    if dynops.upgrade_model(model, tmp_path / "new").replaced or not is_right:
        assert gives(tmp_path / "new", case, want)
        report = dynops.check_model(tmp_path / "new")
        assert report.ok and not report.notes


@pytest.mark.thorough
def test_they_agree_on_the_other_build_too():
    arguments = "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "with_what_happens"
    result = python(*arguments, TF_ENABLE_ONEDNN_OPTS=str(int(not ONEDNN)))
    assert result.returncode == 0, result.stdout[-3000:]


def code_of(rule):
    """One rule's code may serve many ops."""
    function = rule.narrow if rule.when is None and rule.narrow else rule.run
    for holder in ("func", "function"):
        function = getattr(function, holder, function)
    return function.__qualname__


@pytest.mark.skipif(tf.__version__ < "2.22", reason="earlier versions have some more rules")
def test_each_rule_that_can_find_a_fault_has_a_case(monkeypatch):
    index.load_all()
    every = (rule for record in store.records.values() for rule in record.repairs.rules)
    wanted = {code_of(rule) for rule in every if rule.cause or rule.narrow}
    met, verdict = set(), Judge.verdict

    def noting(*arguments):
        found = verdict(*arguments)
        met.update(map(code_of, found.rules))
        return found

    monkeypatch.setattr(Judge, "verdict", noting)
    state()
    for case in CASES.values():
        dynops.check_function(case.on(tf.raw_ops), *case.inputs())
    assert len(wanted) > 12 and wanted - met == set()


def ops_with_fallbacks():
    index.load_all()
    return sorted(op for op, record in store.records.items() if record.repairs.fallback and "Risc" not in op)


@pytest.mark.parametrize("every", [12, thorough(1)])
def test_the_checks_agree_with_a_session_on_the_ops_that_have_fallbacks(every, tmp_path):
    """A session places all its nodes, so it fails at once if one has no kernel."""
    chosen = [op for op in ops_with_fallbacks()[::every] if registry.find(op) and records.docs(op).examples]
    for op in chosen:
        inst = dynops.example(op)
        specs = [tf.TensorSpec(None, tensor.dtype) for tensor in inst.op.inputs]
        if op.startswith("SparseMatrix"):  # their shape functions refuse a bare placeholder
            continue

        def function(*inputs, node=inst._node):
            graph = tf.compat.v1.get_default_graph()
            return _tf.add_op(graph, node.spec.name, list(inputs), "judged", node.protos).outputs

        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            function(*(tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs))
            path = tf.io.write_graph(graph, str(tmp_path), f"{op}.pb", as_text=False)
            try:
                session.run(tf.no_op())
                kinds = []
            except tf.errors.InvalidArgumentError:
                kinds = ["no kernel"]
        for report in (dynops.check_function(tf.function(function, autograph=False), *specs), dynops.check_model(path)):
            assert [problem.kind for problem in report.problems] == kinds, op
    assert len(chosen) > 40 // every
