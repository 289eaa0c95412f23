import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same

import dynops
from dynops import Scope, ops


def test_names():
    root = Scope()
    layer = root.new_sub_scope("layer")
    scopes = [root, layer, layer, root.new_sub_scope("layer"), layer.new_sub_scope("inner").with_op_name("n")]
    assert [ops.NoOp().build(scope=scope).name for scope in scopes] == [
        "NoOp",
        "layer/NoOp",
        "layer/NoOp_1",
        "layer_1/NoOp",
        "layer/inner/n",
    ]
    assert ops.NoOp().build(scope=root.with_op_name("a"), name="b").name == "b"


def test_devices_labels_and_clusters():
    scope = Scope().with_device("/device:CPU:0").with_kernel_label("overload_1")
    inst = ops.KernelLabel().build_instance(scope=scope)
    assert inst.op.device == "/device:CPU:0"
    assert ops.NoOp().build(scope=Scope().with_xla_cluster("c")).get_attr("_XlaCluster") == b"c"
    assert tf.compat.v1.Session(graph=scope.graph).run(inst.result()) == b"My label is: overload_1"


def test_control_inputs_order_a_ref_variable():
    scope = Scope()
    variable = ops.VariableV2(shape=[], dtype=tf.float32)(scope=scope)
    assign = ops.Assign().build_instance(variable, 2.0, scope=scope)
    add = ops.AssignAdd().add_control_input(assign).build_instance(variable, 1.0, scope=scope)
    after = scope.with_control_dependencies([add])
    assert assign.op.colocation_groups() == variable.op.colocation_groups()
    assert ops.NoOp().build(scope=after).control_inputs == [add.op]
    assert ops.NoOp().build(scope=after.with_no_control_dependencies()).control_inputs == []
    assert tf.compat.v1.Session(graph=scope.graph).run(ops.Neg()(variable, scope=after)) == -3


def test_eager_control_inputs_add_nothing():
    inst = ops.Neg().build_instance(1)
    assert ops.Neg().add_control_input(inst).add_control_input(inst.op).add_control_input(inst.y()) == ops.Neg()


def test_ambient_state_applies_without_a_scope_and_not_with_one():
    scope = Scope()
    first = ops.NoOp().build(scope=scope)
    with scope.graph.as_default(), tf.name_scope("a"), tf.device("/CPU:0"), tf.control_dependencies([first]):
        nodes = ops.NoOp().build(), ops.NoOp().build(scope=scope)
    assert [(n.name, n.device, n.control_inputs) for n in nodes] == [
        ("a/NoOp", "/device:CPU:0", [first]),
        ("NoOp_1", "", []),
    ]


def test_graph_gradients():
    scope = Scope()
    x = ops.Placeholder(dtype=tf.float32)(scope=scope)
    y = ops.Mul()(x, [tf.constant(3.0)], scope=scope)
    with scope.graph.as_default(), tf.compat.v1.Session() as session:
        assert_same(session.run(tf.gradients(y, x), {x: [1.0]}), np.float32([3]))


def test_mistakes_with_graphs():
    scope, other = Scope(), Scope()
    x = ops.Neg()(1, scope=scope)
    for slip, cause in [
        (lambda: ops.AddV2()(x, 1, scope=other), "'x' is from another graph"),
        (lambda: ops.AddV2()(x, 1), "this call is eager"),
        (lambda: ops.NoOp().add_control_input(x)(scope=other), "another graph"),
        (lambda: ops.NoOp().add_control_input(3), "control input must be"),
        (lambda: ops.Neg()(tf.Variable(1), scope=other), "eager variable"),
        (lambda: ops.Neg()(1, scope=other, name="a b"), "no valid name"),
        (lambda: ops.Neg()(1, scope=other.graph), "must be a dynops.Scope"),
        (lambda: dynops.raw_ops.Neg(1, scope=other), "no argument 'scope'"),
        (lambda: other.with_device("moon"), "no device name"),
        (lambda: other.new_sub_scope("a b"), "no valid name"),
    ]:
        with pytest.raises(dynops.Error, match=cause):
            slip()
    assert other.graph.get_operations() == []
