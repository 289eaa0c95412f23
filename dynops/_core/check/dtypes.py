"""Which dtype each input takes, and so the type attrs. Nothing is converted here."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import DTypeError
from dynops._core.check import tokens
from dynops._core.check.node import label
from dynops._core.check.styles import CallStyle
from dynops._core.check.tokens import KIND, Token, dtype_of, is_binding, is_variable
from dynops._core.schema import attrs
from dynops._core.schema.spec import Arg, Attr, Spec

_FAST_PATH_KINDS = {
    tokens.TENSOR,
    tokens.VARIABLE,
    tokens.ARRAY,
    tokens.LARGE_ARRAY,
    tokens.EMPTY_ARRAY,
    tokens.OBJECTS,
    tokens.SCALAR,
}
_NARROW = (tf.int8, tf.uint8, tf.int16, tf.uint16, tf.int32)
_USUAL = (tf.int32, tf.int64, tf.float32, tf.float64, tf.complex64, tf.complex128)
_INTEGERS = {tf.qint8: tf.int8, tf.quint8: tf.uint8, tf.qint16: tf.int16, tf.quint16: tf.uint16, tf.qint32: tf.int32}
_BOOL, _INTEGER, _REAL, _COMPLEX, _NO_NUMBER = range(5)


class FlatInput(NamedTuple):
    """One tensor of an input."""

    arg: Arg
    position: int  # in the argument's list
    token: Token

    @property
    def label(self) -> str:
        return label(self.arg, self.position)

    def __str__(self) -> str:
        dtype = dtype_of(self.token)
        if self.token & KIND in (tokens.SCALAR, tokens.LITERAL):
            kinds = {tf.int32: "int", tf.int64: "int beyond 32 bits", tf.float32: "float"}
            what = kinds.get(dtype, dtype.name)
            return f"{self.label} holds a Python {what}"
        return f"{self.label} is {dtype.name}"


class Policy(NamedTuple):
    """How freely values that are not tensors take a dtype.

    Builders choose alike in every mode. raw_ops must choose as tf.raw_ops does, and
    that has three ways to convert: the eager fast path, the eager slow path, and graphs.
    """

    style: CallStyle
    fast_path: bool
    graph: bool


def takes_fast_path(flat: Sequence[Token]) -> bool:
    """Whether tf.raw_ops would run an eager call with these values without converting them in Python."""
    return all(token & KIND in _FAST_PATH_KINDS for token in flat)


def _family(dtype: tf.DType) -> int:
    if dtype.is_bool:
        return _BOOL
    if dtype.is_integer or dtype.is_quantized:
        return _INTEGER
    if dtype.is_floating:
        return _REAL
    return _COMPLEX if dtype.is_complex else _NO_NUMBER


def stored_as(dtype: tf.DType) -> tf.DType:
    """The integer dtype that holds the values of a quantized one. Any other stays as it is."""
    return _INTEGERS.get(dtype, dtype)


def may_change(own: tf.DType, dtype: tf.DType) -> bool:
    """Whether a cast can do more to a value than round a float."""
    own, dtype = stored_as(own), stored_as(dtype)
    if own.is_integer and dtype.is_integer:
        return bool(own.min < dtype.min or own.max > dtype.max)
    return _family(dtype) < _family(own) < _NO_NUMBER


def without_loss(token: Token, target: tf.DType | None) -> tf.DType | None:
    """float64 for Python floats that are to become a dtype which could tell more of them apart than float32 does."""
    if target is None or token & KIND not in (tokens.SCALAR, tokens.LITERAL) or dtype_of(token) != tf.float32:
        return None
    is_narrow = _family(target) in (_REAL, _COMPLEX) and target.real_dtype.size <= 4
    return None if is_narrow else tf.float64


def _converts(token: Token, dtype: tf.DType, style: CallStyle) -> bool:
    kind, own = token & KIND, dtype_of(token)
    if own == dtype or is_binding(token):
        return bool(own == dtype or (dtype == tf.resource and is_variable(token)))
    if kind in (tokens.EMPTY, tokens.EMPTY_ARRAY):
        return True
    if _NO_NUMBER in (_family(own), _family(dtype)):
        return False
    if kind in (tokens.SCALAR, tokens.LITERAL):
        overflows = own == tf.int64 and dtype in _NARROW
        return _family(own) <= _family(dtype) and not overflows
    # tf.raw_ops casts an array to any dtype. So does raw_ops, if the values at hand survive it.
    return (kind in tokens.ARRAYS and style.converts_as_tensorflow) or _family(own) <= _family(dtype)


def _may_convert(token: Token, dtype: tf.DType, style: CallStyle) -> bool:
    """For a dtype that is settled. Whether a rare value takes it, raw_ops leaves to TensorFlow's conversion."""
    return (token & KIND == tokens.OTHER and style.converts_as_tensorflow) or _converts(token, dtype, style)


