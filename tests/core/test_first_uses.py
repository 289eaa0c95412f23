"""What is built lazily survives a Ctrl-C, and looking at ops starts nothing."""

import pytest
from helpers import child, thorough


def first_uses():
    import itertools
    import sys

    import tensorflow as tf

    import dynops
    from dynops import ops, raw_ops

    def survive(use):
        """Interrupts `use` at a later line each time, as Ctrl-C would, until it gets through; or never, for 0."""
        if not int(sys.argv[1]):
            return use()

        def trace(frame, event, arg):
            if not frame.f_globals.get("__name__", "").startswith("dynops"):
                return None
            if next(lines) == moment:
                raise KeyboardInterrupt
            return trace

        moment = 0
        for attempt in itertools.count():
            lines = itertools.count()
            try:
                sys.settrace(trace)
                result = use()
            except KeyboardInterrupt:
                moment += 1 + moment // int(sys.argv[1])
                continue
            finally:
                sys.settrace(None)
            assert attempt > 20
            return result

    def described(*names):
        return [repr(dynops.describe(name)) for name in names]

    def pooled():
        return ops.AvgPool(ksize=[1] * 4, strides=[1] * 4, padding="SAME")(tf.ones([1] * 4))

    ops.Neg()(1.0)
    tags = tf.sparse.from_dense([["a"]])
    options = {"num_buckets": 9, "strong_hash": True, "salt": [1, 2], "dense_inputs": [tf.constant([[1]], tf.int64)]}
    results = [
        survive(lambda: ops.LeakyRelu(alpha=0.5).build_instance(-4.0).activations()),
        survive(lambda: raw_ops.LRNGrad(*[tf.ones([1] * 4)] * 3)),
        survive(lambda: ops.SparseCrossHashed()(sparse=[tags], **options).output_values),
        survive(lambda: raw_ops.BoostedTreesBucketize([[1.5]], [[1.0, 2.0]])[0]),
        survive(lambda: tf.function(pooled, autograph=False)()),
    ]
    print([result.numpy().tolist() for result in results])
    print(survive(lambda: described("RaggedCross", "BlockLSTMGrad", "ParseExampleV2")))
    print(described("SparseCrossHashed", "BoostedTreesPredict", "AvgPoolGrad"))
    print(dir(ops.LeakyReluInst), dir(ops.LeakyRelu))
    print(survive(lambda: [found.name for found in dynops.search("cross")]))


@pytest.mark.parametrize("closeness", [3, thorough(12)])
def test_first_uses_that_are_interrupted_end_as_those_that_are_not(closeness):
    assert child(first_uses, closeness) == child(first_uses, 0)


def test_a_signal_waits_for_a_trace_but_not_for_ever():
    def program():
        import abc
        import signal
        import sys
        import threading

        import pytest
        import tensorflow as tf

        import dynops
        from dynops._core.dispatch import interrupts

        class Novel:
            pass

        def interrupt(frame, event, arg):
            if frame.f_code is abc.ABCMeta.__instancecheck__.__code__:
                sys.settrace(None)
                signal.raise_signal(signal.SIGINT)

        @dynops.fallback("RiscNeg")
        def negate(x):
            sys.settrace((pending and pending.pop()) or None)
            tf.nest.flatten(Novel(), expand_composites=True)
            sys.settrace(None)
            return -x

        pending = [interrupt]
        with pytest.raises(KeyboardInterrupt):
            dynops.raw_ops.RiscNeg(1.0)
        assert dynops.raw_ops.RiscNeg(1.0) == -1 and signal.getsignal(signal.SIGINT) is signal.default_int_handler

        @dynops.fallback("RiscAbs")
        def endless(x):
            signal.raise_signal(signal.SIGINT)
            while True:
                threading.Event().wait(0.01)

        interrupts.PATIENCE = 0.1
        with pytest.raises(KeyboardInterrupt):
            dynops.raw_ops.RiscAbs(1.0)
        assert tf.executing_eagerly()

    child(program)


def test_looking_leaves_the_runtime_open_to_configuration():
    def program():
        import pydoc

        import tensorflow as tf

        import dynops
        from dynops import ops

        assert dynops.describe("XlaSetBound").status == "XLA only" and "XLA" in dynops.describe("MatMul").kernels
        assert dynops.search("boosted trees", device="CPU") and dynops.search("", device="XLA", differentiable=True)
        assert all(str(dynops.describe(name)) for name in dir(ops)[::40]) and pydoc.render_doc(ops.Conv2D)

        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        cpu, *others = tf.config.list_physical_devices()
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

        # The CPU stands in for a GPU here: it is the one device that every machine can hide.
        tf.config.set_visible_devices(others)
        assert dynops.describe("AsString").status == "no kernel" == dynops.search("AsString")[0].status
        tf.config.set_visible_devices([cpu, *others])
        assert dynops.describe("AsString").status == "native"

        assert len(tf.config.list_logical_devices("CPU")) == 2
        assert tf.function(ops.SegmentSumV2(), jit_compile=True)(tf.ones(2), tf.constant([0, 0]), 1) == 2

    child(program)
