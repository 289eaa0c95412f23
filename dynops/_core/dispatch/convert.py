"""Values to tensors, of the dtypes that a plan chose."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dynops._core import _text, _tf
from dynops._core._errors import CheckError, DTypeError, ShapeError
from dynops._core._tf import Context, EagerTensor
from dynops._core.check import dtypes, shapes, tokens
from dynops._core.check.plan import Plan
from dynops._core.check.tokens import KIND
from dynops._core.dispatch import ownership
from dynops._core.schema.spec import Shape

Converter = Callable[[Any, str], Any]
"""Takes a value and the name of the current device."""

# The enums of the dtypes whose tensors NumPy can view, to tell if they lie in an array.
VIEWABLE = {tf.as_dtype(np.dtype(code)).as_datatype_enum for code in "?bBhHiIqQefdFD"} | {tf.bfloat16.as_datatype_enum}

_NOT_NUMBERS = {list, tuple, str, bytes}
_ALIGNMENT = 64
_CONSTANT_KINDS = (*tokens.ARRAYS, tokens.SCALAR, tokens.LITERAL, tokens.EMPTY)


def _nested_shape(value: Any) -> tf.TensorShape:
    """The shape of nested lists of anything. Raises ValueError if they are uneven."""
    if not isinstance(value, list | tuple):
        return tf.TensorShape(shapes.static(value) if hasattr(value, "shape") else [])
    inner = tf.TensorShape(None if value else [])
    for item in value:
        inner = inner.merge_with(_nested_shape(item))
    return tf.TensorShape([len(value)]).concatenate(inner)


def _failure(plan: Plan, index: int, value: Any, error: Exception) -> CheckError:
    reason = _text.printable(_text.clip(str(error), 240)).rstrip(".")
    message = f"{plan.spec.name}: {plan.label(index)} does not convert to a tensor of {plan.dtypes[index].name}"
    try:
        _nested_shape(value)
    except ValueError:
        return ShapeError(f"{message}: its items have different shapes.")
    return DTypeError(f"{message}: {reason}.")


def _may_change(plan: Plan, index: int) -> bool:
    """Whether an input must be searched for values that its dtype cannot hold."""
    token, dtype = plan.tokens[index], plan.dtypes[index]
    if dtype == tf.uint64 and token & KIND == tokens.SCALAR:
        return True  # TensorFlow aborts the process on an eager Python int that does not fit
    is_converted = not tokens.is_binding(token) and token & KIND not in (tokens.PACKED, tokens.EMPTY)
    return is_converted and dtypes.may_change(tokens.dtype_of(token), dtype)


def _check_values(plan: Plan, index: int, value: Any) -> None:
    try:
        unfit = _unfit(value, dtypes.stored_as(plan.dtypes[index]))
    except tokens.CONVERSION_FAILURES:
        return  # it is empty, or the conversion will say what is wrong
    if unfit is not None:
        holds = f"{plan.spec.name}: {plan.label(index)} holds {unfit}"
        raise DTypeError(f"{holds}, which does not fit {plan.dtypes[index].name}.")


@functools.cache  # a dtype works them out anew each time, which takes longer than a small op
def _limits(dtype: tf.DType) -> tuple[int, int]:
    return (0, 1) if dtype.is_bool else (dtype.min, dtype.max)


def _unfit(value: Any, dtype: tf.DType) -> Any:
    """A number in the value that the dtype cannot hold, or None."""
    if type(value) is int:
        least, most = _limits(dtype)
        return None if least <= value <= most else value
    array = _tf.without_quantized_dtype(np.asarray(value))
    if array.dtype.kind == "c" and array.imag.any():
        return array[array.imag != 0][0]
    if dtype.is_floating:
        return None
    array = array.real
    if array.dtype.kind not in "iuO":
        fractions = array[~np.isfinite(array) | (array != np.trunc(array))]
        if fractions.size:
            return fractions[0]
    least, most = _limits(dtype)
    return next((number for number in (int(array.min()), int(array.max())) if not least <= number <= most), None)


def general(plan: Plan, index: int, value: Any, name: str | None = None) -> tf.Tensor:
    """TensorFlow's own conversion, which takes everything and is slow."""
    token, dtype = plan.tokens[index], plan.dtypes[index]
    if dtype == tf.uint64 and type(value) is int:
        _check_values(plan, index, value)  # as in `_may_change`, for an int that is too large to be a SCALAR
    try:
        if dtype == tf.resource and tokens.is_variable(token):
            return _tf.variable_handle(value)
        if token & KIND == tokens.DATASET:
            return ownership.handle_of(value)
        if plan.places[index][0].is_ref:
            return _tf.convert_to_tensor(value, name=name, as_ref=True)
        if token & KIND == tokens.OTHER and tokens.dtype_of(token) == dtype:
            with contextlib.suppress(*tokens.CONVERSION_FAILURES):  # some values refuse to be told their own dtype
                return _tf.convert_to_tensor(value, None, name)
        return _tf.convert_to_tensor(value, dtype, name)
    except tokens.CONVERSION_FAILURES as error:
        raise _failure(plan, index, value, error) from None