def _handle_advice(*flat_inputs: FlatInput) -> str:
    """What to say in place of other advice, if one of these is a resource handle."""
    is_handle = any(item.token & tokens.DTYPE == tf.resource.as_datatype_enum for item in flat_inputs)
    return " A handle is not a value: pass the variable itself." if is_handle else ""


def _refuse(spec: Spec, item: FlatInput, dtype: tf.DType, why: str) -> DTypeError:
    if is_binding(item.token) or dtype == tf.string:
        advice = " Cast it with tf.cast." if _NO_NUMBER not in map(_family, (dtype, dtype_of(item.token))) else ""
    else:
        advice = " Converting it would lose data." if _family(dtype_of(item.token)) != _NO_NUMBER else ""
    return DTypeError(f"{spec.name}: {item} but must be {dtype.name}{why}.{_handle_advice(item) or advice}")


def check_fixed(spec: Spec, item: FlatInput, style: CallStyle) -> None:
    """Checks a tensor of an input whose dtype the OpDef fixes."""
    dtype = tf.as_dtype(item.arg.dtype).base_dtype
    if not _may_convert(item.token, dtype, style):
        raise _refuse(spec, item, dtype, "")


def resolve(
    spec: Spec, attr: Attr, flat_inputs: Sequence[FlatInput], given: Any, reason: str, policy: Policy
) -> tf.DType:
    """The one dtype of the tensors that share `attr`. `given` is None, or the dtype that `reason` has settled."""
    if given is not None:
        for item in flat_inputs:
            if not _may_convert(item.token, given, policy.style):
                raise _refuse(spec, item, given, f", as {reason}")
        return given

    source = next((item for item in flat_inputs if is_binding(item.token)), None)
    if source is not None:
        dtype = dtype_of(source.token)
    else:
        for dtype in _candidates(attr, flat_inputs, policy):
            allowed = not attr.allowed or dtype.as_datatype_enum in attr.allowed
            if allowed and all(_converts(item.token, dtype, policy.style) for item in flat_inputs):
                return dtype
        source = next((item for item in flat_inputs if item.token & KIND != tokens.EMPTY), flat_inputs[0])
        dtype = dtype_of(source.token)

    for item in flat_inputs:
        if not _may_convert(item.token, dtype, policy.style):
            advice = _handle_advice(source, item) or " Cast one with tf.cast."
            raise DTypeError(f"{spec.name}: {source} but {item}; both must have type {attr.name}.{advice}")
    if attr.allowed and dtype.as_datatype_enum not in attr.allowed:
        listed = _text.listing(attrs.choices(attr.allowed))
        advice = _handle_advice(source) or _quantized_advice(attr, source)
        raise DTypeError(f"{spec.name}: {source}, but {attr.name} must be {listed}.{advice}")
    return dtype


def _quantized_advice(attr: Attr, item: FlatInput) -> str:
    """How to give integers to an input that takes quantized dtypes."""
    own = dtype_of(item.token)
    quantized = [dtype for dtype in map(tf.as_dtype, attr.allowed) if dtype.is_quantized]
    if not (own.is_integer and quantized):
        return ""
    is_python = item.token & KIND in (tokens.SCALAR, tokens.LITERAL)
    name = next((dtype for dtype in quantized if stored_as(dtype) == own and not is_python), quantized[0]).name
    make = "tf.constant" if is_python else "tf.cast"
    return f" If the integers are quantized values, pass {make}({item.arg.keyword}, tf.{name})."


def _candidates(attr: Attr, flat_inputs: Sequence[FlatInput], policy: Policy) -> Iterator[tf.DType]:
    """The dtypes to try, in order, when no tensor decides."""
    default = [] if attr.is_list or attr.default is None else [tf.as_dtype(attr.default.type)]
    if policy.style.converts_as_tensorflow:
        has_no_dtype = flat_inputs[0].token & KIND == tokens.OBJECTS
        if policy.fast_path or has_no_dtype or not attr.allowed or (policy.graph and flat_inputs[0].arg.is_list):
            yield from default
        yield dtype_of(flat_inputs[0].token)
        yield from default
        return

    distinct = dict.fromkeys(item.token for item in flat_inputs if item.token & KIND != tokens.EMPTY)
    arrays = [token for token in distinct if token & KIND in (*tokens.ARRAYS, tokens.PACKED, tokens.OTHER)]
    if not attr.allowed and not arrays:
        yield from default
    yield from map(dtype_of, [*arrays, *distinct] or [flat_inputs[0].token])
    yield from default
    # Any other dtype that the op allows. An array stays in its family, and a bool stays a bool.
    for dtype in (*_USUAL, *map(tf.as_dtype, attr.allowed)):
        kept = [token for token in distinct if token in arrays or token & tokens.DTYPE == tf.bool.as_datatype_enum]
        if not dtype.is_quantized and all(_family(dtype_of(token)) == _family(dtype) for token in kept):
            yield dtype
    # Last, an array of integers stands for the quantized dtype that is stored like it.
    yield from (dtype for token in arrays for dtype in _INTEGERS if stored_as(dtype) == dtype_of(token))
