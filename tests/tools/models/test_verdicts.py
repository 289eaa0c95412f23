"""What `check_model` says of a model, beside what TensorFlow's two loaders do with it; and what upgrades mend."""

import os
import shutil

import numpy as np
import pytest
import tensorflow as tf
from helpers import child, command_in_a_child
from oplib.boosted_trees.scenario import ensemble, leaves, split
from tools.models.making import (
    V1,
    V2,
    VECTOR,
    X,
    assert_stops_as_said,
    bucketize,
    changed,
    edit,
    export,
    outputs,
    save,
    v1,
)

import dynops
from dynops import ModelError, check_model, upgrade_model


def pinned(device):
    def function(x):
        with tf.device(device):
            return -x

    return function


def weighted(folder):
    weight = tf.Variable(2.0)
    return save(folder, lambda x: x * weight, weight=weight)


def damaged(folder, damage):
    damage(weighted(folder) / "variables")
    return folder


def with_slots(folder):
    weight, optimizer = tf.Variable(2.0), v1.train.AdamOptimizer()
    optimizer.apply_gradients([(tf.constant(0.0), weight)])
    return save(folder, lambda x: x * weight, weight=weight, optimizer=optimizer)


def channels_first(x):
    image = tf.reshape(tf.cast(tf.tile(x, [4]), tf.float64), [1, 2, 2, 3])
    paddings = [[0, 0], [0, 0], [1, 0], [0, 2]]
    return tf.nn.conv2d(image, np.arange(8.0).reshape(1, 2, 2, 2), [1, 1, 1, 2], paddings, "NCHW")


def with_alternative(x):
    def marked(device, function):
        attributes = {"api_implements": "negate", "api_preferred_device": device}
        return tf.function(function, experimental_attributes=attributes).get_concrete_function(VECTOR)

    marked("GPU", only_elsewhere).add_to_graph()
    return marked("CPU", lambda x: -x)(x)


def only_elsewhere(x):
    return tf.raw_ops.CrossReplicaSum(input=x, group_assignment=[[0]])


def removed(folder, producer):
    changed(export(folder, lambda x: tf.linalg.inv(tf.linalg.diag(x))), "MatrixInverse", renamed("BatchMatrixInverse"))
    return edit(folder, lambda model: setattr(model.meta_graphs[0].graph_def.versions, "producer", producer))


def renamed(op):
    return lambda node: setattr(node, "op", op)


def in_v1_loop(x):
    v1.disable_control_flow_v2()
    try:
        return tf.while_loop(
            lambda i, _: i < 2, lambda i, s: (i + 1, s + bucketize(x + 0.0)), (0, tf.cast(x * 0, tf.int32))
        )[1]
    finally:
        v1.enable_control_flow_v2()


def too_new(model):
    model.meta_graphs[0].graph_def.versions.min_consumer = 99999


def from_contrib(folder):
    export(folder, lambda x: tf.identity(tf.raw_ops.AddV2(x=x, y=[1.5, 2.0, 9.0]), "out"))

    def change(model):
        meta_graph = model.meta_graphs[0]
        by_name = {node.name: node for node in meta_graph.graph_def.node}
        by_name["AddV2"].op = "BucketizeWithInputBoundaries"
        by_name["out"].attr["T"].type = tf.int32.as_datatype_enum
        meta_graph.signature_def["serving_default"].outputs["output_0"].dtype = tf.int32.as_datatype_enum

    return edit(folder, change)


def pooled(x):
    return tf.nn.avg_pool1d(x[None, :, None], 1, 1, "SAME")


def compiled(x):
    return tf.function(lambda x: tf.math.segment_max(x, [0, 0, 1]), jit_compile=True)(x)


def unused(function):
    return lambda x: (function(x), -x)[1]


