"""A chain is some rules, one within the other, around a kernel. It is a function of a node and its flat inputs."""

import dataclasses
from collections.abc import Callable, Mapping

import tensorflow as tf

from dynops._core import _tf
from dynops._core.check.node import Node
from dynops._core.schema.spec import flatten, group
from dynops._repairs import assertions, gradients, rules
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.requirements import NOTHING_KNOWN
from dynops._repairs.rules import FlatFunction, Rule, Runs, Site
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts, TermBinder
from dynops._repairs.verdict import Judge

MENDED = "_dynops_mended"  # the attr that marks a kernel's node whose rules have run, so no check finds them again


def native(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """The op's own node."""
    attrs = node.protos | {MENDED: _tf.AttrValue(b=True)}
    return list(_tf.add_op(_tf.get_default_graph(), node.spec.name, inputs, "node", attrs).outputs)


def mended(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """The same with the gradients in the op's record, and with the rules that run after it."""
    outputs = native(node, inputs)
    recorded = gradients.recorded(node)
    if recorded:
        _tf.set_gradient(outputs[0].op, gradients.Backward(node, recorded))
    return corrected(node, inputs, outputs, is_program=False)


def corrected(node: Node, inputs: list[tf.Tensor], outputs: list[tf.Tensor], is_program: bool) -> list[tf.Tensor]:
    """For a kernel within other rules, which may have given it other shapes and attrs than the call had."""
    after = [rule for rule in rules.of(node.spec.name).rules if rule.runs is Runs.AFTER]
    judge = Judge(node, Site(is_program=is_program, is_checked=False), after)
    facts = Facts(lambda index: _tf.static_dims(inputs[index]), lambda index: None)
    return after_the_kernel(judge.verdict(facts).after, node, inputs, outputs)


def after_the_kernel(
    after: tuple[Rule, ...], node: Node, inputs: list[tf.Tensor], outputs: list[tf.Tensor]
) -> list[tf.Tensor]:
    return Chain(after, lambda node, inputs: outputs)(node, inputs)


@dataclasses.dataclass(frozen=True)
class Chain:
    rules: tuple[Rule, ...]  # from the outermost
    kernel: FlatFunction = mended

    def __call__(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        if not self.rules:
            return self.kernel(node, inputs)
        rule, inner = self.rules[0], Chain(self.rules[1:], self.kernel)

        def by_the_rule() -> list[tf.Tensor]:
            assert rule.run
            return rule.run(node, assertions.ensured(node, rule.requires, inputs), inner)

        if rule.is_certain or rule.runs is not Runs.INSTEAD:
            return by_the_rule()
        condition = TermBinder(node).condition(rule.when, default=False)
        holds = bound.holds_at_run_time(condition, inputs, NOTHING_KNOWN)
        return list(tf.nest.flatten(tf.cond(holds, by_the_rule, lambda: inner(node, inputs))))

    @property
    def always_runs_kernel(self) -> bool:
        return all(rule.runs is not Runs.INSTEAD for rule in self.rules)

    @property
    def infers_shapes(self) -> bool:
        """Whether the op's shape function holds for its results."""
        return all(rule.infers_shapes for rule in self.rules)


@dataclasses.dataclass(frozen=True)
class Correcting:
    """The `run` of a rule that replaces some outputs. The function takes a KernelCall, and gives those by name."""

    function: Callable[[KernelCall], Mapping[str, tf.Tensor]]

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        outputs = inner(node, inputs)
        replaced = self.function(KernelCall(node, inputs, outputs))
        named = zip(node.spec.outputs, group(node.outputs, outputs))
        return flatten(node.spec.outputs, [replaced.get(arg.name, output) for arg, output in named])
