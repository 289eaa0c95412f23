"""An op's requirements, bound to the attrs of one node and tried on what is known of a call's inputs."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dynops._core import _text
from dynops._core._errors import AttrError, CheckError, ShapeError
from dynops._core.check.node import Node, label
from dynops._core.schema import attrs as attr_values
from dynops._core.schema.spec import Arg, Attr, Spec
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts, TermBinder
from dynops._repairs.terms.on_arrays import InapplicableError
from dynops._repairs.terms.term import ATTRS, HELD, VALUES, Requirement, Term
from dynops._repairs.terms.vocabulary import length, size

NOTHING_KNOWN = Facts(lambda index: None, lambda index: None)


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

    @functools.cached_property
    def values_read(self) -> list[int]:
        """The flat inputs whose values are read."""
        reads = bound.reads(check.term for check in self.remaining)
        return [index for index, operators in reads.items() if any(how.reads == VALUES for how in operators)]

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
        return undecided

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
            attr = node.spec.attrs[name]
            return f"'{attr.keyword}' is {_text.clip(attr_values.show(attr, node.attrs[name]), 60)}"
        index = bound.flat_index(node, name, position)
        shape: Any = facts.shape(index)
        if kind.reads == HELD and (dtype := facts.values(index)) is not None:
            return f"{node.label(index)} is a variable of {dtype.name}"
        if kind.reads == VALUES and (array := facts.values(index)) is not None:
            array = np.asarray(array)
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


def show_shape(shape: Sequence[int | None] | None) -> str:
    return "<unknown>" if shape is None else str(list(shape))
