"""The properties of tests/properties.py: the quick ones over all examples, and the others over a seeded sample."""

import random

import properties
import pytest
from helpers import thorough
from samples import samples


@pytest.mark.parametrize(
    ("name", "size", "least"),
    [
        ("graph", 60, 40),
        ("forward", 12, 4),
        ("installed", 60, 10),
        thorough("graph", None, 800),
        thorough("forward", None, 520),
        thorough("installed", None, 270),
        thorough("memory", None, 280),
        thorough("forward-installed", 100, 20),
        thorough("old-loop", 50, 10),
        thorough("old-loop-installed", 60, 10),
    ],
)
def test_a_property(name, size, least):
    chosen = random.Random(name).sample(samples(), size) if size else samples()
    count, wrong = properties.failures(name, chosen)
    assert wrong == [] and count >= least


@pytest.mark.skipif(properties.tf.__version__ < "2.22", reason="earlier versions raise for this gradient")
def test_they_can_fail():
    (fake,) = [sample for sample in samples() if sample.op == "FakeQuantWithMinMaxArgs"]
    assert (
        properties.by_an_accumulator(properties.tf.raw_ops, fake) == 0 != properties.by_a_tape(properties.raw_ops, fake)
    )
    pool = next(sample for sample in samples() if sample.op == "FractionalMaxPool")
    assert "nodes become" in properties.keeps_its_graph(pool)
