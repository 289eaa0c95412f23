"""The verdict on a node: whether it is refused, and which rules hold for it.

A live call, `install`, `check_function` and `check_model` all ask `Judge.verdict`. They differ only in what they know.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dynops._core._errors import UnplacedError
from dynops._core.check import lengths, plan
from dynops._core.check.node import Node
from dynops._core.schema import availability, kernels
from dynops._core.schema.spec import length
from dynops._repairs import evidence, fallbacks, requirements, rules
from dynops._repairs.requirements import NOTHING_KNOWN, BoundRequirement, BoundRequirements
from dynops._repairs.rules import NO_KERNEL, Case, Cause, Need, Rule, Runs, Site
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts, TermBinder
from dynops._repairs.terms.term import Term

_NO_XLA_KERNEL = Cause("XLA has no kernel for it.", fails=True, kind=NO_KERNEL)


class Verdict(NamedTuple):
    rules: tuple[Rule, ...]  # that hold or may, from the outermost
    checks: list[BoundRequirement]  # that only the run can settle

    @property
    def stand_in(self) -> tuple[Rule, ...]:
        """What takes the place of the kernel's call on this machine, if anything does.

        That has the rules for other builds too, since it is traced for any sizes, and may be saved.
        """
        found = tuple(rule for rule in self.rules if rule.run and rule.runs is not Runs.AFTER)
        return found if any(rule.need is Need.HERE for rule in found) else ()

    @property
    def after(self) -> tuple[Rule, ...]:
        return tuple(rule for rule in self.rules if rule.runs is Runs.AFTER)

    def causes(self) -> Iterator[tuple[Rule, Cause]]:
        """Those to tell of. A cause is certain only if this machine is known to fail or to be wrong."""
        for rule in self.rules:
            if rule.cause and rule.need is not Need.WITH_OTHERS:
                is_certain = rule.cause.is_certain and rule.is_certain and rule.need is Need.HERE
                yield rule, rule.cause._replace(is_certain=is_certain)


class _PossibleRule(NamedTuple):
    """A rule that the attrs do not rule out."""

    rule: Rule
    condition: Any  # its `when`, bound; or True
    is_narrowed: bool

    @property
    def always_holds(self) -> bool:
        return self.is_narrowed and self.rule.need is Need.HERE and self.rule.run is not None


class Judge:
    """Gives the verdicts on the calls with one node. All that the attrs settle is settled when it is made.

    Making one, and asking one, raise the error for a call that is refused.
    """

    def __init__(self, node: Node, site: Site, only: Sequence[Rule] | None = None) -> None:
        """`only` has the rules to consider, if not all of the op's."""
        self.node, self._site = node, site
        self._repairs = rules.of(node.spec.name)
        _check_attrs(node)
        self.required = BoundRequirements(node, self._requirements())
        if only is None:
            only = list(filter(None, (self._repairs.fallback, *self._repairs.rules)))
        self._possible = list(self._with_these_attrs(only))
        self._placement = kernels.Placement(node.spec.name, node.attrs)
        self._required_by: dict[Rule, BoundRequirements] = {}
        if not any(each.always_holds and each.rule.runs is Runs.INSTEAD for each in self._possible):
            availability.refuse_unusable(node.spec, site.producer)

    def _requirements(self) -> Iterator[Any]:
        yield from requirements.of_relations(self.node)
        if self._site.is_checked:
            yield from (each for each in self._repairs.requirements if not (each.in_graphs and self._site.is_eager))

    def _with_these_attrs(self, considered: Sequence[Rule]) -> Iterator[_PossibleRule]:
        node, site, is_replaced = self.node, self._site, False
        for recorded in considered:
            if is_replaced and not recorded.under_xla:  # it would never run, unless XLA has a kernel of its own
                continue
            if (recorded.in_graphs and site.is_eager) or not recorded.takes_dtypes_of(node):
                continue
            condition = True if recorded.when is None else TermBinder(node).condition(recorded.when, default=False)
            is_open = isinstance(condition, Term)
            if not (is_open or condition):
                continue
            is_narrowed = not (is_open or recorded.reads)
            rule = self._narrowed(recorded, NOTHING_KNOWN) if is_narrowed else recorded
            if rule is None:
                continue
            yield _PossibleRule(rule, condition if is_open else True, is_narrowed)
            if rule.runs is Runs.INSTEAD and is_narrowed:
                is_replaced = True

    def _narrowed(self, rule: Rule, facts: Facts) -> Rule | None:
        return rule.narrow(rule, Case(self.node, self._site, facts)) if rule.narrow else rule

    def _requires(self, rule: Rule) -> BoundRequirements:
        """What a rule's function asks of the call. A tool cannot wait for it to refuse the call in its own words."""
        if rule not in self._required_by:
            wanted = rule.requires + rule.also_refuses if self._site.is_complete else rule.requires
            self._required_by[rule] = BoundRequirements(self.node, wanted if rule.need is Need.HERE else ())
        return self._required_by[rule]

    @property
    def always_stands_in(self) -> bool:
        return any(each.always_holds and each.rule.runs is not Runs.AFTER for each in self._possible)

    @property
    def has_rules(self) -> bool:
        return bool(self._possible)

    @property
    def reads_device(self) -> bool:
        return any(each.rule.on_cpus_only for each in self._possible)

    @property
    def terms(self) -> list[Any]:
        """Bound, with all that a verdict reads of the inputs."""
        found = [check.term for check in self.required.remaining]
        for rule, condition, _ in self._possible:
            found += [check.term for check in self._requires(rule).remaining]
            found += [TermBinder(self.node).value(term) for term in rule.reads]
            if isinstance(condition, Term):
                found.append(condition)
        return found

    def verdict(self, facts: Facts, is_compiled: bool = False) -> Verdict:
        """`is_compiled` says that XLA runs the node."""
        checks = self.required.check(facts)
        if is_compiled:  # which would drop the checks, with a warning
            return Verdict(self._under_xla(facts), [])
        outside_xla = [each for each in self._possible if not each.rule.only_under_xla]
        return Verdict(self._holding(outside_xla, facts), checks)

    def _holding(self, considered: Sequence[_PossibleRule], facts: Facts) -> tuple[Rule, ...]:
        found = []
        for possible in considered:
            rule = self._as_it_holds(possible, facts)
            if rule is None:
                continue
            found.append(rule)
            if rule.runs is Runs.INSTEAD and rule.is_certain:
                self._requires(rule).check(facts)
                break
        return tuple(found)

    def _as_it_holds(self, possible: _PossibleRule, facts: Facts) -> Rule | None:
        rule = possible.rule
        if rule.outputs and not any(map(facts.is_read, rule.outputs)):
            return None
        if rule.on_cpus_only and not self._placement.is_cpu(facts.device()):
            return None
        holds = bound.holds(possible.condition, facts)
        if holds is None and rule.of_sparse:
            unknown = (index for index in bound.reads([possible.condition]) if facts.values(index) is None)
            if all(map(facts.is_ordered, unknown)):
                return None
        if not evidence.suffices(holds, rule.in_programs, self._site.is_program):
            return None
        if holds is None:
            rule = dataclasses.replace(rule, is_certain=False)
        return rule if possible.is_narrowed else self._narrowed(rule, facts)

    def _under_xla(self, facts: Facts) -> tuple[Rule, ...]:
        """XLA has kernels of its own, which take every layout, and whose outputs need no mending."""
        spec, fallback = self.node.spec, fallbacks.of_node(self.node)
        if availability.compiles(spec, self.node.attrs, self._site.kernels_of):
            instead = [each for each in self._possible if each.rule.runs is Runs.INSTEAD and each.rule.when is not None]
            found = tuple(rule for rule in self._holding(instead, facts) if rule.is_certain)
            return found or self._holding([each for each in self._possible if each.rule.under_xla], facts)
        if fallback is None:
            return Verdict(self._holding(self._possible, facts), []).stand_in
        if not fallback.compiles:
            raise UnplacedError(
                f"{spec.name} runs through a fallback that XLA cannot compile. "
                "Call it outside tf.function(jit_compile=True)."
            )
        return (dataclasses.replace(fallback, cause=_NO_XLA_KERNEL),)


def _check_attrs(node: Node) -> None:
    """What the core asks of a call's attrs and lists, since a node in a graph need not have come through it."""
    spec = node.spec
    plan.check_strings(spec, node.attrs)
    lists = {arg.name: length(arg, node.attrs) for arg in spec.inputs if arg.is_list}
    lengths.apply(spec, dict(node.attrs), lists, ignores_spare_entries=True)
