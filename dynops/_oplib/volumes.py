"""Windows over a volume, with SAME padding and strides so wide that the last window ends before the volume does.

Eigen then pads by a negative amount, and so shifts every window. Everywhere else in TensorFlow the padding is none.
"""

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._core.schema.records import Cause, InPrograms
from dynops._oplib import layouts_
from dynops._oplib.entry import wrapper_for
from dynops._repairs.fallbacks import FlatFunction
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import attr, dim, length


def _cropped(node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
    """Without the voxels after the last window."""
    volume, attrs = inputs[0], node.attrs
    is_first = "data_format" in attrs and layouts_.is_channels_first(attrs)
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
for _op, _channels_first, _window in (
    ("Conv", b"CHANNELS_FIRST", ""),
    ("Conv3D", b"NCDHW", ""),
    ("AvgPool3D", b"NCDHW", "ksize"),
    ("MaxPool3D", b"NCDHW", "ksize"),
    ("ExtractVolumePatches", b"", "ksizes"),
):
    _FIRST = (attr("data_format") == _channels_first) + 1 if _channels_first else 1
    _DEPTH, _HEIGHT, _WIDTH = (
        _is_shifted(
            dim("input", _FIRST + axis - 5),
            attr("strides")[_FIRST + axis],
            attr(_window)[_FIRST + axis] if _window else dim("filter", axis),
        )
        for axis in range(3)
    )
    _IS_VALID = (length("strides") == 5) & (attr("strides") > 0) & (length(_window or "strides") == 5)
    _WHEN = (attr("padding") == b"SAME") & _IS_VALID & (_DEPTH | _HEIGHT | _WIDTH)
    # Such strides are evidence enough, since they go wrong for most sizes.
    wrapper_for(_op, _WHEN, cause=_SHIFTS, in_programs=InPrograms.ON_SUSPICION)(_cropped)
