"""Nodes that are pinned to a device which this machine, or another, lacks. Unpinning them needs `clear_devices`."""

import collections
import functools
import re
from collections.abc import Iterator

import tensorflow as tf

from dynops._core import _text
from dynops._tools.models.faults import CLEAR_DEVICES, NEVER, PLACEMENT, SESSION, Fault
from dynops._tools.models.model_graph import ModelGraph


def _stage(device: str) -> str | None:
    """None if every machine has it."""
    try:
        wanted = tf.DeviceSpec.from_string(re.sub(r"/(cpu|gpu):", lambda m: m[0].upper(), device))
    except ValueError:
        return PLACEMENT
    kind, index = wanted.device_type, wanted.device_index or 0
    if wanted.job not in (None, "localhost") or wanted.replica or wanted.task:
        return PLACEMENT
    if kind is None or (kind, index) == ("CPU", 0):
        return None
    return NEVER if index < len(tf.config.list_logical_devices(kind)) else SESSION


def find(graph: ModelGraph) -> Iterator[Fault]:
    """All nodes have the same fault, so that a report has it once."""
    stage_of, pinned = functools.cache(_stage), collections.defaultdict(list)
    for body, node in graph.nodes():
        if node.device and (stage := stage_of(node.device)):
            fault = Fault("", "absent device", "", stage, _unpin, CLEAR_DEVICES, is_local=True)
            pinned["other machines may lack" if stage == NEVER else "this machine lacks"].append(
                graph.at(fault, body, node)
            )
    for who, faults in pinned.items():
        devices = _text.listing(map(_text.brief, sorted({fault.node.device for fault in faults})), "or", 3)
        detail = f"It has nodes that are pinned to {devices}, which {who}."
        loaders = tuple(one for one in graph.loaders if any(one in fault.loaders for fault in faults))
        is_reached = any(fault.is_reached and fault.loaders for fault in faults)
        yield from (fault._replace(detail=detail, loaders=loaders, is_reached=is_reached) for fault in faults)


def _unpin(rewriter: object, fault: Fault) -> None:
    fault.node.ClearField("device")
