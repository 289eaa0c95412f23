"""Terms over an op's shapes, integer values and attrs, and the operators that Python's own symbols stand for.

Each operator is defined once, with its words, its value and its nodes. `terms.py` has those that go by a name.
`_check/guard.py` works a term out from what is known of a call, and `_dispatch/assertions.py` turns it into nodes
where too little is.
"""

import dataclasses
import functools
import operator
import string
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dynops import _text
from dynops._errors import CheckError

# What a leaf reads: of the input that its first operand names, or of a node's attrs.
SHAPE, VALUES, HELD, ATTRS = "shape", "values", "held", "attrs"


class UnknownError(Exception):
    """A term reads what is not known while tracing."""


@dataclasses.dataclass(frozen=True, eq=False)
class Operator:
    """Calling it makes a term."""

    words: str  # with a {} for each operand, and a @ for "must be" or "is"
    # From those of the operands. A leaf gets what it reads in place of a name. IndexError if that is not there.
    value: Callable[..., Any]
    # The same for tensors, after a list for the conditions under which it applies. No node may fail.
    nodes: Callable[..., tf.Tensor] | None = dataclasses.field(default=None, repr=False)
    reads: str = ""
    # The value, if the first operand settles it; else None. The second then need not be known, or even apply.
    settled: Callable[[Any], Any] | None = dataclasses.field(default=None, repr=False)
    brackets: tuple["Operator", ...] = dataclasses.field(default=(), repr=False)  # the operands that need them

    is_condition: bool = dataclasses.field(default=False, repr=False)

    def __post_init__(self) -> None:
        _OPERATORS.append(self)

    def __call__(self, *operands: Any) -> "Term":
        if len(operands) != self._arity:
            shown = self.words.replace("@", "is").format(*"_" * self._arity)
            need = _text.count(self._arity, "operand")
            raise CheckError(f"The term for {shown!r} takes {need}, not {len(operands)}.")
        # A string attr is read as bytes.
        plain = (item.encode() if type(item) is str else item for item in operands[bool(self.reads) :])
        return Term(self, (*operands[: bool(self.reads)], *plain))

    @functools.cached_property
    def _arity(self) -> int:
        return sum(field is not None for _, field, _, _ in string.Formatter().parse(self.words))

    def __reduce__(self) -> tuple[Any, ...]:
        """For opcheck's child processes, which run the same code."""
        return _operator, (_OPERATORS.index(self),)


_OPERATORS: list[Operator] = []


def _operator(position: int) -> Operator:
    return _OPERATORS[position]


def is_all(result: Any) -> bool:
    return result if type(result) is bool else bool(result.all())


def flat(tensor: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tensor, [-1])


def all_of(tensor: tf.Tensor) -> tf.Tensor:
    return tf.math.reduce_all(flat(tensor))


def number(tensor: tf.Tensor) -> tf.Tensor:
    """As float64, so that any two combine."""
    return tf.cast(tensor, tf.float64)


