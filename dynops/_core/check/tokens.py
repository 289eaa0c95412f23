"""What a value given for an input is, as one small int: its kind plus the enum of its dtype.

These tokens are all that the checks need to know of a value, so calls with equal tokens share a plan.
Only the common types are told apart here. Of any other value, TensorFlow's own conversion is asked.
"""

import contextlib
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dynops._core import _text, _tf
from dynops._core._tf import EagerTensor, ResourceVariable, SymbolicTensor, datatype_enum, enum_of_value
from dynops._core.schema.spec import Arg, Spec

DTYPE = 0xFF  # the mask for a token's dtype enum
KIND = ~DTYPE

# Kinds whose dtype is binding.
TENSOR = 0 << 8
SYMBOLIC = 1 << 8
VARIABLE = 2 << 8  # a plain resource variable, which the eager runtime reads by itself
OTHER_VARIABLE = 3 << 8  # distributed, Keras, ref, ...
TENSOR_LIKE = 4 << 8  # an Input, IndexedSlices, ...
COMPOSITE = 5 << 8  # such as an ExtensionType; with dtype 0, anything that does not convert
DATASET = 6 << 8
# Kinds that can take another dtype than their own.
ARRAY = 7 << 8
LARGE_ARRAY = 8 << 8
EMPTY_ARRAY = 9 << 8
NUMPY_SCALAR = 10 << 8
PACKED = 11 << 8  # a list that holds tensors
SCALAR = 12 << 8  # a Python bool, int or float
LITERAL = 13 << 8  # a string, or nested lists of Python numbers or of strings
EMPTY = 14 << 8  # a list with no elements, at any depth
OBJECTS = 15 << 8  # an array of Python numbers, which TensorFlow converts only when told a dtype
OTHER = 16 << 8  # whatever else TensorFlow converts

UNKNOWN = COMPOSITE  # only a dispatcher can take it
ARRAYS = (ARRAY, LARGE_ARRAY, EMPTY_ARRAY, NUMPY_SCALAR, OBJECTS)
CONVERSION_FAILURES = (TypeError, ValueError, OverflowError, NotImplementedError)

Token = int
Signature = tuple[Token | tuple[Token, ...], ...]

_FLOAT32, _INT32, _INT64, _STRING, _BOOL, _VARIANT = (
    dtype.as_datatype_enum for dtype in (tf.float32, tf.int32, tf.int64, tf.string, tf.bool, tf.variant)
)
_BY_TYPE = {float: SCALAR | _FLOAT32, bool: SCALAR | _BOOL, str: LITERAL | _STRING, bytes: LITERAL | _STRING}
_READERS = {EagerTensor: datatype_enum, SymbolicTensor: enum_of_value, ResourceVariable: enum_of_value}
_SEQUENCES = (list, tuple)
_NESTING = {list, tuple}
_NUMBERS = {int, float}
_TEXT = {str, bytes}
_LARGE = 1 << 18  # bytes
_MAX_RANK = 254  # TensorFlow's limit; it also ends the walk of a list that contains itself
_numpy_enums: dict[Any, int] = {}


def token(value: Any) -> Token:
    """The token of a value given for one tensor."""
    kind = type(value)
    if kind is EagerTensor:
        return datatype_enum(value)
    if kind is int:
        return _integer_token(SCALAR, value, value, value)
    if kind is list or kind is tuple:
        return _literal_token(value)
    if kind is np.ndarray:
        enum = _numpy_enums.get(value.dtype) or _numpy_enum(value)
        if not enum:
            found = _literal_token([value.tolist()]) if value.dtype.hasobject else UNKNOWN
            return OBJECTS | found & DTYPE if found & DTYPE else _asked_token(OTHER, value)
        if not value.size:
            return EMPTY_ARRAY | enum
        return (ARRAY if value.nbytes < _LARGE else LARGE_ARRAY) | enum
    if kind in _BY_TYPE:
        return _BY_TYPE[kind]
    if kind is SymbolicTensor:
        return SYMBOLIC | enum_of_value(value)
    if kind is ResourceVariable:
        return VARIABLE | enum_of_value(value)
    return _object_token(value)


def list_token(value: Any) -> Token | tuple[Token, ...]:
    """The tokens of a value given for a list of tensors; UNKNOWN if it is no list."""
    if not isinstance(value, _SEQUENCES):
        return UNKNOWN
    found = []
    for item in value:  # on a call's path, this is faster than `map`
        found.append(datatype_enum(item) if type(item) is EagerTensor else token(item))
    return tuple(found)


def signature(spec: Spec, inputs: Sequence[Any]) -> Signature:
    return tuple((list_token if arg.is_list else token)(value) for arg, value in zip(spec.inputs, inputs))


def reader(arg: Arg, kind: type) -> Callable[[Any], Any] | None:
    """The quickest function that tells as much as the token does, of values of one type. None if the type does."""
    if arg.is_list:
        return list_token
    return None if kind in _BY_TYPE else _READERS.get(kind, token)


