"""Whether this build's kernel takes some attrs, such as a layout. No registry says, so a small call is tried."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._core import _tf
from dynops._core.check.node import Node, stored_attrs
from dynops._core.dispatch import interrupts
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import kernels, registry
from dynops._oplib import aside, halves, layouts
from dynops._oplib.layouts import Layout, Transposing
from dynops._repairs import chains
from dynops._repairs.chains import Chain
from dynops._repairs.rules import Case, Cause, Need, Rule

_SIDE = 4  # of each axis of each image, so that its layout does not matter
_KEPT = ("data_format", "is_training", "fused_ops", "num_args")


def channels_first(layout: Layout) -> Rule:
    """The rule for an op some of whose kernels take only channels last."""
    return Rule(Transposing(layout), narrow=functools.partial(_if_channels_first, layout))


def _if_channels_first(layout: Layout, rule: Rule, case: Case) -> Rule | None:
    attrs = case.node.attrs
    if not layouts.is_channels_first(attrs) or attrs.get(layout.unless) or attrs.get("batch_dims", 1) != 1:
        return None
    what = f"It has channels first ({attrs['data_format'].decode()})."
    return as_found(rule, takes(case, layout, Transposing(layout)), "data format", what)


def as_found(rule: Rule, is_taken: bool | None, kind: str, what: str) -> Rule:
    """A rule for what TensorFlow's own CPU kernel does not take, after a trial. `what` says what that is."""
    if is_taken is None:
        return dataclasses.replace(rule, need=Need.WITH_OTHERS)
    where = "It runs here, but not on CPU builds without oneDNN" if is_taken else "No CPU kernel of this build runs it"
    cause = Cause(f"{what} {where}.", fails=True, kind=kind)
    return dataclasses.replace(rule, need=Need.ELSEWHERE if is_taken else Need.HERE, cause=cause)


class _Trial(NamedTuple):
    """One small call. Another process may have to make it."""

    op: str
    attrs: tuple[tuple[str, Any], ...]
    layout: Layout
    repair: Callable[..., list[tf.Tensor]]
    groups: int
    device: str | None
    # oneDNN takes over other kernels eagerly than in a graph, and there it matters what stands beside the node.
    is_eager: bool
    follows_forward_op: bool
    has_bias: bool


def takes(
    case: Case, layout: Layout, repair: Any, changes: Any = (), groups: int = 1, has_bias: bool = False
) -> bool | None:
    """Whether the kernel gives what the repair does, for a small call like this one with some attrs changed.

    None if that call fails with the repair too, since the cause is then another.
    """
    node, site, changes = halves.as_computed(case.node, case.site), case.site, dict(changes)
    if not isinstance(repair, Transposing):  # the layout is a question of its own
        node = layouts.as_channels_last(node)
    spec, rank = node.spec, layouts.rank_of(node.attrs)
    small = {"strides": (1,) * rank, "ksize": (1,) * rank, "ksizes": (1,) * rank, "padding": b"SAME", "block_size": 2}
    if node.attrs.get("padding") == b"EXPLICIT":  # for which oneDNN has no backprops
        small |= {"padding": b"EXPLICIT", "explicit_paddings": _paddings_of_same(node, "dilations" in changes)}
    kept = {name: value for name, value in node.attrs.items() if spec.attrs[name].kind == "type" or name in _KEPT}
    attrs = {name: value for name, value in (small | kept | changes).items() if name in spec.attrs}
    device = "CPU:0" if kernels.local_devices() == kernels.CPU else None
    follows = layout.forward in site.ops
    trial = _Trial(spec.name, tuple(attrs.items()), layout, repair, groups, device, site.is_eager, follows, has_bias)
    return _remembered(trial)


def _paddings_of_same(node: Node, is_dilated: bool) -> tuple[int, ...]:
    """A pool's window has one pixel on each side, a filter two, and a dilated filter three."""
    sides = (0, 0)
    if "dilations" in node.attrs:
        sides = (1, 1) if is_dilated else (0, 1)
    spatial = sides * (layouts.rank_of(node.attrs) - 2)
    return (0, 0, 0, 0, *spatial) if layouts.is_channels_first(node.attrs) else (0, 0, *spatial, 0, 0)


@functools.lru_cache(maxsize=256)
def _remembered(trial: _Trial) -> bool | None:
    """The first op that a process runs fixes its threads and a GPU's memory, so that must be the program's own."""
    found: bool | None = _agrees(trial) if _tf.has_runtime() else aside.call(_agrees, trial)
    return found


def _agrees(trial: _Trial) -> bool | None:
    """The results are compared, since some kernels run and ignore an attr."""
    spec = registry.get(trial.op)
    node = Node(spec, stored_attrs(spec, {}) | dict(trial.attrs))
    repaired = _result(trial, node, Chain((Rule(trial.repair),), chains.native))
    if repaired is None:
        return None
    native = _result(trial, node, None if trial.is_eager else chains.native)
    return native is not None and native.shape == repaired.shape and bool(np.allclose(native, repaired, 0.05, 0.05))


def _result(trial: _Trial, node: Node, chain: Any) -> Any:
    """Of a chain in a graph or, without one, of the eager kernel. None if it fails."""

    def function(*inputs: tf.Tensor) -> tf.Tensor:
        given = list(inputs)
        if trial.follows_forward_op:
            forward = registry.get(trial.layout.forward)
            given[1:2] = chain(Node(forward, {name: node.attrs[name] for name in forward.attrs}), given[:1])
        output = chain(node, given)[0]
        return tf.nn.bias_add(output, tf.ones([_SIDE], output.dtype)) if trial.has_bias else output

    def run() -> tf.Tensor:
        inputs = [tf.constant(array) for array in _arrays(trial, node)]
        if chain:
            return tf.function(function, autograph=False).get_concrete_function(*inputs)(*inputs)
        attrs = attr_values.flat_for_eager(node.spec, node.attrs, node.attrs)
        return _tf.without_callbacks(trial.op, len(node.output_dtypes), inputs, attrs, _tf.context.context())[0]

    try:
        with (
            interrupts.held_back(),
            _tf.outside_all_scopes(),
            _tf.stop_recording(),
            _tf.synchronously(),
            tf.device(trial.device),
        ):
            return np.asarray(run()).astype(float)
    except (tf.errors.OpError, ValueError):
        return None


def _arrays(trial: _Trial, node: Node) -> list[Any]:
    layout, rank = trial.layout, layouts.rank_of(node.attrs)
    found = []
    for (arg, _), dtype in zip(node.places, node.dtypes):
        shape = [_SIDE] * rank
        if arg.name == layout.filter:
            shape = [2] * (rank - 2) + [_SIDE // trial.groups, 1 if layout.is_depthwise else _SIDE]
        elif arg.name in layout.others:
            shape = [_SIDE]
        elif arg.name == "out_backprop":
            shape = [_SIDE // stride for stride in node.attrs["strides"]]
        array = np.arange(np.prod(shape)).reshape(shape) % 5 + 1
        if arg.name in layout.vectors:
            array = np.array([1] * rank if arg.name in ("ksize", "strides") else shape)
        found.append(array.astype(dtype.as_numpy_dtype))
    return found
