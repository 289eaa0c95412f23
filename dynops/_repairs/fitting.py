"""Whether a fact fits an op: it speaks of arguments that the op has, in a way that can hold."""

import numbers
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import CheckError
from dynops._core.schema.spec import Arg, Attr, Spec, spellings
from dynops._repairs.terms import vocabulary as terms
from dynops._repairs.terms.term import (
    ATTRS,
    EQUAL,
    ITEM,
    STRETCH,
    UNEQUAL,
    VALUES,
    Operator,
    Term,
    following,
    leading,
    trailing,
)

A = TypeVar("A", bound=Arg | Attr)

_WITHOUT_NUMBERS = {dtype.as_datatype_enum for dtype in (tf.string, tf.resource, tf.variant)}
_TAKE_ANY_KIND = (EQUAL, UNEQUAL, terms.same, terms.position, terms.matches, terms.among)
_INDEXED = (ITEM, STRETCH, terms.dim, terms.column)  # by all operands but the first
_NUMBER = "number"


def argument(spec: Spec, name: Any, usable: Iterable[A], what: str) -> A:
    """The input or attr that has this name, in the OpDef or in Python. `what` words the kind that is usable."""
    if not isinstance(name, str):
        raise CheckError(f"{spec.name}: expected the name of {what}, not {_text.brief(name)}.")
    usable = list(usable)
    for item in usable:  # what nearly every one of the records' thousands of statements finds
        if name == item.name == item.keyword:
            return item
    known = {spelling: item for item in usable for spelling in (item.name, *spellings(item))}
    if name in known:
        return known[name]
    everything: list[Arg | Attr] = [*spec.inputs, *spec.attrs.values()]
    for other in everything:
        if name in (other.name, *spellings(other)):
            kind = f"an attr ({other.type})" if isinstance(other, Attr) else "an input"
            raise CheckError(f"{spec.name}: '{name}' is {kind}, but {what} is needed here.")
    names = _text.listing(dict.fromkeys(repr(item.keyword) for item in known.values()), "and") or "none"
    hint = _text.suggestion(name, known) or f" It has {names}."
    raise CheckError(f"{spec.name}: {_text.brief(name)} is not {what} of this op.{hint}")


def condition(spec: Spec, term: Any) -> Term:
    """The term of a requirement, with the OpDef's names."""
    if not isinstance(term, Term) or next(term.leaves(), None) is None:
        raise CheckError(
            f'{spec.name}: a requirement is a term that names an argument, such as terms.rank("x") == 2, '
            f"not {_text.brief(term)}."
        )
    fitted: Term = _fitted(spec, term)
    is_flag = fitted.operator is terms.attr and spec.attrs[fitted.operands[0]].kind == "bool"
    if not (fitted.operator.is_condition or is_flag):
        raise CheckError(f"{spec.name}: {fitted.words()} is no condition. Compare it with something.")
    return fitted


def _readable(spec: Spec, how: Operator) -> tuple[list[Arg | Attr], str]:
    lists = [attr for attr in spec.attrs.values() if attr.is_list]
    plain = [attr for attr in spec.attrs.values() if attr.kind not in ("func", "tensor")]
    if how is terms.length:
        return [*(arg for arg in spec.inputs if arg.is_list), *lists], "a list input or a list attr"
    if how is terms.each:
        return [attr for attr in plain if attr.is_list], "a list attr"
    if how is terms.result_shape:
        return [attr for attr in spec.attrs.values() if attr.type == "func"], "a function"
    if how.reads == ATTRS:
        return [attr for attr in plain if attr.type != "list(shape)"], "an attr"
    if how is terms.bytes_in:
        return [arg for arg in spec.inputs if arg.dtype == tf.string.as_datatype_enum], "an input of strings"
    if how.reads == VALUES:
        return [arg for arg in spec.inputs if arg.dtype not in _WITHOUT_NUMBERS], "an input of numbers"
    return [*spec.inputs], "an input"


