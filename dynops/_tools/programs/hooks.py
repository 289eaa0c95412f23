"""`dynops.install` and `dynops.uninstall`: wrappers around the functions that every op and every gradient go through.

`dynops run` installs them while TensorFlow's import ends, which may be in the middle of one of dynops' own. So this
module imports little, and the rest is loaded with the first op.
"""

import contextvars
import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf
import wrapt

from dynops._core import _frames, _text, _tf
from dynops._core._cache import Cache

_errors = wrapt.lazy_import("dynops._core._errors")
_registry = wrapt.lazy_import("dynops._core.schema.registry")
_program_nodes = wrapt.lazy_import("dynops._repairs.program_nodes")
_gradients = wrapt.lazy_import("dynops._tools.programs.lookup")
_sessions = wrapt.lazy_import("dynops._tools.programs.sessions")
_routes = wrapt.lazy_import("dynops._tools.programs.routes")

_FLOAT16, _BFLOAT16 = tf.float16, tf.bfloat16
_LISTS = frozenset({list, tuple})
_TENSORS = frozenset({_tf.EagerTensor, _tf.SymbolicTensor, _tf.ResourceVariable})

_lock = threading.Lock()
_wrappers: dict[tuple[Any, str], Any] = {}  # those of ours that are in place
_is_on = False
_skipped: set[str] = set()
_in_skipped_gradient = contextvars.ContextVar("in_skipped_gradient", default=False)
# By op: its Route, or False if it passes straight through.
_eager_routes: Cache[Any] = Cache()
_graph_routes: Cache[Any] = Cache()
_has_gradient: Cache[bool] = Cache()  # by op: whether dynops has one for it


@_tf.no_autograph
def install(skip: str | Iterable[str] = ()) -> None:
    """Gives every op that this process calls dynops' requirements, fallbacks and gradients.

    That holds for all of TensorFlow's and Keras' functions and for custom ops, on all threads, eagerly and in what is
    traced from now on. A node in a graph changes only if it is known to need a repair. The logger "dynops" tells once
    of each op that dynops stands in for. A second call only adds to `skip`.

    Args:
        skip: the names of ops that are left wholly to TensorFlow, with their gradients, until `uninstall`.

    Raises:
        UnknownOpError: a name in `skip` is no op.
        Error: this TensorFlow calls its ops in another way. After either error, nothing has changed.

    >>> dynops.install()
    >>> tf.raw_ops.BoostedTreesBucketize(float_values=[[1.5]], bucket_boundaries=[[1.0, 2.0]])[0].numpy().tolist()
    [1]
    >>> dynops.uninstall()
    """
    names = [skip] if isinstance(skip, str) or not isinstance(skip, Iterable) else list(skip)
    for name in names:
        if not isinstance(name, str):
            raise _errors.CheckError(f"skip takes the names of ops, not {_text.brief(name)}.")
    install_skipping([_registry.get(name).name for name in names])


def install_skipping(ops: Iterable[str]) -> None:
    """For names that have been checked."""
    global _is_on
    hooks: dict[tuple[Any, str], Any] = {
        _tf.EAGER_ENTRY: _eagerly,
        _tf.GRAPH_ENTRY: _in_a_graph,
        _tf.RECORD_ENTRY: _recording,
        _tf.LOOKUP_ENTRY: _looking_up,
        _tf.SESSION_ENTRY: _starting_a_session,
        _tf.EXTEND_ENTRY: _running_a_session,
    }
    with _lock:
        if not _tf.wrappers_use_the_entries():
            raise _errors.Error(f"install does not know how TensorFlow {tf.__version__} calls its ops.")
        for entry, hook in hooks.items():
            if entry not in _wrappers:
                _wrappers[entry] = wrapt.wrap_function_wrapper(*entry, hook)
        _tf.reach_lookups(True)
        _skipped.update(ops)
        _is_on = True
        _tf.forward_mode_traces.clear()  # which hold the gradients of before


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
    global _is_on
    with _lock:
        _is_on = False  # a wrapper that another library has wrapped in turn stays, and now does nothing
        _skipped.clear()
        for (owner, name), wrapper in list(_wrappers.items()):
            if vars(owner)[name] is wrapper:
                setattr(owner, name, _wrappers.pop((owner, name)).__wrapped__)
        _tf.reach_lookups(_tf.LOOKUP_ENTRY in _wrappers)
        _tf.forward_mode_traces.clear()


