"""The operators of terms, on values that are known.

A value is a Python scalar, or an array of bool, int64, float64 or complex128. Integers beyond int64, and the strings of
a list attr, are in an array of objects.
"""

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dynops._core import _tf

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
_SMALLEST_NORMAL = {"float32": 2.0**-126, "bfloat16": 2.0**-126, "float64": 2.0**-1022}

Binary = Callable[[Any, Any], Any]


class InapplicableError(Exception):
    """A term reads a dim or an element that is not there, divides by zero, or pairs arrays that do not broadcast."""


class UnknownError(Exception):
    """A term reads what is not known while tracing."""


def _scalar_or_array(array: Any) -> Any:
    return array.item() if isinstance(array, np.ndarray | np.generic) and not array.ndim else array


def _kind(value: Any) -> str:
    """NumPy's letter for it: "f" for floats and "c" for complex numbers."""
    if type(value) is np.ndarray:
        return str(value.dtype.kind)
    return {float: "f", complex: "c"}.get(type(value), "i")


def _ordered(value: Any) -> Any:
    if _kind(value) == "c":
        raise InapplicableError
    return value


def _flat(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.ravel()
    is_object = type(value) is bytes or (type(value) is int and not INT64_MIN <= value <= INT64_MAX)
    return np.array([value], object if is_object else None)


def values(given: Any) -> Any:
    """The value of a tensor's array, or of a number or a list of numbers."""
    if type(given) in (int, bool):
        return given
    if type(given) in (list, tuple) and all(isinstance(item, int) for item in given):
        return np.array(given, np.int64 if all(INT64_MIN <= item <= INT64_MAX for item in given) else object)
    array = _tf.without_quantized_dtype(np.asarray(given))
    kind = array.dtype.kind
    if kind in "iu":
        array = array.astype(
            object if kind == "u" and array.max(initial=0).item() > INT64_MAX else np.int64, copy=False
        )
    elif kind == "c":
        array = array.astype(np.complex128)
    elif kind != "b":
        smallest = _SMALLEST_NORMAL.get(array.dtype.name, 0)
        array = array.astype(np.float64)
        array = np.where(np.abs(array) < smallest, 0, array)  # as TensorFlow's kernels read subnormal numbers
    return _scalar_or_array(array)


def _known(sizes: Sequence[Any]) -> Any:
    if None in sizes:
        raise UnknownError
    return sizes


def shape(sizes: Sequence[Any]) -> Any:
    return np.array(_known(sizes), np.int64)


def size(sizes: Sequence[Any]) -> int:
    return int(math.prod(_known(sizes)))


def dim(sizes: Sequence[Any], axis: Any) -> Any:
    return _known([sizes[_position(axis, len(sizes))]])[0]


def string_lengths(texts: Any) -> Any:
    return _scalar_or_array(np.vectorize(len, [np.int64])(np.asarray(texts, object)))


def _check_paired(x: Any, y: Any) -> None:
    if type(x) is np.ndarray and type(y) is np.ndarray:
        for one, other in zip(x.shape[::-1], y.shape[::-1]):
            if one != other and 1 not in (one, other):
                raise InapplicableError


def as_float(value: Any) -> Any:
    if type(value) is int:
        if value.bit_length() < 1024:
            return float(value)
        return math.inf if value > 0 else -math.inf
    if type(value) is np.ndarray and value.dtype == object:
        return np.vectorize(as_float, [np.float64])(value)
    return value * 1.0


def _magnitude(value: Any) -> int:
    if type(value) is np.ndarray:
        return max(-int(value.min(initial=0)), int(value.max(initial=0)))
    return abs(int(value))


def _alike(x: Any, y: Any, largest_result: Binary | None = None) -> tuple[Any, Any]:
    """Both sides as floats if one is; else as integers of a type that holds them and the result."""
    _check_paired(x, y)
    if _kind(x) in "fc" or _kind(y) in "fc":
        return np.asarray(as_float(x)), np.asarray(as_float(y))
    if type(x) is not np.ndarray and type(y) is not np.ndarray:
        return x, y
    x, y = (side if type(side) is np.ndarray else _flat(side).reshape(()) for side in (x, y))
    are_objects = x.dtype == object or y.dtype == object
    if are_objects or (largest_result and largest_result(_magnitude(x), _magnitude(y)) > INT64_MAX):
        return x.astype(object), y.astype(object)
    return x.astype(np.int64, copy=False), y.astype(np.int64, copy=False)


def comparison(compare: Binary) -> Binary:
    needs_order = compare not in (operator.eq, operator.ne)

    def compared(x: Any, y: Any) -> Any:
        if type(x) is int and type(y) is int:
            return compare(x, y)
        if needs_order:
            x, y = _ordered(x), _ordered(y)
        return _scalar_or_array(compare(*_alike(x, y)))

    return compared


equal = comparison(operator.eq)


def _computed(compute: Binary, x: Any, y: Any, largest_result: Binary) -> Any:
    if type(x) is int and type(y) is int:
        return compute(x, y)
    with np.errstate(all="ignore"):
        return _scalar_or_array(compute(*_alike(x, y, largest_result)))


def add(x: Any, y: Any) -> Any:
    return _computed(operator.add, x, y, operator.add)


def subtract(x: Any, y: Any) -> Any:
    return _computed(operator.sub, x, y, operator.add)


def multiply(x: Any, y: Any) -> Any:
    return _computed(operator.mul, x, y, operator.mul)


def _divided(compute: Binary, x: Any, y: Any) -> Any:
    if not every(y):
        raise InapplicableError
    return _computed(compute, _ordered(x), _ordered(y), max)


def quotient(x: Any, y: Any) -> Any:
    return _divided(lambda a, b: np.floor(a / b) if _kind(a) == "f" else a // b, x, y)


def remainder(x: Any, y: Any) -> Any:
    return _divided(operator.mod, x, y)


def _truth(value: Any) -> Any:
    return value if type(value) is np.ndarray and value.dtype == bool else value != 0


def every(value: Any) -> bool:
    return bool(_truth(value).all() if type(value) is np.ndarray else value)


def logic(combine: Binary) -> Binary:
    def combined(x: Any, y: Any) -> Any:
        _check_paired(x, y)
        return combine(_truth(x), _truth(y))

    return combined


def _integer(value: Any) -> int:
    if type(value) is int:
        return value
    if _kind(value) in "fc" or np.size(value) != 1:
        raise InapplicableError
    return int(_flat(value)[0])


def _position(index: Any, count: int) -> int:
    if not -count <= (position := _integer(index)) < count:
        raise InapplicableError
    return position


def item(items: Any, index: Any) -> Any:
    flat = _flat(items)
    return _scalar_or_array(flat[_position(index, flat.size)])


def stretch(items: Any, start: Any, stop: Any) -> Any:
    return _flat(items)[slice(*(None if end is None else _integer(end) for end in (start, stop)))]


def _matrix(rows: Any) -> Any:
    if np.ndim(rows) != 2:
        raise InapplicableError
    return rows


def column(rows: Any, index: Any) -> Any:
    return _matrix(rows)[:, _position(index, rows.shape[1])]


def total(items: Any) -> Any:
    return sum(_flat(items).tolist(), {"f": 0.0, "c": 0j}.get(_kind(items), 0))


def product(items: Any) -> Any:
    start: Any = {"f": 1.0, "c": 1 + 0j}.get(_kind(items), 1)
    return math.prod(_flat(items).tolist(), start=start)


def extreme(reduce: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def reduced(items: Any) -> Any:
        if not (flat := _flat(_ordered(items))).size:
            raise InapplicableError
        return _scalar_or_array(reduce(flat))

    return reduced


def is_nan(items: Any) -> Any:
    return items != items


def same(x: Any, y: Any) -> bool:
    return np.shape(x) == np.shape(y) and every(equal(x, y))


def among(items: Any, wanted: Any) -> bool:
    return bool(equal(_flat(wanted)[:, None], _flat(items)).any(axis=1).all())


def ascending(items: Any) -> bool:
    flat = _flat(_ordered(items))
    return bool((flat[1:] >= flat[:-1]).all())


def row_major(rows: Any) -> bool:
    ascends: Any = True
    for items in _matrix(_ordered(rows)).T[::-1]:
        ascends = (items[1:] > items[:-1]) | (ascends & (items[1:] == items[:-1]))
    return every(ascends)


def rows_ascend(given: Any) -> bool:
    """This and the next ones take a tensor's own array."""
    if type(given) is np.ndarray and given.dtype.kind == "i" and given.ndim == 2 and given.size:
        first = given[:, 0]
        return 1 not in (first[1:] < first[:-1]).tobytes()  # which is quicker than `any`
    return ascending(column(values(given), 0))


def is_row_major(given: Any) -> bool:
    return row_major(values(given))


def _extreme_of(reduce: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Without the copy that `values` makes of narrow integers."""

    def reduced(given: Any) -> Any:
        is_integer = type(given) is np.ndarray and given.dtype.kind == "i"
        return extreme(reduce)(given if is_integer else values(given))

    return reduced


least_of, most_of = _extreme_of(np.min), _extreme_of(np.max)


def position(text: bytes, letter: bytes) -> int:
    if letter not in text:
        raise InapplicableError
    return text.index(letter)


def matches(text: bytes, pattern: bytes) -> bool:
    return bool(re.fullmatch(pattern, text))
