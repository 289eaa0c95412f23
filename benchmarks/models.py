"""Times check_model and upgrade_model beside tf.saved_model.load, for growing numbers of nodes."""

from __future__ import annotations

import argparse
import gc
import os
import tempfile
import timeit
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf

import dynops
from dynops._core import _tf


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


def seconds(source: Path, rounds: int) -> list[float]:
    """The best of some rounds, in which the three take turns."""
    copies = (source.with_name(f"{source.name}-{number}") for number in range(rounds))
    works = (
        lambda: tf.saved_model.load(str(source)),
        lambda: dynops.check_model(source),
        lambda: dynops.upgrade_model(source, next(copies)),
    )
    times = [[timeit.timeit(work, gc.enable, number=1) for work in works] for _ in range(rounds)]
    return [*map(min, zip(*times))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    print("  nodes  load, s  check, s  check / load  upgrade, s")
    with tempfile.TemporaryDirectory() as folder:
        for nodes in options.nodes:
            write_model(Path(folder, str(nodes)), nodes)
            load, check, upgrade = seconds(Path(folder, str(nodes)), options.rounds)
            print(f"{nodes:7,} {load:8.2f} {check:9.2f} {check / load:13.2f} {upgrade:11.2f}")


if __name__ == "__main__":
    main()
