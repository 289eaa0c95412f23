"""What must hold for every example of every stateless op, with and without install. It lists those where it does not.

Set TF_ENABLE_ONEDNN_OPTS to 1 or 0 to choose the kernels.
"""

import argparse
import functools
import os
import re
import sys
import weakref

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from derivatives import is_float
from helpers import under_install, with_and_without
from samples import samples

from dynops import raw_ops
from dynops._core.schema import registry
from dynops._repairs import gradients, rules


def floats(tensors):
    return {name: tensor for name, tensor in tensors.items() if is_float(tensor)}


def drawn(like, seed):
    return tf.cast(np.random.default_rng(seed).uniform(0.5, 1.5, like.shape), like.dtype)


def results_of(module, sample, tensors):
    return [*filter(is_float, tf.nest.flatten(getattr(module, sample.op)(**tensors, **sample.attrs)))]


def total(one, other):
    """The inner product of two lists of tensors, in which None is zero."""
    pairs = [(np.asarray(tf.convert_to_tensor(a)), np.asarray(b)) for a, b in zip(one, other) if a is not None]
    return sum(np.vdot(np.where(b, a, 0).astype(complex), b.astype(complex)).real for a, b in pairs)


def weights_of(results):
    """A result that is not finite has no derivative."""
    return [drawn(y, at) * tf.cast(np.isfinite(np.asarray(y).astype(complex)), y.dtype) for at, y in enumerate(results)]


def directions_of(sources):
    return [drawn(x, 100 + at) for at, x in enumerate(sources)]


def by_a_tape(module, sample):
    """The derivative of a weighted sum of the results, along one direction for all float inputs."""
    tensors = sample.tensors()
    sources = list(floats(tensors).values())
    with tf.GradientTape() as tape:
        tape.watch(sources)
        results = results_of(module, sample, tensors)
    return total(tape.gradient(results, sources, weights_of(results)), directions_of(sources)) if results else 0.0


def by_an_accumulator(module, sample):
    tensors = sample.tensors()
    sources = list(floats(tensors).values())
    with tf.autodiff.ForwardAccumulator(sources, directions_of(sources)) as accumulator:
        results = results_of(module, sample, tensors)
    return total(accumulator.jvp(results), weights_of(results))


def by_an_old_loop(module, sample):
    """With tf.gradients, through one step of version 1's while loop."""
    tensors = sample.tensors()
    weights = [each.numpy() for each in weights_of(results_of(raw_ops, sample, tensors))]
    directions = directions_of(floats(tensors).values())
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tensors = sample.tensors()
            sources = floats(tensors)

            def step(count, _):
                moved = {name: x + tf.cast(count, x.dtype) for name, x in sources.items()}
                pairs = zip(results_of(module, sample, tensors | moved), weights)
                return count + 1, sum(tf.reduce_sum(tf.cast(tf.math.real(y * w), tf.float32)) for y, w in pairs)

            found = tf.gradients(tf.while_loop(lambda count, _: count < 1, step, (0, 0.0))[1], list(sources.values()))
            found = [each if each is None else session.run(tf.convert_to_tensor(each)) for each in found]
    finally:
        tf.compat.v1.enable_control_flow_v2()
    return total(found, directions)


def agrees_with_the_tape(way, is_installed, sample):
    """With that of raw_ops, which the survey compares with the numerical derivative."""
    try:
        want = by_a_tape(raw_ops, sample) if floats(sample.tensors()) else 0.0
    except (LookupError, NotImplementedError):
        return None
    if not (want and np.isfinite(want)):
        return None
    try:
        if is_installed:
            with under_install():
                got = way(tf.raw_ops, sample)
        else:
            got = way(raw_ops, sample)
    except Exception as error:
        return f"raises {type(error).__name__}"
    return True if np.isclose(got, want, 1e-2, 1e-3) else f"gives {got:.4g} for {want:.4g}"


