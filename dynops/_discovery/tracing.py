"""`dynops.trace`."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from dynops import _text, _tf
from dynops._api import factory
from dynops._api.inst import EagerOperation, Inst, untraced
from dynops._check.node import Node, stored_attrs
from dynops._display import Block, Code, Displayable
from dynops._errors import CheckError
from dynops._schema import attrs as attr_values
from dynops._schema import registry
from dynops._schema.spec import Spec, group, python_name

_SHOWN = 8  # elements of a tensor

_lock = threading.Lock()
_under_way: list[bool] = []  # for each trace, whether functions ran eagerly before the first


class Trace(Displayable, Sequence[Any]):
    """The Insts of the ops that ran, in order. `result` is what the function returned."""

    def __init__(self, events: list[Inst | str], result: Any) -> None:
        self._events, self.result = events, result
        self._insts = [event for event in events if isinstance(event, Inst)]

    def __getitem__(self, index: Any) -> Any:
        return self._insts[index]

    def __len__(self) -> int:
        return len(self._insts)

    def _blocks(self) -> list[Block]:
        names: dict[int, str] = {}
        lines = (
            f"# The graph function {event} ran here. dynops.find looks into one."
            if isinstance(event, str)
            else _line(event, names)
            for event in self._events
        )
        return [Code("\n".join(lines) or "# No op ran.")]


def _line(inst: Inst, names: dict[int, str]) -> str:
    node, op = inst._node, inst.op
    spec, defaults = node.spec, stored_attrs(node.spec, {})

    def shown(value: Any) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(shown, value))}]"
        if id(value) in names:
            return names[id(value)]
        if value.dtype.is_numpy_compatible and 0 < _tf.size(value) <= _SHOWN:
            array = _tf.array_view(value)
            text = repr((array.astype(str).astype(float) if value.dtype == tf.float32 else array).tolist())
            if len(text) <= 60:
                return text
        return f"<{_text.edge(value)}>"

    attrs = (
        f"{attr.keyword}={_text.clip(attr_values.show(attr, node.attrs[attr.name]), 80)}"
        for attr in spec.explicit_attrs
        if attr.name not in defaults or not _is_same(attr, node.attrs[attr.name], defaults[attr.name])
    )
    inputs = (f"{arg.keyword}={shown(value)}" for arg, value in zip(spec.inputs, group(node.inputs, op.inputs)))
    call = f"ops.{python_name(spec.name)}({', '.join(attrs)})({', '.join(inputs)})"
    own = [names.setdefault(id(tensor), f"t{len(names) + 1}") for tensor in op.outputs]
    targets = [f"[{', '.join(name)}]" if isinstance(name, list) else name for name in group(node.outputs, own)]
    return f"{', '.join(targets)} = {call}  # {', '.join(map(_text.edge, op.outputs))}" if own else call


def _is_same(attr: Any, one: Any, other: Any) -> bool:
    """As an OpDef holds them, where a float has 32 bits."""
    return bool(attr_values.to_proto(attr, one) == attr_values.to_proto(attr, other))


def _inst(spec: Spec, inputs: Any, pairs: Sequence[Any], outputs: Any, name: Any) -> Inst:
    attrs = stored_attrs(spec, {})
    for key, value in zip(pairs[::2], pairs[1::2]):
        attr = spec.attrs.get(tf.compat.as_str(key))
        if attr and (value is not None or attr.name not in attrs):
            attrs[attr.name] = attr_values.as_it_ran(attr, value)
    # The runtime reports no attr for a list that is empty.
    attrs = {
        n: attrs.get(n, () if attr.is_list else 0 if attr.kind == "int" else None) for n, attr in spec.attrs.items()
    }
    operation = EagerOperation(spec.name, name or spec.name, tuple(inputs), tuple(outputs or ()), Node(spec, attrs))
    return factory.classes(spec)[1](operation)


@contextlib.contextmanager
def _watching(callback: Callable[..., None]) -> Iterator[None]:
    """The callback is this thread's, but the two switches are shared by all."""
    with _lock:
        _under_way.append(_under_way[0] if _under_way else tf.config.functions_run_eagerly())
    try:
        with _lock:
            tf.config.run_functions_eagerly(True)
            _tf.add_op_callback(callback)
        yield
    finally:
        with _lock:
            before = _under_way.pop()
            _tf.remove_op_callback(callback, others_listen=bool(_under_way))
            tf.config.run_functions_eagerly(before or bool(_under_way))


@untraced
def trace(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Trace:
    """Calls a function eagerly, and returns the Insts of the ops that it ran on this thread.

    The result is a sequence that prints as builder calls. Its `result` is what the function returned.
    """
    if not callable(function):
        raise CheckError(
            f"trace takes a function and its arguments, as in trace(tf.add, 1, 2), not {_text.brief(function)}."
        )
    if not tf.executing_eagerly():
        raise CheckError("trace runs a function eagerly, so it cannot be used in a graph. There, use dynops.find.")
    seen = []

    def callback(op: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        if graph is None:
            # The caller may go on to change the lists that it passed.
            attrs = [list(value) if type(value) is list else value for value in attrs or ()]
            seen.append((tf.compat.as_str(op), tuple(inputs), attrs, tuple(outputs or ()), op_name))

    with _watching(callback):
        result = function(*args, **kwargs)
    specs = {op: registry.find(op) if op[:2] != "__" else None for op, *_ in seen}
    return Trace([_inst(spec, *rest) if (spec := specs[op]) else op for op, *rest in seen], result)