def _aligned_copy(array: NDArray[Any]) -> Any:
    """A copy that TensorFlow can take over. Any other it would copy a second time."""
    if array.dtype.hasobject:
        return array.copy()
    buffer = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, buffer, -buffer.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy


def unshared(tensor: tf.Tensor, arrays: Iterable[Any]) -> Any:
    """The eager tensor, or a copy if it lies in one of the arrays."""
    if (enum := _tf.datatype_enum(tensor)) in VIEWABLE:
        view = _tf.array_view(tensor)
        for array in arrays:
            if np.may_share_memory(view, array):
                return EagerTensor(_aligned_copy(view), None, enum)
    return tensor


# Without a copy, a tensor could share the buffer of an array.
_COPIES: dict[int, Callable[[Any], Any]] = {
    tokens.ARRAY: np.ndarray.copy,
    tokens.EMPTY_ARRAY: np.ndarray.copy,
    tokens.LARGE_ARRAY: _aligned_copy,
    tokens.NUMPY_SCALAR: np.array,
    tokens.OBJECTS: np.ndarray.copy,
}


def _eager(plan: Plan, index: int, borrow: bool = False) -> Converter | None:
    """What makes one flat input an eager tensor; None if it is one. To `borrow` an array is not to copy it."""
    kind, enum = plan.tokens[index] & KIND, plan.dtypes[index].as_datatype_enum
    if kind == tokens.TENSOR:
        return None
    copy = np.asarray if borrow else _COPIES.get(kind)

    # With None for a device, a value stays on the host, where "" would cost a whole op to place it.
    # Python numbers come from a cache instead, whose look-up crashes on None in TensorFlow 2.16.
    def literal(value: Any, device: str) -> Any:
        try:
            return EagerTensor(value, device or None if type(value) in _NOT_NUMBERS else device, enum)
        except tokens.CONVERSION_FAILURES:
            return general(plan, index, value)

    def array(value: Any, device: str) -> Any:
        try:
            return EagerTensor(copy(value), device or None, enum)  # type: ignore[misc]
        except tokens.CONVERSION_FAILURES:
            return general(plan, index, value)

    def variable(value: Any, device: str) -> Any:
        try:
            return _tf.read_variable(value, enum)
        except (_tf.NotOkStatusException, _tf.FallbackException):
            return other(value, device)

    def other(value: Any, device: str) -> Any:
        tensor = general(plan, index, value)
        if type(tensor) is not EagerTensor:
            raise CheckError(
                f"{plan.spec.name}: {plan.label(index)} belongs to a graph, but this call is eager. "
                "Pass scope=dynops.Scope(graph), or make the call where that graph is the default."
            )
        # TensorFlow copies an array, but may share the memory of what only has one, such as a pandas column.
        if kind == tokens.OTHER and hasattr(value, "__array__"):
            with contextlib.suppress(*tokens.CONVERSION_FAILURES):
                return unshared(tensor, [value])
        return tensor

    convert = other
    if kind in (tokens.SCALAR, tokens.LITERAL, tokens.EMPTY):
        convert = literal
    elif kind in tokens.ARRAYS:
        convert = array
    elif kind == tokens.VARIABLE and plan.dtypes[index] not in (tf.resource, tf.variant):
        convert = variable

    def checked(value: Any, device: str) -> Any:
        _check_values(plan, index, value)
        return convert(value, device)

    return checked if _may_change(plan, index) else convert


def _stays_the_same(plan: Plan, index: int) -> bool:
    """Whether a Python number has the very value that its tensor will have."""
    own, dtype = tokens.dtype_of(plan.tokens[index]), plan.dtypes[index]
    return bool(not own.is_floating and dtype in (own, tf.int64))


def left_to_the_runtime(plan: Plan, checked: Collection[int]) -> set[int]:
    """The variables and Python numbers, by flat input, that the runtime converts faster and to the same end.

    `checked` has what requirements read, for which they need tensors.
    """
    kinds = [token & KIND for token in plan.tokens]
    settled = {arg.type_attr for (arg, _), kind in zip(plan.places, kinds) if kind != tokens.SCALAR}
    left = set()
    for index, ((arg, _), kind, dtype) in enumerate(zip(plan.places, kinds, plan.dtypes)):
        if arg.is_list and checked:
            continue
        if kind == tokens.VARIABLE and dtype != tf.resource and index not in checked:
            left.add(index)
        elif (
            kind == tokens.SCALAR
            and not _may_change(plan, index)
            and (index not in checked or _stays_the_same(plan, index))
        ):
            default = arg.type_attr and plan.spec.attrs[arg.type_attr].default
            chosen = default.type if default else plan.tokens[index] & tokens.DTYPE
            if arg.dtype or (arg.type_attr and arg.type_attr in settled) or chosen == dtype.as_datatype_enum:
                left.add(index)
    return left


