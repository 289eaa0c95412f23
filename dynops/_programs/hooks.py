"""`dynops.install` and `dynops.uninstall`: wrappers around the two functions that every op goes through.

`dynops run` installs them while TensorFlow's import ends, which may be in the middle of one of dynops' own. So this
module imports little, and the rest is loaded with the first op.
"""

import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import wrapt

from dynops import _frames, _tf
from dynops._cache import Cache
from dynops._dispatch import stand_ins

_errors = wrapt.lazy_import("dynops._errors")
_routes = wrapt.lazy_import("dynops._programs.routes")

_HALVES = frozenset({tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum})
_TENSORS = (_tf.EagerTensor, _tf.SymbolicTensor, _tf.ResourceVariable)

_lock = threading.Lock()
_wrappers: dict[tuple[Any, str], Any] = {}  # those of ours that are in place
# By op: its Route, or False if it passes straight through.
_eager_routes: Cache[Any] = Cache()
_graph_routes: Cache[Any] = Cache()


@_tf.no_autograph
def install() -> None:
    """Gives every op that this process calls dynops' requirements, fallbacks and gradients.

    That holds for all of TensorFlow's and Keras' functions and for custom ops, on all threads, eagerly and in what is
    traced from now on. The logger "dynops" tells once of each op that dynops stands in for. A second call does nothing.

    Raises:
        Error: this TensorFlow calls its ops in another way. Nothing is installed then.

    >>> dynops.install()
    >>> tf.raw_ops.BoostedTreesBucketize(float_values=[[1.5]], bucket_boundaries=[[1.0, 2.0]])[0].numpy().tolist()
    [1]
    >>> dynops.uninstall()
    """
    with _lock:
        if not _tf.wrappers_use_the_entries():
            raise _errors.Error(f"install does not know how TensorFlow {tf.__version__} calls its ops.")
        for entry, hook in ((_tf.EAGER_ENTRY, _eagerly), (_tf.GRAPH_ENTRY, _in_a_graph)):
            if entry not in _wrappers:
                _wrappers[entry] = wrapt.wrap_function_wrapper(*entry, hook)
        stand_ins.is_on = True


@_tf.no_autograph
def uninstall() -> None:
    """Undoes `install`, if it was called. Functions that were traced meanwhile stay as they are.

    >>> dynops.install()
    >>> dynops.uninstall()
    >>> try:
    ...     tf.raw_ops.BoostedTreesBucketize(float_values=[[1.5]], bucket_boundaries=[[1.0, 2.0]])
    ... except tf.errors.NotFoundError:
    ...     print("TensorFlow has no kernel for it.")
    TensorFlow has no kernel for it.
    """
    with _lock:
        stand_ins.is_on = False  # a wrapper that another library has wrapped in turn stays, and now does nothing
        for (module, name), wrapper in list(_wrappers.items()):
            if getattr(module, name) is wrapper:
                setattr(module, name, _wrappers.pop((module, name)).__wrapped__)


def _half_among(values: Any) -> tf.DType | None:
    for value in values:
        first = value[0] if type(value) in (list, tuple) and value else value
        if type(first) in _TENSORS and first.dtype.as_datatype_enum in _HALVES:
            return first.dtype
    return None


def _is_wanted() -> bool:
    """What dynops traces for itself is the same whether or not it is installed."""
    return stand_ins.is_on and not _tf.is_outside_all_scopes()


def _eagerly(wrapped: Callable[..., Any], _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`args` has the context, the op, a name, the inputs, and then the name and the value of each attr."""
    if (route := _eager_routes.get(args[1])) is None:
        route = _routes.remembered(_eager_routes, args[1], is_eager=True)
    if not route:
        try:
            return wrapped(*args)
        except (_tf.NotOkStatusException, _tf.FallbackException):
            if not ((half := _half_among(args)) and _is_wanted() and (route := _routes.for_half(args[1], half))):
                raise
    try:
        result = route.run(args[2], args[3:]) if _is_wanted() else NotImplemented
    except tf.errors.OpError as error:
        _frames.hide_ours(error)
        raise
    return wrapped(*args) if result is NotImplemented else result


def _in_a_graph(wrapped: Callable[..., Any], _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`args` has the op, and perhaps a name. The inputs and the attrs are in `kwargs`."""
    if (route := _graph_routes.get(args[0])) is None:
        route = _routes.remembered(_graph_routes, args[0], is_eager=False)
    if not route and (half := _half_among(kwargs.values())):
        route = _routes.for_half(args[0], half)
    if route and _is_wanted() and not tf.executing_eagerly():
        try:
            if (result := route.add(*args[1:], **kwargs)) is not NotImplemented:
                return result
        except tf.errors.OpError as error:
            _frames.hide_ours(error)
            raise
    return wrapped(*args, **kwargs)
