"""The shape of the variable behind an eager handle.

To ask the runtime takes a second op. So a shape that the handle declares in full is trusted, as a graph trusts it.
"""

import tensorflow as tf

from dynops._core import _tf
from dynops._core.check import shapes
from dynops._core.schema.spec import Shape

_TRUSTED = "dynops_trusted_shape"  # an attribute of a handle; None if the runtime must be asked


def trusted(handle: tf.Tensor) -> Shape:
    known = vars(handle)
    if _TRUSTED not in known:
        declared, _ = shapes.of_variable(handle)
        known.setdefault(_TRUSTED, None if declared is None or None in declared else declared)
    shape: Shape = known[_TRUSTED]
    return shape


def distrust(handle: tf.Tensor) -> None:
    """For a handle whose variable was given another shape than it declares."""
    vars(handle)[_TRUSTED] = None


def current(handle: tf.Tensor) -> Shape:
    """None if the variable has none, for which the kernel will give the reason."""
    shape = trusted(handle)
    if shape is not None:
        return shape
    try:
        return _tf.variable_shape(handle)
    except tf.errors.OpError:
        return None
