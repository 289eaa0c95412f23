"""`install`: every op of a program gets what dynops knows, and a program that was right stays as it is."""

import json
import sys
import threading
import traceback

import numpy as np
import pytest
import tensorflow as tf
from derivatives import assert_derivative, gradient_of, spread
from helpers import assert_same, child

import dynops
from dynops._core import _tf
from dynops._tools.programs import hooks

UNSORTED = [[1, 0], [0, 0]]


def cross(indices=UNSORTED):
    return tf.sparse.cross_hashed([tf.SparseTensor(indices, ["a", "b"], [2, 1])], 10).values


def test_a_requirement(installed, run):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"tf\.sparse\.reorder"):
        run(cross)


def test_in_a_dataset_and_on_another_thread(installed):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"tf\.sparse\.reorder"):
        list(tf.data.Dataset.from_tensors(np.int64(UNSORTED)).map(cross))
    found = []
    thread = threading.Thread(target=lambda: found.append(tf.signal.fftnd(tf.ones([2], tf.complex64))))
    thread.start()
    thread.join()
    assert found[0].numpy().tolist() == [2, 0]


def test_uninstall_restores_tensorflow():
    def entries():
        return [
            vars(owner)[name] for owner, name in (_tf.EAGER_ENTRY, _tf.GRAPH_ENTRY, _tf.RECORD_ENTRY, _tf.LOOKUP_ENTRY)
        ]

    before = entries()
    for step in (dynops.install, dynops.install, dynops.uninstall, dynops.uninstall):
        step()
        assert [now is then for now, then in zip(entries(), before)] == [step is dynops.uninstall] * 4
    assert len(cross()) == 1  # the other row is lost


def test_another_tensorflow_gets_nothing(monkeypatch):
    monkeypatch.setattr(*_tf.GRAPH_ENTRY, lambda op, inputs, attrs: None)
    with pytest.raises(dynops.Error, match="does not know how TensorFlow"):
        dynops.install()
    assert getattr(*_tf.EAGER_ENTRY) is _tf.fast_path_execute and not hooks.reaches("Neg")


def test_half_precision(installed, run):
    got = run(lambda: tf.math.lgamma(tf.constant([4.0], tf.bfloat16)))
    np.testing.assert_allclose(np.asarray(got, "f"), np.log(6), 0.01)


@pytest.mark.parametrize("traced", [False, True])
def test_a_gradient_is_mended_and_recorded_once(installed, traced):
    assert_derivative(lambda x: tf.image.resize(x, [5, 3]), spread(1, 3, 4, 1), order=2, traced=traced)


def test_a_gradient_that_the_program_has_overridden_stays(installed):
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        x = tf.ones([1, 1, 1, 3])
        with graph.gradient_override_map({"HSVToRGB": "Identity"}):
            y = tf.image.hsv_to_rgb(x)
        assert_same(session.run(tf.gradients(y, x)), np.ones([1, 1, 1, 3], "f"))


def test_a_gradient_that_dynops_cannot_give_stays_none(installed):
    assert not np.any(gradient_of(tf.random.shuffle)(spread(3)))
    with pytest.raises(LookupError, match="RandomShuffle"):
        gradient_of(dynops.ops.RandomShuffle())(spread(3))


@pytest.mark.skipif(tf.__version__ < "2.22", reason="earlier versions raise for this gradient")
def test_a_skipped_op_is_left_wholly_to_tensorflow(installed, run):
    def penalty(x):
        return gradient_of(gradient_of(lambda x: tf.image.resize(x, [5, 3])))(x)

    assert np.any(run(lambda: penalty(spread(1, 3, 4, 1))))
    dynops.install(skip=["SparseCross", "ResizeBilinearGrad"])
    dynops.install(skip="Lgamma")
    assert len(run(cross)) == 1 and not np.any(run(lambda: penalty(spread(1, 3, 4, 1))))
    with pytest.raises(tf.errors.NotFoundError):
        tf.math.lgamma(tf.ones(1, tf.bfloat16))
    dynops.uninstall()
    dynops.install()
    with pytest.raises(dynops.ShapeError):
        cross()


def test_so_are_the_ops_of_its_gradient(installed):
    def doubled(values):
        unsorted = tf.SparseTensor(UNSORTED, values, [2, 1])
        return tf.sparse.add(unsorted, unsorted).values

    dynops.install(skip=["SparseAdd"])
    assert_derivative(doubled, spread(2))


@pytest.mark.parametrize(
    ("skip", "words"), [(["Neg", "Conv2d"], "No op named 'Conv2d'.*Conv2D"), ([3], "names of ops")]
)
def test_an_unknown_name_installs_nothing(skip, words):
    with pytest.raises(dynops.Error, match=words):
        dynops.install(skip=skip)
    assert getattr(*_tf.EAGER_ENTRY) is _tf.fast_path_execute


def test_tensorflows_own_errors_and_dispatchers_stay(run):
    def failure():
        with pytest.raises((TypeError, tf.errors.InvalidArgumentError)) as caught:
            run(lambda: tf.raw_ops.Mod(x=tf.ones(2), y=tf.ones(2, tf.int32)))
        return type(caught.value), str(caught.value).partition("{{")[0]

    want = failure()
    dynops.install()
    try:
        assert failure() == want
        assert tf.truncatemod(tf.ragged.constant([[5.0], []]), 3.0).to_list() == [[2], []]
    finally:
        dynops.uninstall()


def test_a_record_that_is_added_later_takes_effect():
    def program():
        import pytest
        import tensorflow as tf

        import dynops

        dynops.load_ipython_extension(None)
        assert float(tf.math.log(1.0)) == 0
        dynops.library("Log").require(dynops.terms.values("x") > 0, why="It has no logarithm.")
        with pytest.raises(dynops.ShapeError, match="no logarithm"):
            tf.math.log(0.0)

    child(program)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="a bare raise restores the traceback")
@pytest.mark.parametrize(
    "slip",
    [cross, lambda: dynops.ops.MatMul()(1.0), lambda: dynops.ops.MatMul().transpose_a(2), lambda: dynops.ops.Neg(a=1)],
)
def test_a_refusals_traceback_has_no_frame_of_ours(installed, slip):
    with pytest.raises(dynops.Error) as caught:
        slip()
    files = [frame.filename for frame in traceback.extract_tb(caught.value.__traceback__)]
    assert __file__ in files and not [path for path in files if path.startswith(dynops.__path__[0])]


@pytest.mark.thorough
def test_a_program_that_was_right_gives_the_same():
    def program():
        import json
        import sys

        from tools.programs import library_at_work

        import dynops

        if sys.argv[1] == "installed":
            dynops.install()
        print(json.dumps(library_at_work.results()))
        from dynops._tools.programs import hooks

        print(sum(map(bool, (hooks._eager_routes | hooks._graph_routes).values())))

    (want, _), (got, routed) = (map(json.loads, child(program, how).splitlines()) for how in ("plain", "installed"))
    assert routed > 30
    for part in ("training", "embedding"):  # a convolution that is not fused may round otherwise
        assert [*map(float, got.pop(part))] == pytest.approx([*map(float, want.pop(part))], rel=1e-5)
    assert got == want
