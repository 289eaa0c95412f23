"""Each requirement has a call that does harm in TensorFlow, and that dynops refuses. tests/evidence.py finds them."""

import os

import pytest
from helpers import ROOT, child, thorough

REFUSED = """
import collections, evidence
from dynops._opcheck import jobs
from dynops._schema import records, registry

by_op, count = collections.defaultdict(list), 0
for row in evidence.recorded().values():
    if registry.known(row.op) and row.requirement in evidence.requirements(row.op):
        by_op[row.op].append(row)
for op, rows in by_op.items():
    numbers = {int(row.example) for row in rows}
    slips = evidence.slips_of(op, [jobs.taken_apart(e) for n, e in enumerate(records.examples(op), 1) if n in numbers])
    for row in rows:
        call = slips.get((row.example, row.slip.partition(evidence.AND)[0]))  # the examples differ between builds
        if call := call and (evidence.with_second(call).get(row.slip) if evidence.AND in row.slip else call):
            count += row.requirement in evidence.broken_by(op, evidence.guarded_script(call))
print(count / sum(map(len, by_op.values())))
"""


def test_every_requirement_has_its_call():
    """In a child, since other tests add requirements of their own."""
    child("""
        import evidence
        from dynops._schema import registry

        rows = evidence.recorded()
        wanted = [(op, words) for op in registry.listed() for words in evidence.requirements(op)]
        lacking = [key for key in wanted if evidence.strength(rows.get(key))[0] < 1]
        assert len(wanted) > 400 and not lacking, lacking
    """)


@pytest.mark.parametrize("onednn", ["1", thorough("0")])
def test_each_of_those_calls_is_refused(onednn):
    """One that got through would end the child."""
    assert (
        float(
            child(REFUSED, TF_ENABLE_ONEDNN_OPTS=onednn, PYTHONPATH=os.pathsep.join(map(str, [ROOT, ROOT / "tests"])))
        )
        > 0.9
    )
