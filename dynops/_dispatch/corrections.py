"""Putting right what a kernel has returned. The call itself stays the native one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._check.node import Node
from dynops._dispatch.kernel_call import KernelCall
from dynops._schema import records
from dynops._terms import bound
from dynops._terms.bound import Facts, TermBinder
from dynops._terms.term import Term

Function = Callable[[KernelCall], Mapping[str, tf.Tensor]]
CAUSE = "Its kernel leaves an output unwritten or misshapen for such a call."


class Corrections(NamedTuple):
    """Those that a node may need, each with True or with a bound term that tells."""

    possible: list[tuple[Function, Any]]

    @property
    def terms(self) -> list[Term]:
        return [condition for _, condition in self.possible if isinstance(condition, Term)]

    def is_certain(self, facts: Facts) -> bool:
        """Whether one is known to be needed. Most in a graph only guard against sizes that it does not know."""
        return any(when is True or bound.holds(when, facts) for _, when in self.possible)

    def needed(self, facts: Facts) -> list[Function]:
        return [each for each, when in self.possible if when is True or bound.holds(when, facts) is not False]


def of(node: Node, is_eager: bool = False) -> Corrections | None:
    possible = []
    for each in records.of(node.spec.name).running.corrections:
        if is_eager and each.in_graphs:
            continue
        condition = True if each.when is None else TermBinder(node).condition(each.when, default=False)
        if isinstance(condition, Term) or condition:
            possible.append((each.function, condition if isinstance(condition, Term) else True))
    return Corrections(possible) if possible else None


def applied(functions: Sequence[Function], node: Node, inputs: list[Any], outputs: list[Any]) -> list[tf.Tensor]:
    for function in functions:
        replaced = function(KernelCall(node, inputs, outputs))
        outputs = [replaced.get(arg.name, output) for arg, output in zip(node.spec.outputs, outputs, strict=True)]
    return outputs
