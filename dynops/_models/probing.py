"""Whether this build's kernel takes some attrs and shapes. The registry does not say, so a small call is tried."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._check.node import Node
from dynops._dispatch import functions
from dynops._models.faults import NEVER, Fault, wrapping
from dynops._schema import attrs as attr_values
from dynops._schema import records, registry
from dynops._schema.spec import Spec

_SIDE = 4  # of each axis of each image, so that its layout does not matter


def fault(node: Node, kind: str, what: str, stage: str, wrapper: Any, **changes: Any) -> Fault | None:
    """For a node that TensorFlow's own CPU kernel does not run. `what` says why, and `changes` make the small call so.

    None if the small call fails with the repair too, since the cause is then another.
    """
    spec, rank = node.spec, rank_of(node.attrs)
    kept = {n: value for n, value in node.attrs.items() if spec.attrs[n].kind == "type" or n in _KEPT}
    small = {"strides": (1,) * rank, "ksize": (1,) * rank, "padding": b"SAME", "block_size": 2}
    attrs = {name: value for name, value in small.items() if name in spec.attrs} | kept | changes
    runs = _runs(spec, rank, tuple(attrs.items()), wrapper)
    if runs is None:
        return None
    where = "It runs here, but not on CPU builds without oneDNN" if runs else "No CPU kernel of this build runs it"
    return Fault(spec.name, kind, f"{what} {where}.", NEVER if runs else stage, wrapping(wrapper), is_local=True)


_KEPT = ("data_format", "is_training", "fused_ops", "num_args")


def rank_of(attrs: Mapping[str, Any]) -> int:
    letters = attrs.get("data_format", b"")
    return len(letters) if len(letters) <= 5 else len(attrs["strides"])


@functools.lru_cache(maxsize=256)
def _runs(spec: Spec, rank: int, given: tuple[tuple[str, Any], ...], wrapper: Any) -> bool | None:
    """Whether the kernel gives what the repair does: some run and ignore an attr."""
    attrs = {name: attr_values.from_proto(a, a.default) for name, a in spec.attrs.items() if a.default is not None}
    attrs |= dict(given)
    groups, is_biased = attrs.pop("in_groups", 1), attrs.pop("is_biased", False)
    node, wrapper = Node(spec, attrs), wrapper.for_groups(groups)

    def result(body: Any) -> Any:
        with tf.init_scope(), tf.Graph().as_default(), tf.compat.v1.Session() as session:
            arrays = _arrays(node, rank, groups)
            fed = [tf.compat.v1.placeholder(dtype, array.shape) for array, dtype in zip(arrays, node.dtypes)]
            try:
                output = body(node, _paired(node, fed, body))[0]
                output = tf.nn.bias_add(output, tf.ones([_SIDE], output.dtype)) if is_biased else output
                return session.run(tf.identity(output), dict(zip(fed, arrays))).astype(float)
            except (tf.errors.OpError, ValueError):
                return None

    repaired, native = result(functools.partial(wrapper, inner=functions.native)), result(functions.native)
    return None if repaired is None else native is not None and bool(np.allclose(native, repaired, 0.05, 0.05))


def _paired(node: Node, inputs: list[tf.Tensor], body: Any) -> list[tf.Tensor]:
    layout = records.of(node.spec.name).models.layout
    if not (layout and layout.forward):
        return inputs
    spec = registry.get(layout.forward)
    return [inputs[0], *body(Node(spec, {name: node.attrs[name] for name in spec.attrs}), inputs[:1]), *inputs[2:]]


def _arrays(node: Node, rank: int, groups: int) -> list[Any]:
    known = records.of(node.spec.name).models
    layout, convolution = known.layout or records.Layout(), known.convolution
    taps = [2] * (rank - 2) + [_SIDE // groups, 1 if convolution and convolution.is_depthwise else _SIDE]
    found = []
    for (arg, _), dtype in zip(node.places, node.dtypes):
        is_filter = convolution is not None and arg.name == convolution.filter
        shape = taps if is_filter else [_SIDE] if arg.name in layout.others else [_SIDE] * rank
        array = np.arange(np.prod(shape)).reshape(shape) % 5 + 1
        if arg.name in layout.vectors:
            array = np.array([1] * rank if arg.name in ("ksize", "strides") else shape)
        found.append(array.astype(dtype.as_numpy_dtype))
    return found
