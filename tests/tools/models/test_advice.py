"""What `check` proposes, and what `upgrade` says that it has done."""

import shlex

import tensorflow as tf
from helpers import command

import dynops

v1 = tf.compat.v1


def frozen(folder, build):
    with tf.Graph().as_default() as graph:
        build()
    graph_def = graph.as_graph_def()
    for node in graph_def.node:
        node.op = "NoSuchOp" if node.op == "Lgamma" else node.op
    return tf.io.write_graph(graph_def, str(folder), "old.pb", as_text=False)


def test_an_unknown_op_in_the_preprocessing(tmp_path):
    def build():
        decoded = tf.math.lgamma(v1.placeholder(tf.float32, [2], "raw"), "decoded")
        tf.identity(tf.exp(decoded * 2), "scores")

    path = frozen(tmp_path, build)
    (cut,) = dynops.check_model(path).cuts
    assert (cut.inputs, cut.outputs) == (("decoded",), ("scores",))
    assert "--input decoded --output scores" in command("check", path).stdout
    assert command("upgrade", path, tmp_path / "new.pb", *shlex.split(cut.options())).returncode == 0
    assert dynops.check_model(tmp_path / "new.pb").ok


def test_one_in_the_postprocessing(tmp_path):
    def build():
        scores = tf.exp(tf.sin(v1.placeholder(tf.float32, [2], "raw") * 2), "scores")
        tf.math.lgamma(scores, "labels")

    (cut,) = dynops.check_model(frozen(tmp_path, build)).cuts
    assert (cut.inputs, cut.outputs) == ((), ("scores",))


def test_a_sound_model_gets_no_advice_and_cleared_devices_are_not_nothing(tmp_path):
    def build():
        with tf.device("/gpu:3"):
            tf.exp(v1.placeholder(tf.float32, [2]))

    path = frozen(tmp_path, build)
    assert dynops.check_model(path).cuts == ()
    told = str(dynops.upgrade_model(path, tmp_path / "new.pb", clear_devices=True))
    assert "removed what you asked" in " ".join(told.split()) and "nothing" not in told
