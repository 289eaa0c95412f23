"""A cached call and a first call agree, whatever the calls before were."""

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from helpers import draws
from hypothesis import strategies

import dynops
from dynops import ops, terms
from dynops._core import _cache
from dynops._oplib import index, store

FORMS = [
    lambda array: array,
    tf.constant,
    tf.Variable,
    lambda array: array.astype("d"),
    lambda array: array[:40].tolist(),
]
CALLS = strategies.tuples(
    strategies.sampled_from([1, 3, 200, 100_000]),  # an array of the last size may be borrowed
    strategies.sampled_from([1.0, -1.0, 200.0, 1e-50]),  # its last element
    strategies.sampled_from(FORMS),
)
X = terms.values("x")
# Each reads the values in another way.
REQUIRED = {
    "BesselK0": terms.least(X) > 0,
    "BesselK1": terms.most(X) < 100,
    "BesselY0": X > 0,
    "BesselY1": (terms.size("x") < 100) | (X[-1] < 100),
}


@pytest.fixture
def required(monkeypatch):
    index.load_all()
    monkeypatch.setattr(store, "records", dict(store.records))
    for op, term in REQUIRED.items():
        dynops.library(op).require(term, why="A test says so.")
    yield
    monkeypatch.undo()
    _cache.records_changed()


def outcome(call, *inputs):
    try:
        return [np.asarray(each).tobytes() for each in tf.nest.flatten(call(*inputs))]
    except dynops.Error as error:
        return type(error), str(error)


def assert_like_first_calls(call, inputs):
    cached = [outcome(call, *each) for each in inputs]
    for each, got in zip(inputs, cached):
        _cache.clear()
        assert got == outcome(call, *each)


@pytest.mark.parametrize("op", REQUIRED)
@draws(15)
@hypothesis.example(calls=[(100_000, last, FORMS[0]) for last in (1.0, -1.0, 200.0)])
@hypothesis.given(calls=strategies.lists(CALLS, min_size=2, max_size=5))
def test_requirements_on_values(required, op, calls):
    inputs = [[form(np.float32([*np.ones(size - 1), last]))] for size, last, form in calls]
    assert_like_first_calls(getattr(ops, op)(), inputs)


def test_the_order_of_large_indices():
    indices, values = np.arange(50_000)[:, None] * [1, 0], np.arange(50_000)
    sides = [[each, values, [50_000, 1]] * 2 for each in (indices, indices[::-1].copy())]
    assert_like_first_calls(ops.EditDistance(), sides)
    assert outcome(ops.EditDistance(), *sides[1])[0] is dynops.ShapeError
