"""Each wrong use of the public objects gets an error that names the cause, and each object prints as what it is."""

import copy
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf

import dynops
from dynops import Scope, ops, raw_ops, terms

RAGGED = tf.ragged.constant([[[1], [2, 3]], []])
NUMBERS = tf.data.Dataset.range(3)


def inst():
    return ops.Neg().build_instance([1.0])


def in_a_graph(function):
    with tf.Graph().as_default():
        return function()


def symbolic():
    return in_a_graph(lambda: tf.constant(1.0))


def endless():
    found = []
    found.append(found)
    return found


def unpickled(state):
    ops.Cumsum().__setstate__(state)


def stored_layer(**changes):
    config = dynops.layer(ops.Neg()).get_config()
    return type(dynops.layer(ops.Neg())).from_config(config | {"op": config["op"] | changes})


MISUSES = {
    "only a base class": dynops.Builder,
    "takes attrs by keyword": lambda: ops.Neg(1.0),
    "It is an input": lambda: ops.Neg(x=1.0),
    "format 2, which needs a later dynops": lambda: unpickled((2, {})),
    "has no attr 'upward'": lambda: unpickled((1, {"upward": True})),
    "cannot be pickled; pickle its builder": lambda: pickle.dumps(inst()),
    "Neg has no attr 't'": lambda: inst().op.get_attr("t"),
    "Scope takes a tf.Graph": lambda: Scope("graph"),
    "the name must be a string": lambda: Scope().new_sub_scope(3),
    "belongs to a graph, but this call is eager": lambda: ops.Neg().add_control_input(symbolic())(1.0),
    "'y' is from another graph": lambda: in_a_graph(lambda: raw_ops.AddV2(symbolic(), symbolic())),
    "an eager handle cannot become a constant": lambda: ops.Identity()(tf.Variable(1).handle, scope=Scope()),
    "'ref' must be a ref.*use AssignVariableOp": lambda: ops.Assign()(1.0, 1.0, scope=Scope()),
    "'x' is a list, which the op refused": lambda: ops.Neg()(endless()),
    "'input' must be a tensor or convert to one": lambda: ops.Identity()(np.zeros(1, "i4,f4")),
    "must be a list of tensors": lambda: raw_ops.Pack(values=tf.constant(1)),
    "must be a list of tf.SparseTensors": lambda: ops.SparseConcat(concat_dim=0)(sparse=[1.0, 2.0]),
    "'out_type' must be int32 or int64, not float32": lambda: ops.Shape(out_type=tf.float32),
    "'shape' must be a shape": lambda: ops.EnsureShape(shape=[2**63]),
    "nothing tells the elements of this handle": lambda: dynops.dataset(tf.data.experimental.to_variant(NUMBERS)),
    "library takes the names of ops": dynops.library,
    "allow takes the values one by one": lambda: dynops.library("Conv2D").allow("padding", ["SAME"]),
    "expected the name of": lambda: dynops.library("Neg").same_length("x", 3),
    "Did you mean 'SAME'": lambda: dynops.library("Conv2D").require(terms.attr("padding") == "SAMME", why="A test."),
    "operand": lambda: terms.dim("x"),
    "a slice without a step": lambda: terms.values("x")[::2],
    "search takes a string of up to 500": lambda: dynops.search("a" * 501),
    "trace takes a function": lambda: dynops.trace("tf.add"),
    "cannot be used in a graph": lambda: in_a_graph(lambda: dynops.trace(tf.add, 1, 2)),
    "a layer needs an op with outputs": lambda: dynops.layer(ops.NoOp()),
    "holds a function, which cannot be saved": lambda: dynops.layer(ops.PartitionedCall(f=tf.sin)).get_config(),
    "has no attr 'gone'": lambda: stored_layer(attrs={"gone": ""}),
    "NcclBroadcast has no CPU kernel": lambda: raw_ops.NcclBroadcast([1.0], shape=[1]),
}


@pytest.mark.parametrize("words", MISUSES)
def test_the_error_names_the_cause(words):
    with pytest.raises(dynops.Error, match=words):
        MISUSES[words]()


def test_objects_print_as_what_they_are():
    scope = Scope().new_sub_scope("outer").with_op_name("mine").new_sub_scope("").with_device("/cpu:0")
    assert repr(scope).endswith(" prefix='outer/' device='/cpu:0'>")
    assert repr(inst().op) == "<eager operation 'Neg' type=Neg>" and repr(raw_ops.Neg).endswith("of dynops.raw_ops>")
    assert repr(dynops.library("Neg", ops.Abs)) == "dynops.library('Neg', 'Abs')"
    assert repr(ops.PartitionedCall(f=in_a_graph)) == "ops.PartitionedCall(f=<function in_a_graph>)"
    assert "MatMulInst" in ops.__all__ and set(dir(dynops)) == {*dynops.__all__, "__version__"}


def test_an_inst_is_its_own_copy_and_its_input_is_an_array():
    made = inst()
    assert copy.deepcopy(made) is made and np.asarray(made.x()).tolist() == [1.0]
    assert dynops.describe(tf.raw_ops.Neg).name == "Neg"


def test_attrs_in_their_rarer_forms():
    text = str(tf.make_tensor_proto([1, 2]))
    assert raw_ops.Const(value=text, dtype=np.int32).numpy().tolist() == [1, 2]
    assert raw_ops.EnsureShape([1.0], tf.TensorShape([1]).as_proto()).shape == [1]


def test_shapes_are_inferred_for_sparse_and_ragged_specs_and_for_a_layer():
    dense = dynops.infer(ops.SparseTensorDenseMatMul(), a=tf.SparseTensorSpec([None, 3]), b=tf.TensorSpec([3, 2]))
    assert dense.shape[1] == 2
    sparse = dynops.infer(ops.RaggedTensorToSparse(), rt=tf.RaggedTensorSpec.from_value(RAGGED))
    assert sparse.sparse_dense_shape.shape == [3]
    assert dynops.layer(ops.Sum(), axis=1).compute_output_shape((None, 3, 4)) == (None, 4)
    with pytest.raises(ValueError, match="the rank of an output depends on the data"):
        dynops.layer(ops.Squeeze())(keras.Input([None]))
