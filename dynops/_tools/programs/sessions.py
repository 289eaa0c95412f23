"""Version 1's sessions on a machine without a GPU, under `install`. They run on the CPU what is pinned to a GPU."""

import weakref
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core.schema import kernels
from dynops._repairs import graph_facts, log
from dynops._repairs.rules import Cause

_NO_GPU = Cause("This machine has no GPU, so the nodes that are pinned to one run on the CPU.", fails=True)

# The sessions that would have refused such a node, each with how many of its graph's nodes have no such pin.
_looked_at: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def start(session: Any, initialize: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
    """Calls a session's own `__init__`, with soft placement in a copy of its options."""
    options = _tf.context.context().config if config is None else config
    if target or kernels.local_devices() != kernels.CPU or not isinstance(options, tf.compat.v1.ConfigProto):
        initialize(target, graph, config)
        return
    softened = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    softened.MergeFrom(options)
    initialize(target, graph, softened)
    graph_facts.run_on_the_cpu.add(session.graph)
    if not options.allow_soft_placement:
        _looked_at[session] = 0


def before_a_run(session: Any) -> None:
    """A graph's version is the number of its nodes."""
    version = session.graph.version
    count = _looked_at.get(session, version)
    if count == version:
        return
    if any("GPU" in node.device.upper() for node in session.graph.get_operations()[count:]):
        _looked_at.pop(session, None)
        log.report("Session", _NO_GPU)
    else:
        _looked_at[session] = version
