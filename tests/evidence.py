"""Finds, for each requirement, a slip that breaks it, and records what TensorFlow does with that call.

A requirement may be there for another build, so run this with TF_ENABLE_ONEDNN_OPTS at 1 and at 0, and on the oldest
TensorFlow. Each run keeps the rows of the others, unless it finds stronger ones. It fails if a requirement is left with
no call on which TensorFlow does harm. What a fallback requires is left out, since no kernel stands behind it.
"""

import argparse
import collections
import csv
import dataclasses
import os
import re
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import survey
import tensorflow as tf

from dynops import _cache
from dynops._check import guard
from dynops._opcheck import jobs
from dynops._opcheck.calls import Way
from dynops._opcheck.checking import Check
from dynops._opcheck.child import DiedError, HungError
from dynops._oplib.builds import ONEDNN
from dynops._schema import records, registry

FILE = Path(__file__).with_name("data") / "evidence.tsv"
BUILD = f"{tf.__version__}{' oneDNN' * ONEDNN}"
# From the weakest. A call that runs has read or written out of bounds, or gives a wrong answer.
OUTCOMES = ("raises", "runs", "hangs", "dies")
Row = collections.namedtuple("Row", "op requirement example slip way outcome alone build")


def recorded():
    with FILE.open(encoding="utf-8", newline="") as file:
        return {(row.op, row.requirement): row for row in map(Row._make, list(csv.reader(file, "excel-tab"))[1:])}


def requirements(op):
    return {guard.sentence(registry.get(op), r.term): r for r in records.of(op).checks.requirements}


def strength(row):
    """`alone` says whether the call breaks no other requirement."""
    return (-1, False) if row is None else (OUTCOMES.index(row.outcome), row.alone == "yes")


def attempt_without(op, dropped, script):
    """In a child: the call's outcome without some requirements, and the one that refuses it, if any."""
    whole, named, refusal = records.of(op), requirements(op), guard.Guard._refusal
    kept = tuple(requirement for words, requirement in named.items() if words not in dropped)
    broken = []

    def noting(self, check, facts):
        broken.extend(words for words, requirement in named.items() if requirement is check.requirement)
        return refusal(self, check, facts)

    guard.Guard._refusal = noting
    if dropped:
        records._records[op] = whole._replace(checks=dataclasses.replace(whole.checks, requirements=kept))
        _cache.outdate()
    try:
        return jobs.attempt(script).kind, broken[:1]
    finally:
        guard.Guard._refusal, records._records[op] = refusal, whole
        if dropped:
            _cache.outdate()


def _outcome(child, op, dropped, script):
    try:
        kind, broken = child.call(attempt_without, op, dropped, script, seconds=5)
    except DiedError as death:
        child.renew()
        return "hangs" if isinstance(death, HungError) else "dies", []
    return "runs" if kind == jobs.RAN else "raises", broken


def rows_of(child, op):
    wanted, check, best = requirements(op), Check(child, registry.get(op)), {}
    strict = any(requirement.is_strict for requirement in wanted.values())
    for call in check.slips():
        for way in (Way.EAGER, Way.KNOWN):
            if all(strength(best.get(words)) == (len(OUTCOMES) - 1, True) for words in wanted):
                return best
            # Each refusal names one requirement. It is dropped, until the call gets through to TensorFlow.
            script, broken = dataclasses.replace(call, needs_builder=call.needs_builder or strict).script(way), []
            while (found := _outcome(child, op, broken, script))[1]:
                broken += found[1]
            if not broken:
                continue
            outcome = found[0]
            if not call.needs_builder:
                child.renew()  # in case memory was damaged
                outcome = _outcome(child, op, broken, survey.through_tensorflow(call).script(way))[0]
            if outcome == "runs":
                child.renew()
            example, alone = str(records.examples(op).index(call.example) + 1), "yes" if len(broken) == 1 else "no"
            for words in broken:
                row = Row(op, words, example, call.slip, way.name.lower(), outcome, alone, BUILD)
                best[words] = max(best.get(words), row, key=strength)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the ops' names")
    parser.add_argument("--lacking", action="store_true", help="only ops with a requirement that has no harmful call")
    options = parser.parse_args()
    rows = recorded()

    def lacking(op):
        return [words for words in requirements(op) if strength(rows.get((op, words)))[0] < 1]

    ops = [op for op in sorted(registry.listed()) if re.search(options.only, op) and requirements(op)]
    tried = [op for op in ops if records.examples(op) and (lacking(op) or not options.lacking)]
    for op, found in zip(tried, survey.each_in_a_child(rows_of, tried)):
        rows = {key: row for key, row in rows.items() if (row.op, row.build) != (op, BUILD)}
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
