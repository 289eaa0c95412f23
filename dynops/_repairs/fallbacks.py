"""Adapts a fallback's function, which takes named arguments, to a node's flat inputs and outputs."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import ArityError, CheckError, DTypeError
from dynops._core.check.node import Node
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import registry
from dynops._core.schema import spec as specs
from dynops._core.schema.records import Fallback
from dynops._core.schema.spec import Arg, Attr, Spec
from dynops._repairs import assertions
from dynops._repairs.terms.term import Requirement

FlatFunction = Callable[[Node, list[tf.Tensor]], list[tf.Tensor]]
"""From flat inputs to flat outputs."""


def as_fallback(op: str | Spec, function: Callable[..., Any], **options: Any) -> Fallback:
    """`function` takes the op's inputs, and any of its attrs by name, and returns its outputs."""
    requires = options.get("requires", ())
    unchecked = Adapter(op, function) if requires else None
    return Fallback(function, Adapter(op, function, requires), unchecked_body=unchecked, **options)


class Adapter:
    """A fallback's function, adapted to flat inputs and outputs, behind the checks of what it requires."""

    def __init__(self, op: str | Spec, function: Callable[..., Any], requires: Sequence[Requirement] = ()) -> None:
        self._op, self.function, self._requires = op, function, requires

    @property
    def spec(self) -> Spec:
        return registry.get(self._op) if isinstance(self._op, str) else self._op

    @functools.cached_property
    def parameters(self) -> tuple[list[str], dict[str, Attr]]:
        """The names by which it takes the inputs, if not by position, and the attrs that it takes.

        Raises:
            ArityError: they do not fit the op.
        """
        spec, signature = self.spec, inspect.signature(self.function)
        parameters = signature.parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

        def keyword(item: Arg | Attr) -> str | None:
            return next((name for name in specs.spellings(item) if name in parameters), None)

        attrs = {keyword(attr) or attr.keyword: attr for attr in spec.attrs.values() if takes_any or keyword(attr)}
        names = [keyword(arg) or arg.keyword for arg in spec.inputs]
        positional = [p for p in parameters.values() if p.kind < p.KEYWORD_ONLY and p.name not in attrs]
        by_name = takes_any and all(p.name in names for p in positional)
        if positional and not (by_name or all(map(keyword, spec.inputs))):
            names = []
        try:
            _invoke(signature.bind, names, spec.inputs, attrs)
        except TypeError as error:
            inputs = ", ".join(arg.keyword for arg in spec.inputs)
            raise ArityError(
                f"{spec.name}: a fallback takes the inputs ({inputs}) and any of the attrs "
                f"({', '.join(attr.keyword for attr in spec.attrs.values())}) by name: {error}."
            ) from None
        return names, attrs

    def __call__(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        names, taken = self.parameters
        attrs = {name: attr_values.plain(attr, node.attrs[attr.name]) for name, attr in taken.items()}
        inputs = assertions.ensured(node, self._requires, inputs)
        try:
            return _checked_outputs(node, _invoke(self.function, names, specs.group(node.inputs, inputs), attrs))
        except CheckError as error:
            error.only_ours()
            raise


def _invoke(function: Callable[..., Any], names: list[str], inputs: Sequence[Any], attrs: dict[str, Any]) -> Any:
    return function(**dict(zip(names, inputs)), **attrs) if names else function(*inputs, **attrs)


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
