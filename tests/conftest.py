import gc
import os
import shutil

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

import pytest
import tensorflow as tf

from dynops import Scope


def pytest_collection_modifyitems(items):
    """The slowest tests go first, or one worker would wait for the other. Those that need the samples are next."""

    def order(item):
        is_slow = "test_planted" in item.nodeid or "your-own-ops" in item.nodeid
        return not is_slow, "samples" not in item.function.__code__.co_names

    items.sort(key=order)
    gc.freeze()  # what is imported stays, so no collection need look at it again


def _eager(function):
    return function()


def _traced(function):
    return tf.function(function, autograph=False)()


def _session(function):
    with Scope().graph.as_default() as graph:
        fetches = function()
    with tf.compat.v1.Session(graph=graph) as session:
        return session.run(fetches)


@pytest.fixture(params=[_eager, _traced, _session], ids=["eager", "function", "session"])
def run(request):
    """Runs a function of no arguments in each of the three modes."""
    return request.param


@pytest.fixture(scope="session", autouse=True)
def quick_linker(tmp_path_factory):
    """Makes g++ link with gold, if that is installed. The usual linker takes 14 seconds over TensorFlow's library."""
    if gold := shutil.which("ld.gold"):
        folder = tmp_path_factory.mktemp("linker")
        (folder / "ld").symlink_to(gold)
        os.environ["COMPILER_PATH"] = str(folder)
