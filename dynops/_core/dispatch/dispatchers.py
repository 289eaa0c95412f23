"""Inputs that are not tensors and do not convert to them, such as RaggedTensor. These go to tf.raw_ops."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import DTypeError
from dynops._core.check import tokens
from dynops._core.check.tokens import COMPOSITE, KIND, Signature
from dynops._core.schema import attrs as attr_values
from dynops._core.schema.spec import Spec, flatten


def may_take(spec: Spec, signature: Signature, inputs: Sequence[Any]) -> bool:
    """Whether an input is of a type that one of the op's dispatchers may take."""
    if not (spec.wrapper and _tf.has_dispatchers(spec.wrapper)):
        return False
    if any(arg.is_list and not isinstance(found, tuple) for arg, found in zip(spec.inputs, signature)):
        return False
    has_others = any(token & KIND == COMPOSITE for token in tokens.leaves(signature))
    return has_others and not any(map(tokens.is_keras_tensor, flatten(spec.inputs, inputs)))


def delegate(spec: Spec, attrs: Mapping[str, Any], inputs: Sequence[Any], name: str | None, is_refused: bool) -> Any:
    arg, value = next(
        (arg, item)
        for arg, value in zip(spec.inputs, inputs)
        for item in (value if arg.is_list and isinstance(value, list | tuple) else [value])
        if tokens.token(item) & KIND == COMPOSITE
    )
    prefix = f"{spec.name}: '{arg.keyword}' is a {type(value).__name__}"
    if is_refused:
        raise DTypeError(f"{prefix}, not a tensor, so no single operation is built. Call the builder itself.")
    arguments = {arg.keyword: value for arg, value in zip(spec.inputs, inputs)}
    arguments |= {a.keyword: attr_values.plain(a, attrs[a.name]) for a in spec.explicit_attrs if a.name in attrs}
    try:
        return getattr(tf.raw_ops, spec.name)(**arguments, name=name)
    except (TypeError, ValueError, RecursionError) as error:
        reason = _text.printable(_text.clip(str(error), 300))
        raise DTypeError(f"{prefix}, which the op refused: {reason}") from error
