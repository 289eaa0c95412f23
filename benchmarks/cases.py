"""The calls that `run.py` times. Each case does the same work in several ways, the first being tf.raw_ops."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dynops import Scope, ops, raw_ops
from dynops._core import _cache, _tf

BASELINE, RAW, BUILDER = "tf.raw_ops", "dynops.raw_ops", "builder"
MODULES = {BASELINE: tf.raw_ops, RAW: raw_ops}
CONVOLUTION = {"strides": [1] * 4, "padding": "SAME"}


@dataclasses.dataclass
class Case:
    name: str
    sides: dict[str, Callable[[], Any]]
    # Entered afresh around each timed batch, outside the clock.
    context: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    # Turns a side's result into values to compare.
    evaluate: Callable[[Any], Any] = lambda result: result
    # dynops gives another result than tf.raw_ops, which the tests hold against a second opinion.
    is_mended: bool = False


def three_ways(op: str, inputs: dict[str, Any], attrs: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    """One call by keyword on tf.raw_ops and on dynops.raw_ops, and by position on a reused builder."""
    builder = getattr(ops, op)(**attrs)
    theirs, ours = getattr(tf.raw_ops, op), getattr(raw_ops, op)
    arguments, values = inputs | attrs, tuple(inputs.values())
    return {BASELINE: lambda: theirs(**arguments), RAW: lambda: ours(**arguments), BUILDER: lambda: builder(*values)}


def cross_inputs(rows: int = 2, seed: int = 0) -> dict[str, Any]:
    """Two sparse columns with one or two entries in each row, and a dense one."""
    rng, columns = np.random.default_rng(seed), []
    for _ in range(2):
        places = [[row, at] for row in range(rows) for at in sorted(rng.choice(8, 2 - row % 2, replace=False))]
        columns.append(tf.SparseTensor(places, rng.choice(["a", "b", "c"], len(places)), [rows, 8]))
    return {
        "indices": [column.indices for column in columns],
        "values": [column.values for column in columns],
        "shapes": [column.dense_shape for column in columns],
        "dense_inputs": [tf.constant(rng.choice(["x", "y"], [rows, 1]))],
        "num_buckets": tf.constant(1000, tf.int64),
        "strong_hash": tf.constant(False),
        "salt": tf.constant([1, 2], tf.int64),
    }


def crossing(name: str, rows: int, as_groups: bool = False) -> Case:
    """Each call has other indices than the 99 before it, which is more than dynops remembers."""
    batches, builder = [cross_inputs(rows, seed) for seed in range(100)], ops.SparseCrossHashed()

    def for_builder(inputs: dict[str, Any]) -> Any:
        rest = dict(inputs)
        sparse = list(map(tf.SparseTensor, *map(rest.pop, ("indices", "values", "shapes"))))
        return rest | {"sparse": sparse} if as_groups else tuple(inputs.values())

    theirs, ours = tf.raw_ops.SparseCrossHashed, raw_ops.SparseCrossHashed
    first = itertools.chain(batches[:1], itertools.cycle(batches))  # the baseline is compared with itself too
    second, third = itertools.cycle(batches), itertools.cycle([*map(for_builder, batches)])
    by_builder = (lambda: builder(**next(third))) if as_groups else (lambda: builder(*next(third)))
    return Case(name, {BASELINE: lambda: theirs(**next(first)), RAW: lambda: ours(**next(second)), BUILDER: by_builder})


def caught(call: Callable[[], Any]) -> Callable[[], int]:
    def attempt() -> int:
        try:
            call()
        except tf.errors.OpError as error:
            return error.error_code
        raise AssertionError("the call must fail")

    return attempt


def parser(keys: Callable[[list[Any], tf.DType], Any]) -> dict[str, Callable[[], Any]]:
    example = tf.train.SequenceExample()
    example.context.feature["tags"].bytes_list.value.extend([b"a", b"b"])
    example.context.feature["age"].int64_list.value.append(30)
    example.feature_lists.feature_list["clicks"].feature.add().int64_list.value.append(7)
    names = {
        "debug_name": [],
        "context_sparse_keys": ["tags"],
        "context_dense_keys": ["age"],
        "context_ragged_keys": [],
        "feature_list_sparse_keys": [],
        "feature_list_dense_keys": ["clicks"],
        "feature_list_ragged_keys": [],
    }
    inputs = {
        "serialized": tf.constant([example.SerializeToString()] * 2),
        **{name: keys(value, tf.string) for name, value in names.items()},
        "feature_list_dense_missing_assumed_empty": keys([False], tf.bool),
        "context_dense_defaults": [tf.constant(0, tf.int64)],
    }
    attrs = {
        "Ncontext_sparse": 1,
        "context_sparse_types": [tf.string],
        "context_dense_shapes": [[]],
        "Nfeature_list_dense": 1,
        "feature_list_dense_types": [tf.int64],
        "feature_list_dense_shapes": [[]],
    }
    return three_ways("ParseSequenceExampleV2", inputs, attrs)


def eager_cases() -> Iterator[Case]:
    x, y, matrix = tf.constant([1.0, 2.0]), tf.constant([3.0, 4.0]), tf.ones([4, 4])
    add, context = ops.AddV2(), _tf.context.context()
    sides = {
        BASELINE: lambda: tf.raw_ops.AddV2(x=x, y=y),
        RAW: lambda: raw_ops.AddV2(x=x, y=y),
        BUILDER: lambda: add(x, y),
        "build_instance": lambda: add.build_instance(x, y),
        "new builder": lambda: ops.AddV2()(x, y),
        "tf.add": lambda: tf.add(x, y),
        "bare fast path": lambda: _tf.fast_path_execute(context, "AddV2", None, x, y),
    }
    yield Case("AddV2", sides, evaluate=lambda result: result.z() if isinstance(result, ops.AddV2Inst) else result)

    sides = three_ways("MatMul", {"a": matrix, "b": matrix}, {"transpose_a": True})
    yield Case("MatMul with an attr", sides | {"new builder": lambda: ops.MatMul().transpose_a(True)(matrix, matrix)})
    yield crossing("SparseCrossHashed", 2)
    yield crossing("SparseCrossHashed, the builder with sparse=", 2, as_groups=True)
    yield crossing("SparseCrossHashed, a batch of 1,024", 1024)
    yield Case("SparseCrossHashed, list salt", three_ways("SparseCrossHashed", cross_inputs() | {"salt": [1, 2]}, {}))
    yield Case("ParseSequenceExampleV2", parser(tf.constant))
    yield Case("ParseSequenceExampleV2, key lists", parser(lambda value, dtype: value))

    @contextlib.contextmanager
    def taped() -> Iterator[None]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            yield

    yield Case("AddV2 under a tape", three_ways("AddV2", {"x": x, "y": y}, {}), taped)
    image = tf.ones([1, 4, 4, 2])
    sizes = {"input_sizes": tf.shape(image), "filter": tf.ones([1, 1, 2, 2]), "out_backprop": image}
    yield Case("Conv2DBackpropInput, guarded", three_ways("Conv2DBackpropInput", sizes, CONVOLUTION))
    # TensorFlow copies an array, unless it happens to be aligned to 64 bytes.
    buffer = np.ones(1_000_032, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    aligned, large = buffer[start:][:1_000_000], buffer[start + 4 :][:1_000_000]
    for name, first, second in (
        ("Variables", tf.Variable(x), tf.Variable(y)),
        ("a Python float", x, 1.0),
        ("NumPy arrays", x.numpy(), y.numpy()),
        ("4 MB NumPy arrays", large, large),
        ("4 MB NumPy arrays, aligned", aligned, aligned),
        ("4 MB tensors", tf.constant(large), tf.constant(large)),
    ):
        yield Case(f"AddV2, {name}", three_ways("AddV2", {"x": first, "y": second}, {}))
    yield Case("Less, 4 MB NumPy arrays, aligned", three_ways("Less", {"x": aligned, "y": aligned}, {}))
    boundaries = {"boundaries": np.linspace(0, 1, 1000).tolist()}
    yield Case("Bucketize, an attr of 1,000 floats", three_ways("Bucketize", {"input": x}, boundaries))
    sides = three_ways("GatherV2", {"params": x, "indices": tf.constant([7]), "axis": tf.constant(0)}, {})
    yield Case("GatherV2, a kernel's error, caught", {side: caught(call) for side, call in sides.items()})
    rows = {"resource": tf.Variable(matrix).handle, "indices": tf.constant([0]), "updates": tf.zeros([1, 4])}
    yield Case("ResourceScatterAdd, guarded", three_ways("ResourceScatterAdd", rows, {}))
    rows["resource"] = tf.Variable(matrix, shape=[None, 4]).handle
    yield Case("ResourceScatterAdd, a variable of any length", three_ways("ResourceScatterAdd", rows, {}))
    whole = {"resource": tf.Variable(matrix).handle, "value": matrix}
    yield Case("AssignVariableOp", three_ways("AssignVariableOp", whole, {}))


def changing_cases() -> Iterator[Case]:
    """Calls that no cache has seen. A builder is made anew for each set of attrs."""
    x, add = tf.constant([1.0, 2.0]), ops.AddV2()

    def first(call: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: _cache.clear() or call()

    sides = three_ways("AddN", {"inputs": [x] * 3}, {})
    yield Case("AddN, the first call of a signature", sides | {side: first(sides[side]) for side in (RAW, BUILDER)})

    def looping(name: str, values: Callable[[], Iterator[Any]], calls: dict[str, Callable[[Any], Any]]) -> Case:
        """Each side goes through its own copy of the values. The first of them serves to compare results."""
        start = next(values())
        streams = {side: itertools.chain([start] * (2 if side == BASELINE else 1), values()) for side in calls}
        return Case(name, {side: lambda c=call, s=streams[side]: c(next(s)) for side, call in calls.items()})

    vectors = [tf.ones([size]) for size in range(1, 500)]
    calls = {side: lambda v, m=module: m.AddV2(x=v, y=v) for side, module in MODULES.items()}
    yield looping(
        "AddV2, a new shape each call", lambda: itertools.cycle(vectors), calls | {BUILDER: lambda v: add(v, v)}
    )

    images = [tf.ones([size, 4, 4, 1]) for size in range(1, 200)]
    lrn = ops.LRNGrad()
    calls = {
        side: lambda v, m=module: m.LRNGrad(input_grads=v, input_image=v, output_image=v)
        for side, module in MODULES.items()
    }
    yield looping(
        "LRNGrad, guarded, a new shape each call",
        lambda: itertools.cycle(images),
        calls | {BUILDER: lambda v: lrn(v, v, v)},
    )

    # The sides share one counter, so that none finds a kernel that another has made.
    counter = itertools.count(1)
    calls = {side: lambda alpha, m=module: m.LeakyRelu(features=x, alpha=alpha) for side, module in MODULES.items()}
    calls[BUILDER] = lambda alpha: ops.LeakyRelu(alpha=alpha)(x)
    yield looping("LeakyRelu, a new attr each call", lambda: map(float, counter), calls)


def graph_case(name: str, op: str, inputs: dict[str, Any]) -> Case:
    """Adding one node, to a graph that is new for each batch."""
    live: dict[str, Any] = {}
    builder = getattr(ops, op)()

    @contextlib.contextmanager
    def new_graph() -> Iterator[None]:
        values = tf.nest.map_structure(lambda v: (v.numpy(), v.dtype) if tf.is_tensor(v) else v, inputs)
        with tf.Graph().as_default() as graph:
            constant = lambda old, new: tf.constant(*new) if tf.is_tensor(old) else old  # noqa: E731
            live["inputs"] = tf.__internal__.nest.map_structure_up_to(inputs, constant, inputs, values)
            live["values"], live["scope"] = tuple(live["inputs"].values()), Scope(graph)
            yield

    def run(result: Any) -> Any:
        with tf.compat.v1.Session() as session:
            return session.run(result)

    theirs, ours = getattr(tf.raw_ops, op), getattr(raw_ops, op)
    sides = {
        BASELINE: lambda: theirs(**live["inputs"]),
        RAW: lambda: ours(**live["inputs"]),
        BUILDER: lambda: builder(*live["values"]),
        "with a Scope": lambda: builder(*live["values"], scope=live["scope"]),
    }
    return Case(name, sides, new_graph, run)


def graph_cases() -> Iterator[Case]:
    x = tf.constant([1.0, 2.0])
    yield graph_case("Graph node: AddV2", "AddV2", {"x": x, "y": x})
    yield graph_case("Graph node: AddV2, a Python float", "AddV2", {"x": x, "y": 1.0})
    yield graph_case("Graph node: SparseCrossHashed", "SparseCrossHashed", cross_inputs())

    def trace(add: Callable[..., Any], mul: Callable[..., Any]) -> Any:
        def chain(first: tf.Tensor) -> tf.Tensor:
            value = first
            for _ in range(100):
                value = mul(x=add(x=value, y=first), y=first)
            return value

        return tf.function(chain, autograph=False).get_concrete_function(tf.TensorSpec([2]))

    pairs = {
        BASELINE: (tf.raw_ops.AddV2, tf.raw_ops.Mul),
        RAW: (raw_ops.AddV2, raw_ops.Mul),
        BUILDER: (ops.AddV2(), ops.Mul()),
    }
    half = tf.constant([0.5, 0.25])
    tracers = {side: functools.partial(trace, *pair) for side, pair in pairs.items()}
    yield Case("Tracing 200 ops", dict(tracers), evaluate=lambda function: function(half))
    yield Case("Running 200 traced ops", {side: functools.partial(tracer(), half) for side, tracer in tracers.items()})
