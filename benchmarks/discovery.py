"""Times first uses, which a process has only once. Prints JSON, in milliseconds."""

from __future__ import annotations

import functools
import json
import rlcompleter
import statistics
import sys
import time
from collections.abc import Callable

import tensorflow as tf

STARTED = time.perf_counter()

import dynops  # noqa: E402
from dynops import ops  # noqa: E402

IMPORTED = time.perf_counter()


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def first_results() -> dict[str, float]:
    """TensorFlow has been imported, and has run these ops once."""
    imported = 1000 * (IMPORTED - STARTED)
    x, image = tf.ones([2]), tf.ones([1, 2, 2, 1])
    tf.add(x, x)
    tf.nn.conv2d(image, image[0, :1, :1, None], 1, "SAME")
    added = milliseconds(lambda: ops.AddV2()(x, x))
    convolved = milliseconds(lambda: ops.Conv2D(strides=[1] * 4, padding="SAME")(image, image[0, :1, :1, None]))
    return {
        "from `import dynops` to the first result, of AddV2": imported + added,
        "then the first Conv2D, which loads the repairs and its family": convolved,
    }


def classes() -> dict[str, float]:
    ops.AddV2()
    listing = milliseconds(lambda: dir(ops))
    making = milliseconds(lambda: [getattr(ops, name) for name in dir(ops)])
    completion = milliseconds(lambda: rlcompleter.Completer({"ops": ops}).complete("ops.", 0))
    each = [milliseconds(lambda name=name: getattr(ops, name)()) for name in dir(ops) if not name.endswith("Inst")]
    return {
        "dir(ops)": listing,
        "making every class": making,
        "ops.<TAB> in the plain REPL, which also reads each signature": making + completion,
        "an op's first builder, median": statistics.median(each),
    }


def search() -> dict[str, float]:
    first = milliseconds(lambda: dynops.search("multiply"))
    queries = ["cross hash", "parse sequence", "sum segments", "resize image", "random", "convolution", "string split"]
    later = [milliseconds(lambda query=query: dynops.search(query)) for query in queries]
    return {
        "first search": first,
        "later searches, median": statistics.median(later),
        "later searches, worst": max(later),
    }


def fallbacks() -> dict[str, float]:
    """The first call of each, which traces it. The very first also pays for TensorFlow's first function."""
    import boosted_trees

    tf.function(lambda: tf.constant(0), autograph=False)()
    times = {}
    for op in boosted_trees.STATELESS:
        arguments = tf.nest.map_structure(boosted_trees.as_tensor, boosted_trees.arguments(op, 1))
        function = functools.partial(getattr(dynops.raw_ops, f"BoostedTrees{op}"), **arguments)
        times[op] = milliseconds(function) - milliseconds(function)
    handle = ops.BoostedTreesEnsembleResourceHandleOp()()
    times["CreateEnsemble"] = milliseconds(lambda: ops.BoostedTreesCreateEnsemble()(handle, 0, ""))
    times["Predict"] = milliseconds(lambda: ops.BoostedTreesPredict(logits_dimension=1)(handle, [[0]] * 28))
    slowest = max(times, key=times.__getitem__)
    return {
        "a fallback's first call, median": statistics.median(times.values()),
        f"the slowest, {slowest}": times[slowest],
    }


if __name__ == "__main__":
    tf.constant(0)
    print(
        json.dumps(
            {"first_results": first_results, "classes": classes, "search": search, "fallbacks": fallbacks}[
                sys.argv[1]
            ]()
        )
    )