def keeps_its_graph(sample):
    """The float inputs have an unknown first dim, as in an exported model."""

    def nodes():
        with tf.__internal__.FuncGraph("sample").as_default() as graph:
            tensors = sample.tensors()
            for name, x in floats(tensors).items():
                tensors[name] = tf.compat.v1.placeholder(x.dtype, [None, *x.shape[1:]] if x.shape.rank else [])
            getattr(tf.raw_ops, sample.op)(**tensors, **sample.attrs)
        return [node.node_def for node in graph.get_operations()]

    def first_result(module):
        return np.asarray(tf.nest.flatten(getattr(module, sample.op)(**sample.tensors(), **sample.attrs))[0])

    try:
        np.testing.assert_array_equal(first_result(tf.raw_ops), first_result(raw_ops))
        nodes()
    except (AssertionError, ValueError, tf.errors.OpError):  # it is no healthy call
        return None
    got, want = with_and_without(nodes)
    return True if got == want else f"{len(want)} nodes become {len(got)}"


def kept_by_a_tape(module, sample):
    """The numbers of the float inputs and results that only the tape holds."""
    tensors = sample.tensors()
    with tf.GradientTape() as tape:
        tape.watch(floats(tensors))
        results = results_of(module, sample, tensors)
    if sample.op == "FusedBatchNormV3":  # the tape holds the kernel's last reserve space, which a correction replaces
        del results[-1]
    held = [weakref.ref(each) for each in (*floats(tensors).values(), *results)]
    del tensors, results
    return {at for at, each in enumerate(held) if each() is not None}


def keeps_what_tensorflow_keeps(sample):
    """No less, since a program may swap in a gradient that reads it. No more, if TensorFlow's formula is right."""
    spec, recorded = registry.get(sample.op), rules.of(sample.op).gradients
    try:
        want = kept_by_a_tape(tf.raw_ops, sample)
    except tf.errors.OpError:
        return None
    with under_install():
        installed = kept_by_a_tape(tf.raw_ops, sample)
    may_need_more = any(gradients.differs(spec, each) for each in recorded)
    for got in (installed, kept_by_a_tape(raw_ops, sample)):
        if not (got >= want if may_need_more else got == want):
            return f"keeps {sorted(got)} for {sorted(want)}"
    return True


def has_our_gradient(sample):
    return bool(rules.of(sample.op).gradients)


def _of(way, is_installed):
    return functools.partial(agrees_with_the_tape, way, is_installed)


# Each gives True if it holds for a sample, None if it says nothing of it, or else what is wrong; and has its samples.
PROPERTIES = {
    "graph": (keeps_its_graph, None),
    "memory": (keeps_what_tensorflow_keeps, has_our_gradient),
    "installed": (_of(by_a_tape, True), has_our_gradient),
    "forward": (_of(by_an_accumulator, False), None),
    "forward-installed": (_of(by_an_accumulator, True), has_our_gradient),
    "old-loop": (_of(by_an_old_loop, False), has_our_gradient),
    "old-loop-installed": (_of(by_an_old_loop, True), has_our_gradient),
}
# The ops for which each is known not to hold.
EXCUSED = {
    # Their shape functions state wrong shapes, and a graph lets the backward ones overwrite an input.
    "graph": "Debug.*|Fractional...Pool|.*GradGrad.*|LSTMBlockCellGrad",
    # TensorFlow's formula has a tape of its own, which loses the inputs in such a loop.
    "old-loop": "FusedBatchNormGrad.*",
}


def failures(name, chosen):
    """Returns how many of the samples the property holds for, and what is wrong with the others."""
    holds, is_wanted = PROPERTIES[name]
    excused = re.compile(EXCUSED.get(name.removesuffix("-installed"), ""))
    found = [(sample, holds(sample)) for sample in filter(is_wanted, chosen) if not excused.fullmatch(sample.op)]
    wrong = [f"{sample.op} {sample.attrs}: {verdict}" for sample, verdict in found if isinstance(verdict, str)]
    return sum(verdict is True for _, verdict in found), wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("properties", nargs="+", choices=PROPERTIES)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the ops' names")
    options, status = parser.parse_args(), 0
    for name in options.properties:
        count, wrong = failures(name, [sample for sample in samples() if re.search(options.only, sample.op)])
        print(*wrong, f"{name}: it holds for {count} examples, and fails for {len(wrong)}", sep="\n", flush=True)
        status |= bool(wrong or not count)
    return status


if __name__ == "__main__":
    sys.exit(main())
