"""An op's requirements, bound to the attrs of one node and tried on what is known of a call's inputs."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dynops._core import _text
from dynops._core._errors import ArityError, AttrError, CheckError, ShapeError
from dynops._core.check.node import Node, label
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import records
from dynops._core.schema.spec import Arg, Attr, Spec, show_shape
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts, TermBinder
from dynops._repairs.terms.on_arrays import InapplicableError
from dynops._repairs.terms.term import ATTRS, HELD, VALUES, Requirement, Term
from dynops._repairs.terms.vocabulary import attr, length, size, values

NOTHING_KNOWN = Facts(lambda index: None, lambda index: None)


def is_ordered(term: Any, facts: Facts) -> bool:
    """Whether all that a bound term reads is known to belong to a sparse tensor in order."""
    return all(facts.is_ordered(index) for index in bound.reads([term]))


def of_relations(node: Node) -> Iterator[Requirement]:
    """What the op's relations ask of the sizes of tensors. The core has compared the other lengths."""
    spec = node.spec
    tensors = {arg.name for arg in spec.inputs if not arg.is_list}
    for names, spare in records.of(spec.name).checks.relations:
        sizes = [size(name) for name in names if name in tensors]
        others = sorted((name for name in names if name not in tensors), key=lambda name: name == spare)
        numbers = [name for name in others if name in spec.attrs and not spec.attrs[name].is_list]
        counts = [length(name) for name in others if name not in numbers] + [attr(name) for name in numbers]
        first, *_ = counts or [sizes.pop(0)]
        for term in sizes:
            yield Requirement(term == first, "", wording="they must agree", error=ArityError)


def names_read(spec: Spec, requirements: Iterable[Requirement]) -> set[str]:
    """The inputs and attrs that they speak of. What they make of an input's numbers depends on its dtype too."""
    leaves = [leaf for requirement in requirements for leaf in requirement.term.leaves()]
    numbers = {leaf.operands[0] for leaf in leaves if leaf.operator is values}
    dtypes = {arg.dtype_attr for arg in spec.inputs if arg.dtype_attr and arg.name in numbers}
    return {leaf.operands[0] for leaf in leaves} | dtypes


class BoundRequirement(NamedTuple):
    """One requirement, for one position in the lists that it names."""

    requirement: Requirement
    position: int
    term: Any  # bound


class BoundRequirements:
    """The requirements that remain to be checked on each call of a node."""

    def __init__(self, node: Node, requirements: Iterable[Requirement]) -> None:
        """Refuses the node if its attrs alone break one."""
        self._node = node
        self.remaining: list[BoundRequirement] = []
        for check in (check for requirement in requirements for check in self._bound(requirement)):
            if type(check.term) is Term:
                self.remaining.append(check)
            elif not check.term:
                raise self._refusal(check, NOTHING_KNOWN)

    def _bound(self, requirement: Requirement) -> Iterator[BoundRequirement]:
        binder = TermBinder(self._node)
        for position in bound.positions(requirement.term, self._node):
            yield BoundRequirement(requirement, position, binder.condition(requirement.term, position))

    def check(self, facts: Facts) -> list[BoundRequirement]:
        """Refuses a call that breaks a requirement. Returns the checks that the facts leave open."""
        undecided = []
        for check in self.remaining:
            verdict = bound.holds(check.term, facts)
            if verdict is False:
                raise self._refusal(check, facts)
            if verdict is None and (not check.requirement.in_graphs or bound.knows_shapes(check.term, facts)):
                undecided.append(check)
        return [check for check in undecided if not (check.requirement.of_sparse and is_ordered(check.term, facts))]

    def demand(self, check: BoundRequirement) -> str:
        """What a check asks for, in words."""
        requirement = check.requirement
        shown = (TermBinder(self._node).value(term, check.position) for term in requirement.shown)
        return requirement.wording.format(*shown) or sentence(self._node.spec, requirement.term)

    def placed_demand(self, check: BoundRequirement) -> str:
        """The same with the position in each list, for a message that has no other words to tell it."""
        text = self.demand(check)
        for arg in self._node.spec.inputs:
            if arg.is_list and any(leaf.operands[0] == arg.name for leaf in _input_leaves(check.requirement.term)):
                text = text.replace(f"'{arg.keyword}'", label(arg, check.position))
        return text

    def _refusal(self, check: BoundRequirement, facts: Facts) -> CheckError:
        requirement = check.requirement
        leaves = list(requirement.term.leaves())
        found: dict[str, None] = {}
        for leaf in leaves:
            with contextlib.suppress(InapplicableError):
                found[self._found(leaf, check.position, facts)] = None
        came = _text.listing(found, "but" if len(found) == 2 and requirement.wording else "and", 5)
        only_attrs = all(leaf.operator.reads == ATTRS for leaf in leaves)
        error = requirement.error or (AttrError if only_attrs else ShapeError)
        return error(f"{self._node.spec.name}: {came}; {self.demand(check)}. {requirement.why}".rstrip()).only_ours()

    def _found(self, leaf: Term, position: int, facts: Facts) -> str:
        node, kind, name = self._node, leaf.operator, leaf.operands[0]
        if kind is length:
            return (
                f"'{name}' has {_text.count(TermBinder(node).value(leaf), 'entry' if name in node.attrs else 'tensor')}"
            )
        if kind.reads == ATTRS:
            declared = node.spec.attrs[name]
            return f"'{declared.keyword}' is {_text.clip(attr_values.show(declared, node.attrs[name]), 60)}"
        index = bound.flat_index(node, name, position)
        shape: Any = facts.shape(index)
        known = facts.values(index) if kind.reads in (HELD, VALUES) else None
        if known is not None and kind.reads == HELD:
            return f"{node.label(index)} is a variable of {known.name}"
        if known is not None:
            array = np.asarray(known)
            return f"{node.label(index)} is {_text.brief((array[:6] if array.ndim else array).tolist())}"
        if kind is size and shape is not None and None not in shape:
            return f"{node.label(index)} has {_text.count(math.prod(shape), 'element')}"
        return f"{node.label(index)} has shape {show_shape(shape)}"


def _input_leaves(term: Term) -> Iterator[Term]:
    return (leaf for leaf in term.leaves() if leaf.operator.reads != ATTRS)


def sentence(spec: Spec, term: Term) -> str:
    """A term in words, with arguments named as they are in Python."""
    text = term.words()
    items: list[Arg | Attr] = [*spec.inputs, *spec.attrs.values()]
    for item in items:
        text = text.replace(f"'{item.name}'", f"'{item.keyword}'")
    return text


def with_reason(spec: Spec, requirement: Requirement) -> str:
    """A requirement as two sentences."""
    text = (not requirement.shown and requirement.wording) or sentence(spec, requirement.term)
    return f"{text[0].upper()}{text[1:]}. {requirement.why}"
