"""The exception classes."""

import pickle
from collections.abc import Callable
from typing import Any

import tensorflow as tf

_private: dict[type, str] = {}  # the names of the classes that are shown as others


def _restored(name: str, *args: Any) -> "Error":
    """Pickles name this function."""
    return globals()[name](*args)


class Error(Exception):
    """The base of every error that dynops raises."""

    __module__ = "dynops"
    # Without this mark, AutoGraph rebuilds an exception raised while tracing as another class.
    ag_pass_through = True

    def __init_subclass__(cls, shown_as: str = "") -> None:
        """With `shown_as`, tracebacks show a private class as the public one by which users catch it."""
        if cls.__module__ == __name__:
            cls.__module__ = "dynops"
        if shown_as:
            _private[cls], cls.__name__, cls.__qualname__ = cls.__name__, shown_as, shown_as

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        return (_restored, (_private[kind], *self.args)) if kind in _private else (kind, self.args)


class _OpError(Error, tf.errors.OpError):
    """A `tf.errors.OpError` that is made from its message alone."""

    _CODE: int

    def __init__(self, message: Any, *as_op_error: Any) -> None:
        # To add to a message, Keras makes the error again as TensorFlow's are made: node, op, message, code.
        message = as_op_error[1] if as_op_error else message
        tf.errors.OpError.__init__(self, None, None, message, self._CODE)
        self.args = (message,)


class _MissingNameError(Error, AttributeError):
    """Its suggestions are worked out when the message is read, which `hasattr` never does."""

    def __init__(self, message: str, suggest: Callable[[], str] | None = None) -> None:
        self._text, self._suggest = message, suggest

    @property
    def args(self) -> tuple[str]:  # type: ignore[override]
        return (str(self),)

    def __str__(self) -> str:
        if suggest := self._suggest:
            self._text, self._suggest = self._text + suggest(), None
        return self._text

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class CheckError(_OpError, TypeError, ValueError, tf.errors.InvalidArgumentError, shown_as="Error"):
    """A refused call. It has each class that `tf.raw_ops` may raise for the same slip."""

    _CODE = tf.errors.INVALID_ARGUMENT
    is_only_ours = False  # TensorFlow would not refuse the call by itself, so `install` cannot leave it to that

    def only_ours(self) -> "CheckError":
        self.is_only_ours = True
        return self


class ArityError(CheckError):
    """A missing, extra or misspelt argument, or a list of the wrong length."""


class DTypeError(CheckError):
    """A dtype that is wrong, mixed or not allowed."""


class AttrError(CheckError):
    """An attr of the wrong kind, out of range, missing, or at odds with another."""


class ShapeError(CheckError):
    """A shape, or a size, axis or index in a tensor, that the op refuses."""


class UnpicklableError(CheckError, pickle.PicklingError, shown_as="Error"):
    """A builder holds what cannot leave the process."""


class UnknownOpError(_MissingNameError):
    """No op of this name is registered."""


class UnknownMemberError(_MissingNameError, shown_as="Error"):
    """A builder or an Inst has no such setter or accessor."""


class NoKernelError(_OpError, tf.errors.NotFoundError):
    """The op cannot run here. The message says what can."""

    _CODE = tf.errors.NOT_FOUND


class GraphOnlyError(NoKernelError, RuntimeError, shown_as="NoKernelError"):
    """An op with ref arguments was called eagerly, for which `tf.raw_ops` raises RuntimeError."""


class UnplacedError(NoKernelError, tf.errors.InvalidArgumentError, shown_as="NoKernelError"):
    """No kernel, where TensorFlow calls that an invalid argument: under XLA, and for a call with variables."""


class RemovedError(
    NoKernelError,
    NotImplementedError,
    tf.errors.UnimplementedError,
    tf.errors.InvalidArgumentError,
    shown_as="NoKernelError",
):
    """The op was removed. `tf.raw_ops` raises one of the other three classes, by op and mode."""


class LoadError(Error):
    """A library of custom ops cannot be built or loaded. The message gives the cause."""


class ModelError(Error, ValueError):
    """A model cannot be read, or cannot be upgraded."""


class UnrepairableError(ModelError, shown_as="ModelError"):
    """A model was read, but has a problem that no upgrade mends."""
