"""The rules for grouped and dilated convolutions, which make them of kernels that take neither."""

import dataclasses
import functools
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core.check.node import Node, stored_attrs
from dynops._core.schema import registry
from dynops._oplib import layouts, trials
from dynops._oplib.layouts import Layout
from dynops._repairs.rules import Case, Cause, FlatFunction, Need, Rule
from dynops._repairs.terms.vocabulary import shape, values

_MAX_GROUPS = 4096  # each becomes a node
_HEEDS_DILATIONS_FROM = 1395  # the graph version of TensorFlow 2.12, whose depthwise kernel refuses what it cannot do
_FUSED_OPS = ("BiasAdd", "BiasAddV1", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
_FUSED_ACROSS = ("Identity", "RefIdentity", "Squeeze")

_GROUPED, _DILATED = "grouped convolution", "dilated convolution"
_MAY_BE_FUSED = Cause(
    "It is grouped. CPU builds without oneDNN fail if it gets fused with a bias.", True, is_certain=False, kind=_GROUPED
)
_IGNORED = Cause("It is dilated, and this CPU's kernel ignores that.", kind=_DILATED)
_SWAPPED = Cause("It is dilated unevenly, so a graph expects a wrong shape of it.", is_certain=False, kind=_DILATED)
_FROM_BEFORE = Cause(
    "It is dilated, and comes from before TensorFlow 2.12. Some kernels of that time ignored the dilations and others "
    "applied them, so nothing tells what it computed. Export it again with tf.nn.depthwise_conv2d.",
    kind=_DILATED,
)


class Convolution(NamedTuple):
    layout: Layout
    image: str = "input"  # the input that is its image, or that has the image's sizes
    forward: str = ""  # for a backprop: the op whose gradient it is
    dilates_at: tuple[int, ...] = ()  # the ranks at which every kernel takes dilations
    groups_alone: bool = False  # every kernel takes groups, until the node is fused with the next
    swaps_dilations: bool = False  # its shape function mixes up the last two


def rules_for(known: Convolution) -> list[Rule]:
    """Those within the transposes know only channels last, and each group is undilated by itself."""
    found = [trials.channels_first(known.layout)]
    if not known.layout.is_depthwise:
        sides = (known.image, known.layout.filter)
        reads = tuple(values(name) if name in known.layout.vectors else shape(name) for name in sides)
        found.append(Rule(None, narrow=functools.partial(_if_grouped, known), reads=reads))
    return [*found, Rule(Undilating(known), narrow=functools.partial(_if_dilated, known))]


def _if_grouped(known: Convolution, rule: Rule, case: Case) -> Rule | None:
    groups = _groups(known, case)
    if groups <= 1 or case.node.attrs.get("batch_dims", 1) != 1:
        return None
    rule = dataclasses.replace(rule, run=Splitting(known.layout, groups) if groups <= _MAX_GROUPS else None)
    what = "It is grouped."
    is_fused: bool | None = True
    if known.groups_alone:
        what = "It is grouped, and is fused with a bias or a batch norm."
        is_fused = False if case.site.is_eager else _is_fused(case)
    if is_fused is False:
        return dataclasses.replace(rule, need=Need.WITH_OTHERS)
    is_taken = trials.takes(case, known.layout, Splitting(known.layout, 2), {"groups": 2}, 2, known.groups_alone)
    rule = trials.as_found(rule, is_taken, _GROUPED, what)
    return rule if is_fused else dataclasses.replace(rule, cause=_MAY_BE_FUSED)


def _groups(known: Convolution, case: Case) -> int:
    """From the image's channels and those that the filter takes. It is 1 where they do not tell."""
    node, facts = case.node, case.facts
    if node.attrs.get("groups"):
        return int(node.attrs["groups"])

    def dim(name: str, axis: int) -> Any:
        read = (facts.sizes or facts.values) if name in known.layout.vectors else facts.shape
        dims: Any = read(node.input_spans[name])  # type: ignore[arg-type]
        is_whole = dims is not None and getattr(dims, "ndim", 1) == 1 and len(dims) == layouts.rank_of(node.attrs)
        return dims[axis] if is_whole else None

    taken = dim(known.layout.filter, -2)
    channels = taken and dim(known.image, 1 if layouts.is_channels_first(node.attrs) else -1)
    return int(channels // taken) if channels and channels % taken == 0 else 1


def _is_fused(case: Case) -> bool | None:
    """Whether the graph's optimizer fuses the node with what reads it. None if that depends on what it prunes."""
    readers = case.facts.readers(_FUSED_ACROSS)
    if readers and all(op in _FUSED_OPS for op in readers):
        return True
    return None if any(op is None or op in _FUSED_OPS for op in readers) else False


def _if_dilated(known: Convolution, rule: Rule, case: Case) -> Rule | None:
    node, is_depthwise = case.node, known.layout.is_depthwise
    if node.attrs.get("batch_dims", 1) != 1:
        return None
    rank, strides = layouts.rank_of(node.attrs), _spatial(node, "strides")
    is_dilated = max(node.attrs["dilations"], default=1) > 1 and rank not in known.dilates_at
    if is_dilated and is_depthwise and case.site.producer < _HEEDS_DILATIONS_FROM:
        return dataclasses.replace(rule, run=None, cause=_FROM_BEFORE)
    is_uneven = is_depthwise and len(set(strides)) == len(strides) == 2 and min(strides) > 0
    if not (is_dilated or is_uneven):
        return None

    changes = {"dilations": (1, *[2] * (rank - 2), 1)} if is_dilated else {}
    if is_uneven:  # undilating takes any strides
        is_taken = trials.takes(case, known.layout, Undilating(known), changes | {"strides": (1, 1, 2, 1)})
        return trials.as_found(rule, is_taken, "unfit kernel", "It has another stride for the height than the width.")
    is_taken = trials.takes(case, known.layout, Undilating(known), changes)
    rule = trials.as_found(rule, is_taken, _DILATED, "It is dilated.")
    if is_taken is False and is_depthwise and known.forward:
        return dataclasses.replace(rule, cause=_IGNORED)
    if known.swaps_dilations and len(set(_spatial(node, "dilations")[-2:])) > 1:
        rule = dataclasses.replace(rule, infers_shapes=False)
        if is_taken and not case.site.is_eager:
            return dataclasses.replace(rule, need=Need.HERE, cause=_SWAPPED)
    return rule


def _spatial(node: Node, attr: str) -> Any:
    return node.attrs[attr][2:] if layouts.is_channels_first(node.attrs) else node.attrs[attr][1:-1]


@dataclasses.dataclass(frozen=True)
class Splitting:
    """One convolution for each group."""

    layout: Layout
    groups: int

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        """All that it takes and gives is divided along the last axis."""
        single = Node(node.spec, node.attrs | {"groups": 1} if "groups" in node.attrs else node.attrs)

        def divided(name: str, tensor: tf.Tensor) -> list[tf.Tensor]:
            if name in self.layout.vectors:
                return [tf.concat([tensor[:-1], tensor[-1:] // self.groups], 0)] * self.groups
            return list(tf.split(tensor, self.groups, -1))

        parts = zip(*(divided(arg.name, tensor) for (arg, _), tensor in zip(node.places, inputs)))
        return [tf.concat([inner(single, list(part))[0] for part in parts], -1)]


@dataclasses.dataclass(frozen=True)
class Undilating:
    """The pixels that one filter sees become an image of their own, so the work does not grow with the rate."""

    known: Convolution

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        known, rank = self.known, layouts.rank_of(node.attrs)
        given = {arg.name: tensor for (arg, _), tensor in zip(node.places, inputs)}
        forward = functools.partial(_forward, node, registry.get(known.forward or node.spec.name), rank, inner)
        if not known.forward:
            return [forward(*inputs)]
        # A backprop is the gradient of that, which is linear in each side.
        (sizes,), upstream = known.layout.vectors, inputs[-1]
        dims = tf.cast(given[sizes], tf.int32)
        if sizes == known.image:  # they may be only the height and the width
            spatial = dims[tf.size(dims) // rank :][: rank - 2]
            dims = tf.concat([tf.shape(upstream)[:1], spatial, tf.shape(given[known.layout.filter])[-2:-1]], 0)
        given[sizes] = tf.zeros(dims, upstream.dtype)
        return list(tf.gradients(forward(given[known.image], given[known.layout.filter]), given[sizes], upstream))


def _forward(node: Node, spec: Any, rank: int, inner: FlatFunction, image: tf.Tensor, taps: tf.Tensor) -> tf.Tensor:
    attrs = node.attrs
    image, taps = (tf.ensure_shape(tensor, [None] * rank) for tensor in (image, taps))
    rates, strides = attrs["dilations"][1:-1], attrs["strides"][1:-1]
    sizes, window = tf.shape(image)[1:-1], (tf.shape(taps)[:-2] - 1) * rates + 1
    paddings = tf.reshape(tf.constant(attrs.get("explicit_paddings", ())[2:-2] or [0, 0] * (rank - 2)), [-1, 2])
    if attrs["padding"] == b"SAME":
        total = tf.maximum((sizes - 1) // strides * strides + window - sizes, 0)
        paddings = tf.stack([total // 2, total - total // 2], 1)
    paddings, crops = tf.required_space_to_batch_paddings(sizes, rates, paddings)
    plain = stored_attrs(spec, {}) | {"T": attrs["T"], "padding": b"VALID"}
    # The kernel still gets to refuse those along the batch and the channels.
    plain |= {name: (attrs[name][0], *[1] * (rank - 2), attrs[name][-1]) for name in ("strides", "dilations")}
    (result,) = inner(Node(spec, plain), [tf.space_to_batch(image, rates, paddings), taps])
    result = tf.batch_to_space(result, rates, crops)
    return result[tuple(slice(None, None, stride) for stride in (1, *strides))] if max(strides) > 1 else result
