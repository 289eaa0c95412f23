"""A checked drop-in for `tf.raw_ops`, which adds positional arguments and the ops that it lacks."""

import typing as _typing

from dynops._core import _namespace

if _typing.TYPE_CHECKING:  # so that an editor completes the names
    from tensorflow._api.v2.raw_ops import *  # noqa: F403

__getattr__, __dir__ = _namespace.hooks(__name__, "dynops._core.api.raw_function", ("",))
