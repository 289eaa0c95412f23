"""Each requirement has a call that does harm in TensorFlow, and that dynops refuses. tests/evidence.py finds them."""

import json

import pytest
from helpers import child, thorough

from dynops._oplib.builds import ONEDNN

# These calls are slips in examples that run only with oneDNN, such as those with channels first.
NEED_ONEDNN = {
    ("AvgPool", "4"),
    ("Conv2DBackpropFilter", "4"),
    ("Conv2DBackpropInput", "6"),
    ("Conv3DBackpropInputV2", "4"),
    ("DepthwiseConv2dNativeBackpropFilter", "4"),
    ("DepthwiseConv2dNativeBackpropInput", "4"),
    ("FusedBatchNormGradV3", "4"),
    ("FusedBatchNormV3", "4"),
    ("MaxPool", "6"),
    ("RequantizePerChannel", "1"),
}


def try_all():
    import collections
    import json
    import sys

    import evidence

    from dynops._core.schema import records, registry
    from dynops._tools.opcheck import jobs

    by_op, found = collections.defaultdict(list), collections.defaultdict(list)
    for row in evidence.recorded().values():
        if registry.known(row.op) and row.requirement in evidence.requirements(row.op):
            by_op[row.op].append(row)
    for op, rows in list(by_op.items())[:: int(sys.argv[1])]:
        numbers = {int(row.example) for row in rows}
        examples = enumerate(records.docs(op).examples, 1)
        slips = evidence.slips_of(op, [jobs.taken_apart(example) for number, example in examples if number in numbers])
        for row in rows:
            call = slips.get((row.example, row.slip.partition(evidence.AND)[0]))
            call = call and (evidence.with_second(call).get(row.slip) if evidence.AND in row.slip else call)
            is_refused = call and row.requirement in evidence.broken_by(op, evidence.checked_script(call))
            found["refused" if is_refused else "let through" if call else "not made"].append([op, row.example])
    print(json.dumps(found))


def test_every_requirement_has_its_call():
    """In a child, since other tests add requirements of their own."""

    def program():
        import evidence

        from dynops._core.schema import registry

        rows = evidence.recorded()
        wanted = [(op, words) for op in registry.listed() for words in evidence.requirements(op)]
        lacking = [key for key in wanted if evidence.strength(rows.get(key))[0] < 1]
        assert len(wanted) > 400 and not lacking, lacking

    child(program)


@pytest.mark.parametrize(("onednn", "every"), [(ONEDNN, 3), thorough(True, 1), thorough(False, 1)])
def test_each_of_those_calls_is_refused(onednn, every):
    """One that got through would end the child."""
    found = json.loads(child(try_all, every, onednn=onednn))
    assert found.get("let through", []) == [] and len(found["refused"]) > 380 // every
    not_made, excused = set(map(tuple, found.get("not made", []))), set() if onednn else NEED_ONEDNN
    assert not_made == excused if every == 1 else not_made <= excused