def _integer_token(token_kind: int, value: Any, least: int, most: int) -> Token:
    if least >= -(2**31) and most < 2**31:
        return token_kind | _INT32
    return token_kind | _INT64 if least >= -(2**63) and most < 2**63 else _asked_token(OTHER, value)


def _literal_token(value: Sequence[Any]) -> Token:
    """Infers a nested list's dtype as TensorFlow does, without converting it."""
    leaves = value
    for _ in range(_MAX_RANK):
        kinds = set(map(type, leaves))
        if not kinds:
            return EMPTY | _FLOAT32
        if kinds <= _NUMBERS:
            return LITERAL | _FLOAT32 if float in kinds else _integer_token(LITERAL, value, min(leaves), max(leaves))
        if kinds <= _TEXT:
            return LITERAL | _STRING
        if kinds == {bool}:
            return LITERAL | _BOOL
        if not kinds <= _NESTING:
            return _mixed_token(value)
        leaves = list(chain.from_iterable(leaves))
    return UNKNOWN


def _mixed_token(value: Any) -> Token:
    for leaf in tf.nest.flatten(list(value)):
        if isinstance(leaf, _tf.TensorLike):
            return PACKED | leaf.dtype.base_dtype.as_datatype_enum
    return _asked_token(OTHER, value)


def scratch() -> Any:
    """A context in which converting a value changes no graph of the caller's."""
    return contextlib.nullcontext() if tf.executing_eagerly() else _tf.FuncGraph("scratch").as_default()


def _asked_token(token_kind: int, value: Any) -> Token:
    """Asks TensorFlow. Huge ints it converts only when told a dtype."""
    # Told one, a PerReplica looks for a dtype that it does not have.
    for dtype, failures in ((None, CONVERSION_FAILURES), (tf.float32, (*CONVERSION_FAILURES, AttributeError))):
        with contextlib.suppress(*failures), scratch():
            return token_kind | _tf.convert_to_tensor(value, dtype).dtype.as_datatype_enum
    return UNKNOWN


def own_refusal(value: Any) -> str:
    """What a value that has a conversion of its own says, if it does not convert here."""
    if _tf.has_own_conversion(value) and not is_keras_tensor(value):
        try:
            with scratch():
                _tf.convert_to_tensor(value)
        except CONVERSION_FAILURES as error:
            return f" {_text.printable(_text.clip(str(error), 300))}"
    return ""


def _numpy_enum(array: NDArray[Any] | np.generic) -> int:
    """0 where only TensorFlow can tell."""
    dtype = array.dtype
    if dtype.kind in "OSUT":
        return _STRING if dtype.kind != "O" or not array.size or isinstance(array.item(0), str | bytes) else 0
    try:
        return _numpy_enums.setdefault(dtype, tf.as_dtype(dtype.newbyteorder("=")).as_datatype_enum)
    except TypeError:
        return 0


def _object_token(value: Any) -> Token:
    kind = type(value)
    if isinstance(value, np.generic):
        enum = _numpy_enums.get(value.dtype) or _numpy_enum(value)
        return NUMPY_SCALAR | enum if enum else UNKNOWN
    if kind is tf.TensorShape and value.is_fully_defined():
        return _literal_token(value.as_list() or [0])
    if isinstance(value, list | tuple):
        return _literal_token(value)
    if isinstance(value, tf.data.Dataset):
        return DATASET | _VARIANT
    if value is None or isinstance(value, tf.SparseTensor | tf.RaggedTensor) or is_keras_tensor(value):
        return UNKNOWN
    converts_itself = hasattr(kind, "__tf_tensor__")
    if isinstance(value, tf.Variable) or (converts_itself and hasattr(kind, "handle") and hasattr(value, "dtype")):
        return OTHER_VARIABLE | tf.as_dtype(value.dtype).as_datatype_enum
    if isinstance(value, _tf.CompositeTensor) and converts_itself:
        return _asked_token(COMPOSITE, value)
    if isinstance(value, tf.IndexedSlices) or (converts_itself and isinstance(value, _tf.TensorLike)):
        return TENSOR_LIKE | value.dtype.as_datatype_enum
    return _asked_token(OTHER, value)


def dtype_of(found: Token) -> tf.DType:
    """A token's dtype, never a ref dtype."""
    return tf.as_dtype(found & DTYPE).base_dtype


def is_binding(found: Token) -> bool:
    return found < ARRAY


def is_variable(found: Token) -> bool:
    return found & KIND in (VARIABLE, OTHER_VARIABLE)


def leaves(signature: Signature) -> list[Token]:
    """The tokens of a signature, flat."""
    return list(chain.from_iterable(item if isinstance(item, tuple) else (item,) for item in signature))


def is_keras_tensor(value: Any) -> bool:
    """By name, so that Keras need not be imported."""
    return any(kind.__name__ == "KerasTensor" and kind.__module__.startswith("keras.") for kind in type(value).__mro__)
