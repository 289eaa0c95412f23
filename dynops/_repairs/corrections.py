"""Putting right what a kernel has returned. The call itself stays the native one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._core.schema import records
from dynops._core.schema.records import Correction
from dynops._core.schema.spec import flatten, group
from dynops._repairs import evidence, stand_ins
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts, TermBinder
from dynops._repairs.terms.term import Term


class Needed(NamedTuple):
    correction: Correction
    is_certain: bool  # most in a graph only guard against sizes that it does not know


class Corrections(NamedTuple):
    """Those that a node may need, each with True or with a bound term that tells."""

    possible: list[tuple[Correction, Any]]

    @property
    def terms(self) -> list[Term]:
        return [condition for _, condition in self.possible if isinstance(condition, Term)]

    def needed(self, facts: Facts, is_program: bool = False) -> list[Needed]:
        """`is_program` is true for the graph of a program."""
        found = []
        for correction, condition in self.possible:
            is_needed = bound.holds(condition, facts)
            if evidence.suffices(is_needed, correction.in_programs, is_program):
                found.append(Needed(correction, is_needed is True))
        return found


def of(node: Node, is_eager: bool = False) -> Corrections | None:
    possible = []
    for each in records.of(node.spec.name).running.corrections:
        if is_eager and each.in_graphs:
            continue
        condition = True if each.when is None else TermBinder(node).condition(each.when, default=False)
        if isinstance(condition, Term) or condition:
            possible.append((each, condition))
    return Corrections(possible) if possible else None


def applied(needed: Sequence[Needed], node: Node, inputs: list[Any], outputs: list[Any]) -> list[tf.Tensor]:
    for correction, _ in needed:
        replaced = correction.function(KernelCall(node, inputs, outputs))
        named = zip(node.spec.outputs, group(node.outputs, outputs))
        outputs = flatten(node.spec.outputs, [replaced.get(arg.name, output) for arg, output in named])
    return outputs


def report(op: str, needed: Sequence[Needed]) -> None:
    for correction, is_certain in needed:
        if is_certain and correction.cause:
            stand_ins.report(op, correction.cause)
