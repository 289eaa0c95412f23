"""TensorFlow's Python library gives the same with all its ops sent through dynops."""

import json
import os
from pathlib import Path

import pytest
from helpers import ROOT, python

ROUTE = Path(os.environ.get("DYNOPS_SHARED", ROOT.parent / "shared"), "conformance", "route.py")


@pytest.mark.thorough
@pytest.mark.skipif(not ROUTE.exists(), reason="it needs route.py, from the folder shared beside the project")
def test_a_program_gives_the_same_when_it_is_routed():
    program = Path(__file__).with_name("routed_program.py")
    plain, routed = python(program), python(ROUTE, program)
    assert (plain.returncode, routed.returncode) == (0, 0), plain.stderr[-2000:] + routed.stderr[-2000:]
    got, want = json.loads(routed.stdout), json.loads(plain.stdout)
    # The traced losses can differ in the last bits of a float32.
    assert [*map(float, got.pop("training"))] == pytest.approx([*map(float, want.pop("training"))], rel=1e-5)
    assert got == want
