"""A term bound to one node, and its two interpreters.

Binding settles all of a term's meaning that needs no data: which tensor a name stands for, the attrs, the rounding of
constants, and what a comparison counts as where it does not apply. What is left is a constant, or a tree that `holds`
works out from known values and `holds_at_run_time` turns into nodes.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._repairs.terms import on_arrays, on_nodes
from dynops._repairs.terms.on_arrays import InapplicableError, UnknownError
from dynops._repairs.terms.term import (
    AND,
    ATTRS,
    DECLARED,
    HELD,
    OR,
    SHAPE,
    VALUES,
    Operator,
    Term,
    following,
    leading,
    trailing,
)
from dynops._repairs.terms.vocabulary import ascending, attr, column, each, least, length, most, row_major, values, when

_FLOATS = (tf.bfloat16, tf.float16, tf.float32, tf.float64)  # the least precise first
_INTEGERS = (tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64)
_NUMBERS = {*_FLOATS, *_INTEGERS, *tf.dtypes.QUANTIZED_DTYPES, tf.bool, tf.complex64, tf.complex128}
_MOST_FOLDED = 32  # elements; a larger value is in the graph already

# Only bound terms have these. The last three are on scalars.
_OTHERWISE = Operator("{}, or {} if that does not apply", is_scalar=None)
_EVERY = Operator("every element of {}", on_arrays.every, on_nodes.every)
_NOT = Operator("not {}", lambda truth: not truth, on_nodes.negated)
_BOTH = Operator("both {} and {}", nodes=AND.nodes)
_EITHER = Operator("either {} or {}", nodes=OR.nodes)
# These read a whole input, and give one scalar. Its elements differ in every call, and that scalar seldom does.
_ROWS_ASCEND = Operator("the rows of {} ascend", on_arrays.rows_ascend, on_nodes.rows_ascend, VALUES)
_OF_INPUTS = {
    how: Operator(how.words, value, on_nodes.of_input(how.nodes), VALUES)
    for how, value in ((row_major, on_arrays.is_row_major), (least, on_arrays.least_of), (most, on_arrays.most_of))
}
SUMMARIES = (_ROWS_ASCEND, *_OF_INPUTS.values())
ORDERS = (_ROWS_ASCEND, _OF_INPUTS[row_major])


class Facts(NamedTuple):
    """What is known of each flat input, by its index. None stands for unknown.

    For a handle, `values` gives the dtype of its variable.
    """

    shape: Callable[[int], Sequence[int | None] | None]
    values: Callable[[int], Any]
    declared: Callable[[int], Sequence[int | None] | None] = lambda index: None  # the trusted shape of an eager handle
    # No term reads the others, which tell of the graph around a node.
    sizes: Callable[[int], Any] | None = None  # the entries of a vector of sizes, with None for each that is unknown
    is_ordered: Callable[[int], bool] = lambda index: False  # an op has made it as a part of a sparse tensor in order
    is_read: Callable[[str], bool] = lambda output: True  # or it may yet be
    # The ops that read the node's outputs, past any of the given ops. None stands for one that is not known.
    readers: Callable[[Collection[str]], Sequence[str | None]] = lambda past: [None]
    device: Callable[[], str] = lambda: ""  # the type of the one that the node is pinned to, if it is


def flat_index(node: Any, name: str, position: int) -> int:
    """Of the tensor that a name stands for, at a position in the lists."""
    span = node.input_spans[name]
    if isinstance(span, int):
        return span
    index = span.start + (0 if isinstance(name, leading) else position + isinstance(name, following))
    index = span.stop - 1 if isinstance(name, trailing) else index
    if not span.start <= index < span.stop:
        raise InapplicableError
    return int(index)


def positions(term: Term, node: Any) -> range:
    """A term that names lists stands for each position that all of them have."""
    leaves = list(term.leaves())
    names = (leaf.operands[0] for leaf in leaves if leaf.operator.reads != ATTRS)
    spans = (node.input_spans[name] for name in names if not isinstance(name, leading | trailing))
    lengths = [span.stop - span.start for span in spans if isinstance(span, slice)]
    lengths += [len(node.attrs[leaf.operands[0]]) for leaf in leaves if leaf.operator is each]
    return range(min(lengths, default=1))


def _is_scalar(term: Any) -> bool:
    if type(term) is not Term:
        return type(term) is not np.ndarray
    return all(map(_is_scalar, term.operands)) if term.operator.is_scalar is None else term.operator.is_scalar


def _folded(how: Operator, *operands: Any) -> Any:
    if not any(type(operand) is Term for operand in operands):
        return how.value(*operands)
    inner = operands[0]
    if how in _OF_INPUTS and inner.operator is values:
        return Term(_OF_INPUTS[how], inner.operands)
    if how is ascending and inner.operator is column:
        rows, index = inner.operands
        if type(rows) is Term and rows.operator is values and type(index) is int and index == 0:
            return Term(_ROWS_ASCEND, rows.operands)
    return Term(how, operands)


def _combined(how: Operator, first: Any, second: Any) -> Any:
    """`how` is _BOTH or _EITHER."""
    for known, other in ((first, second), (second, first)):
        if type(known) is not Term:
            return known if known == (how is _EITHER) else other
    return Term(how, (first, second))


class TermBinder:
    """Binds terms to one node."""

    def __init__(self, node: Any) -> None:
        self._node = node
        self._position = 0
        self._attrs: dict[str, Any] = {}  # reading one may take a pass over a list, which each position would repeat

    def condition(self, term: Any, position: int = 0, default: bool = True) -> Any:
        """Whether the term holds throughout. `default` is what a comparison counts as where it does not apply."""
        self._position = position
        return self._throughout(term, default)

    def value(self, term: Term, position: int = 0) -> Any:
        self._position = position
        return self._value(term, True)

    def _throughout(self, term: Any, default: bool) -> Any:
        how = term.operator if type(term) is Term else None
        if how is when:
            is_spared = _folded(_NOT, self._throughout(term.operands[0], not default))
            return is_spared is True or _combined(_EITHER, is_spared, self._throughout(term.operands[1], default))
        if how is AND:
            return _combined(_BOTH, *(self._throughout(side, default) for side in term.operands))
        if how is OR and any(_is_scalar(self._or_default(side, default)) for side in term.operands):
            return _combined(_EITHER, *(self._throughout(side, default) for side in term.operands))
        return self._or_default(Term(_EVERY, (term,)), default)

    def _or_default(self, term: Any, default: bool) -> Any:
        try:
            value = self._value(term, default)
        except InapplicableError:
            return default
        return Term(_OTHERWISE, (value, default)) if type(value) is Term else value

    def _value(self, term: Any, default: bool) -> Any:
        if type(term) is not Term:
            return _constant(term)
        how, operands = term.operator, term.operands
        if how is when:
            return self._throughout(term, default)
        if how in (AND, OR):
            return _folded(how, *(self._or_default(side, default) for side in operands))
        if how.reads == ATTRS:
            return self._attr(how, operands[0])
        if how.reads:
            index = flat_index(self._node, operands[0], self._position)
            if how is values and self._node.dtypes[index] not in _NUMBERS:
                raise InapplicableError
            return Term(how, (index, *(self._value(operand, default) for operand in operands[1:])))
        return _folded(how, *(self._value(self._rounded(operand, term), default) for operand in operands))

    def _attr(self, how: Operator, name: str) -> Any:
        if how is not attr:
            return how.value(self._node, self._position, name)
        if name not in self._attrs:
            self._attrs[name] = how.value(self._node, 0, name)
        return self._attrs[name]

    def _rounded(self, operand: Any, term: Term) -> Any:
        """A float constant takes the precision of the inputs and attrs beside it, so that 0.1 is float32's 0.1."""
        if type(operand) in (list, tuple):
            return [self._rounded(item, term) for item in operand]
        if not isinstance(operand, float):
            return operand
        dtypes = set(map(self._dtype_read, term.leaves()))
        dtype = next((dtype for dtype in _FLOATS if dtype in dtypes), tf.float64)
        with np.errstate(over="ignore"):
            rounded = on_arrays.values(np.array(operand, dtype.as_numpy_dtype))
        return rounded if rounded and math.isfinite(rounded) else operand

    def _dtype_read(self, leaf: Term) -> tf.DType | None:
        how, name = leaf.operator, leaf.operands[0]
        if how is values:
            return self._node.dtypes[flat_index(self._node, name, self._position)].real_dtype
        is_float = how.reads == ATTRS and how is not length and self._node.spec.attrs[name].kind == "float"
        return tf.float32 if is_float else None


