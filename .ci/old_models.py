"""Upgrades the models that TensorFlow 2.8.4 wrote, and compares their outputs in a process without dynops."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf


def array(tensor):
    if tensor["dtype"] == "string":
        return np.array([item.encode() for item in tensor["data"]], object).reshape(tensor["shape"])
    return np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])


def compare(model, expected):
    loaded = tf.saved_model.load(model)
    calls = json.loads(Path(expected).read_text())
    assert calls
    for call in calls:
        inputs = {name: array(tensor) for name, tensor in call["inputs"].items()}
        eager = loaded.signatures[call["signature"]](**tf.nest.map_structure(tf.constant, inputs))
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            signature = tf.compat.v1.saved_model.load(session, ["serve"], model).signature_def[call["signature"]]
            feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
            fetched = session.run({name: info.name for name, info in signature.outputs.items()}, feeds)
        for name, tensor in call["outputs"].items():
            for got in (eager[name].numpy(), fetched[name]):
                if tensor["dtype"].startswith("float"):
                    np.testing.assert_allclose(got, array(tensor), rtol=1e-5)
                else:
                    np.testing.assert_array_equal(got, array(tensor))


def main(models):
    import dynops

    with tempfile.TemporaryDirectory() as folder:
        for name in ("transform_module", "session_graph"):
            copy = Path(folder, name)
            assert not dynops.check_model(models / name).ok
            print(dynops.upgrade_model(models / name, copy), flush=True)
            assert dynops.check_model(copy).ok
            subprocess.run([sys.executable, __file__, copy, models / name / "expected.json"], check=True)
        try:
            dynops.upgrade_model(models / "estimator_classifier", Path(folder, "refused"))
        except dynops.ModelError as error:
            assert "BoostedTreesPredict" in str(error) and not Path(folder, "refused").exists()
        else:
            sys.exit("estimator_classifier has stateful ops, and should have been refused.")
    print("The upgraded models give the recorded outputs.")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        main(Path(sys.argv[1]))
    else:
        sys.modules["dynops"] = None  # so that importing it fails
        compare(*sys.argv[1:])
