"""The type attrs that a builder reads off what the call already says: a variable, a function or a constant."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import ArityError, DTypeError
from dynops._core.check import lengths, tokens
from dynops._core.check.tokens import Signature
from dynops._core.schema import records
from dynops._core.schema.spec import Spec


class Derived(NamedTuple):
    value: Any
    reason: str  # for messages; it follows "as"


def _variable_attr(spec: Spec) -> str | None:
    """The attr for the dtype of a variable. Where one of these names has a default, it means something else."""
    if any(arg.dtype == tf.resource.as_datatype_enum and not arg.is_list for arg in spec.inputs):
        attrs = filter(None, map(spec.attrs.get, ("dtype", "T")))
        return next((attr.name for attr in attrs if attr.type == "type" and attr.default is None), None)
    return None


def derivable(spec: Spec) -> set[str]:
    """The attrs without a default that a builder always works out, given the others."""
    record = records.of(spec.name)
    results = {callee.output_types for callee in record.builders.callees.values()}
    if record.builders.elements:
        results |= {"output_types", "output_shapes"}
    results |= {*record.builders.typed_by.values(), *record.builders.optional}
    return (lengths.derivable(spec) | results) & spec.attrs.keys()


def type_attrs(spec: Spec, given: Mapping[str, Any], signature: Signature) -> dict[str, Derived]:
    """Of the attrs that are not `given`, those that the call implies."""
    found = _from_functions(spec, given, signature)
    for value, dtype in records.of(spec.name).builders.typed_by.items():
        if value in given:
            enum = _tf.TensorProto.FromString(given[value]).dtype
            found[dtype] = Derived(tf.as_dtype(enum), f"attr '{value}' is")
    if name := _variable_attr(spec):
        arg, token = next((a, t) for a, t in zip(spec.inputs, signature) if a.dtype == tf.resource.as_datatype_enum)
        if isinstance(token, int) and tokens.is_variable(token):
            own, allowed = tokens.dtype_of(token), spec.attrs[name].allowed
            if not allowed or own.as_datatype_enum in allowed:
                found[name] = Derived(own, f"the variable '{arg.keyword}' is")
    return {name: derived for name, derived in found.items() if name not in given}


def _from_functions(spec: Spec, given: Mapping[str, Any], signature: Signature) -> dict[str, Derived]:
    found: dict[str, Derived] = {}

    def agree(attr: str, tensors: Any, owner: str, verb: str) -> None:
        dtypes = tuple(tensor.dtype for tensor in tensors)
        first = Derived(given[attr], f"attr '{attr}' is") if attr in given else found.get(attr)
        if first and first.value != dtypes:
            ours, theirs = (_text.brief([dtype.name for dtype in side]) for side in (dtypes, first.value))
            raise DTypeError(f"{spec.name}: {owner} {verb} {ours} but {first.reason} {theirs}; they must agree.")
        found.setdefault(attr, Derived(dtypes, f"{owner} {verb}"))

    for name, (inputs, output_types, leading, *_) in records.of(spec.name).builders.callees.items():
        if leading or not inputs:  # how many tensors it takes is then known only with the values
            continue
        arg, passed = next((arg, item) for arg, item in zip(spec.inputs, signature) if arg.name == inputs)
        value = given.get(name, ())
        for position, function in enumerate(value if isinstance(value, tuple) else [value]):
            if not (hasattr(function, "captured_inputs") and hasattr(function, "graph") and isinstance(passed, tuple)):
                continue  # known only by its name
            owner = f"'{name}'[{position}]" if isinstance(value, tuple) else f"'{name}'"
            if len(function.inputs) != len(passed):
                captures = len(function.captured_inputs)
                advice = (
                    f" That includes {captures} that it captures: add its captured_inputs to '{arg.keyword}', "
                    "or make them its arguments."
                )
                raise ArityError(
                    f"{spec.name}: {owner} takes {_text.count(len(function.inputs), 'tensor')} but '{arg.keyword}' "
                    f"has {len(passed)}.{advice if captures else ''}"
                )
            agree(arg.type_list_attr, function.inputs, owner, "takes")
            if output_types:
                agree(output_types, function.outputs, owner, "returns")
    return found
