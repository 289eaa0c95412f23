import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

import pytest
import tensorflow as tf

import dynops
from dynops import Scope
from dynops._repairs import log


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


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.setattr(log, "_lines", {})
    dynops.install()
    yield
    dynops.uninstall()


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory, worker_id):
    """Builds go to a folder of this run's own, which its workers share."""
    base = tmp_path_factory.getbasetemp()
    os.environ["XDG_CACHE_HOME"] = str((base if worker_id == "master" else base.parent) / "cache")
