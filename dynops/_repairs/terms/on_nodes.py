"""The operators of terms, as graph nodes.

No node may fail. Where `on_arrays.py` raises InapplicableError for the data, a function here adds a condition to its
first argument, `applies`, and goes on with harmless values.

Only `tf.raw_ops` and explicit dtypes are used, since NumPy behaviour changes what the other functions do with dtypes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._repairs.terms import on_arrays
from dynops._repairs.terms.on_arrays import INT64_MAX, INT64_MIN, InapplicableError

_ops = tf.raw_ops
_MOST_ELEMENTS = 2**40  # of a tensor that is in memory
_UNBOUNDED = 2**200
_NEAR = 2.0**62
_QUANTIZED = {tf.qint8: tf.int8, tf.quint8: tf.uint8, tf.qint16: tf.int16, tf.quint16: tf.uint16, tf.qint32: tf.int32}

Applies = list[tf.Tensor]


class Numbers(NamedTuple):
    """A tensor of bool, int32, int64, float64 or complex128.

    Integers lie between `low` and `high`. If int64 cannot hold those, `tensor` has them modulo 2**64, and `rough` has
    them rounded to float64. The two together compare exactly, up to about 2**100.
    """

    tensor: tf.Tensor
    low: int = 0
    high: int = 1
    rough: tf.Tensor | None = None

    @property
    def is_integer(self) -> bool:
        return self.tensor.dtype not in (tf.float64, tf.complex128)

    def arranged(self, arrange: Callable[[tf.Tensor], tf.Tensor]) -> "Numbers":
        """With its elements moved, picked or padded."""
        return self._replace(tensor=arrange(self.tensor), rough=None if self.rough is None else arrange(self.rough))


def _int(value: Any) -> tf.Tensor:
    return tf.constant(value, tf.int64)


def _float(value: Any) -> tf.Tensor:
    return tf.constant(value, tf.float64)


def _cast(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tensor if tensor.dtype == dtype else _ops.Cast(x=tensor, DstT=dtype)


def _flat(tensor: tf.Tensor) -> tf.Tensor:
    return tensor if tensor.shape.rank == 1 else _ops.Reshape(tensor=tensor, shape=_int([-1]))


def _shape(tensor: tf.Tensor) -> tf.Tensor:
    return _ops.Shape(input=tensor, out_type=tf.int64)


def _size(tensor: tf.Tensor) -> tf.Tensor:
    return _ops.Size(input=tensor, out_type=tf.int64)


def _reduced(reduce: Callable[..., tf.Tensor], tensor: tf.Tensor) -> tf.Tensor:
    return tensor if tensor.shape.rank == 0 else reduce(input=_flat(tensor), axis=_int(0))


def _select(condition: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return _ops.SelectV2(condition=condition, t=x, e=y)


def _slice(vector: tf.Tensor, start: tf.Tensor | None, stop: tf.Tensor | None) -> tf.Tensor:
    begin, end = (_int([0]) if end is None else _flat(end) for end in (start, stop))
    return _ops.StridedSlice(input=vector, begin=begin, end=end, strides=_int([1]), end_mask=int(stop is None))


def _padded(tensor: tf.Tensor, paddings: list[list[int]]) -> tf.Tensor:
    return _ops.Pad(input=tensor, paddings=tf.constant(paddings, tf.int32))


def _joined(*vectors: tf.Tensor) -> tf.Tensor:
    return _ops.ConcatV2(values=list(vectors), axis=tf.constant(0, tf.int32))


def _fits(low: int, high: int) -> bool:
    return low >= INT64_MIN and high <= INT64_MAX


def constant(value: Any) -> Numbers:
    """Of a value as `on_arrays.py` has it."""
    array = np.array(value, object if type(value) is int else None)
    if array.dtype.kind in "bfc":
        return Numbers(tf.constant(array, tf.as_dtype(array.dtype)))
    low, high = int(array.min(initial=0)), int(array.max(initial=0))
    if _fits(low, high):
        return Numbers(_int(array.astype(np.int64)), low, high)
    wrapped = np.array((array - INT64_MIN) % 2**64 + INT64_MIN, np.int64)
    return Numbers(_int(wrapped), low, high, _float(on_arrays.as_float(array)))


def values(applies: Applies, tensor: tf.Tensor) -> Numbers:
    if tensor.dtype.base_dtype in _QUANTIZED:
        tensor = _ops.Bitcast(input=tensor, type=_QUANTIZED[tensor.dtype.base_dtype])
    dtype = tensor.dtype.base_dtype
    if dtype.is_bool:
        return Numbers(tensor)
    if not dtype.is_integer:
        return Numbers(_cast(tensor, tf.complex128 if dtype.is_complex else tf.float64))
    if dtype == tf.uint64:
        return Numbers(_ops.Bitcast(input=tensor, type=tf.int64), 0, int(dtype.max), _cast(tensor, tf.float64))
    return Numbers(tensor if dtype == tf.int32 else _cast(tensor, tf.int64), int(dtype.min), int(dtype.max))


def string_lengths(applies: Applies, texts: tf.Tensor) -> Numbers:
    return values(applies, _ops.StringLength(input=texts))


def shape(applies: Applies, sizes: tf.Tensor) -> Numbers:
    return Numbers(sizes, 0, INT64_MAX)


def rank(applies: Applies, sizes: tf.Tensor) -> Numbers:
    return Numbers(_size(sizes), 0, 255)


def size(applies: Applies, sizes: tf.Tensor) -> Numbers:
    return Numbers(_reduced(_ops.Prod, sizes), 0, _MOST_ELEMENTS)


def dim(applies: Applies, sizes: tf.Tensor, axis: Numbers) -> Numbers:
    return item(applies, shape(applies, sizes), axis)


def _exact(x: Numbers) -> tf.Tensor:
    return _cast(x.tensor, tf.int64)


def _rough(x: Numbers) -> tf.Tensor:
    return _cast(x.tensor, tf.float64) if x.rough is None else x.rough


def _is_near_zero(rough: tf.Tensor) -> tf.Tensor:
    return _ops.Less(x=_ops.Abs(x=rough), y=_float(_NEAR))


def _as_float(x: Numbers, dtype: tf.DType = tf.float64) -> tf.Tensor:
    if x.rough is None:
        return _cast(x.tensor, dtype)
    return _cast(_select(_is_near_zero(x.rough), _cast(x.tensor, tf.float64), x.rough), dtype)


def _from_float(whole: tf.Tensor) -> Numbers:
    half = _float(2.0**32)
    upper = _ops.FloorMod(x=_ops.Floor(x=_ops.RealDiv(x=whole, y=half)), y=half)
    shifted = _ops.Mul(x=_cast(upper, tf.int64), y=_int(2**32))
    exact = _ops.AddV2(x=shifted, y=_cast(_ops.FloorMod(x=whole, y=half), tf.int64))
    return Numbers(exact, -_UNBOUNDED, _UNBOUNDED, whole)


def _floats(x: Numbers, y: Numbers) -> dict[str, tf.Tensor]:
    dtype = tf.complex128 if tf.complex128 in (x.tensor.dtype, y.tensor.dtype) else tf.float64
    return {"x": _as_float(x, dtype), "y": _as_float(y, dtype)}


def _ordered(x: Numbers) -> Numbers:
    if x.tensor.dtype == tf.complex128:
        raise InapplicableError
    return x


def _paired(applies: Applies, x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    """Both sides; or, if they do not broadcast, two without elements."""
    if 0 in (x.tensor.shape.rank, y.tensor.shape.rank):
        return x, y
    first, second, one = _shape(x.tensor), _shape(y.tensor), _int(1)
    first, second = _joined(_ops.OnesLike(x=second), first), _joined(_ops.OnesLike(x=first), second)
    stretches = _ops.LogicalOr(x=_ops.Equal(x=first, y=one), y=_ops.Equal(x=second, y=one))
    applies.append(_reduced(_ops.All, _ops.LogicalOr(x=stretches, y=_ops.Equal(x=first, y=second))))
    kept = _cast(applies[-1], tf.int64)

    def emptied(tensor: tf.Tensor) -> tf.Tensor:
        elements = _slice(_flat(tensor), None, _ops.Mul(x=_size(tensor), y=kept))
        return _ops.Reshape(tensor=elements, shape=_ops.Mul(x=_shape(tensor), y=kept))

    return x.arranged(emptied), y.arranged(emptied)


def _difference(x: Numbers, y: Numbers) -> tf.Tensor:
    """Of integers, as int64. It goes no further than 2**62 to either side."""
    rough = _ops.Sub(x=_rough(x), y=_rough(y))
    far = _cast(_ops.Mul(x=_ops.Sign(x=rough), y=_float(_NEAR)), tf.int64)
    return _select(_is_near_zero(rough), _ops.Sub(x=_exact(x), y=_exact(y)), far)


def _compared(compare: Callable[..., tf.Tensor], x: Numbers, y: Numbers) -> tf.Tensor:
    if not (x.is_integer and y.is_integer):
        return compare(**_floats(x, y))
    if x.rough is not None or y.rough is not None:
        return compare(x=_difference(x, y), y=_int(0))
    if x.tensor.dtype == y.tensor.dtype == tf.int32:
        return compare(x=x.tensor, y=y.tensor)
    return compare(x=_exact(x), y=_exact(y))


def comparison(compare: Callable[..., tf.Tensor]) -> Callable[..., Numbers]:
    def compared(applies: Applies, x: Numbers, y: Numbers) -> Numbers:
        if compare not in (_ops.Equal, _ops.NotEqual):
            x, y = _ordered(x), _ordered(y)
        return Numbers(_compared(compare, *_paired(applies, x, y)))

    return compared


def _computed(compute: Callable[..., tf.Tensor], x: Numbers, y: Numbers, low: int, high: int) -> Numbers:
    if not (x.is_integer and y.is_integer):
        return Numbers(compute(**_floats(x, y)))
    rough = None if _fits(low, high) else compute(x=_as_float(x), y=_as_float(y))
    return Numbers(compute(x=_exact(x), y=_exact(y)), low, high, rough)


def _sum(x: Numbers, y: Numbers) -> Numbers:
    return _computed(_ops.AddV2, x, y, x.low + y.low, x.high + y.high)


def _less_by(x: Numbers, y: Numbers) -> Numbers:
    return _computed(_ops.Sub, x, y, x.low - y.high, x.high - y.low)


def _times(x: Numbers, y: Numbers) -> Numbers:
    corners = [one * other for one in (x.low, x.high) for other in (y.low, y.high)]
    return _computed(_ops.Mul, x, y, min(corners), max(corners))


def add(applies: Applies, x: Numbers, y: Numbers) -> Numbers:
    return _sum(*_paired(applies, x, y))


def subtract(applies: Applies, x: Numbers, y: Numbers) -> Numbers:
    return _less_by(*_paired(applies, x, y))


def multiply(applies: Applies, x: Numbers, y: Numbers) -> Numbers:
    return _times(*_paired(applies, x, y))


def _float_quotient(x: Numbers, y: Numbers) -> tf.Tensor:
    return _ops.FloorDiv(**_floats(x, y))


def _divided(applies: Applies, x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    """The quotient and the remainder."""
    is_nonzero = _truth(_ordered(y))
    applies.append(_reduced(_ops.All, is_nonzero))
    y = y._replace(high=max(y.high, 1)).arranged(lambda tensor: _select(is_nonzero, tensor, tf.ones([], tensor.dtype)))
    x, y = _paired(applies, _ordered(x), y)
    if not (x.is_integer and y.is_integer):
        return Numbers(_float_quotient(x, y)), Numbers(_ops.FloorMod(**_floats(x, y)))
    if x.rough is not None or y.rough is not None:
        return _long_division(x, y)
    sides, largest = {"x": _exact(x), "y": _exact(y)}, max(-x.low, x.high)
    rough = None if _fits(-largest, largest) else _float_quotient(x, y)
    return Numbers(_ops.FloorDiv(**sides), -largest, largest, rough), Numbers(_ops.FloorMod(**sides), *_span(y))


def _span(x: Numbers) -> tuple[int, int]:
    return min(x.low, 0), max(x.high, 0)


def _long_division(x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    """Two estimates in float64 leave the quotient off by at most one."""
    whole, rest = constant(0), x
    for _ in range(2):
        estimate = _from_float(_float_quotient(rest, y))
        whole, rest = _sum(whole, estimate), _less_by(rest, _times(estimate, y))
    sign = _ops.Sign(x=_difference(y, constant(0)))
    is_under = _ops.Less(x=_ops.Mul(x=_difference(rest, constant(0)), y=sign), y=_int(0))
    is_over = _ops.GreaterEqual(x=_ops.Mul(x=_difference(rest, y), y=sign), y=_int(0))
    correction = _less_by(Numbers(is_over), Numbers(is_under))
    return _sum(whole, correction), _less_by(rest, _times(correction, y))


def quotient(applies: Applies, x: Numbers, y: Numbers) -> Numbers:
    return _divided(applies, x, y)[0]


def remainder(applies: Applies, x: Numbers, y: Numbers) -> Numbers:
    return _divided(applies, x, y)[1]


def _truth(x: Numbers) -> tf.Tensor:
    return x.tensor if x.tensor.dtype == tf.bool else _compared(_ops.NotEqual, x, constant(0))


def every(applies: Applies, x: Numbers) -> Numbers:
    return Numbers(_reduced(_ops.All, _truth(x)))


def negated(applies: Applies, x: Numbers) -> Numbers:
    # Grappler would turn a LogicalNot of `a < b` into `a >= b`, which differs for NaN.
    return Numbers(_ops.Equal(x=x.tensor, y=tf.constant(False, tf.bool)))


def logic(combine: Callable[..., tf.Tensor]) -> Callable[..., Numbers]:
    def combined(applies: Applies, x: Numbers, y: Numbers) -> Numbers:
        x, y = _paired(applies, Numbers(_truth(x)), Numbers(_truth(y)))
        return Numbers(combine(x=x.tensor, y=y.tensor))

    return combined


def otherwise(conditions: Applies, x: Numbers, default: bool) -> Numbers:
    """The truth of `x` if all the conditions hold, and else the default, as a scalar."""
    truth = _truth(x)
    if not conditions:
        return Numbers(truth)
    applies = conditions[0] if len(conditions) == 1 else _reduced(_ops.All, _ops.Pack(values=conditions))
    if truth.shape.rank == 0:
        return Numbers(_select(applies, truth, tf.constant(default, tf.bool)))
    kept, sizes, count = _cast(applies, tf.int64), _shape(truth), _size(truth)
    with_default = _joined(_flat(truth), tf.constant([default], tf.bool))
    start, stop = _select(applies, _int(0), count), _select(applies, count, _int(INT64_MAX))
    sizes = _slice(sizes, None, _ops.Mul(x=_size(sizes), y=kept))
    return Numbers(_ops.Reshape(tensor=_slice(with_default, start, stop), shape=sizes))


def _integer(applies: Applies, x: Numbers) -> tf.Tensor:
    """The one integer in `x`, as an index."""
    if not x.is_integer:
        raise InapplicableError
    exact = _exact(x) if x.rough is None else _difference(x, constant(0))
    if exact.shape.rank == 0:
        return exact
    applies.append(_ops.Equal(x=_size(exact), y=_int(1)))
    return _reduced(_ops.Sum, exact)


def _position(applies: Applies, index: Numbers, count: tf.Tensor) -> tf.Tensor:
    """An index as Python counts it; or `count` if there is no such position."""
    given = _integer(applies, index)
    counted = given if index.low >= 0 else _select(_ops.Less(x=given, y=_int(0)), _ops.AddV2(x=given, y=count), given)
    is_there = _ops.Less(x=counted, y=count)
    if index.low < 0:
        is_there = _ops.LogicalAnd(x=is_there, y=_ops.GreaterEqual(x=counted, y=_int(0)))
    applies.append(is_there)
    return _select(is_there, counted, count)


def item(applies: Applies, items: Numbers, index: Numbers) -> Numbers:
    count = items.tensor.shape.num_elements()
    known = tf.get_static_value(index.tensor) if index.is_integer and index.rough is None else None
    if count and known is not None and np.ndim(known) == 0 and -count <= int(known) < count:
        return items.arranged(lambda tensor: _ops.Gather(params=_flat(tensor), indices=_int(int(known) % count)))
    at = _position(applies, index, _size(items.tensor))
    return items.arranged(lambda tensor: _ops.Gather(params=_padded(_flat(tensor), [[0, 1]]), indices=at))


def stretch(applies: Applies, items: Numbers, start: Numbers | None, stop: Numbers | None) -> Numbers:
    ends = [None if end is None else _integer(applies, end) for end in (start, stop)]
    return items.arranged(lambda tensor: _slice(_flat(tensor), *ends))


def _matrix(applies: Applies, rows: Numbers) -> tuple[Numbers, tf.Tensor]:
    """The matrix and its shape. It is empty if `rows` has another rank."""
    sizes = _shape(rows.tensor)
    if rows.tensor.shape.rank == 2:
        return rows, sizes
    applies.append(_ops.Equal(x=_size(sizes), y=_int(2)))
    sizes = _select(applies[-1], _slice(_padded(sizes, [[0, 2]]), None, _int([2])), _int([0, 0]))
    sizes = _ops.Reshape(tensor=sizes, shape=_int([2]))
    count = _reduced(_ops.Prod, sizes)
    return rows.arranged(lambda tensor: _ops.Reshape(tensor=_slice(_flat(tensor), None, count), shape=sizes)), sizes


def column(applies: Applies, rows: Numbers, index: Numbers) -> Numbers:
    matrix, sizes = _matrix(applies, rows)
    at = _position(applies, index, _ops.Gather(params=sizes, indices=_int(1)))
    return matrix.arranged(lambda t: _ops.GatherV2(params=_padded(t, [[0, 0], [0, 1]]), indices=at, axis=_int(1)))


def total(applies: Applies, items: Numbers) -> Numbers:
    if not items.is_integer:
        return Numbers(_reduced(_ops.Sum, items.tensor))
    low, high = (end * _MOST_ELEMENTS for end in _span(items))
    rough = None if _fits(low, high) else _reduced(_ops.Sum, _as_float(items))
    return Numbers(_reduced(_ops.Sum, _exact(items)), low, high, rough)


def product(applies: Applies, items: Numbers) -> Numbers:
    if not items.is_integer:
        return Numbers(_reduced(_ops.Prod, items.tensor))
    floats = _as_float(items)
    rough = _select(every(applies, Numbers(floats)).tensor, _reduced(_ops.Prod, floats), _float(0))  # not 0 * inf
    return Numbers(_reduced(_ops.Prod, _exact(items)), -_UNBOUNDED, _UNBOUNDED, rough)


def extreme(reduce: Callable[..., tf.Tensor]) -> Callable[..., Numbers]:
    """One pass over a tensor, which costs far less than comparing each element."""

    def reduced(applies: Applies, items: Numbers) -> Numbers:
        applies.append(_cast(_size(_ordered(items).tensor), tf.bool))
        if items.rough is None:
            return items._replace(
                tensor=_reduced(reduce, _exact(items) if items.tensor.dtype.is_bool else items.tensor)
            )
        near = _from_float(_reduced(reduce, items.rough))
        exact = _ops.AddV2(x=near.tensor, y=_reduced(reduce, _difference(items, near)))
        return items._replace(tensor=exact, rough=near.rough)

    return reduced


def is_nan(applies: Applies, items: Numbers) -> Numbers:
    return Numbers(_compared(_ops.NotEqual, items, items))


def _same_vectors(x: Numbers, y: Numbers) -> tf.Tensor:
    sizes = {"x": _size(x.tensor), "y": _size(y.tensor)}
    shared = _ops.Minimum(**sizes)
    x, y = (side.arranged(lambda tensor: _slice(_flat(tensor), None, shared)) for side in (x, y))
    return _ops.LogicalAnd(x=_ops.Equal(**sizes), y=_reduced(_ops.All, _compared(_ops.Equal, x, y)))


def same(applies: Applies, x: Numbers, y: Numbers) -> Numbers:
    if x.tensor.shape.rank == y.tensor.shape.rank == 1:
        return Numbers(_same_vectors(x, y))
    shapes = (shape(applies, _shape(side.tensor)) for side in (x, y))
    return Numbers(_ops.LogicalAnd(x=_same_vectors(*shapes), y=_same_vectors(x, y)))


def among(applies: Applies, items: Numbers, wanted: Numbers) -> Numbers:
    wanted = wanted.arranged(lambda tensor: _ops.ExpandDims(input=_flat(tensor), axis=_int(1)))
    is_found = _ops.Any(input=_compared(_ops.Equal, wanted, items.arranged(_flat)), axis=_int(1))
    return Numbers(_reduced(_ops.All, is_found))


def _neighbours(items: Numbers) -> tuple[Numbers, Numbers]:
    """All rows but the first, and all but the last."""
    after = items.arranged(lambda tensor: _slice(tensor, _int([1]), None))
    return after, items.arranged(lambda tensor: _slice(tensor, None, _int([-1])))


def ascending(applies: Applies, items: Numbers) -> Numbers:
    return Numbers(_reduced(_ops.All, _compared(_ops.GreaterEqual, *_neighbours(_ordered(items).arranged(_flat)))))


def row_major(applies: Applies, rows: Numbers) -> Numbers:
    """A row may be lower than the one before it only after a column in which it is higher."""
    after, before = _neighbours(_matrix(applies, _ordered(rows))[0])
    rises = _ops.Cumsum(x=_cast(_compared(_ops.Greater, after, before), tf.int32), axis=_int(1))
    is_in_order = _ops.LogicalOr(x=_cast(rises, tf.bool), y=_compared(_ops.GreaterEqual, after, before))
    return Numbers(_reduced(_ops.All, is_in_order))


def rows_ascend(applies: Applies, tensor: tf.Tensor) -> Numbers:
    return ascending(applies, column(applies, values(applies, tensor), constant(0)))


def of_input(operator: Callable[..., Numbers]) -> Callable[..., Numbers]:
    return lambda applies, tensor: operator(applies, values(applies, tensor))
