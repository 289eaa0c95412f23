import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

import pytest
import tensorflow as tf

from dynops import Scope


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