def _constant(value: Any) -> Any:
    if isinstance(value, tf.DType):
        return value.as_datatype_enum
    return value if value is None or isinstance(value, bytes) else on_arrays.values(value)


def _evaluated(term: Any, facts: Facts) -> Any:
    if type(term) is not Term:
        return term
    how, operands = term.operator, term.operands
    if how is _OTHERWISE:
        try:
            return _evaluated(operands[0], facts)
        except InapplicableError:
            return operands[1]
    if how is _BOTH or how is _EITHER:
        return _combination(operands, facts, how is _EITHER)
    if not how.reads:
        return how.value(*[_evaluated(operand, facts) for operand in operands])
    reader = {SHAPE: facts.shape, DECLARED: facts.declared}.get(how.reads, facts.values)
    read = reader(operands[0])
    if read is None:
        raise InapplicableError if how.reads in (HELD, DECLARED) else UnknownError
    return how.value(read, *[_evaluated(operand, facts) for operand in operands[1:]])


def _combination(sides: Sequence[Any], facts: Facts, decisive: bool) -> bool:
    """One side with the decisive truth value settles it, even if the other is not known."""
    is_known = True
    for side in sides:
        if (verdict := holds(side, facts)) is decisive:
            return decisive
        is_known = is_known and verdict is not None
    if not is_known:
        raise UnknownError
    return not decisive


