"""Terms over an op's shapes, values and attrs, and the operators that Python's own symbols stand for."""

import dataclasses
import functools
import operator
import string
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import CheckError
from dynops._repairs.terms import on_arrays, on_nodes

# What a leaf reads: of the input that its first operand names, or of a node's attrs.
SHAPE, VALUES, HELD, DECLARED, ATTRS = "shape", "values", "held", "declared", "attrs"
# How tightly an operator's words bind, which tells where they need brackets.
IF, OR_WORD, AND_WORD, COMPARISON, SUM, PRODUCT, PHRASE, INDEX = range(8)

_ops = tf.raw_ops


@dataclasses.dataclass(frozen=True, eq=False)
class Operator:
    """Calling it makes a term."""

    words: str  # with a {} for each operand, and a @ for "must be" or "is"
    # From the values of the operands, on arrays and as nodes. A leaf gets what it reads in place of a name.
    value: Any = dataclasses.field(default=None, repr=False)
    nodes: Any = dataclasses.field(default=None, repr=False)
    reads: str = dataclasses.field(default="", repr=False)
    precedence: int = dataclasses.field(default=INDEX, repr=False)
    is_scalar: bool | None = dataclasses.field(default=True, repr=False)  # None: if all its operands are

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

    @property
    def is_condition(self) -> bool:
        return self.precedence <= COMPARISON

    @functools.cached_property
    def _arity(self) -> int:
        return sum(field is not None for _, field, _, _ in string.Formatter().parse(self.words))

    def __reduce__(self) -> tuple[Any, ...]:
        """For opcheck's child processes, which run the same code."""
        return _operator, (_OPERATORS.index(self),)


_OPERATORS: list[Operator] = []


def _operator(position: int) -> Operator:
    return _OPERATORS[position]


def _elementwise(words: str, precedence: int, value: Callable[..., Any], node: Callable[..., Any]) -> Operator:
    return Operator(words, value, node, precedence=precedence, is_scalar=None)


def _comparison(words: str, compare: Callable[..., Any], node: Callable[..., Any]) -> Operator:
    return _elementwise(words, COMPARISON, on_arrays.comparison(compare), on_nodes.comparison(node))


EQUAL = _comparison("{} @ {}", operator.eq, _ops.Equal)
UNEQUAL = _comparison("{} @ other than {}", operator.ne, _ops.NotEqual)
_LT = _comparison("{} @ less than {}", operator.lt, _ops.Less)
_LE = _comparison("{} @ at most {}", operator.le, _ops.LessEqual)
_GT = _comparison("{} @ more than {}", operator.gt, _ops.Greater)
_GE = _comparison("{} @ at least {}", operator.ge, _ops.GreaterEqual)
_ADD = _elementwise("{} + {}", SUM, on_arrays.add, on_nodes.add)
_SUB = _elementwise("{} - {}", SUM, on_arrays.subtract, on_nodes.subtract)
_MUL = _elementwise("{} * {}", PRODUCT, on_arrays.multiply, on_nodes.multiply)
_FLOORDIV = _elementwise("{} // {}", PRODUCT, on_arrays.quotient, on_nodes.quotient)
_MOD = _elementwise("{} % {}", PRODUCT, on_arrays.remainder, on_nodes.remainder)
OR = _elementwise("{} or {}", OR_WORD, on_arrays.logic(operator.or_), on_nodes.logic(_ops.LogicalOr))
AND = _elementwise("{} and {}", AND_WORD, on_arrays.logic(operator.and_), on_nodes.logic(_ops.LogicalAnd))
ITEM = Operator("{}[{}]", on_arrays.item, on_nodes.item)
STRETCH = Operator("{}[{}:{}]", on_arrays.stretch, on_nodes.stretch, is_scalar=False)


