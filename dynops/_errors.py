"""The exception classes."""

from typing import Any

import tensorflow as tf


class Error(Exception):
    """The base of every error that dynops raises."""

    __module__ = "dynops"
    # Without this mark, AutoGraph rebuilds an exception raised while tracing as another class.
    ag_pass_through = True


class _OpError(Error, tf.errors.OpError):
    """A `tf.errors.OpError` that is made, and pickled, from its message alone."""

    _CODE: int

    def __init__(self, message: str) -> None:
        tf.errors.OpError.__init__(self, None, None, message, self._CODE)
        self.args = (message,)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class CheckError(_OpError, TypeError, ValueError, tf.errors.InvalidArgumentError):
    """A refused call. It has each class that `tf.raw_ops` may raise for the same slip."""

    _CODE = tf.errors.INVALID_ARGUMENT


class ArityError(CheckError):
    """A missing, extra or misspelt argument, or a list of the wrong length."""

    __module__ = "dynops"


class DTypeError(CheckError):
    """A dtype that is wrong, mixed or not allowed."""

    __module__ = "dynops"


class AttrError(CheckError):
    """An attr of the wrong kind, out of range, missing, or at odds with another."""

    __module__ = "dynops"


class ShapeError(CheckError):
    """A shape that the op refuses."""

    __module__ = "dynops"


class UnknownOpError(Error, AttributeError):
    """No op of this name is registered."""

    __module__ = "dynops"


class UnknownMemberError(Error, AttributeError):
    """A builder or an Inst has no such setter or accessor."""


class NoKernelError(_OpError, tf.errors.NotFoundError):
    """The op cannot run here. The message says what can."""

    __module__ = "dynops"
    _CODE = tf.errors.NOT_FOUND


class GraphOnlyError(NoKernelError, RuntimeError):
    """An op with ref arguments was called eagerly, for which `tf.raw_ops` raises RuntimeError."""


class RemovedError(NoKernelError, NotImplementedError, tf.errors.UnimplementedError, tf.errors.InvalidArgumentError):
    """The op was removed. `tf.raw_ops` raises one of the other three classes, by op and mode."""


class ModelError(Error, ValueError):
    """A SavedModel cannot be read, or cannot be upgraded."""

    __module__ = "dynops"


class UnrepairableError(ModelError):
    """A SavedModel was read, but has a problem that no fallback mends."""
