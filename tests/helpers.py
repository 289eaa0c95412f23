import ast
import contextlib
import ctypes
import inspect
import io
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from forks import FORKS, run_script

import dynops
from dynops._oplib.builds import ONEDNN
from dynops._tools import cli

ROOT = Path(__file__).parent.parent


def thorough(*values):
    """Parameters that only `pytest -m thorough` runs."""
    return pytest.param(*values, marks=pytest.mark.thorough)


def draws(count):
    """Hypothesis' settings for a test that draws the same cases on every run, however slow the machine."""
    return hypothesis.settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )


def assert_same(got, want):
    """The same tensors, exactly, whatever holds them."""
    got, want = tf.nest.flatten(got), tf.nest.flatten(want)
    assert len(got) == len(want)
    for one, other in zip(map(np.asarray, got), map(np.asarray, want)):
        if other.dtype.kind in "OS":
            assert one.tolist() == other.tolist()
        else:
            np.testing.assert_array_equal(one, other, strict=True)


@contextlib.contextmanager
def under_install():
    dynops.install()
    try:
        yield
    finally:
        dynops.uninstall()


def with_and_without(function):
    """What it gives under install, and on TensorFlow alone."""
    want = function()
    with under_install():
        return function(), want


def aligned(size):
    """Ones, where TensorFlow would share an array's memory. Any other array it copies by itself."""
    buffer = np.ones(size + 16, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size]


def on_filled_memory(call):
    """So that memory which a kernel leaves unwritten is never zero by chance."""
    fill = ctypes.CDLL(None).mallopt
    fill(-6, 0x3C)
    try:
        return call()
    finally:
        fill(-6, 0)


def python(*arguments, cwd=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=300)


def command(*arguments):
    """Runs `dynops` in this process, which saves importing TensorFlow again."""
    handler = signal.getsignal(signal.SIGTERM)
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            status = cli.main([*map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
    signal.signal(signal.SIGTERM, handler)
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())


def source_of(program):
    """The body of a function, as a script. It sees nothing of the file that it stands in."""
    text = textwrap.dedent(inspect.getsource(program))
    return ast.unparse(ast.parse(text).body[0].body)


def child(program, *arguments, onednn=ONEDNN, fresh=False):
    """Runs a function's body, or a script, in a new process, which must succeed. Returns what it printed.

    Importing TensorFlow takes most of such a test's time. So the process is forked from one that has done that and
    nothing else, unless it needs the other setting of `onednn`. A `fresh` one has imported nothing.
    """
    source = program if isinstance(program, str) else source_of(program)
    if fresh or onednn != ONEDNN:
        start = "" if fresh else "import preloaded\n"
        result = python("-c", start + source, *arguments, TF_ENABLE_ONEDNN_OPTS=str(int(onednn)))
        assert result.returncode == 0, result.stdout[-200:] + result.stderr[-3000:]
        return result.stdout
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        process = FORKS.Process(target=run_script, args=(source, ["-c", *map(str, arguments)], [out.name, err.name]))
        process.start()
        process.join(300)
        process.kill()
        assert process.exitcode == 0, out.read()[-200:] + err.read()[-3000:]
        return out.read()


def command_in_a_child(*arguments, cwd="."):
    """As `python -m dynops` in a new process. Returns the exit status and what was printed."""

    def program():
        import os
        import runpy
        import sys

        os.chdir(sys.argv.pop(1))
        try:
            runpy.run_module("dynops", run_name="__main__")
        except SystemExit as stop:
            print(stop.code)

    *lines, status = child(program, cwd, *arguments).splitlines()
    return int(status), "\n".join(lines)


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


def sequence_example():
    example = tf.train.SequenceExample()
    for i in range(3):
        for group in "sdr":
            example.context.feature[f"{group}{i}"].int64_list.value.append(i + ord(group))
            for step in range(2):
                feature = example.feature_lists.feature_list[f"{group}{i}"].feature.add()
                feature.float_list.value.append(10 * i + step + ord(group))
    return example.SerializeToString()


def parser_call(op, n):
    """The inputs and attrs of a parser with n features in each group."""
    inputs = {
        "serialized": [sequence_example()] * 2,
        "debug_name": ["a", "b"],
        "context_dense_defaults": [tf.constant(0, tf.int64)] * n,
    }
    attrs = {"context_sparse_types": [tf.int64] * n, "context_dense_shapes": [[]] * n}
    attrs |= {f"feature_list_{group}_types": [tf.float32] * n for group in ("sparse", "dense")}
    attrs |= {"feature_list_dense_shapes": [[]] * n}
    attrs |= dict.fromkeys(["Ncontext_sparse", "Nfeature_list_sparse", "Nfeature_list_dense"], n)
    groups = ["sparse", "dense", "ragged"] if op.endswith("V2") else ["sparse", "dense"]
    keys = {
        f"{part}_{g}_keys": [f"{g[0]}{i}" for i in range(n)] for part in ("context", "feature_list") for g in groups
    }
    if not op.endswith("V2"):
        return inputs, attrs | keys | {"Ncontext_dense": n, "feature_list_dense_missing_assumed_empty": []}
    attrs |= {"context_ragged_value_types": [tf.int64] * n, "feature_list_ragged_value_types": [tf.float32] * n}
    attrs |= {f"{part}_ragged_split_types": [tf.int64] * n for part in ("context", "feature_list")}
    return inputs | keys | {"feature_list_dense_missing_assumed_empty": [False] * n}, attrs