# The model, and the kinds of its problems. Which loaders they stop is measured.
CASES = {
    "healthy": (weighted, ""),
    "alternative for a GPU": (lambda f: save(f, with_alternative), ""),
    "rewritten op": (lambda f: export(f, lambda x: tf.raw_ops.AccumulateNV2(inputs=[x, x], shape=[3])), ""),
    "ignored attr": (lambda f: changed(weighted(f), "Mul", lambda n: setattr(n.attr["future"], "b", True)), ""),
    "unused op without a kernel": (lambda f: export(f, unused(only_elsewhere)), ""),
    "unused Python": (lambda f: export(f, unused(lambda x: tf.py_function(abs, [x], tf.float32))), ""),
    "unused unknown op": (lambda f: changed(export(f, unused(tf.tanh)), "Tanh", renamed("Addons>Mish")), "unknown op"),
    "no kernel": (lambda f: save(f, only_elsewhere), "no kernel"),
    "on a GPU": (lambda f: export(f, pinned("/gpu:0")), "absent device"),
    "on another job": (lambda f: export(f, pinned("/job:ps/task:0")), "absent device"),
    "channels first": (lambda f: save(f, channels_first), "data format"),
    "removed since": (lambda f: removed(f, 12), "removed"),
    "removed before": (lambda f: removed(f, 27), "removed"),
    "too new": (lambda f: edit(weighted(f), too_new), "version"),
    "missing attr": (lambda f: changed(save(f, pooled), "AvgPool", lambda n: n.attr.pop("ksize")), "invalid attr"),
    "wrong attr": (
        lambda f: changed(export(f, pooled), "AvgPool", lambda n: setattr(n.attr["padding"], "s", b"FULL")),
        "invalid attr",
    ),
    "lost caret": (lambda f: changed(export(f, tf.tanh), "Tanh", lambda n: n.input.append("x")), "control input"),
    "wrong edge": (lambda f: changed(export(f, tf.tanh), "Tanh", lambda n: n.ClearField("input")), "invalid graph"),
    "no variables": (lambda f: damaged(f, shutil.rmtree), "missing variables"),
    "no data": (lambda f: damaged(f, lambda v: next(v.glob("*.data*")).unlink()), "missing variables"),
    "empty data": (lambda f: damaged(f, lambda v: os.truncate(next(v.glob("*.data*")), 0)), "missing variables"),
    "not compilable": (lambda f: save(f, compiled), "no XLA kernel"),
    "slots": (with_slots, "optimizer slots"),
    "unfed": (lambda f: export(f, lambda x: x + v1.placeholder(tf.float32)), "signature"),
    "in a v1 loop": (lambda f: export(f, in_v1_loop), "no kernel"),
    "from tf.contrib": (from_contrib, "unknown op"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_what_the_loaders_do(name, tmp_path):
    make, kind = CASES[name]
    report = check_model(make(tmp_path / "model"))
    assert ({problem.kind for problem in report.problems}, report.ok) == ({kind} - {""}, not kind)
    stopped = {loader for found in (*report.problems, *report.notes) for loader in found.loaders}
    assert_stops_as_said(report, tmp_path / "model")
    assert all(loader in str(report) for loader in stopped)


def test_python_code_is_a_problem_that_blocks(tmp_path):
    source = save(tmp_path / "a", lambda x: tf.py_function(abs, [x], tf.float32))
    assert [(p.kind, p.loaders) for p in check_model(source).problems] == [("Python code", (V2, V1))]
    with pytest.raises(ModelError, match="py_function"):
        upgrade_model(source, tmp_path / "b")


def convolved():
    image = np.tile(X, 4).reshape(1, 2, 2, 3).transpose(0, 2, 3, 1).astype("float64")
    paddings = [[0, 0], [1, 0], [0, 2], [0, 0]]
    result = tf.nn.conv2d(image, np.arange(8.0).reshape(1, 2, 2, 2), [1, 1, 2, 1], paddings)
    return result.numpy().transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("name", "options", "want"),
    [
        ("on a GPU", {"clear_devices": True}, lambda: -X),
        ("on another job", {"clear_devices": True}, lambda: -X),
        ("slots", {"drop_optimizer": True}, lambda: 2 * X),
        ("channels first", {}, convolved),
        ("removed since", {}, lambda: np.diag(1 / X)),
        ("removed before", {}, lambda: np.diag(1 / X)),
        ("in a v1 loop", {}, lambda: [0, 2, 4]),
        ("from tf.contrib", {}, lambda: [0, 1, 2]),
    ],
)
def test_an_upgrade_runs_under_both_loaders(name, options, want, tmp_path):
    source = CASES[name][0](tmp_path / "model")
    for option in options:
        assert f"--{option.replace('_', '-')}" in str(check_model(source))
        assert [problem.option for problem in upgrade_model(source, tmp_path / "as it was").remaining] == [option]
    upgrade = upgrade_model(source, tmp_path / "copy", **options)
    assert bool(upgrade.removed) == bool(options) != bool(upgrade.replaced) and check_model(tmp_path / "copy").ok
    found = outputs(tmp_path / "copy")
    np.testing.assert_allclose([found[V1], found[V2]], [want()] * 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("op", "attrs", "inputs"),
    [
        ("TopK", {"k": 2}, [[1.0, 3.0, 2.0]]),
        ("SelfAdjointEig", {}, [[[2.0, 1.0], [1.0, 3.0]]]),
        ("BatchFFT", {}, [[1j, 2.0]]),
        ("BatchMatrixBandPart", {}, [[[1.0, 2.0], [3.0, 4.0]], np.int64(0), np.int64(1)]),
        (
            "BatchNormWithGlobalNormalization",
            {"variance_epsilon": 0.1, "scale_after_normalization": True},
            [[[[[1.0, 2.0]]]], [0.5, 1.0], [2.0, 3.0], [1.0, -1.0], [2.0, 4.0]],
        ),
    ],
)
def test_an_equivalent_gives_what_the_removed_kernel_gives(op, attrs, inputs, tmp_path):
    with tf.Graph().as_default() as graph:
        tensors = [tf.constant(np.complex64(value) if op == "BatchFFT" else value) for value in inputs]
    definition = graph.as_graph_def()
    definition.versions.producer = 1
    protos = {name: v1.AttrValue(**{{int: "i", float: "f", bool: "b"}[type(v)]: v}) for name, v in attrs.items()}
    protos |= {} if op == "BatchFFT" else {"T": v1.AttrValue(type=1)}
    definition.node.add(name="old", op=op, input=[tensor.op.name for tensor in tensors], attr=protos)
    (tmp_path / "old.pb").write_bytes(definition.SerializeToString())
    assert upgrade_model(tmp_path / "old.pb", tmp_path / "new.pb").replaced[0].op == op

    def result(path):
        with tf.Graph().as_default(), v1.Session() as session:
            (node,) = tf.graph_util.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), None, ["old"])
            return session.run(node.outputs[0])

    gone = {"TopK": [3, 2], "BatchFFT": [2 + 1j, -2 + 1j]}  # their kernels no longer run at all
    np.testing.assert_allclose(result(tmp_path / "new.pb"), gone.get(op) or result(tmp_path / "old.pb"), rtol=1e-5)


