"""What runs in place of a kernel: always, as a fallback, or on a condition, as a detour."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tensorflow as tf

from dynops import _text
from dynops._check.node import Node
from dynops._errors import ArityError, DTypeError
from dynops._schema import attrs as attr_values
from dynops._schema import registry, rules
from dynops._schema import spec as specs
from dynops._schema.spec import Arg, Attr, Spec
from dynops._schema.term import Term

F = TypeVar("F", bound=Callable[..., Any])
Body = Callable[[Node, list[tf.Tensor]], list[tf.Tensor]]
"""From flat inputs to flat outputs."""


@dataclasses.dataclass(frozen=True, eq=False)
class Substitute:
    """A function that takes an op's inputs, and any of its attrs by name, and returns its outputs."""

    op: str
    function: Callable[..., Any]
    when: Term | None = None  # for a detour: the calls that must take it
    # A detour is taken in a graph of raw_ops too, whose nodes are otherwise TensorFlow's, if `when` is unknown there.
    is_vital: bool = False
    compiles: bool = True  # under XLA, as far as we know
    infers_shapes: bool = True  # by the op's shape function, in a graph
    in_python: bool = False  # so no SavedModel can hold it
    yields: bool = False  # to a user's fallback for the same op

    @functools.cached_property
    def body(self) -> Body:
        """Raises ArityError if the function's parameters do not fit the op."""
        return _Adapter(registry.former(self.op), self.function)


def fallback_for(op: str, **options: Any) -> Callable[[F], F]:
    """Enters the decorated function in an op's record. With `when`, it is a detour."""

    def enter(function: F) -> F:
        entry, field = rules.rules(op), "detour" if "when" in options else "fallback"
        first = getattr(entry.records[0], field)  # its module is run again, if its import was interrupted
        assert first is None or first.function.__qualname__ == function.__qualname__, f"{op} has a {field} already"
        entry.set(**{field: Substitute(op, function, **options)})
        return function

    return enter


class _Adapter:
    """A substitute's function, adapted to flat inputs and outputs."""

    def __init__(self, spec: Spec, function: Callable[..., Any]) -> None:
        self.function = function
        signature = inspect.signature(function)
        parameters = signature.parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

        def keyword(item: Arg | Attr) -> str | None:
            return next((name for name in specs.spellings(item) if name in parameters), None)

        self._attrs = {
            keyword(attr) or attr.keyword: attr for attr in spec.attrs.values() if takes_any or keyword(attr)
        }
        self._input_names = [keyword(arg) or arg.keyword for arg in spec.inputs]
        positional = [p for p in parameters.values() if p.kind < p.KEYWORD_ONLY and p.name not in self._attrs]
        by_name = takes_any and all(p.name in self._input_names for p in positional)
        if positional and not (by_name or all(map(keyword, spec.inputs))):
            self._input_names = []
        try:
            self._invoke(signature.bind, spec.inputs, self._attrs)
        except TypeError as error:
            inputs = ", ".join(arg.keyword for arg in spec.inputs)
            raise ArityError(
                f"{spec.name}: a fallback takes the inputs ({inputs}) and any of the attrs "
                f"({', '.join(attr.keyword for attr in spec.attrs.values())}) by name: {error}."
            ) from None

    def _invoke(self, function: Callable[..., Any], inputs: Sequence[Any], attrs: dict[str, Any]) -> Any:
        if self._input_names:
            return function(**dict(zip(self._input_names, inputs)), **attrs)
        return function(*inputs, **attrs)

    def __call__(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        attrs = {name: attr_values.plain(attr, node.attrs[attr.name]) for name, attr in self._attrs.items()}
        return _checked_outputs(node, self._invoke(self.function, specs.group(node.inputs, inputs), attrs))


def _checked_outputs(node: Node, result: Any) -> list[tf.Tensor]:
    spec = node.spec
    prefix = f"{spec.name}: the fallback returned"
    if len(spec.outputs) == 1:
        result = [result]
    elif not isinstance(result, list | tuple):
        result = [] if result is None or isinstance(result, tf.Operation) else [result]
    if len(result) != len(spec.outputs):
        raise ArityError(f"{prefix} {_text.count(len(result), 'output')}, but the op has {len(spec.outputs)}.")

    flat = []
    for arg, value in zip(spec.outputs, result):
        dtypes = specs.flat_dtypes([arg], node.attrs)
        if arg.is_list and not (isinstance(value, list | tuple) and len(value) == len(dtypes)):
            raise ArityError(f"{prefix} {_text.brief(value)} for '{arg.keyword}', which is a list of {len(dtypes)}.")
        for item, dtype in zip(value if arg.is_list else [value], dtypes):
            if not tf.is_tensor(item) or item.dtype != dtype:
                got = item.dtype.name if tf.is_tensor(item) else _text.brief(item)
                raise DTypeError(f"{prefix} {got} for '{arg.keyword}', which must be a tensor of {dtype.name}.")
            flat.append(tf.convert_to_tensor(item))
    return flat
