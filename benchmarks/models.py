"""Shows how the time of check_model and upgrade_model grows with the number of nodes."""

from __future__ import annotations

import os
import tempfile
import timeit
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf

import dynops
from dynops import _tf


def write_model(folder: Path, nodes: int) -> None:
    """One function that is a chain of this many nodes, every third of which has no kernel."""
    module = tf.Module()

    @tf.function(input_signature=[tf.TensorSpec([None]), tf.TensorSpec([None])])
    def link(values: tf.Tensor, boundaries: tf.Tensor) -> tf.Tensor:
        (buckets,) = tf.raw_ops.BoostedTreesBucketize(float_values=[values], bucket_boundaries=[boundaries], name="b")
        return tf.sqrt(tf.cast(buckets, tf.float32, name="c"), name="s")

    module.link = link
    tf.saved_model.save(module, str(folder))
    file = folder / "saved_model.pb"
    model = _tf.SavedModel.FromString(file.read_bytes())
    (function,) = (f for f in model.meta_graphs[0].graph_def.library.function if "link" in f.signature.name)
    bucketize, cast, root = (next(node for node in function.node_def if node.name == name) for name in "bcs")
    source = "s:y:0"
    for number in range(nodes // 3):
        for template, output in ((bucketize, "buckets"), (cast, "y"), (root, "y")):
            node = function.node_def.add()
            node.CopyFrom(template)
            node.name, node.input[0] = f"{template.name}{number}", source
            source = f"{node.name}:{output}:0"
    file.write_bytes(model.SerializeToString())


def seconds(source: Path) -> tuple[float, float]:
    copies = (source.with_name(f"{source.name}-{number}") for number in range(3))
    works = (lambda: dynops.check_model(source), lambda: dynops.upgrade_model(source, next(copies)))
    check, upgrade = (min(timeit.repeat(work, number=1, repeat=3)) for work in works)
    return check, upgrade


def main() -> None:
    print("  nodes  check, s  upgrade, s")
    with tempfile.TemporaryDirectory() as folder:
        for nodes in (10_000, 100_000):
            write_model(Path(folder, str(nodes)), nodes)
            check, upgrade = seconds(Path(folder, str(nodes)))
            print(f"{nodes:7,} {check:9.2f} {upgrade:11.2f}")


if __name__ == "__main__":
    main()