def holds(condition: Any, facts: Facts) -> bool | None:
    """Whether a bound condition holds; None if that depends on what is not known."""
    try:
        return bool(_evaluated(condition, facts))
    except UnknownError:
        return None


def knows_shapes(condition: Term, facts: Facts) -> bool:
    """Whether all that a bound condition reads of shapes is known."""
    read = (leaf for leaf in condition.leaves() if leaf.operator.reads == SHAPE)
    return all(holds(Term(_OTHERWISE, (Term(_EVERY, (leaf,)), True)), facts) is not None for leaf in read)


def shape_node(tensor: tf.Tensor) -> tf.Tensor:
    ask = tf.raw_ops.VariableShape if tensor.dtype == tf.resource else tf.raw_ops.Shape
    return ask(input=tensor, out_type=tf.int64)


def holds_at_run_time(condition: Any, inputs: Sequence[tf.Tensor], facts: Facts) -> tf.Tensor:
    """Whether a bound condition holds, as a scalar tensor. What `facts` tell becomes a constant."""
    shape_of = functools.cache(lambda index: shape_node(inputs[index]))

    def built(term: Any, applies: on_nodes.Applies) -> Any:
        with contextlib.suppress(UnknownError):
            known = _evaluated(term, facts)
            if type(term) is not Term or np.size(known) <= _MOST_FOLDED:
                return None if known is None else on_nodes.constant(known)
        how, (first, *rest) = term.operator, term.operands
        if how is _OTHERWISE:
            conditions: on_nodes.Applies = []
            try:
                return on_nodes.otherwise(conditions, built(first, conditions), *rest)
            except InapplicableError:
                return on_nodes.constant(*rest)
        if how in (_BOTH, _EITHER):
            open_sides = [side for side in term.operands if holds(side, facts) is None]
            if len(open_sides) == 1:
                return built(open_sides[0], applies)
        if how.reads == SHAPE:
            first = shape_of(first)
        elif how.reads:
            first = inputs[first]
        else:
            first = built(first, applies)
        return how.nodes(applies, first, *(built(operand, applies) for operand in rest))

    return built(condition, []).tensor


def reads(conditions: Iterable[Any]) -> dict[int, set[Operator]]:
    """The flat inputs that bound conditions read, each with the operators that read it."""
    found: dict[int, set[Operator]] = {}
    for condition in conditions:
        for leaf in condition.leaves() if type(condition) is Term else ():
            found.setdefault(leaf.operands[0], set()).add(leaf.operator)
    return found


def demanded(condition: Any) -> Term | None:
    """The one comparison that a bound condition asks for, if it is no more than that."""
    if type(condition) is Term and condition.operator is _OTHERWISE:
        comparison: Term = condition.operands[0].operands[0]
        return comparison
    return None
