"""The language of requirements: terms over an op's shapes, integer values and attrs, and their wording.

A term is only data. `_check/guard.py` works it out from what is known of a call, and
`_dispatch/assertions.py` turns it into nodes where too little is.

Comparisons go element by element, and hold if they hold for all elements. A term that names a list
input stands for each of its tensors in turn, and the shape of a resource is that of its variable.
 A requirement that reads a dim or an element that is not
there does not apply: another must ask for the rank or the size.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from dynops._errors import CheckError

# The operators whose first operand is the name of an input or an attr.
OF_SHAPES = frozenset({"rank", "size", "shape", "dim"})
OF_ATTRS = frozenset({"attr", "each", "length"})  # known without the inputs
LEAVES = OF_SHAPES | {"values", "held"} | OF_ATTRS

_WORDS = {
    "rank": "the rank of '{}'",
    "size": "the size of '{}'",
    "shape": "the shape of '{}'",
    "dim": "dim {1} of '{0}'",
    "values": "'{}'",
    "held": "the dtype of the variable '{}'",
    "attr": "'{}'",
    "each": "its entry of '{}'",
    "length": "the length of '{}'",
    "item": "{}[{}]",
    "part": "{}[{}:{}]",
    "column": "column {1} of {0}",
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "floordiv": "{} // {}",
    "mod": "{} % {}",
    "total": "the sum of {}",
    "product": "the product of {}",
    "position": "the position of {1} in {0}",
    "and": "{} and {}",
    "or": "{} or {}",
    "when": "if {}, {}",
}
# Each has a form for a demand, and one for a condition.
_CLAIMS = {
    "eq": "{} @ {}",
    "same": "{} @ {}",
    "ne": "{} @ other than {}",
    "lt": "{} @ less than {}",
    "le": "{} @ at most {}",
    "gt": "{} @ more than {}",
    "ge": "{} @ at least {}",
    "among": "{1} @ among {0}",
    "ascending": "{} @ in ascending order",
    "row_major": "{} @ in row-major order",
}
_ARITHMETIC = ("add", "sub", "mul", "floordiv", "mod")


def _binary(operator: str, swapped: bool = False) -> Any:
    return lambda self, other: Term(operator, (other, self) if swapped else (self, other))


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """An operator and its operands, which are terms or plain values."""

    operator: str
    operands: tuple[Any, ...]

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_binary, ("eq", "ne", "lt", "le", "gt", "ge"))
    __add__, __sub__, __mul__, __floordiv__, __mod__ = map(_binary, _ARITHMETIC)
    __and__, __or__ = _binary("and"), _binary("or")
    __rmul__, __rsub__ = _binary("mul", swapped=True), _binary("sub", swapped=True)
    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> "Term":
        """One element, or a stretch of them, counted in row-major order."""
        if isinstance(index, slice):
            return Term("part", (self, index.start, index.stop))
        return Term("item", (self, index))

    def __bool__(self) -> bool:
        raise TypeError("A term has no truth value; combine terms with & and |.")

    def leaves(self) -> Iterator["Term"]:
        if self.operator in LEAVES:
            yield self
        for operand in self.operands:
            if isinstance(operand, Term):
                yield from operand.leaves()

    def words(self, verb: str = "must be") -> str:
        operator, operands = self.operator, self.operands
        if operator == "ge" and operands[0].operator == "rank" and _is(operands[1], 1) and verb == "must be":
            return f"'{operands[0].operands[0]}' must not be a scalar"
        shown = []
        for position, operand in enumerate(operands):
            if isinstance(operand, Term):
                text = operand.words("is" if operator == "when" and not position else verb)
                groups = (_ARITHMETIC[2:], _ARITHMETIC), (("and",), ("or",))
                is_nested = any(operator in outer and operand.operator in inner for outer, inner in groups)
                shown.append(f"({text})" if is_nested else text)
            elif operator in LEAVES or operand is None:
                shown.append("" if operand is None else f"{operand}{'[next]' * isinstance(operand, following)}")
            else:
                shown.append(repr(operand.decode() if isinstance(operand, bytes) else operand))
        return (_WORDS.get(operator) or _CLAIMS[operator].replace("@", verb)).format(*shown)


def _is(operand: Any, number: int) -> bool:
    return isinstance(operand, int) and operand == number


@dataclasses.dataclass(frozen=True, eq=False)
class Requirement:
    """A term that must hold for a call to be made."""

    term: Term
    # Only builders ask for it, because TensorFlow runs the call, if to no good end.
    is_strict: bool = False
    # Only the shape function needs it, so eager calls are spared the check.
    in_graphs: bool = False
    # In place of the term's own words, with a {} for the value of each of `shown`.
    wording: str = ""
    shown: tuple[Term, ...] = ()
    advice: str = ""
    error: type[CheckError] | None = None  # by default, chosen by what the term reads

    @functools.cached_property
    def _text(self) -> str:
        return repr(self)

    # By their text, since comparing terms makes a term.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Requirement) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


class following(str):
    """In place of a list input's name: the tensor after each."""

    def __repr__(self) -> str:
        return f"following({str(self)!r})"


def _operator(name: str) -> Any:
    return lambda *operands: Term(name, operands)


rank = _operator("rank")
size = _operator("size")  # the number of elements
shape = _operator("shape")
dim = _operator("dim")  # (input, axis)
values = _operator("values")
held = _operator("held")  # the dtype of the variable behind a handle
attr = _operator("attr")  # strings come as bytes
each = _operator("each")  # each entry of a list attr in turn, along with each tensor of a list input
length = _operator("length")  # of a list input or a list attr
column = _operator("column")  # (matrix, index)
total = _operator("total")
product = _operator("product")
position = _operator("position")  # (string attr, letter)
among = _operator("among")  # (list attr, value)
same = _operator("same")  # two vectors have one length and equal elements
ascending = _operator("ascending")  # equal neighbours are allowed
row_major = _operator("row_major")  # the rows of a matrix ascend; equal neighbours are allowed
when = _operator("when")  # (condition, demand)
