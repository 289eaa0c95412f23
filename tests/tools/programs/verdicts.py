"""Holds the verdicts of check_function against XLA, tf.vectorized_map and TFLite, over the ops' examples."""

import argparse
import collections
import contextlib
import os
import random
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.path.insert(0, str(Path(__file__).parents[2]))

import tensorflow as tf
from samples import samples

import dynops
from dynops._core.schema import registry


def of_floats(op, names, arguments):
    @tf.autograph.experimental.do_not_convert
    def function(*inputs):
        return getattr(tf.raw_ops, op)(**arguments | dict(zip(names, inputs)))

    return function


def functions():
    """For the first example of each stateless op on numbers: the op, a function of its float inputs, and those."""
    for op, sample in {sample.op: sample for sample in reversed(samples())}.items():
        given, spec = sample.tensors(), registry.get(op)
        floats = {name: x for name, x in given.items() if tf.is_tensor(x) and x.dtype.is_floating}
        if floats and spec.wrapper and all(x.dtype.is_numeric for x in tf.nest.flatten(given)):
            function = of_floats(op, list(floats), given | sample.attrs)
            with contextlib.suppress(tf.errors.OpError, ValueError):  # such as an op that only dynops can run
                function(*floats.values())
                yield op, function, list(floats.values())


def compiles(function, inputs):
    tf.function(function, jit_compile=True).experimental_get_compiler_ir(*inputs)("hlo")


def vectorizes(function, inputs):
    batched = tf.function(lambda *xs: tf.vectorized_map(lambda x: function(*x), xs, fallback_to_while_loop=False))
    batched.get_concrete_function(*(tf.stack([x, x]) for x in inputs))


def converts(function, inputs):
    concrete = tf.function(function).get_concrete_function(*inputs)
    tf.lite.TFLiteConverter.from_concrete_functions([concrete], tf.Module()).convert()


ORACLES = {"xla": compiles, "vectorized_map": vectorizes, "tflite": converts}


def compared(target, count=None):
    """The ops, by whether the check finds no problem and whether the target takes the function."""
    cases, found = sorted(functions(), key=lambda case: case[0]), collections.defaultdict(list)
    for op, function, inputs in random.Random(0).sample(cases, count or len(cases)):
        try:
            ORACLES[target](function, inputs)
            is_taken = True
        except Exception:
            is_taken = False
        found[dynops.check_function(function, *inputs, target=target).ok, is_taken].append(op)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=ORACLES)
    parser.add_argument("--ops", type=int, metavar="N", help="only so many, drawn with a fixed seed")
    parser.add_argument("--install", action="store_true", help="under dynops.install()")
    options = parser.parse_args()
    if options.install:
        dynops.install()
    for target in options.targets:
        found = compared(target, options.ops)
        right, total = len(found[True, True]) + len(found[False, False]), sum(map(len, found.values()))
        print(f"{target}: right for {right} of {total} ops; it takes {len(found[True, True] + found[False, True])}")
        print("  missed:", *sorted(found[True, False]), "\n  false alarms:", *sorted(found[False, True]), flush=True)


if __name__ == "__main__":
    main()
