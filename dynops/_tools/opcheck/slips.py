"""The calls that differ from a valid one in one way."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _text
from dynops._core.schema import registry
from dynops._core.schema.spec import Attr
from dynops._oplib.scripts.example import written
from dynops._tools.opcheck.calls import ExampleCall, TensorInput

Slips = Iterator[tuple[str, Any]]
"""Each has its words, and the new value."""

_OTHER_DTYPES = {tf.int32: [tf.int64], tf.int64: [tf.int32, tf.float32], tf.float32: [tf.float64]}
_FLOATS = (0.0, -1.0, 9.0)
_FAR = (10**8, -(10**8))  # as an index, this leaves the process's memory
_SMALL = 12  # in a longer tensor or list, only the two ends slip
_NAMES = ("seed", "debug_", "shared_name", "container")  # attrs for which any value does, or that reach outside


def slips(call: ExampleCall) -> Iterator[ExampleCall]:
    yield from _changed(call, _of_input, _of_attr)
    for far in _changed(call, _far_in_input, _far_in_attr):
        yield dataclasses.replace(far, is_far=True)


def _changed(
    call: ExampleCall, of_input: Callable[[str, Any], Slips], of_attr: Callable[[Attr, Any], Slips]
) -> Iterator[ExampleCall]:
    for keyword, given in call.inputs.items():
        for words, other in of_input(f"'{keyword}'", given):
            yield dataclasses.replace(call, inputs={**call.inputs, keyword: other}, argument=keyword, slip=words)
    for attr in registry.get(call.example.op).explicit_attrs:
        keyword = attr.keyword
        if keyword in call.variable_attrs and not attr.name.startswith(_NAMES):
            for words, other in of_attr(attr, call.variable_attrs[keyword]):
                attrs = {**call.attrs, keyword: written(other, keyword)}
                yield dataclasses.replace(call, attrs=attrs, argument=keyword, slip=words)


def _far_in_input(label: str, given: TensorInput | list[TensorInput]) -> Slips:
    if isinstance(given, list):
        yield from _of_items(label, given, _far_in_input)
    elif given.array is not None and given.dtype.is_integer:
        numbers = [number for number in _FAR if given.dtype.min <= number <= given.dtype.max]
        yield from _of_elements(label, given, lambda item: numbers)
    elif given.array is not None and given.dtype in (tf.float32, tf.float64):  # it may hold an index, as a box does
        columns = given.array.shape[-1] if given.array.ndim > 1 else 0
        places = sorted({*_places(given.array.size), *range(min(columns, given.array.size, _SMALL))})
        yield from _of_elements(label, given, lambda item: [*map(float, _FAR)], places)


def _far_in_attr(attr: Attr, value: Any) -> Slips:
    def of_item(label: str, item: int) -> Slips:
        return ((f"{label} is {number}", number) for number in _FAR)

    if attr.kind == "int":
        label = f"'{attr.keyword}'"
        yield from _of_items(label, list(value), of_item) if attr.is_list else of_item(label, value)


def _wrong_integers(number: int) -> list[int]:
    return sorted({0, -1, -3, number - 1, number + 1, number + 7} - {number})


def _wrong_shapes(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    found = {(), (1, *shape), (*shape, 1), (*shape, 2), shape[1:], shape[:-1], (0,)}
    for axis, size in enumerate(shape):
        found |= {(*shape[:axis], other, *shape[axis + 1 :]) for other in (0, 1, max(size - 1, 0), size + 1)}
    return sorted(found - {shape})


def _places(count: int) -> tuple[int, ...]:
    return tuple(range(count)) if count <= _SMALL else (0, count - 1)


def _wrong_elements(tensor: TensorInput, item: Any) -> list[Any]:
    if tensor.dtype in (tf.int32, tf.int64):
        return [number for number in _wrong_integers(item) if tensor.dtype.min <= number <= tensor.dtype.max]
    if tensor.array.size > 2:  # it is data, and no setting
        return []
    others = _FLOATS if tensor.dtype.is_floating else [b""] if tensor.dtype == tf.string else []
    return [other for other in ([not item] if tensor.dtype == tf.bool else others) if other != item]


def _of_input(label: str, given: TensorInput | list[TensorInput]) -> Slips:
    return _of_list(label, given, _of_tensor) if isinstance(given, list) else _of_tensor(label, given)


def _of_tensor(label: str, tensor: TensorInput) -> Slips:
    if (array := tensor.array) is None:
        return
    tensor = tensor._replace(made_by=None)
    filler = array if array.size else np.full(1, b"" if tensor.dtype == tf.string else 0, array.dtype)
    for shape in _wrong_shapes(array.shape):
        resized = np.resize(filler, shape).astype(array.dtype).reshape(shape)
        yield f"{label} has shape {list(shape)}", tensor._replace(array=resized)
    for dtype in _OTHER_DTYPES.get(tensor.dtype, ()):
        yield f"{label} is {dtype.name}", tensor._replace(dtype=dtype, array=array.astype(dtype.as_numpy_dtype))
    yield from _of_elements(label, tensor, lambda item: _wrong_elements(tensor, item))


def _of_elements(
    label: str, tensor: TensorInput, others: Callable[[Any], list[Any]], places: Sequence[int] = ()
) -> Slips:
    for at in places or _places(tensor.array.size):
        for other in others(tensor.array.item(at)):
            changed = tensor.array.copy()
            changed.flat[at] = other
            what = f"element {at} of {label}" if changed.ndim else label
            yield f"{what} is {other!r}", tensor._replace(array=changed, made_by=None)


def _of_items(label: str, items: list[Any], of_item: Callable[[str, Any], Slips]) -> Slips:
    for at in _places(len(items)):
        for words, other in of_item(f"{label}[{at}]", items[at]):
            yield words, [*items[:at], other, *items[at + 1 :]]


def _of_list(label: str, items: list[Any], of_item: Callable[[str, Any], Slips]) -> Slips:
    yield from _of_items(label, items, of_item)
    if items:
        yield f"{label} has an item less", items[:-1]
        yield f"{label} has an item more", [*items, items[-1]]
    if len(items) > 1:
        yield f"{label} is empty", []


def _wrong_settings(attr: Attr, item: Any) -> list[Any]:
    if attr.kind == "shape":
        return [[], [2]] if item is None else [[], [*item, 2], [None, *item], [0] * len(item)]
    if attr.kind == "type":
        return [tf.int32, tf.int64, tf.float32, tf.string]
    if attr.kind == "string":
        choices = [choice.decode() for choice in attr.allowed]
        name = os.path.basename(item)  # a path must stay within its folder
        other_case = item.removesuffix(name) + name.swapcase()
        return choices or list(dict.fromkeys([item[:0], item[:-1], item + item[-1:], other_case]))
    if attr.kind == "int":
        least = [] if attr.minimum is None or attr.is_list else [attr.minimum]
        return sorted({*_wrong_integers(item), *least})
    return [not item] if attr.kind == "bool" else [*_FLOATS]


def _of_attr(attr: Attr, value: Any) -> Slips:
    def of_item(label: str, item: Any) -> Slips:
        others = (other for other in _wrong_settings(attr, item) if other != item)
        return ((f"{label} is {_text.brief(other)}", other) for other in others)

    label = f"'{attr.keyword}'"
    if attr.is_list and not value and attr.kind == "int":
        return ((f"{label} is {other}", other) for other in ([0], [1], [-1], [1, 1], [1] * 4, [1] * 8))
    return _of_list(label, list(value), of_item) if attr.is_list else of_item(label, value)
