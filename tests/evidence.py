"""Finds, for each requirement, a slip that breaks it, and records what TensorFlow does with that call.

A requirement may be there for another build, so run this with TF_ENABLE_ONEDNN_OPTS at 1 and at 0, and on the oldest
TensorFlow. Each run keeps the rows of the others, unless it finds stronger ones. It fails if a requirement is left with
no call on which TensorFlow does harm. What a fallback requires is left out, since no kernel stands behind it.
"""

import argparse
import collections
import contextlib
import csv
import dataclasses
import functools
import itertools
import os
import random
import re
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import survey
import tensorflow as tf

from dynops._core import _cache
from dynops._core.schema import records, registry
from dynops._oplib import store
from dynops._oplib.builds import ONEDNN
from dynops._oplib.scripts import source
from dynops._oplib.scripts.example import Example
from dynops._oplib.scripts.script import Script
from dynops._repairs import rules
from dynops._repairs.requirements import BoundRequirements, sentence
from dynops._repairs.terms import bound
from dynops._tools.opcheck import jobs
from dynops._tools.opcheck.calls import ExampleCall, Mode, TensorInput
from dynops._tools.opcheck.checking import OpChecker
from dynops._tools.opcheck.child import DiedError, HungError
from dynops._tools.opcheck.slips import slips

FILE = Path(__file__).with_name("data") / "evidence.tsv"
BUILD = f"{tf.__version__} oneDNN" if ONEDNN else tf.__version__
# From the weakest. A call that runs has read or written out of bounds, or gives a wrong answer.
OUTCOMES = ("raises", "runs", "hangs", "dies")
TRIES = 10  # calls for each requirement, those first that break no other
PAIRS, AND = 400, ", and "
_ONE, _NONE = np.ones([3, 1], np.float32), np.ones([3, 0], np.float32)
# Calls that are further from the first example than the search goes: arrays for inputs, and values for attrs.
BY_HAND = {
    "SoftmaxCrossEntropyWithLogits": {
        "{'features': [3, 1], 'labels': [3, 0]}": {"features": _ONE, "labels": _NONE},
        "{'features': [3, 0], 'labels': [3, 1]}": {"features": _NONE, "labels": _ONE},
    },
    "Einsum": {"a stray dot": {"inputs": [np.ones([2, 2, 2], np.float32)], "equation": "...ii->...i."}},
    "FixedUnigramCandidateSampler": {"one class has all the weight": {"unigrams": [1.0, 0.0, 0.0, 0.0, 0.0]}},
    "MaxPoolV2": {
        "it pools channels with strides over pixels": {
            "input": np.ones([1, 4, 4, 2], np.float32),
            "ksize": np.int32([1, 1, 1, 2]),
            "strides": np.int32([1, 2, 2, 2]),
        }
    },
    "ResizeNearestNeighborGrad": {"both flags are set": {"align_corners": True, "half_pixel_centers": True}},
    **{op: {"'cond' is float16": {"cond": np.ones([], np.float16)}} for op in ("If", "StatelessIf")},
}
Row = collections.namedtuple("Row", "op requirement example slip mode outcome alone build")


def recorded():
    with FILE.open(encoding="utf-8", newline="") as file:
        return {(row.op, row.requirement): row for row in map(Row._make, list(csv.reader(file, "excel-tab"))[1:])}


def requirements(op):
    return {sentence(registry.get(op), r.term): r for r in rules.of(op).requirements}


def strength(row):
    """`alone` says whether the call breaks no other requirement."""
    return (-1, False) if row is None else (OUTCOMES.index(row.outcome), row.alone == "yes")


def broken_by(op, script):
    """In a child: the requirements that a call breaks, all of them, though a refusal names only the first."""
    refusal, broken = BoundRequirements._refusal, []

    def noting(self, check, facts):
        for words, requirement in requirements(op).items():
            terms = [each.term for each in self._bound(requirement)] if self._node.spec.name == op else []
            verdicts = [bound.holds(term, facts) for term in terms]
            if False in verdicts:
                broken.append(words)
        return refusal(self, check, facts)

    BoundRequirements._refusal = noting
    try:
        jobs.attempt(script)
    finally:
        BoundRequirements._refusal = refusal
    return [*dict.fromkeys(broken)]


def attempt_unchecked(op, script):
    """In a child. It serves for the calls that need a builder too."""
    whole = records.of(op)
    store.records[op] = whole._replace(
        checks=records.Checks(), repairs=dataclasses.replace(whole.repairs, requirements=())
    )
    _cache.records_changed()
    try:
        return jobs.attempt(script).kind
    finally:
        store.records[op] = whole
        _cache.records_changed()


def script_of(call, mode):
    """The mode "partly" is a function that knows only the shape of the argument that has slipped."""
    if mode != "partly":
        return call.script(Mode[mode.upper()])
    passed = {name: tensor for name, tensor in call.tensors() if tensor.is_plain and not name.startswith(call.argument)}
    specs = (source.tf.TensorSpec(None, getattr(source.tf, tensor.dtype.name)) for tensor in passed.values())
    function = source.tf.function(source.function(passed, call.made()), autograph=False).get_concrete_function(*specs)
    return Script([*call.setup(), source.let("outputs", function(*map(source.Local, passed)))])


def outcome_of(child, call, mode):
    was_alone, script = child.is_fresh, script_of(survey.through_tensorflow(call), mode)
    try:
        return "runs" if child.call(attempt_unchecked, call.example.op, script, seconds=4) == jobs.RAN else "raises"
    except DiedError as death:
        child.renew()
        return "hangs" if isinstance(death, HungError) else "dies" if was_alone else outcome_of(child, call, mode)


