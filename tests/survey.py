"""opcheck over TensorFlow's own ops. It fails on a finding that the op's record has no note for.

Set TF_ENABLE_ONEDNN_OPTS to 1 or 0 to choose the kernels.
"""

import argparse
import collections
import concurrent.futures
import dataclasses
import json
import os
import random
import re
import sys
import time

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import dynops
from dynops._core.schema import records, registry
from dynops._oplib.scripts import source
from dynops._tools.opcheck import child, jobs
from dynops._tools.opcheck.calls import Mode
from dynops._tools.opcheck.checking import OpChecker

SPECIAL = re.compile(r"when .*(has zeros|have zeros|has -2 in it|is all ones|' repeats)")


def ops_with_examples(pattern=""):
    return [op for op in sorted(registry.listed()) if re.search(pattern, op) and records.docs(op).examples]


def new_findings(report):
    """Those that the op's record has no note for."""
    noted = {(flaw.kind, flaw.argument) for flaw in records.of(report.op).docs.flaws}

    def is_noted(found):
        kinds = [found.kind, "special"] if SPECIAL.search(found.message) else [found.kind]
        return any((kind, argument) in noted for kind in kinds for argument in (None, found.argument))

    return [found for found in report.findings if not is_noted(found)]


def through_tensorflow(call):
    return dataclasses.replace(call, namespace=source.tf.raw_ops) if registry.get(call.example.op).wrapper else call


def each_in_a_child(function, ops, workers=2):
    """Yields function(child, op) for each op, as they come."""
    waiting, done = collections.deque(ops), collections.defaultdict(concurrent.futures.Future)
    futures = [done[op] for op in ops]

    def work():
        with child.started(jobs.prepare) as process:
            while waiting:
                op = waiting.popleft()
                process.renew()  # a slip may leave a shared resource unusable
                try:
                    done[op].set_result(function(process, op))
                except Exception as error:
                    done[op].set_exception(error)

    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        try:
            for _ in range(min(workers, len(ops))):
                pool.submit(work)
            yield from (future.result() for future in futures)
        finally:
            waiting.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the ops' names")
    modes = {mode.name.lower(): mode for mode in Mode}
    parser.add_argument("--mode", action="append", choices=modes, help="in which slips are made: eager and known")
    parser.add_argument("--ops", type=int, metavar="N", help="only so many ops, drawn with --seed")
    parser.add_argument("--slips", type=int, metavar="N", help="only so many slips of each op, drawn with --seed")
    parser.add_argument("--only-slips", action="store_true", help="leave out graph results and gradients")
    parser.add_argument("--far", action="store_true", help="of the slips, only the far indices")
    parser.add_argument("--tensorflow", action="store_true", help="call tf.raw_ops, wherever no builder is needed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--log", default=os.devnull, metavar="FILE", help="write each report here, as a line of JSON")
    options = parser.parse_args()

    def drawn(count, items):
        return items if count is None else random.Random(options.seed).sample(items, min(count, len(items)))

    def check(process, op):
        start, chosen = time.monotonic(), [modes[name] for name in options.mode or ("eager", "known")]
        try:
            run = OpChecker(process, registry.get(op))
            if options.tensorflow:
                run.calls = [through_tensorflow(call) for call in run.calls]
            run.tries_gradients = not options.only_slips
            if not options.only_slips:
                run.try_examples()
            run.try_slips(drawn(options.slips, [s for s in run.slips() if s.is_far or not options.far]), chosen)
        except dynops.Error as error:
            return op, error, 0
        return op, run.report(), time.monotonic() - start

    totals = collections.Counter()
    with open(options.log, "w", encoding="utf-8", buffering=1) as log:
        ops = sorted(drawn(options.ops, ops_with_examples(options.only)))
        for op, report, seconds in each_in_a_child(check, ops, options.workers):
            if isinstance(report, dynops.Error):
                totals["new findings"] += 1
                print(report, flush=True)
                continue
            print(json.dumps(dataclasses.asdict(report) | {"seconds": round(seconds, 1)}), file=log)
            totals.update(ops=1, examples=report.examples, slips=report.slips, gradients=report.gradients)
            new = new_findings(report)
            totals.update({"noted findings": len(report.findings) - len(new), "new findings": len(new)})
            if not (report.ok or report.findings):
                totals["new findings"] += 1
                print(op, report.unchecked[0], flush=True)
            for finding in new:
                print(f"{op} {finding.kind}: {finding.message}", *finding.others, sep=" | ", flush=True)
    print(", ".join(f"{count} {noun}" for noun, count in totals.items()))
    return int(not totals["ops"] or totals["new findings"] > 0)


if __name__ == "__main__":
    sys.exit(main())
