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
TRIES = 10  # calls for each requirement, those first that break no other
Row = collections.namedtuple("Row", "op requirement example slip way outcome alone build")


def recorded():
    with FILE.open(encoding="utf-8", newline="") as file:
        return {(row.op, row.requirement): row for row in map(Row._make, list(csv.reader(file, "excel-tab"))[1:])}


def requirements(op):
    return {guard.sentence(registry.get(op), r.term): r for r in records.of(op).checks.requirements}


def strength(row):
    """`alone` says whether the call breaks no other requirement."""
    return (-1, False) if row is None else (OUTCOMES.index(row.outcome), row.alone == "yes")


def broken_by(op, script):
    """In a child: the requirements that a call breaks, all of them, though a refusal names only the first."""
    refusal, broken = guard.Guard._refusal, []

    def noting(self, check, facts):
        for words, requirement in requirements(op).items():
            terms = [bound.term for bound in self._bound(requirement)] if self._node.spec.name == op else []
            verdicts = [guard.holds(term, facts) for term in terms]
            broken.extend([words] * (False in verdicts))
        return refusal(self, check, facts)

    guard.Guard._refusal = noting
    try:
        jobs.attempt(script)
    finally:
        guard.Guard._refusal = refusal
    return [*dict.fromkeys(broken)]


def attempt_unguarded(op, script):
    """In a child. It serves for the calls that need a builder too."""
    whole = records.of(op)
    records._records[op] = whole._replace(checks=records.Checks())
    _cache.outdate()
    try:
        return jobs.attempt(script).kind
    finally:
        records._records[op] = whole
        _cache.outdate()


def outcome_of(child, call, way):
    was_alone, script = child.is_fresh, survey.through_tensorflow(call).script(way)
    try:
        return "runs" if child.call(attempt_unguarded, call.example.op, script, seconds=4) == jobs.RAN else "raises"
    except DiedError as death:
        child.renew()
        return "hangs" if isinstance(death, HungError) else "dies" if was_alone else outcome_of(child, call, way)


def rows_of(child, op, lacking):
    """For those that are `lacking`, every slip is tried."""
    wanted, found = requirements(op), collections.defaultdict(list)
    has_strict = any(requirement.is_strict for requirement in wanted.values())
    way = Way.KNOWN if any(requirement.in_graphs for requirement in wanted.values()) else Way.EAGER
    for call in Check(child, registry.get(op)).slips():
        with contextlib.suppress(DiedError):  # the survey reports that
            script = dataclasses.replace(call, needs_builder=call.needs_builder or has_strict).script(way)
            broken = child.call(broken_by, op, script, seconds=4)
            for words in set(broken) & set(lacking or wanted):
                found[words].append((len(broken), call))

    best, outcome = {}, functools.cache(functools.partial(outcome_of, child))
    for words, calls in found.items():
        random.Random(0).shuffle(calls)
        calls = sorted(calls, key=lambda item: item[0] > 1)[: None if lacking else TRIES]
        for way, (count, call) in itertools.product((Way.EAGER, Way.KNOWN), calls):
            example, alone = str(records.examples(op).index(call.example) + 1), "yes" if count == 1 else "no"
            row = Row(op, words, example, call.slip, way.name.lower(), outcome(call, way), alone, BUILD)
            best[words] = max(best.get(words), row, key=strength)
            if row.outcome in ("dies", "hangs") or (row.outcome == "runs" and wanted[words].is_strict):
                break
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the ops' names")
    parser.add_argument("--lacking", action="store_true", help="try every slip for those that have no harmful call")
    options = parser.parse_args()
    rows = recorded()

    def lacking(op):
        return [words for words in requirements(op) if strength(rows.get((op, words)))[0] < 1]

    ops = [op for op in sorted(registry.listed()) if re.search(options.only, op) and requirements(op)]
    tried = [op for op in ops if records.examples(op) and (lacking(op) or not options.lacking)]
    chosen = {op: lacking(op) * options.lacking for op in tried}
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
