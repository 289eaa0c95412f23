"""Insts and attrs of operations that dynops did not build."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import parser_call

import dynops
from dynops import Scope, ops


def network(x):
    y = tf.nn.conv2d(x, -tf.ones([1, 1, 1, 2]), 1, "SAME")
    return tf.concat(tf.split(tf.ensure_shape(y, [1, None, 2, 2]), 2, -1), 0), tf.squeeze(y, [0])


def traced_graph():
    return tf.function(network).get_concrete_function(tf.TensorSpec([1, 2, 2, 1])).graph


def imported_graph():
    definition = traced_graph().as_graph_def()
    for node in definition.node:
        node.attr["_private"].i = 1
        node.attr.pop("dilations", None)
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(definition)
    return graph


@pytest.fixture(params=["traced", "imported", "loaded"])
def graph(request, tmp_path):
    if request.param != "loaded":
        return {"traced": traced_graph, "imported": imported_graph}[request.param]()
    module = tf.Module()
    module.serve = tf.function(network, input_signature=[tf.TensorSpec([1, 2, 2, 1])])
    tf.saved_model.save(module, str(tmp_path))
    return tf.saved_model.load(str(tmp_path)).serve.concrete_functions[0].graph


def only(graph, op_type):
    (found,) = (op for op in graph.get_operations() if op.type == op_type)
    return found


def test_a_graph_is_walked_by_names(graph):
    concat = dynops.instance(only(graph, "ConcatV2"))
    split = dynops.instance(concat.values()[1].tensor)
    conv = ops.Conv2DInst(dynops.instance(split.value()).input().tensor)
    assert isinstance(split, ops.SplitInst) and split.output()[1] is concat.values()[1].tensor
    assert concat.axis().index == 2 and isinstance(dynops.instance(conv.filter().tensor), ops.NegInst)
    assert dynops.attrs(conv)["dilations"] == [1] * 4 and dynops.attrs(conv.op)["padding"] == "SAME"
    assert dynops.instance(conv) is conv and repr(conv).startswith("<Conv2DInst")


def test_attrs_build_the_same_node_again(graph):
    for op in graph.get_operations():
        inst = dynops.instance(op)
        inputs = [tf.nest.map_structure(lambda i: i.tensor, getattr(inst, a.name)()) for a in op.op_def.input_arg]
        again = getattr(ops, op.type)(**dynops.attrs(inst)).build(*inputs, scope=Scope(graph))
        assert [again.get_attr(a.name) for a in op.op_def.attr] == [op.get_attr(a.name) for a in op.op_def.attr]


def test_attrs_of_builders_and_eager_insts():
    assert dynops.attrs(ops.MatMul(transpose_a=True)) == {"transpose_a": True}
    inputs, attrs = parser_call("ParseSequenceExampleV2", 2)
    inst = ops.ParseSequenceExampleV2(**attrs).build_instance(**inputs)
    found = dynops.attrs(inst)
    assert found["Tcontext_dense"] == [tf.int64] * 2 and found == dynops.attrs(dynops.instance(inst.op))
    with pytest.raises(TypeError):
        found["Ncontext_sparse"] = 0


def test_describe_takes_what_exists():
    conv = only(traced_graph(), "Conv2D")
    for thing in (conv, conv.outputs[0], dynops.instance(conv)):
        assert "padding='SAME'" in dynops.describe(thing).skeleton
    assert dynops.describe(tf.raw_ops.Conv2D) == dynops.describe("Conv2D")


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda conv: ops.NegInst(conv), "takes a Neg operation, but 'Conv2D' is a Conv2D"),
        (lambda conv: ops.NegInst(), "build_instance"),
        (lambda conv: dynops.Inst(conv), "dynops.instance"),
        (lambda conv: dynops.instance(tf.ones(1)), "an eager tensor"),
        (lambda conv: dynops.attrs(np.ones(1)), "takes a builder, an Inst or an operation"),
    ],
)
def test_slips(slip, words):
    with pytest.raises(dynops.Error, match=words):
        slip(only(traced_graph(), "Conv2D"))
