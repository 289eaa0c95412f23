"""Takes the gradient of each example of each stateless op at zeros, ties and repeated indices, as opcheck does.

It lists those that are not the numerical one, though the op is smooth there, and whose op has no note on that. Set
TF_ENABLE_ONEDNN_OPTS to 1 or 0 to choose the kernels.
"""

import argparse
import contextlib
import logging
import os
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import survey
import tensorflow as tf
from helpers import under_install

from dynops._core.schema import records, registry
from dynops._repairs import gradient_states
from dynops._tools.opcheck import derivatives, jobs, special_values

WAYS = ("raw_ops", "install", "tensorflow")


def ops_with_gradients(pattern=""):
    """The BoostedTrees ops are left to opcheck, since each of their gradients is a long trace."""
    specs = map(registry.get, survey.ops_with_examples(pattern))
    plain = (spec for spec in specs if spec.wrapper and not (spec.is_stateful or spec.holds_objects))
    with_gradients = (spec for spec in plain if gradient_states.state(spec) == gradient_states.REGISTERED)
    return [spec.name for spec in with_gradients if "BoostedTrees" not in spec.name]


def derivatives_of(op, way):
    """Of the first float output of each example."""
    for example in records.docs(op).examples:
        if example.in_graph:
            continue
        call = jobs.taken_apart(example)
        outputs = tf.nest.flatten(call.script(survey.Mode.EAGER).run()["outputs"])
        output = next((at for at, each in enumerate(outputs) if each.dtype in derivatives.DTYPES), None)
        names = [name for name, each in call.tensors() if each.is_plain and each.dtype in derivatives.DTYPES]
        if output is not None:
            for changed in special_values.calls(call if way == "raw_ops" else survey.through_tensorflow(call)):
                yield from (derivatives.Derivative(changed, name, output, 1) for name in names)


def findings(op, way):
    """Returns how many gradients were compared, and what is wrong with any."""
    noted = {flaw.argument for flaw in records.of(op).docs.flaws if flaw.kind in ("gradient", "special")}
    count, wrong = 0, {}
    for derivative in derivatives_of(op, way):
        if not noted & {None, derivative.name}:
            with under_install() if way == "install" else contextlib.nullcontext():
                found = special_values.disagreement(derivative)
            count += found is not False
            if isinstance(found, derivatives.Disagreement):
                wrong.setdefault(derivative.name, f"{found.words}, when {derivative.call.slip}")
    return count, [f"{op}: the gradient of '{name}' {words}" for name, words in wrong.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ways", nargs="+", choices=WAYS)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the ops' names")
    options, status = parser.parse_args(), 0
    logging.getLogger("dynops").setLevel(logging.ERROR)
    ops = ops_with_gradients(options.only)
    for way in options.ways:
        total, faulty = 0, 0
        for op in ops:
            count, wrong = findings(op, way)
            for line in wrong:
                print(line, flush=True)
            total, faulty = total + count, faulty + bool(wrong)
        print(f"{way}: {total} gradients of {len(ops)} ops, and {faulty} ops have wrong ones")
        status |= bool(faulty or not total)
    return status


if __name__ == "__main__":
    sys.exit(main())
