"""Under install, version 1's sessions run on the CPU what is pinned to a GPU."""

import numpy as np
import pytest
import tensorflow as tf

import dynops
from dynops._repairs import log

v1 = tf.compat.v1


def pinned():
    with tf.device("/gpu:0"):
        return v1.placeholder_with_default(2.0, []) * 3


def test_it_runs_and_is_told_of_once_and_the_graph_keeps_its_pins(installed):
    config = v1.ConfigProto(inter_op_parallelism_threads=1, graph_options={"place_pruned_graph": True})
    given = config.SerializeToString()
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        assert session.run(tf.constant(1)) == 1 and log.so_far() == []
        products = pinned(), pinned()
        assert [session.run(each) for each in products] == [6, 6] and "GPU" in products[0].device
        assert session._config.graph_options.place_pruned_graph and config.SerializeToString() == given
    assert [(op, cause.fails) for op, cause, _ in log.so_far()] == [("Session", True)]


def test_a_session_that_asks_for_soft_placement_is_told_nothing(installed):
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(allow_soft_placement=True)) as session:
        assert session.run(pinned()) == 6 and log.so_far() == []


def test_nodes_that_are_added_for_such_a_session_get_the_cpus_repairs(installed):
    with tf.Graph().as_default(), v1.Session() as session, tf.device("/gpu:0"):
        images = v1.placeholder(tf.float32, [1, 4, 1, 1])
        spread = tf.nn.depth_to_space(images, 2, data_format="NCHW")
        assert session.run(spread, {images: np.arange(4).reshape(1, 4, 1, 1)}).tolist() == [[[[0, 1], [2, 3]]]]


def test_after_uninstall_it_fails_again(installed):
    dynops.uninstall()
    with tf.Graph().as_default(), v1.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="GPU"):
        session.run(pinned())