def _arithmetic(words: str, value: Any, node: Any, *brackets: Operator) -> Operator:
    def nodes(applies: list[tf.Tensor], x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        return node(number(x), number(y))

    return Operator(words, value, nodes, brackets=brackets, is_condition="@" in words)


def _division(words: str, how: Any, node: Any) -> Operator:
    def value(dividend: Any, divisor: Any) -> Any:
        if not is_all(divisor != 0):
            raise ZeroDivisionError
        return how(dividend, divisor)

    def nodes(applies: list[tf.Tensor], dividend: tf.Tensor, divisor: tf.Tensor) -> tf.Tensor:
        applies.append(all_of(tf.cast(divisor, tf.bool)))
        return node(number(dividend), number(divisor))

    return Operator(words, value, nodes, brackets=(_ADD, _SUB))


def item_nodes(applies: list[tf.Tensor], items: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.pad(flat(items), [[0, 1]]), place(applies, index, tf.size(items)))


def place(applies: list[tf.Tensor], index: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """An index as Python counts it; or `count` if there is no such place."""
    index, count = number(index), number(count)
    is_there = tf.math.logical_and(tf.math.less(index, count), tf.math.greater_equal(index, tf.math.negative(count)))
    applies.append(all_of(is_there))
    return tf.cast(tf.where(is_there, tf.math.floormod(index, count), count), tf.int64)


def part_nodes(applies: Any, items: tf.Tensor, start: int | None, stop: int | None) -> tf.Tensor:
    return tf.raw_ops.StridedSlice(
        input=flat(items), begin=[start or 0], end=[stop or 0], strides=[1], end_mask=stop is None
    )


EQUAL = _arithmetic("{} @ {}", operator.eq, tf.math.equal)
UNEQUAL = _arithmetic("{} @ other than {}", operator.ne, tf.math.not_equal)
_LT = _arithmetic("{} @ less than {}", operator.lt, tf.math.less)
_LE = _arithmetic("{} @ at most {}", operator.le, tf.math.less_equal)
_GT = _arithmetic("{} @ more than {}", operator.gt, tf.math.greater)
_GE = _arithmetic("{} @ at least {}", operator.ge, tf.math.greater_equal)
_ADD = _arithmetic("{} + {}", operator.add, tf.math.add)
_SUB = _arithmetic("{} - {}", operator.sub, tf.math.subtract)
_MUL = _arithmetic("{} * {}", operator.mul, tf.math.multiply, _ADD, _SUB)
_FLOORDIV = _division("{} // {}", operator.floordiv, tf.math.floordiv)
_MOD = _division("{} % {}", operator.mod, tf.math.floormod)
_OR = Operator(
    "{} or {}",
    operator.or_,
    lambda applies, x, y: tf.math.logical_or(x, y),
    settled=lambda first: first if is_all(first) else None,
    is_condition=True,
)
_AND = Operator(
    "{} and {}",
    operator.and_,
    lambda applies, x, y: tf.math.logical_and(x, y),
    settled=lambda first: first if is_all(np.logical_not(first)) else None,
    brackets=(_OR,),
    is_condition=True,
)
_ITEM = Operator("{}[{}]", lambda items, index: np.ravel(items)[index].item(), item_nodes)
_PART = Operator("{}[{}:{}]", lambda items, start, stop: np.ravel(items)[start:stop], part_nodes)


def _binary(how: Operator, swapped: bool = False) -> Any:
    return lambda self, other: how(other, self) if swapped else how(self, other)


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """An operator and its operands, which are terms or plain values."""

    operator: Operator
    operands: tuple[Any, ...]

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_binary, (EQUAL, UNEQUAL, _LT, _LE, _GT, _GE))
    __add__, __sub__, __mul__, __floordiv__, __mod__ = map(_binary, (_ADD, _SUB, _MUL, _FLOORDIV, _MOD))
    __and__, __or__ = _binary(_AND), _binary(_OR)
    __radd__, __rmul__, __rsub__ = (_binary(how, swapped=True) for how in (_ADD, _MUL, _SUB))
    __iter__ = None  # or Python would index it forever
    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> "Term":
        """One element, or a stretch of them, counted in row-major order."""
        if isinstance(index, tuple) or getattr(index, "step", None) is not None:
            raise CheckError(f"A term takes one index, or a slice without a step, not {_text.brief(index)}.")
        return _PART(self, index.start, index.stop) if isinstance(index, slice) else _ITEM(self, index)

    def __bool__(self) -> bool:
        raise CheckError("A term has no truth value. Combine terms with & and |, with brackets around each comparison.")

    def parts(self) -> Iterator["Term"]:
        """This term, and all within it."""
        yield self
        for operand in self.operands:
            if isinstance(operand, Term):
                yield from operand.parts()

    def leaves(self) -> Iterator["Term"]:
        return (part for part in self.parts() if part.operator.reads)

    def words(self, verb: str = "must be") -> str:
        how, operands = self.operator, self.operands
        if how is _GE and verb == "must be" and operands[0].operator.value is len and _is(operands[1], 1):
            return f"'{operands[0].operands[0]}' must not be a scalar"
        shown = []
        for position, operand in enumerate(operands):
            if isinstance(operand, Term):
                text = operand.words("is" if how.words.startswith("if ") and not position else verb)
                shown.append(f"({text})" if operand.operator in how.brackets else text)
            elif how.reads or operand is None:
                shown.append("" if operand is None else f"{operand}{getattr(operand, 'suffix', '')}")
            else:
                shown.append(repr(operand.decode() if isinstance(operand, bytes) else operand))
        return how.words.replace("@", verb).format(*shown)


def _is(operand: Any, number: int) -> bool:
    return isinstance(operand, int) and operand == number


@dataclasses.dataclass(frozen=True, eq=False)
class Requirement:
    """A term that must hold for a call to be made."""

    term: Term
    why: str  # what goes wrong without it
    # Only builders ask for it, because TensorFlow runs the call, if to no good end.
    is_strict: bool = False
    # Only the shape function needs it, so eager calls are spared the check.
    in_graphs: bool = False
    # In place of the term's own words, with a {} for the value of each of `shown`.
    wording: str = ""
    shown: tuple[Term, ...] = ()
    error: type[CheckError] | None = None  # by default, chosen by what the term reads

    # Comparing terms makes a term, so they are compared by their words.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Requirement) and (self.why, self.term.words()) == (other.why, other.term.words())

    def __hash__(self) -> int:
        return hash(self.term.operator) ^ hash(next(self.term.leaves()).operands[0])


class following(str):
    """In place of a list input's name: the tensor after each."""

    suffix = "[next]"

    def __repr__(self) -> str:
        return f"following({str(self)!r})"


class leading(str):
    """In place of a list input's name: only its first tensor. Where all are alike, that saves nodes for the others."""

    suffix = "[0]"