def reaches(op: str) -> bool:
    """Whether `install` holds for a call of the op from here. It never does for what dynops traces for itself."""
    return _is_on and op not in _skipped and not (_in_skipped_gradient.get() or _tf.is_outside_all_scopes())


def _half_among(values: Any) -> tf.DType | None:
    for value in values:
        if type(value) in _LISTS and value:
            value = value[0]
        if type(value) in _TENSORS:
            dtype = value.dtype
            if dtype is _FLOAT16 or dtype is _BFLOAT16:  # `==` would take a fiftieth of a trace's time
                return dtype
    return None


def _eagerly(wrapped: Callable[..., Any], _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`args` has the context, the op, a name, the inputs, and then the name and the value of each attr."""
    if (route := _eager_routes.get(args[1])) is None:
        route = _routes.remembered(_eager_routes, args[1], is_eager=True)
    if route and route.is_for_halves and not _half_among(args):
        return wrapped(*args)
    if not route:
        try:
            return wrapped(*args)
        except (_tf.NotOkStatusException, _tf.FallbackException):
            half = _half_among(args)
            route = half and reaches(args[1]) and _routes.for_half(args[1], half)
            if not route:
                raise
        _eager_routes.keep(args[1], route)  # so that the next call does not fail first
    try:
        result = route.run(args[2], args[3:]) if reaches(args[1]) else NotImplemented
    except tf.errors.OpError as error:
        _frames.hide_ours(error)
        raise
    return wrapped(*args) if result is NotImplemented else result


def _in_a_graph(wrapped: Callable[..., Any], _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`args` has the op, and perhaps a name. The inputs and the attrs are in `kwargs`."""
    if (route := _graph_routes.get(args[0])) is None:
        route = _routes.remembered(_graph_routes, args[0], is_eager=False)
    if _program_nodes.any_waits:
        kwargs = {keyword: _program_nodes.as_read(value) for keyword, value in kwargs.items()}
    if not route and (half := _half_among(kwargs.values())):
        route = _routes.for_half(args[0], half)
    elif route and route.is_for_halves and not _half_among(kwargs.values()):
        route = None
    if route and reaches(args[0]) and not tf.executing_eagerly():
        try:
            if (result := route.add(*args[1:], **kwargs)) is not NotImplemented:
                return result
        except tf.errors.OpError as error:
            _frames.hide_ours(error)
            raise
    return wrapped(*args, **kwargs)


def _may_have_gradient(op: str | bytes) -> bool:
    known = _has_gradient.get(op)
    return _gradients.remembered(_has_gradient, op) if known is None else known


def _recording(wrapped: Callable[..., Any], _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`args` has the op, its inputs, its attrs, its outputs and the name scope."""
    op, inputs, attrs, outputs = args[:4]
    if _may_have_gradient(op) and inputs and _gradients.may_need_own_record(op) and reaches(op):
        backward = _gradients.backward_of(op, attrs or ())
        if backward:
            return backward.record(inputs, outputs)
    return wrapped(*args, **kwargs)


def _looking_up(wrapped: Callable[..., Any], _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = args[0] if args else kwargs["name"]
    if not (_skipped or _may_have_gradient(name)):
        return wrapped(name)
    op = tf.compat.as_str(name)
    if reaches(op):
        return _gradients.looked_up(op) or wrapped(name)
    found = wrapped(name)
    return functools.partial(_left_to_tensorflow, found) if found and op in _skipped else found


def _left_to_tensorflow(gradient: Callable[..., Any], *arguments: Any) -> Any:
    """The ops of a skipped op's gradient are skipped too."""
    within = contextvars.copy_context()
    within.run(_in_skipped_gradient.set, True)
    return within.run(gradient, *arguments)


def _starting_a_session(
    wrapped: Callable[..., Any], session: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    return _sessions.start(session, wrapped, *args, **kwargs) if _is_on else wrapped(*args, **kwargs)


def _running_a_session(wrapped: Callable[..., Any], session: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if _is_on:
        _sessions.before_a_run(session)
    return wrapped(*args, **kwargs)
