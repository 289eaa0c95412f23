"""Whether this build's kernel takes some attrs and shapes. The registry does not say, so a small call is tried."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _tf
from dynops._core.check.node import Node, stored_attrs
from dynops._core.dispatch import interrupts
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import kernels, records, registry
from dynops._oplib import convolution_steps, layouts_
from dynops._repairs import aside, bodies
from dynops._repairs.bodies import Wrapper

# Where the call is. oneDNN takes over other kernels in each, and in a stored model a backprop is beside its forward op.
EAGER, GRAPH, STORED = "eager", "graph", "stored"

_SIDE = 4  # of each axis of each image, so that its layout does not matter
_KEPT = ("data_format", "is_training", "fused_ops", "num_args")


def takes_layout(node: Node, place: str) -> bool | None:
    """Like the next two, this is None if the small call fails with the repair too, since the cause is then another."""
    return _tried(node, place, layouts_.Transposing())


def takes_dilations(node: Node, place: str) -> bool | None:
    return _tried(
        node, place, convolution_steps.Undilating(), dilations=(1, *[2] * (layouts_.rank_of(node.attrs) - 2), 1)
    )


def takes_groups(node: Node, place: str) -> bool | None:
    return _tried(node, place, convolution_steps.Splitting(2), **({"groups": 2} if "groups" in node.attrs else {}))


def _tried(node: Node, place: str, wrapper: Wrapper, **changes: Any) -> bool | None:
    spec, rank = node.spec, layouts_.rank_of(node.attrs)
    kept = {n: value for n, value in node.attrs.items() if spec.attrs[n].kind == "type" or n in _KEPT}
    small = {"strides": (1,) * rank, "ksize": (1,) * rank, "padding": b"SAME", "block_size": 2}
    if node.attrs.get("padding") == b"EXPLICIT":  # for which oneDNN has no backprops
        sides = (1, 1) if "dilations" in changes else (0, 1) if "dilations" in spec.attrs else (0, 0)  # as SAME pads
        spatial = sides * (rank - 2)
        paddings = (0, 0, 0, 0, *spatial) if layouts_.is_channels_first(node.attrs) else (0, 0, *spatial, 0, 0)
        small |= {"padding": b"EXPLICIT", "explicit_paddings": paddings}
    attrs = {name: value for name, value in small.items() if name in spec.attrs} | kept | changes
    device = "CPU:0" if kernels.local_devices() == kernels.CPU else None
    return _remembered(spec.name, rank, tuple(attrs.items()), wrapper, place, device)


@functools.lru_cache(maxsize=256)
def _remembered(*trial: Any) -> bool | None:
    """The first op that a process runs fixes its threads and a GPU's memory, so that must be the program's own."""
    found: bool | None = _runs(*trial) if _tf.has_runtime() else aside.call(_runs, *trial)
    return found


def _runs(
    op: str, rank: int, given: tuple[tuple[str, Any], ...], wrapper: Wrapper, place: str, device: str | None
) -> bool | None:
    """Whether the kernel gives what the repair does: some run and ignore an attr."""
    spec = registry.get(op)
    node, groups = Node(spec, stored_attrs(spec, {}) | dict(given)), getattr(wrapper, "groups", 1)
    arrays = _arrays(node, rank, groups)
    is_biased = groups > 1 and place != EAGER and convolution_steps.record(node).groups_alone

    def in_a_graph(body: Any) -> Any:
        def function(*inputs: tf.Tensor) -> tf.Tensor:
            output = body(node, _paired(node, list(inputs), body) if place == STORED else list(inputs))[0]
            return tf.nn.bias_add(output, tf.ones([_SIDE], output.dtype)) if is_biased else output

        inputs = [*map(tf.constant, arrays)]
        return tf.function(function, autograph=False).get_concrete_function(*inputs)(*inputs)

    def eagerly() -> Any:
        attrs, inputs = attr_values.flat_for_eager(spec, node.attrs, node.attrs), [*map(tf.constant, arrays)]
        return _tf.without_callbacks(op, len(node.output_dtypes), inputs, attrs, _tf.context.context())[0]

    def result(run: Any, *arguments: Any) -> Any:
        try:
            with (
                interrupts.held_back(),
                _tf.outside_all_scopes(),
                _tf.stop_recording(),
                _tf.synchronously(),
                tf.device(device),
            ):
                return np.asarray(run(*arguments)).astype(float)
        except (tf.errors.OpError, ValueError):
            return None

    if (repaired := result(in_a_graph, bodies.Wrapped((wrapper,)))) is None:
        return None
    native = result(eagerly) if place == EAGER else result(in_a_graph, bodies.native)
    return native is not None and native.shape == repaired.shape and bool(np.allclose(native, repaired, 0.05, 0.05))


def _paired(node: Node, inputs: list[tf.Tensor], body: Any) -> list[tf.Tensor]:
    layout = records.of(node.spec.name).running.layout
    if not (layout and layout.forward):
        return inputs
    spec = registry.get(layout.forward)
    return [inputs[0], *body(Node(spec, {name: node.attrs[name] for name in spec.attrs}), inputs[:1]), *inputs[2:]]


def _arrays(node: Node, rank: int, groups: int) -> list[Any]:
    known = records.of(node.spec.name).running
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
