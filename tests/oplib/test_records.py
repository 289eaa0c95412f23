"""The records of single ops: that they are loaded when needed, and speak of what exists."""

import cProfile
import pstats

import pytest
import tensorflow as tf
from helpers import child

import dynops
from dynops import ops, raw_ops
from dynops._core.schema import registry
from dynops._oplib import contained, entry, index, store


@pytest.mark.skipif(tf.__version__ < "2.22", reason="earlier versions lack some of the ops and attrs")
def test_records_name_ops_and_arguments_that_exist():
    index.load_all()
    assert entry.misfits == [] and all(map(registry.find, contained.CONTAINED))
    for op, record in store.records.items():
        spec = registry.get(op)
        known = {item.name for item in (*spec.inputs, *spec.attrs.values())}
        for attr, other, taken_as in record.docs.attrs_as_inputs:
            assert attr in spec.attrs and taken_as in {arg.name for arg in registry.get(other).inputs}, op
        assert {*contained.HARMLESS_ATTRS.get(op, ()), *record.builders.callees, *record.builders.typed_by} <= known, op


def test_each_family_speaks_only_of_the_ops_that_the_index_gives_it():
    """Or a call would find a fact only after some other op had been used."""

    def program():
        import importlib

        from dynops._oplib import index, store

        add, strays = store.add, set()

        def noting(op, part):
            if index.family_of(op) != family:
                strays.add((family, op))
            add(op, part)

        store.add = noting
        for family in index.FAMILIES:
            importlib.import_module(f"dynops._oplib.{family}")
        assert len(store.records) > 500 and not strays, strays

    child(program)


def test_a_call_loads_its_own_family_and_keeps_what_a_user_has_added():
    def program():
        import sys

        import pytest

        import dynops

        dynops.library("Einsum").require(dynops.terms.length("inputs") == 2, why="Mine.")
        for equation, inputs, words in (("i->", [[1.0]], "Mine"), ("i.,i->", [[1.0], [1.0]], "threes")):
            with pytest.raises(dynops.Error, match=words):
                dynops.raw_ops.Einsum(inputs, equation)
        assert "dynops._oplib.numeric.linalg" in sys.modules
        assert not [name for name in sys.modules if "networks" in name or "boosted_trees." in name]

    child(program)


def test_a_record_may_name_an_op_that_is_absent_and_a_call_loads_no_example():
    def program():
        import sys

        from dynops import ops, raw_ops
        from dynops._core.schema import registry

        registry.version()
        for gone in ("BoostedTreesMakeStatsSummary", "LRNGrad"):  # as in a TensorFlow that has dropped them
            del registry._op_defs[gone]
        assert ops.MatMul()([[2]], [[3]]) == raw_ops.MatMul([[2]], [[3]]) == 6
        assert ops.BoostedTreesBucketize()([[2.0]], [[1.0, 3.0]])[0] == 1
        assert not [name for name in sys.modules if name.startswith("dynops") and name.endswith("_examples")]

    child(program)


def test_a_missing_name_is_cheap_until_its_message_is_read():
    builder = ops.MatMul()
    profile = cProfile.Profile()
    assert not any(profile.runcall(hasattr, owner, "Nope") for owner in (ops, raw_ops, builder))
    assert pstats.Stats(profile).total_calls < 300
    with pytest.raises(dynops.UnknownOpError) as caught:
        ops.MatMull  # noqa: B018
    assert "'MatMul'" in caught.value.args[0] and "'MatMul'" in repr(caught.value)


@pytest.mark.parametrize(
    ("op", "attr", "wrong", "meant"),
    [
        ("ImageProjectiveTransformV3", "fill_mode", "reflect", "REFLECT"),
        ("ImageProjectiveTransformV2", "interpolation", "bilinear", "BILINEAR"),
        ("ScaleAndTranslate", "kernel_type", "gausian", "gaussian"),
        ("DenseToDenseSetOperation", "set_operation", "unions", "union"),
        ("RaggedTensorToTensor", "row_partition_types", ["row_splits"], "ROW_SPLITS"),
        ("Conv2D", "padding", "same", "SAME"),
    ],
)
def test_strings_are_listed_and_the_near_one_is_suggested(op, attr, wrong, meant):
    with pytest.raises(dynops.AttrError, match=f"'{attr}' must be .*Did you mean '{meant}'"):
        getattr(ops, op)(**{attr: wrong})
    assert any(field.name == attr and repr(meant) in field.terms for field in dynops.describe(op).attrs)


def test_a_kernel_that_ignores_case_may_be_given_any():
    assert raw_ops.DenseToDenseSetOperation([[1]], [[2]], "UNION").result_values.numpy().tolist() == [1, 2]


def test_without_onednn_a_kernel_that_does_nothing_is_no_kernel():
    def program():
        import pytest
        import tensorflow as tf

        import dynops
        from dynops import Scope, ops, raw_ops
        from dynops._core import _tf
        from dynops._core.schema import kernels, registry

        typed = (k for k in kernels.registered() if k.device_type == "CPU" and not k.label and registry.known(k.op))
        found = [k for k in typed if all(c.allowed_values.list.type for c in k.constraint) and _tf.does_nothing(k)]
        assert {k.op for k in found if registry.get(k.op).outputs and not kernels.is_noop(k)} == set()
        assert dynops.describe("QuantizedMatMulWithBiasAndDequantize").status == "no kernel"

        image, ranges = tf.zeros([1] * 4, tf.quint8), [0.0, 1.0] * 2
        options = {"strides": [1] * 4, "padding": "SAME"}
        for call in (ops.QuantizedConv2D(**options), lambda *inputs: raw_ops.QuantizedConv2D(*inputs, **options)):
            assert call(image, image, *ranges).output.shape == [1] * 4
            with pytest.raises(dynops.NoKernelError, match=r"does nothing.*TF_ENABLE_ONEDNN_OPTS=1"):
                call(image, tf.zeros([1] * 4, tf.qint8), *ranges)
        assert ops.QuantizedConv2D(**options).build(image, tf.zeros([1] * 4, tf.qint8), *ranges, scope=Scope())

    child(program, onednn=False)
