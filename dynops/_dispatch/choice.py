"""Whether a plan runs the op's kernel or a fallback."""

from typing import Any, NamedTuple

from dynops._check.plan import Plan
from dynops._schema import availability, records
from dynops._schema.records import Fallback
from dynops._terms.bound import TermBinder
from dynops._terms.term import Term


class Choice(NamedTuple):
    fallback: Fallback
    condition: Any = None  # a bound term that tells which calls take the fallback; None if all do


def of(plan: Plan) -> Choice | None:
    """None for the kernel. The registry of kernels is asked only about ops that have a fallback."""
    running = records.of(plan.spec.name).running
    if running.fallback and availability.status(plan.spec, plan.attrs) == availability.FALLBACK:
        return Choice(running.fallback)
    availability.refuse_removed(plan.spec)
    if (fallback := running.conditional_fallback) is None:
        return None
    condition = TermBinder(plan).condition(fallback.when, default=False)
    if isinstance(condition, Term):
        return Choice(fallback, condition)
    return Choice(fallback) if condition else None
