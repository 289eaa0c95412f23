"""Whether an op is known to touch nothing but its tensors. `_oplib/contained.py` has those that had to be judged."""

import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dynops._core import _text
from dynops._core.schema import records
from dynops._core.schema.spec import Spec
from dynops._oplib.contained import CONTAINED, HARMLESS_ATTRS

_STRING, _RESOURCE = tf.string.as_datatype_enum, tf.resource.as_datatype_enum


def doubt(spec: Spec, attrs: Mapping[str, Any]) -> str | None:
    """Why the op with these attrs set might do more, as a clause; None if it cannot."""
    record = records.of(spec.name)
    for name, pattern in HARMLESS_ATTRS.get(spec.name, {}).items():
        attr = spec.attrs[name]
        for item in attrs.get(name, ()) if attr.is_list else [attrs.get(name, b"")]:  # their defaults are harmless
            if not re.fullmatch(pattern.encode(), item, re.DOTALL):
                return f"'{attr.keyword}' has {_text.brief(item.decode(errors='replace'))}"
    if spec.name in CONTAINED:
        return None
    if spec.is_stateful or any(arg.is_ref or arg.dtype == _RESOURCE for arg in (*spec.inputs, *spec.outputs)):
        return "it has state"
    for attr in spec.attrs.values():
        if attr.kind == "func":
            return f"'{attr.keyword}' is a function"
        if attr.kind == "string" and not (attr.allowed or attr.name in record.checks.strings):
            return f"'{attr.keyword}' is free text"
    for arg in spec.inputs:
        # An op that takes any dtype at all is taken not to read its tensors as text.
        typed_by = spec.attrs.get(arg.dtype_attr)
        if arg.dtype == _STRING or (typed_by and _STRING in typed_by.allowed):
            return f"'{arg.keyword}' takes strings"
    return None
