"""TensorFlow's Python library gives the same with its ops sent through dynops.raw_ops."""

import functools
import inspect
import json
import sys
import threading

import pytest
import tensorflow as tf
from helpers import child

from dynops import raw_ops
from dynops._schema import registry

_thread = threading.local()


def through_dynops(op, wrapper, called):
    @functools.wraps(wrapper)
    def routed(*args, **kwargs):
        if getattr(_thread, "is_in_dynops", False):
            return wrapper(*args, **kwargs)
        called.add(op)
        _thread.is_in_dynops = True
        try:
            return getattr(raw_ops, op)(**inspect.signature(wrapper).bind(*args, **kwargs).arguments)
        finally:
            _thread.is_in_dynops = False

    return tf.autograph.experimental.do_not_convert(routed)


def route():
    """Replaces each generated wrapper, under every name that it has. Returns the set of ops called from now on."""
    called, replacements = set(), {}
    for spec in map(registry.get, registry.listed()):
        if spec.wrapper:
            wrapper = spec.wrapper.__globals__[spec.wrapper.__name__]
            replacements[id(wrapper)] = through_dynops(spec.name, wrapper, called)
    for name, module in list(sys.modules.items()):
        if name.startswith(("tensorflow", "keras")):
            names = vars(module)
            names.update({key: replacements[id(value)] for key, value in names.items() if id(value) in replacements})
    return called


@pytest.mark.thorough
def test_a_program_gives_the_same_when_it_is_routed():
    start = "import json; from api import routed_program, test_routed; "
    want = json.loads(child(f"{start}print(json.dumps(routed_program.results()))"))
    got, count = json.loads(
        child(f"{start}called = test_routed.route(); print(json.dumps([routed_program.results(), len(called)]))")
    )
    assert count > 150
    # The traced losses can differ in the last bits of a float32.
    assert [*map(float, got.pop("training"))] == pytest.approx([*map(float, want.pop("training"))], rel=1e-5)
    assert got == want