@pytest.mark.parametrize(
    ("op", "words"),
    [("Addons>Mish", "2.15 or earlier"), ("SimpleMLInferenceOp", "TF-DF"), ("GatherTree", "tf.contrib")],
)
def test_an_unknown_op_names_its_package(op, words, tmp_path):
    (problem,) = check_model(changed(export(tmp_path / "model", tf.tanh), "Tanh", renamed(op))).problems
    assert words in problem.detail


def test_the_command_imports_a_users_fallback(tmp_path):
    changed(export(tmp_path / "old", tf.tanh), "Tanh", renamed("RiscCeil"))
    (tmp_path / "mine.py").write_text("import dynops\ndynops.fallback('RiscCeil')(lambda x: x + 1)\n")
    status, _ = command_in_a_child("upgrade", "old", "new", "--import", "mine", "--clear-devices", cwd=tmp_path)
    assert status == 0 and outputs(tmp_path / "new")[V1] == [1.5, 2.5, 3.5]


def test_an_upgrade_whose_result_cannot_run_is_not_written(tmp_path):
    dynops.fallback("RiscFloor")(only_elsewhere)
    source = changed(export(tmp_path / "old", tf.tanh), "Tanh", renamed("RiscFloor"))
    with pytest.raises(ModelError, match="CrossReplicaSum"):
        upgrade_model(source, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def estimator(folder, value, predict=tf.raw_ops.BoostedTreesPredict):
    """As tf.estimator exported one: the restore op creates the resource, and sets it from the checkpoint."""
    trees = ensemble(f"trees {{ {split(0, 0, 1, 2)} {leaves(value, -value)} }} tree_weights: 1")

    def handle():
        return tf.raw_ops.BoostedTreesEnsembleResourceHandleOp(shared_name="boosted_trees/")

    def saver():
        name = v1.placeholder_with_default("", [])
        (text,) = tf.raw_ops.RestoreV2(prefix=name, tensor_names=["trees"], shape_and_slices=[""], dtypes=[tf.string])
        given = {"tree_ensemble_handle": handle(), "stamp_token": 1}
        with tf.control_dependencies([tf.raw_ops.BoostedTreesCreateEnsemble(**given, tree_ensemble_serialized="")]):
            restore = tf.raw_ops.BoostedTreesDeserializeEnsemble(**given, tree_ensemble_serialized=text)
        names = {"filename_tensor_name": name.name, "save_tensor_name": name.name, "restore_op_name": restore.name}
        return v1.train.Saver(saver_def=v1.train.SaverDef(**names, version=2), allow_empty=True)

    def logits(x):
        return predict(tree_ensemble_handle=handle(), bucketized_features=[bucketize(x)], logits_dimension=1)

    export(folder, logits, saver)
    prefix = str(folder / "variables" / "variables")
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["trees"], shape_and_slices=[""], tensors=[trees])
    return folder


def test_two_upgraded_estimators_stay_apart_without_dynops(tmp_path):
    for value in (1, 2):
        upgrade_model(estimator(tmp_path / f"old{value}", value), tmp_path / f"new{value}")
    assert outputs(tmp_path / "new2") == {loader: [[2], [-2], [-2]] for loader in (V2, V1)}
    assert b"PyFunc" not in (tmp_path / "new1" / "saved_model.pb").read_bytes()

    def program():
        import sys

        sys.modules["dynops"] = None
        import tensorflow as tf

        models = [tf.saved_model.load(path) for path in sys.argv[1:]]
        print([float(m.signatures["serving_default"](x=tf.constant([0.0]))["output_0"][0, 0]) for m in models])

    assert child(program, tmp_path / "new1", tmp_path / "new2") == "[1.0, 2.0]\n"


def test_a_signature_that_needs_python_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"BoostedTreesExampleDebugOutputs.*runs in Python"):
        upgrade_model(estimator(tmp_path / "old", 1, tf.raw_ops.BoostedTreesExampleDebugOutputs), tmp_path / "new")