def check_numbers(plan: Plan, flat: Sequence[Any]) -> None:
    """Raises the error for a Python number that was left to the runtime, and does not convert after all."""
    for index, value in enumerate(flat):
        if plan.tokens[index] & KIND == tokens.SCALAR and type(value) is not EagerTensor:
            general(plan, index, value)


def preparer(plan: Plan, indexes: Set[int], keeps: bool = False, borrows: bool = False) -> Callable[..., Any] | None:
    """What converts these flat inputs, given a call's arguments and the context; None if there is nothing to do.

    If the caller `keeps` the result, its lists are new ones.
    """

    def of_list(each: list[Converter | None]) -> Converter:
        return lambda items, device: [one(item, device) if one else item for one, item in zip(each, items)]

    converters = [_eager(plan, index, borrows) if index in indexes else None for index in range(len(plan.tokens))]
    conversions = []
    for position, span in enumerate(plan.inputs):
        mine: Any = converters[span]
        if isinstance(span, slice):
            mine = of_list(mine) if keeps or any(mine) else None
        if mine:
            conversions.append((position, mine))

    def prepare(given: Sequence[Any], context: Context) -> tuple[Any, ...]:
        arguments, device = [*given], context.device_name
        for position, converter in conversions:
            arguments[position] = converter(arguments[position], device)
        return tuple(arguments)

    return prepare if conversions else None


class Staged(NamedTuple):
    """An input on its way into a graph, which has not changed yet."""

    value: Any
    shape: Shape
    constant: Any = None  # the attrs of a Const node

    @property
    def proto(self) -> Any:
        return self.constant and self.constant["value"].tensor


def stage(plan: Plan, index: int, value: Any, graph: tf.Graph) -> Staged:
    """Does all of one flat input's conversion that can fail, short of adding nodes."""
    kind, dtype = plan.tokens[index] & KIND, plan.dtypes[index]
    if _may_change(plan, index):
        _check_values(plan, index, value)
    if kind == tokens.OTHER:
        with tokens.scratch():
            return Staged(value, shapes.static(general(plan, index, value)))
    if kind == tokens.DATASET:
        value = _tf.dataset_tensor(value)
    try:
        if kind in _CONSTANT_KINDS or (type(value) is EagerTensor and not graph.building_function):
            if dtype in (tf.resource, tf.variant):
                raise TypeError("an eager handle cannot become a constant; use tf.function")
            proto = tf.make_tensor_proto(value.as_list() if isinstance(value, tf.TensorShape) else value, dtype)
            constant = {"value": _tf.AttrValue(tensor=proto), "dtype": _tf.AttrValue(type=proto.dtype)}
            return Staged(value, tuple(dim.size for dim in proto.tensor_shape.dim), constant)
        if kind == tokens.PACKED:
            if not graph.building_function:
                value = tf.nest.map_structure(lambda v: v.numpy() if type(v) is EagerTensor else v, value)
            shape = shapes.static(tf.TensorSpec(_nested_shape(value)))
            _check_items(value, dtype)
            return Staged(value, shape)
        if tokens.is_variable(plan.tokens[index]):
            if not graph.building_function and type(getattr(value, "handle", None)) is EagerTensor:
                raise TypeError("an eager variable cannot be read in this graph; use tf.function")
            if dtype == tf.resource:
                return Staged(value, ())
    except tokens.CONVERSION_FAILURES as error:
        raise _failure(plan, index, value, error) from None
    return Staged(value, shapes.static(value))


def _check_items(value: Any, dtype: tf.DType) -> None:
    """Tries the items that are not tensors, of a list that holds some."""
    for item in tf.nest.flatten(value):
        if not isinstance(item, _tf.TensorLike):
            with tokens.scratch() if tokens.token(item) & KIND == tokens.OTHER else contextlib.nullcontext() as graph:
                tf.convert_to_tensor(item, dtype) if graph else tf.make_tensor_proto(item, dtype)


def in_graph(plan: Plan, index: int, staged: Staged, graph: tf.Graph, name: str) -> tf.Tensor:
    """Adds the nodes that one staged input needs."""
    if staged.constant is not None:
        return _tf.announce(graph, _tf.add_op(graph, "Const", [], name, staged.constant), staged.constant)[0]
    if type(staged.value) is _tf.SymbolicTensor:
        return staged.value
    is_dataset = plan.tokens[index] & KIND == tokens.DATASET
    return _tf.convert_to_tensor(staged.value) if is_dataset else general(plan, index, staged.value, name)
