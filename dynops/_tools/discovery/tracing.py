"""`dynops.trace`."""

import contextlib
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._core import _frames, _text, _tf
from dynops._core._errors import CheckError
from dynops._core.api import factory
from dynops._core.api.inst import EagerOperation, Inst
from dynops._core.check import plan, tokens
from dynops._core.check.node import Node, as_it_ran, stored_attrs
from dynops._core.check.styles import BUILDERS
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import registry
from dynops._core.schema.spec import Attr, Spec, group
from dynops._oplib.scripts import example, source
from dynops._tools.display import Block, Code, Displayable

_SHOWN = 8  # elements of a tensor
_WIDEST_ATTR = 400  # characters

_lock = threading.Lock()
_listeners: list[Callable[..., None]] = []
_under_way: list[bool] = []  # for each trace, whether functions ran eagerly before the first


class _Event(NamedTuple):
    what: Inst | str  # or the name of a graph function
    line: str  # the user's


class Trace(Displayable, Sequence[Any]):
    """The Insts of the ops that ran, in order. `result` is what the function returned."""

    def __init__(self, events: list[_Event], result: Any) -> None:
        self._events, self.result = events, result
        self._insts = [event.what for event in events if isinstance(event.what, Inst)]

    def __getitem__(self, index: Any) -> Any:
        return self._insts[index]

    def __len__(self) -> int:
        return len(self._insts)

    def _blocks(self) -> list[Block]:
        names: dict[int, str] = {}
        marks = _marks(self._insts)
        lines = []
        for what, line in self._events:
            if isinstance(what, str):
                lines.append(
                    f"# The graph function {what} ran here{line and f', at {line}'}. dynops.find looks into one."
                )
                continue
            remarks = [", ".join(map(_text.edge, what.op.outputs)), line and f"at {line}"]
            remarks.append(marks.get(id(what), ""))
            comment = " ".join(filter(None, remarks))
            lines.append(_line(what, names) + (comment and f"  # {comment}"))
        return [Code("\n".join(lines) or "# No op ran.")]


def _marks(insts: Sequence[Inst]) -> dict[int, str]:
    """By the id of an Inst. An infinity is often meant, as in a mask, so the first NaN has a mark of its own."""
    firsts: dict[str, Inst] = {}
    for inst in insts:
        for kind, is_such in (("the first infinity", np.isinf), ("the first NaN", np.isnan)):
            floats = (each for each in inst.op.outputs if each.dtype.is_floating or each.dtype.is_complex)
            if kind not in firsts and any(is_such(each.numpy()).any() for each in floats):
                firsts[kind] = inst
    words: dict[int, list[str]] = {}
    for kind, inst in firsts.items():
        words.setdefault(id(inst), []).append(kind)
    for first in list(words.values())[:1]:
        first.append("the first value that is not finite")
    return {key: f"<- {_text.listing(kinds, 'and')}" for key, kinds in words.items()}


def _literal(tensor: tf.Tensor) -> Any:
    """A tensor's values in Python, or None if they are too many to show."""
    if tensor.dtype in (tf.resource, tf.variant) or not 0 < _tf.size(tensor) <= _SHOWN:
        return None
    found = example.listed(np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None))
    return found if len(repr(found)) <= 60 else None


def _need_dtypes(node: Node, inputs: Sequence[tf.Tensor], literals: dict[int, Any]) -> set[int]:
    """The flat inputs for which a builder would choose another dtype, if it were given their literals."""
    spec = node.spec
    typed: set[int] = set()
    attrs = {attr.name: node.attrs[attr.name] for attr in spec.explicit_attrs if attr.kind != "func"}
    while untyped := literals.keys() - typed:
        given = group(node.inputs, [literals[i] if i in untyped else tensor for i, tensor in enumerate(inputs)])
        try:
            chosen = plan.of_inputs(spec, attrs, tokens.signature(spec, given), given, BUILDERS, graph=False).dtypes
        except CheckError:
            return set(literals)
        if not (wrong := {index for index in untyped if chosen[index] != inputs[index].dtype}):
            break
        typed.add(min(wrong))  # which may settle the others
    return typed


def _shown_inputs(node: Node, inputs: Sequence[tf.Tensor], names: dict[int, str]) -> list[str]:
    """For each flat input: the name of an earlier result, source that makes it again, or else a placeholder."""
    literals = {index: _literal(tensor) for index, tensor in enumerate(inputs) if id(tensor) not in names}
    literals = {index: literal for index, literal in literals.items() if literal is not None}
    typed = _need_dtypes(node, inputs, literals)

    def shown(index: int, tensor: tf.Tensor) -> str:
        if id(tensor) in names:
            return names[id(tensor)]
        if index in literals:
            text = source.text(literals[index])
            return f"tf.constant({text}, tf.{tensor.dtype.name})" if index in typed else text
        if not _tf.size(tensor):
            return f"tf.constant([], tf.{tensor.dtype.name}, {tensor.shape.as_list()})"
        return f"<{_text.edge(tensor)}>"

    return [shown(index, tensor) for index, tensor in enumerate(inputs)]


