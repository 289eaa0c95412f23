"""Inputs that are not tensors and do not convert to them, such as RaggedTensor. These go to tf.raw_ops."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops import _attrs, _text, _tf, _values
from dynops._errors import DTypeError
from dynops._spec import Spec
from dynops._values import COMPOSITE, FORM, Signature


def is_foreign(spec: Spec, signature: Signature) -> bool:
    """Whether an input is of a type that one of the op's dispatchers may take."""
    # What tf.raw_ops exports is a copy, without attributes, of the function that the dispatchers hang on.
    original = spec.wrapper and spec.wrapper.__globals__.get(spec.wrapper.__name__)
    has_dispatchers = hasattr(original, _tf.FALLBACK_DISPATCH_ATTR)
    return has_dispatchers and any(token & FORM == COMPOSITE for token in _values.leaves(signature))


def delegate(spec: Spec, attrs: Mapping[str, Any], inputs: Sequence[Any], name: str | None, as_inst: bool) -> Any:
    arg, value = next(
        (arg, item)
        for arg, value in zip(spec.inputs, inputs)
        for item in (value if arg.is_list and isinstance(value, list | tuple) else [value])
        if _values.token(item) & FORM == COMPOSITE
    )
    prefix = f"{spec.name}: '{arg.keyword}' is a {type(value).__name__}"
    if as_inst:
        raise DTypeError(f"{prefix}, not a tensor, so no single operation is built. Call the builder itself.")
    arguments = {arg.keyword: value for arg, value in zip(spec.inputs, inputs)}
    arguments |= {a.keyword: _attrs.plain(a, attrs[a.name]) for a in spec.explicit_attrs if a.name in attrs}
    try:
        return getattr(tf.raw_ops, spec.name)(**arguments, name=name)
    except (TypeError, ValueError) as error:
        reason = _text.printable(_text.clip(str(error), 300))
        raise DTypeError(f"{prefix}, which the op refused: {reason}") from error
