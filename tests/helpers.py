import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import tensorflow as tf

ROOT = Path(__file__).parent.parent


def assert_same(got, want):
    """The same tensors, exactly, whatever holds them."""
    got, want = tf.nest.flatten(got), tf.nest.flatten(want)
    assert len(got) == len(want)
    for one, other in zip(map(np.asarray, got), map(np.asarray, want)):
        if other.dtype.kind in "OS":
            assert one.tolist() == other.tolist()
        else:
            np.testing.assert_array_equal(one, other, strict=True)


def python(*arguments, cwd=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=300)


def child(source, *arguments, **environment):
    """Runs source in a new process, which must succeed, and returns what it printed."""
    result = python("-c", textwrap.dedent(source), *arguments, **environment)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def cross_arguments(sparse=2, dense=1, **changes):
    columns = [tf.sparse.from_dense([["a", "b"], ["c", ""]]), tf.sparse.from_dense(np.int64([[1, 0], [2, 3]]))] * 2
    return {
        "indices": [column.indices for column in columns[:sparse]],
        "values": [column.values for column in columns[:sparse]],
        "shapes": [column.dense_shape for column in columns[:sparse]],
        "dense_inputs": [tf.constant([[f"x{i}"], ["y"]]) for i in range(dense)],
        "num_buckets": 1000,
        "strong_hash": False,
        "salt": [1, 2],
    } | changes
