"""Remembering the verdicts on eager calls, so that a later one costs only the reading of what the terms name."""

from collections.abc import Callable, Sequence, Set
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _tf
from dynops._core._tf import EagerTensor, array_view, datatype_enum, shape_tuple
from dynops._core.check import shapes
from dynops._core.check.plan import Plan
from dynops._core.check.tokens import KIND, SCALAR
from dynops._core.hook import Executor
from dynops._core.schema.spec import Shape, flatten
from dynops._repairs import variable_shapes
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts
from dynops._repairs.terms.on_arrays import InapplicableError
from dynops._repairs.terms.term import VALUES, Operator
from dynops._repairs.terms.vocabulary import bytes_in, declared, held, rank, size, values

FIRST_INPUT = 3  # among an executor's arguments

_REMEMBERED = 64  # combinations of shapes and values, for each cached call
_RESOURCE = tf.resource.as_datatype_enum
_QUICKEST = {frozenset({rank}): _tf.rank, frozenset({size}): _tf.size}
_SMALL = 64  # elements of a tensor whose values can be part of one


def _values_key(tensor: tf.Tensor) -> Any:
    array = np.asarray(array_view(tensor))  # a string in its place is no array, and the runtime will refuse it
    return (datatype_enum(tensor), array.shape, array.tobytes()) if array.size <= _SMALL else object()


def _summary_key(how: Operator, dtype: tf.DType) -> Callable[[tf.Tensor], Any]:
    few = _SMALL if how in bound.ORDERS and dtype.is_integer else 0

    def key(tensor: tf.Tensor) -> Any:
        array = np.asarray(array_view(tensor))
        # On a few indices Python is quicker than NumPy, and sorted rows are in either order.
        if 0 < array.size <= few and array.ndim == 2 and (rows := array.tolist()) == sorted(rows):
            return True
        try:
            return how.value(array)
        except InapplicableError:
            return None

    return key


def _tensor_reader(what: Set[Operator], dtype: tf.DType) -> Callable[[Any], Any]:
    if values in what:
        return _values_key
    reads = [_summary_key(how, dtype) for how in what if how in bound.SUMMARIES]
    if of_shape := frozenset(what).difference(bound.SUMMARIES):
        reads.append(_QUICKEST.get(of_shape, shape_tuple))
    return _all_of(reads)


def _variable_reader(what: Set[Operator]) -> Callable[[Any], Any]:
    quick = {held: _tf.held_enum, declared: variable_shapes.trusted}
    return _all_of(list({quick.get(how, variable_shapes.current) for how in what}))


def _all_of(reads: Sequence[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    return reads[0] if len(reads) == 1 else lambda tensor: tuple([read(tensor) for read in reads])


def _shape(value: Any) -> Shape:
    if type(value) is not EagerTensor:
        return tuple(np.shape(value))
    return variable_shapes.current(value) if datatype_enum(value) == _RESOURCE else shape_tuple(value)


def _values(value: Any) -> Any:
    if type(value) is not EagerTensor:
        return value
    return shapes.of_variable(value)[1] if datatype_enum(value) == _RESOURCE else array_view(value)


def _reader(plan: Plan, index: int, what: Set[Operator], is_tensor: bool) -> Callable[[Any], Any] | None:
    """Returns what reads a key from the argument with this flat input; None if the key would never change."""
    if bytes_in in what:
        return lambda texts: object()  # no key is cheaper than the answer
    if not is_tensor:
        is_scalar = plan.tokens[index] & KIND == SCALAR
        reads_values = any(how.reads == VALUES for how in what)
        if is_scalar:
            return repr if reads_values else None
        if reads_values:
            return lambda array: object()
        return np.shape
    read = _tensor_reader(what, plan.dtypes[index])
    if plan.places[index][0].dtype == _RESOURCE:
        read = _variable_reader(what)

    def read_each(items: Sequence[Any]) -> Any:
        found = []
        for item in items:  # on a call's path, this is faster than `map`
            found.append(read(item))
        return tuple(found)

    return read_each if plan.places[index][0].is_list else read


def _pinned_device(context: Any) -> str:
    return context.device_spec.device_type or ""


def executor(
    plan: Plan, terms: list[Any], decide: Callable[[Facts], Executor], unconverted: Set[int], reads_device: bool
) -> Executor:
    """Hands each call to the executor that `decide` gives for it. It remembers those by what the terms read.

    The flat inputs in `unconverted` are still Python numbers or arrays. Of those that are read, none is in a list.
    """
    wanted: dict[int, tuple[int, set[Operator]]] = {}  # by argument: one of its flat inputs, and what is read of any
    for index, what in bound.reads(terms).items():
        position = FIRST_INPUT + plan.spec.inputs.index(plan.places[index][0])
        wanted.setdefault(position, (index, set()))[1].update(what)
    readers: list[tuple[int, Callable[[Any], Any]]] = [(0, _pinned_device)] if reads_device else []
    for position, (index, what) in wanted.items():
        read = _reader(plan, index, what, is_tensor=index not in unconverted)
        if read:
            readers.append((position, read))
    remembered: dict[Any, Executor] = {}

    def decided(key: Any, arguments: Sequence[Any]) -> Executor:
        flat = flatten(plan.spec.inputs, arguments[FIRST_INPUT:])
        facts = Facts(
            shape=lambda index: _shape(flat[index]),
            values=lambda index: _values(flat[index]),
            declared=lambda index: variable_shapes.trusted(flat[index]),
            device=lambda: _pinned_device(arguments[0]),
        )
        execute = decide(facts)
        if len(remembered) >= _REMEMBERED:
            remembered.clear()
        remembered[key] = execute
        return execute

    def execute_as_decided(*arguments: Any) -> Any:
        key: Any = None
        for position, read in readers:
            key = key, read(arguments[position])
        return (remembered.get(key) or decided(key, arguments))(*arguments)

    return execute_as_decided