def _bracketed(item: str | list[str]) -> str:
    return f"[{', '.join(item)}]" if isinstance(item, list) else item


def _line(inst: Inst, names: dict[int, str]) -> str:
    node, op = inst._node, inst.op
    spec, defaults = node.spec, stored_attrs(node.spec, {})
    shown = group(node.inputs, _shown_inputs(node, op.inputs, names))
    attrs = (
        f"{attr.keyword}={_shown_attr(attr, node.attrs[attr.name])}"
        for attr in spec.explicit_attrs
        if attr.name not in defaults or not _is_same(attr, node.attrs[attr.name], defaults[attr.name])
    )
    inputs = (f"{arg.keyword}={_bracketed(item)}" for arg, item in zip(spec.inputs, shown))
    call = f"ops.{_text.python_name(spec.name)}({', '.join(attrs)})({', '.join(inputs)})"
    own = [names.setdefault(id(tensor), f"t{len(names) + 1}") for tensor in op.outputs]
    targets = map(_bracketed, group(node.outputs, own))
    return f"{', '.join(targets)} = {call}" if own else call


def _shown_attr(attr: Attr, value: Any) -> str:
    text = attr_values.show(attr, value)
    return text if len(text) <= _WIDEST_ATTR else f"<{attr.type} of length {len(value)}>"


def _is_same(attr: Any, one: Any, other: Any) -> bool:
    """As an OpDef holds them, where a float has 32 bits."""
    return bool(attr_values.to_proto(attr, one) == attr_values.to_proto(attr, other))


def _inst(spec: Spec, inputs: Any, pairs: Sequence[Any], outputs: Any, name: Any) -> Inst:
    node = as_it_ran(spec, pairs)
    operation = EagerOperation(spec.name, name or spec.name, tuple(inputs), tuple(outputs or ()), node)
    return factory.classes(spec)[1](operation)


@contextlib.contextmanager
def listening(callback: Callable[..., None]) -> Iterator[None]:
    """The callback is this thread's, but the switch that makes TensorFlow call it is shared by all."""
    with _lock:
        _listeners.append(callback)
    try:
        with _lock:
            _tf.add_op_callback(callback)
        yield
    finally:
        with _lock:
            _listeners.remove(callback)
            _tf.remove_op_callback(callback, others_listen=bool(_listeners))


@contextlib.contextmanager
def _all_eager() -> Iterator[None]:
    """That switch is shared too."""
    with _lock:
        _under_way.append(_under_way[0] if _under_way else tf.config.functions_run_eagerly())
    try:
        with _lock:
            tf.config.run_functions_eagerly(True)
        yield
    finally:
        with _lock:
            tf.config.run_functions_eagerly(_under_way.pop() or bool(_under_way))


@_tf.no_autograph
def trace(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Trace:
    """Calls a function eagerly, and returns the Insts of the ops that it ran on this thread.

    Meanwhile, `tf.function`s run eagerly on all threads. If the function raises, the exception's `trace` has the ops
    that had run.

    Args:
        function: any callable.
        args: its arguments by position.
        kwargs: its arguments by name.

    Returns:
        A sequence of Insts, whose `result` is what the function returned. It prints as builder calls, each with your
        line that made it, and marks the first infinity and the first NaN. A tensor of up to eight elements is written
        out, and a larger one is a placeholder in angle brackets.

    >>> dynops.trace(tf.math.top_k, tf.constant([3, 1, 4]), k=2)
    t1, t2 = ops.TopKV2()(input=[3, 1, 4], k=2)  # int32[2], int32[2]
    """
    if not callable(function):
        raise CheckError(
            f"trace takes a function and its arguments, as in trace(tf.add, 1, 2), not {_text.brief(function)}."
        )
    if not tf.executing_eagerly():
        raise CheckError("trace runs a function eagerly, so it cannot be used in a graph. There, use dynops.find.")
    seen, here = [], inspect.currentframe()

    def callback(op: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        if graph is None:
            # The caller may go on to change the lists that it passed.
            attrs = [list(value) if type(value) is list else value for value in attrs or ()]
            line = _frames.users_line(_frames.current(below=here))
            seen.append((tf.compat.as_str(op), line, tuple(inputs), attrs, tuple(outputs or ()), op_name))

    def so_far(result: Any) -> Trace:
        specs = {op: registry.find(op) if op[:2] != "__" else None for op, *_ in seen}
        events = [_Event(_inst(spec, *rest) if (spec := specs[op]) else op, line) for op, line, *rest in seen]
        return Trace(events, result)

    try:
        with _all_eager(), listening(callback):
            result = function(*args, **kwargs)
    except BaseException as error:
        vars(error)["trace"] = so_far(None)
        raise
    finally:
        here = None  # or the frame would hold itself
    return so_far(result)
