"""Accessors slice number-attr lists and type lists as a real node does."""

import inspect
import random
import re

import pytest
import tensorflow as tf
from helpers import assert_same, cross_arguments, parser_call

import dynops
from dynops import Scope, ops
from dynops._core.schema import groups
from dynops._core.schema import registry as _registry
from dynops._core.schema import spec as _spec


def call_of(op, n):
    return (cross_arguments(n, 3 - n), {}) if op == "SparseCrossHashed" else parser_call(op, n)


def read_all(inst, inputs, fields):
    outputs = [getattr(inst, field)() for field in fields]
    return outputs, [tf.nest.map_structure(lambda i: i.tensor, getattr(inst, name)()) for name in inputs]


@pytest.mark.parametrize("n", [0, 1, 3])
@pytest.mark.parametrize("op", ["SparseCrossHashed", "ParseSequenceExample", "ParseSequenceExampleV2"])
@pytest.mark.parametrize("mode", ["eager", "function", "scope"])
def test_every_accessor_agrees_with_tf_raw_ops(op, n, mode):
    inputs, attrs = call_of(op, n)
    want = getattr(tf.raw_ops, op)(**inputs, **attrs)

    def read(**scope):
        return read_all(getattr(ops, op)(**attrs).build_instance(**inputs, **scope), inputs, want._fields)

    if mode == "scope":
        scope = Scope()
        outputs, given = tf.compat.v1.Session(graph=scope.graph).run(read(scope=scope))
    else:
        outputs, given = read() if mode == "eager" else tf.function(read)()
    for got, expected in zip(outputs, want, strict=True):
        assert isinstance(got, tuple) == isinstance(expected, list)
        assert_same(got, expected)
    for got, expected in zip(given, inputs.values(), strict=True):
        if isinstance(got, tuple):
            assert_same(got, expected)
        else:
            assert_same(got, tf.constant(expected, tf.convert_to_tensor(got).dtype))


def test_input_indexes_of_a_cross():
    inst = ops.SparseCrossHashed().build_instance(**cross_arguments())
    found = [tf.nest.map_structure(lambda i: i.index, getattr(inst, name)()) for name in cross_arguments()]
    assert found == [(0, 1), (2, 3), (4, 5), (6,), 7, 8, 9]
    assert inst.salt().operation is inst.op


def test_both_classes_exist_for_every_op():
    names = {op_def.name for op_def in _registry._refresh().values()}
    assert len(names) > 1700
    for name in names:
        spec, builder, inst = _registry.get(name), getattr(ops, name), getattr(ops, name + "Inst")
        assert issubclass(builder, dynops.Builder) and issubclass(inst, dynops.Inst)
        public = {member for member in dir(inst) if not member.startswith("_")}
        words = {word for arg in (*spec.inputs, *spec.outputs) for word in _spec.spellings(arg)}
        assert public == {"op", *words, *groups.of_inputs(spec), *groups.of_outputs(spec)}
        assert all(callable(getattr(builder, attr.keyword)) for attr in spec.attrs.values())
        assert inspect.signature(getattr(dynops.raw_ops, name)) and inspect.signature(builder)
        assert inspect.signature(builder().build_instance).return_annotation is inst


def random_attrs(spec, rng):
    def item(attr):
        if attr.kind == "type":
            return tf.as_dtype(rng.choice(attr.allowed or [1, 3, 7, 9]))
        if attr.kind == "int":
            return (attr.minimum or 0) + rng.randint(0, 3)
        return attr.allowed[0] if attr.allowed else {"bool": False, "float": 1.0, "shape": None}.get(attr.kind, "f")

    sizing = {name for arg in (*spec.inputs, *spec.outputs) for name in (arg.number_attr, arg.type_list_attr)}
    return {
        attr.name: [item(attr) for _ in range((attr.minimum or 0) + rng.randint(0, 3))] if attr.is_list else item(attr)
        for attr in spec.attrs.values()
        if attr.default is None or attr.name in sizing or attr.inferred
    }


def test_accessors_agree_with_real_nodes_for_ops_with_lists():
    # The first become function calls, and the second need a serialized configuration.
    left_out = "BoostedTrees|TPUEmbedding"
    rng, compared = random.Random(0), 0
    for spec in map(_registry.get, _registry.listed()):
        args = (*spec.inputs, *spec.outputs)
        if not any(arg.is_list for arg in args) or spec.ref_args or re.search(left_out, spec.name):
            continue
        attrs, scope = random_attrs(spec, rng), Scope()
        with scope.graph.as_default():
            flat = [tf.compat.v1.placeholder(dtype) for dtype in _spec.flat_dtypes(spec.inputs, attrs)]
        given = iter(flat)
        inputs = [
            [next(given) for _ in range(_spec.length(a, attrs))] if a.is_list else next(given) for a in spec.inputs
        ]
        try:
            builder = getattr(ops, spec.name)(**{spec.attrs[name].keyword: value for name, value in attrs.items()})
            inst = builder.build_instance(*inputs, scope=scope)
        except (dynops.ShapeError, dynops.ArityError, dynops.AttrError, dynops.NoKernelError):
            continue  # random attrs often contradict each other
        except dynops.DTypeError as error:
            # Only a requirement or the op's elements can rule out a dtype that is allowed.
            assert dynops.describe(spec.name).requirements or re.search("'output_types' is|elements of its", str(error))
            continue
        if inst.op.type != spec.name:
            continue
        compared += 1
        for arg, value in zip(spec.inputs, inputs):
            found = tf.nest.flatten(getattr(inst, arg.keyword)())
            assert [inst.op.inputs[i.index].name for i in found] == [t.name for t in tf.nest.flatten(value)]
        # TensorFlow's own account of which flat outputs belong to which argument.
        position = 0
        for arg in inst.op.op_def.output_arg:
            size = inst.op.get_attr(arg.number_attr) if arg.number_attr else 1
            size = len(inst.op.get_attr(arg.type_list_attr)) if arg.type_list_attr else size
            found = tf.nest.flatten(getattr(inst, _spec.python_name(arg.name))())
            assert [t.value_index for t in found] == list(range(position, position + size))
            position += size
        assert position == len(inst.op.outputs)
    assert compared > 100
