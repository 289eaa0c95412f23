"""The table of fallbacks, and the terms on which one is called."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tensorflow as tf

from dynops import _attrs, _cache, _registry, _spec, _text
from dynops._errors import ArityError, CheckError, DTypeError
from dynops._plan import Plan
from dynops._spec import Spec

F = TypeVar("F", bound=Callable[..., Any])

_table: dict[str, "Fallback"] = {}


class Fallback:
    """A user's function, adapted to flat inputs and outputs."""

    def __init__(self, spec: Spec, function: Callable[..., Any]) -> None:
        self.function = function
        signature = inspect.signature(function)
        parameters = signature.parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

        def keyword(item: _spec.Arg | _spec.Attr) -> str | None:
            return next((name for name in _spec.spellings(item) if name in parameters), None)

        self._attrs = {
            keyword(attr) or attr.keyword: attr for attr in spec.attrs.values() if takes_any or keyword(attr)
        }
        self._input_names = [keyword(arg) or arg.keyword for arg in spec.inputs]
        positional = [p for p in parameters.values() if p.kind < p.KEYWORD_ONLY and p.name not in self._attrs]
        if positional and not all(map(keyword, spec.inputs)):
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

    def __call__(self, plan: Plan, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        attrs = {name: _attrs.plain(attr, plan.attrs[attr.name]) for name, attr in self._attrs.items()}
        return _checked_outputs(plan, self._invoke(self.function, _spec.group(plan.inputs, inputs), attrs))


def _checked_outputs(plan: Plan, result: Any) -> list[tf.Tensor]:
    spec = plan.spec
    prefix = f"{spec.name}: the fallback returned"
    if len(spec.outputs) == 1:
        result = [result]
    elif not isinstance(result, list | tuple):
        result = [] if result is None or isinstance(result, tf.Operation) else [result]
    if len(result) != len(spec.outputs):
        raise ArityError(f"{prefix} {_text.count(len(result), 'output')}, but the op has {len(spec.outputs)}.")

    flat = []
    for arg, value in zip(spec.outputs, result):
        dtypes = _spec.flat_dtypes([arg], plan.attrs)
        if arg.is_list and not (isinstance(value, list | tuple) and len(value) == len(dtypes)):
            raise ArityError(f"{prefix} {_text.brief(value)} for '{arg.keyword}', which is a list of {len(dtypes)}.")
        for item, dtype in zip(value if arg.is_list else [value], dtypes):
            if not tf.is_tensor(item) or item.dtype != dtype:
                got = item.dtype.name if tf.is_tensor(item) else _text.brief(item)
                raise DTypeError(f"{prefix} {got} for '{arg.keyword}', which must be a tensor of {dtype.name}.")
            flat.append(tf.convert_to_tensor(item))
    return flat


def fallback(op_name: str) -> Callable[[F], F]:
    """Registers the decorated function to stand in for an op wherever it has no native kernel.

    The function takes the op's inputs, and by name any of its attrs. It returns the outputs as
    `tf.raw_ops` would. It is traced without AutoGraph, for inputs of known rank and unknown sizes.

    Raises:
        UnknownOpError: there is no such op.
        Error: the op has a fallback already, or the function cannot take the op's inputs.
    """
    if not isinstance(op_name, str):
        raise CheckError(f'fallback takes an op\'s name, as in @fallback("OpName"), not {_text.brief(op_name)}.')
    spec = _registry.get(op_name)

    def register(function: F) -> F:
        entry = Fallback(spec, function)
        if (first := _table.setdefault(spec.name, entry)) is not entry:
            name = getattr(first.function, "__qualname__", first.function)
            raise CheckError(f"{spec.name} already has a fallback: {name}.")
        _cache.clear()  # plans made so far chose the kernel
        return function

    return register


def lookup(op_name: str) -> Fallback | None:
    return _table.get(op_name)
