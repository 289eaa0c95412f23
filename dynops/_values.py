"""What a value given for an input is, as one small int: its form plus the enum of its dtype.

These tokens are all that the checks need to know of a value, so calls with equal tokens share a plan.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import tensorflow as tf

from dynops import _tf
from dynops._tf import EagerTensor, ResourceVariable, SymbolicTensor, datatype_enum

DTYPE = 0xFF  # the mask for a token's dtype enum
FORM = ~DTYPE

# Forms whose dtype is binding.
TENSOR = 0 << 8
SYMBOLIC = 1 << 8
VARIABLE = 2 << 8  # a plain resource variable, which the eager runtime reads by itself
OTHER_VARIABLE = 3 << 8  # distributed, Keras, ref, ...
OBJECT = 4 << 8  # anything else that converts to a tensor
COMPOSITE = 5 << 8  # such as RaggedTensor; with dtype 0 if it does not convert
# Forms that can take another dtype than their own.
ARRAY = 6 << 8
EMPTY_ARRAY = 7 << 8
ARRAY_LIKE = 8 << 8  # a NumPy scalar, a pandas column, ...
PACKED = 9 << 8  # a list that holds tensors
SCALAR = 10 << 8  # a Python bool, int or float
LITERAL = 11 << 8  # any other Python value
EMPTY = 12 << 8  # a list with no elements, at any depth

UNKNOWN = COMPOSITE  # the token of a value that does not convert: only a dispatcher can take it

Token = int
Signature = tuple[Token | tuple[Token, ...], ...]

_FLOAT32, _INT32, _INT64, _STRING, _BOOL = (
    dtype.as_datatype_enum for dtype in (tf.float32, tf.int32, tf.int64, tf.string, tf.bool)
)
INT32_RANGE = range(-(2**31), 2**31)
_BY_TYPE = {float: SCALAR | _FLOAT32, bool: SCALAR | _BOOL, str: LITERAL | _STRING, bytes: LITERAL | _STRING}
_NESTING = {list, tuple}
_NUMBERS = {int, float}
_TEXT = {str, bytes}
_MAX_RANK = 254  # TensorFlow's limit; it also ends the walk of a list that contains itself
_numpy_enums: dict[Any, int] = {}


def token(value: Any) -> Token:
    """The token of a value given for one tensor."""
    kind = type(value)
    if kind in _BY_TYPE:
        return _BY_TYPE[kind]
    if kind is SymbolicTensor:
        return SYMBOLIC | value._dtype._type_enum
    if kind is int:
        return SCALAR | (_INT32 if value in INT32_RANGE else _INT64)
    if kind is list or kind is tuple:
        return _literal_token(value)
    if kind is np.ndarray:
        enum = _numpy_enums.get(value.dtype) or _numpy_enum(value.dtype)
        return (ARRAY if value.size else EMPTY_ARRAY) | enum if enum else UNKNOWN
    if kind is ResourceVariable:
        return VARIABLE | value._dtype._type_enum
    return datatype_enum(value) if kind is EagerTensor else _object_token(value)


def list_token(value: Any) -> Token | tuple[Token, ...]:
    """The tokens of a value given for a list of tensors; a single token if it is no list."""
    return tuple(map(token, value)) if isinstance(value, list | tuple) else token(value)


def _literal_token(value: Sequence[Any]) -> Token:
    """Infers a nested list's dtype as TensorFlow does, without converting it."""
    leaves = value
    for _ in range(_MAX_RANK):
        kinds = set(map(type, leaves))
        if not kinds:
            return EMPTY | _FLOAT32
        if kinds <= _NUMBERS:
            if float in kinds:
                return LITERAL | _FLOAT32
            return LITERAL | (_INT32 if min(leaves) >= -(2**31) and max(leaves) < 2**31 else _INT64)
        if kinds <= _TEXT:
            return LITERAL | _STRING
        if not kinds <= _NESTING:
            return _mixed_token(value)
        leaves = list(chain.from_iterable(leaves))
    return UNKNOWN


def _mixed_token(value: Any) -> Token:
    for leaf in tf.nest.flatten(list(value)):
        if isinstance(leaf, _tf.TensorLike):
            return PACKED | leaf.dtype.base_dtype.as_datatype_enum
    return _converted_token(LITERAL, value)


def _converted_token(form: int, value: Any) -> Token:
    """Asks TensorFlow, whose answer for unusual values depends on the mode."""
    try:
        if tf.executing_eagerly():
            return form | datatype_enum(tf.convert_to_tensor(value))
        if form == LITERAL:
            return form | tf.make_tensor_proto(value).dtype
        with _tf.FuncGraph("trial").as_default():
            return form | tf.convert_to_tensor(value).dtype.as_datatype_enum
    except (TypeError, ValueError, OverflowError):
        return UNKNOWN


def _numpy_enum(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "OSUT":
        return _STRING
    try:
        return _numpy_enums.setdefault(dtype, tf.as_dtype(dtype.newbyteorder("=")).as_datatype_enum)
    except TypeError:
        return 0


def _object_token(value: Any) -> Token:
    kind = type(value)
    if isinstance(value, tf.TensorShape):
        if not value.is_fully_defined():
            return UNKNOWN
        return _literal_token(value.as_list() or [0])
    if isinstance(value, list | tuple | range):
        return _literal_token(value)
    converts = hasattr(kind, "__tf_tensor__") or isinstance(value, tf.Variable | tf.IndexedSlices)
    if converts and isinstance(getattr(value, "dtype", None), tf.DType | str):
        enum: int = tf.as_dtype(value.dtype).as_datatype_enum
        if isinstance(value, tf.Variable) or hasattr(kind, "handle"):
            return OTHER_VARIABLE | enum
        is_composite = isinstance(value, _tf.CompositeTensor) and not isinstance(value, tf.IndexedSlices)
        return (COMPOSITE if is_composite else OBJECT) | enum
    if isinstance(value, _tf.CompositeTensor) and not converts:
        return UNKNOWN
    if hasattr(kind, "__array__") and not converts:
        enum = _numpy_enum(np.asarray(value).dtype)
        return ARRAY_LIKE | enum if enum else UNKNOWN
    return _converted_token(LITERAL if isinstance(value, int | float | complex | str | bytes) else OBJECT, value)


def dtype_of(found: Token) -> tf.DType:
    """A token's dtype, never a ref dtype."""
    return tf.as_dtype(found & DTYPE).base_dtype


def is_binding(found: Token) -> bool:
    return found < ARRAY


def is_variable(found: Token) -> bool:
    return found & FORM in (VARIABLE, OTHER_VARIABLE)


def leaves(signature: Signature) -> list[Token]:
    """The tokens of a signature, flat."""
    return list(chain.from_iterable(item if isinstance(item, tuple) else (item,) for item in signature))
