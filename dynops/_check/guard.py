"""An op's requirements, bound to the attrs of one node and tried on what is known of a call's inputs."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dynops import _text
from dynops._check.node import Node, label
from dynops._errors import AttrError, CheckError, ShapeError
from dynops._schema import attrs as attr_values
from dynops._schema.spec import Shape
from dynops._schema.term import (
    ATTRS,
    HELD,
    SHAPE,
    VALUES,
    Operator,
    Requirement,
    Term,
    UnknownError,
    following,
    is_all,
    leading,
)
from dynops._schema.terms import each, length, size


class Facts(NamedTuple):
    """What is known of each flat input, by its index. None stands for unknown.

    For a handle, `values` gives the dtype of its variable.
    """

    shape: Callable[[int], Shape]
    values: Callable[[int], Any]


# A term reads a dim or an element that is not there, or pairs vectors of different lengths.
_INAPPLICABLE = (IndexError, TypeError, ValueError, ZeroDivisionError)
_NOTHING = Facts(lambda index: None, lambda index: None)


def evaluate(term: Any, facts: Facts) -> Any:
    """The value of a bound term."""
    if type(term) is not Term:
        return term
    how, (first, *rest) = term.operator, term.operands
    if not how.reads:
        first = evaluate(first, facts)
    elif (first := (facts.shape if how.reads == SHAPE else facts.values)(first)) is None:
        raise UnknownError
    if how.settled and (settled := how.settled(first)) is not None:
        return settled
    return how.value(first, *[evaluate(operand, facts) for operand in rest])


def holds(term: Any, facts: Facts, inapplicable: bool = True) -> bool | None:
    """Whether a bound term holds; None if that depends on what is not known."""
    try:
        return is_all(evaluate(term, facts))
    except _INAPPLICABLE:
        return inapplicable
    except UnknownError:
        return None


def _flat_index(node: Node, name: str, position: int) -> int:
    span = node.input_spans[name]
    position = 0 if isinstance(name, leading) else position + isinstance(name, following)
    return span if isinstance(span, int) else range(span.start, span.stop)[position]


def bind(term: Any, node: Node, position: int = 0, shared: dict[int, Any] | None = None) -> Any:
    """The term with flat indexes for its inputs, and with all worked out that depends only on attrs.

    `shared` keeps what is the same at every position, by the part's id, since that may read a whole list.
    """
    if type(term) is not Term:
        return term
    if shared is not None and all(leaf.operator.reads == ATTRS and leaf.operator is not each for leaf in term.leaves()):
        if id(term) not in shared:
            shared[id(term)] = bind(term, node)
        return shared[id(term)]
    how, (first, *rest) = term.operator, term.operands
    if how.reads == ATTRS:
        return how.value(node, position, first)
    first = _flat_index(node, first, position) if how.reads else bind(first, node, position, shared)
    if how.settled and type(first) is not Term and (settled := how.settled(first)) is not None:
        return settled
    bound = how(first, *(bind(operand, node, position, shared) for operand in rest))
    try:
        return evaluate(bound, _NOTHING)
    except UnknownError:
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
            elif not is_all(check.term):
                raise self._refusal(check, _NOTHING)

    def _bound(self, requirement: Requirement) -> Iterator[Check]:
        node = self._node
        spans, leaves = node.input_spans, list(requirement.term.leaves())
        shared: dict[int, Any] = {}
        names = (leaf.operands[0] for leaf in leaves if leaf.operator.reads != ATTRS)
        read = (spans[name] for name in names if not isinstance(name, leading))
        lengths = [span.stop - span.start for span in read if isinstance(span, slice)]
        lengths += [len(node.attrs[leaf.operands[0]]) for leaf in leaves if leaf.operator is each]
        for position in range(min(lengths, default=1)):
            try:
                yield Check(requirement, position, bind(requirement.term, node, position, shared))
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

    def placed_demand(self, check: Check) -> str:
        """The same with the position in each list, for a message that has no other words to tell it."""
        text = self.demand(check)
        for arg in self._node.spec.inputs:
            if arg.is_list and any(leaf.operands[0] == arg.name for leaf in _input_leaves(check.requirement.term)):
                text = text.replace(f"'{arg.keyword}'", label(arg, check.position))
        return text

    def _refusal(self, check: Check, facts: Facts) -> CheckError:
        requirement = check.requirement
        leaves = list(requirement.term.leaves())
        found = list(dict.fromkeys(self._found(leaf, check.position, facts) for leaf in leaves))
        came = _text.listing(found, "but" if len(found) == 2 and requirement.wording else "and", 5)
        only_attrs = all(leaf.operator.reads == ATTRS for leaf in leaves)
        error = requirement.error or (AttrError if only_attrs else ShapeError)
        return error(f"{self._node.spec.name}: {came}; {self.demand(check)}. {requirement.why}".rstrip())

    def _found(self, leaf: Term, position: int, facts: Facts) -> str:
        node, kind, name = self._node, leaf.operator, leaf.operands[0]
        if kind is length:
            return f"'{name}' has {_text.count(bind(leaf, node), 'entry' if name in node.attrs else 'tensor')}"
        if kind.reads == ATTRS:
            attr = node.spec.attrs[name]
            return f"'{attr.keyword}' is {_text.clip(attr_values.show(attr, node.attrs[name]), 60)}"
        index = _flat_index(node, name, position)
        shape: Any = facts.shape(index)
        if kind.reads == HELD:
            return f"{node.label(index)} is a variable of {facts.values(index).name}"
        if kind.reads == VALUES and (array := facts.values(index)) is not None:
            array = np.asarray(array)
            return f"{node.label(index)} is {_text.brief((array[:6] if array.ndim else array).tolist())}"
        if kind is size and shape is not None and None not in shape:
            return f"{node.label(index)} has {_text.count(math.prod(shape), 'element')}"
        return f"{node.label(index)} has shape {show_shape(shape)}"


def _input_leaves(term: Term) -> Iterator[Term]:
    return (leaf for leaf in term.leaves() if leaf.operator.reads != ATTRS)


def sentence(spec: Any, term: Term) -> str:
    """A term in words, with arguments named as they are in Python."""
    text = term.words()
    for item in (*spec.inputs, *spec.attrs.values()):
        text = text.replace(f"'{item.name}'", f"'{item.keyword}'")
    return text


def reads(terms: Iterable[Any]) -> dict[int, set[Operator]]:
    """The flat inputs that bound terms read, each with the operators that read it."""
    found: dict[int, set[Operator]] = {}
    for leaf in (leaf for term in terms if type(term) is Term for leaf in term.leaves()):
        found.setdefault(leaf.operands[0], set()).add(leaf.operator)
    return found


def show_shape(shape: Sequence[int | None] | None) -> str:
    return "<unknown>" if shape is None else str(list(shape))
