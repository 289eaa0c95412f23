"""Times the BoostedTrees fallbacks beside the native kernels of TensorFlow 2.8.4, alternately.

Each side runs in a process of its own, on the same inputs, and the results are compared first. To make
the old Python (x86-64 Linux):

    uv venv --python 3.10 tf28
    uv pip install --python tf28 tensorflow-cpu==2.8.4 numpy==1.23.5 protobuf==3.19.6
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

DIMS, BUCKETS, NODES = 28, 64, 8
PENALTIES = {"l1": 0.0, "l2": 1.0, "tree_complexity": 0.0, "min_node_weight": 0.0}
STATELESS = (
    "Bucketize",
    "AggregateStats",
    "SparseCalculateBestFeatureSplit",
    "MakeStatsSummary",
    "SparseAggregateStats",
    "CalculateBestFeatureSplit",
    "CalculateBestFeatureSplitV2",
    "CalculateBestGainsPerFeature",
)
PREDICTIONS = {"Predict1": 1, "Predict10000": 10_000}  # by their rows; the larger size has ten times the trees
UPDATES = ("UpdateEnsemble", "TrainingPredict")  # at 10, 100 and 1,000 trees
OPS = (*STATELESS, *PREDICTIONS, *UPDATES)
TREES, DEPTH = 100, 6


def ensemble(trees: int, message: Any) -> bytes:
    """Full trees with random splits. `message` is an empty TreeEnsemble."""
    random = np.random.RandomState(0)
    for _ in range(trees):
        nodes = message.trees.add().nodes
        for node in range(2**DEPTH - 1):
            split = nodes.add().bucketized_split
            split.feature_id, split.threshold = random.randint(DIMS), random.randint(BUCKETS)
            split.left_id, split.right_id = 2 * node + 1, 2 * node + 2
        for _ in range(2**DEPTH):
            nodes.add().leaf.scalar = random.randint(64) / 64
        message.tree_weights.append(1)
        message.tree_metadata.add(num_layers_grown=DEPTH, is_finalized=True)
    return message.SerializeToString()


def as_tensor(value: Any) -> Any:
    import tensorflow as tf

    return value if isinstance(value, int) else tf.constant(value)


def created(module: Any, is_old: bool, name: str, trees: int, is_growing: bool) -> dict[str, Any]:
    """The handle of a new ensemble, as a keyword. One that `is_growing` ends with a tree of one leaf."""
    if is_old:
        from tensorflow.core.kernels.boosted_trees.boosted_trees_pb2 import TreeEnsemble as empty
    else:
        from dynops._oplib.boosted_trees import messages

        empty = messages.class_of("TreeEnsemble")
    last = empty(trees=[{"nodes": [{"leaf": {"scalar": 0}}]}], tree_weights=[1], tree_metadata=[{}])
    serialized = ensemble(trees, empty()) + last.SerializeToString() * is_growing
    handle = {"tree_ensemble_handle": module.BoostedTreesEnsembleResourceHandleOp(shared_name=name)}
    module.BoostedTreesCreateEnsemble(**handle, stamp_token=0, tree_ensemble_serialized=serialized)
    return handle


def features(rows: int) -> dict[str, Any]:
    buckets = np.random.RandomState(1).randint(0, BUCKETS, (DIMS, rows), np.int32)
    return {"bucketized_features": list(map(as_tensor, buckets)), "logits_dimension": 1}


def training_step(module: Any, handle: dict[str, Any], op: str, trees: int) -> Callable[[], Any]:
    """An update makes a whole tree of one split, so that each can follow the last."""
    if op == "TrainingPredict":
        cached = {"cached_tree_ids": np.full(100, trees - 1, np.int32), "cached_node_ids": np.zeros(100, np.int32)}
        given = handle | features(100) | {name: as_tensor(ids) for name, ids in cached.items()}
        return lambda: module.BoostedTreesTrainingPredict(**given)
    split = {"node_ids": [0], "gains": [1.0], "thresholds": [1], "left_node_contribs": [[-1.0]]}
    given = {name: [as_tensor(value)] for name, value in (split | {"right_node_contribs": [[1.0]]}).items()}
    given |= handle | {
        "feature_ids": as_tensor([0]),
        "max_depth": 1,
        "learning_rate": as_tensor(0.5),
        "pruning_mode": 0,
    }
    return lambda: module.BoostedTreesUpdateEnsemble(**given)


def arguments(op: str, scale: int) -> dict[str, Any]:
    """Seeded inputs. RandomState gives the same numbers in every version of NumPy."""
    random = np.random.RandomState(0)

    def floats(*shape: int) -> np.ndarray:
        # Multiples of 1/64 add exactly, so no winner depends on the order of a sum.
        return np.float32(random.randint(1, 64, shape, np.int8)) / 64

    def ints(high: int, *shape: int) -> np.ndarray:
        return random.randint(0, high, shape, np.int32)

    if op == "Bucketize":
        values = [np.float32(random.rand(1_000_000 * scale)) for _ in range(4)]
        return {"float_values": values, "bucket_boundaries": [np.linspace(0, 1, 100, dtype="f")] * 4}

    if "Calculate" not in op:
        rows = 100_000 * scale
        batch = {"node_ids": ints(NODES, rows), "gradients": floats(rows, 1) - 0.5, "hessians": floats(rows, 1)}
        batch |= {"max_splits": NODES, "num_buckets": BUCKETS}
        if op == "AggregateStats":
            return batch | {"feature": ints(BUCKETS, rows, DIMS)}
        if op == "MakeStatsSummary":
            return batch | {"bucketized_features_list": [ints(BUCKETS, rows) for _ in range(DIMS)]}
        indices = np.int32(np.argwhere(random.randint(0, 10, (rows, DIMS), np.int8) == 0))
        values, shape = ints(BUCKETS, len(indices)), np.int32([rows, DIMS])
        return batch | {"feature_indices": indices, "feature_values": values, "feature_shape": shape}

    nodes = 28 * scale  # 101,920 elements at scale 1
    summary = floats(nodes, DIMS, BUCKETS + 1, 2) - np.float32([0.5, 0])
    common = {"node_id_range": np.int32([0, nodes]), **PENALTIES}
    if op == "CalculateBestGainsPerFeature":
        return common | {"stats_summary_list": list(summary.swapaxes(0, 1)), "max_splits": nodes}
    common["logits_dimension"] = 1
    if op == "CalculateBestFeatureSplit":
        return common | {"stats_summary": summary}
    if op == "CalculateBestFeatureSplitV2":
        ids = {"split_types": np.array([b"inequality"] * 4, object), "candidate_feature_ids": np.int32(range(4))}
        return common | ids | {"stats_summaries_list": np.split(summary, 4, 1)}
    return common | {
        "stats_summary_indices": np.indices(summary.shape, np.int32).reshape(4, -1).T,
        "stats_summary_values": summary.ravel(),
        "stats_summary_shape": np.int32(summary.shape),
    }


def kilobytes(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0])


def serve(side: str) -> None:
    """Answers the requests of `worker`, one line of JSON each."""
    import tensorflow as tf

    if side == "old" and tf.__version__ != "2.8.4":
        sys.exit(f"{sys.executable} has TensorFlow {tf.__version__}, not 2.8.4")
    module = tf.raw_ops if side == "old" else __import__("dynops").raw_ops
    for line in sys.stdin:
        request = json.loads(line)
        if "op" in request:
            op, scale = request["op"], request["scale"]
            name, is_old = f"{op}x{scale}", side == "old"
            if op in UPDATES:
                handle = created(module, is_old, name, TREES // 10 * scale, True)
                function = training_step(module, handle, op, TREES // 10 * scale)
            elif op in PREDICTIONS:
                handle = created(module, is_old, name, TREES * scale, False)
                function = functools.partial(module.BoostedTreesPredict, **handle, **features(PREDICTIONS[op]))
            else:
                given = tf.nest.map_structure(as_tensor, arguments(op, scale))
                function = functools.partial(getattr(module, f"BoostedTrees{op}"), **given)
            if (result := function()) is None:  # an update shows in what the ensemble predicts
                result = module.BoostedTreesPredict(**handle, **features(10))
            np.savez(request["save"], *[output.numpy().tolist() for output in tf.nest.flatten(result)])
        elif request.get("memory"):
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            before = kilobytes("VmRSS")
            function()
            print(max(kilobytes("VmHWM") - before, 0) / 1024, flush=True)
            continue
        start = time.perf_counter()
        function()
        print(time.perf_counter() - start, flush=True)


@contextlib.contextmanager
def worker(python: str, side: str, **settings: str) -> Iterator[Callable[..., float]]:
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": "-1"} | settings
    command = [python, __file__, python, "--serve", side]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as child:

        def ask(**request: Any) -> float:
            print(json.dumps(request), file=child.stdin, flush=True)
            return float(child.stdout.readline() or sys.exit(f"The process for the {side} side failed."))

        yield ask


def same(first: Path, second: Path) -> bool:
    with np.load(first) as one, np.load(second) as other:
        return one.files == other.files and all(
            np.allclose(one[k], other[k], 1e-4, 1e-4) if one[k].dtype.kind == "f" else np.array_equal(one[k], other[k])
            for k in one.files
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("old_python", help="a Python with TensorFlow 2.8.4")
    parser.add_argument("--only", choices=OPS, nargs="+", default=OPS)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    if not os.access(options.old_python, os.X_OK):
        parser.error(f"{options.old_python} is not a program")

    print(f"{'op':32} size  old ms  new ms  new/old (quartiles)  extra MiB")
    with (
        worker(options.old_python, "old") as old,
        worker(sys.executable, "new") as new,
        # Here malloc gives back what is freed, or a call's peak would hide in what earlier ones left.
        # With oneDNN on, TensorFlow would keep it in a pool.
        worker(sys.executable, "new", MALLOC_MMAP_THRESHOLD_="32768", TF_ENABLE_ONEDNN_OPTS="0") as gauge,
        tempfile.TemporaryDirectory() as folder,
    ):
        files = [Path(folder, "old.npz"), Path(folder, "new.npz")]
        for op in options.only:
            for scale in (1, 10, 100) if op in UPDATES else (1, 10):
                for ask, file in zip((old, new, gauge), [*files, Path(folder, "unread.npz")]):
                    ask(op=op, scale=scale, save=str(file))
                if not same(*files):
                    sys.exit(f"{op}: the fallback and the old kernel disagree.")
                times = [(old(), new()) for _ in range(options.rounds)]
                low, middle, high = statistics.quantiles([b / a for a, b in times])
                before, after = (1000 * statistics.median(side) for side in zip(*times))
                ratio, peak = f"{middle:.2f} ({low:.2f}-{high:.2f})", gauge(memory=True)
                print(f"{op:32} {scale:3}x {before:7.2f} {after:7.2f} {ratio:>20} {peak:10.1f}", flush=True)


if __name__ == "__main__":
    main()
