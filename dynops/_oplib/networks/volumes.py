"""Windows over a volume, with SAME padding and strides so wide that the last window ends before the volume does.

Eigen then pads by a negative amount, and so shifts every window. Everywhere else in TensorFlow the padding is none.
"""

import dataclasses
import functools

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._oplib import layouts, trials
from dynops._oplib.layouts import Layout
from dynops._repairs.rules import Case, Cause, FlatFunction, InPrograms, Rule
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import attr, dim, length


def _cropped(node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
    """Without the voxels after the last window."""
    volume, attrs = inputs[0], node.attrs
    is_first = "data_format" in attrs and layouts.is_channels_first(attrs)
    spatial = slice(2, 5) if is_first else slice(1, 4)
    if len(inputs) > 1:
        window = (tf.shape(inputs[1])[:3] - 1) * (attrs["dilations"] or (1,) * 5)[spatial] + 1
    else:
        window = (attrs.get("ksize") or attrs["ksizes"])[spatial]
    sizes, strides = tf.shape(volume)[-3:] if is_first else tf.shape(volume)[-4:-1], attrs["strides"][spatial]
    ends = tf.unstack((sizes - 1) // strides * strides + window, 3)
    kept = [slice(None, tf.maximum(end, 0)) for end in ends]
    return inner(node, [volume[(..., *kept) if is_first else (..., *kept, slice(None))], *inputs[1:]])


def _is_shifted(side: Term, stride: Term, window: Term) -> Term:
    """Whether two voxels or more lie after the last window."""
    is_wide = (stride > 2) & (stride > window + 1)  # this spares most calls the reading of a shape
    return is_wide & ((side - 1) % stride > window)


_SHIFTS = Cause("Its kernel shifts the windows for such strides.")
_MAY_SHIFT = Cause("CPU builds without oneDNN shift its windows for such strides.", is_certain=False)


def cropping(channels_first: bytes = b"", window: str = "") -> Rule:
    """`channels_first` is the op's name for that format, if it has it. `window` is its attr, if it has no filter."""
    first = (attr("data_format") == channels_first) + 1 if channels_first else 1
    depth, height, width = (
        _is_shifted(
            dim("input", first + axis - 5),
            attr("strides")[first + axis],
            attr(window)[first + axis] if window else dim("filter", axis),
        )
        for axis in range(3)
    )
    is_valid = (length("strides") == 5) & (attr("strides") > 0) & (length(window or "strides") == 5)
    when = (attr("padding") == b"SAME") & is_valid & (depth | height | width)
    # Such strides are evidence enough, since they go wrong for most sizes.
    narrow = functools.partial(_if_shifted, Layout() if window else Layout(filter="filter"))
    return Rule(_cropped, cause=_SHIFTS, when=when, narrow=narrow, in_programs=InPrograms.ON_SUSPICION)


def _if_shifted(layout: Layout, rule: Rule, case: Case) -> Rule:
    """oneDNN's kernels are right. The crop stays all the same, since a graph folds its constants with Eigen's."""
    is_told = case.site.is_program or case.site.is_eager
    is_folded = not case.site.is_eager and all(case.facts.values(at) is not None for at in range(len(case.node.dtypes)))
    if is_told and not is_folded and trials.takes(case, layout, _cropped, {"strides": (1, 4, 4, 4, 1)}):
        return dataclasses.replace(rule, cause=_MAY_SHIFT)
    return rule
