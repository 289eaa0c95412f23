"""`python tests/tools/discovery/test_search.py` prints the rates that the docs give."""

import copy
import dataclasses
import pickle
from pathlib import Path

import pytest
import tensorflow as tf

import dynops
from dynops import search
from dynops._core.schema import records, registry

DATA = Path(__file__).parents[2] / "data"
LEAST = {"search_queries.tsv": 0.9, "questions.tsv": 0.9, "unseen_questions.tsv": 0.8}


def answered(file):
    """For each question, whether a wanted op is among the first five."""
    rows = [line.split("\t") for line in (DATA / file).read_text(encoding="utf-8").splitlines()[1:]]
    return {text: any(found.name in wanted.split() for found in search(text)[:5]) for text, wanted in rows}


@pytest.mark.parametrize("file", LEAST)
def test_most_questions_find_a_wanted_op(file):
    found = answered(file)
    assert sum(found.values()) >= LEAST[file] * len(found), [text for text, is_hit in found.items() if not is_hit]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("multiply", "Mul"),
        ("cross hash", "SparseCrossHashed"),
        ("remove duplicate ids", "Unique"),
        ("removing duplicated ids", "Unique"),
        ("rotate an image", "ImageProjectiveTransformV3"),
        ("np.searchsorted", "LowerBound"),
        ("concatenate", "ConcatV2"),
        ("transpose", "Transpose"),
        ("split", "Split"),
    ],
)
def test_the_op_that_people_use_comes_first(text, first):
    assert search(text)[0].name == first


def test_every_op_with_an_example_has_a_purpose_of_one_sentence():
    purposes = {op: records.docs(op).purpose for op in registry.listed() if records.docs(op).examples}
    ours = {op: text for op, text in purposes.items() if records.docs(op).examples[0].is_built_in}
    assert len(ours) > 1000
    assert [op for op, text in ours.items() if not 15 <= len(text) <= 200 or text[-1] != "." or ". " in text] == []


def test_a_users_purpose_is_searched_at_once():
    assert search("zymurgy") == []
    dynops.library("RiscCos").purpose("Helps with\n zymurgy.")
    assert [(found.name, found.purpose) for found in search("zymurgy")] == [("RiscCos", "Helps with zymurgy.")]
    with pytest.raises(dynops.Error, match="a purpose must be a sentence"):
        dynops.library("RiscCos").purpose(" ")


@pytest.mark.parametrize(
    "use", [lambda found: found, dataclasses.asdict, repr, copy.copy, lambda found: pickle.loads(pickle.dumps(found))]
)
def test_a_result_is_the_whole_description(use):
    assert use(search("TopKV2")[0]) == use(dynops.describe("TopKV2"))
    assert not hasattr(search("TopKV2")[0], "colour")


def test_order_and_filters():
    def names(text, **filters):
        return [found.name for found in search(text, **filters)]

    assert names("batch matrix inverse").index("MatrixInverse") < names("batch matrix inverse").index(
        "BatchMatrixInverse"
    )
    assert names("ApplyAdam")[0] == "ApplyAdam"
    assert "MatMul" in names("matmul", dtype="float32", device="cpu", differentiable=True)
    assert "MatMul" not in names("matmul", dtype=tf.uint8) + names("matmul", differentiable=False)
    assert "StringJoin" in names("join strings", dtype=tf.string)
    assert "XlaSetBound" in names("set bound", device="XLA") and "XlaSetBound" not in names("set bound", device="CPU")
    assert names("qqqq") == names("!?") == [] and repr(search("qqqq")) == "No op matches."
    for filters in ({"dtype": "float31"}, {"device": "moon"}):
        with pytest.raises(dynops.Error):
            search("sum", **filters)


if __name__ == "__main__":
    for name in LEAST:
        hits = answered(name)
        print(f"{name}: {sum(hits.values())} of {len(hits)}")
