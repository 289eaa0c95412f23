"""Making small models, with and without faults, and running them on TensorFlow alone."""

import shutil

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.op_selector import UnliftableError

from dynops._core import _tf

v1 = tf.compat.v1
V2, V1 = "tf.saved_model.load", "tf.compat.v1.saved_model.load"
VECTOR = tf.TensorSpec([None])
X = np.float32([0.5, 1.5, 2.5])


def save(folder, function, **members):
    module = tf.Module()
    module.serve = tf.function(function, input_signature=[VECTOR])
    for name, member in members.items():
        setattr(module, name, member)
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    return folder


def _info(tensor):
    dtype, shape = tensor.dtype.base_dtype.as_datatype_enum, tensor.shape.as_proto()
    return v1.TensorInfo(name=tensor.name, dtype=dtype, tensor_shape=shape)


def export(folder, function, saver=None):
    """As TensorFlow 1 wrote models. The graph is never run, so it may have any fault."""
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [None], "x")
        infos = [{name: _info(tensor)} for name, tensor in (("x", x), ("output_0", function(x)))]
        builder = v1.saved_model.Builder(str(folder))
        builder._has_saved_variables = True
        signature = v1.saved_model.build_signature_def(*infos)
        builder.add_meta_graph(["serve"], {"serving_default": signature}, saver=saver and saver())
        builder.save()
    return folder


def edit(folder, change):
    model = _tf.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    change(model)
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    return folder


def edited(source, folder, change):
    return edit(shutil.copytree(source, folder), change)


def nodes(model):
    graph = model.meta_graphs[0].graph_def
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def changed(folder, op, change):
    """With a change to each node of an op."""
    return edit(folder, lambda model: [change(node) for node in nodes(model) if node.op == op])


def bucketize(x):
    return tf.raw_ops.BoostedTreesBucketize(float_values=[x], bucket_boundaries=[[1.0, 2.0, 3.0]])[0]


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_stops_as_said(report, folder):
    """The loaders that the report names are those that fail, and at the moment that it names."""
    faults, loaded = (*report.problems, *report.notes), set()
    assert {loader for fault in faults for loader in fault.loaders} == {V1, V2} - outputs(folder, loaded).keys()
    assert {loader for fault in faults for loader in fault.at_load} == {V1, V2} - loaded


def outputs(folder, loaded=None):
    """By each loader that runs the model, what it gives for X. Those that load are added to the set `loaded`."""
    loaded = set() if loaded is None else loaded

    def second():
        model = tf.saved_model.load(str(folder))
        loaded.add(V2)
        return model.signatures["serving_default"](x=tf.constant(X))["output_0"].numpy()

    def first():
        with tf.Graph().as_default(), v1.Session() as session:
            signature = v1.saved_model.load(session, ["serve"], str(folder)).signature_def["serving_default"]
            loaded.add(V1)
            return session.run(signature.outputs["output_0"].name, {signature.inputs["x"].name: X})

    found = {}
    for loader, run in ((V2, second), (V1, first)):
        try:
            found[loader] = run().tolist()
        except (tf.errors.OpError, ValueError, AttributeError, OSError, LookupError, RuntimeError, UnliftableError):
            continue
    return found
