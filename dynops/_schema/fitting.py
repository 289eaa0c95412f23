"""Whether a fact fits an op: it speaks of arguments that the op has, in a way that can hold."""

import numbers
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from dynops import _text
from dynops._errors import CheckError
from dynops._schema import terms
from dynops._schema.spec import Arg, Attr, Spec, spellings
from dynops._schema.term import ATTRS, EQUAL, UNEQUAL, VALUES, Operator, Term, following, leading

A = TypeVar("A", bound=Arg | Attr)

_WITHOUT_NUMBERS = {dtype.as_datatype_enum for dtype in (tf.string, tf.resource, tf.variant)}
_TAKE_ANY_KIND = (EQUAL, UNEQUAL, terms.position, terms.among)


def argument(spec: Spec, name: Any, usable: Iterable[A], what: str) -> A:
    """The input or attr that has this name, in the OpDef or in Python. `what` words the kind that is usable."""
    known = {spelling: item for item in usable for spelling in (item.name, *spellings(item))}
    if not isinstance(name, str):
        raise CheckError(f"{spec.name}: expected the name of {what}, not {_text.brief(name)}.")
    if name in known:
        return known[name]
    everything: list[Arg | Attr] = [*spec.inputs, *spec.attrs.values()]
    for item in everything:
        if name in (item.name, *spellings(item)):
            kind = f"an attr ({item.type})" if isinstance(item, Attr) else "an input"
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
    if how is terms.length:
        return [*(arg for arg in spec.inputs if arg.is_list), *lists], "a list input or a list attr"
    if how is terms.each:
        return [*lists], "a list attr"
    if how.reads == ATTRS:
        return [*spec.attrs.values()], "an attr"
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
        operands[0] = type(operands[0])(name) if isinstance(operands[0], following | leading) else name
    for operand in operands[bool(how.reads) :]:
        is_numeric = isinstance(operand, Term | numbers.Real | np.bool_ | None) or _is_numbers(operand)
        if not (is_numeric or (how in _TAKE_ANY_KIND and isinstance(operand, bytes | tf.DType))):
            shown = _text.brief(operand.decode() if isinstance(operand, bytes) else operand)
            raise CheckError(f'{spec.name}: {shown} is no number and no term. To read an input, use terms.values("x").')
    if how in (EQUAL, UNEQUAL):
        _check_comparable(spec, *operands)
        # Vectors of different lengths have no elements to pair, so the requirement would not apply.
        if how is EQUAL and all(_is_numbers(side) or getattr(side, "operator", 0) is terms.shape for side in operands):
            how = terms.same
    return Term(how, tuple(operands))


def _is_numbers(operand: Any) -> bool:
    return isinstance(operand, list | tuple) and all(isinstance(item, numbers.Real) for item in operand)


def _check_comparable(spec: Spec, term: Term, other: Any) -> None:
    if not isinstance(other, bytes | tf.DType) or term.operator is terms.held:
        return
    attr = spec.attrs[term.operands[0]] if term.operator in (terms.attr, terms.each) else None
    shown = _text.brief(other.decode() if isinstance(other, bytes) else other)
    if attr is None or attr.kind != ("string" if isinstance(other, bytes) else "type"):
        raise CheckError(f"{spec.name}: {term.words()} can never be {shown}.")
    if attr.kind == "string" and attr.allowed and other not in attr.allowed:
        hint = _text.suggestion(other.decode(), map(bytes.decode, attr.allowed))
        raise CheckError(f"{spec.name}: {term.words()} can never be {shown}.{hint}")