def _fitted(spec: Spec, term: Any) -> Any:
    if not isinstance(term, Term):
        return term
    how, operands = term.operator, [_fitted(spec, operand) for operand in term.operands]
    if how.reads:
        name = argument(spec, operands[0], *_readable(spec, how)).name
        operands[0] = type(operands[0])(name) if isinstance(operands[0], following | leading | trailing) else name
    for position in range(bool(how.reads), len(operands)):
        _check_operand(spec, how, position, operands[position])
    if how in _TAKE_ANY_KIND:
        _check_comparable(spec, *operands)
    if how in (EQUAL, UNEQUAL):
        _check_allowed(spec, *operands)
    # Vectors of different lengths have no elements to pair, so the requirement would not apply.
    if how is EQUAL and all(_is_numbers(side) or getattr(side, "operator", 0) is terms.shape for side in operands):
        how = terms.same
    fitted = Term(how, tuple(operands))
    if how in _INDEXED and _kind(spec, fitted) == "string" and any(x.operator.reads != ATTRS for x in fitted.leaves()):
        raise CheckError(f"{spec.name}: in {fitted.words()}, the index of a string cannot depend on an input.")
    return fitted


def _is_numbers(operand: Any) -> bool:
    return isinstance(operand, list | tuple) and all(isinstance(item, int | float | np.number) for item in operand)


def _kind(spec: Spec, operand: Any) -> str | None:
    """Whether its elements are numbers, or of an attr's kind "string" or "type". None if it is no operand."""
    if not isinstance(operand, Term):
        if isinstance(operand, int | float | np.number | np.bool_) or _is_numbers(operand):
            return _NUMBER
        if isinstance(operand, bytes):
            return "string"
        return "type" if isinstance(operand, tf.DType) else None
    how, first = operand.operator, operand.operands[0]
    if how in (terms.attr, terms.each) and spec.attrs[first].kind in ("string", "type"):
        return spec.attrs[first].kind
    if how in (ITEM, STRETCH):
        return _kind(spec, first)
    return "type" if how is terms.held else _NUMBER


def _shown(operand: Any) -> str:
    if isinstance(operand, Term):
        return operand.words("is")
    return _text.brief(operand.decode() if isinstance(operand, bytes) else operand)


def _check_operand(spec: Spec, how: Operator, position: int, operand: Any) -> None:
    if operand is None and how is STRETCH:
        return
    kind = _kind(spec, operand)
    takes_any_kind = how in _TAKE_ANY_KIND or (how in (ITEM, STRETCH) and not position)
    if kind is None or not (kind == _NUMBER or takes_any_kind or isinstance(operand, Term)):
        raise CheckError(
            f'{spec.name}: {_shown(operand)} is no number and no term. To read an input, use terms.values("x").'
        )
    if kind != _NUMBER and not takes_any_kind:
        raise CheckError(f"{spec.name}: {_shown(operand)} is a {kind}, so it can only be compared with == or !=.")
    if how in _INDEXED and position and not isinstance(operand, Term | numbers.Integral):
        raise CheckError(f"{spec.name}: an index must be an int or a term, not {_shown(operand)}.")


def _check_comparable(spec: Spec, first: Any, second: Any) -> None:
    if _kind(spec, first) != _kind(spec, second):
        raise CheckError(f"{spec.name}: {_shown(first)} can never be {_shown(second)}.")


def _check_allowed(spec: Spec, term: Term, text: Any) -> None:
    is_attr = term.operator in (terms.attr, terms.each)
    allowed = spec.attrs[term.operands[0]].allowed if is_attr and isinstance(text, bytes) else ()
    if allowed and text not in allowed:
        hint = _text.suggestion(text.decode(), map(bytes.decode, allowed))
        raise CheckError(f"{spec.name}: {term.words()} can never be {_shown(text)}.{hint}")
