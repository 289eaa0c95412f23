"""Runs a stored model on TensorFlow alone, by one of its loaders. Nothing here imports dynops."""

import shutil
import tempfile
from pathlib import Path

import recorded
import tensorflow as tf
from google.protobuf import text_format

v1 = tf.compat.v1


def _by_signatures(path, calls):
    model = tf.saved_model.load(str(path))
    for call in calls:
        outputs = model.signatures[call["signature"]](**recorded.arguments(call["inputs"]))
        yield {name: tensor.numpy() for name, tensor in outputs.items()}


def _in_a_session(path, form, calls):
    with tf.Graph().as_default(), v1.Session() as session:
        if form == "checkpoint":
            prefix = tf.train.latest_checkpoint(str(path))
            v1.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        elif form == "frozen":
            tf.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
        elif form == "frozen_text":
            tf.import_graph_def(text_format.Parse(path.read_bytes(), v1.GraphDef()), name="")
        else:
            signatures = v1.saved_model.load(session, ["serve"], str(path)).signature_def
        found = []
        for call in calls:
            fed, fetched = ({name: name for name in call[side]} for side in ("inputs", "outputs"))
            if form == "saved_model":
                signature = signatures[call["signature"]]
                fed, fetched = (
                    {n: info.name for n, info in side.items()} for side in (signature.inputs, signature.outputs)
                )
            found.append(session.run(fetched, {fed[name]: recorded.array(x) for name, x in call["inputs"].items()}))
        return found


def assert_runs(path, form, loader, calls):
    """The model gives the recorded outputs."""
    if form == "archive":
        with tempfile.TemporaryDirectory() as folder:
            shutil.unpack_archive(path, folder)
            return assert_runs(Path(folder), "saved_model", loader, calls)
    if form == "serving":
        latest = max(int(version.name) for version in path.iterdir() if version.name.isdigit())
        return assert_runs(path / str(latest), "saved_model", loader, calls)
    results = _by_signatures(path, calls) if loader == "tf.saved_model.load" else _in_a_session(path, form, calls)
    for call, outputs in zip(calls, results, strict=True):
        for name, want in call["outputs"].items():
            recorded.assert_matches(outputs[name], want, f"{path}: {name}, by {loader}")