def _binary(how: Operator, swapped: bool = False) -> Any:
    return lambda self, other: how(other, self) if swapped else how(self, other)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Term:
    """An operator and its operands, which are terms or plain values."""

    operator: Operator
    operands: tuple[Any, ...]

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_binary, (EQUAL, UNEQUAL, _LT, _LE, _GT, _GE))
    __add__, __sub__, __mul__, __floordiv__, __mod__ = map(_binary, (_ADD, _SUB, _MUL, _FLOORDIV, _MOD))
    __and__, __or__ = _binary(AND), _binary(OR)
    __radd__, __rsub__, __rmul__, __rfloordiv__, __rmod__ = (
        _binary(how, swapped=True) for how in (_ADD, _SUB, _MUL, _FLOORDIV, _MOD)
    )
    __iter__ = None  # or Python would index it forever
    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> "Term":
        """One element, or a stretch of them, counted in row-major order."""
        if isinstance(index, tuple) or (isinstance(index, slice) and index.step is not None):
            raise CheckError(f"A term takes one index, or a slice without a step, not {_text.brief(index)}.")
        return STRETCH(self, index.start, index.stop) if isinstance(index, slice) else ITEM(self, index)

    def __bool__(self) -> bool:
        raise CheckError("A term has no truth value. Combine terms with & and |, with brackets around each comparison.")

    def __repr__(self) -> str:
        return f"<{self.words('is')}>"

    def leaves(self) -> Iterator["Term"]:
        """The terms within this one that read an input or an attr."""
        if self.operator.reads:
            yield self
        for operand in self.operands:
            if isinstance(operand, Term):
                yield from operand.leaves()

    def structure(self) -> Hashable:
        """What tells terms apart, since `==` on two of them makes a third."""
        return self.operator, *(item.structure() if isinstance(item, Term) else repr(item) for item in self.operands)

    def words(self, verb: str = "must be") -> str:
        how, first, last = self.operator, self.operands[0], self.operands[-1]
        if how is _GE and verb == "must be" and first.operator.value is len and type(last) is int and last == 1:
            return f"'{first.operands[0]}' must not be a scalar"
        shown = (self._operand_words(position, verb) for position in range(len(self.operands)))
        return how.words.replace("@", verb).format(*shown)

    def _operand_words(self, position: int, verb: str) -> str:
        how, operand = self.operator, self.operands[position]
        if operand is None:
            return ""
        if not isinstance(operand, Term):
            is_name = how.reads and not position
            return f"{operand}{getattr(operand, 'suffix', '')}" if is_name else repr(_decoded(operand))
        is_demand = how.is_condition and how.precedence < COMPARISON and (how.precedence > IF or position)
        text = operand.words(verb if is_demand else "is")
        return f"({text})" if operand.operator.precedence < _least_precedence(how, position) else text


def _decoded(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _least_precedence(how: Operator, position: int) -> int:
    """What an operand needs to stand without brackets."""
    if how in (ITEM, STRETCH) and position:
        return SUM  # it is in square brackets
    is_right_side = position and how.precedence in (SUM, PRODUCT)
    if is_right_side or how.precedence == COMPARISON or (how.precedence == IF and not position):
        return how.precedence + 1
    return how.precedence


@dataclasses.dataclass(frozen=True, eq=False)
class Requirement:
    """A term that must hold for a call to be made."""

    term: Term
    why: str  # what goes wrong without it
    # Only a graph's shape inference needs it, so eager calls are spared the check, and so are unknown shapes.
    in_graphs: bool = False
    # Every sparse tensor in order meets it, so a graph spares those that an op is known to give.
    of_sparse: bool = False
    # Ordinary data breaks it in silence, so a program's graph checks it at run time too.
    on_suspicion: bool = False
    # In place of the term's own words, with a {} for the value of each of `shown`.
    wording: str = ""
    shown: tuple[Term, ...] = ()
    error: type[CheckError] | None = None  # by default, chosen by what the term reads

    @functools.cached_property
    def _key(self) -> Hashable:
        return self.term.structure(), self.why, self.in_graphs

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Requirement) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class following(str):
    """In place of a list input's name: the tensor after each."""

    suffix = "[next]"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class leading(str):
    """In place of a list input's name: only its first tensor. Where all are alike, that saves nodes for the others."""

    suffix = "[0]"
    __repr__ = following.__repr__


class trailing(str):
    """In place of a list input's name: only its last tensor."""

    suffix = "[-1]"
    __repr__ = following.__repr__
