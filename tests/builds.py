"""Makes each example and slip with oneDNN on and off, and fails if the two builds give different results.

Only the ops are tried that oneDNN has kernels for, and those that have a layout. A call that one build refuses counts
only if it does so for lack of a kernel.
"""

import argparse
import os
import pickle
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import survey

from dynops._core.schema import records, registry
from dynops._tools.opcheck.calls import Mode
from dynops._tools.opcheck.checking import OpChecker, _difference
from dynops._tools.opcheck.jobs import RAN

NO_KERNEL = re.compile(r"NoKernelError|UnimplementedError|only supports|not yet support")
OPAQUE_FROM = {"FusedBatchNormV3": 5}  # the outputs that only the backward kernel of the same build reads


def may_differ(op):
    names = (f"_Mkl{op}", f"_MklNative{op}", f"_MklEager{op}")
    return not records.of(op).running.needs_onednn and (
        "data_format" in registry.get(op).attrs or any(map(registry.find, names))
    )


def outcomes(options):
    def of_op(process, op):
        check = OpChecker(process, registry.get(op))
        slips = [slip for slip in check.slips() if not slip.is_far]
        slips = random.Random(0).sample(slips, min(options.slips or len(slips), len(slips)))
        calls = (call for call in (*check.calls, *slips) if not call.example.in_graph)
        return {(op, call.example.script().text(), call.slip): check.outcome(call, Mode.EAGER, True) for call in calls}

    ops = [op for op in survey.ops_with_examples(options.only) if may_differ(op)]
    return {key: outcome for found in survey.each_in_a_child(of_op, ops) for key, outcome in found.items()}


def difference(op, one, other):
    """Quantized numbers may be rounded either way."""
    if "Quantize" in op and one is not None and one.dtype.kind in "iu" and one.shape == other.shape:
        other = np.where(abs(one.astype(int) - other) <= 1, one, other)
    return _difference(one, other)


def disagreement(op, on, off):
    if on.kind == off.kind == RAN:
        pairs = list(zip(on.arrays, off.arrays))[: OPAQUE_FROM.get(op)]
        differences = ((at, difference(op, *pair)) for at, pair in enumerate(pairs))
        return next((f"output {at} {words.replace('eagerly', 'on')} off" for at, words in differences if words), None)
    failed = off if on.kind == RAN else on
    is_missing = RAN in (on.kind, off.kind) and NO_KERNEL.search(failed.message)
    return f"with oneDNN {'on' if failed is on else 'off'}, {failed.message[:200]}" if is_missing else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the ops' names")
    parser.add_argument("--slips", type=int, metavar="N", help="only so many slips of each op")
    parser.add_argument("--dump", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.dump:
        options.dump.write_bytes(pickle.dumps(outcomes(options)))
        return 0
    sides = []
    with tempfile.TemporaryDirectory() as folder:
        for setting in "10":
            command = [sys.executable, *sys.argv, "--dump", Path(folder, setting)]
            subprocess.run(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": setting}, check=True)
            sides.append(pickle.loads(Path(folder, setting).read_bytes()))
    on, off = sides
    found = {key: disagreement(key[0], on[key], off[key]) for key in on if key in off}
    for (op, _, slip), words in found.items():
        if words:
            print(f"{op}, {slip or 'on an example'}: {words}")
    print(f"{len(found)} calls, {sum(map(bool, found.values()))} differences")
    return int(not found or any(found.values()))


if __name__ == "__main__":
    sys.exit(main())
