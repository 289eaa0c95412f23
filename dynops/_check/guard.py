"""An op's requirements, bound to the attrs of one node and tried on what is known of a call's inputs."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dynops import _text
from dynops._check.node import Node
from dynops._errors import AttrError, CheckError, ShapeError
from dynops._schema import attrs as attr_values
from dynops._schema.spec import Shape
from dynops._schema.terms import LEAVES, OF_ATTRS, OF_SHAPES, Requirement, Term, following


class Facts(NamedTuple):
    """What is known of each flat input, by its index. None stands for unknown.

    For a handle, `values` gives the dtype of its variable.
    """

    shape: Callable[[int], Shape]
    values: Callable[[int], Any]


class _UnknownError(Exception):
    """The term reads what is not known while tracing."""


# A term reads a dim or an element that is not there, or pairs vectors of different lengths.
_INAPPLICABLE = (IndexError, TypeError, ValueError, ZeroDivisionError)
_NOTHING = Facts(lambda index: None, lambda index: None)


def _all(result: Any) -> bool:
    return result if type(result) is bool else bool(result.all())


def _is_ascending(items: Any) -> bool:
    flat = np.ravel(items)
    return bool((flat[1:] >= flat[:-1]).all())


def _is_row_major(rows: Any) -> bool:
    if rows.ndim != 2:
        raise IndexError
    ascends: Any = True
    for column in rows.T[::-1]:
        ascends = (column[1:] > column[:-1]) | (ascends & (column[1:] == column[:-1]))
    return _all(ascends)


def _divide(how: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def divide(dividend: Any, divisor: Any) -> Any:
        if not _all(divisor != 0):
            raise ZeroDivisionError
        return how(dividend, divisor)

    return divide


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul")},
    "floordiv": _divide(operator.floordiv),
    "mod": _divide(operator.mod),
    "and": operator.and_,
    "or": operator.or_,
    "item": lambda items, index: np.ravel(items)[index].item(),
    "part": lambda items, start, stop: np.ravel(items)[start:stop],
    "column": lambda rows, index: rows[:, index],
    "total": lambda items: sum(np.ravel(items).tolist()),
    "product": lambda items: math.prod(np.ravel(items).tolist()),
    "position": bytes.index,
    "among": lambda items, value: value in list(items),
    "same": np.array_equal,
    "ascending": _is_ascending,
    "row_major": _is_row_major,
}


def evaluate(term: Any, facts: Facts) -> Any:
    """The value of a bound term."""
    if type(term) is not Term:
        return term
    name, operands = term.operator, term.operands
    if name in OF_SHAPES:
        found: Any = facts.shape(operands[0])
        if found is not None and name == "rank":
            return len(found)
        if found is not None and name == "dim":
            found = [found[evaluate(operands[1], facts)]]
        if found is None or None in found:
            raise _UnknownError
        return np.array(found, np.int64) if name == "shape" else math.prod(found)
    if name in ("values", "held"):
        if (array := facts.values(operands[0])) is None:
            raise _UnknownError
        if name == "held":
            return array
        array = np.asarray(array)
        return array.astype(np.int64, copy=False) if array.dtype.kind in "ib" else array
    if name in ("when", "and", "or"):
        # The first operand may settle it, and then the second need not be known, or even apply.
        first = evaluate(operands[0], facts)
        if name == "when":
            return not _all(first) or evaluate(operands[1], facts)
        if _all(first if name == "or" else np.logical_not(first)):
            return first
        return _OPERATORS[name](first, evaluate(operands[1], facts))
    return _OPERATORS[name](*[evaluate(operand, facts) for operand in operands])


def holds(term: Any, facts: Facts, inapplicable: bool = True) -> bool | None:
    """Whether a bound term holds; None if that depends on what is not known."""
    try:
        return _all(evaluate(term, facts))
    except _INAPPLICABLE:
        return inapplicable
    except _UnknownError:
        return None


def _flat_index(node: Node, name: str, position: int) -> int:
    span = next(span for arg, span in zip(node.spec.inputs, node.inputs) if arg.name == name)
    return span if isinstance(span, int) else range(span.start, span.stop)[position + isinstance(name, following)]


def bind(term: Any, node: Node, position: int = 0) -> Any:
    """The term with flat indexes for its inputs, and with all worked out that depends only on attrs."""
    if type(term) is not Term:
        return term
    name, operands = term.operator, term.operands
    if name == "attr":
        value = node.attrs[operands[0]]
        return np.array(value) if isinstance(value, tuple) and node.spec.attrs[operands[0]].kind != "type" else value
    if name == "each":
        return node.attrs[operands[0]][position]
    if name == "length":
        is_attr = operands[0] in node.attrs
        return len(node.attrs[operands[0]]) if is_attr else sum(arg.name == operands[0] for arg, _ in node.places)
    if name in LEAVES:
        return Term(name, (_flat_index(node, operands[0], position), *(bind(o, node, position) for o in operands[1:])))
    first = bind(operands[0], node, position)
    if name == "when" and type(first) is not Term:
        return not _all(first) or bind(operands[1], node, position)
    if name in ("and", "or") and type(first) is bool:
        return first if first == (name == "or") else bind(operands[1], node, position)
    bound = Term(name, (first, *(bind(operand, node, position) for operand in operands[1:])))
    try:
        return evaluate(bound, _NOTHING)
    except _UnknownError:
        return bound


class Check(NamedTuple):
    """One requirement, for one position in the lists that it names."""

    requirement: Requirement
    position: int
    term: Any  # bound


class Guard:
    """The requirements that remain to be checked on each call of a node."""

    def __init__(self, node: Node, requirements: Iterable[Requirement]) -> None:
        """Refuses the node if its attrs alone break one."""
        self._node = node
        self.checks: list[Check] = []
        for check in (check for requirement in requirements for check in self._bound(requirement)):
            if type(check.term) is Term:
                self.checks.append(check)
            elif not _all(check.term):
                raise self._refusal(check, _NOTHING)

    def _bound(self, requirement: Requirement) -> Iterator[Check]:
        node = self._node
        spans = {arg.name: span for arg, span in zip(node.spec.inputs, node.inputs)}
        leaves = list(requirement.term.leaves())
        if any(leaf.operands[0] not in spans and leaf.operands[0] not in node.attrs for leaf in leaves):
            return  # it is about another version of the op
        read = (spans[leaf.operands[0]] for leaf in leaves if leaf.operator not in OF_ATTRS)
        lengths = [span.stop - span.start for span in read if isinstance(span, slice)]
        lengths += [len(node.attrs[leaf.operands[0]]) for leaf in leaves if leaf.operator == "each"]
        for position in range(min(lengths, default=1)):
            try:
                yield Check(requirement, position, bind(requirement.term, node, position))
            except _INAPPLICABLE:
                continue

    def check(self, facts: Facts) -> list[Check]:
        """Refuses a call that breaks a requirement. Returns the checks that the facts leave open."""
        undecided = []
        for check in self.checks:
            verdict = holds(check.term, facts)
            if verdict is None:
                undecided.append(check)
            elif not verdict:
                raise self._refusal(check, facts)
        return undecided

    def demand(self, check: Check) -> str:
        """What a check asks for, in words."""
        requirement = check.requirement
        shown = (bind(term, self._node, check.position) for term in requirement.shown)
        return requirement.wording.format(*shown) or sentence(self._node.spec, requirement.term)

    def _refusal(self, check: Check, facts: Facts) -> CheckError:
        requirement = check.requirement
        leaves = list(requirement.term.leaves())
        found = list(dict.fromkeys(self._found(leaf, check.position, facts) for leaf in leaves))
        came = _text.listing(found, "but" if len(found) == 2 and requirement.wording else "and", 5)
        only_attrs = all(leaf.operator in OF_ATTRS for leaf in leaves)
        error = requirement.error or (AttrError if only_attrs else ShapeError)
        return error(f"{self._node.spec.name}: {came}; {self.demand(check)}. {requirement.advice}".rstrip())

    def _found(self, leaf: Term, position: int, facts: Facts) -> str:
        node, kind, name = self._node, leaf.operator, leaf.operands[0]
        if kind in ("attr", "each"):
            attr = node.spec.attrs[name]
            return f"'{attr.keyword}' is {_text.clip(attr_values.show(attr, node.attrs[name]), 60)}"
        if kind == "length":
            return f"'{name}' has {_text.count(bind(leaf, node), 'entry' if name in node.attrs else 'tensor')}"
        index = _flat_index(node, name, position)
        shape: Any = facts.shape(index)
        if kind == "held":
            return f"{node.label(index)} is a variable of {facts.values(index).name}"
        if kind == "values" and (array := facts.values(index)) is not None:
            array = np.asarray(array)
            return f"{node.label(index)} is {_text.brief((array[:6] if array.ndim else array).tolist())}"
        if kind == "size" and shape is not None and None not in shape:
            return f"{node.label(index)} has {_text.count(math.prod(shape), 'element')}"
        return f"{node.label(index)} has shape {show_shape(shape)}"


def sentence(spec: Any, term: Term) -> str:
    """A term in words, with arguments named as they are in Python."""
    text = term.words()
    for item in (*spec.inputs, *spec.attrs.values()):
        text = text.replace(f"'{item.name}'", f"'{item.keyword}'")
    return text


def reads(terms: Iterable[Any]) -> dict[int, set[str]]:
    """The flat inputs that bound terms read, each with the operators that read it."""
    found: dict[int, set[str]] = {}
    for leaf in (leaf for term in terms if type(term) is Term for leaf in term.leaves()):
        found.setdefault(leaf.operands[0], set()).add(leaf.operator)
    return found


def show_shape(shape: Sequence[int | None] | None) -> str:
    return "<unknown>" if shape is None else str(list(shape))
