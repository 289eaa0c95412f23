"""Nodes that are pinned to a device which this machine, or another, lacks."""

import functools
import re
from collections.abc import Iterator

import tensorflow as tf

from dynops import _text
from dynops._models.faults import NEVER, PLACEMENT, SESSION, Fault, Finding
from dynops._models.scene import Scene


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


def find(scene: Scene) -> Iterator[Finding]:
    stage = functools.cache(_stage)
    pinned = [(body, node) for body, node in scene.nodes(bool) if node.device and stage(node.device)]
    details = {}
    for is_here, who in ((False, "this machine lacks"), (True, "other machines may lack")):
        devices = sorted({node.device for _, node in pinned if (stage(node.device) == NEVER) == is_here})
        details[is_here] = f"It is pinned to {_text.listing(map(_text.brief, devices), 'or', 3)}, which {who}."
    for body, node in pinned:
        when = stage(node.device) or NEVER
        fault = Fault(node.op, "absent device", details[when == NEVER], when, _unpin, "clear_devices", True)
        yield scene.at(fault, body, node)


def _unpin(rewriter: object, found: Finding) -> None:
    found.node.ClearField("device")