def slips_of(op, calls):
    """By the number of the example, and the slip. An op that cannot run here gets a call of matrices as number 0."""
    numbered = {records.docs(op).examples.index(call.example) + 1: call for call in calls} or {0: invented(op)}
    found = {(str(number), slip.slip): slip for number, call in numbered.items() for slip in slips(call)}
    for words, changes in BY_HAND.get(op, {}).items():
        call = numbered[1]
        arrays = {name: value for name, value in changes.items() if name in call.inputs}
        inputs = tf.nest.map_structure(lambda x: TensorInput(tf.as_dtype(x.dtype), x), arrays)
        attrs = {name: value for name, value in changes.items() if name not in inputs}
        found["1", words] = dataclasses.replace(call, inputs=call.inputs | inputs, attrs=call.attrs | attrs, slip=words)
    return found


def invented(op):
    spec = registry.get(op)

    def tensor(arg):
        dtype = tf.as_dtype(arg.dtype or tf.float32)
        made = TensorInput(dtype, np.zeros([1, 1], dtype.as_numpy_dtype))
        return [made] if arg.is_list else made

    function = source.tf.function(source.function([], 0), autograph=False).get_concrete_function()
    values = {"int": 1, "float": 1.0, "bool": False, "string": "a", "func": function, "type": source.tf.float32}
    attrs = {attr.keyword: values[attr.kind] for attr in spec.explicit_attrs if attr.default is None}
    return ExampleCall(Example(op, {}, {}), {arg.keyword: tensor(arg) for arg in spec.inputs}, attrs, {}, False)


def checked_script(call):
    """The mode in which dynops asks all of the op's requirements."""
    wanted = requirements(call.example.op).values()
    in_graph = any(requirement.in_graphs for requirement in wanted) or not records.docs(call.example.op).examples
    return call.script(Mode.KNOWN if in_graph else Mode.EAGER)


def with_second(call):
    """By the words for both slips."""
    others = (slip for slip in slips(call) if slip.argument != call.argument)
    return {(words := f"{call.slip}{AND}{slip.slip}"): dataclasses.replace(slip, slip=words) for slip in others}


def pairs(child, words, calls):
    """Calls with a second slip, which break this requirement alone."""
    rng = random.Random(0)
    found = [(example, pair) for _, example, call in calls[:TRIES] for pair in with_second(call).values()]
    for number, (example, call) in enumerate(rng.sample(found, min(len(found), PAIRS))):
        with contextlib.suppress(DiedError):
            if child.call(broken_by, call.example.op, checked_script(call), seconds=4) == [words]:
                yield from ((mode, (1, example, call)) for mode in ["eager", "known"][: 1 + (number % 8 == 0)])


def rows_of(child, op, lacking):
    """For those that are `lacking`, every slip is tried."""
    wanted, found = requirements(op), collections.defaultdict(list)
    calls = OpChecker(child, registry.get(op)).calls if records.docs(op).examples else []
    for (example, _), call in slips_of(op, calls).items():
        with contextlib.suppress(DiedError):  # the survey reports that
            broken = child.call(broken_by, op, checked_script(call), seconds=4)
            for words in set(broken) & set(lacking or wanted):
                found[words].append((len(broken), example, call))

    best, outcome = {}, functools.cache(functools.partial(outcome_of, child))
    for words, calls in found.items():
        random.Random(0).shuffle(calls)
        calls = sorted(calls, key=lambda item: item[0] > 1)[: None if lacking else TRIES]
        tried = itertools.product(("eager", "known", "partly"), calls)
        for mode, (count, example, call) in itertools.chain(tried, pairs(child, words, calls) if lacking else ()):
            alone = "yes" if count == 1 else "no"
            row = Row(op, words, example, call.slip, mode, outcome(call, mode), alone, BUILD)
            best[words] = max(best.get(words), row, key=strength)
            if row.outcome in ("dies", "hangs") or (row.outcome == "runs" and lacking):
                break
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the ops' names")
    parser.add_argument("--lacking", action="store_true", help="try every slip, and pairs, where no call has done harm")
    options = parser.parse_args()
    rows = recorded()

    def lacking(op):
        return [words for words in requirements(op) if strength(rows.get((op, words)))[0] < 1]

    ops = [op for op in sorted(registry.listed()) if re.search(options.only, op) and requirements(op)]
    chosen = {op: lacking(op) * options.lacking for op in ops}
    tried = [op for op in ops if chosen[op] or not options.lacking]
    for op, found in zip(tried, survey.each_in_a_child(lambda child, op: rows_of(child, op, chosen[op]), tried)):
        print(op, file=sys.stderr, flush=True)
        rows = {key: row for key, row in rows.items() if options.lacking or (row.op, row.build) != (op, BUILD)}
        rows |= {(op, words): max(rows.get((op, words)), row, key=strength) for words, row in found.items()}
    with FILE.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, "excel-tab", lineterminator="\n").writerows([Row._fields, *sorted(rows.values())])
    for op in ops:
        for words in lacking(op):
            print(f"{op}: {words}: {'TensorFlow raises' if (op, words) in rows else 'no slip breaks it'}")
    kinds = (getattr(rows.get((op, words)), "outcome", "unbroken") for op in ops for words in requirements(op))
    print(", ".join(f"{count} {kind}" for kind, count in collections.Counter(kinds).most_common()))
    return int(any(map(lacking, ops)))


if __name__ == "__main__":
    import evidence  # a child finds its job by this name

    sys.exit(evidence.main())
